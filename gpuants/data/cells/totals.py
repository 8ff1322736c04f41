"""Find the rows that summarise others: totals, subtotals and closing statistics.

A name alone proves little, since Total is also a company and Average a survey answer. Nearly
every rule here needs the numbers to agree.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.cells.numbers import Numbers
from gpuants.data.cells.sheet import as_mask

_UNMISTAKABLE = (
    "grand totals?|sub-?totals?|total général|total general|total geral|totale complessivo|"
    "gesamtergebnis|gesamtsumme|insgesamt|summe|eindtotaal|razem|ogółem|celkem|toplam|"
    "итого?|общий итог|всего|разом|усього|合计|总计|小计|合計|總計|総計|小計|합계"
)
_TOTAL = f"{_UNMISTAKABLE}|totals?|totale|totaal|totalt|sum|suma|summa|gesamt|ergebnis|all"
_NAMED_TOTAL = rf"(?i)^\s*(?:{_TOTAL})(?:$|[\s:(])|[\s-](?:{_TOTAL})[\s:]*$"
_STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "average|avg|mean|mittelwert|moyenne|media|promedio|среднее|平均|平均值": np.mean,
    "median|медиана": np.median,
    r"sd|std?\.? ?(?:dev\w*)?|standard deviation": lambda values: np.std(values, ddof=1),
    "variance": lambda values: np.var(values, ddof=1),
    "range": np.ptp,
    "count": len,
    "min|minimum|минимум": np.min,
    "max|maximum|максимум": np.max,
}
_CLOSING_LABEL = "|".join([_TOTAL, *_STATISTICS, "25%|50%|75%"])  # As pandas describes a table.

_ROUNDING = 2e-3  # How far, relatively, a total can be from the sum of its rounded terms.
_EXACT = 1e-9
# Short sums of small numbers often agree by chance, so a total must add up this many terms, over
# all its columns, or else be named and be no mere rating.
_MIN_TERMS = 10
_RATINGS = (1, 2, 3, 4, 5)
_MIN_ROWS_FOR_A_STATISTIC = 5
_MIN_SHARE_ADDING_UP = 0.6
_MIN_BLOCK_OF_STATISTICS = 3  # So many are checked even under a few rows.
_MAX_LEVELS = 4  # Of totals in a pivot table, with the grand total.
_NO_ROWS = np.empty(0, np.intp)


def find_totals(
    columns: list[pa.Array], numbers: list[Numbers], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which of `rows` are summaries, and which are only named like one."""
    amounts = [column.values for column in numbers if column.is_numeric]
    if not amounts:
        return _NO_ROWS, _NO_ROWS
    rows = rows[np.any([np.isfinite(values) for values in amounts], axis=0)[rows]]
    named = rows[named_like_totals(columns, numbers)[rows]]
    found = _named_totals(amounts, named)
    doubtful = named if len(found) else _NO_ROWS
    found = np.union1d(found, _unnamed_totals(amounts))

    labels = _closing_labels(columns, rows)
    closing = np.array(sorted(labels), np.intp)
    words = [label for label in labels.values() if not label.endswith("%")]
    # The summary starts at the first row that proves to be one: a person called Max can be above.
    for row in closing:
        above = np.setdiff1d(rows[rows < row], found, assume_unique=True)
        if row in found or _is_summary(row, labels[row], numbers, above, n_statistics=len(words)):
            doubtful = np.union1d(doubtful, closing[closing < row])
            closing = closing[closing >= row]
            break
    else:
        doubtful = np.union1d(doubtful, closing) if words else doubtful
        closing = _NO_ROWS
    found = np.union1d(found, closing)
    return found, np.setdiff1d(doubtful, found)


def named_like_totals(columns: list[pa.Array], numbers: list[Numbers]) -> np.ndarray:
    """Mark the rows that have a word such as Total."""
    is_named = np.zeros(len(columns[0]), bool)
    for cells, column in zip(columns, numbers, strict=True):
        if column.unreadable.any():
            is_named |= as_mask(pc.match_substring_regex(cells, _NAMED_TOTAL))
    return is_named


def find_sums(amounts: list[np.ndarray], named: np.ndarray) -> np.ndarray:
    """Return the rows that add up others. Those that are not `named` need stronger evidence."""
    return np.union1d(_named_totals(amounts, named), _unnamed_totals(amounts))


def _named_totals(amounts: list[np.ndarray], named: np.ndarray) -> np.ndarray:
    """Return the `named` rows that add up their group or the table, if most of them do."""
    if not len(named):
        return _NO_ROWS
    for side in ("above", "below"):
        found = np.zeros(len(named), bool)
        n_columns, n_adding_up, is_long = 0, 0, False
        for values in amounts:
            claimed, terms = np.nan_to_num(values[named]), np.nan_to_num(values)
            terms[named] = 0
            matches = _close(claimed, _group_sums(terms, named, side))
            adds_up = matches.any(axis=0)
            n_columns += claimed.any()
            if adds_up.sum() <= _MIN_SHARE_ADDING_UP * np.count_nonzero(claimed):
                continue
            counts = _group_sums(terms != 0, named, side)
            is_telling = (counts > 1) & ~np.isin(np.abs(claimed), _RATINGS)
            if n_terms := counts[matches & is_telling].sum():
                outer = ~adds_up  # These can add up several groups.
                found[outer] |= _close(claimed[outer], _group_sums(terms, named[outer], side)[0])
                found |= adds_up
                n_adding_up += 1
                is_long |= n_terms >= _MIN_TERMS and terms.min() >= 0
        # One column is enough beside rates and years, if its sums are too long for chance.
        if is_long or 2 * n_adding_up > n_columns:
            return named[found]
    return _NO_ROWS


