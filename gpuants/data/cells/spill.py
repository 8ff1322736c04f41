"""Keep a large table's text in a temporary file, since only labels.csv needs all of it again.

The columns stay ordinary Arrow arrays, over a memory map of a file that has no name.
"""

import mmap
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable
from weakref import WeakSet

import pyarrow as pa

MIN_BYTES = 2**25
_MAX_COLUMNS = 1000  # More columns would share their pages, and fetch them over and over.
_DISK_PER_BYTE = 12  # Two copies, with 8 bytes beside each short cell.
_maps: WeakSet[mmap.mmap] = WeakSet()
_lock = threading.Lock()


def is_worth_spilling(text_bytes: int, n_columns: int) -> bool:
    if text_bytes < MIN_BYTES or n_columns > _MAX_COLUMNS:
        return False
    return shutil.disk_usage(tempfile.gettempdir()).free > _DISK_PER_BYTE * text_bytes


def spill_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Write each batch away as it comes, and return them all."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                release_memory()
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _lock:
        _maps.add(mapped)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()


def spill_columns(columns: Iterable[pa.Array]) -> list[pa.Array]:
    """Do the same with columns of text."""
    schema = pa.schema({"cells": pa.large_string()})
    batches = (pa.record_batch([column], schema) for column in columns)
    return spill_batches(batches, schema).column(0).chunks


def release_memory() -> None:
    """Give back the pages of spilled text that were read, and what has been freed since."""
    with _lock:
        maps = list(_maps)
    if maps and sys.platform != "win32":  # Windows trims a process's pages by itself.
        for mapped in maps:
            mapped.madvise(mmap.MADV_DONTNEED)
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
            pool.release_unused()
