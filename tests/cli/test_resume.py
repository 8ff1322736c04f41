import errno
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from gpuants.study import execute, store, workers
from gpuants.study.job import locate

SWEEP = "-m data=iris method=acoc method.max_iter=4 device=cpu study.batch_size=2 seed='range(6)'"
pytestmark = pytest.mark.usefixtures("no_figures")


def results(outcome):
    return outcome.table.drop(columns="seconds")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("trouble", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Disk full"), 1)]
)
def test_a_broken_sweep_resumes_to_the_unbroken_table(command, monkeypatch, trouble, status):
    unbroken = results(command(SWEEP))

    def fail_at_second_batch(descriptor):
        if len(list(Path("out/batches").glob("*.npz"))) == 1:
            raise trouble

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_at_second_batch)
        assert "To resume" in command(f"{SWEEP} hydra.sweep.dir=out", status).err
    assert len(contents("out/batches")) == 1

    seeds = []
    fit = execute._fit
    monkeypatch.setattr(
        execute,
        "_fit",
        lambda batch, progress: (
            seeds.extend(run.job.seed for run in batch.runs) or fit(batch, progress)
        ),
    )
    assert results(command(f"{SWEEP} hydra.sweep.dir=out")).equals(unbroken)
    assert seeds == [2, 3, 4, 5]


def test_a_sweep_can_grow_and_a_damaged_batch_is_run_again(command):
    first = results(command(f"{SWEEP} method.beta=3 hydra.sweep.dir=out"))
    cut, flipped, _ = Path("out/batches").iterdir()
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[content.index(b"history.npy") + 90] ^= 0xFF
    flipped.write_bytes(content)
    grown = command(f"{SWEEP} seed='range(8)' method.beta=3.0 hydra.sweep.dir=out")
    assert "2 already done, 6 to run" in grown.out
    assert f"{cut} is damaged" in grown.out
    assert f"{flipped} is damaged" in grown.out
    assert results(grown).head(6).drop(columns="overrides").equals(first.drop(columns="overrides"))


def test_other_settings_neither_reuse_nor_overwrite_results(command):
    command(f"{SWEEP} hydra.sweep.dir=out")
    before = contents("out")
    for change in ("method.beta=3", "data=wine", "data.scale=minmax", "seed=0"):
        assert "other data or settings" in command(f"{SWEEP} {change} hydra.sweep.dir=out", 1).err
    assert "add -m to resume" in command("data=iris method=acoc hydra.sweep.dir=out", 1).err
    assert contents("out") == before


def test_a_sweep_leaves_a_run_s_folder_alone(command):
    command("data=iris method=kmeans hydra.run.dir=out")
    before = contents("out")
    assert "holds the results of a run" in command(f"{SWEEP} hydra.sweep.dir=out", 1).err
    assert contents("out") == before


def test_an_edited_file_is_other_data(command):
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    line = "-m data.path=a.csv method=kmeans method.n_clusters=2 hydra.sweep.dir=out"
    points.to_csv("a.csv", index=False)
    command(line)
    points.iloc[3, 0] += 1
    points.to_csv("a.csv", index=False)
    assert "other data or settings" in command(line, 1).err


def test_format_1_still_opens_and_a_later_one_is_refused(command, monkeypatch):
    shutil.copytree(Path(__file__).parent / "sweep_format_1", "out")
    line = "-m data=three_colour method=kmeans seed=0,1 hydra.sweep.dir=out"
    outcome = command(line)
    assert "2 already done, 0 to run" in outcome.out
    saved = store.Store(Path("out"))
    saved.refresh()
    for key in saved.records:
        assert sorted(np.bincount(saved.array(key, "labels"))) == [10, 13, 16, 20]
    monkeypatch.setattr(store, "FORMAT_VERSION", 0)
    assert "upgrade" in command(line, 1).err


def test_a_sweep_from_0_2_0_keeps_its_rows_and_grows(command):
    shutil.copytree(Path(__file__).parent / "sweep_0.2.0", "out")
    stored = pd.read_csv("out/results.csv")
    grown = command("-m data=iris method=acoc,kmeans,ant_kmeans seed=range(4) hydra.sweep.dir=out")
    assert "9 already done, 3 to run" in grown.out
    old, new = (part for _, part in grown.table.groupby(grown.table["seed"] == 3))
    pd.testing.assert_frame_equal(old[stored.columns].reset_index(drop=True), stored)
    assert old["version"].isna().all()
    assert new["version"].tolist() == [version("gpuants")] * 3


def test_a_sweep_of_long_tails_keeps_the_scaling_that_it_was_stored_with(command):
    amounts = np.random.default_rng(0).lognormal(size=(300, 2))
    pd.DataFrame(amounts, columns=["spend", "visits"]).to_csv("shop.csv", index=False)
    sweep = "-m data.path=shop.csv method=kmeans method.n_clusters=3 hydra.sweep.dir=out"
    stored = command(f"{sweep} data.scale=standard seed=0,1").table
    grown = command(f"{sweep} seed=0,1,2")
    assert "2 already done, 1 to run" in grown.out
    assert grown.table["cost"][:2].tolist() == stored["cost"].tolist()
    assert grown.table["overrides"].str.contains("data.scale=standard").all()


