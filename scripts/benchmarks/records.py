"""Small hard problems, against proven optima or the lowest known costs. Gaps are in percent."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks import data
from benchmarks.clocks import clocked
from benchmarks.output import header, in_seconds, is_installed, rounded, row
from gpuants import AntKMeans, AntKMedoids
from gpuants.backend.parallel import core_count

N_SEEDS = 3
ENDLESS = 10**6


def hard_cases(options, make, n_seeds=N_SEEDS):
    """The seconds for all cases, and each seed's mean gap. `make` takes a case and a seed."""
    cases = list(pd.read_csv(options.data / "kmeans_suite.csv").itertuples())
    for case in cases if options.device == "gpu" else cases[:1]:  # A card compiles for each width.
        make(case, 0).fit(data.points(options.data / case.file))
    seconds, gaps = 0, np.zeros(n_seeds)
    for seed in range(n_seeds):
        for case in cases:
            X, model = data.points(options.data / case.file), make(case, seed)
            seconds += clocked(model.fit, X)[0] / n_seeds
            cost = np.square(X - model.cluster_centers_[model.predict(X)]).sum()
            gaps[seed] += 100 * (cost / case.best - 1) / len(cases)
    return seconds, gaps


def ant_kmeans(options, share=None, **settings):
    """For `hard_cases`: AntKMeans, within any share of HG-means' time."""
    return lambda case, seed: AntKMeans(
        int(case.k),
        time_limit=share and share * case.hgmeans_s,
        device=options.device,
        random_state=seed,
        **settings,
    )


def kmeans(n_init):
    return lambda case, seed: KMeans(case.k, n_init=n_init, random_state=seed)


def breathing(depth):
    from bkmeans import BKMeans

    return lambda case, seed: BKMeans(n_clusters=case.k, m=depth, random_state=seed)


def hg_means(options):
    """Its recorded seconds and mean gap."""
    suite = pd.read_csv(options.data / "kmeans_suite.csv")
    return suite.hgmeans_s.sum(), 100 * (suite.hgmeans / suite.best - 1).mean()


def hard(options):
    """AntKMeans on twelve hard cases beside its peers, and on proven optima."""
    methods = {
        "`AntKMeans()`": (ant_kmeans(options), N_SEEDS),
        "`AntKMeans`, 1/200 of HG-means' time": (ant_kmeans(options, 1 / 200), N_SEEDS),
        "`KMeans()`": (kmeans(1), N_SEEDS),
        "`KMeans(n_init=10)`": (kmeans(10), 1),
        "`KMeans(n_init=100)`": (kmeans(100), 1),
    }
    if is_installed("bkmeans"):
        methods["bkmeans"] = breathing(5), N_SEEDS
    header("Method", "Seeds", "Total time", "Mean gap")
    for name, (make, n_seeds) in methods.items():
        if options.picks(name):
            seconds, gaps = hard_cases(options, make, n_seeds)
            row(name, n_seeds, in_seconds(seconds), f"{gaps.mean():.3f}%")
    seconds, gap = hg_means(options)
    row("HG-means, as recorded", 1, in_seconds(seconds), f"{gap:.3f}%")

    records = pd.read_csv(options.data / "records.csv").query("problem=='mssc' and proven=='yes'")
    runs = []
    for case in records.itertuples():
        has_five_digits = float(f"{case.best:.4e}") == case.best
        target = case.best * (1 + (1e-4 if has_five_digits else 1e-5))
        for seed in range(10):
            model = ant_kmeans(options, target_cost=target)(case, seed).set_params(time_limit=1)
            seconds, _ = clocked(model.fit, data.points(options.data / case.file))
            runs.append((seconds, model.inertia_ <= target))
    seconds, reached = np.transpose(runs)
    header("Proven optima", "Runs", "Reached within 1 s", "Slowest run")
    row(len(records), len(runs), int(reached.sum()), in_seconds(seconds.max()))


