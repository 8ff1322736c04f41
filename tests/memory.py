"""Measuring how much memory a piece of a test takes."""

import gc
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def traced_memory():
    """Yield an object whose `peak`, after the block, is the most bytes that it had allocated."""
    memory, thresholds = SimpleNamespace(), gc.get_threshold()
    gc.set_threshold(700)  # Python's own, so that garbage counts as it does for a user.
    tracemalloc.start()
    try:
        yield memory
        memory.peak = tracemalloc.get_traced_memory()[1]
    finally:  # Tracing that stayed on would slow every later test.
        tracemalloc.stop()
        gc.set_threshold(*thresholds)
