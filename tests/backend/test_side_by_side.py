import gc
import logging
import sys
import time

import numpy as np
import pytest

from gpuants.backend import jit, side_by_side
from gpuants.backend.parallel import parallel_for
from gpuants.ops.distances import square_tables


@pytest.fixture
def twins(tmp_path, monkeypatch):
    """Two twins that nothing has compiled, and a set of one worker."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    workers = side_by_side._Workers()
    monkeypatch.setattr(side_by_side, "_workers", lambda process: workers)
    monkeypatch.setattr(side_by_side, "_MAX_WORKERS", 1)
    monkeypatch.setattr(side_by_side, "_IDLE_SECONDS", 0.1)
    monkeypatch.setattr(jit, "core_count", lambda: 2)
    jit._announce.cache_clear()
    old = square_tables._copy_among, square_tables._symmetrise
    return workers, *(jit._Twin(twin.py_func, {}, twin.targetoptions) for twin in old)


def test_a_worker_rehearses_once_and_outlives_a_rehearsal_that_fails(twins, tmp_path):
    workers, copy_among, _ = twins
    for _ in range(2):
        side_by_side.rehearse("os:mkdir", str(tmp_path / "made"))
    side_by_side.rehearse("os:rmdir", str(tmp_path / "made"))  # The last comes first.
    assert not workers.n_started
    copy_among(0, 1, np.ones((1, 1)), np.arange(1), np.ones((1, 1)))
    while workers.n_started:
        time.sleep(0.05)
    assert (tmp_path / "made").is_dir() and list(workers.rehearsals.values()) == [False, False]


@pytest.mark.parametrize("worker_starts", [True, False])
def test_a_bound_twin_is_compiled_by_a_worker_or_else_here(
    twins, worker_starts, monkeypatch, caplog
):
    workers, copy_among, symmetrise = twins
    if not worker_starts:
        monkeypatch.setattr(sys, "executable", "no-such-python")
    source, table = np.arange(1024.0).reshape(32, 32), np.zeros((32, 32))
    np.fill_diagonal(source, 0)
    later = parallel_for(symmetrise, 1, 0, (table,))
    with caplog.at_level(logging.WARNING, "gpuants"):
        copy_among(0, 32, source, np.arange(32), table)
        while workers.n_started:
            time.sleep(0.05)
        later()
    assert np.array_equal(table, np.minimum(source, source.T))
    assert bool(symmetrise.stats.cache_hits) == worker_starts
    assert caplog.messages == ["Compiling for this machine; later runs skip this."]
    assert gc.isenabled()