def test_a_sweep_with_many_gaps_keeps_the_rows_that_it_was_stored_with(command):
    amounts = np.random.default_rng(0).lognormal(size=(300, 2))
    amounts[::4, 0] = np.nan
    pd.DataFrame(amounts, columns=["spend", "visits"]).to_csv("shop.csv", index=False)
    pd.read_csv("shop.csv").dropna()[1:].to_csv("full.csv", index=False)
    sweep = "-m data.path=shop.csv,full.csv method=kmeans method.n_clusters=3 hydra.sweep.dir=out"
    command(f"{sweep} data.scale=standard data.missing=drop seed=0")
    grown = command(f"{sweep} seed=0,1")
    assert "2 already done, 2 to run" in grown.out
    assert grown.table["overrides"].str.contains("data.missing=drop").sum() == 2


def test_a_moons_sweep_keeps_the_k_medoids_that_it_was_stored_with(command):
    pytest.importorskip("kmedoids")
    command("-m data=moons method=kmedoids seed=0 hydra.sweep.dir=out")
    grown = command("+experiment=moons method=kmedoids,kmeans seed=0,1 hydra.sweep.dir=out")
    assert "1 already done, 3 to run" in grown.out
    assert grown.table["arm"].tolist() == ["k-means"] * 2 + ["k-medoids"] * 2


def test_runs_of_the_user_s_changed_code_are_done_again(command, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("method").mkdir()
    Path("method/own.yaml").write_text("estimator: own_method.Own\nmax_iter: 2")
    Path("own_method.py").write_text("import gpuants\nclass Own(gpuants.ACOC): ...")
    Path("own_measure.py").write_text("from own_size import N\nf = lambda *_: {'size': N}")
    Path("own_size.py").write_text("N = 1")

    def sweep():
        for name in ("own_method", "own_measure", "own_size"):
            sys.modules.pop(name, None)
        locate.cache_clear()
        line = "-m -cd . data=iris method=own,kmeans study.measures=[own_measure.f] seed=0,1"
        return command(f"{line} hydra.sweep.dir=out")

    sweep()
    assert "4 already done, 0 to run" in sweep().out
    with Path("own_method.py").open("a") as file:
        file.write("\nOwn.version = 2")
    assert "2 already done, 2 to run" in sweep().out
    Path("own_size.py").write_text("N = 22")
    changed = sweep()
    assert "outdates 4 stored runs" in changed.out
    assert changed.table["size"].tolist() == [22] * 4
    Path("own_size.py").write_text("N = 1")
    restored = sweep()
    assert "4 already done" in restored.out
    assert restored.table["size"].tolist() == [1] * 4


def test_two_workers_die_with_a_killed_sweep_and_it_resumes(command, monkeypatch):
    line = SWEEP.replace("range(6)", "range(300)")
    unbroken = results(command(f"{line} study.batch_size=300"))
    arguments = shlex.split(f"{line} study.workers=2 hydra.sweep.dir=out")
    with subprocess.Popen([sys.executable, "-m", "gpuants", *arguments]) as sweep:
        try:
            while len(list(Path("out/batches").glob("*.npz"))) < 4:
                assert sweep.poll() is None
                time.sleep(0.03)
            children = psutil.Process(sweep.pid).children()
        finally:
            sweep.kill()
    assert len(children) >= 2
    deadline = time.monotonic() + 30
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    if sys.platform == "linux":  # Spawning has been shown to work, and costs seconds of imports.
        forking = multiprocessing.get_context("fork")
        monkeypatch.setattr(multiprocessing, "get_context", lambda method: forking)
    resumed = command(f"{line} study.batch_size=100 study.workers=2 hydra.sweep.dir=out")
    assert "already done" in resumed.out
    assert results(resumed).equals(unbroken)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_visible_card_gets_a_worker(monkeypatch):
    monkeypatch.setattr(workers, "gpu_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    environments = workers.worker_environments("gpu", None)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in environments] == ["3", "5"]


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in fault reaches workers by forking")
@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_lasting_cuda_fault_fails_one_batch_only(command, monkeypatch, n_workers):
    spoilt, fit = set(), execute._fit

    def fit_or_fault(batch, progress):
        if batch.runs[0].job.seed == 0 or os.getpid() in spoilt:
            spoilt.add(os.getpid())
            raise RuntimeError("cudaErrorIllegalAddress")
        return fit(batch, progress)

    monkeypatch.setattr(execute, "_fit", fit_or_fault)
    for module in (execute, workers):
        monkeypatch.setattr(module, "gpu_is_broken", lambda: os.getpid() in spoilt)
    forking = multiprocessing.get_context("fork")
    monkeypatch.setattr(multiprocessing, "get_context", lambda method: forking)
    outcome = command(f"{SWEEP} seed=range(12) study.workers={n_workers}", 1)
    assert outcome.table["error"].notna().tolist() == [True] * 2 + [False] * 10
    assert "To resume" in outcome.err


def test_a_launcher_gets_a_batch_a_task(command, monkeypatch):
    expected = results(command(SWEEP))
    monkeypatch.setattr("gpuants.cli.sweep.uses_launcher", lambda config: True)
    launched = command(SWEEP)
    assert "3 basic tasks" in launched.out
    assert results(launched).equals(expected)
