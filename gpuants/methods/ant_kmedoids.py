"""AntKMedoids: a colony with local search for the k-medoids (p-median) problem."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from gpuants.backend.device import Device
from gpuants.backend.memory_checks import check_memory
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.mixed_tables import check_mixed_table
from gpuants.engine.core.parameters import RandomState, Rule, between, integer, one_of
from gpuants.engine.core.predict import FittedCentres, NearestCentreMixin
from gpuants.engine.core.result import Clustering, Result
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import check_new_rows, check_sparse_table, check_table
from gpuants.engine.core.weights import check_weights
from gpuants.engine.distances.host_metrics import (
    HOST_METRICS,
    TAKE_GAPS,
    HostCentres,
    HostRows,
    Table,
)
from gpuants.engine.distances.path_graph import MEDOID_METRICS, PathGraph, graph_bytes
from gpuants.engine.distances.rows import RowDistances, card_bytes, row_distances, rows_bytes
from gpuants.engine.fit_many import fit_many
from gpuants.engine.kmedoids.colonies import MedoidBatch, MedoidColonies, MedoidResult
from gpuants.engine.kmedoids.sites import SearchSize, sharing_a_table
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.engine.sizes.centres import MedoidCentres
from gpuants.engine.streaming.centres import StreamedMedoids
from gpuants.engine.streaming.new_rows import by_blocks
from gpuants.ops.core.ranking import HISTORY_RING, plan_ranking
from gpuants.ops.distances.precomputed import distances_to_medoids
from gpuants.ops.distances.space import padded
from gpuants.ops.kmedoids.pheromone import (
    Patience,
    make_stalls,
    plan_deposits,
    plan_selection_weights,
    plan_stall_test,
)
from gpuants.ops.kmedoids.swap_rounds import FLOAT64_SHARE, blocks_per_ant
from gpuants.ops.kmedoids.swap_search import plan_swap_search, search_bytes

# "auto" waits k / 2 iterations within these bounds, and at most so many table entries' worth.
_PATIENCE_ENTRIES, _MIN_PATIENCE, _MAX_PATIENCE = 4e7, 2, 40
# Once so many ants or more all have the best cost, it is probably the optimum, and the more surely
# the smaller the table: the wait shrinks with the square of the sites below this number.
_QUORUM, _SITES_FOR_FULL_WAIT = 4, 900
# They then wait at most this share as long, unless tied distances let them drift across a plateau.
_SHARE_IF_AGREED = 1 / 8
_SHARE_IF_EASY = 1 / 4  # On a plateau too, if the first iteration found the best cost.
_BYTES_PER_CENTRE_VALUE = 4 * 8  # Four float64 copies, while the centres are in use.


@dataclass(eq=False, repr=False)
class AntKMedoids(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NearestCentreMixin, AntEstimator
):
    """Choose the rows that minimise the summed distance from every row to its nearest one.

    Each ant keeps a set of such rows, called medoids. Again and again it moves a few to rows drawn
    by pheromone^alpha x the distance that they would save, repairs the set by swaps, and keeps it
    if it is no worse. All ants mark their medoids, so each is drawn to try the others' choices.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of medoids. "auto" scans `k_range`.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "precomputed" for a square
        matrix of distances, or "path" for clusters of any shape. With "cosine", the rows may be
        a SciPy sparse matrix. "gower" takes a DataFrame of numbers, categories and gaps. The other
        names of SciPy and scikit-learn work as there, and so does a symmetric function of two rows.
        "great_circle" gives kilometres between rows of latitude and longitude, in degrees.
    p : float, default=None
        The order of the "minkowski" metric, from 1 up. None means 2.
    min_size, max_size : float, default=None
        The least and the most rows in a cluster, or the least and the most `demand` if `fit` is
        given one. With any bound, a row's cluster need not have its nearest centre.
    balance : float, default=None
        Keep every size within this share of their mean. 0 makes them as equal as it can.
    n_ants : int, default=4
        The sets of medoids that are improved side by side.
    max_iter : int, default=1000
        The most iterations. In the first, each ant builds and repairs one set. In each later one
        it makes a try for every 4 clusters, and at most 32.
    max_evaluations : int, default=None
        The most tries of all ants together. A try counts once, however many swaps repair it.
    n_iter_no_change : int or "auto", default="auto"
        Stop after so many iterations that lower the cost by less than the share `tol` in all.
        "auto" waits longer for more clusters, and less long on more rows. Without a `time_limit`
        it stops sooner once all the ants agree, most of all on a small table.
    tol : float, default=1e-4
        The share of the cost that counts as progress.
    time_limit : float, default=None
        Stop so many seconds after the start of the fit. The first iteration and the labelling of
        all rows always run.
    target_cost : float, default=None
        Stop at this cost. It has no effect on a search among sites.
    alpha : float, default=1.0
        The pheromone's power. 0 turns it off.
    evaporation : float, default=0.3
        The share of the pheromone that each iteration renews.
    max_sites : int or "auto", default="auto"
        With more rows than this, the colony runs on so many weighted rows, called sites, that stand
        for the rest. Its medoids are then refined on all rows. "auto" takes all of up to 12,000
        rows (5,000 under the path metric), and 5,000 of any more. It takes as few as 256 if
        `time_limit` is too short for that.
    k_range : (int, int), default=None
        The fewest and most clusters that n_clusters="auto" tries. By default it tries 2 to 10, and
        more while the best is at the top.
    record_every : int, default=None
        Add to `snapshots_` and `trace_` after every so many iterations.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where the colony runs. "auto" takes a GPU if one works and the job is large enough.
    random_state : int, RandomState or Generator, default=None
        The seed. On one device and without `time_limit`, it fixes the result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The medoids' rows.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Their coordinates, unless the distances are precomputed. For a table with categories or
        gaps, it is a DataFrame of those rows.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest medoid, or with bounds on the sizes, the one that it was given.
    inertia_, cost_ : float
        The weighted sum of the distances from all rows to their medoids.
    sizes_ : ndarray of shape (n_clusters,)
        With bounds on the sizes: each cluster's rows, or its sum of `demand`.
    pheromone_ : ndarray of shape (n_samples,)
        The fading share of ants with a medoid on each row. With bounds on the sizes, it shows
        where the last tries gained.
    history_ : ndarray of shape (n_iter_,)
        The best cost after each iteration. On sites it is their cost, which differs from `cost_`.
    n_iter_ : int
        The iterations that ran.
    n_evaluations_ : int
        The tries that the ants made.
    snapshots_ : list of Snapshot
        The iteration, the seconds and the best labels at every `record_every` iterations.
    trace_ : structured ndarray
        With `record_every`: the evaluations, seconds, costs and pheromone entropy at those times.
    n_clusters_ : int
        With `n_clusters="auto"`: the clusters found, including those of outliers.
    k_choice_ : KChoice
        With `n_clusters="auto"`: the chosen k and the evidence for it.
    k_scan_ : DataFrame
        With `n_clusters="auto"`: the measures of each k that was tried.
    outliers_ : ndarray
        With `n_clusters="auto"`: the far rows that were given clusters of their own.
    device_ : str
        "cpu" or "gpu".
    seconds_ : float
        The time of the search, without compiling.
    n_features_in_ : int
        The columns of the fitted table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.

    References
    ----------
    Schubert and Rousseeuw (2021), "Fast and eager k-medoids clustering: O(k) runtime improvement
    of the PAM, CLARA, and CLARANS algorithms", Information Systems 101, for the prices of swaps.

    Resende and Werneck (2007), "A fast swap-based local search procedure for location problems",
    Annals of Operations Research 150, for keeping those prices up to date.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuants import AntKMedoids
    >>> model = AntKMedoids(3, random_state=0).fit(load_iris().data)
    >>> model.medoid_indices_.tolist(), round(model.inertia_, 2)
    ([7, 78, 112], 98.13)
    """

    n_clusters: int | str = 8
    _: KW_ONLY
    metric: str | Callable[[np.ndarray, np.ndarray], float] = "euclidean"
    p: float | None = None
    min_size: float | None = None
    max_size: float | None = None
    balance: float | None = None
    n_ants: int = 4
    max_iter: int = 1000
    max_evaluations: int | None = None
    n_iter_no_change: int | str = "auto"
    tol: float = 1e-4
    time_limit: float | None = None
    target_cost: float | None = None
    alpha: float = 1.0
    evaporation: float = 0.3
    max_sites: int | str = "auto"
    k_range: tuple[int, int] | None = None
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    cost_name = "total_distance"

    _per_colony = frozenset(
        "n_clusters k_range max_iter max_evaluations n_iter_no_change tol target_cost alpha "
        "evaporation verbose".split()
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "metric": MEDOID_METRICS | HOST_METRICS,
        "n_iter_no_change": integer(1) | one_of("auto"),
        "tol": between(0, 0.5),
        "max_sites": integer(32, 100_000) | one_of("auto"),
    }
    _prepared_by = ("metric", "p")
    _takes_weights = True
    _bounded_centres = MedoidCentres
    _streamed_centres = StreamedMedoids
    _labels_are_nearest = True
    _host_metric = None  # A fit under one of HOST_METRICS sets it.

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        demand: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows of `X`. `y` is ignored.

        `sample_weight` multiplies each row's distance, and a row of weight 0 is never a medoid.
        `demand` is what each row counts toward a size.
        """
        fit_many([self], X, sample_weight, demand=demand)
        return self

    @by_blocks
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster whose medoid is nearest to each row.

        With `metric="precomputed"`, a row holds distances to the objects that were fitted. With
        `metric="path"`, its path starts with a hop to one of its nearest fitted rows.
        """
        if self._host_metric is None:
            return super().predict(X)
        return self._centres().nearest_and_distances(check_new_rows(self, X))[0]

    @by_blocks
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the distance from each row to each medoid. `X` is as for `predict`."""
        rows = check_new_rows(self, X)
        if self.metric == "path":
            return self._paths.distances(rows, self.cluster_centers_).astype(rows.dtype)
        if self.metric == "precomputed":
            return distances_to_medoids(rows, self.medoid_indices_)
        return self._centres().distances(rows)

    @by_blocks
    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the weighted sum of the distances from rows to their nearest medoids."""
        rows = check_new_rows(self, X)
        if self.metric == "precomputed":
            distances = distances_to_medoids(rows, self.medoid_indices_).min(axis=1)
        else:
            fitted = self._paths if self.metric == "path" else self._centres()
            _, distances = fitted.nearest_and_distances(rows)
        weights = check_weights(sample_weight, [self], len(distances))
        return -float((distances if weights is None else weights * distances).sum(dtype=np.float64))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric == "cosine"
        tags.input_tags.allow_nan = self.metric in TAKE_GAPS
        if not HOST_METRICS.accepts(self.metric):
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @classmethod
    def _search(cls, batch: MedoidBatch) -> Search[list[MedoidResult]]:
        results: dict[int, MedoidResult] = {}
        for positions, part, n_sites in sharing_a_table(batch):
            found = yield from cls._search_sites(MedoidColonies(part, n_sites))
            results.update(zip(positions, found, strict=True))
        return [results[position] for position in range(len(batch))]

    @staticmethod
    def _search_sites(work: MedoidColonies) -> Search[list[MedoidResult]]:
        device, colonies, n_sites = work.batch.device, work.colonies, len(work.sites)
        rules = [
            (each.tol, each._patience(n_sites, work.has_ties)) for each in work.batch.estimators
        ]
        return work.run(
            plan_selection_weights(device, colonies, work.trail),
            plan_swap_search(device, work.problem, colonies, work.ants),
            plan_ranking(device, colonies, work.costs, work.ranking, [(work.medoids, work.best)]),
            plan_deposits(device, colonies, work.medoids, work.trail),
            plan_stall_test(device, colonies, work.costs, make_stalls(device, rules)),
        )

    def _with_groups(self, result: Clustering, aside: SetAside) -> Result:
        data = self._prepare(aside.X)
        if isinstance(data, HostRows):
            result = aside.added_to(replace(result, cluster_centers=None), objective=None)
            assert isinstance(result, MedoidResult)
            result = result.measured_by(data)
        else:
            result = aside.added_to(result, objective=None)
        assert result.medoid_indices is not None
        [(labels, distances)] = data.assignments(aside.device, [result.medoid_indices])
        cost = (distances if aside.weights is None else aside.weights * distances).sum()
        return replace(result, labels=labels, cost=float(cost))

    def _patience(self, n_sites: int, has_ties: bool = True) -> Patience:
        if self.n_clusters == 1:  # The first swap is the best of all.
            return Patience(0, 0, 0)
        if self.n_iter_no_change != "auto":
            return Patience(*3 * [int(self.n_iter_no_change)])
        wanted = min(max(math.ceil(int(self.n_clusters) / 2), _MIN_PATIENCE), _MAX_PATIENCE)
        usual = min(wanted, math.ceil(_PATIENCE_ENTRIES / n_sites**2))
        if self.n_ants < _QUORUM or self.time_limit:
            return Patience(usual, usual, usual)
        share = min((n_sites / _SITES_FOR_FULL_WAIT) ** 2, 1 if has_ties else _SHARE_IF_AGREED)
        return Patience(usual, int(usual * share), int(usual * min(share, _SHARE_IF_EASY)))

    def _search_size(self, n: int, d: int) -> SearchSize:
        return SearchSize(n, d, self._metric, int(self.n_ants), int(self.n_clusters))

    def _n_sites(self, n: int, d: int, seconds: float | None = None) -> int:
        """The rows that it searches, if it has so many seconds or else its whole `time_limit`."""
        wanted = self.max_sites
        if wanted == "auto":
            seconds = seconds or self.time_limit or math.inf
            wanted = self._search_size(n, d).auto_sites(seconds)
        return min(n, max(int(wanted), 2 * int(self.n_clusters)))

    @property
    def _n_features_out(self) -> int:
        return len(self.medoid_indices_)

    def _centres(self) -> FittedCentres | HostCentres:
        if self._host_metric is not None:
            return HostCentres(self._host_metric, self.cluster_centers_)
        return FittedCentres(self.cluster_centers_, self.device, self._metric, self.p)

    def _check_input(self, X: ArrayLike) -> Table | csr_array:
        if not issparse(X):
            return check_mixed_table(X) if self.metric in TAKE_GAPS else check_table(X)
        if self.metric != "cosine":
            raise ValueError(
                f"sparse rows need metric='cosine', but metric is {self.metric!r}; "
                "for any other, make them dense with toarray()"
            )
        return check_sparse_table(X)

    def _prepare(self, X: Table | csr_array) -> RowDistances | PathGraph:
        if HOST_METRICS.accepts(self.metric):
            return HostRows(X, self.metric)
        return PathGraph(X) if self.metric == "path" else row_distances(X, self._metric, self.p)

    def _check_data(self, data: RowDistances | PathGraph) -> None:
        data.check_n_clusters(int(self.n_clusters))
        if issparse(data.source):  # The centres are dense even so.
            needed = _BYTES_PER_CENTRE_VALUE * int(self.n_clusters) * data.source.shape[1]
            check_memory(
                "AntKMedoids", needed, advice="that is for cluster_centers_, so use fewer columns"
            )

    def _workload(self, n: int, d: int) -> Workload:
        n_sites, n_ants = max(1, self._n_sites(n, d)), int(self.n_ants)
        patience = self._patience(n_sites).usual
        nanoseconds = self._search_size(n, d).nanoseconds(n_sites, min(self.max_iter, 1 + patience))
        return Workload(nanoseconds, n_ants * blocks_per_ant(n_sites), FLOAT64_SHARE)

    def _host_bytes(self, n: int, d: int) -> float:
        """All but the table of sites, which is on the device and has a check of its own."""
        return graph_bytes(n, d) if self.metric == "path" else rows_bytes(n, d, self._metric)

    def _card_bytes(self, n: int, d: int) -> float:
        return card_bytes(self._n_sites(n, d), d)

    def _colony_bytes(self, data: RowDistances | PathGraph, device: Device) -> int:
        n_objects = padded(self._n_sites(*data.shape))
        searching = search_bytes(device, n_objects, int(self.n_ants), int(self.n_clusters))
        # Besides: the history, and each row's label and pheromone in the result.
        return searching + 8 * HISTORY_RING + (4 + 2 * 8) * len(data)
