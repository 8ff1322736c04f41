"""Fits under a memory cap, an interrupt, and joblib."""

import _thread
import re
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import psutil
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

from gpuants import (
    ACOC,
    ATTA,
    MACOC,
    AntKMeans,
    AntKMedoids,
    AntTSP,
    GeneticClustering,
    HeapAnts,
    LumerFaieta,
)
from gpuants.backend.device import Device
from gpuants.backend.parallel import parallel_for
from tests.memory import traced_memory

UNDER_A_CAP = """
import resource, numpy as np, psutil
from gpuants import *
wide, narrow = np.zeros((2_000_000, 16)), np.arange(300_000.0).reshape(-1, 3)
cases = [
    (ACOC(n_ants=20_000), narrow),
    (AntKMeans("auto"), wide),
    (AntKMedoids(), narrow[:12_000]),
    (AntKMedoids(metric="path"), wide),
    (AntTSP(), narrow[:15_000]),
    *((method(), wide) for method in (AntKMedoids, MACOC, ATTA, EntropyAnts, HeapAnts, GA2C2A)),
]
for model, X in cases:
    cap = psutil.Process().memory_info().vms + 2**28
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
    try:
        model.set_params(device="cpu").fit(X)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces the cap")
def test_fits_too_large_for_a_memory_cap_are_refused_with_their_size():
    lines = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP], text=True).splitlines()
    assert len(lines) == 11
    assert lines[0].startswith("ACOC needs 2.")
    assert all(re.search(r"needs [\d.]+ GiB .* has 0.\d+ GiB free", line) for line in lines)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (ACOC(), (20_000, 32)),
        (AntKMeans(time_limit=60), (20_000, 32)),
        (GeneticClustering(), (20_000, 32)),
        (HeapAnts(), (20_000, 32)),
        (LumerFaieta(), (20_000, 32)),
        (AntKMedoids(4), (2000, 4)),
        (AntKMedoids(4, max_sites=300), (20_000, 32)),
        (AntKMedoids(4, max_sites=300, metric="cosine"), (20_000, 32)),
        (AntKMedoids(4, max_sites=300, metric="path"), (10_000, 2)),
    ],
    ids=repr,
)
def test_the_memory_that_a_fit_asks_for_is_close_to_its_peak(model, shape, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    model.set_params(max_iter=2, device="cpu", random_state=0).fit(X[:3000])  # It compiles.
    with traced_memory() as memory:
        model.fit(X)
    monkeypatch.setattr(Device, "free_memory", lambda self: 2 * memory.peak)
    model.fit(X)
    monkeypatch.setattr(Device, "free_memory", lambda self: memory.peak / 2)
    with pytest.raises(ValueError, match="needs"):
        model.fit(X)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (AntKMedoids(metric="precomputed"), np.asfortranarray),
        (AntKMedoids(metric="precomputed"), lambda table: (table * 100).astype(int)),
        (AntKMedoids(metric="precomputed"), lambda table: table / 1e6),
        (MACOC(metric="precomputed"), lambda table: table.astype(np.float32)),
    ],
)
def test_a_copy_that_the_inputs_form_calls_for_is_refused_too(model, change, monkeypatch):
    points = np.random.default_rng(0).random((2000, 2))
    table = cdist(points, points)
    monkeypatch.setattr(Device, "free_memory", lambda self: 0.9 * table.nbytes)
    model.set_params(n_clusters=2, max_iter=1, device="cpu").fit(table)
    with pytest.raises(ValueError, match=r"needs 0\.03 GiB"):
        model.fit(change(table))


def test_one_large_cluster_is_costed_without_copying_its_distances():
    points = np.random.default_rng(0).random((3000, 2))
    table = cdist(points, points)
    objects = ATTA(metric="precomputed")._prepare(table)
    with traced_memory() as memory:
        cost = objects.cost_of(np.zeros(len(table), int))
    assert cost == pytest.approx(table.sum(axis=1).min())
    assert memory.peak < table.nbytes / 4


def test_repeated_cities_need_no_room_in_the_matrices(monkeypatch):
    monkeypatch.setattr(Device, "free_memory", lambda self: 2**26)
    cities = np.random.default_rng(0).random((50, 3)).repeat(100, axis=0)
    model = AntTSP(variant="ant_system", max_iter=1, device="cpu").fit(cities)
    assert len(model.tour_) == len(cities)


@pytest.fixture
def interruptible():
    """A test run that was started in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(psutil.WINDOWS, reason="it needs a signal for one thread")
def test_an_interrupt_does_not_wait_for_a_slow_task(interruptible):
    release, ended, main = threading.Event(), [], threading.get_ident()

    def task(first, last):
        if first == 0:
            threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT)).start()
        release.wait(60)
        ended.append(first)

    with pytest.raises(KeyboardInterrupt):
        parallel_for(task, 8, 1e12, ())()
    assert not ended
    release.set()


def test_an_interrupted_command_exits_while_a_task_still_runs():
    code = """
import os, time, gpuants.__main__ as program
from gpuants.backend.parallel import _pool
_pool(os.getpid()).submit(time.sleep, 3600)
program.main = lambda: print("kept") or 130
program.run_and_exit()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)
    assert (ended.returncode, ended.stdout) == (130, "kept\n")


def test_an_interrupt_stops_an_endless_fit(interruptible):
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    ACOC(max_iter=2).fit(X)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ACOC(max_iter=2**31 - 1, time_limit=60).fit(X)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_fits_under_joblib_equal_plain_fits(backend):
    X = np.tile(load_iris().data, (100, 1))
    models = [ACOC(n_ants=40, max_iter=5, random_state=seed, device="cpu") for seed in range(3)]
    expected = [model.fit(X).cost_ for model in models]
    fitted = joblib.Parallel(2, backend=backend)(joblib.delayed(model.fit)(X) for model in models)
    assert [model.cost_ for model in fitted] == expected
