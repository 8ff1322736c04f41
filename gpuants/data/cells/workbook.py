"""Read a sheet of an Excel or OpenDocument workbook."""

import os
import pickle
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuants.data.cells.numbers import looks_numeric
from gpuants.data.cells.sheet import HEAD_ROWS, Sheet, cell_text
from gpuants.data.limits import check_table_size, unzipped_size
from gpuants.memory import free_host_memory

_MIN_TABLE_ROWS = 10  # A workbook's cover sheet has a few rows of numbers too.
# A filled cell takes 20 bytes or more of the file, so a sheet with more cells is nearly empty.
_ANY_CELLS, _CELLS_PER_BYTE = 2_000_000, 4
_PARSERS_OWN_LIMIT = "Cell limit exceeded"
_PARSER_BYTES, _PARSER_BYTES_PER_CELL = 2**28, 64


def read_workbook(content: bytes, sheet: str | int | None) -> Sheet:
    """Read the sheet of that name, or else the first that has a table of numbers."""
    with _parser(content) as ask:
        names = ask(content)
        if sheet is not None and str(sheet) not in names:
            raise ValueError(f"no sheet {str(sheet)!r}; the sheets are {', '.join(names)}")
        best_count = 0
        for candidate in names if sheet is None else [str(sheet)]:
            found = ask(candidate)
            count = sum(any(looks_numeric(str(cell)) for cell in row) for row in found[:HEAD_ROWS])
            if count > best_count:
                best_count, name, rows = count, candidate, found
            if best_count >= _MIN_TABLE_ROWS:
                break
    if not best_count:
        raise ValueError(f"no numbers in {f'sheet {sheet!r}' if sheet else 'any sheet'}")
    check_table_size(len(rows), len(rows[0]))
    columns = list(zip(*rows, strict=True))
    fractions = [any(isinstance(cell, float) and cell % 1 for cell in cells) for cells in columns]
    others = ", ".join(other for other in names if other != name)
    return Sheet(
        [pa.array(map(cell_text, cells), pa.large_string()) for cells in columns],
        np.arange(1, len(rows) + 1),
        stored_as_numbers=frozenset(np.flatnonzero(fractions).tolist()),
        notes=[f"Sheet {name}; data.sheet= picks another ({others})."] if others else [],
    )


@contextmanager
def _parser(content: bytes) -> Iterator[Callable[[bytes | str], list]]:
    """Start workbook_process.py, and give a function that asks it for the names or a sheet."""
    size = len(content)
    # The parser says what is wrong with an archive, and an .xls file is none.
    with suppress(zipfile.BadZipFile, NotImplementedError, UnicodeError):
        size = unzipped_size(content)
    max_cells = _ANY_CELLS + _CELLS_PER_BYTE * size
    max_bytes = min(_PARSER_BYTES + _PARSER_BYTES_PER_CELL * max_cells, free_host_memory())
    script = Path(__file__).with_name("workbook_process.py")
    process = subprocess.Popen(
        [sys.executable, "-P", script, str(max_bytes), str(max_cells)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )

    def ask(question: bytes | str) -> list:
        assert process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(question, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            answer = None
        if answer is None or (isinstance(answer, str) and answer.startswith(_PARSERS_OWN_LIMIT)):
            part = f"sheet {question!r}" if isinstance(question, str) else "a sheet"
            raise ValueError(
                f"{part} would take over {max_bytes / 2**30:,.2f} GiB of memory: it has a cell far "
                "from the table (Ctrl+End leads there), or the file is too large or damaged"
            )
        if isinstance(answer, str):
            raise ValueError(f"cannot be read as a workbook: {answer}")
        return answer

    try:
        yield ask
    finally:
        process.kill()
        process.communicate()  # Closes the pipes, and waits.
