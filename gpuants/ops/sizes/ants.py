"""An ant's tries: move one centre to a site, and settle the clusters around both places."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.random import below, substream, uniform
from gpuants.ops.sizes.exchange import copy_into, least_places
from gpuants.ops.sizes.region import (
    MIN_GAIN,
    MIN_WEIGHT,
    Goal,
    Sites,
    Solution,
    distance,
    place_on,
    settle,
)

_MAX_STEPS = 40
_SITES_DRAWN = 8
_MIN_REGION, _MAX_REGION = 5, 24  # In clusters.
_MIN_PHEROMONE = 0.01
_SKETCH_PER_CLUSTER, _MIN_SKETCH_STRIDE = 40, 3
_SITE, _CENTRE, _SIZE, _ACCEPTANCE, _ROUNDING, _SKETCH = range(6)  # The streams of a try's draws.


class Walk(NamedTuple):
    """What a colony's ants share."""

    now: Solution
    best: Solution
    pheromone: np.ndarray  # (sites,): high where the last tries changed clusters for the better.
    alpha: float
    evaporation: float
    tolerance: float  # The mean rise in cost that an ant accepts, as a share of one cluster's cost.
    seed: np.uint64


@cpu_kernel
def make_tries(
    sites: Sites, walk: Walk, best_cost: float, first: int, last: int
) -> tuple[float, float]:
    """Make the tries with numbers in range(first, last). Return the costs of `now` and `best`."""
    now, best = walk.now, walk.best
    k, costs, place = len(now.centres), np.empty(len(now.labels)), np.empty(now.centres.shape[1])
    for site in range(len(costs)):
        costs[site] = _cost_of(sites, now, site, place)
    cost = costs.sum()
    for number in range(first, last):
        key = substream(walk.seed, number)
        site = _draw_site(sites, walk, costs, substream(key, _SITE))
        if site < 0:
            continue
        place_on(sites, site, place)
        clusters = _draw_clusters(sites, now, now.labels[site], place, key)
        members, part = _part_of(now, clusters)
        # A sketch flatters any solution, so the try's is compared with one of the present clusters.
        unmoved = Solution(part.labels, part.centres.copy(), part.prices.copy())
        to_beat = sketch(sites, members, unmoved, np.inf, substream(key, _SKETCH))
        copy_into(part.centres[0], place)
        part.prices[0] = now.prices[now.labels[site]]
        old = 0.0
        for member in members:
            old += costs[member]
        allowed = old - np.log(1 - uniform(key, _ACCEPTANCE)) * walk.tolerance * cost / k
        goal = Goal(allowed, _MAX_STEPS, 1, uniform(key, _ROUNDING) < 0.5, 1.0)
        new = np.inf
        if to_beat < 0 or sketch(sites, members, part, to_beat, substream(key, _SKETCH)) < to_beat:
            new = settle(sites, members, part, goal, substream(key, _ROUNDING))
        _mark(walk, now.labels[site], members, clusters, part, new < old * (1 - MIN_GAIN))
        if new >= allowed:
            continue
        for own, cluster in enumerate(clusters):
            copy_into(now.centres[cluster], part.centres[own])
            now.prices[cluster] = part.prices[own]
        for row, member in enumerate(members):
            now.labels[member] = clusters[part.labels[row]]
            costs[member] = _cost_of(sites, now, member, place)
        cost = costs.sum()
        if cost < best_cost * (1 - MIN_GAIN):
            best_cost = cost
            copy_into(best.labels, now.labels)
            copy_into(best.prices, now.prices)
            for cluster in range(k):
                copy_into(best.centres[cluster], now.centres[cluster])
    return cost, best_cost


@inline
def _cost_of(sites: Sites, now: Solution, site: int, scratch: np.ndarray) -> float:
    place_on(sites, site, scratch)
    return sites.weights[site] * distance(sites, now.centres[now.labels[site]], scratch)


