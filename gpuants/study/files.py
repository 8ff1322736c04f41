"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

# What a spreadsheet would run, unless it is only a signed number. Arrow reads both as Python does.
FORMULA = r"^(?:\s*[-+=@]|[\t\r])"
SIGNED_NUMBER = "^ *[-+][$€£]?[0-9.,' \xa0\u202f]*(?:[eE][-+]?[0-9]+)? ?[%€]?$"


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """`content` may come in pieces."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which no cell opens as a formula."""
    safe = table.astype(object).rename(columns=_as_text)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.iloc[:, position] = [_as_text(cell) for cell in safe.iloc[:, position]]
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n").encode())


def _as_text(cell: object) -> object:
    runs = isinstance(cell, str) and re.match(FORMULA, cell) and not re.match(SIGNED_NUMBER, cell)
    return f"'{cell}" if runs else cell
