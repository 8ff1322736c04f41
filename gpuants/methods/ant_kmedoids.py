"""AntKMedoids: a colony with local search for the k-medoids (p-median) problem."""

import time
from collections import defaultdict
from typing import Any, ClassVar, Self

import numpy as np

from gpuants.backend.device import Device
from gpuants.backend.workload import Workload
from gpuants.methods.batching import Batch
from gpuants.methods.fit_many import fit_many
from gpuants.methods.footprint import check_free
from gpuants.methods.history import scaled_to
from gpuants.methods.medoid_estimator import MEDOID_METRICS, MedoidEstimator
from gpuants.methods.medoid_sites import choose_sites, recentre
from gpuants.methods.parameters import Rule, between, one_of, whole
from gpuants.methods.path_graph import PathGraph, graph_bytes
from gpuants.methods.ranked_search import colonies_of, search
from gpuants.methods.row_distances import RowDistances
from gpuants.ops.medoid_appeal import make_trail, plan_appeal
from gpuants.ops.medoid_search import ant_bytes, make_medoid_ants, plan_medoid_search
from gpuants.ops.ranking import HISTORY_RING, make_ranking, plan_ranking
from gpuants.ops.space import padded

_ROUNDING = 1e-6  # Of a cost that is summed from float32 distances.
_LEAST_WEIGHT = 1e-30  # Of the largest: float32 must not round a weight to 0.
# "auto" waits this many table entries' worth of iterations, and no fewer or more than these.
_PATIENCE_ENTRIES, _PATIENCE_RANGE = 4e7, (2, 40)
# Once so many ants or more all have one cost, the problem is probably easy.
_QUORUM, _SHARE_IF_AGREED = 4, 0.25
# Sites can cost 1% more than all rows do, so they are for data whose table is a burden.
_MOST_ROWS_A_TABLE, _USUAL_SITES = 12_000, 5000


