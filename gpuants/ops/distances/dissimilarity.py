"""Distances divided by the largest, so that they lie in [0, 1]."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from gpuants.backend.device import Array, Device
from gpuants.backend.jit import cpu_kernel, inline, summing
from gpuants.backend.parallel import parallel_for
from gpuants.ops.distances.metric import pair_distance
from gpuants.ops.distances.space import (
    MANHATTAN,
    MINKOWSKI,
    TABLE,
    Space,
    make_space,
)

# A table of this many rows takes 16 MiB. Larger data is measured as the ants meet it.
MAX_TABLE_ROWS = 2048
# A row is wild if it lies so many times as far from the middle as this share of the rows do.
_WILD_FACTOR, _ORDINARY_SHARE = 100, 0.95
_MAX_UNROLLED_FEATURES = 8
_MAX_NANOSECONDS_PER_BAND = 1e8  # Ctrl-C is noticed between the bands of a matrix.
_NOTHING = np.zeros((1, 1), np.float32)


class Dissimilarity(NamedTuple):
    """`min(ceiling, factor * distance)`, blended with `(1 - cosine) / 2` by `cosine_weight`."""

    values: Array  # float32: (n, d) coordinates, or an (n, n) table of finished dissimilarities.
    metric: int
    order: float = 2.0
    factor: float = 1.0
    ceiling: float = 1.0
    directions: Array = _NOTHING  # (n, d) float32 unit vectors, or zeros.
    cosine_weight: float = 0.0

    def on(self, device: Device) -> "Dissimilarity":
        values, directions = map(device.upload, (self.values, self.directions))
        return self._replace(values=values, directions=directions)

    @property
    def nanoseconds(self) -> float:
        """Roughly what one pair takes on one core."""
        return 3 + {TABLE: 0, MINKOWSKI: 20}.get(self.metric, 1) * self.values.shape[1]

    @property
    def kernel_arguments(self) -> tuple[object, ...]:
        """What DISSIMILARITY_PARAMETERS stands for in a kernel."""
        numbers = self.order, self.factor, self.ceiling, self.cosine_weight
        return self.values, self.directions, self.values.shape[1], *numbers

    @property
    def kernel_defines(self) -> dict[str, int | str]:
        width = self.values.shape[1]
        features = width if width <= _MAX_UNROLLED_FEATURES and self.metric != TABLE else 0
        return {"REAL": "float", "METRIC": self.metric, "FEATURES": features}


def table_bytes(n_objects: int) -> int:
    """The float32 table that small data keeps, and in which any data's diameter is sought."""
    return 4 * min(n_objects, MAX_TABLE_ROWS) ** 2


def make_dissimilarity(space: Space, X: np.ndarray, cosine_weight: float = 0.0) -> Dissimilarity:
    """Scale the distances of `space`, which was made from `X`. Angles are at the origin of `X`."""
    factor = 1 / (_diameter(space) or 1)
    if space.table is not None:
        table = np.multiply(space.table, factor, out=np.empty(space.table.shape, np.float32))
        return Dissimilarity(np.minimum(table, 1, out=table), TABLE)
    measure = Dissimilarity(space.points.astype(np.float32), space.metric, space.order, factor)
    if cosine_weight:
        largest = np.abs(X).max(axis=1, keepdims=True)
        directions = normalize(X / np.where(largest > 0, largest, 1)).astype(np.float32, order="C")
        measure = measure._replace(directions=directions, cosine_weight=float(cosine_weight))
    if len(space) > MAX_TABLE_ROWS:
        return measure
    everything = np.arange(len(space))
    return Dissimilarity(dissimilarities(measure, everything, everything), TABLE)


def type_mismatch(types: np.ndarray) -> Dissimilarity:
    """0 between objects of one type, and 1 otherwise."""
    digits = np.column_stack(np.divmod(types, 2**16))  # Each is exact in float32.
    return Dissimilarity(digits.astype(np.float32), MANHATTAN)


def largest_distance(points: np.ndarray, order: float = 2.0) -> float:
    """The largest Minkowski distance between rows that are not wild; see `_diameter`."""
    space = make_space(points, "minkowski", order)
    return _diameter(space) * space.unit


def is_ordinary(radii: np.ndarray) -> np.ndarray:
    """False for what lies so far from the middle that it would flatten all other differences."""
    usual = np.quantile(radii, _ORDINARY_SHARE, method="lower")
    return radii <= (_WILD_FACTOR * usual or np.inf)


def _diameter(space: Space) -> float:
    """The largest distance. Past MAX_TABLE_ROWS, it is sought among the rows at two far ends."""
    if space.table is not None:
        ordinary = is_ordinary(space.table[space.table.sum(axis=1).argmin()])
        return float(space.table.max(axis=1, where=ordinary, initial=0)[ordinary].max())
    plain = Dissimilarity(space.points.astype(np.float32), space.metric, space.order, 1.0, np.inf)
    radii = np.linalg.norm(space.points, axis=1)
    rows = np.flatnonzero(is_ordinary(radii))
    if len(rows) > MAX_TABLE_ROWS:
        remote = rows[np.argsort(radii[rows])[-MAX_TABLE_ROWS // 2 :]]
        from_far_end = dissimilarities(plain, remote[-1:], rows)[0]
        rows = np.union1d(remote, rows[np.argsort(from_far_end)[-MAX_TABLE_ROWS // 2 :]])
    return float(dissimilarities(plain, rows, rows).max())


def dissimilarities(measure: Dissimilarity, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The (rows, others) matrix, on the host."""
    found = np.empty((len(rows), len(others)), np.float32)
    row_nanoseconds = len(others) * measure.nanoseconds
    chunk = max(1, int(_MAX_NANOSECONDS_PER_BAND / row_nanoseconds))
    for start in range(0, len(rows), chunk):
        band = slice(start, start + chunk)
        args = measure, rows[band].astype(np.int64), others.astype(np.int64), found[band]
        parallel_for(_fill, len(rows[band]), row_nanoseconds * len(rows[band]), args)()
    return found


@cpu_kernel(allocates=False)
def _fill(
    first: int,
    last: int,
    measure: Dissimilarity,
    rows: np.ndarray,
    others: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(first, last):
        for other in range(len(others)):
            found[row, other] = dissimilarity(measure, rows[row], others[other])


@inline
def dissimilarity(measure: Dissimilarity, item: int, other_item: int) -> np.float32:
    one, other = np.uint64(item), np.uint64(other_item)  # Spares the test for a negative index.
    if measure.metric == TABLE:
        return measure.values[one, other]
    distance = pair_distance(
        measure.values[one], measure.values[other], measure.metric, measure.order
    )
    scaled = min(np.float32(measure.factor) * distance, np.float32(measure.ceiling))
    if not measure.cosine_weight:
        return scaled
    angle = np.float32(0.5) * (
        np.float32(1) - _dot(measure.directions[one], measure.directions[other])
    )
    return scaled + np.float32(measure.cosine_weight) * (angle - scaled)


@summing
def _dot(one: np.ndarray, other: np.ndarray) -> np.float32:
    total = np.float32(0)
    for f in range(len(one)):
        total += one[f] * other[f]
    return total
