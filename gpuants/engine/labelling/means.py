"""The steps of ACOC and Shelokar, whose centres are means and whose trails lead to clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuants.backend.device import Array, Step, in_order, on_host
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.state import Search
from gpuants.engine.labelling.workspace import Workspace
from gpuants.ops.core.colonies import make_ants
from gpuants.ops.core.ranking import plan_order
from gpuants.ops.costs.centroids import plan_centroids
from gpuants.ops.costs.means import cluster_means
from gpuants.ops.costs.scoring import Scores
from gpuants.ops.distances.space import Space
from gpuants.ops.labelling.mutation import plan_adoption, plan_mutation
from gpuants.ops.labelling.online import plan_walks
from gpuants.ops.labelling.pheromone import AS_GIVEN, RESET, make_pheromone, plan_pheromone
from gpuants.ops.labelling.random_centres import plan_random_centres
from gpuants.ops.labelling.sampling import NO_CENTRES, plan_sampling

_MAX_ROWS_TO_RESCORE = 5000  # All their pairs take under a tenth of a second.


class MeanAnts(Workspace):
    """Each method named for a part of an iteration returns that part as a step."""

    def __init__(self, batch: Batch[Any, Space]) -> None:
        mutates = batch.values("mutation_rate", np.float32) > 0
        self._n_mutants = np.where(mutates, batch.values("n_elite", int), 0)
        super().__init__(batch, self._n_mutants)
        self._args = self.device, self.space, self.colonies
        self._k = int(self.n_clusters.max())
        self._pheromone = make_pheromone(self.device, len(batch), self._k, self.space.stride)
        self.update_pheromone(RESET)()

    def draw_centres(self) -> Step:
        drawn = self.device.xp.empty(self.ants.sizes.shape, np.int32)
        return plan_random_centres(*self._args, self.ants.centres, drawn)

    def label_at_random(self) -> Step:
        """Draw uniform labels, and move the centres to their means."""
        # Unlike zeros_like, zeros does not write to the memory.
        even = self.device.xp.zeros(self._pheromone.attraction.shape, np.float32)
        return in_order(self._sampling(NO_CENTRES, even), plan_centroids(*self._args, self.ants))

    def label(self, guide: int) -> Step:
        return self._sampling(guide, self._pheromone.attraction)

    def label_in_turn(self) -> Step:
        batch = self.batch
        has_time = (lambda: batch.seconds_left > 0) if np.isfinite(batch.deadline) else None
        return plan_walks(*self._args, self._pheromone.attraction, self.ants, has_time)

    def cost(self) -> Step:
        """Move each ant's centres to its clusters' means, and cost its solution."""
        return self.plan_costs(self.ants, None, has_medoids=False)

    def mutate_elite(self) -> Step:
        if not self._n_mutants.any():
            return in_order()
        device, order = self.device, self.ranking.order
        mutants = make_ants(device, self.space, len(order), int(self._n_mutants.max()), self._k)
        args = device, self.colonies, order, self.ants, mutants
        return in_order(
            plan_order(device, self.colonies, self.ants.costs, order),
            plan_mutation(*args),
            self.plan_costs(mutants, self._n_mutants, has_medoids=False),
            plan_adoption(*args),
        )

    def rank(self) -> Step:
        return self.plan_ranking()

    def update_pheromone(self, rule: int) -> Step:
        args = self.colonies, self.ants.labels, self.ranking, self._pheromone
        return plan_pheromone(self.device, *args, rule)

    def search(
        self, steps: Sequence[Step], first_steps: Sequence[Step] | None = None
    ) -> Search[list[Clustering]]:
        """Repeat the steps, and return each colony's best labels with their exact cost."""
        data = self.batch.data
        records = yield from self.run(
            steps,
            first_steps,
            centres=lambda: data.in_users_units(self.score_by("wcss", self.labels()).centres),
            ant_centres=lambda: data.in_users_units(
                self.device.to_host(self.ants.centres).astype(np.float64)
            ),
            pheromone=lambda: self.pheromones(self._pheromone.levels),
            set_pheromone=self._set_pheromone,
        )
        labels, weights = self.labels(), self.batch.weights
        counted = np.broadcast_to(True if weights is None else weights > 0, labels.shape)
        for c, k in enumerate(self.n_clusters):
            _fill_empty_clusters(data, counted[c], labels[c], k)
        scores = self._final_scores(labels, np.array([each.history[-1] for each in records]))
        pheromones = self.pheromones(self._pheromone.levels)
        return [
            Clustering(
                labels=labels[c].copy(),
                cost=self.checked_cost(c, labels, scores),
                cluster_centers=data.in_users_units(scores.centres[c, :k]),
                pheromone=pheromones[c],
                search=records[c].ending_at(scores.costs[c]),
            )
            for c, k in enumerate(self.n_clusters)
        ]

    def _final_scores(self, labels: np.ndarray, searched: np.ndarray) -> Scores:
        """Past the deadline, many rows' silhouettes are not worked out again in float64.

        `searched` are the ants' own costs, which are infinite if a cluster was empty.
        """
        is_slow = self.settings.objective == "silhouette" and labels.shape[1] > _MAX_ROWS_TO_RESCORE
        if is_slow and not self.batch.unstopped().seconds_left and np.isfinite(searched).all():
            return Scores(searched, self.score_by("wcss", labels).centres)
        return self.scores(labels)

    def _sampling(self, guide: int, attraction: Array) -> Step:
        order = self.ranking.order
        return plan_sampling(*self._args, self.ants, order, guide=guide, trail=attraction)

    def _set_pheromone(self, pheromone: np.ndarray) -> None:
        self._pheromone.levels[0] = self.device.xp.asarray(self.as_levels(pheromone))
        self.update_pheromone(AS_GIVEN)()


def _fill_empty_clusters(space: Space, counted: np.ndarray, labels: np.ndarray, k: int) -> None:
    """If no ant ever used every cluster, give each empty one an object far from its own mean."""
    sizes = np.bincount(labels[counted], minlength=k)
    if sizes.all():
        return
    points = on_host(space.points)
    misfit = np.linalg.norm(points - cluster_means(points, labels, k, counted)[labels], axis=1)
    candidates = iter(np.argsort(-misfit, kind="stable"))
    for empty in np.flatnonzero(sizes == 0):
        moved = next(i for i in candidates if counted[i] and sizes[labels[i]] > 1)
        sizes[labels[moved]] -= 1
        labels[moved] = empty
