"""A batch of labelling colonies on its device: the buffers, and the steps that all methods take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuants.backend.device import Array, Step, in_order
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import is_function
from gpuants.engine.core.ranked import RankedSearch, colonies_of
from gpuants.engine.core.result import SearchRecord
from gpuants.engine.core.state import Search
from gpuants.engine.core.weights import check_repeat_counts
from gpuants.engine.distances.subsample import Sites
from gpuants.engine.labelling.base import LabellingColony
from gpuants.engine.labelling.own_rules import OwnObjective, plan_own_deposits
from gpuants.ops.core.colonies import Ants, label_type, make_ants
from gpuants.ops.core.ranking import MAX_DEPOSIT, make_ranking, plan_ranking
from gpuants.ops.costs.objectives import plan_costs, plan_sizes
from gpuants.ops.costs.scoring import Scores, score_labels
from gpuants.ops.distances.space import Space


class Workspace:
    """The colonies' buffers, and their readers.

    With `sites`, the batch's objects are those sites, and its weights are in proportion to theirs.
    """

    def __init__(
        self,
        batch: Batch[Any, Space],
        n_mutants: np.ndarray | int = 0,
        sites: Sites | None = None,
    ) -> None:
        self.batch, self.device, self.sites = batch, batch.device, sites
        self.settings: LabellingColony = batch.settings
        self.n_clusters = batch.values("n_clusters", int)
        device, n_ants, k = self.device, int(self.settings.n_ants), int(self.n_clusters.max())
        if batch.weights is not None:
            check_repeat_counts(batch.weights, self.n_clusters)
        self.space = batch.data.on(device, np.float32, batch.weights)
        self.own_objective = self._own_objective()
        self.weight_unit = 1.0
        if sites is not None and batch.weights is not None:
            self.weight_unit = sites.weights.max() / batch.weights.max()
        # The user's cost is this times the device's.
        self.cost_unit = batch.data.unit**self.settings._cost_power * self.weight_unit
        self.evaluations_per_iteration = n_ants + n_mutants
        self.max_iter = batch.within_budget(
            batch.values("max_iter", int), self.evaluations_per_iteration
        )
        low, high = np.array([np.broadcast_to(e.initial_pheromone, 2) for e in batch.estimators]).T
        self.colonies = colonies_of(
            batch, self.cost_unit, max_iter=self.max_iter, initial_low=low, initial_high=high
        )
        self.ants = make_ants(device, self.space, len(batch), n_ants, k)
        self.ranking = make_ranking(device, len(batch), n_ants, int(self.max_iter.max()))
        self.best_labels = device.xp.zeros((len(batch), self.space.stride), label_type(k))

    def _own_objective(self) -> OwnObjective | None:
        data, settings = self.batch.data, self.settings
        if not is_function(settings.objective):
            return None
        X: Array = data.table if data.source is None else data.source
        if data.source is None and data.unit != 1:
            X = X * data.unit
        return OwnObjective(settings.objective, self.device, X, settings.deposit == "inverse")

    def plan_costs(self, ants: Ants, counts: np.ndarray | None, has_medoids: bool) -> Step:
        """Cost the ants. If given, `counts` says how many of each colony's are needed."""
        args = self.device, self.space, self.colonies, ants
        if self.own_objective is None:
            return plan_costs(*args, str(self.settings.objective), has_medoids)
        counts = np.full(len(self.batch), self.settings.n_ants) if counts is None else counts
        costing = self.own_objective.plan(self.colonies, ants, counts)
        return in_order(plan_sizes(*args, has_medoids), costing)

    def plan_ranking(self, *also_kept: tuple[Array, Array]) -> Step:
        """Rank the ants, keep the best so far, and work out the elite's deposits."""
        deposit, args = self.settings.deposit, (self.device, self.colonies, self.ants.costs)
        kept = [(self.ants.labels, self.best_labels), *also_kept]
        inverse_unit = self.cost_unit if deposit == "inverse" else None
        ranking = plan_ranking(*args, self.ranking, kept, inverse_unit)
        if not is_function(deposit):
            return ranking
        return in_order(ranking, plan_own_deposits(deposit, *args, self.ranking, self.cost_unit))

    def run(
        self,
        steps: Sequence[Step],
        first_steps: Sequence[Step] | None = None,
        steps_wait: bool = False,
        **readers: Any,
    ) -> Search[list[SearchRecord]]:
        """Repeat the steps until all colonies stop. `readers` are further fields of the Probe."""
        search = RankedSearch(
            self.batch,
            self.colonies,
            self.ranking,
            self.ants.costs,
            self.evaluations_per_iteration,
            self.cost_unit,
        )
        return search.run(
            steps,
            first_steps,
            steps_wait or self.settings._has_own_rules,
            labels=lambda: self.by_row(self.best_labels).astype(np.int32),
            ant_labels=lambda: self.by_row(self.ants.labels).astype(np.int32),
            **readers,
        )

    def by_row(self, array: Array) -> np.ndarray:
        """Fetch an array, with the user's rows in place of the objects on its last axis."""
        rows = slice(self.space.n_objects) if self.sites is None else self.sites.cells
        return self.device.to_host(array)[..., rows]

    def labels(self) -> np.ndarray:
        """Each colony's best labels of the objects."""
        return self.device.to_host(self.best_labels)[:, : self.space.n_objects].astype(np.int32)

    def pheromones(self, levels: Array) -> list[np.ndarray]:
        """Fetch (colonies, k, stride) levels as each colony's (rows, clusters)."""
        pairs = zip(self.by_row(levels), self.n_clusters, strict=True)
        return [own[:k].T.copy() for own, k in pairs]

    def as_levels(self, pheromone: np.ndarray) -> np.ndarray:
        """One colony's (rows, clusters) pheromone as (clusters, stride) levels on the host."""
        levels = np.zeros((pheromone.shape[1], self.space.stride), np.float32)
        of_objects = pheromone if self.sites is None else pheromone[self.sites.rows]
        levels[:, : self.space.n_objects] = np.minimum(of_objects.T, MAX_DEPOSIT)
        return levels

    def scores(self, labels: np.ndarray, medoids: np.ndarray | None = None) -> Scores:
        """The exact costs and centres of one labelling for each colony."""
        if self.own_objective is None:
            costs, centres = self.score_by(str(self.settings.objective), labels, medoids)
            return Scores(costs * self.weight_unit, centres)
        costs = np.array([self.own_objective.of_one(each) for each in labels])
        return Scores(costs, self.score_by("wcss", labels, medoids).centres)

    def score_by(
        self, objective: str, labels: np.ndarray, medoids: np.ndarray | None = None
    ) -> Scores:
        space, weights = self.batch.data, self.batch.weights
        args = labels, self.n_clusters, objective, weights, medoids
        return score_labels(self.device, space, *args)

    def checked_cost(self, c: int, labels: np.ndarray, scores: Scores) -> float:
        """Colony `c`'s cost, unless its result cannot be trusted."""
        self.batch.data.check_resolved(labels[c], scores.centres[c, : self.n_clusters[c]])
        if scores.costs[c] == np.inf:
            raise ValueError("objective returned an infinite cost for every solution of a colony")
        return float(scores.costs[c])
