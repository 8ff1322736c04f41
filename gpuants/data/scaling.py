"""Put features on a common scale, in a way that can be repeated on a later file."""

from dataclasses import replace

import numpy as np

from gpuants.data.blocks import column_blocks
from gpuants.data.dataset import Dataset, Scaling
from gpuants.data.features import HEAVY_SKEW, SKEWED, listing, skewness
from gpuants.data.outliers import beyond_a_gap, max_outliers

DESCRIPTIONS = {
    "auto": "each column standardised, after taking the logarithm of those with a long tail",
    "standard": "each column minus its mean, over its standard deviation",
    "minmax": "each column mapped onto 0 to 1",
    "robust": "each column minus its median, over its interquartile range",
    "log": "the logarithm of each column, then standardised",
    "none": "the columns as they are",
}
PLACE_DESCRIPTIONS = {
    "globe": "latitude and longitude as they are, with distances over the globe in km",
    "map": "km north and east, on a flat map that is true from the middle of the places",
    "space": "each place as a point in space, in km from the Earth's centre",
}
STANDARDISED = ("auto", "standard")
MAX_INFLATION = 1.5  # Of a deviation, by a few stray values.
# Two categories lie as far apart as the answers of an even flag do once it is standardised: two
# deviations, or 1.5 interquartile ranges of a bell. Scaling each indicator by its own spread would
# make a group of every rare answer.
CATEGORY_DISTANCES = {"auto": 2.0, "standard": 2.0, "minmax": 1.0, "robust": 1.5, "log": 2.0}
_MAX_SCALED = 1e100  # A stray value must not overflow, however close the others lie.
_MAX_NEGATIVE_SHARE = 0.05  # Amounts may have a few refunds among them.
_MIN_TAIL_RATIO = 2  # A log-normal column has it from about the same spread as HEAVY_SKEW.


def scale(dataset: Dataset, kind: str) -> Dataset:
    """Return the data set with X scaled in one of the ways in DESCRIPTIONS.

    If "auto" finds no long tail, the result's kind is "standard".
    """
    if kind not in DESCRIPTIONS:
        raise ValueError(f"data.scale must be one of {', '.join(DESCRIPTIONS)}; got {kind!r}")
    X, notes, strays, skewed = dataset.original, list(dataset.notes), [], []
    scaling = replace(Scaling.identity(X.shape[1]), kind=kind)
    for first, block in column_blocks(X) if kind != "none" else ():
        span = slice(first, first + len(block))
        names, units = dataset.features[span], scaling.log_unit[span]
        is_number = np.array([index not in dataset.spans for index in range(first, span.stop)])
        skewed += _take_logarithms(block, kind, names, units, is_number)
        offsets, divisors = _offset_and_divisor(block, kind)
        for place in np.flatnonzero(~is_number).tolist():
            offsets[place], step = block[place].min(), np.ptp(block[place]) or 1.0
            divisors[place] = step * dataset.spans[first + place] / CATEGORY_DISTANCES[kind]
        # A stray value that multiplies the deviation would silence its whole column.
        is_tested = is_number & (kind in STANDARDISED) & _reaches_far(block, offsets, divisors)
        for place in np.flatnonzero(is_tested).tolist():
            far = beyond_a_gap(np.abs(block[place] - np.median(block[place])))
            without = _offset_and_divisor(np.delete(block[place], far), kind)
            if divisors[place] > MAX_INFLATION * without[1]:
                offsets[place], divisors[place] = without
                values = ", ".join(f"{value:g}" for value in X[far, first + place])
                strays.append(f"{names[place]} ({values})")
        least = np.ptp(block, axis=1) / _MAX_SCALED
        scaling.offset[span], scaling.divisor[span] = offsets, np.maximum(divisors, least)
    if kind in ("auto", "log"):
        notes = [note for note in notes if not note.startswith(SKEWED)]
    if kind == "auto" and not scaling.log_unit.any():
        scaling = replace(scaling, kind="standard")
    elif kind == "auto":
        logged = listing([dataset.features[index] for index in np.flatnonzero(scaling.log_unit)])
        notes.append(f"{SKEWED}, so compared by their logarithms: {logged}.")
    if skewed:
        notes.append(f"{SKEWED}, but only standardised: {listing(skewed)}.")
    if strays:
        notes.append(f"Too far out to count in the mean and deviation: {'; '.join(strays)}.")
    scaled = scaling.apply(X, dataset.features)
    return replace(dataset, X=scaled, unscaled=X, scaling=scaling, notes=notes)


def _take_logarithms(
    block: np.ndarray, kind: str, names: list[str], units: np.ndarray, is_number: np.ndarray
) -> list[str]:
    """Change the columns that take one and their `units`, in place. Name those that stay skewed."""
    skewed = []
    if kind == "log":
        for place, column in enumerate(block):
            if column.min() <= 0:
                units[place] = np.abs(column[column != 0]).min() if column.any() else 1
            block[place] = Scaling.logarithm(column, units[place], names[place])
    elif kind == "auto":
        skews = skewness(block)
        for place in np.flatnonzero(is_number & (np.abs(skews) > HEAVY_SKEW)).tolist():
            if skews[place] > 0 and (unit := _tail_unit(block[place])):
                units[place], block[place] = (
                    unit,
                    Scaling.logarithm(block[place], unit, names[place]),
                )
            else:
                skewed.append(names[place])
    return skewed


def _reaches_far(block: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Mark the columns in which a few values could hold half of the variance, as strays must."""
    n_rows = block.shape[1]
    reach = np.maximum(block.max(axis=1) - means, means - block.min(axis=1)) / deviations
    return reach * np.sqrt(max_outliers(n_rows)) > np.sqrt(n_rows / 2)


def _tail_unit(column: np.ndarray) -> float:
    """Return the `log_unit` of a skewed column if it holds amounts with a long tail, or else 0.

    The quantiles must show the tail too, since a few far rows or a small distant group also skew a
    column. Below the unit, the logarithm is nearly straight, so zeros make no group of their own.
    """
    if np.mean(column < 0) > _MAX_NEGATIVE_SHARE:
        return 0
    low, middle, high = np.quantile(column[column > 0], [0.1, 0.5, 0.9])
    has_tail = high - middle > _MIN_TAIL_RATIO * (middle - low) and high > _MIN_TAIL_RATIO * low
    return float(f"{low:.2g}") if has_tail else 0  # Two digits do not give away a row's value.


def _offset_and_divisor(columns: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Take one column, or a row for each of several."""
    low, high = columns.min(axis=-1), columns.max(axis=-1)
    is_constant = low == high
    width = np.where(is_constant, 1.0, high - low)
    if kind == "minmax":
        return low, width
    shares = columns - low[..., None]
    shares /= width[..., None]  # So that squares cannot overflow.
    offset, divisor = columns.mean(axis=-1), shares.std(axis=-1) * width
    if kind == "robust":
        lower, offset, upper = np.percentile(columns, [25, 50, 75], axis=-1)
        divisor = np.where(upper > lower, upper - lower, divisor)
    return np.where(is_constant, low, offset), np.where(divisor > 0, divisor, width)
