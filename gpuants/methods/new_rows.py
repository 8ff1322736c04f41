"""Measuring new rows against fitted centres, in float64 and the user's units."""

from collections.abc import Iterator

import numpy as np

from gpuants.backend.device import Array, Device, on_host, select_device
from gpuants.backend.workload import Workload
from gpuants.ops.distances import plan_distances
from gpuants.ops.nearest_centre import nearest_centres
from gpuants.ops.space import EUCLIDEAN, Space, padded, unscaled_space

_VALUES_A_CHUNK = 2**20


class FittedCentres:
    def __init__(
        self, points: np.ndarray, device: str, metric: str = "euclidean", p: float | None = None
    ) -> None:
        self._space, self._metric, self._p = unscaled_space(points, metric, p), metric, p
        # Not "gpu", so that a model fitted on a card also works on a machine without one.
        self._choice = "cpu" if device == "cpu" else "auto"

    def nearest(self, X: np.ndarray) -> np.ndarray:
        if self._space.metric == EUCLIDEAN:
            return self.nearest_and_squares(X)[0]
        blocks = self._blocks(X)
        return np.concatenate([on_host(each.argmin(axis=1)) for each in blocks], dtype=np.int32)

    def nearest_and_squares(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the Euclidean metric, whose operation stores no distances but the least."""
        device = self._device_for(X)
        rows, centres = (_uploaded(device, each)[None] for each in (unscaled_space(X), self._space))
        labels, squares = nearest_centres(device, rows, centres, np.array([len(self._space)]))
        return on_host(labels[0]), on_host(squares[0])

    def distances(self, X: np.ndarray) -> np.ndarray:
        """(rows, centres), of the type of `X`."""
        found, start = np.empty((len(X), len(self._space)), X.dtype), 0
        for block in self._blocks(X):
            found[start : start + len(block)] = on_host(block)
            start += len(block)
        return found

    def _device_for(self, X: np.ndarray) -> Device:
        return select_device(self._choice, Workload(X.size * len(self._space) / 20))

    def _blocks(self, X: np.ndarray) -> Iterator[Array]:
        """The distances from consecutive stretches of rows. Each is valid until the next."""
        device, k = self._device_for(X), len(self._space)
        centres, rows = self._space.on(device, np.float64), unscaled_space(X, self._metric, self._p)
        rows = _uploaded(device, rows)
        height = max(1, _VALUES_A_CHUNK // padded(k))
        block = device.xp.empty((min(height, len(X)), padded(k)))
        for start in range(0, len(X), height):
            part = rows[start : start + height]
            plan_distances(device, centres, part, block)()
            yield block[: len(part), :k]


def _uploaded(device: Device, space: Space) -> Array:
    return device.xp.asarray(as_points(space.points))


def as_points(X: np.ndarray) -> np.ndarray:
    """The one layout that the operations are compiled for."""
    return np.require(X, np.float64, ["C", "W", "A", "E"])
