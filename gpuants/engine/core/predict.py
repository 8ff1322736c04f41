"""Measuring new rows against fitted centres, in float64 and the user's units."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_array, issparse
from sklearn.base import ClusterMixin

from gpuants.backend.device import Array, Device, array_module, is_on_card, on_host, select_device
from gpuants.backend.memory_checks import as_c_array
from gpuants.backend.workload import Workload
from gpuants.engine.core.validation import check_new_rows, stored_shape
from gpuants.ops.distances.pairwise import plan_distances
from gpuants.ops.distances.precomputed import nearest_medoids
from gpuants.ops.distances.products import (
    centred,
    gains_from_products,
    middle_of,
    product_distances,
)
from gpuants.ops.distances.space import Space, padded, unscaled_space
from gpuants.ops.distances.sparse_cosine import by_feature, cosine_distances, unit_rows

_VALUES_PER_CHUNK = 2**20
_PRODUCTS_PER_NANOSECOND = 20
_TIE = 1e-11  # The share by which a matrix product's rounding may move a distance, and a margin.


class NearestCentreMixin(ClusterMixin):
    """`predict` for an estimator with `cluster_centers_` or `medoid_indices_`."""

    cluster_centers_: np.ndarray
    medoid_indices_: np.ndarray
    _paths: Any  # Under the path metric, a PathPredictor.

    def predict(self: Any, X: ArrayLike) -> np.ndarray:
        """Return the cluster whose centre is nearest to each row.

        With `metric="precomputed"`, a row holds distances to the objects that were fitted. With
        `metric="path"`, its path starts with a hop to one of its nearest fitted rows.
        """
        rows = check_new_rows(self, X)
        if self._metric == "path":
            return self._paths.predict(on_host(rows))
        if self._metric == "precomputed":
            return nearest_medoids(rows, self.medoid_indices_)
        p = self._settings().get("p")
        return FittedCentres(self.cluster_centers_, self.device, self._metric, p).nearest(rows)


def device_for_new_rows(choice: str, X: Array, workload: Workload | None) -> Device:
    """The device on which a model with `device=choice` measures `X`. Rows on a card stay there.

    Even "gpu" only allows a card, so that a model also works on a machine without one.
    """
    if is_on_card(X):
        return select_device("gpu")
    return select_device("cpu" if choice == "cpu" or issparse(X) else "auto", workload)


class FittedCentres:
    """Centres to measure new rows against. Under the cosine metric, those may be sparse."""

    def __init__(
        self, points: np.ndarray, device: str, metric: str = "euclidean", p: float | None = None
    ) -> None:
        self._points, self._choice, self._metric, self._p = points, device, metric, p

    @cached_property
    def _space(self) -> Space:
        return unscaled_space(self._points, self._metric, self._p)

    def nearest(self, X: np.ndarray) -> np.ndarray:
        """Each row's nearest centre. It compares distances, whose squares would tie differently."""
        blocks = self._blocks(X)
        return np.concatenate([on_host(each.argmin(axis=1)) for each in blocks], dtype=np.int32)

    def nearest_and_distances(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels that `nearest` gives, and the distances to those centres."""
        labels, distances = [], []
        for block in self._blocks(X):
            places = block.argmin(axis=1)
            labels.append(on_host(places))
            distances.append(on_host(block[array_module(block).arange(len(block)), places]))
        return np.concatenate(labels, dtype=np.int32), np.concatenate(distances)

    def distances(self, X: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
        """(rows, centres), of the type of `X` unless another is given."""
        found, start = np.empty((X.shape[0], len(self._points)), dtype or X.dtype), 0
        for block in self._blocks(X):
            found[start : start + len(block)] = on_host(block)
            start += len(block)
        return found

    def _device_for(self, X: Array) -> Device:
        nanoseconds = X.size * len(self._space) / _PRODUCTS_PER_NANOSECOND
        return device_for_new_rows(self._choice, X, Workload(nanoseconds, float64_share=1))

    def _blocks(self, X: np.ndarray) -> Iterator[Array]:
        """The distances from consecutive chunks of rows. Each is valid until the next."""
        if issparse(X):
            return self._sparse_blocks(X)
        return self._wide_blocks(X) if gains_from_products(self._space) else self._plain_blocks(X)

    def _sparse_blocks(self, X: csr_array) -> Iterator[np.ndarray]:
        k, centres = len(self._points), by_feature(unit_rows(csr_array(self._points)))
        height = max(1, _VALUES_PER_CHUNK // max(k, stored_shape(X)[1]))
        for start in range(0, X.shape[0], height):
            rows = unit_rows(X[start : start + height], start)
            block = np.empty((rows.shape[0], k))
            cosine_distances(rows, centres, block)
            yield block

    def _wide_blocks(self, X: np.ndarray) -> Iterator[Array]:
        device, k = self._device_for(X), len(self._space)
        points = device.upload(as_c_array(self._space.points))
        origin = middle_of(points, device)
        centres, plain = centred(points, origin), self._space.on(device, np.float64)
        for rows in self._chunks(device, X, max(1, _VALUES_PER_CHUNK // max(k, X.shape[1]))):
            block = product_distances(device, centred(rows, origin), centres, self._space.metric)
            # Differences settle ties, so that a row's label does not depend on the other rows.
            n_nearest = (block <= block.min(axis=1, keepdims=True) * (1 + _TIE)).sum(axis=1)
            if len(tied := device.xp.flatnonzero(n_nearest > 1)):
                settled = device.xp.empty((len(tied), padded(k)))
                plan_distances(device, plain, rows[tied], settled)()
                block[tied] = settled[:, :k]
            yield block

    def _plain_blocks(self, X: np.ndarray) -> Iterator[Array]:
        device, k = self._device_for(X), len(self._space)
        centres = self._space.on(device, np.float64)
        height = max(1, _VALUES_PER_CHUNK // max(padded(k), X.shape[1]))
        block = device.xp.empty((min(height, len(X)), padded(k)))
        for rows in self._chunks(device, X, height):
            plan_distances(device, centres, rows, block)()
            yield block[: len(rows), :k]

    def _chunks(self, device: Device, X: np.ndarray, height: int) -> Iterator[Array]:
        for start in range(0, len(X), height):
            space = unscaled_space(X[start : start + height], self._metric, self._p, start)
            yield device.upload(space.points if is_on_card(X) else as_c_array(space.points))
