"""Find the table in a sheet: its header, its rows, and the rows that hold no numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.cells.numbers import MISSING, Numbers, looks_numeric, unit_of
from gpuants.data.cells.sheet import HEAD_ROWS, Sheet, as_mask, blank_rows, is_blank

UNITS, FOOTNOTES = "units or subheadings", "footnotes"
_HEAD_COLUMNS = 100  # How many columns are searched for the header.
# A row of numbers is taken for names only with this much evidence.
_MIN_NUMBERED_NAMES, _MIN_COUNTING_NAMES, _MIN_ROWS_BELOW = 3, 5, 5
_MIN_SHARE_OF_FRACTIONS = 0.85


@dataclass(frozen=True, eq=False)
class Body:
    """The rows under the header, and the columns that have a name or a cell."""

    headings: list[str]
    """As typed; made up where the file has no header."""
    columns: list[pa.Array]
    row_numbers: np.ndarray
    stored_as_numbers: frozenset[int]
    declared: dict[int, str]
    notes: list[str]


def find_body(sheet: Sheet, header: int | None) -> Body:
    """Split off the header. `header` is its row's number, 0 for none, or None to find it."""
    filled = np.delete(np.arange(len(sheet.row_numbers)), blank_rows(sheet.columns))
    if not len(filled):
        raise ValueError("the table has no rows")
    headings, start, stop, notes = sheet.names, 0, len(sheet.row_numbers), []
    if headings is None:
        at, start = _find_header(sheet, filled[:HEAD_ROWS], header)
        stop = filled[-1] + 1
        if at is None:
            notes.append("No header, so the columns are numbered (data.header= names its row).")
        else:
            headings = _headings(sheet, at, filled)
            if at > filled[0]:
                notes.append(f"Column names from row {sheet.row_numbers[at]}; skipped above that.")
    if start >= stop:
        raise ValueError("the table has a header but no rows")
    columns = [column[start:stop] for column in sheet.columns]
    row_numbers = sheet.row_numbers[start:stop]
    for column in columns[len(headings) :] if headings else []:
        if len(rows := np.flatnonzero(~is_blank(column))):
            raise ValueError(
                f"row {row_numbers[rows[0]]} has more fields than the header"
                f" (an extra one is {column[rows[0]].as_py()!r}); quote cells that hold "
                "the separator, or set data.separator or data.header"
            )
    kept = [
        index
        for index, column in enumerate(columns[: len(headings or columns)])
        if (headings and headings[index].strip()) or not is_blank(column).all()
    ]
    return Body(
        [headings[index] if headings else f"column_{n}" for n, index in enumerate(kept, 1)],
        [columns[index] for index in kept],
        row_numbers,
        frozenset(n for n, index in enumerate(kept) if index in sheet.stored_as_numbers),
        {n: sheet.declared[index] for n, index in enumerate(kept) if index in sheet.declared},
        notes,
    )


def _headings(sheet: Sheet, at: int, filled: np.ndarray) -> list[str]:
    count = sheet.field_counts.get(sheet.row_numbers[at], len(sheet.columns))
    headings = [column[at].as_py() for column in sheet.columns[:count]]
    if sheet.separator == " " and headings[0] == "#" and is_blank(sheet.columns[count - 1])[-1]:
        return headings[1:]  # numpy.savetxt writes its header as a comment
    below = filled[filled > at][:HEAD_ROWS]
    if count + 2 == len(sheet.columns) and len(below):
        first = sheet.columns[0].take(below).to_pylist()
        row_names = first[:3] in (["1", "2", "3"], headings[:3])
        row_names |= not any(map(looks_numeric, first))
        if row_names and not is_blank(sheet.columns[count].take(below)).any():
            return ["", *headings]  # R writes no heading over its row names
    return headings


