"""A bounded fit: start from an unbounded one, run the colony on sites, and assign all rows."""

from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import on_host
from gpuants.backend.memory_checks import check_memory
from gpuants.engine.core.batch import Batch, Control, Progress, as_time_limit, part_of, root_key
from gpuants.engine.core.result import CentreClustering, Clustering, SearchRecord
from gpuants.engine.core.scheduling import device_of, progress_bar, search_in_batches
from gpuants.engine.core.state import Search, run_to_end
from gpuants.engine.core.validation import stored_shape, take_rows
from gpuants.engine.sizes.all_rows import AllRows
from gpuants.engine.sizes.bounds import PARAMETERS, Bounds, bounds_of
from gpuants.engine.sizes.centres import Centres
from gpuants.engine.sizes.colony import Colony
from gpuants.engine.sizes.sites import Sample, draw_sample, units_of
from gpuants.ops.distances.space import check_enough_rows
from gpuants.ops.sizes.exchange import LOAD_ROUNDING
from gpuants.ops.sizes.region import MIN_WEIGHT, Sites, Solution

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

_START_SHARE_OF_TIME, _SAMPLE_SHARE_OF_TIME = 0.2, 0.4
_CELLS_PER_CLUSTER = 2
_BYTES_PER_PAIR = 20  # Of a site and a cluster: a cost, and a copy or a rise of it.
_BYTES_PER_ROW = 120  # Weights, demands, labels and margins, and orders of those.


@dataclass(frozen=True, kw_only=True)
class BoundedClustering(CentreClustering):
    sizes: np.ndarray
    pheromone: np.ndarray


def search_bounded(
    estimators: list["AntEstimator"],
    X: ArrayLike,
    progress: Progress | None,
    control: Control,
    *,
    weights: np.ndarray | None,
    demand: np.ndarray | None,
) -> Search[list[BoundedClustering]]:
    """Fit the estimators in turn. Their `weights` and the `demand` have been checked."""
    X, shape = on_host(X), stored_shape(X)
    readers = {each._data_key(): each for each in estimators}
    tables = {key: each._check_input(X) for key, each in readers.items()}
    for each in estimators:  # Refuse impossible bounds before any search.
        check_enough_rows(each._settings()["n_clusters"], shape[0])
        bounds_of(each._settings(), demand, shape[0])
    results, n = [], len(estimators)
    with progress_bar(progress, estimators) as report:
        for c, each in enumerate(estimators):
            started, settings = control.now(), each._settings()
            batch = Batch(
                [each],
                tables[each._data_key()],
                device_of([each], shape),
                np.array([root_key(each.random_state)], np.uint64),
                None if weights is None else weights[[c % len(weights)]],
                part_of(report, c / n, (c + 1) / n),
                control,
                started,
                deadline=started + each._seconds_allowed,
            )
            result = yield from _Fit(batch, bounds_of(settings, demand, shape[0])).run()
            results.append(replace(result, device=batch.device.name, seconds=batch.seconds))
            batch.progress(1.0)
    return results


