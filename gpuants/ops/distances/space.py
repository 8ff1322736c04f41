"""The objects and their metric, scaled so that float32 is safe, and laid out for the operations."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.spatial.distance import pdist

from gpuants.backend.device import Array, Device, array_module, is_on_card, on_host
from gpuants.backend.jit import ceil_div
from gpuants.backend.memory_checks import as_c_array, check_memory_for_copy
from gpuants.backend.simd import LANES
from gpuants.data.globe import EARTH_RADIUS_KM, check_places, unit_vectors
from gpuants.ops.distances.distinct_rows import distinct_rows
from gpuants.ops.distances.precomputed import NOISE, check_distances, check_square

EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, TABLE, GREAT_CIRCLE = range(7)
MINKOWSKI_ORDERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": np.inf, "minkowski": 2.0}

# Squares of scaled distances must fit in float32, and squares of the user's in float64.
_MAX_RANGE = 1e15
_MAX_VALUE = 1e140
_SAMPLE_ROWS = 50_000
_TABLE_PROBES = 64
_MAX_ROWS_TO_HASH = 256  # With more, sorting counts the distinct ones sooner.
_MIN_UNSCALED_UNIT = 2.0**-8  # Far above the 1e-12 at which distances are floored.
_MAX_FINITE_ORDER = 1e17  # Past it, not even float64 tells a distance from Chebyshev's.
_MAX_UNROLLED_FEATURES = 8
# A row is blurred if it lies within so many rounding errors of its centre. A few such rows are
# only outliers, and clusters that are many more errors apart are right all the same.
_BLUR_PROBES, _BLURRED_ERRORS, _MAX_BLURRED_SHARE, _RESOLVED_ERRORS = 200, 4, 0.05, 16
_TOO_FINE = (
    "n_clusters={k} needs distances near 1e-7 of the data's range, which float32 cannot tell "
    "apart; cluster far-apart groups separately, or rescale the data"
)


class DeviceSpace(NamedTuple):
    """A space on a device. Along the object axis, arrays are padded to `stride`, whole blocks."""

    blocks: Array  # (stride / 32, d, 32): a warp, or the CPU's lanes, reads one feature at a time.
    rows: Array  # (stride + 32, d + 1): the last column is 1, so that summing rows counts them.
    table: Array  # (n, n) distances, or (1, 1).
    weights: Array  # (1 or colonies, stride): 0 in the padding.
    n_objects: int
    metric: int
    order: float | None  # Minkowski's, or under GREAT_CIRCLE the globe's diameter; else None.
    is_weighted: bool

    @property
    def stride(self) -> int:
        return self.weights.shape[1]

    @property
    def n_features(self) -> int:
        return self.blocks.shape[1]

    @property
    def kernel_arguments(self) -> tuple[object, ...]:
        """What SPACE_PARAMETERS stands for in a kernel."""
        return self.blocks, self.table, self.n_objects, self.n_features, self.order or 0.0

    @property
    def kernel_defines(self) -> dict[str, Any]:
        return {
            "REAL": c_type(self.blocks),
            "METRIC": self.metric,
            "FEATURES": self.n_features if self.n_features <= _MAX_UNROLLED_FEATURES else 0,
        }


@dataclass(frozen=True)
class Space:
    """Objects in scaled units: a user's distance is `unit` times one measured here.

    With a table of distances, an object's one coordinate is its row number. A medoid is then a
    centre like any other, and the operations need no second form. The arrays lie where
    the user's table lay, on the host or on a card.
    """

    points: Array  # (n, d) float64.
    metric: int
    order: float = 2.0
    unit: float = 1.0
    origin: np.ndarray | float = 0.0
    table: Array | None = None  # It may be the user's own array, so never write to it.
    source: Array | None = None  # The user's own coordinates.

    def __len__(self) -> int:
        return len(self.points)

    def on(
        self, device: Device, dtype: DTypeLike, weights: np.ndarray | None = None
    ) -> DeviceSpace:
        """Lay the objects out on a device, with (1 or colonies, n) `weights`."""
        xp, (n_objects, n_features) = device.xp, self.points.shape
        stride = padded(n_objects)
        rows = xp.zeros((stride + LANES, n_features + 1), dtype)
        rows[:n_objects, :-1], rows[:n_objects, -1] = device.upload(self.points), 1
        all_weights = xp.zeros((1 if weights is None else len(weights), stride), dtype)
        all_weights[:, :n_objects] = 1 if weights is None else device.upload(weights)
        if self.table is None:
            table = xp.zeros((1, 1), dtype)
        elif is_on_card(self.table):
            table = device.upload(self.table.astype(dtype, copy=False))
        else:
            table = device.upload(as_c_array(self.table, dtype))
        blocks = rows[:stride, :-1].reshape(-1, LANES, n_features).transpose(0, 2, 1)
        return DeviceSpace(
            xp.ascontiguousarray(blocks),
            rows,
            table,
            all_weights,
            n_objects,
            self.metric,
            self.order if self.metric in (MINKOWSKI, GREAT_CIRCLE) else None,
            weights is not None,
        )

    def check_n_clusters(self, k: int) -> None:
        """Raise ValueError unless float32 tells at least `k` of the objects apart."""
        check_enough_rows(k, len(self))
        described = self.points if self.table is None else self.table
        size = 2 * k  # The first few rows nearly always settle it.
        while True:
            if _count_distinct(described[:size], np.float32) >= k:
                return
            if size >= len(self):
                break
            size *= 8
        count = _count_distinct(described, np.float64)
        if count >= k:
            raise ValueError(_TOO_FINE.format(k=k))
        raise ValueError(f"n_clusters={k} is more than the data's {count} distinct points")

    def check_resolved(self, labels: np.ndarray, centres: np.ndarray) -> None:
        """Raise ValueError if these clusters are as small, and as close, as float32's rounding."""
        sample = slice(None, None, max(1, len(self) // _BLUR_PROBES))
        points = on_host(self.points[sample])
        errors = np.abs(points - points.astype(np.float32)).max(axis=1)
        gaps = np.abs(points - centres[labels[sample]]).max(axis=1)
        blurred = (gaps > 0) & (gaps < _BLURRED_ERRORS * errors)
        if blurred.mean() > _MAX_BLURRED_SHARE and len(centres) > 1:
            apart = pdist(centres, "chebyshev")
            if (apart[apart > 0] < _RESOLVED_ERRORS * np.median(errors[blurred])).any():
                raise ValueError(_TOO_FINE.format(k=len(centres)))

    def in_users_units(self, centres: np.ndarray) -> np.ndarray:
        return centres * (self.unit**0.5 if self.metric == COSINE else self.unit) + self.origin


def make_space(X: Array, metric: str = "euclidean", p: float | None = None) -> Space:
    """Centre finite data on its median, and divide it by a typical row's distance from there."""
    if metric == "precomputed":
        return _table_space(X)
    xp, space = array_module(X), unscaled_space(X, metric, p)
    step = max(1, len(X) // _SAMPLE_ROWS)
    origin = _median(space.points[::step])
    points = space.points - origin
    scale = _typical(xp.maximum(points.max(axis=1), -points.min(axis=1)))
    points /= scale
    # Between unit vectors, the cosine distance is half the squared Euclidean one.
    unit = scale**2 if space.metric == COSINE else scale
    order = space.order / scale if space.metric == GREAT_CIRCLE else space.order
    return Space(points, space.metric, order, unit, on_host(origin), source=X)


def unscaled_space(
    X: Array, metric: str = "euclidean", p: float | None = None, first_row: int = 0
) -> Space:
    """Coordinates as they are, for work in float64. `X` starts at the user's `first_row`."""
    check_magnitude(X)
    xp = array_module(X)
    if metric == "great_circle":
        check_places(places := on_host(X), first_row)
        points = xp.asarray(EARTH_RADIUS_KM * unit_vectors(places))
        return Space(points, GREAT_CIRCLE, 2 * EARTH_RADIUS_KM)
    points = xp.asarray(X, np.float64, order="C")
    if metric == "cosine":
        largest = xp.abs(points).max(axis=1, keepdims=True)
        if not largest.all():
            row = first_row + int(largest.argmin())
            raise ValueError(f"row {row} is all zeros, so it has no cosine distance")
        points = points / largest
        return Space(points / xp.sqrt((points * points).sum(axis=1, keepdims=True)), COSINE)
    order = MINKOWSKI_ORDERS[metric] if p is None else float(p)
    general = CHEBYSHEV if order > _MAX_FINITE_ORDER else MINKOWSKI
    return Space(points, {1.0: MANHATTAN, 2.0: EUCLIDEAN}.get(order, general), order)


def _table_space(distances: Array) -> Space:
    check_square(distances)
    probes = distances[:: ceil_div(len(distances), _TABLE_PROBES)]
    check_magnitude(probes)
    central = probes[int(probes.sum(axis=1, dtype=np.float64).argmin())]
    # A power of two changes no digit of the user's distances.
    unit = 2.0 ** round(math.log2(_typical(central.astype(np.float64))))
    table, largest = check_distances(distances, NOISE * unit)
    check_magnitude(np.array(largest))
    xp = array_module(table)
    rows = xp.arange(len(table), dtype=np.float64)[:, None]
    if unit >= _MIN_UNSCALED_UNIT and largest <= _MAX_RANGE:  # Scaling would only cost a copy.
        return Space(rows, TABLE, table=table)
    if not is_on_card(table):
        check_memory_for_copy(table)
    return Space(rows, TABLE, unit=unit, table=xp.divide(table, unit, dtype=np.float64))


def _median(values: Array) -> Array:
    """Along the first axis. Sorting is quicker than `np.median`, above all on small tables."""
    ordered = array_module(values).sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _typical(distances: Array) -> float:
    """The median of the distances that are above zero."""
    largest = float(distances.max())
    if largest <= 0:
        return 1.0
    typical = float(_median(distances[distances > 0]))
    if typical < 1 / _MAX_VALUE:
        raise ValueError(f"the rows differ by only about {typical:.0e}; rescale the data")
    if largest > _MAX_RANGE * typical:
        raise ValueError(
            f"row {int(distances.argmax())} lies {largest / typical:.0e} times as far out as a "
            f"typical row, and the limit is {_MAX_RANGE:.0e}; remove or correct it"
        )
    return typical


def _count_distinct(rows: Array, dtype: DTypeLike) -> int:
    rows = on_host(rows).astype(dtype, copy=False)
    if len(rows) <= _MAX_ROWS_TO_HASH:
        return len({row.tobytes() for row in rows + 0})  # The sum makes -0.0 into 0.0.
    return len(distinct_rows(rows).firsts)


def check_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(f"n_clusters={k} is more than the data's rows (n_samples={n_rows})")


def check_magnitude(X: Array) -> None:
    largest = max(float(X.max()), -float(X.min()))
    if largest > _MAX_VALUE:
        raise ValueError(f"the data has a value of size {largest:.0e}, too large to square")


def padded(n_objects: int) -> int:
    return ceil_div(n_objects, LANES) * LANES


def c_type(array: Array) -> str:
    names = {"float32": "float", "float64": "double", "uint8": "Byte", "int32": "int"}
    return names[array.dtype.name]
