"""Distances among the rows of a table, a block at a time, for methods whose centres are rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import pdist

from gpuants.backend.device import Array, Device
from gpuants.backend.simd import LANES
from gpuants.engine.core.predict import FittedCentres
from gpuants.engine.core.validation import dense_rows, stored_shape
from gpuants.ops.distances.pairwise import plan_distances
from gpuants.ops.distances.products import (
    MIN_FEATURES,
    centred,
    gains_from_products,
    middle_of,
    product_distances,
)
from gpuants.ops.distances.space import DeviceSpace, Space, check_enough_rows, make_space, padded
from gpuants.ops.distances.sparse_cosine import by_feature, cosine_distances, unit_rows
from gpuants.ops.distances.square_tables import copy_among, symmetrise

# A block of distances stays within a CPU's cache, or is worth a GPU's launch.
_BLOCK_SIZE = {"cpu": 2**20, "gpu": 2**26}
_ROWS_PER_PRODUCT = 512
_ROWS_PER_LANDMARK = 16
_MIN_ROWS_TO_ORDER = 256
_PROBES = 128
# Up to so many pairs x features, plain float64 differences take less time than choosing a way.
_MAX_SMALL_WORK, _MIN_WORK_PER_PAIR = 2**22, 32
_FINE = 1e-4  # Of two rows' size: float32 keeps three digits of a gap this small.
_BYTES_PER_ROW = 100  # Measured: its weight, site, label and distance, and orders of those.


def nanoseconds_per_distance(n_features: int, metric: str) -> float:
    """Measured on one core, with storing it or finding the least."""
    if metric in ("euclidean", "cosine") and n_features >= MIN_FEATURES:
        return 2 + 0.025 * n_features
    return 2.0 if metric == "great_circle" else 1 + 0.07 * n_features


def rows_bytes(n: int, d: int, metric: str) -> int:
    """The host's peak: a float64 copy and half as much again, and for cosine the unit vectors."""
    blocks = 2 * 8 * min(_BLOCK_SIZE["cpu"], n * n)  # One of rows, and one of their distances.
    if metric == "great_circle":  # Three coordinates, as for cosine.
        d, metric = 3, "cosine"
    return n * (_BYTES_PER_ROW + d * (12 + 8 if metric == "cosine" else 12)) + blocks


def table_bytes(n_sites: int) -> float:
    """The float32 table, and two copies of the least of every 32 of its rows."""
    return 4 * padded(n_sites) ** 2 * (1 + 2 / LANES)


def card_bytes(n_sites: int, d: int) -> float:
    """The table, and at worst in float64, a block of distances and two layouts of the sites."""
    return table_bytes(n_sites) + 8 * (min(_BLOCK_SIZE["gpu"], n_sites**2) + 2 * n_sites * d)