class _Fit:
    def __init__(self, batch: Batch, bounds: Bounds) -> None:
        self._batch, self._bounds, self._k = batch, bounds, int(batch.settings.n_clusters)
        self._centres: Centres = batch.settings._bounded_centres(batch)
        n, n_sites = self._centres.n_rows, self._centres.n_sites()
        needed = _BYTES_PER_ROW * n + _BYTES_PER_PAIR * n_sites * self._k
        advice = "bounded sizes keep a cost for each pair of a site and a cluster"
        check_memory(type(batch.settings).__name__, needed, advice=advice)
        self._weights = np.ones(n) if batch.weights is None else batch.weights[0]
        heaviest = self._weights.max()
        shares = self._weights / heaviest
        self._all_rows = AllRows(batch.stage(0.7, 1), self._centres, bounds, _above_zero(shares))
        self._is_complete, self._sample = n_sites == n, Sample(np.arange(n), shares, bounds, 1.0)
        if not self._is_complete:
            # A sample that is uneven over the space would draw centres from far away.
            generator = np.random.default_rng(int(batch.seeds[0]))
            pivots = self._centres.at(
                generator.choice(n, min(n_sites, _CELLS_PER_CLUSTER * self._k), False)
            )
            cells = self._all_rows.cheapest(pivots, np.zeros(len(pivots)))
            self._sample = draw_sample(shares, bounds, n_sites, cells, generator)
        self._cost_unit = self._centres.unit * heaviest * self._sample.cost_unit

    def run(self) -> Search[BoundedClustering]:
        batch, sample = self._batch, self._sample
        stage = batch if self._is_complete else batch.stage(0, 0.7, _SAMPLE_SHARE_OF_TIME)
        start = self._unbounded(_START_SHARE_OF_TIME * stage.seconds_left)
        points, table, order = self._centres.layout(sample.rows)
        self._rows, demand = sample.rows[order], sample.bounds.demand[order]
        sites = Sites(
            points=points,
            table=table,
            weights=_above_zero(sample.weights[order]),
            demand=demand,
            units=units_of(demand),
            lower=0.0,
            upper=0.0,
            needs_rounding=sample.bounds.needs_rounding,
            is_spherical=self._centres.is_spherical,
        )
        self._colony = colony = Colony(stage, sites, self._cost_unit)
        if not colony.start(self._centres.on_sites(start, order), sample.bounds):
            raise self._bounds.not_met(self._k)
        record = yield from colony.run(
            self._is_complete,
            labels=lambda: [self._labels(colony.best)],
            centres=lambda: [self._centres.coordinates(self._on_rows(colony.best))],
            pheromone=lambda: [self._pheromone()],
            set_pheromone=lambda levels: np.copyto(colony.pheromone, levels[self._rows]),
        )
        best = colony.finish()
        if self._is_complete:
            return self._result(self._labels(best), self._on_rows(best), record)
        labels, centres, _ = self._all_rows.settle(self._on_rows(best), best.prices)
        return self._result(labels, centres, record)

    def _unbounded(self, seconds: float) -> Clustering:
        """One iteration of the estimator's own colony on the sites."""
        batch, sample, quick = self._batch, self._sample, copy(self._batch.settings)
        vars(quick).update(
            dict.fromkeys((*PARAMETERS, "target_cost", "max_evaluations", "record_every")),
            max_iter=1,
            time_limit=as_time_limit(seconds),
            device=batch.device.name,
            random_state=int(batch.seeds[0]),
            verbose=False,
        )
        X = batch.data
        if not self._is_complete:
            X = take_rows(X, sample.rows, quick._metric == "precomputed")
        weights = None if batch.weights is None and self._is_complete else sample.weights
        [found] = run_to_end(search_in_batches([quick], X, weights, None, Control()))
        assert isinstance(found, Clustering)
        return found

    def _on_rows(self, found: Solution) -> np.ndarray:
        return self._centres.on_rows(found.centres, self._rows)

    def _labels(self, found: Solution) -> np.ndarray:
        if not self._is_complete:
            return self._all_rows.cheapest(self._on_rows(found), found.prices)
        labels = np.empty_like(found.labels)
        labels[self._rows] = found.labels
        return labels

    def _pheromone(self) -> np.ndarray:
        levels = np.zeros(len(self._weights))
        levels[self._rows] = self._colony.pheromone
        return levels

    def _result(
        self, labels: np.ndarray, centres: np.ndarray, record: SearchRecord
    ) -> BoundedClustering:
        bounds = self._bounds
        loads = np.bincount(labels, bounds.demand, self._k)
        rounding = 2 * LOAD_ROUNDING * loads.max()
        if loads.min() < bounds.lowest - rounding or loads.max() > bounds.highest + rounding:
            raise bounds.not_met(self._k)
        cost = float((self._weights * self._centres.costs(centres, labels)).sum())
        if self._is_complete:
            record = record.ending_at(cost)
        return BoundedClustering(
            cost=cost,
            search=record,
            labels=labels,
            cluster_centers=self._centres.coordinates(centres),
            medoid_indices=self._centres.medoids(centres),
            sizes=loads * bounds.unit,
            pheromone=self._pheromone(),
        )


def _above_zero(weights: np.ndarray) -> np.ndarray:
    return np.where(weights > 0, np.maximum(weights, 2 * MIN_WEIGHT), MIN_WEIGHT)
