"""The rows that the ants search: all of them, or a sample with bounds to match."""

import math
from typing import NamedTuple

import numpy as np

from gpuants.engine.sizes.bounds import Bounds

_NO_DEMAND = 1e-30  # Of the largest. It stands for 0 as a divisor.
_EFFORTS = (2, 8, 32, 128)
_MAX_EFFORT_TIMES_K = 1024  # It keeps an exchange to about a second.


class Sample(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    bounds: Bounds
    cost_unit: float  # A cost of the sample, times this, estimates that of all rows.


def draw_sample(
    weights: np.ndarray,
    bounds: Bounds,
    size: int,
    cells: np.ndarray,
    generator: np.random.Generator,
) -> Sample:
    """About `size` rows, spread evenly over the cells. Great weight or demand is taken more."""
    n, demand = len(weights), bounds.demand
    shares = (1 / n + weights / weights.sum() + demand / demand.sum()) / 3
    is_even = np.ptp(shares) == 0
    # Rows whose chance would pass 1 leave the rest of it to the others.
    tops = np.sort(np.partition(shares, n - size)[n - size :])[::-1]
    scale = ((size - np.arange(size)) / (1 - np.cumsum(tops) + tops)).max()
    chances = np.minimum(scale * shares, 1)
    order = generator.permutation(n)
    order = order[np.argsort(cells[order].astype(np.min_scalar_type(cells.max())), kind="stable")]
    marks = np.floor(np.cumsum(chances[order]) + 0.5)
    rows = np.sort(order[np.diff(marks, prepend=0) > 0])
    if is_even:  # The demands stay 1, for which the flow is exact.
        share = len(rows) / n
        lower, upper = max(1, math.floor(bounds.lower * share)), math.ceil(bounds.upper * share)
        scaled = Bounds(demand[rows], lower, upper, lower, upper, bounds.unit)
        return Sample(rows, weights[rows], scaled, 1 / share)
    chances = chances[rows]
    demand = demand[rows] / chances
    share, leeway = demand.sum() / bounds.demand.sum(), float(np.median(demand))
    lower = max(0, bounds.lower * share - leeway)
    upper = max(bounds.upper * share + leeway, demand.max())
    scaled = Bounds(demand, lower, upper, 0.0, max(upper, demand.sum()), bounds.unit)
    return Sample(rows, weights[rows] / chances, scaled, 1.0)


def units_of(demand: np.ndarray) -> np.ndarray:
    """The demands as divisors, which turn a row's cost into a cost for each unit of load."""
    return np.maximum(demand, _NO_DEMAND * demand.max())


def efforts(k: int, bounds: Bounds) -> list[int]:
    """How hard to try, in turn, for a first assignment. Bounds that can widen get less."""
    can_widen = (bounds.lower, bounds.upper) != (bounds.lowest, bounds.highest)
    wanted = _EFFORTS[:2] if can_widen else _EFFORTS
    return sorted({max(1, min(effort, _MAX_EFFORT_TIMES_K // k)) for effort in wanted})
