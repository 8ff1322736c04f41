"""Which of its two searches AntKMeans uses for a table, and the work and memory that it takes."""

from numbers import Integral
from typing import TYPE_CHECKING

from scipy.sparse import csr_array, issparse

from gpuants.backend.device import Array, Device
from gpuants.backend.workload import Workload
from gpuants.engine.kmeans import relocation
from gpuants.engine.kmeans.budget import round_nanoseconds
from gpuants.engine.kmeans.colony import colony_bytes
from gpuants.ops.distances.nearest_few import min_height
from gpuants.ops.distances.space import padded
from gpuants.ops.distances.table import THREADS, block_height, reading_bytes, team_size
from gpuants.ops.kmeans.clusters import list_length
from gpuants.ops.kmeans.relocate import GPU_ANTS, ant_count, ant_nanoseconds

if TYPE_CHECKING:
    from gpuants.methods.ant_kmeans import AntKMeans

BYTES_PER_LABEL = 24  # A label and a squared distance, on the device and in the result.
# A colony takes a small table, or a narrow one if the time limit pays for many tries a cluster.
_SMALL_ROWS, _SMALL_VALUES = 2**14, 2**19
_NARROW_FEATURES, _NARROW_ROWS, _NARROW_VALUES, _MANY_TRIES = 64, 2**19, 2**22, 300
_ANY_K = 100  # One try for each cluster takes about as long at every k.
# In a usual fit.
_TRIES_PER_CLUSTER, _ROUNDS = 20, 4
_SCRATCH_PER_ROW = 44  # The bytes that choosing where to insert or remove needs at its peak.


def suits_colonies(estimator: "AntKMeans", X: Array | csr_array) -> bool:
    """It does not depend on k, so that all the estimators of a batch agree."""
    return not issparse(X) and _suits_colonies(estimator, *X.shape)


def _suits_colonies(estimator: "AntKMeans", n: int, d: int) -> bool:
    is_sampled = isinstance(estimator.max_samples, Integral) and estimator.max_samples < n
    if is_sampled or estimator.metric != "euclidean":
        return False
    is_narrow = d <= _NARROW_FEATURES and n <= _NARROW_ROWS and n * d <= _NARROW_VALUES
    has_time = _MANY_TRIES * _ANY_K * ant_nanoseconds(n, _ANY_K, d) <= 1e9 * (
        estimator.time_limit or 0
    )
    return (n <= _SMALL_ROWS and n * d <= _SMALL_VALUES) or (is_narrow and has_time)


def workload(estimator: "AntKMeans", n: int, d: int) -> Workload:
    """One start's."""
    k = int(estimator.n_clusters)
    if _suits_colonies(estimator, n, d):
        blocks = 1 + (GPU_ANTS if estimator.n_ants == "auto" else int(estimator.n_ants))
        return Workload(_TRIES_PER_CLUSTER * k * ant_nanoseconds(n, k, d), blocks, 0.5)
    # Those that stage the rows for one matrix product.
    blocks = min(n, block_height(True, max(k, d), min_height(k))) * team_size(d) // THREADS
    return Workload(_ROUNDS * round_nanoseconds(n, k, d), max(1, blocks), 0.02)


def search_bytes(estimator: "AntKMeans", X: Array | csr_array, device: Device) -> int:
    """The device's memory for one estimator."""
    (n, d), k = X.shape, int(estimator.n_clusters)
    if suits_colonies(estimator, X):
        one = colony_bytes(ant_count(estimator.n_ants, device, n, k, d), n, k, d)
        return (one + BYTES_PER_LABEL * n) * estimator._n_starts + 16 * n * d
    n_slots = k + relocation.ant_count(estimator.n_ants, k)
    # A row has its number, weight and earlier label, and a cluster and a distance in each slot.
    of_rows = n * (16 + 8 * (2 if issparse(X) else list_length(d)) + _SCRATCH_PER_ROW)
    if issparse(X):
        return of_rows + 8 * d * (padded(n_slots) + k) + 8 * X.nnz
    return of_rows + reading_bytes(device, X, n_slots, min_height(n_slots)) + 24 * n_slots * d
