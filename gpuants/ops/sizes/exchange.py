"""Assigning whole rows of unequal demand, which is NP-hard, starting from the flow's solution.

Large split rows are fixed first, so that small ones make up for them. A tabu search then shifts
and swaps rows under a penalty for broken bounds, which rises until they hold and falls while they
do. It only considers the moves that the flow's prices show to be cheap.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.random import below
from gpuants.ops.sizes.flow import Transport, solve_flow

LOAD_ROUNDING = 1e-10  # The share of the largest load by which rounding may pass a bound.
_LARGE_DEMAND = 2.0  # Times the mean.
_MAX_FIXING_ROUNDS = 8
_OPTIONS_PER_CLUSTER, _STEPS_PER_CLUSTER = 8, 8
_PATIENCE = 100  # Steps without a gain. It matters with many clusters.
_PENALTY_RISE, _PENALTY_FALL, _MAX_PENALTY = 1.25, 0.8, 1e100
_MIN_TENURE, _TENURE_SPREAD = 2, 5  # The steps for which a row that moved must stay.


class _Options(NamedTuple):
    """The places that rows may take."""

    rows: np.ndarray
    clusters: np.ndarray
    typical_rise: float  # In the priced cost, for a unit of demand.


@cpu_kernel
def fix_large_rows(
    problem: Transport, prices: np.ndarray, labels: np.ndarray, is_split: np.ndarray
) -> None:
    """Keep large split rows whole, and solve the flow again for the others."""
    k, n = problem.costs.shape
    demand, large = problem.demand, _LARGE_DEMAND * problem.demand.sum() / n
    costs, fixed_loads = problem.costs, np.zeros(k)
    for turn in range(_MAX_FIXING_ROUNDS):
        largest = 0.0
        for row in range(n):
            largest = max(largest, demand[row]) if is_split[row] else largest
        if largest <= large:
            return
        if turn == 0:
            costs = costs.copy()
        for row in range(n):
            if not is_split[row] or demand[row] < max(large, largest / 2):
                continue
            if fixed_loads[labels[row]] + demand[row] > problem.upper[labels[row]]:
                costs[labels[row], row] = np.inf
                continue
            fixed_loads[labels[row]] += demand[row]
            for cluster in range(k):
                costs[cluster, row] = costs[cluster, row] if cluster == labels[row] else np.inf
        narrowed = Transport(costs, demand, problem.units, problem.lower, problem.upper)
        new_prices, new_labels = prices.copy(), labels.copy()
        if solve_flow(narrowed, new_prices, new_labels, is_split) == np.inf:
            return
        copy_into(prices, new_prices)
        copy_into(labels, new_labels)


@cpu_kernel(is_internal=True, allocates=False)
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, which takes numba seconds to compile."""
    for place in range(len(source)):
        target[place] = source[place]


@cpu_kernel
def exchange(
    problem: Transport, prices: np.ndarray, labels: np.ndarray, effort: int, key: np.uint64
) -> float:
    """Return the least cost that it finds within the bounds, and set `labels`; or return infinity.

    Its work grows with the square of `effort`, or faster.
    """
    k, n = problem.costs.shape
    options = _cheap_options(problem, prices, labels, effort)
    now, loads, cost = labels.copy(), np.zeros(k), 0.0
    for row in range(n):
        loads[now[row]] += problem.demand[row]
        cost += problem.units[row] * problem.costs[now[row], row]
    penalties = np.full(k, options.typical_rise + (prices.max() - prices.min()) / 2)
    free_at, links = np.zeros(n, np.int32), np.empty(len(options.rows), np.int32)
    heads = np.full((k, k), -1, np.int32)
    best, rounding = np.inf, LOAD_ROUNDING * loads.max()
    last_step = 0
    for step in range(effort * _STEPS_PER_CLUSTER * k):
        if best < np.inf and step > last_step:
            break
        holds = True
        for cluster in range(k):
            if _breach(problem, cluster, loads[cluster]) > rounding:
                holds = False
                penalties[cluster] = min(penalties[cluster] * _PENALTY_RISE, _MAX_PENALTY)
        if holds:
            for cluster in range(k):
                penalties[cluster] *= _PENALTY_FALL
            if cost < best:
                best, last_step = cost, step + effort * _PATIENCE
                for row in options.rows:
                    labels[row] = now[row]
        for option in _best_move(
            problem, options, now, loads, penalties, (free_at, step), (heads, links)
        ):
            if option >= 0:
                row, end = options.rows[option], options.clusters[option]
                loads[now[row]] -= problem.demand[row]
                loads[end] += problem.demand[row]
                cost += _rise(problem, row, now[row], end)
                now[row] = end
                free_at[row] = step + _MIN_TENURE + below(key, step + row, _TENURE_SPREAD)
    return best


@inline
def _breach(problem: Transport, cluster: int, load: float) -> float:
    return max(load - problem.upper[cluster], problem.lower[cluster] - load, 0.0)


