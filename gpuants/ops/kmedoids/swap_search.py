"""One iteration of AntKMedoids' ants: relocate a few medoids, then repair the set by swaps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import below, substream, uniform
from gpuants.backend.simd import (
    LANES,
    Lanes,
    cast,
    full,
    lane_sum,
    load,
    mask_bits,
    maximum,
    minimum,
    store,
    trailing_zeros,
)
from gpuants.ops.core.colonies import CENTRES, RUNNING, ant_key
from gpuants.ops.core.roulette import draw
from gpuants.ops.distances.square_tables import TABLE_CEILING
from gpuants.ops.kmedoids.ants import (
    MAX_RELOCATIONS,
    MAX_TRIES,
    MEDOIDS_PER_TRY,
    MIN_SAVING,
    REMOVAL_SOFTENING,
    MedoidAnts,
    MedoidProblem,
    ant_bytes,
    tries_per_iteration,
)
from gpuants.ops.kmedoids.swap_rounds import plan_rounds, round_bytes

_SPARE_WORDS = 32  # Two cache lines, so that cores do not write to the same one.


class _Scratch(NamedTuple):
    """The twin's working space, with a leading axis of ants."""

    stale: np.ndarray  # (blocks,) uint32: a bit for each object whose medoids may have changed.
    starts: np.ndarray  # (blocks,) uint32: the columns that an object's prices reach.
    targets: np.ndarray  # (MAX_RELOCATIONS,) int64: the objects that a try adds.


def nanoseconds_per_pair(n_tries: int) -> float:
    """Measured on one core: an ant's iteration, over the square of the number of objects."""
    return min(2 + n_tries / 4, 6)


def search_bytes(device: Device, n_objects: int, n_ants: int, k: int) -> int:
    """One colony's ants, and each object's float32 weight, pheromone and selection weight."""
    scratch = round_bytes(n_objects) if device.is_gpu else 0
    return n_ants * (ant_bytes(n_objects, k) + scratch) + (4 + 8 + 8) * n_objects


def plan_swap_search(
    device: Device, problem: MedoidProblem, colonies: Array, ants: MedoidAnts
) -> Callable[[], None]:
    """A colony's first iteration seeds each ant by distance, and repairs that.

    The number of swaps is not known beforehand, so this waits for the device and is no Step.
    """
    if device.is_gpu:
        return plan_rounds(device, problem, colonies, ants)
    n_tasks, k = ants.medoids.shape
    nanoseconds = nanoseconds_per_pair(tries_per_iteration(k)) * n_tasks * problem.table.size
    blocks = n_tasks, len(problem.table) // LANES + _SPARE_WORDS
    targets = np.empty((n_tasks, MAX_RELOCATIONS), np.int64)
    scratch = _Scratch(np.empty(blocks, np.uint32), np.empty(blocks, np.uint32), targets)
    return parallel_for(_search, n_tasks, nanoseconds, (problem, colonies, ants, scratch))