def has_fine_detail(points: np.ndarray, share: float) -> bool:
    """Whether some rows differ by under this share of their size, as in far-apart groups."""
    sizes = np.einsum("ij,ij->i", points, points) ** 0.5
    outermost = np.argpartition(-sizes, min(_PROBES // 4, len(sizes) - 1))[: _PROBES // 4]
    probes = np.r_[outermost, np.random.default_rng(0).integers(len(points), size=_PROBES)]
    gaps, limits = pdist(points[probes]), (share * sizes[probes]).repeat(range(len(probes))[::-1])
    return bool(((gaps > 0) & (gaps < limits)).any())


def table_from_triangle(
    device: Device, n: int, height: int, measure: Callable[[slice, slice], Array]
) -> Array:
    """A padded table, for which `measure(rows, columns)` gives bands from the diagonal on."""
    table = device.xp.zeros((padded(n), padded(n)), np.float32)
    for start in range(0, n, height):
        band, rest = slice(start, min(start + height, n)), slice(start, n)
        table[band, :start] = np.inf
        table[band, rest] = measure(band, rest)
    symmetrise(device, table)
    return table


def _block_height(device: Device, width: int) -> int:
    return max(1, _BLOCK_SIZE[device.name] // width)


class RowDistances(ABC):
    """Distances in scaled units: the user's are `unit` times these."""

    unit = 1.0
    source: Array = None  # The user's own coordinates, dense or sparse, if there are any.
    shape: tuple[int, ...]  # The rows, and the values that each holds on average.

    def __len__(self) -> int:
        return self.shape[0]

    def check_n_clusters(self, k: int) -> None:
        check_enough_rows(k, len(self))

    def blocks(self, device: Device, rows: np.ndarray, columns: np.ndarray) -> Iterator[Array]:
        """The distances from consecutive chunks of `rows` to all `columns`.

        Each block is valid until the next, and may be padded with copies of its first column.
        """
        height = _block_height(device, max(padded(len(columns)), self.shape[1]))
        return self._blocks(device, np.split(rows, range(height, len(rows), height)), columns)

    def nearest(self, device: Device, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, which of the source rows is nearest, and how far that is."""
        places, distances = [], []
        for block in self.blocks(device, np.arange(len(self)), sources):
            place = block.argmin(axis=1)
            places.append(device.to_host(place))
            distances.append(device.to_host(block[device.xp.arange(len(block)), place]))
        return np.concatenate(places, dtype=np.int32), np.concatenate(distances, dtype=np.float64)

    def assignments(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`nearest` for each set, in float64 and the user's units, just as `predict` measures."""
        for medoids, (labels, distances) in zip(
            medoid_sets, self._exact_nearest(device, medoid_sets), strict=True
        ):
            labels[medoids], distances[medoids] = np.arange(len(medoids)), 0
            yield labels, distances

    def ordered_table(self, device: Device, sites: np.ndarray) -> tuple[Array, np.ndarray]:
        """The distances among `sites[order]`, in which near ones are together, and `order`.

        The table is symmetric, float32, and padded to whole blocks both ways.
        """
        order = self._near_order(device, sites)
        return self._table(device, sites[order]), order

    def _near_order(self, device: Device, sites: np.ndarray) -> np.ndarray:
        """By each site's nearest landmark, with the landmarks in the order of their dendrogram."""
        if len(sites) < _MIN_ROWS_TO_ORDER:
            return np.arange(len(sites))
        from scipy.cluster.hierarchy import leaves_list, linkage

        landmarks = sites[::_ROWS_PER_LANDMARK]
        blocks = self.blocks(device, landmarks, sites)
        reach = np.vstack([device.to_host(each) for each in blocks])[:, : len(sites)]
        among = reach[:, ::_ROWS_PER_LANDMARK][np.triu_indices(len(landmarks), 1)]
        ranks = np.argsort(leaves_list(linkage(among, "average")))
        return np.argsort(ranks[reach.argmin(axis=0)], kind="stable")

    @abstractmethod
    def _blocks(
        self, device: Device, chunks: list[np.ndarray], columns: np.ndarray
    ) -> Iterator[Array]: ...

    @abstractmethod
    def _table(self, device: Device, sites: np.ndarray) -> Array: ...

    @abstractmethod
    def _exact_nearest(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


def row_distances(X: np.ndarray | csr_array, metric: str, p: float | None) -> RowDistances:
    """For a checked table. A sparse one has the cosine metric."""
    if issparse(X):
        return _SparseRows(X)
    return _Matrix(make_space(X, metric)) if metric == "precomputed" else _DenseRows(X, metric, p)


class _Matrix(RowDistances):
    def __init__(self, space: Space) -> None:
        assert space.table is not None
        self._space, self._matrix = space, space.table
        self.unit, self.shape = space.unit, (len(space), 1)

    def check_n_clusters(self, k: int) -> None:
        self._space.check_n_clusters(k)

    def _blocks(
        self, device: Device, chunks: list[np.ndarray], columns: np.ndarray
    ) -> Iterator[Array]:
        for rows in chunks:
            yield device.xp.asarray(self._matrix[np.ix_(rows, columns)], np.float32)

    def _table(self, device: Device, sites: np.ndarray) -> Array:
        table = np.zeros((padded(len(sites)),) * 2, np.float32)
        copy_among(self._matrix, sites, table)
        table = device.upload(table)
        symmetrise(device, table)
        return table

    def _exact_nearest(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for medoids in medoid_sets:
            labels, distances = _least(self._matrix[:, medoids].T)
            yield labels, distances * self.unit


class _DenseRows(RowDistances):
    def __init__(self, X: np.ndarray, metric: str, p: float | None) -> None:
        self._space, self._metric, self._p = make_space(X, metric, p), metric, p
        self.source, self.unit, self.shape = X, self._space.unit, (len(X), X.shape[1])
        is_small = len(X) ** 2 * max(X.shape[1], _MIN_WORK_PER_PAIR) <= _MAX_SMALL_WORK
        self._is_wide = gains_from_products(self._space) and not is_small
        is_fine = is_small or has_fine_detail(self._space.points, _FINE)
        self._dtype = np.float64 if is_fine else np.float32

    def check_n_clusters(self, k: int) -> None:
        self._space.check_n_clusters(k)

    def _points(self, device: Device, rows: np.ndarray) -> Array:
        return device.upload(self._space.points[rows].astype(self._dtype, copy=False))

    def _space_on(self, device: Device, rows: np.ndarray) -> DeviceSpace:
        return replace(self._space, points=self._space.points[rows]).on(device, self._dtype)

    def _blocks(
        self, device: Device, chunks: list[np.ndarray], columns: np.ndarray
    ) -> Iterator[Array]:
        if self._is_wide:
            points = self._points(device, columns)
            origin = middle_of(points, device)
            others = centred(points, origin)
            for rows in chunks:
                own = centred(self._points(device, rows), origin)
                yield product_distances(device, own, others, self._space.metric)
            return
        columns = np.r_[columns, np.full(padded(len(columns)) - len(columns), columns[0])]
        targets = self._space_on(device, columns)
        block = device.xp.empty((len(chunks[0]), len(columns)), self._dtype)
        for rows in chunks:
            plan_distances(device, targets, self._points(device, rows), block[: len(rows)])()
            yield block[: len(rows)]

    def _table(self, device: Device, sites: np.ndarray) -> Array:
        if self._is_wide:
            return self._table_by_products(device, sites)
        space, stride = self._space_on(device, sites), padded(len(sites))
        table, height = device.xp.empty((stride, stride), np.float32), _block_height(device, stride)
        for start in range(0, stride, height):
            band, rows = table[start : start + height], space.rows[:stride][start : start + height]
            if self._dtype == np.float32:
                plan_distances(device, space, rows, band)()
            else:
                exact = device.xp.empty(band.shape)
                plan_distances(device, space, rows, exact)()
                band[...] = exact
        return table

    def _table_by_products(self, device: Device, sites: np.ndarray) -> Array:
        points = self._points(device, sites)
        rows, metric = centred(points, middle_of(points, device)), self._space.metric

        def measure(band: slice, rest: slice) -> Array:
            return product_distances(device, rows.part(band), rows.part(rest), metric)

        return table_from_triangle(device, len(sites), _ROWS_PER_PRODUCT, measure)

    def _exact_nearest(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        def fitted(rows: np.ndarray) -> FittedCentres:
            return FittedCentres(dense_rows(self.source, rows), device.name, self._metric, self._p)

        # One pass serves a whole sweep, unless a product's rounding would depend on the others.
        may_share = len(medoid_sets) > 1 and not gains_from_products(self._space)
        used = np.unique(np.concatenate(medoid_sets)) if may_share else medoid_sets[0]
        if not may_share or len(self) * padded(len(used)) > _BLOCK_SIZE["cpu"]:
            return (fitted(each).nearest_and_distances(self.source) for each in medoid_sets)
        to_used = fitted(used).distances(self.source, np.float64).T.copy()
        return (_least(to_used[np.searchsorted(used, medoids)]) for medoids in medoid_sets)


class _SparseRows(RowDistances):
    """Under the cosine metric. The distances are measured on the host."""

    def __init__(self, X: csr_array) -> None:
        self.source, self._rows, self.shape = X, unit_rows(X), stored_shape(X)

    def _blocks(
        self, device: Device, chunks: list[np.ndarray], columns: np.ndarray
    ) -> Iterator[Array]:
        others = by_feature(self._rows[columns])
        block = np.empty((len(chunks[0]), len(columns)), np.float32)
        for rows in chunks:
            cosine_distances(self._rows[rows], others, block[: len(rows)])
            yield device.upload(block[: len(rows)])

    def _table(self, device: Device, sites: np.ndarray) -> Array:
        rows, table = self._rows[sites], np.zeros((padded(len(sites)),) * 2, np.float32)
        cosine_distances(rows, by_feature(rows), table)
        table[:, len(sites) :] = 0
        return device.upload(table)

    def _exact_nearest(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for medoids in medoid_sets:
            fitted = FittedCentres(dense_rows(self.source, medoids), device.name, "cosine")
            yield fitted.nearest_and_distances(self.source)


def _least(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (medoids, rows) distances: each row's nearest, and how far that is."""
    return distances.argmin(axis=0).astype(np.int32), distances.min(axis=0).astype(np.float64)
