"""Carrying the centres and prices that were found on a sample over to all the rows.

The device finds every row's cheapest cluster at the prices. The host solves the flow among the
rows near a border, and the device checks the others against the new prices.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.memory_checks import check_memory
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.members import rows_by_cluster
from gpuants.engine.sizes.bounds import Bounds
from gpuants.engine.sizes.centres import Centres
from gpuants.engine.sizes.sites import efforts, units_of
from gpuants.ops.sizes.exchange import exchange, fix_large_rows
from gpuants.ops.sizes.flow import Transport, solve_flow
from gpuants.ops.sizes.margins import find_margins
from gpuants.ops.sizes.region import Solution

_MAX_STEPS = 100
_BORDER_PER_ROOT = 4  # A cluster's first border has so many rows for the square root of its size.
_TIE = 1e-11  # Of the largest price.


class _Border(NamedTuple):
    rows: np.ndarray
    problem: Transport  # Its bounds are what the other rows leave.
    is_split: np.ndarray


class AllRows:
    """Assigns every row of a table within the bounds, from centres and the clusters' prices."""

    def __init__(self, batch: Batch, centres: Centres, bounds: Bounds, weights: np.ndarray) -> None:
        self._batch, self._centres, self._bounds, self._weights = batch, centres, bounds, weights
        self._units = units_of(bounds.demand)
        self._rates = weights / self._units

    def cheapest(self, centres: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """Labels that meet the bounds only as nearly as the prices are right."""
        labels = np.full(len(self._rates), -1, np.int32)
        self._margins(Solution(labels, centres, prices))
        return labels

    def settle(self, centres: np.ndarray, prices: np.ndarray) -> Solution:
        """Assign and move the centres until the gain is small, or a step would end too late."""
        batch, settings, cost = self._batch, self._batch.settings, np.inf
        for step in range(_MAX_STEPS):
            started, before = batch.seconds, cost
            found = Solution(np.full(len(self._rates), -1, np.int32), centres, prices)
            border = self._assign(found, self._bounds)
            cost = float(self._weights @ self._centres.costs(centres, found.labels))
            is_late = 2 * (batch.seconds - started) >= batch.seconds_left
            if before - cost <= settings.tol * cost or is_late or step == _MAX_STEPS - 1:
                break
            centres = self._centres.moved(centres, found.labels, self._weights)
            batch.progress(1 - 1 / (2 + step))
        found = self._round(found, border) if self._bounds.needs_rounding else found
        if is_late:  # Moving the centres is quick, and early on it gains much.
            return found._replace(centres=self._centres.moved(centres, found.labels, self._weights))
        return found

    def _round(self, found: Solution, border: _Border | None) -> Solution:
        """Give the rows that the flow split one cluster each, widening the bounds if need be."""
        for bounds in self._bounds.ever_wider():
            if bounds is not self._bounds:
                border = self._assign(found, bounds)
            if border is None:
                continue
            labels, prices = found.labels[border.rows], found.prices.copy()
            fix_large_rows(border.problem, prices, labels, border.is_split)
            for effort in efforts(len(prices), bounds):
                if exchange(border.problem, prices, labels, effort, self._batch.seeds[0]) < np.inf:
                    found.labels[border.rows] = labels
                    return found
        raise self._bounds.not_met(len(found.prices))

    def _assign(self, found: Solution, bounds: Bounds) -> _Border | None:
        """Set the best labels and their prices, or return None if the bounds cannot hold."""
        labels, (n, k) = found.labels, (len(found.labels), len(found.prices))
        margins, is_open = self._margins(found), np.zeros(n, bool)
        if (medoids := self._centres.medoids(found.centres)) is not None:
            is_open[medoids], labels[medoids] = True, np.arange(k)
        loads, counts = np.bincount(labels, bounds.demand, k), np.bincount(labels, minlength=k)
        misfits = np.abs(loads - loads.clip(bounds.lower, bounds.upper)) / bounds.demand.mean()
        quotas = _BORDER_PER_ROOT * np.sqrt(counts) + 2 * (misfits + misfits.mean()) + 1
        while True:
            clusters = rows_by_cluster(np.flatnonzero(~is_open), labels, k)
            for members, quota in zip(clusters, quotas.astype(int), strict=True):
                if quota < len(members):
                    members = members[np.argpartition(margins[members], quota)[:quota]]
                is_open[members] = True
            border = self._border(found, bounds, is_open)
            own, prices = labels[border.rows], found.prices.copy()
            problem = border.problem
            is_possible = (problem.upper >= 0).all()
            if is_possible and solve_flow(problem, prices, own, border.is_split) < np.inf:
                change = np.ptp(prices - found.prices)
                labels[border.rows], found.prices[:] = own, prices
                if margins[~is_open].min(initial=np.inf) >= change:
                    return border
                margins = self._margins(found)
                is_wrong = (margins < -_TIE * np.abs(prices).max()) & ~is_open
                if not is_wrong.any():
                    return border
                # A border that was too narrow distorts the prices, so not all of these need move.
                quotas = np.minimum(2 * quotas, quotas / 4 + np.bincount(labels, is_wrong, k)) + 1
            elif is_open.all():
                return None
            else:
                quotas *= 2

    def _margins(self, found: Solution) -> np.ndarray:
        """Label the rows that have no cluster, and return each row's lead over its next best."""
        device, margins, start = self._batch.device, np.empty(len(found.labels)), 0
        prices = device.upload(found.prices)
        for block in self._centres.blocks(found.centres, np.arange(len(margins))):
            part = slice(start, start + len(block))
            rates, labels = device.upload(self._rates[part]), device.upload(found.labels[part])
            own = find_margins(device, block, self._centres.is_squared, rates, prices, labels)
            margins[part], found.labels[part] = device.to_host(own), device.to_host(labels)
            start = part.stop
        return margins

    def _border(self, found: Solution, bounds: Bounds, is_open: np.ndarray) -> _Border:
        k, rows = len(found.prices), np.flatnonzero(is_open)
        advice = f"that is for {len(rows):,} rows between {k:,} clusters, so use fewer clusters"
        check_memory(type(self._batch.settings).__name__, 2 * 8 * k * len(rows), advice=advice)
        costs, start = np.empty((k, len(rows))), 0
        for block in self._centres.blocks(found.centres, rows):
            costs[:, start : start + len(block)] = self._batch.device.to_host(block[:, :k]).T
            start += len(block)
        if self._centres.is_squared:
            costs *= costs
        costs *= self._rates[rows]
        if (medoids := self._centres.medoids(found.centres)) is not None:
            costs[:, np.searchsorted(rows, medoids)] = np.where(np.eye(k), 0, np.inf)
        fixed = np.bincount(found.labels, np.where(is_open, 0, bounds.demand), k)
        lower, upper = np.maximum(bounds.lower - fixed, 0), bounds.upper - fixed
        problem = Transport(costs, bounds.demand[rows], self._units[rows], lower, upper)
        return _Border(rows, problem, np.zeros(len(rows), bool))