class AntKMedoids(MedoidEstimator):
    """Choose the rows that minimise the summed distance from every row to its nearest one.

    Each ant keeps a set of medoids. Again and again it lifts a few, lays them on rows drawn by
    pheromone^alpha x the distance that they would save, repairs the set by swaps, and keeps it if
    it is no worse. All ants mark their medoids, so each is drawn to try the others' choices.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" scans `k_range`.
    metric : str
        "euclidean", "manhattan", "chebyshev", "minkowski" (of order `p`), "cosine",
        "precomputed" for a square distance matrix, or "path" for clusters of any shape.
    n_iter_no_change : int or "auto"
        Stop after so many iterations that lower the cost by less than the share `tol` in all.
        "auto" waits longer for more clusters, and less long on more rows. Without a `time_limit`
        it waits a quarter as long once all the ants agree with the first iteration's best.
    time_limit, target_cost : float, optional
        Also stop after so many seconds of search, or at this cost.
    alpha, evaporation : float
        The pheromone's power (0 turns it off), and the share of it that each iteration renews.
    max_sites : int or "auto"
        With more rows than this, the colony runs on so many weighted rows that stand for the
        rest. Its medoids are then refined on all rows. "auto" takes all of up to 12,000 rows
        (5,000 under the path metric), and 5,000 of any more.

    Attributes
    ----------
    medoid_indices_ : the medoids' rows
    cluster_centers_ : their coordinates, unless the distances are precomputed
    labels_ : each row's nearest medoid
    inertia_, cost_ : the weighted sum of those distances, over all rows
    pheromone_ : (n_samples,), the fading share of ants with a medoid on each row
    history_, n_iter_, snapshots_ : as for `ACOC`
    """

    cost_name = "total_distance"

    _per_colony = frozenset(
        "n_clusters k_range max_iter n_iter_no_change tol target_cost alpha evaporation "
        "verbose".split()
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "metric": MEDOID_METRICS,
        "n_iter_no_change": whole(1) | one_of("auto"),
        "tol": between(0, 0.5),
        "max_sites": whole(32, 100_000) | one_of("auto"),
    }
    _takes_weights = True

    n_ants: int
    n_iter_no_change: int | str
    max_sites: int | str

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        metric: str = "euclidean",
        p: float | None = None,
        n_ants: int = 4,
        max_iter: int = 1000,
        n_iter_no_change: int | str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        target_cost: float | None = None,
        alpha: float = 1.0,
        evaporation: float = 0.3,
        max_sites: int | str = "auto",
        k_range: tuple[int, int] = (2, 10),
        record_every: int | None = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`sample_weight` multiplies each row's distance. A row of weight 0 is never a medoid."""
        fit_many([self], X, sample_weight)
        return self

    def _n_sites(self, n_rows: int) -> int:
        most = self.max_sites
        if most == "auto":
            is_affordable = n_rows <= _MOST_ROWS_A_TABLE and self.metric != "path"
            most = n_rows if is_affordable else _USUAL_SITES
        return min(n_rows, max(int(most), 2 * int(self.n_clusters)))

    def _patience(self, n_sites: int) -> tuple[int, int]:
        """In general, and once all the ants agree with the first iteration's best."""
        if self.n_clusters == 1:  # The first swap is the best of all.
            return 0, 0
        if self.n_iter_no_change != "auto":
            return int(self.n_iter_no_change), int(self.n_iter_no_change)
        wanted = min(int(self.n_clusters) / 2, _PATIENCE_ENTRIES / n_sites**2)
        patience = int(np.clip(np.ceil(wanted), *_PATIENCE_RANGE))
        trusts_agreement = self.n_ants >= _QUORUM and not self.time_limit
        return patience, int(patience * _SHARE_IF_AGREED) if trusts_agreement else patience

    def _host_bytes(self, n: int, d: int) -> float:
        """The table of sites is on the device, and is checked when its precision is known."""
        if self.metric == "path":
            return graph_bytes(n, d)
        return n * (100 + d * (20 if self.metric == "cosine" else 12))

    def _workload(self, n: int, d: int) -> Workload:
        return Workload(n * n * (d / 50 + int(self.n_ants) * (1 + int(self.n_clusters) / 8)))

    def _colony_bytes(self, data: Any, device: Device) -> int:
        stride = padded(self._n_sites(len(data)))
        ants = int(self.n_ants) * ant_bytes(stride, int(self.n_clusters))
        return ants + 20 * stride + 8 * HISTORY_RING

    @classmethod
    def _fit_batch(cls, batch: Batch) -> None:
        data, settings, n = batch.data, batch.settings, len(batch.data)
        if not isinstance(data, PathGraph):
            data = RowDistances(data, settings.metric, settings.p)
        weights = np.ones((1, n)) if batch.weights is None else batch.weights
        # Colonies share a table if it has all the rows, or the same sites.
        groups = defaultdict(list)
        for c, estimator in enumerate(batch.estimators):
            n_sites = estimator._n_sites(n)
            groups[n_sites, c % len(weights) if n_sites < n else 0].append(c)
        done = 0
        for (n_sites, _), members in groups.items():

            def progress(share: float, done: int = done, size: int = len(members)) -> None:
                batch.progress((done + share * size) / len(batch))

            part = Batch(
                [batch.estimators[c] for c in members],
                data,
                batch.device,
                batch.seeds[members],
                weights if len(weights) == 1 else weights[members],
                progress,
            )
            _fit_group(part, n_sites)
            done += len(members)


