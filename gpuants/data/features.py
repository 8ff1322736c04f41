"""Decide which columns measure something, and what a user should know about those that do."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from gpuants.data.blocks import column_blocks
from gpuants.data.categories import MAX_LEVELS
from gpuants.data.cells.numbers import Numbers
from gpuants.data.cells.sheet import DATES, TEXT, sample_cells
from gpuants.data.identifiers import identifier_kind, is_date_count

CLASSES = "classes, which data.label= would score against"
_CLASS_NAME = re.compile(r"(?i)(cluster|outlier)(_\d+)?|class|label|target")
_RESULT_NAME = re.compile(
    r"(cluster_name|cluster_distance|runner_up|runner_up_distance|is_site|site_km|route_stop)"
    r"(_\d+)?"
)
_MIN_ROWS_PER_CLASS = 10  # Where there are over MAX_LEVELS classes.
_MISSING_CODES = (-99_999, -9999, -999, -99, 999, 9999, 99_999)
_DATE = re.compile(
    r"\d{4}-\d\d(-\d\d)?([ T].*)?|\d{1,4}([./-])\d{1,2}\3\d{1,4}([ T].*)?|\d\d?:\d\d(:\d\d)?|"
    r"(0[1-9]|1[0-2])[./](19|20)\d\d|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
)
_CODES = "Used as numbers, but they look like codes for missing"
SKEWED, SKEW_HINT = "Heavily skewed", " (data.scale=auto evens out long tails)"
UNLINKED = "No column is linked to another, so any groups will be arbitrary."
FILLED = "Filled"
CAUTIONS = (_CODES, FILLED, SKEWED, UNLINKED)
"""How the notes begin that belong in a summary of the groups."""
_NEAR_DUPLICATE = 0.95
HEAVY_SKEW = 2.0
_MIN_ROWS_FOR_CAUTIONS = 10
_MAX_CORRELATED_COLUMNS, _MAX_CORRELATED_ROWS = 1000, 20_000


def reason_to_leave_out(name: str, cells: pa.Array, numbers: Numbers, rows: np.ndarray) -> str:
    """Say what the column is in these rows instead of a feature; "" if it is one."""
    present = rows[~numbers.missing[rows]] if numbers.missing.any() else rows
    if not len(present):
        return "empty"
    values = numbers.values_in(present)
    if numbers.unreadable.any():
        values = values[np.isfinite(values)]
    is_whole = (values == np.round(values)).all()
    is_numeric = 2 * len(values) > len(present)
    needs_sample = is_whole or not is_numeric or _DATE.fullmatch(cells[present[0]].as_py().strip())
    sample = sample_cells(cells, present) if needs_sample else []
    dates = sum(_DATE.fullmatch(cell) is not None for cell in sample)
    if not is_numeric:
        return DATES if 2 * dates > len(sample) else TEXT
    if 0 < dates == len(sample) or is_date_count(name, values):
        return DATES
    if values.min() == values.max() and len(values) == len(present):
        return "constant"
    if is_whole:
        if kind := identifier_kind(name, values, sample):
            return kind
        max_classes = max(MAX_LEVELS, len(values) // _MIN_ROWS_PER_CLASS)
        if is_class_name(name) and len(np.unique(values)) <= max_classes:
            return CLASSES
    return "mostly missing" if 2 * len(present) < len(rows) else ""


def is_class_name(name: str) -> bool:
    return _CLASS_NAME.fullmatch(name) is not None


def is_result_name(name: str, names: list[str]) -> bool:
    """Say whether a column is one of those that labels.csv adds beside `cluster`."""
    return _RESULT_NAME.fullmatch(name) is not None and "cluster" in names


def cautions(X: np.ndarray, names: list[str], flags: Collection[int]) -> list[str]:
    """Return lines about likely missing codes, near-duplicate columns and skewed ones."""
    lows, highs = X.min(axis=0), X.max(axis=0)
    varied = np.flatnonzero(lows < highs)
    if len(X) < _MIN_ROWS_FOR_CAUTIONS or not len(varied):
        return []
    skews = np.concatenate([skewness(block) for _, block in column_blocks(X)])[varied]
    has_code = (np.isin(lows, _MISSING_CODES) | np.isin(highs, _MISSING_CODES))[varied]
    codes = [
        f"{code:g} in {names[i]}" for i in varied[has_code] for code in _missing_codes(X[:, i])
    ]
    compared = varied[:_MAX_CORRELATED_COLUMNS]
    correlations = (X[:: 1 + len(X) // _MAX_CORRELATED_ROWS, compared] / (highs - lows)[compared]).T
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.triu(np.atleast_2d(np.corrcoef(correlations)), 1)
    alike = np.abs(matrix) >= _NEAR_DUPLICATE
    firsts = alike.argmax(axis=0)
    pairs = [
        f"{names[varied[second]]} ~ {names[varied[first]]} (r = {matrix[first, second]:.2f})"
        for second, first in enumerate(firsts)
        if alike[first, second]
    ]
    skewed = [names[index] for index in varied[np.abs(skews) > HEAVY_SKEW] if index not in flags]
    lines = []
    if codes:
        lines.append(f"{_CODES}: {listing(codes)}. If so, list them in data.na_values=[...].")
    if pairs:
        lines.append(f"Near-duplicates, which count twice: {listing(pairs)}.")
    if skewed:
        lines.append(f"{SKEWED}{SKEW_HINT}: {listing(skewed)}.")
    return lines


def skewness(block: np.ndarray) -> np.ndarray:
    """Return the skewness of each row of a block, whatever its unit. That of a constant is 0."""
    widths = np.ptp(block, axis=1, keepdims=True)
    offsets = block / np.where(widths > 0, widths, np.inf)
    offsets -= offsets.mean(axis=1, keepdims=True)
    variances = np.einsum("ij,ij->i", offsets, offsets) / block.shape[1]
    cubes = np.einsum("ij,ij,ij->i", offsets, offsets, offsets) / block.shape[1]
    return cubes / np.where(variances > 0, variances**1.5, 1)


def _missing_codes(column: np.ndarray) -> list[float]:
    """Return extremes such as -999 that lie farther from the other values than those spread."""
    codes = []
    for code in {column.min(), column.max()}.intersection(_MISSING_CODES):
        others = column[column != code]
        if np.abs(others - code).min() > np.ptp(others):
            codes.append(code)
    return codes


def listing(items: list[str], limit: int = 12) -> str:
    """Join the first `limit` items with commas, and count the rest."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
