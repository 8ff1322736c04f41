"""What the pheromone adds: each search with `alpha=1` and with `alpha=0`."""

from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.metrics import pairwise_distances

from benchmarks import data, records, vectors
from benchmarks.output import header, mean_and_error, row
from gpuants import AntKMeans, AntKMedoids
from gpuants.engine.kmeans.relocation import Relocation

ALPHAS = 1, 0
N_SEEDS = 12
HARD_P_MEDIANS = "pmed15", "pmed30", "pmed34", "pmed37", "pmed40"
MEDOID_CASES = [("gr666", 50), ("u1060", 100), ("segmentation", 50), ("a1", 100)]
VECTOR_CASES = [("fashion", 10, 1), ("fashion", 256, 5), ("bert", 1000, 5), ("multi", 50, 5)]
VECTOR_CASES += [("pixels", 64, 1)]  # With k and the seconds for a fit.


def _points(options, name):
    [path] = (path for path in (options.data / "mssc").iterdir() if path.name.startswith(name))
    return data.points(path)


def _gaps(options, model, X, n_iter, best=np.inf, **beside_rows):
    """For each alpha, each seed's gap to the lowest cost seen, after equal work."""
    model.set_params(max_iter=n_iter, n_iter_no_change=n_iter, device=options.device)
    costs = [
        model.set_params(alpha=alpha, random_state=seed).fit(X, **beside_rows).cost_
        for alpha in ALPHAS
        for seed in range(N_SEEDS)
    ]
    return 100 * (np.reshape(costs, (2, -1)) / min(best, *costs) - 1)


def _hard(options, divisor, n_seeds):
    makers = (records.ant_kmeans(options, 1 / divisor, alpha=alpha) for alpha in ALPHAS)
    return [records.hard_cases(options, make, n_seeds)[1] for make in makers]


def _medoids(options):
    known = data.p_median_problems(options.data)
    problems = [known[name] for name in HARD_P_MEDIANS]
    for name, k in MEDOID_CASES:
        problems.append((pairwise_distances(_points(options, name)).astype("f4"), k, np.inf))
    gaps = [
        _gaps(options, AntKMedoids(k, metric="precomputed"), table, 6, best)
        for table, k, best in problems
    ]
    return np.mean(gaps, axis=0)


def _bounded(options, name, model, has_demand=False):
    X = _points(options, name)
    demand = np.random.default_rng(0).integers(1, 20, len(X)) if has_demand else None
    return _gaps(options, model, X, 20, demand=demand)


def _large(options, name, k, seconds):
    """Each seed's cost with pheromone, without it, and without ants."""
    X, insert = data.vectors(options.data, name), Relocation.insert

    def only_fill_gaps(self, size, count, is_choosy):
        insert(self, size, min(count, k - len(self._clusters.used())), is_choosy)

    def costs(alpha):
        settings = {"alpha": alpha, "time_limit": seconds, "device": options.device}
        fits = (vectors.by_estimator(AntKMeans, X, k, seed, **settings) for seed in range(3))
        return [vectors.cost_of(X, *fit) for fit in fits]

    found = [costs(alpha) for alpha in ALPHAS]
    with patch.object(Relocation, "insert", only_fill_gaps):
        return [*found, costs(1)]


def pheromone(options):
    """Gaps with and without pheromone, on the problems of `hard`, `medians` and `vectors`."""
    hard, bounded = partial(_hard, options), partial(_bounded, options)
    cases = {
        "`AntKMeans`, hard cases, 1/1000 of HG-means' time": partial(hard, 1000, 20),
        "`AntKMeans`, hard cases, 1/200": partial(hard, 200, 6),
        "`AntKMedoids`, nine problems": partial(_medoids, options),
        "`AntKMeans(50, balance=0)`, u1060": partial(bounded, "u1060", AntKMeans(50, balance=0)),
        "`AntKMeans(100, balance=0.1)`, a1": partial(bounded, "a1", AntKMeans(100, balance=0.1)),
        "`AntKMedoids(40, balance=0.1)`, gr666 with demands": partial(
            bounded, "gr666", AntKMedoids(40, balance=0.1), has_demand=True
        ),
    }
    header("Search", "Gap with pheromone, %", "Without, %")
    for name in filter(options.picks, cases):
        row(name, *map(mean_and_error, cases[name]()))

    header("Table, k", "Seconds", "Cost with pheromone", "Without", "Without ants")
    for name, k, seconds in VECTOR_CASES:
        if options.picks(title := f"{name}, {k:,}"):
            row(title, seconds, *(f"{np.mean(c):.5g}" for c in _large(options, name, k, seconds)))
