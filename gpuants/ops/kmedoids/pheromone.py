"""AntKMedoids' pheromone, which draws ants to objects that other ants hold, and its stall test."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import cpu_kernel
from gpuants.backend.parallel import parallel_for
from gpuants.ops.core.colonies import STOPPED
from gpuants.ops.kmedoids.ants import MIN_SAVING

# Of the mean level: what every object has besides, so that unmarked ones are still tried.
BASE_LEVEL = 0.3
# Within these, a weight times a gain neither vanishes nor overflows.
MIN_SELECTION_WEIGHT, MAX_SELECTION_WEIGHT = 1e-200, 1e200
_THREADS = 128
_NANOSECONDS_PER_LEVEL = 3

STALL = np.dtype(
    [
        ("tolerance", np.float64),  # The share of the cost that counts as progress.
        ("milestone", np.float64),  # The cost at the latest progress,
        ("n_stalled", np.int32),  # and the iterations since.
        ("patience", np.int32),  # So many of those stop the colony,
        ("patience_if_agreed", np.int32),  # or so many if all ants have the best cost,
        ("patience_if_easy", np.int32),  # or so many if the first iteration also found it.
    ],
    align=True,
)


class Trail(NamedTuple):
    levels: Array  # (colonies, objects) float64: the fading share of ants with a medoid there.
    selection_weights: Array  # (colonies, objects) float64: the level to the power of alpha.


def make_trail(device: Device, n_colonies: int, n_objects: int) -> Trail:
    return Trail(device.xp.zeros((n_colonies, n_objects)), device.xp.ones((n_colonies, n_objects)))


class Patience(NamedTuple):
    """The iterations without progress that stop a colony; see STALL."""

    usual: int
    if_agreed: int
    if_easy: int


def make_stalls(device: Device, rules: list[tuple[float, Patience]]) -> Array:
    """STALL records from each colony's tolerance and patience."""
    records = np.array([(tol, np.inf, 0, *patience) for tol, patience in rules], STALL)
    return device.upload_records(records)


def plan_stall_test(device: Device, colonies: Array, costs: Array, stalls: Array) -> Step:
    """Stop the colonies that make no progress. `costs` is (colonies, ants)."""
    args = colonies, costs, stalls
    if not device.is_gpu:
        return parallel_for(_test_stalls, len(costs), costs.size, args)
    return device.bind("kmedoids/pheromone", "test_stalls", len(costs), 1, (costs.shape[1], *args))


def plan_deposits(device: Device, colonies: Array, medoids: Array, trail: Trail) -> Step:
    """Evaporate, and let each ant mark its `medoids`, which are (colonies, ants, k)."""
    args = colonies, medoids, trail.levels
    if not device.is_gpu:
        return parallel_for(_deposit, len(colonies), trail.levels.size, args)
    sizes = *medoids.shape[1:], trail.levels.shape[1]
    return device.bind("kmedoids/pheromone", "deposit", len(colonies), _THREADS, (*sizes, *args))


def plan_selection_weights(device: Device, colonies: Array, trail: Trail) -> Step:
    """Work out the selection weights from the levels."""
    if not device.is_gpu:
        nanoseconds = _NANOSECONDS_PER_LEVEL * trail.levels.size
        return parallel_for(_weigh, len(colonies), nanoseconds, (colonies, *trail))
    args = trail.levels.shape[1], colonies, *trail
    return device.bind("kmedoids/pheromone", "weigh", len(colonies), _THREADS, args)


@cpu_kernel(allocates=False)
def _test_stalls(
    first: int, last: int, colonies: np.ndarray, costs: np.ndarray, stalls: np.ndarray
) -> None:
    for c in range(first, last):
        colony, stall = colonies[c], stalls[c]
        if colony.status == STOPPED:
            continue
        if colony.best_cost < stall.milestone * (1 - stall.tolerance):
            stall.milestone, stall.n_stalled = colony.best_cost, 0
        else:
            stall.n_stalled += 1
        is_easy = stall.n_stalled + 1 >= colony.n_iter
        patience = stall.patience_if_easy if is_easy else stall.patience_if_agreed
        for cost in costs[c]:
            if cost > colony.best_cost * (1 + MIN_SAVING):
                patience = stall.patience
        if stall.n_stalled >= patience or colony.best_cost == 0:
            colony.status = STOPPED


@cpu_kernel(allocates=False)
def _deposit(
    first: int, last: int, colonies: np.ndarray, medoids: np.ndarray, levels: np.ndarray
) -> None:
    n_ants = medoids.shape[1]
    for c in range(first, last):
        colony = colonies[c]
        if colony.status == STOPPED:
            continue
        evaporation = np.float64(colony.evaporation)
        for item in range(levels.shape[1]):
            levels[c, item] *= 1 - evaporation
        for ant in range(n_ants):
            for medoid in medoids[c, ant, : colony.n_clusters]:
                if medoid >= 0:
                    levels[c, medoid] += evaporation / n_ants


@cpu_kernel(allocates=False)
def _weigh(
    first: int, last: int, colonies: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> None:
    n = levels.shape[1]
    for c in range(first, last):
        if colonies[c].status == STOPPED:
            continue
        alpha, base = np.float64(colonies[c].alpha), BASE_LEVEL * colonies[c].n_clusters / n
        for item in range(n):
            share = (levels[c, item] + base) / (1 + base)
            weight = share if alpha == 1 else max(share**alpha, MIN_SELECTION_WEIGHT)
            weights[c, item] = min(weight, MAX_SELECTION_WEIGHT)