def _fit_group(batch: Batch, n_sites: int) -> None:
    data, device, n = batch.data, batch.device, len(batch.data)
    # A second copy: on a GPU to make the table symmetric, or else to round it from float64.
    is_fine = isinstance(data, RowDistances) and data.precision == np.float64
    needed = (12.5 if is_fine else 8.5 if device.is_gpu else 4.5) * padded(n_sites) ** 2
    advice = f"that is a table of {n_sites:,} sites, so lower max_sites"
    check_free(batch.settings, needed, device, advice)
    assert batch.weights is not None
    weights = np.broadcast_to(batch.weights, (len(batch), n))
    sites, site_weights = np.arange(n), weights
    if n_sites < n:
        sites, _, summed = choose_sites(device, data, weights[0], n_sites)
        site_weights = np.broadcast_to(summed, (len(batch), len(sites)))
    table, order = data.ordered_table(device, sites)
    deadline = time.perf_counter() + (batch.settings.time_limit or np.inf)
    found = _run_colonies(batch, table, sites[order], site_weights[:, order])
    del table
    if n_sites < n and isinstance(data, RowDistances):
        found = [
            recentre(device, data, weights[c], found[c], int(seed), deadline)
            for c, seed in enumerate(batch.seeds)
        ]
    found = [_in_order(medoids, data.source) for medoids in found]
    for c, (labels, distances) in enumerate(data.assignments(device, found)):
        estimator = batch.estimators[c]
        estimator.medoid_indices_, estimator.labels_ = found[c], labels
        estimator.cost_ = estimator.inertia_ = cost = float((weights[c] * distances).sum())
        if data.source is not None:
            estimator.cluster_centers_ = data.source[found[c]].astype(np.float64)
        if isinstance(data, PathGraph):
            estimator._paths = data.predictor(labels, distances)
        estimator.history_ = scaled_to(estimator.history_, cost)
        if taken := estimator.snapshots_:
            states = data.assignments(
                device, [_in_order(each.state, data.source) for each in taken]
            )
            estimator.snapshots_ = [
                snapshot._replace(state=state)
                for snapshot, (state, _) in zip(taken, states, strict=True)
            ]


def _in_order(medoids: np.ndarray, source: np.ndarray | None) -> np.ndarray:
    """Number clusters by their coordinates, so that neither the seed nor the rows' order does."""
    return np.sort(medoids) if source is None else medoids[np.lexsort(source[medoids].T[::-1])]


def _run_colonies(
    batch: Batch, table: Any, sites: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Each colony's best medoids, as rows of the data."""
    device, xp, estimators = batch.device, batch.device.xp, batch.estimators
    n_colonies, n_ants, n = len(batch), int(batch.settings.n_ants), len(batch.data)
    n_clusters = batch.values("n_clusters", int)
    k, heaviest = int(n_clusters.max()), weights.max(axis=1, keepdims=True)
    shares = np.zeros((n_colonies, len(table)), np.float32)
    shares[:, : len(sites)] = np.where(weights, np.maximum(weights / heaviest, _LEAST_WEIGHT), 0)
    cost_units = batch.data.unit * heaviest[:, 0] / (1 + _ROUNDING)
    # The sites' cost is below that of all rows, so it cannot show that a target has been met.
    colonies = colonies_of(batch, cost_units if len(sites) == n else np.finfo(float).max)

    ants = make_medoid_ants(device, n_colonies * n_ants, len(table), k)
    medoids, best = ants.medoids.reshape(n_colonies, n_ants, k), xp.zeros((n_colonies, k), np.int32)
    patience = np.array([estimator._patience(len(sites)) for estimator in estimators])
    trail = make_trail(device, len(table), patience, batch.values("tol", float))
    ranking = make_ranking(device, n_colonies, n_ants, int(batch.values("max_iter", int).max()))
    costs = ants.cost.reshape(n_colonies, n_ants)
    steps = [
        plan_medoid_search(device, table, xp.asarray(shares), trail.appeal, colonies, ants),
        plan_ranking(device, colonies, costs, ranking, [(medoids, best)]),
        plan_appeal(device, colonies, medoids, costs, trail),
    ]

    def best_so_far() -> Any:
        found = [row[:k] for row, k in zip(device.to_host(best), n_clusters, strict=True)]
        for own in found:
            if own.min() < 0:
                raise ValueError(
                    f"n_clusters={len(own)} is more than the data's {(own >= 0).sum()} distinct "
                    "points"
                    + " with a sample_weight above 0"
                    * (not weights.all() or len(sites) < n)
                )
        return [sites[own] for own in found]

    search(batch, colonies, ranking, steps, best_so_far)
    for estimator, levels in zip(estimators, device.to_host(trail.levels), strict=True):
        estimator.pheromone_ = np.zeros(n)
        estimator.pheromone_[sites] = levels[: len(sites)]
    return best_so_far()
