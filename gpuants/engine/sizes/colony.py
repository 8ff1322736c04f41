"""A colony on the sites, whose ants take turns to improve one solution within the bounds."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from gpuants.engine.core.batch import Batch
from gpuants.engine.core.loop import run_colonies
from gpuants.engine.core.parameters import MAX_INT32
from gpuants.engine.core.result import SearchRecord
from gpuants.engine.core.state import Probe, Search
from gpuants.engine.sizes.bounds import Bounds
from gpuants.engine.sizes.sites import efforts
from gpuants.ops.sizes.ants import Walk, make_tries, sketch
from gpuants.ops.sizes.region import MIN_GAIN, Goal, Sites, Solution, settle

_USUAL_ANTS, _TRIES_PER_ANT = 4, 8
_STEPS_PER_CALL, _MAX_CALLS = 10, 30  # Of settling all clusters. The clock is read between calls.
# Each cycle's first tolerance, and its length in shortest cycles. The last one repeats.
_CYCLES = ((0.02, 1), (0.2, 2), (0.4, 4))
_MIN_CYCLE, _CYCLE_PER_CLUSTER = 32, 4  # In tries.
# "auto" waits for one of the longest cycles, and longer where tries are cheap. On a sample it waits
# for one of the shortest, since later gains are smaller than the sample's error.
_CHEAP_PATIENCE, _CHEAP_SITES = 640, 250  # So many tries on up to so many sites.
_ROUNDED_MEANS_SLOWDOWN = 4  # Their tries round the flow anew each time that the means move.
_PATIENCE_IF_TIMED = 100
_CLUSTER_PAIRS_PER_TRY = 128  # Settling all k clusters takes as long as about k² / this tries.
_ROUNDING = 1e-7  # Of a cost that is summed from float32 distances.


class Colony:
    """The search on the sites, whose costs, times `cost_unit`, are the user's."""

    def __init__(self, batch: Batch, sites: Sites, cost_unit: float) -> None:
        self._batch, self._sites, self._cost_unit = batch, sites, cost_unit
        self._settings = settings = batch.settings
        self._n_ants = _USUAL_ANTS if settings.n_ants == "auto" else int(settings.n_ants)
        self._k = int(settings.n_clusters)
        self.pheromone = np.ones(len(sites.weights))
        self._every_site = np.arange(len(sites.weights), dtype=np.int32)
        self._history: list[float] = []
        self._ant_costs = np.zeros(self._n_ants)
        self._n_tries = self._last_gain = 0
        self._target = 0.0
        self._cost = self._best_cost = self._cost_at_last_gain = math.inf

    def start(self, centres: np.ndarray, bounds: Bounds) -> bool:
        """Find a first solution, and say whether that worked."""
        sites, starts = self._sites, [centres]
        if len(sites.table) and sites.needs_rounding:
            # The packing may need two medoids together, but hardly two of the largest rows.
            starts.append(np.argsort(-sites.demand, kind="stable")[: self._k, None].astype(float))
        for wider in bounds.ever_wider():
            self._sites = sites._replace(lower=float(wider.lower), upper=float(wider.upper))
            for effort, each in product(efforts(self._k, wider), starts):
                self._now = Solution(np.zeros(len(sites.demand), np.int32), each, np.zeros(self._k))
                sketch(self._sites, self._every_site, self._now, math.inf, self._batch.seeds[0])
                self._settle_all(effort)
                if self._cost < math.inf:
                    self._cost_at_last_gain, self._last_settled = self._cost, (0, self._cost)
                    return True
        return False

    def run(self, is_complete: bool, **readers: Callable[..., Any]) -> Search[SearchRecord]:
        """Iterate until a limit is reached. `is_complete` says that the sites are all the rows.

        Only then does `target_cost` apply, since a sample's cost cannot show that it is met.
        """
        batch, settings = self._batch, self._settings
        if is_complete and settings.target_cost:
            self._target = settings.target_cost / self._cost_unit * (1 + _ROUNDING)
        [max_iter] = batch.within_budget(
            settings.max_iter or MAX_INT32, self._n_ants * _TRIES_PER_ANT
        )

        def is_running() -> bool:
            waited = len(self._history) - self._last_gain
            return self._goes_on() and waited < self._patience(is_complete)

        def advance(n_iterations: int) -> None:
            for _ in range(n_iterations):
                self._iterate()
                if not is_running():
                    break

        probe = Probe(
            iteration=lambda: [len(self._history)],
            evaluations=lambda: [self._n_tries],
            cost=lambda: [self._best_cost * self._cost_unit],
            ant_costs=lambda: [self._ant_costs * self._cost_unit],
            **readers,
        )
        [log] = yield from run_colonies(
            batch, advance, is_running, int(max_iter), probe, settings.record_every
        )
        history = np.array(self._history) * self._cost_unit
        return log.record(history, len(history), self._n_tries)

    def finish(self) -> Solution:
        """The best solution, with every row assigned to all of its centres."""
        self._now, self._cost = _copy(self.best), self._best_cost
        self._settle_all()
        return self.best

    def _goes_on(self) -> bool:
        return self._best_cost > self._target and self._batch.seconds_left > 0

    def _iterate(self) -> None:
        settings = self._settings
        for ant in range(self._n_ants):
            if self._goes_on():
                walk = Walk(
                    now=self._now,
                    best=self.best,
                    pheromone=self.pheromone,
                    alpha=float(settings.alpha),
                    evaporation=float(settings.evaporation),
                    tolerance=_tolerance(self._n_tries, self._k),
                    seed=self._batch.seeds[0],
                )
                first, self._n_tries = self._n_tries, self._n_tries + _TRIES_PER_ANT
                self._cost, self._best_cost = make_tries(
                    self._sites, walk, self._best_cost, first, self._n_tries
                )
            self._ant_costs[ant] = self._cost
        tries_before, cost_before = self._last_settled
        is_due = self._n_tries - tries_before >= self._k**2 / _CLUSTER_PAIRS_PER_TRY
        if is_due and abs(self._cost - cost_before) > MIN_GAIN * self._cost and self._goes_on():
            self._settle_all()  # The ants have left the borders of their regions behind.
            self._last_settled = self._n_tries, self._cost
        self._history.append(self._best_cost)
        if self._best_cost < self._cost_at_last_gain * (1 - self._settings.tol):
            self._last_gain, self._cost_at_last_gain = len(self._history), self._best_cost

    def _settle_all(self, effort: int = 1) -> None:
        for _ in range(_MAX_CALLS):
            tried, key = _copy(self._now), self._batch.seeds[0] ^ np.uint64(self._n_tries)
            ceiling = self._cost * (1 + MIN_GAIN)
            goal = Goal(ceiling, _STEPS_PER_CALL, effort, is_eager=False, share=1.0)
            before, cost = self._cost, settle(self._sites, self._every_site, tried, goal, key)
            if cost >= before:
                return
            self._now, self._cost = tried, cost
            if cost < self._best_cost:
                self.best, self._best_cost = _copy(tried), cost
            if cost >= before * (1 - MIN_GAIN) or not self._batch.seconds_left:
                return

    def _patience(self, is_complete: bool) -> float:
        """The iterations without a gain that stop it. A late gain shows that more may come."""
        wanted = self._settings.n_iter_no_change
        if wanted != "auto":
            return wanted or math.inf
        if self._k == 1:
            return 1
        cycle = _CYCLES[-1 if is_complete else 0][1] * _shortest_cycle(self._k)
        cheap = _CHEAP_PATIENCE * min(1, _CHEAP_SITES / len(self.pheromone))
        if self._sites.needs_rounding and not len(self._sites.table):
            cheap /= _ROUNDED_MEANS_SLOWDOWN
        tries = max(cycle, cheap)
        patience = tries / (self._n_ants * _TRIES_PER_ANT) + self._last_gain / 2
        return patience * (_PATIENCE_IF_TIMED if self._settings.time_limit else 1)


def _shortest_cycle(k: int) -> int:
    return max(_MIN_CYCLE, _CYCLE_PER_CLUSTER * k)


def _tolerance(n_tries: int, k: int) -> float:
    """It falls to nothing in each cycle. The first cycles are short and mild, for a quick fit."""
    elapsed = n_tries / _shortest_cycle(k)
    for peak, length in _CYCLES:
        if elapsed < length:
            return peak * (1 - elapsed / length) ** 2
        elapsed -= length
    return peak * (1 - elapsed / length % 1) ** 2


def _copy(solution: Solution) -> Solution:
    return Solution(*(array.copy() for array in solution))
