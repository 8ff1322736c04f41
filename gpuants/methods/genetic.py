"""The genetic algorithm of the GA2C2A paper, which searches for one seed object a cluster."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import Array, Device
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import FRACTION, RandomState, integer
from gpuants.engine.core.predict import NearestCentreMixin
from gpuants.engine.core.ranked import RankedSearch, colonies_of
from gpuants.engine.core.result import Clustering, SearchRecord
from gpuants.engine.core.state import Search
from gpuants.engine.core.weights import check_repeat_counts
from gpuants.engine.fit_many import fit_many
from gpuants.engine.heaps.centres import (
    Assignment,
    Centres,
    assign,
    clusterings,
    copies_bytes,
    host_bytes,
)
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.ops.core.ranking import make_ranking, plan_ranking
from gpuants.ops.distances.distinct_rows import distinct_rows
from gpuants.ops.distances.space import DeviceSpace, Space, make_space
from gpuants.ops.heaps.breeding import (
    MAX_POPULATION,
    make_population,
    plan_breeding,
    plan_stall_check,
)
from gpuants.ops.heaps.cmeans import (
    make_centre_sets,
    plan_round,
    round_blocks,
    round_bytes,
    round_nanoseconds,
)

GENETIC_RULES = {
    "population_size": integer(2, MAX_POPULATION),
    "crossover_rate": FRACTION,
    "crossover_tries": integer(1, 1000),
    "min_generations": integer(1),
    "tol": FRACTION,
    "patience": integer(1),
}
_BREEDING = "crossover_rate", "crossover_tries", "min_generations", "tol", "patience"
GENETIC_PER_COLONY = frozenset(
    {*_BREEDING, "n_clusters", "k_range", "mutation_rate", "max_evaluations", "verbose"}
)
_BYTES_PER_LABEL = 32  # A colony's labels and candidates, in the types that they pass through.


@dataclass(frozen=True, kw_only=True)
class GeneticResult(Clustering):
    seed_indices: np.ndarray


class Evolved(NamedTuple):
    """The best chromosomes of a batch."""

    seeds: np.ndarray  # (colonies, k): the rows that they mark.
    labels: np.ndarray  # (colonies, n)
    records: list[SearchRecord]


@dataclass(eq=False, repr=False)
class GeneticClustering(NearestCentreMixin, AntEstimator):
    """A genetic algorithm that searches for one seed object for each cluster.

    A chromosome marks `n_clusters` seeds, and every object joins its nearest seed. Its fitness is 1
    / the sum of squares about those clusters' means. The search ends at its first limit, or once it
    stalls.

    Parameters
    ----------
    n_clusters : int or "auto", default=3
        The number of clusters; "auto" chooses from `k_range`.
    population_size : int, default=50
        The chromosomes in a generation.
    crossover_rate : float, default=0.8
        The chance that a pair of chromosomes crosses.
    crossover_tries : int, default=10
        The cuts that a pair may try for one that leaves each child `n_clusters` seeds. Pairs that
        find none are paired anew, once.
    mutation_rate : float, default=0.1
        The chance that a segment of a chromosome is reversed.
    max_iter : int, default=100
        The most generations.
    time_limit : float, default=None
        The seconds that the fit may take.
    target_cost : float, default=None
        Stop once the cost is at most this.
    max_evaluations : int, default=None
        The most chromosomes that may be costed. A generation counts as `population_size`.
    min_generations : int, default=15
        The generations that run before a stall can stop them.
    tol : float, default=0.001
        A generation is slow if the best cost falls by less than this share. With 0, none is.
    patience : int, default=5
        So many slow generations in a row are a stall.
    k_range : (int, int), default=None
        The fewest and most clusters that n_clusters="auto" tries. By default it tries 2 to 10, and
        more while the best is at the top.
    record_every : int, default=None
        Add to `snapshots_` and `trace_` after every so many generations.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where to run. "auto" takes a GPU only for a job that is large enough to gain from it.
    random_state : int, RandomState or Generator, default=None
        The seed. On one device and without `time_limit`, a seed always gives the same result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, which is that of its nearest seed.
    n_clusters_ : int
        The number of clusters.
    seed_indices_ : ndarray of shape (n_clusters_,)
        Each cluster's seed row.
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
        The clusters' means, which `predict` uses.
    cost_ : float
        The sum of squared distances to the clusters' means.
    history_ : ndarray of shape (n_iter_,)
        The best cost after each generation.
    n_iter_ : int
        The generations.
    n_evaluations_ : int
        The chromosomes in all of them, with those that kept a parent's cost.
    snapshots_ : list of (iteration, seconds, labels)
        With `record_every`, the best labels along the way.
    trace_ : record array
        With `record_every`, the evaluations, seconds and costs along the way.
    k_choice_ : KChoice
        With `n_clusters="auto"`, the chosen k and the evidence for it.
    k_scan_ : DataFrame
        With `n_clusters="auto"`, the scores of each k that was tried.
    outliers_ : ndarray
        With `n_clusters="auto"`, the rows that were set aside as outliers.
    device_ : str
        "cpu" or "gpu".
    seconds_ : float
        The time of the fit, without compiling.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    References
    ----------
    .. [1] A new clustering algorithm based on the combination of genetic algorithm and ant colony
        algorithm. In Chinese.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuants import GeneticClustering
    >>> round(GeneticClustering(3, random_state=0).fit(load_iris().data).cost_)
    79
    """

    n_clusters: int | str = 3
    _: KW_ONLY
    population_size: int = 50
    crossover_rate: float = 0.8
    crossover_tries: int = 10
    mutation_rate: float = 0.1
    max_iter: int = 100
    time_limit: float | None = None
    target_cost: float | None = None
    max_evaluations: int | None = None
    min_generations: int = 15
    tol: float = 0.001
    patience: int = 5
    k_range: tuple[int, int] | None = None
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    cost_name = "wcss"
    _per_colony = GENETIC_PER_COLONY | {"max_iter", "target_cost"}
    _prepared_by = ()
    _rules = GENETIC_RULES
    _takes_weights = True

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X`, each of which counts `sample_weight` times. `y` is ignored."""
        fit_many([self], X, sample_weight)
        return self

    @classmethod
    def _search(cls, batch: Batch["GeneticClustering", Space]) -> Search[list[GeneticResult]]:
        if batch.weights is not None:
            check_repeat_counts(batch.weights, batch.values("n_clusters", int))
        space = batch.data.on(batch.device, np.float32, batch.weights)
        seeds, labels, records = yield from evolve(batch, space)
        results = []
        for clusters, rows, record in zip(clusterings(batch, labels), seeds, records, strict=True):
            search = record.ending_at(clusters.cost or 0.0)
            own = {"search": search, "seed_indices": rows[: clusters.n_clusters].copy()}
            results.append(GeneticResult(**vars(clusters) | own))
        return results

    def _with_groups(self, result: Clustering, aside: SetAside) -> GeneticResult:
        assert isinstance(result, GeneticResult)
        seeds = np.append(aside.stand_ins[result.seed_indices], [rows[0] for rows in aside.groups])
        return replace(aside.added_to(result, self.cost_name), seed_indices=seeds)

    def _prepare(self, X: np.ndarray) -> Space:
        return make_space(X)

    def _check_data(self, data: Space) -> None:
        data.check_n_clusters(int(self.n_clusters))

    def _workload(self, n: int, d: int) -> Workload:
        size = int(self.population_size)
        usual = self.min_generations + self.patience if self.tol else self.max_iter
        scored = min(size * int(min(self.max_iter, usual)), self.max_evaluations or np.inf)
        nanoseconds = scored * round_nanoseconds(n, d, int(self.n_clusters))
        return Workload(nanoseconds, size * round_blocks(n, d))

    def _host_bytes(self, n: int, d: int) -> float:
        return host_bytes(n, d)

    def _card_bytes(self, n: int, d: int) -> float:
        return copies_bytes(n, d)

    def _colony_bytes(self, data: Space, device: Device) -> int:
        (n, d), size = data.points.shape, int(self.population_size)
        return size * round_bytes(device, n, d, int(self.n_clusters)) + _BYTES_PER_LABEL * n


