"""The steps of MACOC, whose centres are objects and whose trails lead to those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuants.backend.device import Step, array_module, on_host
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.state import Search
from gpuants.engine.core.weights import MIN_COUNT
from gpuants.engine.distances.path_graph import PathGraph, PathPredictor
from gpuants.engine.distances.subsample import Sites, choose_sites
from gpuants.engine.labelling.workspace import Workspace
from gpuants.ops.distances.pairwise import plan_distances
from gpuants.ops.distances.precomputed import nearest_medoids
from gpuants.ops.distances.space import Space, unscaled_space
from gpuants.ops.labelling.medoid_pheromone import (
    MedoidTrail,
    log_length,
    make_medoid_trail,
    medoid_levels,
    plan_medoid_deposits,
    with_levels,
)
from gpuants.ops.labelling.random_centres import plan_random_centres
from gpuants.ops.labelling.sampling import OWN_CENTRES, plan_sampling
from gpuants.ops.labelling.spread_medoids import plan_spread_medoids

MAX_PATH_SITES = 5000
_MIN_PATH_SITES, _TABLE_SHARE_OF_TIME = 256, 0.5
_NANOSECONDS_PER_PATH = 50  # Of the table, on one core.
_HEAVIEST_SITE = 1e3  # Its weight in the search. The lightest may be a billionth of that.
_ROUNDING = 1e-12  # The share by which two equal costs may differ.


@dataclass(frozen=True, kw_only=True)
class MedoidLabelling(Clustering):
    medoid_indices: np.ndarray
    _paths: PathPredictor | None = None


class MacocAnts(Workspace):
    def __init__(self, batch: Batch[Any, Space], sites: Sites | None = None) -> None:
        super().__init__(batch, sites=sites)
        xp, k = self.device.xp, int(self.n_clusters.max())
        self._args = self.device, self.space, self.colonies
        self._medoids = xp.zeros(self.ants.sizes.shape, np.int32)
        self._best_medoids = xp.zeros((len(batch), k), np.int32)
        lengths = [
            log_length(each.evaporation, max_iter, each.n_elite)
            for each, max_iter in zip(batch.estimators, self.max_iter, strict=True)
        ]
        self._trail = make_medoid_trail(self.device, lengths, self.ants.labels, k)
        self._is_watched = batch.control.every is not None

    def draw_medoids(self) -> Step:
        # Path lengths span many orders of size, so one missed group outweighs all else.
        plan = plan_spread_medoids if self.settings.metric == "path" else plan_random_centres
        return plan(*self._args, self.ants.centres, self._medoids)

    def label(self) -> Step:
        plan = partial(plan_sampling, *self._args, self.ants, self.ranking.order, guide=OWN_CENTRES)
        return self._on_trail(lambda trail: plan(trail=trail, medoids=self._medoids))

    def cost(self) -> Step:
        return self.plan_costs(self.ants, None, has_medoids=True)

    def rank(self) -> Step:
        return self.plan_ranking((self._medoids, self._best_medoids))

    def update_pheromone(self) -> Step:
        args = self.device, self.colonies, self.ants.labels, self._medoids, self.ranking
        return self._on_trail(partial(plan_medoid_deposits, *args))

    def search(self, steps: Sequence[Step], relabel: bool) -> Search[list[MedoidLabelling]]:
        """Repeat the steps, and return each colony's best medoids and labels."""
        to_host, has_coordinates = self.device.to_host, self.batch.data.source is not None
        centres: dict[str, Any] = {
            "centres": lambda: self._coordinates(to_host(self._best_medoids)),
            "ant_centres": lambda: self._coordinates(to_host(self._medoids)),
        }
        records = yield from self.run(
            steps,
            steps_wait=self._is_watched,
            pheromone=self._pheromones,
            set_pheromone=self._set_pheromone,
            **(centres if has_coordinates else {}),
        )
        labels, medoids = self.labels(), to_host(self._best_medoids).astype(np.intp)
        scores = self.scores(labels, medoids)
        records = [each.ending_at(cost) for each, cost in zip(records, scores.costs, strict=True)]
        if relabel:
            nearest = self._nearest(medoids)
            costs = self.scores(nearest, medoids).costs
            is_kept = costs <= scores.costs + _ROUNDING * np.abs(scores.costs)
            labels[is_kept], scores.costs[is_kept] = nearest[is_kept], costs[is_kept]
        pheromones = self._pheromones()
        return [
            MedoidLabelling(
                labels=labels[c].copy(),
                cost=self.checked_cost(c, labels, scores),
                medoid_indices=medoids[c, :k].copy(),
                cluster_centers=self._coordinates(medoids[c, :k]) if has_coordinates else None,
                pheromone=pheromones[c],
                search=records[c],
            )
            for c, k in enumerate(self.n_clusters)
        ]

    def _on_trail(self, plan: Callable[[MedoidTrail], Step]) -> Step:
        """Bind a step to the trail: anew each time if it is watched, and so may be replaced."""
        return (lambda: plan(self._trail)()) if self._is_watched else plan(self._trail)

    def _pheromones(self) -> list[np.ndarray]:
        levels = medoid_levels(self.device, self.colonies, self._best_medoids, self._trail)
        return self.pheromones(levels)

    def _set_pheromone(self, pheromone: np.ndarray) -> None:
        medoids = self.device.to_host(self._best_medoids)[0]
        self._trail = with_levels(self.device, self._trail, medoids, self.as_levels(pheromone))

    def _coordinates(self, medoids: np.ndarray) -> np.ndarray:
        source: Any = self.batch.data.source
        return on_host(source[array_module(source).asarray(medoids)]).astype(np.float64)

    def _nearest(self, medoids: np.ndarray) -> np.ndarray:
        """Each colony's labels by the nearest medoid, measured just as `predict` does."""
        device, data, settings = self.device, self.batch.data, self.settings
        if data.table is None:
            space = unscaled_space(data.source, settings.metric, settings.p).on(device, np.float64)
            distances = device.xp.empty((medoids.shape[1], space.stride))
        labels = np.empty((len(medoids), len(data)), np.int32)
        for c, k in enumerate(self.n_clusters):
            own = medoids[c, :k]
            if data.table is None:
                plan_distances(device, space, space.rows[device.xp.asarray(own)], distances)()
                labels[c] = device.to_host(distances[:k, : len(data)].argmin(axis=0))
            else:
                labels[c] = nearest_medoids(data.table, own)
            labels[c, own] = np.arange(k)  # Two medoids may be copies of one point.
        return labels


