"""Putting features on a common scale, in a way that can be repeated on a later file."""

from dataclasses import dataclass, replace

import numpy as np

from gpuants.data.dataset import Dataset
from gpuants.data.outliers import beyond_a_gap

DESCRIPTIONS = {
    "standard": "each column minus its mean, over its standard deviation",
    "minmax": "each column mapped onto 0 to 1",
    "robust": "each column minus its median, over its interquartile range",
    "log": "the logarithm of each column, then standardised",
    "none": "the columns as they are",
}
_MOST_INFLATION = 1.5


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (value - offset) / divisor, for each column; under "log", of the logarithm."""

    kind: str
    offset: np.ndarray
    divisor: np.ndarray
    log_unit: np.ndarray
    """0 for log(x). A column with zeros or negatives takes sign(x) log(1 + |x| / log_unit)."""

    @classmethod
    def identity(cls, n_features: int) -> "Scaling":
        return cls("none", np.zeros(n_features), np.ones(n_features), np.zeros(n_features))

    def apply(self, X: np.ndarray, features: list[str]) -> np.ndarray:
        if self.kind == "log":
            X = np.column_stack(list(map(_logarithm, X.T, self.log_unit, features)))
        scaled = X - self.offset
        scaled /= self.divisor
        return scaled


def scale(dataset: Dataset, kind: str) -> Dataset:
    if kind not in DESCRIPTIONS:
        raise ValueError(f"data.scale must be one of {', '.join(DESCRIPTIONS)}; got {kind!r}")
    X, notes, strays = dataset.original, list(dataset.notes), []
    scaling = replace(Scaling.identity(X.shape[1]), kind=kind)
    for index, name in enumerate(dataset.features if kind != "none" else []):
        column = np.ascontiguousarray(X[:, index])
        if kind == "log":
            if column.min() <= 0:
                scaling.log_unit[index] = np.abs(column[column != 0]).min() if column.any() else 1
            column = _logarithm(column, scaling.log_unit[index], name)
        offset, divisor = _offset_and_divisor(column, kind)
        if kind == "standard" and len(far := beyond_a_gap(np.abs(column - np.median(column)))):
            # A stray value that multiplies the deviation would silence its whole column.
            without = _offset_and_divisor(np.delete(column, far), kind)
            if divisor > _MOST_INFLATION * without[1]:
                offset, divisor = without
                strays.append(f"{name} ({', '.join(f'{value:g}' for value in column[far])})")
        scaling.offset[index], scaling.divisor[index] = offset, divisor
    if strays:
        notes.append(f"Too far out to count in the mean and deviation: {'; '.join(strays)}.")
    scaled = scaling.apply(X, dataset.features)
    return replace(dataset, X=scaled, unscaled=X, scaling=scaling, notes=notes)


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


def _logarithm(column: np.ndarray, unit: float, name: str) -> np.ndarray:
    if unit:
        return np.sign(column) * np.log1p(np.abs(column) / unit)
    if (column <= 0).any():
        raise ValueError(f"column {name!r} is scaled by its logarithm, but holds {column.min():g}")
    return np.log(column)
