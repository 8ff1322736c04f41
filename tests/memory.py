"""Measuring how much memory a piece of a test takes."""

import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def traced_memory():
    """Yield an object whose `peak`, after the block, is the most bytes that it had allocated."""
    memory = SimpleNamespace()
    tracemalloc.start()
    try:
        yield memory
        memory.peak = tracemalloc.get_traced_memory()[1]
    finally:  # Tracing that stayed on would slow every later test.
        tracemalloc.stop()
