"""Other libraries' methods behind our interface, so that sweeps can set them beside the ants."""

import warnings
from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

import joblib
import numpy as np
from scipy.spatial.distance import cdist

from gpuants.backend.clock import clock_stopped
from gpuants.backend.parallel import core_count, one_library_thread
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import Rule, integer, one_of
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.state import Search
from gpuants.ops.distances.space import check_enough_rows

_SECONDS_WORTH_PROCESSES = 6.0  # Each must first import scikit-learn.
_ROWS_WORTH_THREADS = 10_000
_MAX_KMEDOIDS_ROWS = 20_000
_SCIPY_METRICS = {"manhattan": "cityblock"}


@dataclass(frozen=True, kw_only=True)
class PeerClustering(Clustering):
    n_iter: int | None = None
    inertia: float | None = None


class _Baseline(AntEstimator):
    device = "cpu"
    n_clusters: Any

    _rules: ClassVar[dict[str, Rule]] = {"n_init": integer(1), "n_neighbors": integer(1)}
    _prepared_by = ()
    _library: ClassVar[str] = "sklearn.cluster"

    def check_params(self) -> None:
        if self.n_clusters == "auto":
            raise ValueError("a baseline cannot choose k: set method.n_clusters to a number")
        super().check_params()

    def _check_data(self, data: np.ndarray) -> None:
        check_enough_rows(self.n_clusters, len(data))

    @abstractmethod
    def _solve(self, data: np.ndarray) -> PeerClustering:
        """Call the library."""

    @classmethod
    def _search(cls, batch: Batch["_Baseline", np.ndarray]) -> Search[list[PeerClustering]]:
        yield from ()  # A library's fit has no states to show.
        with clock_stopped():
            import_module(cls._library)
        (first, *others), is_small = batch.estimators, len(batch.data) < _ROWS_WORTH_THREADS
        # On small data a library's own threads only wait for each other.
        with one_library_thread() if is_small else nullcontext():
            results = [first._solve(batch.data)]
            uses_processes = is_small and batch.seconds * len(others) > _SECONDS_WORTH_PROCESSES
            parallel = joblib.Parallel(core_count() if uses_processes else 1, return_as="generator")
            for result in parallel(joblib.delayed(each._solve)(batch.data) for each in others):
                results.append(result)
                batch.progress(len(results) / len(batch))
        return results


@dataclass(eq=False, repr=False)
class KMeansBaseline(_Baseline):
    """scikit-learn's KMeans: the best of `n_init` k-means++ starts."""

    n_clusters: int = 8
    n_init: int = 10
    max_iter: int = 300
    random_state: int | None = None

    cost_name = "wcss"

    def _solve(self, data: np.ndarray) -> PeerClustering:
        from sklearn.cluster import KMeans

        model = KMeans(**self._settings()).fit(data)
        return PeerClustering(
            labels=model.labels_,
            cluster_centers=model.cluster_centers_,
            cost=model.inertia_,
            inertia=model.inertia_,
            n_iter=model.n_iter_,
        )


@dataclass(eq=False, repr=False)
class SpectralBaseline(_Baseline):
    """scikit-learn's SpectralClustering on a nearest-neighbour graph. It has no cost."""

    n_clusters: int = 8
    n_neighbors: int = 10
    random_state: int | None = None

    def _solve(self, data: np.ndarray) -> PeerClustering:
        from sklearn.cluster import SpectralClustering

        with warnings.catch_warnings():
            # Well separated clusters are expected to split the graph.
            warnings.filterwarnings("ignore", "Graph is not fully connected")
            model = SpectralClustering(affinity="nearest_neighbors", **self._settings())
            return PeerClustering(labels=model.fit_predict(data), cost=None)


@dataclass(eq=False, repr=False)
class KMedoidsBaseline(_Baseline):
    """One run of FasterPAM from the kmedoids package, on the whole distance matrix."""

    n_clusters: int = 8
    metric: str = "euclidean"
    max_iter: int = 100
    random_state: int | None = None

    cost_name = "total_distance"

    _rules: ClassVar[dict[str, Rule]] = {
        "metric": one_of("euclidean", "manhattan", "chebyshev", "cosine", "precomputed")
    }
    _library = "kmedoids"

    def check_params(self) -> None:
        super().check_params()
        if not find_spec("kmedoids"):
            raise ValueError(
                "method=kmedoids needs the kmedoids package, which is under the GPL: install "
                "gpuants[kmedoids], or use method=ant_kmedoids"
            )

    def _check_data(self, data: np.ndarray) -> None:
        super()._check_data(data)
        if self.metric == "precomputed" and data.shape[0] != data.shape[1]:
            raise ValueError(f"metric='precomputed' needs a square matrix, got {data.shape}")
        if self.metric == "cosine" and not data.any(axis=1).all():
            raise ValueError("metric='cosine' is undefined for a row of zeros")
        if len(data) > _MAX_KMEDOIDS_ROWS:
            raise ValueError(
                f"method=kmedoids needs the whole distance matrix, so it takes at most "
                f"{_MAX_KMEDOIDS_ROWS:,} rows, got {len(data):,}: use method=ant_kmedoids"
            )

    def _solve(self, data: np.ndarray) -> PeerClustering:
        from kmedoids import fasterpam

        metric = _SCIPY_METRICS.get(self.metric, self.metric)
        distances = data if metric == "precomputed" else cdist(data, data, metric)
        found = fasterpam(
            distances, self.n_clusters, self.max_iter, random_state=self.random_state, n_cpu=1
        )
        medoids = found.medoids.astype(np.int64)
        return PeerClustering(
            labels=found.labels.astype(np.int32),
            cluster_centers=None if metric == "precomputed" else data[medoids],
            medoid_indices=medoids,
            cost=found.loss,
            n_iter=found.n_iter,
        )
