"""The search on a large or sparse table, where all the ants of a round share one partition.

It starts with one cluster on a small sample, and lets first the clusters and then the sample grow.
Only the rounds on all rows count as iterations.
"""

import math

import numpy as np
from scipy.sparse import issparse

from gpuants.engine.core.batch import Batch
from gpuants.engine.core.loop import run_colonies
from gpuants.engine.core.result import SearchRecord
from gpuants.engine.core.state import Probe, Search
from gpuants.engine.kmeans.budget import Budget
from gpuants.engine.kmeans.colony import NEVER
from gpuants.engine.kmeans.lloyd import Rows
from gpuants.engine.kmeans.relocation import Relocation, ant_count, subdivide
from gpuants.engine.kmeans.sample import check_extent
from gpuants.engine.kmeans.starts import given_order, shuffled_rows
from gpuants.ops.core.colonies import MIN_PHEROMONE
from gpuants.ops.distances.assignment import assign
from gpuants.ops.kmeans.clusters import DenseClusters, SparseClusters

# The rows of the first cluster, and of each while clusters are split. Sparse rows say less.
_FIRST_ROWS, _SPLIT_ROWS, _SPARSE_SPLIT_ROWS = 256, 64, 128
_NEARLY_ALL = 0.9  # The share of the clusters at which the splitting ends.
# From this k times d, splitting stops at sqrt(k) clusters, and each is subdivided on its own rows.
# Each part then gets a share of its rows, within a range.
_MIN_VALUES_TO_SUBDIVIDE, _MIN_CLUSTERS_TO_SUBDIVIDE = 2**13, 100
_PART_SHARE, _MIN_PART_ROWS, _MAX_PART_ROWS = 1 / 3, 24, 128
_SUBDIVISION_ROUNDS = 2
SAMPLE_PER_CLUSTER, _SAMPLE_PATIENCE = 256, 2  # The default `max_samples`, and its idle rounds.
_GROWTH, _GROWTH_WITHOUT_ANTS = 3, 10
# The most sweeps after splitting or inserting, and at the end of a round. They stop sooner when
# one gains this share of what the first did, or of what counts as a round's gain.
_FEW_SWEEPS, _MANY_SWEEPS, _MIN_SWEEP_GAIN = 3, 12, 0.03
# After an insertion, rows accept a loss of this share of their cost, times the ratio of explained
# to remaining cost and up to a limit. It shakes them out of shallow minima.
_HEAT, _MAX_HEAT, _MIN_FEATURES_FOR_HEAT = 0.15, 0.05, 64
# A round without ants takes about this share of the time, and gains so many times the next one's.
_SHARE_WITHOUT_ANTS, _DECLINE_WITHOUT_ANTS = 0.6, 4
_MAX_BOLD_ANTS = 2
_SPARSE_HASTE = 3
_SURPRISE = 0.5  # Of a mean cluster's cost. If new rows add so much more to one, ants are needed.
_CHEAP_VALUES, _CHEAP_PATIENCE, _PATIENCE_WITH_TIME_LIMIT = 2**15, 30, 1000
_LOST_DIGITS = 1e-6  # Once the cost has fallen to this share, the running sums are made anew.


