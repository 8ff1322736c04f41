"""A file's cells as text, before anything is decided about them."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HEAD_ROWS = 200
"""How many of the first rows are searched for the separator and the header."""
# What a file can say that a column is, instead of a measurement.
CATEGORIES = "declared as categories"
DATES = "dates"
ROW_LABELS = "row labels"
TEXT = "text"
_MAX_GROUP_COLUMNS, _MAX_GROUP_CELLS = 64, 2**16


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: list[pa.Array]
    """The cells as typed; an empty cell is ""."""
    row_numbers: np.ndarray
    """As a spreadsheet would show them."""
    names: list[str] | None = None
    """Column names, in the typed formats, which store them apart from the rows."""
    separator: str = ""
    """Of a text file. A DataFrame is read as its CSV file is, and so has a comma."""
    field_counts: dict[int, int] = field(default_factory=dict)
    """By row number: how many fields the first rows of a text file have."""
    stored_as_numbers: frozenset[int] = frozenset()
    """Columns whose text we made from stored numbers, so that their decimal mark is known."""
    declared: dict[int, str] = field(default_factory=dict)
    """By position: what the file says that a column is, if not a measurement."""
    notes: list[str] = field(default_factory=list)


def cell_text(cell: object) -> str:
    """Write a stored value as a spreadsheet would show it."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, bytes):
        return cell.decode() if cell.isascii() and cell.decode().isprintable() else cell.hex()
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def as_mask(flags: pa.Array) -> np.ndarray:
    """Convert Arrow booleans to NumPy, with null as False."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def is_blank(column: pa.Array) -> np.ndarray:
    """Mark the cells that hold only white space."""
    return pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() == 0


def blank_rows(columns: list[pa.Array]) -> np.ndarray:
    """Return the positions of the rows that have nothing in any column."""
    rows = np.flatnonzero(is_blank(columns[0]))
    for group in column_groups(columns[1:]):
        if len(rows):
            cells = end_to_end([column.take(rows) for column in group])
            rows = rows[is_blank(cells).reshape(len(group), -1).all(axis=0)]
    return rows


def column_groups(columns: list[pa.Array]) -> list[list[pa.Array]]:
    """Group short columns, to be joined end to end: a call to Arrow costs as much as 500 cells."""
    n_rows = max(1, len(columns[0])) if columns else 1
    count = min(_MAX_GROUP_COLUMNS, 1 + _MAX_GROUP_CELLS // n_rows)
    return [columns[first : first + count] for first in range(0, len(columns), count)]


def end_to_end(columns: list[pa.Array]) -> pa.Array:
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def sample_cells(column: pa.Array, rows: np.ndarray, count: int = 50) -> list[str]:
    """Return up to `count` cells, spread evenly over `rows`."""
    return [cell.strip() for cell in column.take(rows[:: 1 + len(rows) // count]).to_pylist()]
