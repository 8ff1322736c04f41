"""What a user of other Hydra applications expects to work."""

import json
import pickle
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from gpuants import ACOC

SMALL = "data=iris method=acoc method.max_iter=3 device=cpu"
pytestmark = pytest.mark.usefixtures("no_figures")
CALLBACK = """
from pathlib import Path
from hydra.experimental.callback import Callback

events = []

class Log(Callback):
    def on_run_start(self, config, **_): events.append("run")
    def on_run_end(self, config, **_): events.append("run end")
    def on_multirun_start(self, config, **_): events.append("sweep")
    def on_multirun_end(self, config, **_):
        events.append(Path(config.hydra.sweep.dir, "results.csv").exists())
    def on_job_start(self, config, **_): events.append((config.seed, config.method.n_clusters))
    def on_job_end(self, config, job_return, **_):
        has_files = Path(config.hydra.runtime.output_dir, "metrics.json").exists()
        events.append("failed" if job_return.status.name == "FAILED" else job_return.return_value)
        events.extend(["files"] * has_files)
"""


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text(encoding="utf-8"))


def test_the_shown_config_has_every_parameter(command):
    shown = OmegaConf.create(command("data=iris method=acoc method.beta=7 --cfg job --resolve").out)
    expected = ACOC(3, beta=7).get_params()
    del expected["random_state"], expected["device"]
    assert json.loads(json.dumps(expected)) | {"estimator": "gpuants.ACOC"} == shown.method
    assert command("method=acoc --cfg job --package method.alpha").out == f"{ACOC().alpha}\n"
    assert "method/acoc" in command("method=acoc --info defaults").out
    assert "FusedSweeper" in command("--info plugins").out
    assert "install=bash" in command("--hydra-help").out


def test_interpolations_reach_defaults_choices_and_the_user_s_own_keys(command):
    folder = "'hydra.run.dir=out/${hydra:runtime.choices.method}-${method.alpha}'"
    outcome = command(f"{SMALL} +note=text +k=2 method.n_clusters=${{k}} {folder}")
    assert outcome.folder == Path(f"out/acoc-{ACOC().alpha}").resolve()
    assert metrics(outcome.folder)["n_clusters"] == 2
    assert OmegaConf.load(outcome.folder / ".hydra/config.yaml").note == "text"
    table = command(
        f"-m {SMALL} +k=2,4 method.n_clusters=${{k}} method.beta=${{method.alpha}}"
    ).table
    assert table["k"].tolist() == table["n_clusters"].tolist() == [2, 4]
    assert f"method.beta={ACOC().alpha}" in table["overrides"][0]


def test_a_saved_config_repeats_its_run(command):
    cities = "".join(f"{number} {number**2 % 7}.4 {number}.3\n" for number in range(1, 9))
    header = "DIMENSION: 8\nEDGE_WEIGHT_TYPE: CEIL_2D\nNODE_COORD_SECTION\n"
    Path("a.tsp").write_text(header + cities)
    for line in (f"{SMALL} seed=4", "method=tsp data.path=a.tsp method.max_iter=2 ~method.outputs"):
        first = command(line).folder
        again = f"--config-path {shlex.quote(str(first / '.hydra'))}"
        assert metrics(command(again).folder)["parameters"] == metrics(first)["parameters"]
        (row,) = command(f"-m {again} method.n_ants=3").table.itertuples()
        assert metrics(command(row.overrides).folder)["cost"] == row.cost


@pytest.mark.parametrize(
    "start", ["defaults: [gpuants, _self_, override method: kmeans]", "defaults: [method: kmeans]"]
)
def test_a_primary_config_of_the_user_s_own(command, start):
    Path("mine.yaml").write_text(f"{start.replace('[method', '[_self_, method')}\nseed: 5")
    table = command("-m --config-name mine data=iris,wine").table
    assert table[["method", "data", "seed"]].to_numpy().tolist() == [
        ["kmeans", "iris", 5],
        ["kmeans", "wine", 5],
    ]


def test_callbacks_hear_of_every_run(command, monkeypatch):
    Path("own_callback.py").write_text(CALLBACK)
    monkeypatch.delitem(sys.modules, "own_callback", raising=False)
    line = f"{SMALL} +hydra.callbacks.log._target_=own_callback.Log"
    found = metrics(command(line).folder)
    events = sys.modules["own_callback"].events
    assert events == ["run", (0, 3), found["ari"], "files", "run end"]
    events.clear()
    outcome = command(f"-m {line} seed=4,5 method.n_clusters=2,200", 1)
    costs = [each["cost"] if isinstance(each, dict) else each for each in events]
    first, _, second, _ = outcome.table["cost"]
    assert costs == [
        *["sweep", (4, 2), (5, 2), pytest.approx(first), pytest.approx(second)],
        *[(4, 200), (5, 200), "failed", "failed", True],
    ]


def test_hydra_s_own_callback_and_chdir_work(command):
    pd.DataFrame(np.eye(4), columns=list("abcd")).to_csv("a.csv", index=False)
    callback = "+hydra.callbacks.save._target_=hydra.experimental.callbacks.PickleJobInfoCallback"
    line = f"data.path=a.csv method=kmeans method.n_clusters=2 hydra.job.chdir=true {callback}"
    folder = command(line).folder
    returned = pickle.loads((folder / ".hydra/job_return.pickle").read_bytes())
    assert returned.return_value == metrics(folder)["silhouette"]


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("method=acoc method.alp", "method.alpha="),
        ("+experiment=mo", "+experiment=moons"),
        ("x=( ", ""),
    ],
)
def test_the_shell_completes_keys_and_options(command, monkeypatch, line, choices):
    assert command("-sc install=bash").out.endswith("hydra_bash_completion gpuants\n")
    monkeypatch.setenv("COMP_LINE", f"gpuants {line}")
    assert command("-sc query=bash").out.strip() == choices


def test_glob_sweeps_over_files(command):
    for name in ("a.csv", "b, (2).csv", "c.csv", "d.txt"):
        pd.DataFrame(np.random.default_rng(len(name)).random((9, 2))).to_csv(
            name, header=["x", "y"], index=False
        )
    line = "-m method=kmeans method.n_clusters=2 'data.path=glob({})'"
    for pattern, names in [("*.csv,exclude=c*", ["a.csv", "b, (2).csv"]), ("[d]*", ["d.txt"])]:
        assert command(line.format(pattern)).table["data.path"].tolist() == names
    assert "no file matches glob(*.tsv)" in command(line.format("*.tsv"), 1).err


def test_a_sweep_over_files_says_which_one_a_note_is_about(command):
    table = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["x", "y"])
    table.to_csv("a.csv", index=False)
    table.assign(y=table["y"].mask(table.index == 3)).to_csv("b.csv", index=False)
    out = command(
        "-m method=kmeans method.n_clusters=2 data.missing=drop 'data.path=glob(*.csv)'"
    ).out
    assert "b.csv: 1 of 9 rows" in out
    assert "\nColumns used: x, y." in out


def test_hydra_s_basic_sweeper_gives_each_run_a_folder(command):
    line = f"-m {SMALL} seed=0,1 hydra/sweeper=basic hydra.sweep.dir=out"
    command(line)
    fused = command(f"-m {SMALL} seed=0,1").table
    assert [metrics(f"out/{seed}")["cost"] for seed in (0, 1)] == pytest.approx(list(fused["cost"]))
    command(line, 1)