def restarts(table, k, seed=0, target=0, max_seconds=np.inf, max_runs=ENDLESS):
    """The seconds so far and the best cost, after each run of FasterPAM."""
    from kmedoids import fasterpam

    total, best, trace = 0, np.inf, []
    while len(trace) < max_runs and best > target and total < max_seconds:
        start = ENDLESS * seed + len(trace)
        seconds, run = clocked(fasterpam, table, k, random_state=start, n_cpu=core_count())
        total, best = total + seconds, min(best, run.loss)
        trace.append((total, best))
    return trace


def ant_medians(options, table, k, seed=0, **settings):
    """The seconds and the cost of AntKMedoids on a matrix."""
    model = AntKMedoids(k, metric="precomputed", device=options.device, random_state=seed)
    return clocked(model.set_params(**settings).fit, table)[0], model.cost_


def medians(options):
    """AntKMedoids beside restarts of FasterPAM on OR-Library's p-median problems."""
    problems, ants = data.p_median_problems(options.data).values(), partial(ant_medians, options)
    methods = {
        "`AntKMedoids`, until the optimum or 1 s": lambda table, k, seed, best: ants(
            table, k, seed, target_cost=best, time_limit=1, n_iter_no_change=ENDLESS
        ),
        "`AntKMedoids()`": lambda table, k, seed, best: ants(table, k, seed),
    }
    if is_installed("kmedoids"):
        methods["FasterPAM restarts, until the optimum or 1 s"] = lambda *case: restarts(
            *case, max_seconds=1
        )[-1]
    for table, k, _ in problems:
        ants(table, k, max_iter=1)  # It compiles.
    header("Method", f"Optima found, of {len(problems)}", "Total time", "Slowest run")
    for name, solve in methods.items():
        runs = [
            (*solve(table, k, seed, best), best)
            for table, k, best in problems
            for seed in range(N_SEEDS)
        ]
        seconds, costs, optima = np.transpose(runs)
        times = map(in_seconds, (seconds.sum() / N_SEEDS, seconds.max()))
        row(name, rounded((costs == optima).sum() / N_SEEDS, 3), *times)


def _mean_of_seeds(model, X):
    """The mean seconds and cost."""
    fits = (clocked(model.set_params(random_state=seed).fit, X) for seed in range(N_SEEDS))
    return np.mean([(seconds, fitted.cost_) for seconds, fitted in fits], axis=0)


def sizes(options):
    """Bounded sizes, beside k-means-constrained's recorded results and on proven optima."""
    ours = "`AntKMeans` reaches that cost in", "Its default stop"
    header("Data", "k", "Sizes", "k-means-constrained", *ours)
    for case in pd.read_csv(options.data / "sizes_suite.csv").itertuples():
        X, bounds = data.points(options.data / case.file), (case.min_size, case.max_size)
        model = AntKMeans(case.k, min_size=bounds[0], max_size=bounds[1], device=options.device)
        model.set_params(time_limit=0.01).fit(X)  # It compiles.
        runs = (case.peer_s, case.peer_cost), _mean_of_seeds(model.set_params(time_limit=None), X)
        theirs, default = (f"{in_seconds(s)}, {cost / case.best - 1:.3%}" for s, cost in runs)
        seconds, _ = _mean_of_seeds(model.set_params(target_cost=case.peer_cost, time_limit=60), X)
        name, allowed = Path(case.file).name.split(".")[0], "{} to {}".format(*bounds)
        row(name, case.k, allowed, theirs, in_seconds(seconds), default)

    runs = []
    for table, demand, k, capacity, optimum in data.capacitated_problems(options.data):
        model = AntKMedoids(k, metric="precomputed", max_size=capacity, device=options.device)
        model.fit(table, demand=demand)  # It compiles.
        for seed in range(8):
            model.set_params(random_state=seed, time_limit=1, target_cost=optimum)
            seconds, _ = clocked(model.fit, table, demand=demand)
            cost = table[range(len(table)), model.medoid_indices_[model.labels_]].sum()
            fits = np.bincount(model.labels_, demand).max() <= capacity
            runs.append((seconds, fits and cost == optimum))
    seconds, reached = np.transpose(runs)
    header("Runs on capacitated problems", "Optimal within 1 s", "Mean time", "Slowest run")
    row(len(runs), int(reached.sum()), in_seconds(seconds.mean()), in_seconds(seconds.max()))