@cpu_kernel(allocates=False)
def _search(
    first_ant: int,
    last_ant: int,
    problem: MedoidProblem,
    colonies: np.ndarray,
    ants: MedoidAnts,
    scratch: _Scratch,
) -> None:
    n_ants = len(ants.cost) // len(colonies)
    for ant in range(first_ant, last_ant):
        colony, weights = colonies[ant // n_ants], problem.weights[ant // n_ants]
        if colony.status != RUNNING:
            continue
        k, iteration = int(np.int64(colony.n_clusters)), colony.n_iter
        medoids, trial = ants.medoids[ant], ants.trial[ant]
        for attempt in range(min(ceil_div(k, MEDOIDS_PER_TRY), MAX_TRIES) if iteration else 1):
            key = substream(ant_key(colony, CENTRES, ant % n_ants), attempt)
            if iteration:
                selection = problem.selection_weights[ant // n_ants]
                _relocate(ants, ant, k, weights, selection, key, scratch.targets[ant])
            elif not _seed(ants, ant, k, weights, problem.table, key):
                break
            # Repair first without the removed objects, or it would mostly undo the move.
            has_tabu, previous = iteration > 0, np.inf
            while True:
                cost = _update_cache(ants, ant, k, weights, problem, scratch)
                cluster, onto = _best_swap(ants, ant, k, weights, cost)
                if onto >= 0 and cost < previous:  # Rounding can promise a saving in a tie.
                    trial[cluster], previous = onto, cost
                elif has_tabu:
                    for at in range(0, len(weights), LANES):
                        store(ants.tabu, (ant, at), full(0, np.uint8))
                    has_tabu, previous = False, np.inf
                else:
                    break
            if iteration == 0 or cost <= ants.cost[ant]:  # Equal costs drift across plateaus.
                ants.cost[ant] = cost
                _copy(trial, medoids, k)
            else:
                _copy(medoids, trial, k)
                _update_cache(ants, ant, k, weights, problem, scratch)


@inline
def _copy(source: np.ndarray, target: np.ndarray, k: int) -> None:
    for cluster in range(k):
        target[cluster] = source[cluster]


@inline
def _seed(
    ants: MedoidAnts, ant: int, k: int, weights: np.ndarray, table: np.ndarray, key: np.uint64
) -> bool:
    """Draw each medoid by weighted distance from those before. False if objects run out."""
    odds, n = ants.odds[ant], len(weights)
    for item in range(n):
        odds[item] = weights[item] * TABLE_CEILING
    for cluster in range(k):
        medoid = draw(odds, n, uniform(key, cluster))
        if medoid < 0:
            return False
        ants.medoids[ant, cluster] = ants.trial[ant, cluster] = medoid
        for item in range(n):
            odds[item] = min(odds[item], np.float64(weights[item]) * table[medoid, item])
    total = 0.0
    for item in range(n):
        total += odds[item]
    ants.cap[ant] = 2 * total  # No solution that reaches this is ever kept.
    return True


@inline(allocates=True)
def _relocate(
    ants: MedoidAnts,
    ant: int,
    k: int,
    weights: np.ndarray,
    selection: np.ndarray,
    key: np.uint64,
    targets: np.ndarray,
) -> None:
    """Add objects drawn by pheromone x gain, and remove medoids that those can stand in for."""
    odds, gain, trial, n = ants.odds[ant], ants.gain[ant], ants.trial[ant], len(weights)
    for item in range(n):
        odds[item] = selection[item] * max(gain[item], 0.0) if weights[item] > 0 else 0.0
    for cluster in range(k):
        odds[trial[cluster]] = 0.0
    n_moves = 1 + below(key, 0, min(MAX_RELOCATIONS, k))
    for move in range(n_moves):
        targets[move] = draw(odds, n, uniform(key, 1 + 2 * move))
        if targets[move] >= 0:
            odds[targets[move]] = 0.0
    for move in range(n_moves):
        onto = targets[move]
        if onto < 0:
            break
        for cluster in range(k):
            loss = ants.removal[ant, cluster] - ants.correction[ant, cluster, onto]
            rise = max(loss - gain[onto], 0.0) * k / ants.cost[ant]
            odds[cluster] = 1 / ((rise + REMOVAL_SOFTENING) * (rise + REMOVAL_SOFTENING))
        cluster = draw(odds, k, uniform(key, 2 + 2 * move))
        if cluster >= 0:
            ants.tabu[ant, trial[cluster]] = 1
            trial[cluster] = onto


@cpu_kernel(allocates=False, is_internal=True)
def _update_cache(
    ants: MedoidAnts,
    ant: int,
    k: int,
    weights: np.ndarray,
    problem: MedoidProblem,
    scratch: _Scratch,
) -> float:
    """Bring the prices from the cached medoids to the trial ones, and return their cost."""
    table, block_minima = problem.table, problem.block_minima
    trial, cached, touched = ants.trial[ant], ants.cached[ant], ants.touched[ant]
    nearest, first, second = ants.nearest[ant], ants.first[ant], ants.second[ant]
    gain, removal, correction = ants.gain[ant], ants.removal[ant], ants.correction[ant]
    stale, starts, n = scratch.stale[ant], scratch.starts[ant], len(weights)
    for block in range(n // LANES):
        stale[block] = mask_bits(load(weights, block * LANES) > 0) if cached[0] < 0 else 0
    for cluster in range(k):
        touched[cluster] = 0
        if cached[cluster] >= 0 and cached[cluster] != trial[cluster]:
            for at in range(0, n, LANES):
                moved = minimum(
                    load(table, (cached[cluster], at)), load(table, (trial[cluster], at))
                )
                stale[at // LANES] |= mask_bits(
                    (moved <= load(second, at)) & (load(weights, at) > 0)
                )
        cached[cluster] = trial[cluster]
    word = 0
    while word < n // LANES:
        if not stale[word]:
            word += 1
            continue
        item = word * LANES + np.int64(trailing_zeros(stale[word]))
        stale[word] &= stale[word] - np.uint32(1)
        weight, own, was = np.float64(weights[item]), 0, nearest[item]
        near = far = np.float32(min(ants.cap[ant] / weight, TABLE_CEILING))
        for cluster in range(k):
            distance = table[np.uint32(trial[cluster]), np.uint64(item)]  # These rows stay cached.
            own = cluster if distance < near else own
            near, far = min(near, distance), min(far, max(near, distance))
        old = np.float64(first[item]), np.float64(second[item])
        new = np.float64(near), np.float64(far)
        if own == was and near == first[item] and far == second[item]:
            continue
        nearest[item], first[item], second[item] = own, near, far
        was = max(was, 0)  # A new ant's distances are 0, so nothing is taken out.
        touched[was] = touched[own] = 1
        removal[was] -= weight * (old[1] - old[0])
        removal[own] += weight * (new[1] - new[0])
        reach = np.float32(max(old[1], new[1]))
        n_near = 0
        for block in range(n // LANES):
            starts[n_near] = block * LANES
            n_near += block_minima[item, block] < reach
        # A prefetch: this bare pass overlaps its cache misses. The store keeps it compiled.
        fetched = np.float32(0)
        for start in starts[:n_near]:
            fetched += table[item, start] + table[item, start + LANES // 2]
        ants.odds[ant, 0] = fetched
        for start in starts[:n_near]:
            at = int(np.int64(start))
            distances = cast(load(table, (item, at)), np.float64)
            change = _correction(distances, new)
            if own == was:
                change -= _correction(distances, old)
            else:
                _add(correction[was], at, _correction(distances, old) * -weight)
            _add(correction[own], at, change * weight)
            if new[0] != old[0]:
                change = maximum(new[0] - distances, 0.0) - maximum(old[0] - distances, 0.0)
                _add(gain, at, change * weight)
    least = ants.least_loss[ant]
    for cluster in range(k):
        if touched[cluster]:
            for at in range(0, n, LANES):
                losses = removal[cluster] - load(correction, (cluster, at))
                store(least, at, minimum(load(least, at), losses))
    costs = full(0, np.float64)
    for at in range(0, n, LANES):
        costs += cast(load(weights, at), np.float64) * cast(load(first, at), np.float64)
    return lane_sum(costs)


@inline
def _correction(distances: Lanes, two_nearest: tuple[float, float]) -> Lanes:
    near, far = two_nearest
    return maximum(far - maximum(distances, near), 0.0)


@inline
def _add(array: np.ndarray, index: int, values: Lanes) -> None:
    store(array, index, load(array, index) + values)


@inline
def _best_swap(
    ants: MedoidAnts, ant: int, k: int, weights: np.ndarray, cost: float
) -> tuple[int, int]:
    """The cluster and the object of the swap that saves most, or (-1, -1)."""
    gain, least, tabu = ants.gain[ant], ants.least_loss[ant], ants.tabu[ant]
    removal, correction = ants.removal[ant], ants.correction[ant]
    best_change, best_cluster, best_onto = -MIN_SAVING * cost, -1, -1
    for at in range(0, len(weights), LANES):
        if not mask_bits(load(least, at) - load(gain, at) < best_change):
            continue
        is_tight = False
        for onto in range(at, at + LANES):
            if least[onto] - gain[onto] >= best_change or weights[onto] == 0 or tabu[onto]:
                continue
            if not is_tight:  # The bound lets this one through, so find the true least losses.
                lowest = removal[0] - load(correction, (0, at))
                for cluster in range(1, k):
                    lowest = minimum(lowest, removal[cluster] - load(correction, (cluster, at)))
                store(least, at, lowest)
                is_tight = True
            if least[onto] - gain[onto] < best_change:
                best_change, best_onto = least[onto] - gain[onto], onto
    if best_onto >= 0:
        best_cluster = 0
        while removal[best_cluster] - correction[best_cluster, best_onto] > least[best_onto]:
            best_cluster += 1
    return best_cluster, best_onto
