"""AntKMedoids' colonies on one table of sites: their arrays, and the results in the user's rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from scipy.sparse import issparse

from gpuants.backend.device import Array
from gpuants.backend.memory_checks import check_memory
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.ranked import RankedSearch, colonies_of
from gpuants.engine.core.result import CentreClustering, SearchRecord
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import dense_rows
from gpuants.engine.distances.host_metrics import HostMetric, HostRows
from gpuants.engine.distances.path_graph import PathGraph, PathPredictor
from gpuants.engine.distances.rows import RowDistances, table_bytes
from gpuants.engine.distances.subsample import choose_sites, recentre
from gpuants.ops.core.colonies import read_colonies
from gpuants.ops.core.ranking import make_ranking
from gpuants.ops.kmedoids.ants import make_medoid_ants, make_problem, tries_per_iteration
from gpuants.ops.kmedoids.pheromone import make_trail

if TYPE_CHECKING:
    from gpuants.methods.ant_kmedoids import AntKMedoids

MedoidBatch: TypeAlias = Batch["AntKMedoids", RowDistances | PathGraph]

SEARCH_SHARE_OF_TIME = 0.8  # On sites. The rest is for refining the medoids on all rows.
_ROUNDING = 1e-6  # Of a cost that is summed from float32 distances.
_MIN_WEIGHT = 1e-30  # Of the largest: float32 must not round a weight to 0.


@dataclass(frozen=True, kw_only=True)
class MedoidResult(CentreClustering):
    _paths: PathPredictor | None
    _host_metric: HostMetric | None = None

    def measured_by(self, data: HostRows) -> Self:
        """With the metric for new rows, and with the medoids in the form that it takes."""
        assert self.medoid_indices is not None
        centres = data.centres(self.medoid_indices)
        return replace(self, cluster_centers=centres, _host_metric=data.metric)


class MedoidColonies:
    """Colonies whose batch has weights. With fewer sites than rows, they all have the same."""

    def __init__(self, batch: MedoidBatch, n_sites: int) -> None:
        self.batch, data, device = batch, batch.data, batch.device
        advice = f"that is a table of {n_sites:,} sites, so lower max_sites"
        check_memory("AntKMedoids", table_bytes(n_sites), device, advice)
        assert batch.weights is not None
        self._weights = np.broadcast_to(batch.weights, (len(batch), len(data)))
        self._is_sampled = n_sites < len(data)
        sites, site_weights = np.arange(len(data)), self._weights
        if self._is_sampled:
            sites, _, summed = choose_sites(device, data, self._weights[0], n_sites)
            site_weights = np.broadcast_to(summed, (len(batch), len(sites)))
        table, order = data.ordered_table(device, sites)
        self.sites = sites[order]  # The row of each of the table's objects.
        # Whole numbers, such as counts of hops, give many sets of medoids the same cost.
        self.has_ties = 2 * len(set(device.to_host(table[0, : len(sites)]).tolist())) < len(sites)
        heaviest = site_weights.max(axis=1)
        self._cost_units = data.unit * heaviest

        self._n_clusters = batch.values("n_clusters", int)
        n_ants, k = int(batch.settings.n_ants), int(self._n_clusters.max())
        self._n_tries = np.array([tries_per_iteration(each) for each in self._n_clusters])
        batch.within_budget(1, n_ants)  # The first iteration has one try.
        affordable_tries = batch.budgets // n_ants
        max_iter = np.minimum(
            batch.values("max_iter", int), 1 + (affordable_tries - 1) // self._n_tries
        )
        # The sites' cost is below that of all rows, so it cannot show that a target has been met.
        target_unit = np.finfo(float).max if len(sites) < len(data) else self._cost_units
        self.colonies = colonies_of(batch, target_unit / (1 + _ROUNDING), max_iter=max_iter)

        self.ants = make_medoid_ants(device, len(batch) * n_ants, len(table), k)
        self.medoids = self.ants.medoids.reshape(len(batch), n_ants, k)
        self.costs = self.ants.cost.reshape(len(batch), n_ants)
        self.best = device.xp.zeros((len(batch), k), np.int32)
        self.ranking = make_ranking(device, len(batch), n_ants, int(max_iter.max()))
        self.trail = make_trail(device, len(batch), len(table))
        shares = np.zeros((len(batch), len(table)), np.float32)
        ordered = site_weights[:, order]
        shares[:, : len(sites)] = np.where(
            ordered, np.maximum(ordered / heaviest[:, None], _MIN_WEIGHT), 0
        )
        self.problem = make_problem(
            device, table, device.upload(shares), self.trail.selection_weights
        )

    def run(self, *steps: Callable[[], None]) -> Search[list[MedoidResult]]:
        """Repeat the steps until every colony stops, and finish on all rows."""
        batch = self.batch
        stage = batch.stage(0, 1, SEARCH_SHARE_OF_TIME if self._can_recentre() else 1)
        ranked = RankedSearch(stage, self.colonies, self.ranking, self.costs, 0, self._cost_units)
        best, ants = (partial(self._rows_of, each) for each in (self.best, self.medoids))
        centres: dict[str, Any] = {
            "centres": lambda: self._centres(best()),
            "ant_centres": lambda: [np.array(self._centres(own)) for own in ants()],
        }
        records = yield from ranked.run(
            steps,
            steps_wait=True,
            evaluations=self._evaluations,
            labels=lambda: self._labels(best()),
            ant_labels=lambda: [np.array(self._labels(own)) for own in ants()],
            pheromone=self._pheromone,
            set_pheromone=self._set_pheromone,
            **({} if batch.data.source is None else centres),
        )
        return self._results(records)

    def _can_recentre(self) -> bool:
        return self._is_sampled and not isinstance(self.batch.data, PathGraph)

    def _results(self, records: list[SearchRecord]) -> list[MedoidResult]:
        data, found = self.batch.data, self._rows_of(self.best)
        if self._can_recentre():
            found = [recentre(self.batch.colony(c), own) for c, own in enumerate(found)]
        found = [self._in_order(medoids) for medoids in found]
        results, pheromone = [], self._pheromone()
        for c, (labels, distances) in enumerate(data.assignments(self.batch.device, found)):
            cost = float((self._weights[c] * distances).sum())
            result = MedoidResult(
                cost=cost,
                search=records[c] if self._is_sampled else records[c].ending_at(cost),
                labels=labels,
                medoid_indices=found[c],
                cluster_centers=None if data.source is None else self._coordinates(found[c]),
                pheromone=pheromone[c].copy(),
                _paths=data.predictor(labels, distances) if isinstance(data, PathGraph) else None,
            )
            results.append(result.measured_by(data) if isinstance(data, HostRows) else result)
        return results

    def _evaluations(self) -> np.ndarray:
        n_iter = read_colonies(self.batch.device, self.colonies)["n_iter"]
        return self.costs.shape[1] * (1 + (n_iter - 1) * self._n_tries)

    def _rows_of(self, medoids: Array) -> list[np.ndarray]:
        """Each colony's medoids as rows of the data, without those that pad the last axis."""
        pairs = zip(self.batch.device.to_host(medoids), self._n_clusters, strict=True)
        found = [own[..., :k] for own, k in pairs]
        for own in found:
            if own.min() < 0:
                has_all = self._weights.all() and not self._is_sampled
                raise ValueError(
                    f"n_clusters={own.shape[-1]} is more than the data's "
                    f"{(own >= 0).sum(axis=-1).max()} distinct points"
                    + ("" if has_all else " with a sample_weight above 0")
                )
        return [self.sites[own] for own in found]

    def _in_order(self, medoids: np.ndarray) -> np.ndarray:
        """Number clusters by their coordinates, so that neither seed nor row order decides it."""
        if self.batch.data.source is None:
            return np.sort(medoids)
        keys = self._coordinates(medoids).T[::-1]
        if issparse(self.batch.data.source):  # Most columns are empty, and each key takes time.
            keys = keys[keys.any(axis=1)]
        return medoids[np.lexsort(keys)]

    def _coordinates(self, rows: np.ndarray) -> np.ndarray:
        return dense_rows(self.batch.data.source, rows)

    def _labels(self, medoid_sets: Iterable[np.ndarray]) -> list[np.ndarray]:
        ordered = [self._in_order(medoids) for medoids in medoid_sets]
        return [labels for labels, _ in self.batch.data.assignments(self.batch.device, ordered)]

    def _centres(self, medoid_sets: Iterable[np.ndarray]) -> list[np.ndarray]:
        return [self._coordinates(self._in_order(medoids)) for medoids in medoid_sets]

    def _pheromone(self) -> np.ndarray:
        levels = np.zeros(self._weights.shape)
        levels[:, self.sites] = self.batch.device.to_host(self.trail.levels)[:, : len(self.sites)]
        return levels

    def _set_pheromone(self, levels: np.ndarray) -> None:
        self.trail.levels[0, : len(self.sites)] = self.batch.device.upload(levels[self.sites])
