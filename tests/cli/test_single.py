import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuants import ACOC
from gpuants.data import bundled
from gpuants.resources import resource_folder

QUICK = "method=kmeans method.n_clusters=2"


def metrics(outcome):
    return json.loads((outcome.folder / "metrics.json").read_text(encoding="utf-8"))


def write_points(path, columns=("a", "b", "c")):
    points = np.random.default_rng(0).normal(size=(20, len(columns)))
    pd.DataFrame(points, columns=columns).to_csv(path, index=False)


def test_a_run_gives_the_library_s_result_and_says_where_it_ran(command):
    outcome = command("data=iris method=acoc method.max_iter=20 seed=3 device=cpu")
    expected = ACOC(3, max_iter=20, random_state=3, device="cpu").fit(bundled.iris().X)
    found = metrics(outcome)
    assert found["cost"] == expected.cost_
    assert (found["n_clusters"], found["n_samples"], found["seed"]) == (3, 150, 3)
    assert pd.read_csv(outcome.folder / "labels.csv")["cluster"].tolist() == list(expected.labels_)
    assert "because device=cpu was asked for" in outcome.out


@pytest.mark.parametrize(
    ("data", "k"),
    [
        ("wine", 3),
        ("moons", 2),
        ("blobs data.centers=5", 5),
        ("three_colour", 4),
        ("tic_tac_toe", 2),
    ],
)
def test_each_data_set_brings_its_own_k(command, no_figures, data, k):
    assert metrics(command(f"data={data} method=kmeans"))["n_clusters"] == k


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("method=acoc method.alpah=1", "no setting method.alpah; did you mean method.alpha?"),
        ("method=acoc +method.alpah=1", "no setting method.alpah"),
        ("-m method=acoc,kmeans method.alpah=1,2", "no setting method.alpah"),
        ("method=acoc method.random_state=1", "use seed="),
        ("data=moons data.nosie=1", "did you mean data.noise?"),
        ("sede=1", "did you mean seed?"),
        ("+study.worker=1", "did you mean study.workers?"),
        ("method=acco", "choose from acoc, "),
        ("+experiment=mons", "there is no experiment 'mons'"),
        ("method=acoc method.evaporation=1.5", "evaporation must be a number from 0 to 1, got 1.5"),
        ("method=acoc method.max_iter=1e3", "max_iter must be a whole number"),
        ("data=iris method=acoc method.n_clusters=151", "151"),
        ("data=moons data.noise=-1", "-1"),
        ("seed=-1", "seed must be"),
        ("device=tpu", "device must be one of auto, cpu, gpu"),
        ("seed=1,2", "add -m"),
        ("-m seed='range(0)'", "no jobs"),
        ("-m seed='range(2000)' data.seed='range(2000)'", "more than 1,000,000"),
        ("-m method=acoc method.alpha='interval(0,1)'", "not a list or range"),
        ("-m rank_by=best", "rank_by must be one of"),
        ("-m study.workers=0", "study.workers must be"),
        (f"hydra.run.dir={shlex.quote(__file__)}/out", "no writable folder"),
        ("iris", "write key=value"),
        ("--nonsense", "unrecognized arguments"),
        ("data.path=absent.csv", "absent.csv"),
        ("data=file", "needs a value for data.path"),
        ("data=[iris,wine]", "write -m data=a,b"),
        ("-m study.arms=3", "study.arms must be a set of keys"),
        ("method=3", "method"),
        ("data.path=cities.tsp", "add method=tsp"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(command, tmp_path, line, message):
    error = command(line, status=1).err
    assert error.startswith("Error: ")
    assert message in error
    assert error.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["маршрути, 1=2 (копія) [a].csv", "~/it's 1e3 ${price}.csv"])
def test_awkward_paths_need_only_shell_quoting(command, no_figures, tmp_path, monkeypatch, name):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_points(tmp_path / name.removeprefix("~/"))
    path = shlex.quote(f"data.path={name}")
    outcome = command(f"{path} {QUICK} 'hydra.run.dir=итог (1), a'")
    assert outcome.folder == tmp_path / "итог (1), a"
    (row,) = command(f"-m {path} {QUICK}").table.itertuples()
    assert row.cost == metrics(outcome)["cost"] == metrics(command(row.overrides))["cost"]


def test_awkward_column_names_need_only_shell_quoting(command, no_figures, tmp_path):
    write_points(tmp_path / "a.csv", ["Длина (км)", "cost, $", "other"])
    outcome = command(f"""data.path=a.csv {QUICK} 'data.columns=[Длина (км), "cost, $"]'""")
    assert metrics(outcome)["features"] == ["Длина (км)", "cost, $"]
    assert metrics(outcome)["scale"] == "standard"


def test_an_input_is_kept_even_if_an_earlier_run_wrote_it(command):
    write_points("a.csv")
    command(f"data.path=a.csv {QUICK} hydra.run.dir=out")
    before = Path("out/labels.csv").read_bytes()
    again = command(f"data.path=out/labels.csv {QUICK} hydra.run.dir=out")
    assert "the new one is labels_2.csv" in again.out
    assert Path("out/labels.csv").read_bytes() == before
    assert "labels_2.csv has each row" in Path("out/report.html").read_text()
    assert "cluster_2" in pd.read_csv("out/labels_2.csv")
    assert "a fit" in command("data.path=a.csv model=out/model.json hydra.run.dir=out", 1).err


def test_runs_in_the_same_second_keep_their_own_folders(command, no_figures):
    line = f"{QUICK} 'hydra.run.dir=out/${{now:%Y}}'"
    assert command(line).folder != command(line).folder


@pytest.mark.parametrize(
    "file", sorted(resource_folder("conf").glob("method/*.yaml")), ids=lambda path: path.stem
)
def test_every_method_s_help_lists_its_settings(command, file):
    assert "  method." in command(f"method={file.stem} --help").out


def test_help_takes_several_methods(command):
    assert command("method=acoc,macoc --help").out.count("  method.alpha=") == 2


def test_a_small_run_loads_only_what_it_uses(tmp_path):
    program = (
        "import sys; from gpuants import AntKMeans; print(*sys.modules);"
        "from gpuants.cli.main import main; assert not main(['data=iris']); print(*sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    estimator, *_, run = (set(line.split()) for line in lines.splitlines())
    assert not estimator & {"sklearn.metrics", "sklearn.cluster", "scipy.cluster", "matplotlib"}
    assert not run & {"sklearn.datasets", "sklearn.mixture", "matplotlib.pyplot", "dask", "cupy"}
    assert not run & {"chardet", "python_calamine", "pyarrow.parquet", "pyarrow.dataset"}
    methods = {name.removeprefix("gpuants.methods.") for name in run}
    assert not methods & {"acoc", "ant_kmedoids", "auto", "tsp"}


def test_help_does_not_load_the_numerical_libraries():
    program = (
        "import sys; from gpuants.cli.main import main; main(['--help']);"
        "assert not {'sklearn', 'numba', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"Sudakov's figure 2" in done.stdout
