"""Metrics that the host measures: Gower's, those of SciPy and scikit-learn, and a user's own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from gpuants.backend.device import Array, Device
from gpuants.engine.core.parameters import Rule, is_function, load_function, one_of
from gpuants.engine.distances.rows import RowDistances, table_from_triangle

Table: TypeAlias = np.ndarray | pd.DataFrame
Measure: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_ALIASES = {"l1": "cityblock", "l2": "euclidean", "matching": "hamming"}
TAKE_GAPS = ("gower", "nan_euclidean")
_NAMES = (
    *TAKE_GAPS,
    *"braycurtis canberra cityblock correlation hamming haversine jensenshannon".split(),
    *("mahalanobis", "seuclidean", "sqeuclidean", *_ALIASES, *_BOOLEAN),
)
HOST_METRICS = one_of(*_NAMES) | Rule("a function of two rows, or its dotted name", is_function)
_DISTANCES_PER_BLOCK = 2**18
_BANDS = 16  # Of a table. Only their parts from the diagonal on are measured.
_PROBES = 16
_ROUNDING = 1e-9  # Of a distance below zero.


class HostMetric:
    """A metric, with what it learnt from the fitted table: ranges, variances or categories."""

    def __init__(self, metric: str | Callable, X: Table) -> None:
        self.name = getattr(metric, "__name__", str(metric))
        self._levels: dict[int, pd.Index] = {}
        if isinstance(X, pd.DataFrame):
            self._levels = {
                place: pd.Index(column.dropna().unique(), dtype=object)
                for place, (_, column) in enumerate(X.items())
                if column.dtype.kind not in "iufbmM"
            }
        if self._levels and metric != "gower":
            raise ValueError(f"metric={metric!r} takes only numbers; 'gower' takes categories")
        self._measure = _measure_for(metric, self.encode(X), list(self._levels))

    def encode(self, X: Table) -> np.ndarray:
        """Return float64 rows, with codes for categories and NaN for gaps."""
        if not isinstance(X, pd.DataFrame) and not self._levels:
            return X.astype(np.float64, copy=False)
        rows = np.empty(X.shape)
        for place, (name, column) in enumerate(pd.DataFrame(X).items()):
            if place in self._levels:  # A new category gets -1, and so differs from all.
                rows[:, place] = self._levels[place].get_indexer(column.astype(object))
            elif column.dtype.kind == "M":
                rows[:, place] = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
            elif column.dtype.kind == "m":
                rows[:, place] = column.dt.total_seconds()
            elif column.dtype.kind in "iufb" or column.isna().all():
                rows[:, place] = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
            else:
                raise ValueError(f"column {name!r} held numbers at the fit, but does not here")
            rows[column.isna().to_numpy(), place] = np.nan
        return rows

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distances between encoded rows, or raise if one is no distance."""
        with np.errstate(invalid="ignore", divide="ignore"):
            found = self._measure(rows, others)
        if not (found.min() >= 0 and found.max() < np.inf):
            at, other = np.nonzero(~(found >= -_ROUNDING) | np.isinf(found))
            differing = np.flatnonzero((rows[at] != others[other]).any(axis=1))
            for i, j in zip(at[differing[:1]], other[differing[:1]], strict=True):
                pair = (np.array2string(row, threshold=8) for row in (rows[i], others[j]))
                raise ValueError(
                    f"the metric {self.name} gives {found[i, j]:g}, which is no distance, for the "
                    f"rows {' and '.join(pair)}"
                )
            found[at, other] = 0  # Some formulas divide 0 by 0 for equal rows.
        return np.maximum(found, 0, out=found)

    def blocks(self, rows: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the distances from consecutive stretches of `rows` to all `others`."""
        height = max(1, _DISTANCES_PER_BLOCK // len(others))
        for start in range(0, len(rows), height):
            yield self.between(rows[start : start + height], others)


def _measure_for(metric: str | Callable, rows: np.ndarray, categories: list[int]) -> Measure:
    if not isinstance(metric, str) or is_function(metric):
        return partial(cdist, metric=load_function("metric", metric))
    if metric == "gower":
        with np.errstate(invalid="ignore"):
            ranges = np.fmax.reduce(rows) - np.fmin.reduce(rows)
        is_category = np.isin(np.arange(rows.shape[1]), categories)
        return partial(_gower, np.where(ranges > 0, ranges, 1), is_category)
    if metric == "haversine":
        from sklearn.metrics.pairwise import haversine_distances

        if rows.shape[1] != 2 or np.abs(rows[:, 0]).max() > np.float32(np.pi / 2):
            raise ValueError("metric='haversine' takes latitude and longitude, in radians")
        return haversine_distances
    if metric == "nan_euclidean":
        from sklearn.metrics.pairwise import nan_euclidean_distances

        return nan_euclidean_distances
    # SciPy would estimate these two afresh from each block.
    if metric == "seuclidean":
        variances = rows.var(axis=0, ddof=min(1, len(rows) - 1))
        return partial(cdist, metric=metric, V=np.where(variances > 0, variances, 1))
    if metric == "mahalanobis":
        covariance = np.atleast_2d(np.cov(rows.T, ddof=min(1, len(rows) - 1)))
        deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        scales = np.outer(deviations, deviations)  # Else a column in small units would be dropped.
        inverse = np.linalg.pinv(covariance / scales, hermitian=True) / scales
        return partial(cdist, metric=metric, VI=inverse)
    if metric in _BOOLEAN:
        return partial(_of_flags, metric)
    return partial(cdist, metric=_ALIASES.get(metric, metric))


def _of_flags(metric: str, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return cdist(rows != 0, others != 0, metric)


def _gower(
    ranges: np.ndarray, is_category: np.ndarray, rows: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """The mean over the columns that both rows have; 1 if they share none."""
    rows, others = rows / ranges, others / ranges
    known, others_known = np.isfinite(rows), np.isfinite(others)
    is_whole = known.all(axis=0) & others_known.all(axis=0)
    numbers, codes = is_whole & ~is_category, is_whole & is_category
    total = cdist(rows[:, numbers], others[:, numbers], "cityblock")
    if codes.any():
        total += codes.sum() * cdist(rows[:, codes], others[:, codes], "hamming")
    if is_whole.all():
        return total / len(ranges)
    for place in np.flatnonzero(~is_whole):
        gaps = np.abs(rows[:, place, None] - others[:, place])
        total += gaps > 0 if is_category[place] else np.fmax(gaps, 0)  # Both give 0 for NaN.
    counts = known.astype(np.float64) @ others_known.T.astype(np.float64)
    return np.where(counts > 0, total / counts, 1)


class HostCentres:
    """Measures new rows against the medoids, as FittedCentres does under our own metrics."""

    def __init__(self, metric: HostMetric, medoids: Table) -> None:
        self._metric, self._points = metric, metric.encode(medoids)

    def distances(self, X: Table) -> np.ndarray:
        return np.vstack(list(self._metric.blocks(self._metric.encode(X), self._points)))

    def nearest_and_distances(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        blocks = self._metric.blocks(self._metric.encode(X), self._points)
        labels, least = zip(
            *((each.argmin(axis=1), each.min(axis=1)) for each in blocks), strict=True
        )
        return np.concatenate(labels, dtype=np.int32), np.concatenate(least)


class HostRows(RowDistances):
    """A checked table under a host metric, which must be symmetric."""

    def __init__(self, X: Table, metric: str | Callable) -> None:
        self.metric, self._given = HostMetric(metric, X), X
        self._rows, self.shape = self.metric.encode(X), X.shape
        self.source = X if isinstance(X, np.ndarray) else None
        probes = self._rows[:: 1 + len(X) // _PROBES]
        self.unit = float(self.metric.between(probes, probes).max()) or 1.0

    def centres(self, medoids: np.ndarray) -> Table:
        """Return the medoids as they were given."""
        given = self._given
        return given.iloc[medoids] if isinstance(given, pd.DataFrame) else self._rows[medoids]

    def to_rows(self, columns: np.ndarray) -> np.ndarray:
        """Return the distances from all rows to these, in the user's units."""
        return np.vstack(list(self.metric.blocks(self._rows, self._rows[columns])))

    def _scaled(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found = np.vstack(list(self.metric.blocks(self._rows[rows], self._rows[columns])))
        found[rows[:, None] == columns] = 0
        return (found / self.unit).astype(np.float32)

    def _blocks(
        self, device: Device, chunks: list[np.ndarray], columns: np.ndarray
    ) -> Iterator[Array]:
        return (device.upload(self._scaled(rows, columns)) for rows in chunks)

    def _table(self, device: Device, sites: np.ndarray) -> Array:
        def measure(band: slice, rest: slice) -> Array:
            return device.upload(self._scaled(sites[band], sites[rest]))

        n = len(sites)
        height = max(1, min(n // _BANDS, _DISTANCES_PER_BLOCK // n))
        return table_from_triangle(device, n, height, measure)

    def _exact_nearest(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for medoids in medoid_sets:
            yield HostCentres(self.metric, self.centres(medoids)).nearest_and_distances(self._given)
