"""A clock that stands still while code is compiled or loaded, for time limits and timings."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class _Clock(event.Listener):
    """Compilations nest, and may overlap in several threads, so it counts those under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_compiling = 0
        self._stopped_at = self._skipped = 0.0

    def read(self) -> float:
        with self._lock:
            return (self._stopped_at if self._n_compiling else time.perf_counter()) - self._skipped

    def on_start(self, _: object = None) -> None:
        with self._lock:
            if not self._n_compiling:
                self._stopped_at = time.perf_counter()
            self._n_compiling += 1

    def on_end(self, _: object = None) -> None:
        with self._lock:
            self._n_compiling -= 1
            if not self._n_compiling:
                self._skipped += time.perf_counter() - self._stopped_at


_CLOCK = _Clock()
event.register("numba:compiler_lock", _CLOCK)


def clock() -> float:
    """Seconds from an arbitrary start, without those spent compiling."""
    return _CLOCK.read()


@contextmanager
def clock_stopped() -> Iterator[None]:
    """Leave out other work that a process does only once, such as starting CUDA."""
    _CLOCK.on_start()
    try:
        yield
    finally:
        _CLOCK.on_end()
