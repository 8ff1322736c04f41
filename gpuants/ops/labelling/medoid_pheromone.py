"""The pheromone on each (medoid, object) pair, kept as a log of deposits, not an N x N table.

A deposit is one elite ant's labels and its amount. Each of the ant's medoids gets an entry, which
links to the last entry for the same medoid, so a level is a short walk. The log is a ring:
a deposit is dropped once it has evaporated to under 1e-12 of itself.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.simd import LANES, Lanes, cast, lane_numbers, load, maximum, store, where
from gpuants.ops.core.colonies import MIN_PHEROMONE, STOPPED
from gpuants.ops.core.ranking import Ranking
from gpuants.ops.distances.space import c_type
from gpuants.ops.labelling.pheromone import initial_level

_THREADS = 128
_FORGOTTEN_SHARE = 1e-12
_MIN_NORMAL = 1e-30  # Far below any level that counts, and above the slow subnormal numbers.


class MedoidTrail(NamedTuple):
    """Entry `deposit x k + cluster` counts from the start; its slot is `deposit % slots`."""

    lengths: Array  # (colonies,) int64: how many deposits the colony remembers.
    labels: Array  # (colonies, slots, stride)
    amounts: Array  # (colonies, slots) float32, evaporated to the present.
    earlier: Array  # (colonies, slots, k) int64: the entry before, for the same medoid, or -1.
    latest: Array  # (colonies, stride) int64: each object's last entry as a medoid, or -1.
    # Levels set from outside, in a batch of one colony, take the place of a medoid's first ones.
    given: Array  # (given, stride) float32
    given_shares: Array  # (given,) float32: what evaporation has left of each row.
    given_rows: Array  # (stride,) int32: each medoid's row, or -1. Empty while there are none.

    @property
    def kernel_arguments(self) -> tuple[object, ...]:
        """What TRAIL_PARAMETERS stands for in a kernel."""
        return *self, *self.earlier.shape[1:], self.latest.shape[1], len(self.given)


def log_length(evaporation: float, max_iter: int, n_elite: int) -> int:
    """The deposits that a colony must remember."""
    kept = np.clip(1 - evaporation, np.finfo(float).tiny, np.nextafter(1, 0))
    return n_elite * int(min(max_iter, np.ceil(np.log(_FORGOTTEN_SHARE) / np.log(kept))))


def make_medoid_trail(device: Device, lengths: list[int], labels: Array, k: int) -> MedoidTrail:
    xp, (n_colonies, _, stride), n_slots = device.xp, labels.shape, max(lengths)
    return MedoidTrail(
        xp.asarray(np.array(lengths, np.int64)),
        xp.empty((n_colonies, n_slots, stride), labels.dtype),
        xp.zeros((n_colonies, n_slots), np.float32),
        xp.empty((n_colonies, n_slots, k), np.int64),
        xp.full((n_colonies, stride), -1, np.int64),
        xp.empty((0, stride), np.float32),
        xp.empty(0, np.float32),
        xp.empty(0, np.int32),
    )


def with_levels(
    device: Device, trail: MedoidTrail, medoids: np.ndarray, levels: np.ndarray
) -> MedoidTrail:
    """The trail of one colony, in which `medoids` now have these (medoids, stride) levels."""
    xp, stride = device.xp, trail.latest.shape[1]
    rows = device.to_host(trail.given_rows) if len(trail.given) else np.full(stride, -1, np.int32)
    new = medoids[rows[medoids] < 0]
    rows[new] = len(trail.given) + np.arange(len(new))
    given = xp.concatenate([trail.given, xp.empty((len(new), stride), np.float32)])
    shares = xp.concatenate([trail.given_shares, xp.empty(len(new), np.float32)])
    own = xp.asarray(rows[medoids])
    given[own], shares[own] = xp.asarray(levels), 1
    trail.latest[0, xp.asarray(medoids)] = -1  # Their earlier deposits no longer count.
    return trail._replace(given=given, given_shares=shares, given_rows=xp.asarray(rows))


def plan_medoid_deposits(
    device: Device,
    colonies: Array,
    labels: Array,
    medoids: Array,
    ranking: Ranking,
    trail: MedoidTrail,
) -> Step:
    """Evaporate the trail, and log the elite ants of the iteration that was just ranked."""
    arrays = labels, medoids, ranking.order, ranking.deposits
    if device.is_gpu:
        args = *trail.kernel_arguments, colonies, labels.shape[1], *arrays
        return device.bind(
            "labelling/medoid_pheromone",
            "deposit",
            len(labels),
            _THREADS,
            args,
            LABEL=c_type(labels),
        )
    nanoseconds = 0.2 * (trail.amounts.size + trail.latest.size)
    return parallel_for(_deposit, len(labels), nanoseconds, (trail, colonies, *arrays))


def medoid_levels(device: Device, colonies: Array, medoids: Array, trail: MedoidTrail) -> Array:
    """The (colonies, k, stride) pheromone between (colonies, k) medoids and the objects."""
    levels = device.xp.zeros((*medoids.shape, trail.latest.shape[1]), np.float32)
    if device.is_gpu:
        args = *trail.kernel_arguments, colonies, medoids, levels
        label = c_type(trail.labels)
        device.bind(
            "labelling/medoid_pheromone", "read_levels", medoids.size, _THREADS, args, LABEL=label
        )()
    else:
        parallel_for(_read_levels, medoids.size, levels.size, (trail, colonies, medoids, levels))()
    return levels


@inline
def medoid_level(trail: MedoidTrail, c: int, colony: np.record, medoid: int, start: int) -> Lanes:
    """The pheromone between a medoid and the 32 objects from `start` on."""
    _, n_slots, k = trail.earlier.shape
    oldest = max(0, np.int64(colony.n_iter) * colony.n_elite - trail.lengths[c]) * k
    level = initial_level(colony, medoid, lane_numbers() + start)
    if len(trail.given) and trail.given_rows[medoid] >= 0:
        row = trail.given_rows[medoid]
        level = load(trail.given, (row, start)) * trail.given_shares[row]
    entry = trail.latest[c, medoid]
    while entry >= oldest:
        slot, cluster = entry // k % n_slots, entry % k
        label = cast(load(trail.labels, (c, slot, start)), np.int32)
        level = where(label == cluster, level + trail.amounts[c, slot], level)
        entry = trail.earlier[c, slot, cluster]
    return maximum(level, MIN_PHEROMONE)


@inline
def _evaporated(level: np.float32, kept: np.float32) -> np.float32 | int:
    return level * kept if level > _MIN_NORMAL else 0


@cpu_kernel(allocates=False)
def _deposit(
    first: int,
    last: int,
    trail: MedoidTrail,
    colonies: np.ndarray,
    labels: np.ndarray,
    medoids: np.ndarray,
    order: np.ndarray,
    deposits: np.ndarray,
) -> None:
    _, n_slots, k = trail.earlier.shape
    for c in range(first, last):
        colony = colonies[c]
        if colony.status == STOPPED:
            continue
        kept = np.float32(1) - colony.evaporation
        colony.initial_low = _evaporated(colony.initial_low, kept)
        colony.initial_high = _evaporated(colony.initial_high, kept)
        for slot in range(n_slots):
            trail.amounts[c, slot] = _evaporated(trail.amounts[c, slot], kept)
        for row in range(len(trail.given)):
            trail.given_shares[row] = _evaporated(trail.given_shares[row], kept)
        for rank in range(colony.n_elite):
            deposit = np.int64(colony.n_iter - 1) * colony.n_elite + rank
            slot, ant = deposit % n_slots, order[c, rank]
            trail.amounts[c, slot] = deposits[c, rank]
            for start in range(0, labels.shape[2], LANES):
                store(trail.labels, (c, slot, start), load(labels, (c, ant, start)))
            for j in range(colony.n_clusters):
                trail.earlier[c, slot, j] = trail.latest[c, medoids[c, ant, j]]
                trail.latest[c, medoids[c, ant, j]] = deposit * k + j


@cpu_kernel(allocates=False)
def _read_levels(
    first: int,
    last: int,
    trail: MedoidTrail,
    colonies: np.ndarray,
    medoids: np.ndarray,
    levels: np.ndarray,
) -> None:
    for task in range(first, last):
        c, j = divmod(task, medoids.shape[1])
        for start in range(0, levels.shape[2], LANES):
            store(levels, (c, j, start), medoid_level(trail, c, colonies[c], medoids[c, j], start))
