"""How well the methods find known groups, mostly as the adjusted Rand index (ARI)."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.cluster import HDBSCAN, KMeans, SpectralClustering
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import gpuants
from benchmarks.output import header, row
from benchmarks.peers import silhouette_scan
from gpuants import MACOC, AntKMeans, AntKMedoids, AutoAnts


def _tables(folder):
    return {path.name.split(".")[0]: pd.read_csv(path) for path in sorted(folder.iterdir())}


def _scores(values, decimals=3):
    return (f"{value:.{decimals}f}" for value in values)


def shapes(options):
    """The path metric on curved shapes, with the true k."""
    ants = {"metric": "path", "device": options.device, "random_state": 0}
    methods = {
        "`AntKMedoids`, path": lambda k: AntKMedoids(k, **ants),
        "`MACOC`, path": lambda k: MACOC(k, **ants),
        "Spectral": lambda k: SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
        "k-means": lambda k: KMeans(k, n_init=10, random_state=0),
    }

    def score(name, X, truth):
        found = (make(len(set(truth))).fit_predict(X) for make in methods.values())
        scores = [adjusted_rand_score(truth, labels) for labels in found]
        row(name, *_scores(scores))
        return scores

    tables = _tables(options.data / "shapes")
    header("Set", *methods)
    scores = [score(name, each.drop(columns="label"), each.label) for name, each in tables.items()]
    row("**mean**", *_scores(np.mean(scores, axis=0)))
    for noise in (0.05, 0.1):
        score(f"moons, noise {noise}", *make_moons(500, noise=noise, random_state=0))


def groups(options):
    """AutoAnts, n_clusters="auto" and HDBSCAN on Gagolewski's suite, without k."""
    shared, tables = {"device": options.device, "random_state": 0}, _tables(options.data / "groups")
    methods = {
        "`AutoAnts`": lambda n: AutoAnts(**shared),
        '`AntKMeans("auto")`': lambda n: AntKMeans("auto", **shared),
        "HDBSCAN": lambda n: HDBSCAN(min_cluster_size=max(5, n // 100)),
    }
    halves = "The half that chose the rules", "The other half"
    header("Method", "All sets", *halves, '"Clear" verdicts', "Of those, ARI under 0.5")
    for name, make in methods.items():
        scores, clear = [], []
        for table in tables.values():
            model, truths = make(len(table)), table.filter(regex="^label").to_numpy().T
            labels = model.fit_predict(scale(table.filter(regex="^x")))
            scores.append(max(adjusted_rand_score(t[t > 0], labels[t > 0]) for t in truths))
            if name != "HDBSCAN" and model.k_choice_.structure == "clear":
                clear.append(scores[-1])
        means = _scores(map(np.mean, (scores, scores[::2], scores[1::2])))
        row(name, *means, *((len(clear), sum(s < 0.5 for s in clear)) if clear else ("", "")))


def _blobs(generator):
    """2 to 8 unit Gaussians of 30 to 200 rows, the closest two 6 to 9 deviations apart, and k."""
    k, d = generator.integers(2, 9), generator.integers(2, 11)
    centres = generator.random((k, d))
    centres *= generator.uniform(6, 9) / pdist(centres).min()
    rows = centres.repeat(generator.integers(30, 201, k), axis=0)
    return rows + generator.normal(size=rows.shape), k


def _cloud(draw, generator):
    n, d = int(10 ** generator.uniform(1.7, 3.3)), generator.integers(1, 11)
    return draw((n, d)) * generator.uniform(1, 3, d), None


def choose_k(options):
    """How often the number of generated groups, or their absence, is found."""
    generator, trials = np.random.default_rng(0), range(2 if options.quick else 50)
    shared, blobs = (
        {"device": options.device, "random_state": 0},
        [_blobs(generator) for _ in trials],
    )
    suites = {
        "Blobs": blobs,
        "Blobs, standardised": [(scale(X), k) for X, k in blobs],
        "Uniform": [_cloud(generator.random, generator) for _ in trials],
        "One Gaussian": [_cloud(generator.standard_normal, generator) for _ in trials],
    }

    def chosen(X):
        for model in AutoAnts(**shared), AntKMeans("auto", k_range=(2, 10), **shared):
            choice = model.fit(X).k_choice_
            yield None if choice.structure == "none" else choice.k
        yield silhouette_scan(X, n_init=10)

    header("Data", "`AutoAnts`", '`AntKMeans("auto")`', "Best silhouette of `KMeans(n_init=10)`")
    for name, cases in suites.items():
        right = np.sum([[found == k for found in chosen(X)] for X, k in cases], axis=0)
        row(name, *(f"{count}/{len(cases)}" for count in right))


def mixed(options):
    """gpuants.segment on tables of numbers and categories, beside kmodes' recorded results."""
    suite, scores = pd.read_csv(options.data / "mixed_suite.csv"), []
    reading = {"label": "label", "missing": "impute", "device": options.device}
    paths = [options.data / file for file in suite.file]
    for path, k in zip(paths, suite.k, strict=True):
        fits = (gpuants.segment(path, k, random_state=seed, **reading) for seed in range(3))
        truth = pd.read_csv(path)["label"]
        scores.append(np.mean([adjusted_rand_score(truth, fit.labels) for fit in fits]))
    header("Method", *(path.stem for path in paths), "Mean")
    for name, values in ("`gpuants.segment`", scores), ("kmodes", list(suite.kmodes)):
        row(name, *_scores([*values, np.mean(values)], 2))