class Rounds:
    """The search of a batch of one colony, from `given` centres if there are any."""

    def __init__(self, batch: Batch, rows: Rows, given: np.ndarray | None) -> None:
        self._batch, self._rows, self._given = batch, rows, given
        self._settings, self._device = settings, device = batch.settings, batch.device
        self._budget, generator = Budget(batch, rows.X), np.random.default_rng(int(batch.seeds[0]))
        order, weights = shuffled_rows(device, rows, generator)
        if not issparse(rows.X):
            check_extent(rows.take(device, device.to_host(order[:_SPLIT_ROWS])))
        self._n, self._k = len(order), int(settings.n_clusters)
        self._max_ants = self._n_ants = ant_count(settings.n_ants, self._k)
        kind = SparseClusters if issparse(rows.X) else DenseClusters
        n_slots = self._k + self._max_ants
        self._clusters = kind(device, rows.X, order, weights, n_slots, rows.is_unit)
        self._ants = Relocation(self._clusters, generator, settings.alpha, settings.beta)
        self._size = 0  # The rows, from the first, that are in the clusters.
        self._max_used = 0  # The most clusters that a round has ended with.
        self._n_stalled, self._trusts_sample, self._is_out_of_time = 0, False, False
        self._peak_cost = self._round_cost = self._explained = self._noise = 0.0
        self._history: list[float] = []

    def run(self) -> Search[SearchRecord]:
        batch, settings = self._batch, self._settings
        probe = Probe(
            iteration=lambda: [len(self._history)],
            evaluations=lambda: [len(self._history)],
            cost=lambda: self._history[-1:],
            ant_costs=lambda: [np.array([self._on_all_rows(self._round_cost)])],
            centres=lambda: [self.centres()],
            labels=lambda: [self._nearest(self.centres())],
            pheromone=lambda: [self.pheromone()],
            set_pheromone=self._set_pheromone,
        )
        [max_iter] = batch.within_budget([settings.max_iter or NEVER], 1)
        [log] = yield from run_colonies(
            batch, self._advance, self._is_running, int(max_iter), probe, settings.record_every
        )
        return log.record(np.array(self._history), len(self._history), len(self._history))

    def centres(self) -> np.ndarray:
        """If time or distinct rows ran out, rows stand in for the centres that are missing."""
        centres = self._clusters.centres(self._clusters.used())
        if missing := self._k - len(centres):
            rows = self._clusters.members.rows[np.arange(-missing, 0) % self._n]
            spares = self._rows.take(self._device, self._device.to_host(rows))
            centres = np.vstack([centres, spares])
        return centres[given_order(self._given, centres)]

    def pheromone(self) -> np.ndarray:
        return self._ants.trails[:, self._numbered_slots()]

    def _numbered_slots(self) -> np.ndarray:
        """The slots in use, in the order of `centres`."""
        used = self._clusters.used()
        if len(used) < self._k:
            return used
        return used[given_order(self._given, self._clusters.centres(used))]

    def _round(self, size: int, has_ants: bool) -> None:
        """Insert centres, compare `size` rows with all centres, and remove the spare ones.

        A round on the same rows as before is a trial, which is undone if it raised the cost.
        """
        clusters, ants, k, started = self._clusters, self._ants, self._k, self._batch.seconds
        n_missing, before = k - len(clusters.used()), self._cost()
        has_new_rows = size > self._size
        is_trial = not (has_new_rows or n_missing)
        kept = clusters.labels[:size].copy() if is_trial else None
        if has_ants := has_ants or n_missing > 0:
            ants.insert(self._size, n_missing + self._n_ants, is_choosy=True)
            self._sweep(_FEW_SWEEPS, self._heat(before))
        is_surprised = self._compare(size) and has_new_rows
        before = before if is_trial else self._cost()
        if (n_spare := len(clusters.used()) - k) > 0:
            is_bold = self._n_stalled > 0 and self._n_ants <= _MAX_BOLD_ANTS
            ants.remove(size, n_spare, is_bold)
        self._sweep(_MANY_SWEEPS)
        self._round_cost = self._cost()
        gain, min_gain = before - self._round_cost, self._min_gain(self._round_cost)
        if kept is not None and gain < 0:
            places = (clusters.labels[:size] != kept).nonzero()[0]
            clusters.move(places, kept[places])
        # With fewer distinct rows than clusters, some are missing for good.
        has_grown = has_new_rows or len(clusters.used()) > self._max_used
        self._max_used = max(self._max_used, len(clusters.used()))
        if has_ants:
            ants.lay_trails(self._settings.evaporation, is_kept=gain >= 0 or not is_trial)
            if is_trial and gain <= _MIN_SWEEP_GAIN * min_gain:
                self._n_ants = self._n_ants // 2 or self._max_ants
            goes_on = gain > min_gain or has_grown
        else:
            goes_on = gain > _DECLINE_WITHOUT_ANTS * min_gain
        if self._restore_digits() and has_grown:  # Then the gain could not be measured.
            goes_on = True
        self._n_stalled = 0 if goes_on or is_surprised else self._n_stalled + 1
        self._trusts_sample &= not is_surprised
        self._budget.note_round(
            size, (self._batch.seconds - started) / (1 if has_ants else _SHARE_WITHOUT_ANTS)
        )

    def _compare(self, size: int) -> bool:
        """List the rivals of `size` rows. Return whether new ones showed what the sample lacked."""
        clusters, device, started = self._clusters, self._device, self._batch.seconds
        expected = device.to_host(clusters.costs) * size / self._size
        clusters.travel[:] = 0
        clusters.list_rivals(device.xp.arange(size))
        costs, n_used = device.to_host(clusters.costs), len(clusters.used())
        self._budget.note_comparison(size, n_used, self._batch.seconds - started)
        if n_used >= _NEARLY_ALL * self._k and (size > self._size or not self._explained):
            self._explained = clusters.explained()
        self._noise = clusters.noise()
        if size > self._size:
            self._size, self._n_stalled = size, 0
        return (costs - expected).max() > _SURPRISE * expected.sum() / n_used

    def _sweep(self, max_sweeps: int, heat: float = 0.0) -> None:
        cost, first_gain = self._cost(), 0.0
        for _ in range(max_sweeps):
            if not (self._budget.seconds_left and self._clusters.sweep(self._size, 1 + heat)):
                return
            before, cost = cost, self._cost()
            first_gain = first_gain or before - cost
            if not heat and before - cost <= _MIN_SWEEP_GAIN * max(
                first_gain, self._min_gain(cost)
            ):
                return

    def _restore_digits(self) -> bool:
        if has_lost_digits := self._cost() < _LOST_DIGITS * self._peak_cost:
            clusters, labels = self._clusters, self._clusters.labels[: self._size].copy()
            clusters.move(clusters.dissolve(np.arange(len(clusters.pulls)), self._size), labels)
            self._peak_cost = 0
        return has_lost_digits

    def _start(self) -> None:
        """Reach all rows, or as many as there is time for."""
        clusters, n, k = self._clusters, self._n, self._k
        if self._given is not None:
            labels = self._device.upload(self._nearest(self._given))
            clusters.move(self._device.xp.arange(n), labels[clusters.members.rows])
            self._size, self._round_cost = n, self._cost()
            if self._budget.seconds_left:
                self._round(n, has_ants=False)
                self._n_stalled = 0  # The ants have yet to try.
            return
        is_costly = (
            k >= _MIN_CLUSTERS_TO_SUBDIVIDE
            and k * self._rows.X.shape[1] >= _MIN_VALUES_TO_SUBDIVIDE
        )
        if is_costly and isinstance(clusters, DenseClusters):
            self._split(math.isqrt(k))
            self._subdivide(clusters)
        else:
            self._split(k)
        self._round_cost, sample = self._cost(), self._settings.max_samples
        sample = SAMPLE_PER_CLUSTER * k if sample == "auto" else sample or n
        if self._grow(n if 2 * sample > n else sample, has_ants=True) and self._size < n:
            patience = 1 if k <= 2 * self._max_ants else _SAMPLE_PATIENCE
            while self._n_stalled < patience and self._budget.affords(n) > 1:
                self._round(self._size, has_ants=True)
            self._trusts_sample = True
            self._grow(n, has_ants=False)

    def _split(self, k: int) -> None:
        """Split one cluster into two, those into four, and so on."""
        xp, clusters, n = self._device.xp, self._clusters, self._n
        rows_each = _SPARSE_SPLIT_ROWS if issparse(self._rows.X) else _SPLIT_ROWS
        self._size, n_used, before = min(n, _FIRST_ROWS), 1, 0
        clusters.move(xp.arange(self._size), xp.zeros(self._size, np.int32))
        while before < n_used < _NEARLY_ALL * k and self._budget.seconds_left:
            count = min(n_used, k - n_used)
            self._ants.insert(self._size, count, is_choosy=False)
            self._sweep(_FEW_SWEEPS)
            self._compare(min(n, max(self._size, rows_each * (n_used + count))))
            self._sweep(_FEW_SWEEPS)
            self._restore_digits()
            before, n_used = n_used, len(clusters.used())

    def _subdivide(self, clusters: DenseClusters) -> None:
        """Reach k clusters in one step, in which a row only sees the parts of its own cluster."""
        if not self._budget.seconds_left:
            return
        rows_each = min(max(_PART_SHARE * self._n / self._k, _MIN_PART_ROWS), _MAX_PART_ROWS)
        self._compare(min(self._n, max(self._size, int(rows_each * self._k))))
        self._sweep(_FEW_SWEEPS)
        groups = subdivide(clusters, self._size, self._k)
        for _ in range(_SUBDIVISION_ROUNDS):
            clusters.travel[:] = 0
            for places, slots in groups:
                clusters.list_rivals(places, slots)
            self._sweep(_FEW_SWEEPS)
            if not self._budget.seconds_left:
                return

    def _grow(self, goal: int, has_ants: bool) -> bool:
        """Enlarge the sample by steps. Return whether it reached the goal in time."""
        budget, is_quick = self._budget, not (has_ants or self._settings.time_limit)
        growth = _GROWTH_WITHOUT_ANTS if is_quick else _GROWTH
        while self._size < goal:
            # Where the minima are shallow, those of a sample say too little to spend time on.
            while not has_ants and budget.can_linger(self._size) and not self._heat(self._cost()):
                self._round(self._size, has_ants=True)
            n_steps = max(1, round(math.log(goal / self._size, growth)))
            size = int(goal / growth ** (n_steps - 1))
            if budget.affords(size) < (1 if has_ants else _SHARE_WITHOUT_ANTS):
                self._use_up_time()
                return False
            self._round(size, has_ants)
            self._batch.progress(size / self._n / 2)
        return True

    def _use_up_time(self) -> None:
        """With too little left for a round, compare as many rows as it pays for, new ones first."""
        count = int(min(self._n, self._budget.rows_to_compare()))
        self._clusters.list_rivals((self._size + self._device.xp.arange(count)) % self._n)
        self._size, self._is_out_of_time = min(self._n, self._size + count), True
        self._sweep(_MANY_SWEEPS)
        self._round_cost = self._cost()

    def _advance(self, n_iterations: int) -> None:
        for _ in range(n_iterations):
            if not self._history:
                self._start()
            elif not self._is_running():
                return
            elif self._budget.affords(self._n) < 1:
                self._use_up_time()
            else:
                self._round(self._n, self._needs_ants())
            self._history.append(min([self._on_all_rows(self._cost()), *self._history[-1:]]))

    def _is_running(self) -> bool:
        settings = self._settings
        patience = settings.n_iter_no_change or NEVER
        if patience == "auto":
            patience = _CHEAP_PATIENCE if self._rows.X.size <= _CHEAP_VALUES else 1
            patience = _PATIENCE_WITH_TIME_LIMIT if settings.time_limit else patience
        is_done = self._history[-1] <= (settings.target_cost or 0) or self._k == 1
        return not (is_done or self._is_out_of_time) and self._n_stalled < patience

    def _needs_ants(self) -> bool:
        """By default, what the ants found on a sample only has to be carried over to all rows."""
        is_hurried = self._settings.n_iter_no_change == "auto" and not self._settings.time_limit
        return not (is_hurried and self._trusts_sample) or self._heat(self._cost()) > 0

    def _heat(self, cost: float) -> float:
        """Only wide rows that the clusters explain poorly have many shallow minima."""
        if self._rows.X.shape[1] < _MIN_FEATURES_FOR_HEAT or not 0 < self._explained < cost:
            return 0.0
        return min(_MAX_HEAT, _HEAT * self._explained / cost) * self._n_ants / self._max_ants

    def _min_gain(self, cost: float) -> float:
        """The gain that is worth another round, which takes longer the more clusters there are.

        In many dimensions most of the cost is beyond reach, and what the clusters explain is the
        measure. Sparse rows have a stricter one, since each of their sweeps is a whole pass.
        """
        within_reach = (
            _SPARSE_HASTE * cost if issparse(self._rows.X) else max(0, min(cost, self._explained))
        )
        return max(self._settings.tol * math.sqrt(self._k) * within_reach, self._noise)

    def _cost(self) -> float:
        cost = float(self._clusters.costs.sum())
        self._peak_cost = max(self._peak_cost, cost)
        return cost

    def _on_all_rows(self, cost: float) -> float:
        """A cost in the user's units. That of a sample becomes an estimate for the table."""
        weight = self._n if self._rows.weights is None else float(self._rows.weights.sum())
        return cost * (weight / float(self._clusters.members.weights[: self._size].sum()))

    def _nearest(self, centres: np.ndarray) -> np.ndarray:
        X, _, is_unit = self._rows
        return self._device.to_host(assign(self._device, X, centres, is_unit, measures=False)[0])

    def _set_pheromone(self, trails: np.ndarray) -> None:
        self._ants.trails[:, self._numbered_slots()] = np.maximum(trails, MIN_PHEROMONE)