@cpu_kernel(is_internal=True, allocates=False)
def _draw_site(sites: Sites, walk: Walk, costs: np.ndarray, key: np.uint64) -> int:
    """One of a few random sites, by pheromone^alpha x cost, or -1 if none of them has a cost."""
    chosen, total = -1, 0.0
    for draw in range(_SITES_DRAWN):
        site = below(key, 2 * draw, len(costs))
        if costs[site] > 0 and sites.weights[site] > MIN_WEIGHT:
            odds = walk.pheromone[site] ** walk.alpha * costs[site]
            total += odds
            if uniform(key, 2 * draw + 1) * total <= odds:
                chosen = site
    return chosen


@cpu_kernel(is_internal=True)
def _draw_clusters(
    sites: Sites, now: Solution, home: int, place: np.ndarray, key: np.uint64
) -> np.ndarray:
    """The cluster whose centre moves to `place`, and then others near the way between the two."""
    k, power = len(now.centres), 1.0 if len(sites.table) else 0.5
    to_place, detours = np.empty(k), np.empty(k)
    for cluster in range(k):
        to_place[cluster] = distance(sites, now.centres[cluster], place) ** power
    # The centre is one of the nearest few, or of the nearest many, so near ones move more often.
    near = least_places(to_place, int((k + 1) ** np.sqrt(uniform(key, _CENTRE))))
    moved = near[below(substream(key, _CENTRE), 0, len(near))]
    for cluster in range(k):
        to_centre = distance(sites, now.centres[cluster], now.centres[moved]) ** power
        detours[cluster] = to_place[cluster] + to_centre + min(to_place[cluster], to_centre)
    detours[moved] = detours[home] = -1
    size = int(_MIN_REGION * (_MAX_REGION / _MIN_REGION) ** uniform(key, _SIZE))
    clusters = least_places(detours, size)
    for own in range(len(clusters)):
        if clusters[own] == moved:
            clusters[own], clusters[0] = clusters[0], moved
    return clusters


@cpu_kernel(is_internal=True)
def _part_of(whole: Solution, clusters: np.ndarray) -> tuple[np.ndarray, Solution]:
    """The sites of some clusters, and a solution of those alone."""
    (k, d), n = whole.centres.shape, len(whole.labels)
    numbers = np.full(k, -1, np.int32)
    centres, prices = np.empty((len(clusters), d)), np.empty(len(clusters))
    for own, cluster in enumerate(clusters):
        numbers[cluster], prices[own] = own, whole.prices[cluster]
        copy_into(centres[own], whole.centres[cluster])
    members, labels, size = np.empty(n, np.int32), np.empty(n, np.int32), 0
    for site in range(n):
        members[size], labels[size] = site, numbers[whole.labels[site]]
        size += 1 if labels[size] >= 0 else 0
    return members[:size], Solution(labels[:size], centres, prices)


@cpu_kernel
def sketch(
    sites: Sites, members: np.ndarray, part: Solution, to_beat: float, key: np.uint64
) -> float:
    """Settle large means on a few of their sites, and return their cost. For others, return -1.

    It changes the centres and prices but no labels, and leaves `settle` little to do.
    """
    stride = len(members) // (_SKETCH_PER_CLUSTER * len(part.centres))
    if stride < _MIN_SKETCH_STRIDE or len(sites.table):
        return -1.0
    size, load, whole_load = len(members) // stride, 0.0, 0.0
    few, labels = np.empty(size, np.int32), np.empty(size, np.int32)
    for row in range(size):
        taken = row * stride + below(key, row, stride)
        few[row], labels[row] = members[taken], part.labels[taken]
        load += sites.demand[few[row]]
    if load == 0:
        return -1.0
    for member in members:
        whole_load += sites.demand[member]
    goal = Goal(to_beat, _MAX_STEPS, 1, False, load / whole_load)
    return settle(sites, few, Solution(labels, part.centres, part.prices), goal, key)


@cpu_kernel(is_internal=True, allocates=False)
def _mark(
    walk: Walk, home: int, members: np.ndarray, clusters: np.ndarray, part: Solution, is_gain: bool
) -> None:
    """Renew the trail of the sites that a gain has moved, and fade that of the cluster tried."""
    for row, member in enumerate(members):
        if is_gain and clusters[part.labels[row]] != walk.now.labels[member]:
            walk.pheromone[member] = 1
        elif walk.now.labels[member] == home:
            walk.pheromone[member] += walk.evaporation * (_MIN_PHEROMONE - walk.pheromone[member])
