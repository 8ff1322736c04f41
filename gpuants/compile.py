"""`python -m gpuants.compile` fills the compile cache, so that no later fit waits for it.

Each job below fits tiny tables in the ways that need compiled code of their own.
"""

import argparse
import logging
import warnings
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.spatial.distance import cdist

import gpuants
from gpuants.backend.compile_cache import cache_folder, can_write_cache
from gpuants.backend.jit import LOGGER
from gpuants.backend.parallel import core_count
from gpuants.ops.kmeans.sums import sum_clusters

_ANGLES = np.arange(120.0)
_NARROW = 20 + np.resize([[3], [10]], (120, 1)) * np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]  # Rings.
_WIDE = np.random.default_rng(0).uniform(1, 100, (120, 256))
_SPARSE = hstack([csr_array(_WIDE), csr_array((120, 50_000))], format="csr")
_MATRIX = cdist(_NARROW, _NARROW)
# Minkowski's metric and the great circle share one form of each twin, and all others another.
_METRICS: list[dict[str, Any]] = [{}, {"metric": "minkowski", "p": 3}]


def _fit(name: str, X: Any, demand: np.ndarray | None = None, /, **settings: Any) -> None:
    """Fit with those of the settings that the estimator has."""
    model = getattr(gpuants, name)(device="cpu", random_state=0)
    settings = {"max_iter": 5} | settings
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
    model.fit(X, **({} if demand is None else {"demand": demand}))
    for method in ("predict", "transform", "score"):
        if hasattr(model, method):
            getattr(model, method)(X)


def fit_briefly(name: str, metric: str | None, n_features: int) -> None:
    """What a worker does to compile one of a sweep's later methods."""
    _fit(name, _WIDE[:, :n_features], **({"metric": metric} if metric else {}))


def _kmeans() -> None:
    for X in (_NARROW, _WIDE, _SPARSE):
        for dtype in (np.float64, np.float32):
            for settings in ({}, {"max_samples": 100}, {"metric": "cosine"}):
                for k in (3, 40):
                    _fit("AntKMeans", X.astype(dtype), n_clusters=k, **settings)
    for dtype in (np.float64, np.float32):  # For data that is read in blocks.
        sum_clusters(_NARROW.astype(dtype), np.zeros(len(_NARROW), np.int32), 1, None, False)
    for state in gpuants.simulate(gpuants.AntKMeans(3, max_iter=2, device="cpu"), _NARROW):
        state.pheromone = 2 * state.pheromone


def _labelling_ants() -> None:
    for metric in _METRICS:
        for settings in ({"mutation_rate": 0.1}, {"update": "online"}):
            _fit("ACOC", _NARROW, **settings, **metric)
        for objective in ("silhouette", "davies_bouldin"):
            _fit("ACOC", _NARROW, objective=objective, **metric)
        _fit("MACOC", _NARROW, **metric)
    _fit("MACOC", _NARROW, metric="path")
    _fit("Shelokar", _NARROW)


def _kmedoids() -> None:
    for settings in (*_METRICS, {"metric": "path"}, {"max_sites": 50}):
        for X in (_NARROW, _WIDE):
            _fit("AntKMedoids", X, **settings)
    _fit("AntKMedoids", _SPARSE, metric="cosine")
    for matrix in (_MATRIX, _MATRIX.astype(np.float32)):
        for max_sites in (50, len(matrix)):
            _fit("AntKMedoids", matrix, metric="precomputed", max_sites=max_sites)
    _fit("AutoAnts", _NARROW)


def _bounded_sizes() -> None:
    for name in ("AntKMeans", "AntKMedoids"):
        for demand in (None, _NARROW[:, 0]):
            _fit(name, _NARROW, demand, n_clusters=5, balance=0.1, max_samples=60, max_sites=60)


def _sorting_ants() -> None:
    for name in ("Deneubourg", "LumerFaieta", "ATTA", "EntropyAnts"):
        for settings in ({}, {"n_clusters": 2}):
            _fit(name, _NARROW, **settings)


def _heap_ants() -> None:
    for name in ("HeapAnts", "FuzzyAnts", "GeneticClustering", "GA2C2A"):
        for settings in ({}, {"n_clusters": 2}):
            _fit(name, _NARROW, **settings)


def _tours() -> None:
    for X in (_NARROW, _WIDE):
        for settings in ({}, {"variant": "acs"}, {"variant": "ant_system"}, {"closed": False}):
            _fit("AntTSP", X, **settings)
    _fit("AntTSP", _NARROW, metric="great_circle")
    _fit("AntTSP", _MATRIX, metric="precomputed")


JOBS = _kmeans, _labelling_ants, _bounded_sizes, _tours, _sorting_ants, _kmedoids, _heap_ants


def run(job: Callable[[], None]) -> str:
    LOGGER.setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # So few iterations find no good clusters.
        job()
    return job.__name__.strip("_").replace("_", " ")


def main() -> None:
    summary = "Compile every method for this machine's CPU. NUMBA_CACHE_DIR chooses the folder."
    argparse.ArgumentParser("python -m gpuants.compile", description=summary).parse_args()
    if not can_write_cache():
        raise SystemExit(f"Error: {cache_folder()} cannot be written; set NUMBA_CACHE_DIR.")
    print(f"Compiling into {cache_folder()}.", flush=True)
    pool = joblib.Parallel(min(core_count(), len(JOBS)), return_as="generator_unordered")
    for name in pool(map(joblib.delayed(run), JOBS)):
        print(f"Ready: {name}", flush=True)


if __name__ == "__main__":
    main()