def _find_header(sheet: Sheet, head: np.ndarray, header: int | None) -> tuple[int | None, int]:
    """Return the positions of the header, if there is one, and of the body's first row."""
    if header is not None:
        if not isinstance(header, int) or (header and header not in sheet.row_numbers):
            raise ValueError(f"data.header must be a row's number, or 0 for none; got {header!r}")
        at = int(np.searchsorted(sheet.row_numbers, header))
        return (at, at + 1) if header else (None, head[0])
    cells = np.array(
        [column.take(head).to_pylist() for column in sheet.columns[:_HEAD_COLUMNS]], object
    ).T
    cells = np.vectorize(str.strip, [object])(cells)
    cells = cells[:, (cells != "").any(axis=0)]
    filled = cells != ""
    numbers = np.vectorize(looks_numeric, [bool])(cells)
    words = ~numbers & ~np.vectorize(MISSING.__contains__, [bool])(cells)
    lower = slice(len(cells) // 2, None)
    with_unit = np.vectorize(unit_of, [object])(cells) != ""
    named = with_unit & ~with_unit[lower].any(axis=0)  # 400nm or 1st, over plain numbers
    named &= named.sum(axis=1, keepdims=True) == numbers.sum(axis=1, keepdims=True)
    numbers, words = numbers & ~named, words | named
    numeric = numbers[lower].sum(axis=0) > words[lower].sum(axis=0)
    n_numbers, n_words = numbers[:, numeric].sum(axis=1), words[:, numeric].sum(axis=1)
    # A title fills a cell or two. A header may leave the corner empty.
    usual = np.median(filled[lower].sum(axis=1))
    wide = np.flatnonzero(filled.sum(axis=1) + ~filled[:, 0] > usual / 2).tolist()
    above: list[int] = []
    for row in wide:
        if not above and n_numbers[row] and _heads_a_matrix(cells[row:]):
            return head[row], head[row] + 1
        if n_numbers[row] > n_words[row] and not _are_names(cells[row:, numeric], bool(above)):
            break
        above.append(row)
    else:
        above, row = above[:1], wide[0]
    if above:

        def likeness_to_names(row: int) -> tuple[bool, bool, int]:
            is_comment = re.match(r"#\s+\S", cells[row, 0]) is not None and n_numbers[row] == 0
            is_comment &= filled[row].sum() != usual
            return not is_comment, n_words[row] + n_numbers[row] > 0, len({*cells[row]} - MISSING)

        at = max(above, key=likeness_to_names)
        return head[at], head[at] + 1
    if n_words[row]:
        raise ValueError(
            f"row {sheet.row_numbers[head[row]]} mixes numbers with "
            f"{cells[row, numeric & words[row]][0]!r}, so it could be the header or data; "
            f"set data.header={sheet.row_numbers[head[row]]}, or data.header=0 for none"
        )
    start = int(np.argmax(n_numbers > 0))
    line = sheet.separator.join(cells[start])
    if start and re.fullmatch(r"-?(\d+,\d+|\d{1,3}([, ]\d{3})+(\.\d+)?)", line):
        raise ValueError(
            f"{line!r} could be one number or several; name every column, "
            "or set data.separator=semicolon if there is only one"
        )
    return None, head[start]


def _heads_a_matrix(rows: np.ndarray) -> bool:
    """Say whether the first row numbers the columns, as the first column labels the rows."""
    (corner, *top), side = rows[0].tolist(), rows[1:, 0].tolist()
    count = min(len(top), len(side))
    if count < _MIN_NUMBERED_NAMES or "" in side[:count] or len(set(side)) < len(side):
        return False
    if looks_numeric(corner):  # R writes no corner.
        return [corner, *top][:count] == side[:count]
    is_crosstab = corner == "" and all(map(str.isdecimal, top)) and len(set(top)) == len(top)
    return is_crosstab or top[:count] == side[:count]


def _are_names(rows: np.ndarray, has_header: bool) -> bool:
    """Say whether the first of these rows of numbers is years, pandas' 0, 1, 2, or doses."""

    def are_years(row: np.ndarray) -> bool:
        years = [cell for cell in row if looks_numeric(cell)]
        return all(re.match(r"(18|19|20)\d\d(\D|$)", year) for year in years) and bool(years)

    first = [cell for cell in rows[0] if looks_numeric(cell)]
    if len(rows) < 2 or len(set(first)) < len(first):
        return False
    if are_years(rows[0]):
        return (len(first) > 1 or not has_header) and not any(map(are_years, rows[1:4]))
    counting = any(first == [str(n + base) for n in range(len(first))] for base in (0, 1))
    fractions = any(re.search("[.,]", cell) for cell in rows[1])
    if counting and (len(first) >= _MIN_COUNTING_NAMES or (fractions and first[0] == "0")):
        return not has_header
    rising = all(map(str.isdecimal, first)) and first == sorted(first, key=int)
    marked = np.vectorize(lambda cell: bool(re.search("[.,]", cell)), [bool])(rows[1:])
    over_fractions = (
        len(marked) >= _MIN_ROWS_BELOW and marked.mean(axis=0).min() > _MIN_SHARE_OF_FRACTIONS
    )
    return not has_header and rising and len(first) >= _MIN_NUMBERED_NAMES and over_fractions


def find_other_rows(body: Body, numeric: list[Numbers]) -> dict[str, np.ndarray]:
    """Return the positions of empty rows, units, repeated headers and footnotes, by kind.

    `numeric` has the columns that are mostly numbers.
    """
    count = len(body.row_numbers)
    empty = blank_rows(body.columns)
    if not numeric:
        return {"empty": empty}
    has_numbers = np.any([np.isfinite(column.values) for column in numeric], axis=0)
    first, last = np.flatnonzero(has_numbers)[[0, -1]] if has_numbers.any() else (0, count - 1)
    n_words = np.sum([column.unreadable[:first] for column in numeric], axis=0)
    below = np.arange(last + 1, count)
    n_cells = np.zeros(len(below), int)
    for column in body.columns if len(below) else ():
        n_cells += ~is_blank(column[last + 1 :])
    return {
        "empty": empty,
        UNITS: np.flatnonzero(n_words >= 2),
        "the header again": _find_repeated_headers(body, numeric),
        FOOTNOTES: below[n_cells == 1] if len(body.columns) > 1 else below[:0],
    }


def _find_repeated_headers(body: Body, numeric: list[Numbers]) -> np.ndarray:
    """Return the rows that repeat the header, as in files that were joined end to end."""
    rows = np.flatnonzero(numeric[0].unreadable)
    for heading, cells in zip(body.headings, body.columns, strict=True):
        if len(rows):
            rows = rows[as_mask(pc.equal(pc.utf8_ltrim(cells.take(rows), "\ufeff"), heading))]
    return rows
