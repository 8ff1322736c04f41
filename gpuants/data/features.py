"""Which columns measure something, and what a user should know about those that do."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuants.data.numbers import Numbers

_ID_NAME = re.compile(
    r"(?i:(^|[\s_.])(id|key|code|zip|zipcode|postcode|phone|sku|ean|код|номер)$|^id[\s_.]|"
    r"[\s_.](no\.?|nr\.?|#)$|^(user|customer|client|order|product|item|account)id$|"
    r"^(no\.?|nr\.?|#|№.*|index|row|unnamed: \d+|__index_level_\d+__)$|"
    r"(编号|序号|代码)$)|[a-z](ID|Id)$"
)
_CLASS_NAME = re.compile(r"(?i)(cluster|outlier)(_\d+)?|class|label|target")
_DATE_NAME = re.compile(r"(?i)date|datetime|timestamp|дата|日期")
_DATE_WORD = re.compile(r"(?i)(^|[\s_])(?<!to[\s_])(date|timestamp|дата)($|[\s_])|_at$|(?-i:Date)$")
# A spreadsheet's days and Unix's seconds, milliseconds and so on, from about 1950 to 2100.
_DATE_RANGES = ((18_000, 73_000), (1e8, 5e18))
_MISSING_CODES = (-99_999, -9999, -999, -99, 999, 9999, 99_999)
_DATE = re.compile(
    r"\d{4}-\d\d(-\d\d)?([ T].*)?|\d{1,4}([./-])\d{1,2}\3\d{1,4}([ T].*)?|\d\d?:\d\d(:\d\d)?|"
    r"(0[1-9]|1[0-2])[./](19|20)\d\d|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
)
_NEAR_DUPLICATE = 0.95
_HEAVY_SKEW = 2.0
_MOST_CORRELATED_COLUMNS = 1000


def reason_to_leave_out(name: str, cells: pa.Array, numbers: Numbers, rows: np.ndarray) -> str:
    """What the column is in these rows instead of a feature, or "" if it is one."""
    present = rows[~numbers.missing[rows]]
    if not len(present):
        return "empty"
    values = numbers.values[present]
    values = values[np.isfinite(values)]
    sample = [cell.strip() for cell in cells.take(present[:: 1 + len(present) // 50]).to_pylist()]
    dates = sum(_DATE.fullmatch(cell) is not None for cell in sample)
    if 2 * len(values) <= len(present):
        return "dates" if 2 * dates > len(sample) else "text"
    if dates == len(sample) or _DATE_NAME.fullmatch(name):
        return "dates"
    lowest, highest = values.min(), values.max()
    if _DATE_WORD.search(name) and any(a <= lowest and highest <= b for a, b in _DATE_RANGES):
        return "dates"
    if lowest == highest and len(values) == len(present):
        return "constant"
    if (values == np.round(values)).all():
        if _ID_NAME.search(name) or any(re.fullmatch(r"0\d+", cell) for cell in sample):
            return "IDs or codes"
        # An order number has a fixed width. A passenger number is a count.
        widths = {len(cell) for cell in sample}
        if name.lower().endswith("number") and len(widths) == 1 and lowest >= 10_000:
            return "IDs or codes"
        if _counts_rows(values):
            return "running IDs"
        if _CLASS_NAME.fullmatch(name) and len(np.unique(values)) <= max(100, len(values) // 10):
            return "classes, which data.label= would score against"
    return "mostly missing" if 2 * len(present) < len(rows) else ""


def _counts_rows(values: np.ndarray) -> bool:
    """1, 2, 3, also with a few gaps or restarts, or in a table sorted by something else."""
    if len(values) < 5:
        return False
    if np.mean(np.diff(values) == 1) >= 0.8:
        return True
    return len(values) >= 10 and np.ptp(values) == len(values) - 1 and pd.Index(values).is_unique


def cautions(X: np.ndarray, names: list[str]) -> list[str]:
    """Lines about columns that count twice, and columns that a few rows dominate."""
    varied = np.flatnonzero(np.ptp(X, axis=0) > 0)
    if len(X) < 10 or not len(varied):
        return []
    skews, correlations, codes = np.empty(len(varied)), [], []
    for position, index in enumerate(varied):
        column = X[:, index].copy()
        codes += [f"{code:g} in {names[index]}" for code in _missing_codes(column)]
        column /= np.ptp(column)
        column = (column - column.mean()) / column.std()
        skews[position] = np.mean(column * column * column)
        if position < _MOST_CORRELATED_COLUMNS:
            correlations.append(column[:: 1 + len(X) // 20_000].copy())
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.triu(np.atleast_2d(np.corrcoef(correlations)), 1)
    alike = np.abs(matrix) >= _NEAR_DUPLICATE
    firsts = alike.argmax(axis=0)
    pairs = [
        f"{names[varied[second]]} ~ {names[varied[first]]} (r = {matrix[first, second]:.2f})"
        for second, first in enumerate(firsts)
        if alike[first, second]
    ]
    skewed = [names[index] for index in varied[np.abs(skews) > _HEAVY_SKEW]]
    lines = []
    if codes:
        lines.append(
            f"Used as numbers, but they look like codes for missing: {listing(codes)}. "
            "If so, list them in data.na_values=[...]."
        )
    if pairs:
        lines.append(f"Near-duplicates, which count twice: {listing(pairs)}.")
    if skewed:
        lines.append(f"Heavily skewed (data.scale=log evens them out): {listing(skewed)}.")
    return lines


def _missing_codes(column: np.ndarray) -> list[float]:
    """Extremes such as -999 that lie farther from the other values than those spread."""
    codes = []
    for code in {column.min(), column.max()}.intersection(_MISSING_CODES):
        others = column[column != code]
        if np.abs(others - code).min() > np.ptp(others):
            codes.append(code)
    return codes


def listing(items: list[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
