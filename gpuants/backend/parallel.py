"""Sharing a twin's tasks among the CPU's cores.

These are plain threads over GIL-free functions: numba's own pools abort under fork or when
called from several threads.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import joblib
import numba
from threadpoolctl import ThreadpoolController

from gpuants.backend.clock import clock_stopped
from gpuants.backend.side_by_side import expect

# Waking a thread costs some tens of microseconds.
_MIN_NANOSECONDS_PER_THREAD = 150_000
# Ctrl-C is only noticed between calls.
_MAX_NANOSECONDS_PER_CALL = 50e6
# Long jobs are cut finer, which evens out unequal tasks and busy cores.
_LONG_NANOSECONDS_PER_THREAD, _PIECES_PER_THREAD = 2e6, 4
_CALLS_BEFORE_RESOLVING = 32  # To resolve takes about as long as so many dispatches.

machine_cores = cache(joblib.cpu_count)


def core_count() -> int:
    """The cores that this process may use. OMP_NUM_THREADS, which joblib sets, caps them."""
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(cap), machine_cores())) if cap.isdigit() else machine_cores()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(machine_cores(), thread_name_prefix="gpuants")


def _bind(function: Callable[..., Any], *args: Any) -> Callable[[], None]:
    """Bind a function to its arguments. If called often, a compiled one skips numba's dispatch.

    That takes a microsecond for each named tuple, which shows in the iterations of a small colony.
    """
    n_calls, target = 0, function

    def call() -> None:
        nonlocal n_calls, target
        target(*args)
        n_calls += 1
        if n_calls == _CALLS_BEFORE_RESOLVING and numba.extending.is_jitted(function):
            overloads = function.overloads  # type: ignore[attr-defined]
            if compiled := overloads.get(tuple(map(numba.typeof, args))):
                target = compiled.entry_point

    return call


def parallel_for(
    function: Callable[..., Any], n_tasks: int, nanoseconds: float, args: tuple[Any, ...]
) -> Callable[[], None]:
    """Bind `function(first_task, last_task, *args)` so that one call does all the tasks.

    `nanoseconds` is a rough guess at the whole job on one core. Tasks must not depend on each
    other, so that the result is the same at any thread count.
    """
    expect(function, (0, n_tasks, *args))
    if nanoseconds < 2 * _MIN_NANOSECONDS_PER_THREAD:  # Small fits bind hundreds of such jobs.
        return _bind(function, 0, n_tasks, *args)
    n_threads = max(1, min(core_count(), n_tasks, int(nanoseconds / _MIN_NANOSECONDS_PER_THREAD)))
    is_long = n_threads > 1 and nanoseconds > _LONG_NANOSECONDS_PER_THREAD * n_threads
    finer = _PIECES_PER_THREAD if is_long else 1
    n_pieces = min(n_tasks, max(n_threads * finer, int(nanoseconds / _MAX_NANOSECONDS_PER_CALL)))
    is_slow = nanoseconds > 2 * _MAX_NANOSECONDS_PER_CALL * max(n_pieces, 1)
    if n_pieces <= 1 and not is_slow:
        return _bind(function, 0, n_tasks, *args)
    pieces = list(pairwise(n_tasks * piece // n_pieces for piece in range(n_pieces + 1)))

    def run() -> None:
        waiting = iter(pieces)

        def work() -> None:
            for first, last in waiting:
                function(first, last, *args)

        # If single tasks are slow, this thread takes none, and so stays free to notice Ctrl-C.
        others = [_pool(os.getpid()).submit(work) for _ in range(n_threads - (not is_slow))]
        try:
            if not is_slow:
                work()
            for other in others:
                if is_slow or not other.cancel():
                    other.result()
        finally:
            # After Ctrl-C the other threads end the task in hand, whose buffers nobody will read.
            list(waiting)

    return run


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # One for each thread that is inside `one_blas_thread`.


@cache
def _blas() -> ThreadpoolController:
    with clock_stopped():
        return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS in the whole process. The last thread to leave restores what the first found."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if first := _blas_limits.pop():
                first.restore_original_limits()


@contextmanager
def one_library_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP, whose limit belongs to the calling thread."""
    with one_blas_thread(), ThreadpoolController().select(user_api="openmp").limit(limits=1):
        yield
