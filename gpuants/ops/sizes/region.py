"""Settling some clusters: assign their rows within the bounds, move their centres, and repeat.

Means and medoids differ only in `distance`, `_measure` and `_recentre`. A medoid is stored as a
centre whose one coordinate is its site's number.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.random import substream
from gpuants.ops.sizes.exchange import copy_into, exchange, fix_large_rows, least_places
from gpuants.ops.sizes.flow import Transport, solve_flow

MIN_WEIGHT = 1e-12  # Of the largest. A row of weight 0 has it, and so still prefers near centres.
MIN_GAIN = 1e-10  # Of the cost.
_MIN_WIDE_FEATURES = 24  # From here a row at a time is measured, since it fills the vector units.
_MEDOID_CANDIDATES = 32  # The members nearest to the old medoid.
_HOPELESS_STEPS = 3.0  # Give up when so many steps like the last would not reach the goal.


class Sites(NamedTuple):
    """The rows that the ants search. Means have `points`, and medoids have a `table`."""

    points: np.ndarray  # (sites, d), or (sites, 0).
    table: np.ndarray  # (sites or more, sites or more) float32, or (0, 0).
    weights: np.ndarray
    demand: np.ndarray
    units: np.ndarray  # As in Transport.
    lower: float
    upper: float
    needs_rounding: bool  # Whether the flow may split rows that must stay whole.
    is_spherical: bool  # Whether means are scaled to length 1.


class Solution(NamedTuple):
    labels: np.ndarray
    centres: np.ndarray
    prices: np.ndarray


class Goal(NamedTuple):
    cost: float  # A solution that costs this much is of no use.
    max_steps: int
    effort: int  # Of the exchanges.
    is_eager: bool  # Whether to round as soon as the flow costs less than the goal.
    share: float  # Of the clusters' load that the members have. Under 1, rows stay split.


@cpu_kernel(is_internal=True, allocates=False, fastmath={"reassoc", "contract"})
def distance(sites: Sites, centre: np.ndarray, other: np.ndarray) -> float:
    """Between two centres, or places for one. It is squared for means."""
    if len(sites.table):
        return sites.table[int(centre[0]), int(other[0])]
    total = 0.0
    for feature in range(len(centre)):
        total += (centre[feature] - other[feature]) ** 2
    return total


@inline
def place_on(sites: Sites, site: int, centre: np.ndarray) -> None:
    for feature in range(len(centre)):
        centre[feature] = site if len(sites.table) else sites.points[site, feature]


class _Region(NamedTuple):
    members: np.ndarray  # Its sites, ascending.
    columns: np.ndarray  # (d, members): their coordinates, or none of wide rows.
    rates: np.ndarray  # Their weight for a unit of demand.
    problem: Transport
    has_moved: np.ndarray  # (k,): whether a centre's costs are out of date.


@cpu_kernel
def settle(sites: Sites, members: np.ndarray, found: Solution, goal: Goal, key: np.uint64) -> float:
    """Improve the clusters of `members` in place. Return their cost, or infinity if it gives up.

    The labels need not respect the bounds at first. Unless rows were rounded, they end as the best
    for the centres.
    """
    labels, centres, prices = found
    region = _gather(sites, members, len(centres), goal.share)
    is_split, cost, recentred = np.zeros(len(members), np.bool_), np.inf, labels.copy()
    for step in range(goal.max_steps):
        _measure(sites, region, centres)
        before, cost = cost, solve_flow(region.problem, prices, labels, is_split)
        gain = before - cost
        if cost == np.inf or cost - _HOPELESS_STEPS * max(gain, 0.0) > goal.cost:
            return np.inf
        is_ready = sites.needs_rounding and goal.is_eager and cost < goal.cost
        if is_ready or gain <= MIN_GAIN * cost or step == goal.max_steps - 1:
            break
        if not _recentre(sites, region, labels, recentred, step == 0, centres):
            break
    if not sites.needs_rounding or goal.share < 1:
        return cost
    best, best_labels = np.inf, labels.copy()
    for step in range(goal.max_steps):
        if cost >= min(best, goal.cost) * (1 - MIN_GAIN):  # No whole assignment beats the flow.
            break
        fix_large_rows(region.problem, prices, labels, is_split)
        if exchange(region.problem, prices, labels, goal.effort, substream(key, step)) >= best:
            break
        copy_into(best_labels, labels)
        has_moved = _recentre(sites, region, labels, recentred, np.bool_(True), centres)
        _measure(sites, region, centres)
        best = 0.0
        for row in range(len(members)):
            best += region.problem.units[row] * region.problem.costs[labels[row], row]
        if not has_moved:
            break
        cost = solve_flow(region.problem, prices, labels, is_split)
    copy_into(labels, best_labels)
    return best


@cpu_kernel(is_internal=True)
def _gather(sites: Sites, members: np.ndarray, k: int, share: float) -> _Region:
    n, d = len(members), sites.points.shape[1]
    d = 0 if d >= _MIN_WIDE_FEATURES else d
    columns, rates, demand, units = np.empty((d, n)), np.empty(n), np.empty(n), np.empty(n)
    for row, site in enumerate(members):
        demand[row], units[row] = sites.demand[site], sites.units[site]
        rates[row] = sites.weights[site] / units[row]
        for feature in range(d):
            columns[feature, row] = sites.points[site, feature]
    lower, upper = share * sites.lower, share * sites.upper
    if share < 1 and sites.needs_rounding:  # A sample's loads are off by about one row.
        leeway = demand.sum() / n
        lower, upper = max(lower - leeway, 0.0), upper + leeway
    elif share < 1:
        lower, upper = np.floor(lower), np.ceil(upper)
    problem = Transport(np.empty((k, n)), demand, units, np.full(k, lower), np.full(k, upper))
    return _Region(members, columns, rates, problem, np.full(k, True))


@cpu_kernel(is_internal=True, allocates=False, fastmath={"contract"})
def _measure(sites: Sites, region: _Region, centres: np.ndarray) -> None:
    """Bring the costs of the centres that moved up to date."""
    members, rates, costs = region.members, region.rates, region.problem.costs
    k, n = costs.shape
    if sites.points.shape[1] >= _MIN_WIDE_FEATURES:
        for row in range(n):
            point = sites.points[members[row]]
            for cluster in range(k):
                if region.has_moved[cluster]:
                    costs[cluster, row] = rates[row] * distance(sites, centres[cluster], point)
        return
    for cluster in range(k):
        column, centre = costs[cluster], centres[cluster]
        if len(sites.table):
            distances = sites.table[int(centre[0])]
            for row in range(n):
                column[row] = rates[row] * distances[np.uint32(members[row])]
        elif region.has_moved[cluster]:
            for row in range(n):
                column[row] = 0
            for feature in range(len(centre)):
                values, middle = region.columns[feature], centre[feature]
                for row in range(n):
                    column[row] += (values[row] - middle) * (values[row] - middle)
            for row in range(n):
                column[row] *= rates[row]
    if len(sites.table):  # A medoid stays in its own cluster.
        for own in range(k):
            row, end = 0, n
            while row < end:  # A binary search.
                half = (row + end) // 2
                row, end = (half + 1, end) if members[half] < centres[own, 0] else (row, half)
            for cluster in range(k):
                costs[cluster, row] = 0 if cluster == own else np.inf


@cpu_kernel(is_internal=True)
def _recentre(
    sites: Sites,
    region: _Region,
    labels: np.ndarray,
    old_labels: np.ndarray,
    moves_all: bool,
    centres: np.ndarray,
) -> bool:
    """Move the centres of the clusters that have changed, and say whether any did move."""
    (k, d), has_moved = centres.shape, region.has_moved
    for cluster in range(k):
        has_moved[cluster] = moves_all
    for row in range(len(labels)):
        if labels[row] != old_labels[row]:
            has_moved[labels[row]] = has_moved[old_labels[row]] = True
            old_labels[row] = labels[row]
    if len(sites.table):
        return _move_medoids(sites, region, labels, centres)
    sums, masses = np.zeros((k, d)), np.zeros(k)
    for row, site in enumerate(region.members):
        cluster = labels[row]
        if has_moved[cluster]:
            weight, point, total = sites.weights[site], sites.points[site], sums[cluster]
            masses[cluster] += weight
            for feature in range(d):
                total[feature] += weight * point[feature]
    any_moved = False
    for cluster in range(k):
        divisor = masses[cluster]
        if sites.is_spherical:
            divisor = np.sqrt(distance(sites, sums[cluster], np.zeros(d)))
        if divisor > 0:
            any_moved = True
            for feature in range(d):
                centres[cluster, feature] = sums[cluster, feature] / divisor
    return any_moved


@cpu_kernel(is_internal=True)
def _move_medoids(sites: Sites, region: _Region, labels: np.ndarray, centres: np.ndarray) -> bool:
    own, reach = np.empty(len(labels), np.uint32), np.empty(len(labels))
    any_moved = False
    for cluster in range(len(centres)):
        if not region.has_moved[cluster]:
            continue
        medoid, size, least = int(centres[cluster, 0]), 0, 0.0
        for row, site in enumerate(region.members):
            if labels[row] == cluster:
                own[size], reach[size] = site, sites.table[medoid, site]
                least += sites.weights[site] * reach[size]
                size += 1
        for place in least_places(reach[:size], _MEDOID_CANDIDATES):
            distances, total = sites.table[own[place]], 0.0
            for site in own[:size]:
                total += sites.weights[site] * distances[site]
            if total < least * (1 - MIN_GAIN) and sites.weights[own[place]] > MIN_WEIGHT:
                least, centres[cluster, 0], any_moved = total, own[place], True
    return any_moved
