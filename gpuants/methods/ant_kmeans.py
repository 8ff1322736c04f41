"""AntKMeans: a colony with local search, in the place of scikit-learn's KMeans."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from gpuants.backend.device import Device, in_order, on_host, select_device
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import (
    FLAG,
    FRACTION,
    NONE,
    RandomState,
    Rule,
    integer,
    one_of,
)
from gpuants.engine.core.result import Clustering, Result
from gpuants.engine.core.state import Search, run_to_end
from gpuants.engine.core.validation import check_new_rows
from gpuants.engine.core.weights import check_weights
from gpuants.engine.fit_many import fit_many
from gpuants.engine.kmeans import sizing
from gpuants.engine.kmeans.colony import Colonies
from gpuants.engine.kmeans.globe import search_on_globe, with_groups_on_globe
from gpuants.engine.kmeans.lloyd import Rows, lloyd, nearest_labels
from gpuants.engine.kmeans.new_rows import as_rows, centre_distances, check_rows, label_rows
from gpuants.engine.kmeans.result import Means, means_of
from gpuants.engine.kmeans.rounds import Rounds
from gpuants.engine.kmeans.sample import distinct_sample
from gpuants.engine.kmeans.starts import Init, given_centres, one_per_start
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.engine.sizes.centres import MeanCentres
from gpuants.engine.streaming.centres import StreamedMeans
from gpuants.engine.streaming.new_rows import by_blocks
from gpuants.ops.distances.assignment import expect_assignment
from gpuants.ops.distances.space import check_enough_rows
from gpuants.ops.kmeans.neighbours import plan_neighbours
from gpuants.ops.kmeans.relocate import plan_ants
from gpuants.ops.kmeans.update import plan_end, plan_merge

_AUTO = one_of("auto")
_CENTRES = Rule(
    "an array of centres, or a function that returns one",
    lambda value: callable(value) or (hasattr(value, "__len__") and not isinstance(value, str)),
)


@dataclass(eq=False, repr=False)
class AntKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, AntEstimator):
    """Minimise the sum of squared distances to the clusters' means.

    Each ant moves one centre to a row elsewhere, and Hartigan's rule repairs the clusters around
    both places. The rows may be dense or sparse, and on a GPU already.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters. "auto" chooses it from `k_range`.
    metric : {"euclidean", "cosine", "great_circle"}, default="euclidean"
        "cosine" is spherical k-means: the centres have length 1, and the cost is the sum of the
        cosine distances to them. "great_circle" does that for rows of latitude and longitude in
        degrees. Its centres are such places, and its cost is the sum of the squared straight lines
        to them, in square kilometres.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        Where the search starts. An array has shape (n_clusters, n_features), and a callable is
        given (X, n_clusters, random_state=...) and returns one. Clusters that stay near a given
        centre keep its number. On large tables "k-means++" splits clusters, by the same draws.
    n_init : int or "auto", default="auto"
        Independent colonies, of which the best is kept. "auto" is 1: more time for one colony
        usually does more.
    min_size, max_size : float, default=None
        The least and the most rows in a cluster, or the least and the most `demand` if `fit` is
        given one. With any bound, a row's cluster need not have its nearest centre.
    balance : float, default=None
        Keep every size within this share of their mean. 0 makes them as equal as it can.
    n_ants : int or "auto", default="auto"
        The moves tried in an iteration. "auto" follows from the table's shape and the device.
    max_iter : int, default=None
        Stop after so many iterations.
    time_limit : float, default=None
        End within so many seconds, or at most one pass over the rows later.
    target_cost : float, default=None
        Stop at this cost.
    max_evaluations : int, default=None
        Stop before a colony has costed more solutions than this.
    n_iter_no_change : int, "auto" or None, default="auto"
        Stop after so many iterations without a relative gain of `tol`. "auto" waits longer the
        later the last gain came, and far longer when there is a `time_limit`.
    tol : float, default=1e-4
        The share of the cost that counts as a gain.
    max_samples : int, "auto" or None, default="auto"
        The ants place the centres on a sample of about so many rows, before the search goes on to
        all rows. "auto" is all of a small table, and 256 rows for each cluster of a large one.
    alpha : float, default=1.0
        The exponent of the pheromone in an ant's choices.
    beta : float, default=2.0
        The exponent of how little a cluster would be missed, in the choice of the one to remove.
    evaporation : float, default=0.3
        How far one ant's result moves a trail.
    k_range : (int, int), default=None
        The fewest and most clusters that n_clusters="auto" tries. By default it tries 2 to 10, and
        more while the best is at the top.
    record_every : int, default=None
        Keep the best labels in `snapshots_`, and a row of `trace_`, after every so many iterations.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where to compute. "auto" takes a GPU if there is one and the job is large enough. Sparse
        rows stay on the CPU.
    random_state : int, RandomState, Generator or None, default=None
        The seed. On one device and without a `time_limit`, it fixes the result.
    verbose : bool, default=False
        Show a progress bar.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted so that calls written for KMeans run. It changes nothing.
    copy_x : bool, default=True
        Accepted for the same reason. The input is never written to.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in float64.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, or with bounds on the sizes, the one that it was given.
    inertia_, cost_ : float
        The weighted sum of squared distances, or of cosine distances, to those centres.
    sizes_ : ndarray of shape (n_clusters,)
        With bounds on the sizes: each cluster's rows, or its sum of `demand`.
    pheromone_ : ndarray of shape (2, n_clusters)
        Each cluster's trail for removing its centre, and for inserting another one in it.
        With bounds on the sizes, it has one trail for each row instead.
    history_ : ndarray of shape (n_iter_,)
        The best cost after each iteration. If the time ran out on a sample, it is an estimate.
    n_iter_, n_evaluations_ : int
        The iterations, and the solutions costed.
    snapshots_, trace_ : list of Snapshot, record array
        What `record_every` kept.
    n_clusters_, k_choice_, k_scan_, outliers_ : int, KChoice, DataFrame, ndarray
        With n_clusters="auto": the number found, the verdict, its evidence and the outlying rows.
    device_, seconds_ : str, float
        Where the fit ran, and for how long.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of columns, and their names if they had any.

    References
    ----------
    Hartigan, J. A. and Wong, M. A. (1979). Algorithm AS 136: A k-means clustering algorithm.
    Applied Statistics 28(1), 100-108. https://doi.org/10.2307/2346830

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuants import AntKMeans
    >>> model = AntKMeans(3, random_state=0).fit(load_iris().data)
    >>> round(model.inertia_, 2)
    78.85
    """

    n_clusters: int | str = 8
    _: KW_ONLY
    metric: str = "euclidean"
    init: Init = "k-means++"
    n_init: int | str = "auto"
    min_size: float | None = None
    max_size: float | None = None
    balance: float | None = None
    n_ants: int | str = "auto"
    max_iter: int | None = None
    time_limit: float | None = None
    target_cost: float | None = None
    max_evaluations: int | None = None
    n_iter_no_change: int | str | None = "auto"
    tol: float = 1e-4
    max_samples: int | str | None = "auto"
    alpha: float = 1.0
    beta: float = 2.0
    evaporation: float = 0.3
    k_range: tuple[int, int] | None = None
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False
    algorithm: str = "lloyd"
    copy_x: bool = True

    _takes_weights = True
    _bounded_centres = MeanCentres
    _streamed_centres = StreamedMeans
    _labels_are_nearest = True
    _prepared_by = ("metric",)
    _per_colony = frozenset(
        {"n_clusters", "k_range", "init", "n_init", "max_iter", "n_iter_no_change", "tol"}
        | {"target_cost", "max_evaluations", "alpha", "beta", "evaporation"}
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "metric": one_of("euclidean", "cosine", "great_circle"),
        "init": one_of("k-means++", "random") | _CENTRES,
        "n_init": integer(1) | _AUTO,
        "n_ants": integer(1) | _AUTO,
        "max_iter": integer(1) | NONE,
        "n_iter_no_change": integer(1) | _AUTO | NONE,
        "tol": FRACTION,
        "max_samples": integer(1) | _AUTO | NONE,
        "algorithm": one_of("lloyd", "elkan"),
        "copy_x": FLAG,
    }

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        demand: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows of `X`, a NumPy, pandas, CuPy, torch or sparse table. `y` is ignored.

        `sample_weight` multiplies each row's cost. `demand` is what it counts toward a size.
        """
        fit_many([self], X, sample_weight, demand=demand)
        return self

    @by_blocks
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster whose centre is nearest to each row."""
        return label_rows(self, check_new_rows(self, X, as_rows), measures=False)[0]

    @by_blocks
    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the cost of the rows at their nearest centres."""
        costs = label_rows(self, check_new_rows(self, X, as_rows), measures=True)[1]
        weights = check_weights(sample_weight, [self], len(costs))
        return -float((costs if weights is None else weights * costs).sum())

    @by_blocks
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the distance from each row to each centre."""
        return centre_distances(self, check_new_rows(self, X))

    @property
    def cost_name(self) -> str:
        return "total_distance" if self.metric == "cosine" else "wcss"

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _n_starts(self) -> int:
        return 1 if self.n_init == "auto" else int(self.n_init)

    def check_params(self) -> None:
        super().check_params()
        if not (self.n_iter_no_change or self.max_iter or self.time_limit or self.max_evaluations):
            raise ValueError("n_iter_no_change=None needs a max_iter or a time_limit to stop at")

    def _check_input(self, X: ArrayLike) -> Any:
        return check_rows(as_rows(X), self.metric)

    def _check_data(self, data: Any) -> None:
        k = int(self.n_clusters)
        check_enough_rows(k, data.shape[0])
        if isinstance(self.max_samples, Integral) and self.max_samples < k:
            raise ValueError(f"n_clusters={k} is more than max_samples={self.max_samples}")

    def _host_bytes(self, n: int, d: int) -> float:
        return sizing.BYTES_PER_LABEL * n

    def _card_bytes(self, n: int, d: int) -> float:
        return 0  # The copy's size depends on its type, which `_colony_bytes` can see.

    def _workload(self, n: int, d: int) -> Workload:
        return Workload.total([sizing.workload(self, n, d)] * self._n_starts)

    def _colony_bytes(self, data: Any, device: Device) -> int:
        return sizing.search_bytes(self, data, device)

    @classmethod
    def _search(cls, batch: Batch["AntKMeans", Any]) -> Search[list[Means]]:
        if batch.settings.metric == "great_circle":
            return (yield from search_on_globe(batch, cls._search))
        batch, owners = one_per_start(batch, [each._n_starts for each in batch.estimators])
        is_small = sizing.suits_colonies(batch.settings, batch.data)
        found = yield from (_search_apart if is_small else _search_together)(batch)
        best: dict[int, Means] = {}
        for owner, result in zip(owners, found, strict=True):
            if owner not in best or result.cost < best[owner].cost:
                best[owner] = result
        return list(best.values())

    def _with_groups(self, result: Clustering, aside: SetAside) -> Result:
        if self.metric == "great_circle":
            return with_groups_on_globe(result, aside)
        return super()._with_groups(result, aside)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _search_apart(batch: Batch[AntKMeans, Any]) -> Search[list[Means]]:
    """On a small table each ant repairs a copy of its own, so every try is costed exactly."""
    device, X = batch.device, np.asarray(on_host(batch.data), np.float64)
    expect_assignment(X.shape[1])
    alone = [batch.colony(c) for c in range(len(batch))]
    tables = [Rows(X, None if own.weights is None else own.weights[0]) for own in alone]
    n_weightings = 1 if batch.weights is None else len(batch.weights)
    samples = [distinct_sample(X, rows.weights) for rows in tables[:n_weightings]]
    given = list(map(given_centres, alone, tables))
    colonies = Colonies(batch, samples * (len(batch) // n_weightings), given)
    partitions, ants = colonies.partitions, colonies.ants
    end_iteration = in_order(
        plan_neighbours(device, partitions),
        plan_end(device, partitions, colonies.best_centres, colonies.ranking.history),
    )
    steps = [plan_ants(device, partitions, ants), plan_merge(device, partitions, ants)]
    end_iteration()
    records = yield from colonies.run([*steps, end_iteration])
    results, host = [], select_device("cpu")
    for own, rows, centres, record, pheromone in zip(
        alone, tables, colonies.centres(), records, colonies.pheromones(), strict=True
    ):
        found = nearest_labels(host, rows, centres)
        # Unless a row prefers another centre, the centres are their clusters' means already.
        if not math.isclose(found.cost, record.history[-1]):
            found = lloyd(host, rows, found, lambda: batch.seconds_left > 0)
        results.append(means_of(found, int(own.settings.n_clusters), record, pheromone))
    return results


def _search_together(batch: Batch[AntKMeans, Any]) -> Search[list[Means]]:
    """On any other table the ants share one partition, and colonies take turns."""
    if issparse(batch.data):
        batch = replace(batch, device=select_device("cpu"))
    X = batch.data if issparse(batch.data) else batch.device.upload(batch.data)
    results = []
    for c, own in enumerate(batch.one_by_one()):
        weights = None if own.weights is None else own.weights[0]
        rows = Rows(X, weights, own.settings.metric == "cosine")
        rounds = Rounds(own, rows, given_centres(own, rows))
        record = run_to_end(rounds.run()) if c else (yield from rounds.run())
        centres, pheromone = rounds.centres(), rounds.pheromone()
        del rounds  # Its lists make room for the labels.
        found = nearest_labels(batch.device, rows, centres)
        result = means_of(found, len(centres), record, pheromone)
        results.append(replace(result, device=batch.device.name))
    return results
