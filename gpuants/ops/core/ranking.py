"""Closing an iteration: ranking the ants, keeping the best so far, and stopping colonies."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.ops.core.colonies import FINISHING, INCOMPLETE, RUNNING, STOPPED
from gpuants.ops.distances.space import padded

# With a relative deposit, an ant as good as the best so far lays this much.
RELATIVE_DEPOSIT = 0.01
MAX_DEPOSIT = 1e24  # So that float32 trails survive a long run without evaporation.
COST_FLOOR = 1e-12  # Added to costs before they are divided.
HISTORY_RING = 1024  # The host must read the history at least once in so many iterations.
MAX_THREADS = 1024
_MIN_THREADS = 128
_MAX_ANTS_TO_COUNT = 256  # With more, a heap sort beats counting the cheaper ants.
_NANOSECONDS_PER_ANT = 20


class Ranking(NamedTuple):
    order: Array  # (colonies, ants) int32: the ants, cheapest first; ties go to the lower number.
    deposits: Array  # (colonies, ants) float32: what the ant of each rank lays.
    history: Array  # (colonies, at most HISTORY_RING) float64: a ring of the best costs.


class _Kept(NamedTuple):
    """What is copied from the best ant, as int32 words."""

    solutions: Array  # (colonies, ants, words)
    best_solutions: Array  # (colonies, words)
    extras: Array
    best_extras: Array


def make_ranking(device: Device, n_colonies: int, n_ants: int, max_iter: int) -> Ranking:
    xp = device.xp
    return Ranking(
        xp.zeros((n_colonies, n_ants), np.int32),
        xp.zeros((n_colonies, n_ants), np.float32),
        xp.zeros((n_colonies, min(max_iter, HISTORY_RING))),
    )


def plan_order(device: Device, colonies: Array, costs: Array, order: Array) -> Step:
    """Only sort the ants by cost."""
    if device.is_gpu:
        args = colonies, costs.shape[1], costs, order
        return device.bind("core/ranking", "order_ants", len(costs), _threads(costs), args)
    return parallel_for(
        _order_ants, len(costs), _NANOSECONDS_PER_ANT * costs.size, (colonies, costs, order)
    )


def plan_ranking(
    device: Device,
    colonies: Array,
    costs: Array,
    ranking: Ranking,
    kept: list[tuple[Array, Array]],
    inverse_unit: float | None = None,
) -> Step:
    """Rank the ants by their float64 `costs`, and count the iteration.

    `kept` has one or two pairs (of each ant, of the best so far), shaped (colonies, ants, m) and
    (colonies, m), with rows of a multiple of 4 bytes. A deposit is in proportion to
    |best| / (|best| + cost - best), which for positive costs is best / cost. If `inverse_unit` is
    given, it is 1 / (cost x `inverse_unit`) instead.
    """
    words = [array.view(np.int32) for pair in kept for array in pair]
    if len(kept) == 1:
        words += [
            device.xp.zeros(shape, np.int32) for shape in ((*costs.shape, 0), (len(costs), 0))
        ]
    unit = float(inverse_unit or 0)
    if device.is_gpu:
        sizes = costs.shape[1], ranking.history.shape[1], words[1].shape[1], words[3].shape[1]
        args = colonies, *sizes, unit, costs, *ranking, *words
        return device.bind("core/ranking", "rank_ants", len(costs), _threads(costs), args)
    args = colonies, unit, costs, ranking, _Kept(*words)
    return parallel_for(_rank_ants, len(costs), _NANOSECONDS_PER_ANT * costs.size, args)


def _threads(costs: Array) -> int:
    """A block's threads: one for each ant where possible, since each counts all the others."""
    return min(MAX_THREADS, max(_MIN_THREADS, padded(costs.shape[1])))


@inline
def _sort(costs: np.ndarray, order: np.ndarray) -> None:
    if len(costs) > _MAX_ANTS_TO_COUNT:
        _heap_sort(costs, order)
        return
    for ant in range(len(costs)):  # Counting has no branches to mispredict.
        rank = 0
        for other in range(len(costs)):
            rank += _precedes(costs, other, ant)
        order[rank] = ant


@inline
def _precedes(costs: np.ndarray, one: int, other: int) -> bool:
    return (costs[one] < costs[other]) | ((costs[one] == costs[other]) & (one < other))


@inline
def _heap_sort(costs: np.ndarray, order: np.ndarray) -> None:
    """numba's own stable sort would add a second to the first fit."""
    n = len(costs)
    for ant in range(n):
        order[ant] = ant
    for step in range(n + n // 2 - 1, 0, -1):  # Steps from n up build the heap; the rest empty it.
        parent, end = max(step - n, 0), min(step, n)
        if step < n:
            order[0], order[end] = order[end], order[0]
        sinking = order[parent]
        while 2 * parent + 1 < end:
            left, right = 2 * parent + 1, min(2 * parent + 2, end - 1)
            child = right if _precedes(costs, order[left], order[right]) else left
            if _precedes(costs, order[child], sinking):
                break
            order[parent] = order[child]
            parent = child
        order[parent] = sinking


@cpu_kernel(allocates=False)
def _order_ants(
    first: int, last: int, colonies: np.ndarray, costs: np.ndarray, order: np.ndarray
) -> None:
    for c in range(first, last):
        if colonies[c].status == RUNNING:
            _sort(costs[c], order[c])


@cpu_kernel(allocates=False)
def _rank_ants(
    first: int,
    last: int,
    colonies: np.ndarray,
    inverse_unit: float,
    costs: np.ndarray,
    ranking: Ranking,
    kept: _Kept,
) -> None:
    order, deposits, history = ranking
    solutions, best_solutions, extras, best_extras = kept
    for c in range(first, last):
        colony = colonies[c]
        if colony.status != RUNNING:
            colony.status = STOPPED
            continue
        _sort(costs[c], order[c])
        leader = order[c, 0]
        if costs[c, leader] < colony.best_cost:
            colony.best_cost = costs[c, leader]
            for i in range(solutions.shape[2]):
                best_solutions[c, i] = solutions[c, leader, i]
            for i in range(extras.shape[2]):
                best_extras[c, i] = extras[c, leader, i]
        shift = COST_FLOOR + max(0.0, -2 * colony.best_cost)  # Makes all costs positive.
        for rank in range(costs.shape[1]):
            cost = costs[c, order[c, rank]]
            if cost >= INCOMPLETE:
                deposits[c, rank] = 0
            elif inverse_unit:
                deposits[c, rank] = 1 / max(cost * inverse_unit, 1 / MAX_DEPOSIT)
            else:
                deposits[c, rank] = RELATIVE_DEPOSIT * (colony.best_cost + shift) / (cost + shift)
        history[c, colony.n_iter % history.shape[1]] = colony.best_cost
        colony.n_iter += 1
        if colony.n_iter >= colony.max_iter or colony.best_cost <= colony.target_cost:
            colony.status = FINISHING
