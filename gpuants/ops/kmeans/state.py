"""What a k-means colony's operations share: its current partition, laid out for its ants.

Rows are sorted by cluster, so a cluster's members have consecutive *positions*. They are kept as
float32 offsets from their own centre, which stay precise wherever the cluster lies. The offsets
only suggest moves: each move is priced in float64.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device
from gpuants.backend.jit import cpu_kernel, inline, summing
from gpuants.backend.simd import LANES, Lanes, full, lane_numbers, load, where

MAX_NEAR = 7
MAX_RIVALS = MAX_NEAR + 2  # The near clusters, the cluster itself and a newly inserted one.
REMOVAL, INSERTION = range(2)  # The two trails of a cluster.

CLUSTER = np.dtype(
    [
        ("mass", np.float64),
        ("cost", np.float64),
        ("loss", np.float64),  # The rise in cost without the cluster.
        ("start", np.int32),
        ("size", np.int32),
        ("is_changed", np.int32),
        ("is_unsettled", np.int32),  # Whether a member would be better elsewhere.
    ],
    align=True,
)
# What a colony needs beyond its COLONY record. Costs here are the user's over `cost_unit`.
SEARCH = np.dtype(
    [(name, np.int64) for name in ("n_rows", "n_ants", "n_near", "max_rounds", "n_evaluations")]
    + [(name, np.int64) for name in ("cold_iterations", "patience", "max_patience", "last_gain")]
    + [(name, np.float64) for name in ("tolerance", "cost_unit", "cost", "best", "milestone")]
    + [(name, np.float64) for name in ("typical_loss", "temperature")]
    + [(name, np.int32) for name in ("any_changed", "is_start_settled")],
    align=True,
)


class Partition(NamedTuple):
    """One colony's. In a batch, each array has a leading colony axis and the largest n and k."""

    colony: Array  # A COLONY record.
    search: Array  # A SEARCH record.
    points: Array  # (n, d) float64, distinct.
    weights: Array  # (n,) float64, positive.
    labels: Array  # (n,) int32, by row. No cluster is empty.
    order: Array  # (n,) int32: the row at each position.
    offsets: Array  # (n * d + LANES,) float32: a (d, size) block for each cluster.
    member_weights: Array  # (n + LANES,) float32, by position.
    leaving: Array  # Likewise: the fall in cost, for each unit of weight, if the member left.
    centres: Array  # (k, d) float64.
    clusters: Array  # (k,) CLUSTER records.
    near: Array  # (k, MAX_NEAR) int32: the clusters that come closest to taking a member.
    trails: Array  # (2, k) float64.
    odds: Array  # (2, k) float64: the cumulative odds of removal and of insertion.

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """A batch's (colonies, n, k, d)."""
        return *self.weights.shape, *self.centres.shape[1:]


def make_partitions(
    device: Device, colonies: Array, searches: np.ndarray, rows: tuple[Array, Array, Array], k: int
) -> Partition:
    """`searches` holds the settings, and `rows` the points, weights and first labels."""
    xp, (n_colonies, n, d) = device.xp, rows[0].shape

    def zeros(dtype: type, *shape: int) -> Array:
        return xp.zeros((n_colonies, *shape), dtype)

    searches = searches.copy()
    searches["best"], searches["milestone"], searches["any_changed"] = np.inf, np.inf, True
    clusters = np.zeros((n_colonies, k), CLUSTER)
    clusters["is_changed"] = True
    return Partition(
        colonies,
        device.upload_records(searches),
        *rows,
        order=zeros(np.int32, n),
        offsets=zeros(np.float32, n * d + LANES),
        member_weights=zeros(np.float32, n + LANES),
        leaving=zeros(np.float32, n + LANES),
        centres=zeros(np.float64, k, d),
        clusters=device.upload_records(clusters),
        near=zeros(np.int32, k, MAX_NEAR),
        trails=xp.ones((n_colonies, 2, k)),
        odds=zeros(np.float64, 2, k),
    )


def partition_bytes(n: int, k: int, d: int) -> int:
    of_row = (8 + 4) * d + 8 + 4 * 4  # The point and its offset, its weight, and four more arrays.
    return n * of_row + k * (8 * d + CLUSTER.itemsize + 4 * MAX_NEAR + 4 * 8)


@cpu_kernel(inline="always")  # numba cannot return a tuple that holds records.
def partition_of(batch: Partition, colony: int) -> Partition:
    return Partition(
        batch.colony[colony],
        batch.search[colony],
        batch.points[colony],
        batch.weights[colony],
        batch.labels[colony],
        batch.order[colony],
        batch.offsets[colony],
        batch.member_weights[colony],
        batch.leaving[colony],
        batch.centres[colony],
        batch.clusters[colony],
        batch.near[colony],
        batch.trails[colony],
        batch.odds[colony],
    )


@summing
def squared_distance(one: Array, other: Array) -> float:
    total = 0.0
    for feature in range(len(one)):
        total += (one[feature] - other[feature]) * (one[feature] - other[feature])
    return total


@inline
def stage(staged: Array, centre: Array, home: Array) -> None:
    """Write a centre as an offset from the centre `home`."""
    for feature in range(len(staged)):
        staged[feature] = centre[feature] - home[feature]


@inline
def tile_distances(part: Partition, cluster: int, tile: int, staged: Array) -> Lanes:
    """Squared distances to a staged centre, from the cluster's members `tile` onwards."""
    d, size = len(staged), np.int64(part.clusters[cluster].size)
    index = part.clusters[cluster].start * d + tile
    even, odd = full(0, np.float32), full(0, np.float32)  # Two sums keep the multipliers busy.
    for pair in range(d >> 1):
        first = load(part.offsets, index) - staged[2 * pair]
        second = load(part.offsets, index + size) - staged[2 * pair + 1]
        even += first * first
        odd += second * second
        index += 2 * size
    if d & 1:
        last = load(part.offsets, index) - staged[d - 1]
        even += last * last
    return even + odd


@inline
def best_moves(
    part: Partition,
    cluster: int,
    tile: int,
    labels: Lanes,
    rivals: Array,
    records: Array,
    staged: Array,
) -> tuple[Lanes, Lanes, Lanes]:
    """For a tile of members: what leaving saves, what joining the best rival costs, and that rival.

    Both are for each unit of weight (Hartigan's rule), by the masses in `records`. Lanes past the
    cluster's end save nothing.
    """
    position = part.clusters[cluster].start + tile
    weights, leaving = load(part.member_weights, position), load(part.leaving, position)
    joining, targets = full(np.inf, np.float32), labels
    for slot in range(len(rivals)):
        rival, mass = rivals[slot], np.float32(records[rivals[slot]].mass)
        own = labels == rival
        mass_after = where(own, mass - weights, mass + weights)
        price = tile_distances(part, cluster, tile, staged[slot]) * (mass / mass_after)
        leaving = where(own, where(mass_after > 0, price, 0), leaving)
        price = where(own, np.inf, price)
        targets = where(price < joining, rival, targets)
        joining = where(price < joining, price, joining)
    return where(lane_numbers() < part.clusters[cluster].size - tile, leaving, 0), joining, targets
