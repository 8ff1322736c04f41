"""How often n_clusters="auto" is right, beside the usual scan of KMeans by silhouette.

python scripts/benchmark_choose_k.py [--trials 50] [LABELLED.csv ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

from gpuants import AntKMeans

Case = tuple[
    np.ndarray, int | None, int
]  # The rows, their true k if any, and the top of the range.


def blobs(generator: np.random.Generator) -> Case:
    """2 to 8 unit Gaussians of 30 to 200 rows, the closest two 6 to 9 deviations apart."""
    k, d = generator.integers(2, 9), generator.integers(2, 11)
    centres = generator.random((k, d))
    centres *= generator.uniform(6, 9) / pdist(centres).min()
    rows = centres.repeat(generator.integers(30, 201, k), axis=0)
    return rows + generator.normal(size=rows.shape), k, 10


def cloud(draw: Callable, generator: np.random.Generator) -> Case:
    n, d = int(10 ** generator.uniform(1.7, 3.3)), generator.integers(1, 11)
    return draw((n, d)) * generator.uniform(1, 3, d), None, 10


def suites(trials: int, seed: int, paths: list[str]) -> Iterator[tuple[str, list[Case]]]:
    generator = np.random.default_rng(seed)
    separated = [blobs(generator) for _ in range(trials)]
    yield "blobs", separated
    yield "blobs, standardised", [(scale(X), k, top) for X, k, top in separated]
    yield "uniform", [cloud(generator.random, generator) for _ in range(trials)]
    yield "Gaussian", [cloud(generator.standard_normal, generator) for _ in range(trials)]
    for path in paths:
        table = pd.read_csv(path)
        k = table.pop("label").nunique()
        yield path, [(table.to_numpy(float), k, k + 10)]


def ants(X: np.ndarray, top: int, device: str) -> int | None:
    choice = AntKMeans("auto", k_range=(2, top), random_state=0, device=device).fit(X).k_choice_
    return None if choice.structure == "none" else choice.k


def silhouette_scan(X: np.ndarray, top: int, device: str) -> int:
    def silhouette(k: int) -> float:
        return silhouette_score(X, KMeans(k, n_init=10, random_state=0).fit_predict(X))

    return max(range(2, top + 1), key=silhouette)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="CSV files with a label column")
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ants(blobs(np.random.default_rng(0))[0], 3, options.device)  # Compiles.
    for name, cases in suites(options.trials, options.seed, options.paths):
        for choose in (ants, silhouette_scan) if cases else ():
            started = time.perf_counter()
            right = sum(choose(X, top, options.device) == k for X, k, top in cases)
            seconds = (time.perf_counter() - started) / len(cases)
            print(
                f"{name:24} {choose.__name__:16} {right}/{len(cases)} right, {seconds:.3f} s each"
            )


if __name__ == "__main__":
    main()
