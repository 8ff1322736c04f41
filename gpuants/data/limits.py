"""Refuse a file that is past a limit, before the memory or the time for it is taken."""

import gzip
import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from gpuants.memory import free_host_memory

MAX_COLUMNS = 1_000_000
MAX_LINE_BYTES = 2**25
# Tables pack to a third, and those that are nearly all zeros to a hundredth.
MAX_EXPANSION, ANY_EXPANSION_BYTES = 200, 2**27
_BLOCK_BYTES = 2**22
_SURELY_FREE = 2**24  # Asking takes longer than reading so little.
# The least that a run takes: a number as read, as a feature and scaled, and a column's objects.
_BYTES_PER_CELL, _BYTES_PER_COLUMN = 24, 4000
_IN_BLOCKS = "; the command line reads CSV, Parquet and .npy files in blocks with stream=true"


class LimitError(ValueError):
    """A file may be sound, but is too large."""


def check_free_memory(what: str, needed: int, advice: str = "") -> None:
    """Raise unless so many bytes are free."""
    if needed > _SURELY_FREE and needed > (free := free_host_memory()):
        raise LimitError(
            f"{what} would take {needed / 2**30:,.2f} GiB or more, but {free / 2**30:,.2f} GiB of "
            f"memory are free{advice}"
        )


def check_table_size(n_rows: int, n_columns: int, text_bytes: int = 0) -> None:
    """Raise unless a table of this size can be held."""
    if n_columns > MAX_COLUMNS:
        raise LimitError(f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    needed = n_columns * (n_rows * _BYTES_PER_CELL + _BYTES_PER_COLUMN) + text_bytes
    check_free_memory(f"its {n_rows:,} rows of {n_columns:,} columns", needed, _IN_BLOCKS)


def file_blocks(path: Path) -> Iterator[bytes]:
    """Yield a file's content, unpacked if its name ends in .gz."""
    with path.open("rb") as stored:
        file = gzip.GzipFile(fileobj=stored) if path.suffix.lower() == ".gz" else stored
        unpacked = 0
        while block := file.read(_BLOCK_BYTES):
            unpacked += len(block)
            _check_expansion(stored.tell(), unpacked)  # So far, which stops it at its start.
            yield block


def unpacked_size(path: Path) -> int:
    """Estimate the size of a file's content. A gzip is taken to go on as it starts."""
    size = path.stat().st_size
    if path.suffix.lower() != ".gz":
        return size
    with path.open("rb") as packed, gzip.open(packed) as file:
        return size * len(file.read(_BLOCK_BYTES)) // max(1, packed.tell())


def read_file(path: Path, *, is_text: bool, memory_per_byte: int = 2) -> bytes:
    """Return a file's content, unpacked if its name ends in .gz."""
    check_free_memory("reading it", memory_per_byte * unpacked_size(path))
    content, line = io.BytesIO(), 0
    for block in file_blocks(path):
        content.write(block)
        check_free_memory("unpacking it", (memory_per_byte - 1) * content.tell())
        line = 0 if b"\n" in block or b"\r" in block else line + len(block)
        if is_text and line >= MAX_LINE_BYTES:
            raise LimitError(
                f"it has a line of over {MAX_LINE_BYTES >> 20} MiB, which is the limit"
            )
    return content.getvalue()


def unzipped_size(content: bytes) -> int:
    """Return the size of a zip archive's members, and raise if that is past a limit."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    _check_expansion(len(content), size)
    check_free_memory("unpacking it", size)
    return size


def array_header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and type in a .npy file of `size` bytes, which must hold that much."""
    npy = np.lib.format
    # Version 3 differs from 2 only in how the names of fields are encoded.
    is_first = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    try:
        shape, _, dtype = read(file)
    except (TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"its header is damaged: {error}") from error
    if not dtype.hasobject and math.prod(shape) * max(1, dtype.itemsize) > size - file.tell():
        raise ValueError(f"its header claims the shape {shape}, but it has only {size:,} bytes")
    return shape, dtype


def check_array_headers(content: bytes) -> None:
    """Raise if an array of an .npz file claims more than it holds, which NumPy would allocate."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                array_header(file, member.file_size)


def _check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(ANY_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise LimitError(
            f"it unpacks to over {MAX_EXPANSION} times its size, which is the limit; "
            "if that is meant, save it uncompressed"
        )