@inline
def _rise(problem: Transport, row: int, start: int, end: int) -> float:
    return problem.units[row] * (problem.costs[end, row] - problem.costs[start, row])


@cpu_kernel(is_internal=True)
def _cheap_options(
    problem: Transport, prices: np.ndarray, labels: np.ndarray, effort: int
) -> _Options:
    """The moves with the least rise in the priced cost, and the ways back."""
    k, n = problem.costs.shape
    rises, count = np.empty(k * n), effort * _OPTIONS_PER_CLUSTER * k
    for cluster in range(k):
        for row in range(n):
            own = labels[row]
            toll = problem.demand[row] * (prices[cluster] - prices[own])
            rise = _rise(problem, row, own, cluster) + toll
            rises[cluster * n + row] = np.inf if cluster == own or not problem.demand[row] else rise
    rows, clusters = np.empty(2 * count, np.int32), np.empty(2 * count, np.int32)
    has_way_back, size, summed_rise, summed_units = np.zeros(n, np.bool_), 0, 0.0, 0.0
    keys = rises if effort == 1 else _favour_every_cluster(rises, labels, count // (4 * k))
    for place in least_places(keys, count):
        if rises[place] == np.inf:
            continue
        row = place % n
        rows[size], clusters[size], size = row, place // n, size + 1
        summed_rise += abs(rises[place])
        summed_units += problem.units[row]
        if not has_way_back[row]:
            rows[size], clusters[size], size = row, labels[row], size + 1
            has_way_back[row] = True
    return _Options(
        rows[:size], clusters[:size], summed_rise / summed_units if summed_rise else 1.0
    )


@cpu_kernel(is_internal=True)
def _favour_every_cluster(rises: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Keys that put first the `count` cheapest moves into each cluster, and out of it.

    The cheapest of all crowd on a few dense borders, so a remote cluster could not mend its load.
    """
    n = len(labels)
    keys, exits, exit_rises = rises.copy(), np.zeros(n, np.int64), np.full(n, np.inf)
    for place in range(len(rises)):
        if rises[place] < exit_rises[place % n]:
            exits[place % n], exit_rises[place % n] = place, rises[place]
    own = np.empty(n)
    for cluster in range(len(rises) // n):
        for row in range(n):
            own[row] = exit_rises[row] if labels[row] == cluster else np.inf
        for row in least_places(own, count):
            if own[row] < np.inf:
                keys[exits[row]] = -np.inf
        for row in least_places(rises[cluster * n : (cluster + 1) * n], count):
            if rises[cluster * n + row] < np.inf:
                keys[cluster * n + row] = -np.inf
    return keys


@cpu_kernel(is_internal=True)
def least_places(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` least values, in no order. They are kept in a heap."""
    count = min(count, len(values))
    heap, keys = np.zeros(count, np.int64), np.full(count, np.inf)
    for place in range(len(values)):
        if values[place] < keys[0] or place < count:
            # The first values fill the heap from its end, and later ones replace its top.
            node = count - 1 - place if place < count else 0
            while 2 * node + 1 < count:
                child = 2 * node + 1
                if child + 1 < count and keys[child + 1] > keys[child]:
                    child += 1
                if keys[child] <= values[place]:
                    break
                heap[node], keys[node], node = heap[child], keys[child], child
            heap[node], keys[node] = place, values[place]
    return heap


@cpu_kernel(is_internal=True, allocates=False)
def _best_move(
    problem: Transport,
    options: _Options,
    labels: np.ndarray,
    loads: np.ndarray,
    penalties: np.ndarray,
    tabu: tuple[np.ndarray, int],
    lists: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int]:
    """The two options of the best swap, or the option of the best shift and -1."""
    (free_at, step), (heads, links) = tabu, lists  # The options so far from a cluster to another.
    least, move = np.inf, (-1, -1)
    for option in range(len(options.rows)):
        row, end = options.rows[option], options.clusters[option]
        start = labels[row]
        if start == end or free_at[row] > step:
            continue
        links[option], heads[start, end] = heads[start, end], option
        base = _rise(problem, row, start, end)
        base -= penalties[start] * _breach(problem, start, loads[start])
        base -= penalties[end] * _breach(problem, end, loads[end])
        partner, change, load = np.int64(-1), base, problem.demand[row]
        while True:
            if change < least:
                change += penalties[start] * _breach(problem, start, loads[start] - load)
                change += penalties[end] * _breach(problem, end, loads[end] + load)
                if change < least:
                    least, move = change, (option, int(partner))
            partner = heads[end, start] if partner < 0 else links[partner]
            if partner < 0:
                break
            other = options.rows[partner]
            change = base + _rise(problem, other, end, start)
            load = problem.demand[row] - problem.demand[other]
    for option in range(len(options.rows)):
        heads[labels[options.rows[option]], options.clusters[option]] = -1
    return move