def _affordable_sites(batch: Batch) -> int:
    """The sites to search: fewer than usual, if their table would take too much of the time."""
    n_paths = 1e9 * _TABLE_SHARE_OF_TIME * batch.seconds_left / _NANOSECONDS_PER_PATH
    fewest = max(_MIN_PATH_SITES, 2 * batch.values("n_clusters", int).max())
    return int(min(MAX_PATH_SITES, max(fewest, n_paths**0.5)))


def search_on_paths(
    batch: Batch, search: Callable[[MacocAnts], Search[list[MedoidLabelling]]]
) -> Search[list[MedoidLabelling]]:
    """Run `search` on the table of paths among the rows, or among sites that stand for them."""
    graph: PathGraph = batch.data
    device, results = batch.device, []
    if len(graph) <= MAX_PATH_SITES:
        table = graph.space_of(device, np.arange(len(graph)))
        found = yield from search(MacocAnts(replace(batch, data=table)))
        nearest = graph.assignments(device, [each.medoid_indices for each in found])
        pairs = zip(found, nearest, strict=True)
        return [replace(each, _paths=graph.predictor(*paths)) for each, paths in pairs]
    if batch.weights is not None and len(batch.weights) > 1:  # The sites follow the weights.
        for alone in batch.one_by_one():
            results += yield from search_on_paths(alone, search)
        return results
    weights = np.ones(len(graph)) if batch.weights is None else batch.weights[0]
    sites = choose_sites(device, graph, weights, _affordable_sites(batch))
    counts = np.maximum(sites.weights / sites.weights.max() * _HEAVIEST_SITE, MIN_COUNT)
    table = graph.space_of(device, sites.rows)
    found = yield from search(MacocAnts(replace(batch, data=table, weights=counts[None]), sites))
    for each in found:
        medoids = sites.rows[each.medoid_indices]
        [(labels, distances)] = graph.assignments(device, [medoids])
        paths, cost = graph.predictor(labels, distances), float((weights * distances).sum())
        results.append(
            replace(each, labels=labels, cost=cost, medoid_indices=medoids, _paths=paths)
        )
    return results
