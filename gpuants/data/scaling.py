"""Put features on a common scale, in a way that can be repeated on a later file."""

from dataclasses import replace

import numpy as np

from gpuants.data.dataset import Dataset, Scaling
from gpuants.data.features import HEAVY_SKEW, SKEWED, listing, skewness
from gpuants.data.outliers import beyond_a_gap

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
    for index, name in enumerate(dataset.features if kind != "none" else []):
        column = np.ascontiguousarray(X[:, index])
        if kind == "log":
            if column.min() <= 0:
                scaling.log_unit[index] = np.abs(column[column != 0]).min() if column.any() else 1
            column = Scaling.logarithm(column, scaling.log_unit[index], name)
        elif kind == "auto" and index not in dataset.spans:
            skew = skewness(column)
            if skew > HEAVY_SKEW and (unit := _tail_unit(column)):
                scaling.log_unit[index], column = unit, Scaling.logarithm(column, unit, name)
            elif abs(skew) > HEAVY_SKEW:
                skewed.append(name)
        offset, divisor = _offset_and_divisor(column, kind)
        if index in dataset.spans:
            offset, step = column.min(), np.ptp(column) or 1.0
            divisor = step * dataset.spans[index] / CATEGORY_DISTANCES[kind]
        elif kind in STANDARDISED and len(far := beyond_a_gap(np.abs(column - np.median(column)))):
            # A stray value that multiplies the deviation would silence its whole column.
            without = _offset_and_divisor(np.delete(column, far), kind)
            if divisor > MAX_INFLATION * without[1]:
                offset, divisor = without
                strays.append(f"{name} ({', '.join(f'{value:g}' for value in X[far, index])})")
        scaling.offset[index], scaling.divisor[index] = offset, divisor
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


def _offset_and_divisor(column: np.ndarray, kind: str) -> tuple[float, float]:
    low, high = column.min(), column.max()
    if low == high:
        return low, 1.0
    if kind == "minmax":
        return low, high - low
    deviation = ((column - low) / (high - low)).std() * (high - low)  # squares cannot overflow
    if kind == "robust":
        lower, median, upper = np.percentile(column, [25, 50, 75])
        return median, (upper - lower) or deviation
    return column.mean(), deviation
