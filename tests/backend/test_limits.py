"""Fits under a memory cap, an interrupt, and joblib."""

import _thread
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import psutil
import pytest
from sklearn.datasets import load_iris

from gpuants import ACOC
from gpuants.backend.cores import over_cores

UNDER_A_CAP = """
import resource, numpy as np, psutil
from gpuants import ACOC
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
ACOC(n_ants=20_000, device="cpu").fit(np.arange(100_000.0)[:, None])
"""


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces the cap")
def test_a_fit_too_large_for_a_memory_cap_is_refused_with_its_size():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert "ValueError: ACOC needs 3." in done.stderr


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
        over_cores(task, 8, 1e12, ())()
    assert not ended
    release.set()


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