def _group_sums(terms: np.ndarray, dividers: np.ndarray, side: str) -> np.ndarray:
    """Return (2, dividers) sums: of the group on that side of each divider, and of all terms."""
    running = np.cumsum(terms)
    groups = np.diff(running[dividers], prepend=0, append=running[-1])
    own = groups[:-1] if side == "above" else groups[1:]
    return np.array([own, np.full(len(own), running[-1])])


def _unnamed_totals(amounts: list[np.ndarray]) -> np.ndarray:
    """Return a first or last row that adds up the table, with its subtotals, by values alone."""
    agreeing = []
    for values in amounts:
        rows = np.flatnonzero(values > 0)
        if 2 * len(rows) <= len(values):
            continue
        for end in (0, -1):
            if np.count_nonzero(values >= (total := values[rows[end]])) > 1:
                continue
            levels = np.nansum(values) / total - 1  # Each level adds the table once more.
            if not 1 <= round(levels) <= _MAX_LEVELS or not _close(levels, round(levels)):
                continue
            subtotals = _subtotals(values, np.delete(rows, end), round(levels) - 1)
            if subtotals is None:
                continue
            found = np.append(subtotals, rows[end])
            n_terms = len(rows) - len(found)
            if _close(levels, round(levels), _EXACT) and n_terms >= _MIN_TERMS:
                return found
            if n_terms > len(found) + 1:
                agreeing.append((found, n_terms))
    for found, n_terms in agreeing:
        n_columns = sum(other[-1] == found[-1] for other, _ in agreeing)
        if n_columns > max(1, len(amounts) / 2) and n_columns * n_terms >= _MIN_TERMS:
            return found
    return _NO_ROWS


def _subtotals(values: np.ndarray, rows: np.ndarray, levels: int) -> np.ndarray | None:
    """Return the subtotals that open or close each group of `rows`; None if there are none such."""
    if not levels:
        return _NO_ROWS
    for ordered in (rows, rows[::-1]):
        running, heads, head = np.cumsum(values[ordered]), [], 0
        while head < len(ordered):
            wanted = levels * values[ordered[head]]
            last = min(int(np.searchsorted(running, running[head] + wanted)), len(ordered) - 1)
            errors = np.abs(running[last - 1 : last + 1] - running[head] - wanted)
            if last == head or errors.min() > _ROUNDING * wanted:
                break
            heads.append(ordered[head])
            head = last + int(errors.argmin())
        else:
            inner = _subtotals(values, np.setdiff1d(rows, heads), levels - 1)
            if inner is not None:
                return np.append(inner, heads)
    return None


def _closing_labels(columns: list[pa.Array], rows: np.ndarray) -> dict[int, str]:
    """Return the last rows that are named Total, Mean and so on, each unlike any row above."""
    labels: dict[int, str] = {}
    for row in rows[: len(rows) // 2 : -1]:
        for cells in columns:
            label = cells[row].as_py().strip(" :.").lower()
            if re.fullmatch(_CLOSING_LABEL, label) and pc.index(cells, cells[row]).as_py() == row:
                labels[row] = label
                break
        else:
            break
    return labels


def _is_summary(
    row: int, label: str, numbers: list[Numbers], above: np.ndarray, *, n_statistics: int
) -> bool:
    """Say whether a closing row is what its label says, for the rows `above`."""
    if re.fullmatch(_UNMISTAKABLE, label):
        return True
    pairs = [
        (column.values[row], terms[np.isfinite(terms)])
        for column in numbers
        if np.isfinite(column.values[row]) and np.isfinite(terms := column.values[above]).sum() > 1
    ]
    votes = []
    if re.fullmatch(_TOTAL, label):
        gaps = (np.isnan(each.values) if each.is_numeric else each.missing for each in numbers)
        if any(gap[row] and not gap[above].any() for gap in gaps):
            return True
        # The total of a filtered table counts rows that are gone, so it exceeds their sum.
        votes = [value >= max(terms.sum(), 2 * np.abs(terms).max()) for value, terms in pairs]
    has_rows = len(above) >= _MIN_ROWS_FOR_A_STATISTIC or n_statistics >= _MIN_BLOCK_OF_STATISTICS
    for words, statistic in _STATISTICS.items():
        is_a_name = n_statistics == 1 and statistic in (np.min, np.max)
        if re.fullmatch(words, label) and not is_a_name and has_rows:
            votes = [_rounds_to(statistic(terms), value) for value, terms in pairs]
    return 2 * sum(votes) > len(pairs)


def _rounds_to(computed: float, claimed: float) -> bool:
    decimals = len(np.format_float_positional(claimed).partition(".")[2])
    return abs(computed - claimed) <= max(10.0**-decimals / 2, _ROUNDING * abs(claimed))


def _close(
    claimed: np.ndarray | float, computed: np.ndarray | float, tolerance: float = _ROUNDING
) -> np.ndarray:
    return (claimed != 0) & (np.abs(claimed - computed) <= tolerance * np.abs(claimed))