def evolve(batch: Batch[GeneticClustering, Space], space: DeviceSpace) -> Search[Evolved]:
    """Breed, score and rank generation after generation."""
    device, data, size = batch.device, batch.data, int(batch.settings.population_size)
    n_clusters, cost_unit = batch.values("n_clusters", int), data.unit**2
    generations = batch.within_budget(batch.values("max_iter", int), size)
    colonies = colonies_of(batch, cost_unit, max_iter=generations)
    shape = len(batch), size, int(n_clusters.max())
    candidates = _candidates(data, batch.weights, n_clusters)
    rules = {name: batch.values(name, float) for name in _BREEDING}
    population = make_population(device, candidates, shape, **rules)
    blank = np.zeros((*shape, space.n_features), np.float32)
    sets = make_centre_sets(device, blank, np.zeros(shape[:2]))
    ranking = make_ranking(device, len(batch), size, int(generations.max()))
    kept = [(population.genes, population.best_genes)]
    steps = [
        plan_breeding(device, space, colonies, population, sets),
        plan_round(device, space, sets),
        plan_ranking(device, colonies, sets.costs, ranking, kept),
        plan_stall_check(device, colonies, population),
    ]

    def seeds_of(genes: Array) -> np.ndarray:
        places = enumerate(device.to_host(genes))
        return np.array([candidates[c % len(candidates)][own] for c, own in places])

    def decoded(genes: Array) -> Assignment:
        seeds = seeds_of(genes)
        found = assign(device, space, Centres(data.points[seeds], n_clusters))
        for labels, rows, k in zip(found.labels, seeds, n_clusters, strict=True):
            # A seed keeps its own cluster, even if the square of two seeds' gap underflows.
            np.put_along_axis(labels, rows[..., :k], np.arange(k), axis=-1)
        return found

    def means_of(genes: Array) -> np.ndarray:
        return data.in_users_units(decoded(genes).means.astype(np.float64))

    records = yield from RankedSearch(batch, colonies, ranking, sets.costs, size, cost_unit).run(
        steps,
        labels=lambda: decoded(population.best_genes).labels,
        centres=lambda: means_of(population.best_genes),
        ant_labels=lambda: decoded(population.genes).labels,
        ant_centres=lambda: means_of(population.genes),
    )
    return Evolved(seeds_of(population.best_genes), decoded(population.best_genes).labels, records)


def _candidates(
    data: Space, weights: np.ndarray | None, n_clusters: np.ndarray
) -> list[np.ndarray]:
    """For each weighting, one row for each distinct point. Equal seeds would empty a cluster."""
    firsts, points = distinct_rows(data.points.astype(np.float32))
    if weights is None:
        return [np.sort(firsts)]
    counted = map(np.flatnonzero, weights)
    found = [np.sort(own[np.unique(points[own], return_index=True)[1]]) for own in counted]
    for c, k in enumerate(n_clusters):
        if k > (count := len(found[c % len(found)])):
            raise ValueError(
                f"n_clusters={k} is more than the {count} distinct points whose "
                "sample_weight is not 0"
            )
    return found
