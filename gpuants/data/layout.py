"""Where the table is in a sheet: its header, its rows, and the rows that are not data."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.files import HEAD_ROWS, Sheet, blank_rows, is_blank
from gpuants.data.numbers import MISSING, Numbers, as_mask, looks_numeric

_SUMMARY_LABEL = (
    r"(?i)^\s*(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|insgesamt|totale|totaal|suma|razem|"
    r"average|mean|итого?|всего|среднее|разом|усього|合计|总计|小计|合計|總計|平均|합계)(?:$|[\s:(])"
)


@dataclass(frozen=True, eq=False)
class Body:
    """The rows under the header, and the columns that have a name or a cell."""

    headings: list[str]
    """As typed; made up where the file has no header."""
    columns: list[pa.Array]
    row_numbers: np.ndarray
    stored_as_numbers: frozenset[int]
    notes: list[str]


def find_body(sheet: Sheet, header: int | None) -> Body:
    """`header` is the number of the row of names, 0 for none, or None to find it."""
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
        notes,
    )


def _headings(sheet: Sheet, at: int, filled: np.ndarray) -> list[str]:
    count = sheet.field_counts.get(sheet.row_numbers[at], len(sheet.columns))
    headings = [column[at].as_py() for column in sheet.columns[:count]]
    below = filled[filled > at][:HEAD_ROWS]
    if count + 2 == len(sheet.columns) and len(below):
        first = sheet.columns[0].take(below).to_pylist()
        row_names = first[:3] == ["1", "2", "3"] or not any(map(looks_numeric, first))
        if row_names and not is_blank(sheet.columns[count].take(below)).any():
            return ["", *headings]  # R writes no heading over its row names
    return headings


def _find_header(sheet: Sheet, head: np.ndarray, header: int | None) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of the body."""
    if header is not None:
        if not isinstance(header, int) or (header and header not in sheet.row_numbers):
            raise ValueError(f"data.header must be a row's number, or 0 for none; got {header!r}")
        at = int(np.searchsorted(sheet.row_numbers, header))
        return (at, at + 1) if header else (None, head[0])
    cells = np.array([column.take(head).to_pylist() for column in sheet.columns[:100]], object).T
    cells = np.vectorize(str.strip, [object])(cells)
    cells = cells[:, (cells != "").any(axis=0)]
    filled = cells != ""
    numbers = np.vectorize(looks_numeric, [bool])(cells)
    words = ~numbers & ~np.vectorize(MISSING.__contains__, [bool])(cells)
    lower = slice(len(cells) // 2, None)
    numeric = numbers[lower].sum(axis=0) > words[lower].sum(axis=0)
    n_numbers, n_words = numbers[:, numeric].sum(axis=1), words[:, numeric].sum(axis=1)
    # A title fills a cell or two. A header may leave the corner empty.
    usual = np.median(filled[lower].sum(axis=1))
    wide = np.flatnonzero(filled.sum(axis=1) + ~filled[:, 0] > usual / 2)
    above = []
    for row in wide:
        if n_numbers[row] > n_words[row] and not _are_names(cells[row:, numeric], bool(above)):
            break
        above.append(row)
    else:
        above, row = above[:1], wide[0]
    if above:
        at = max(above, key=lambda row: len({*cells[row]} - {""}))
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


def _are_names(rows: np.ndarray, has_header: bool) -> bool:
    """Whether the first of these rows of numbers is years, or pandas' 0, 1, 2."""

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
    return not has_header and counting and (len(first) > 4 or (fractions and first[0] == "0"))


def find_other_rows(body: Body, numbers: list[Numbers]) -> dict[str, np.ndarray]:
    """Positions of the rows that are no observations, by what they are instead."""
    count = len(body.row_numbers)
    empty = blank_rows(body.columns)
    numeric = [column for column in numbers if np.isfinite(column.values).sum() * 2 > count]
    if not numeric:
        return {"empty": empty}
    has_numbers = np.any([np.isfinite(column.values) for column in numeric], axis=0)
    first, last = np.flatnonzero(has_numbers)[[0, -1]]
    n_words = np.sum([column.unreadable[:first] for column in numeric], axis=0)
    below = np.arange(last + 1, count)
    n_cells = np.sum([~is_blank(column[last + 1 :]) for column in body.columns], axis=0)
    return {
        "empty": empty,
        "units or subheadings": np.flatnonzero(n_words >= 2),
        "totals": _find_totals(body, numbers, numeric, (first, last)),
        "footnotes": below[n_cells == 1] if len(body.columns) > 1 else below[:0],
    }


def _find_totals(
    body: Body, numbers: list[Numbers], numeric: list[Numbers], ends: tuple[int, int]
) -> np.ndarray:
    """A name is not enough, since Total is also a company: the numbers must add up too."""
    labelled = np.zeros(len(body.row_numbers), bool)
    texts = []
    for cells, column in zip(body.columns, numbers, strict=True):
        rows = np.flatnonzero(column.unreadable)
        labelled[rows] |= as_mask(pc.match_substring_regex(cells.take(rows), _SUMMARY_LABEL))
        if 2 * len(rows) > len(labelled):
            texts.append(cells)
    candidates = np.union1d(np.flatnonzero(labelled), ends)
    n_sums, n_means, n_values = np.zeros((3, len(candidates)))
    for column in numeric:
        claimed = column.values[candidates]
        counted = np.isfinite(column.values) & ~labelled
        running = np.cumsum(np.where(counted, column.values, 0))
        own = np.where(counted[candidates], claimed, 0)
        others = running[-1] - own
        since_last = np.diff(running[candidates], prepend=0)
        since_last[1:2] += running[candidates[0]]  # the first row is a candidate, not a divider
        is_sum = _close(claimed, others) | (labelled[candidates] & _close(claimed, since_last))
        n_sums += is_sum
        n_means += _close(claimed, others / max(1, counted.sum()))
        n_values += np.isfinite(claimed)
    by_label = labelled[candidates] & ((n_sums > 0) | (2 * n_means > n_values))
    if len(texts) > 1:
        n_texts = np.sum([~is_blank(cells.take(candidates)) for cells in texts], axis=0)
        by_label |= labelled[candidates] & (n_texts == 1) & (candidates >= ends[1] - 2)
    by_sums = (n_sums >= 2) & (2 * n_sums > n_values) & (len(labelled) > 5)
    return candidates[by_label | by_sums]


def _close(claimed: np.ndarray, computed: np.ndarray) -> np.ndarray:
    return (claimed != 0) & (np.abs(claimed - computed) <= 2e-3 * np.abs(claimed))
