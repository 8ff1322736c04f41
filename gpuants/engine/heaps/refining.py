"""AntClass's stages after a walk: refining the heaps by c-means, and merging the close ones."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuants.backend.parallel import core_count
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.result import Clustering
from gpuants.engine.heaps.centres import MAX_ROUNDS, Centres, assign, clusterings, refine
from gpuants.engine.heaps.walk import Piles, trait_range
from gpuants.ops.heaps.centre_merging import clearest_limits, merge_close_centres
from gpuants.ops.heaps.cmeans import round_nanoseconds

_TOLERANCE = 1e-5  # Refining stops when no centre moves by this share of the diameter.
# Under a time limit, c-means starts from as many heaps as leave time for _MIN_ROUNDS. However short
# the limit, it keeps _MIN_HEAPS, or more if _MIN_SECONDS pay for them.
_MIN_ROUNDS, _MIN_HEAPS, _MIN_SECONDS = 6, 32, 0.02
# Heaps grow in number with the rows, and are only refined to be merged. So on a large table they
# get the rounds that take about this long on one core, and no fewer than the second number.
_HEAP_NANOSECONDS, _MIN_HEAP_ROUNDS = 5e7, 10
OBJECTS_PER_HEAP = 10


def heap_rounds(n: int, d: int) -> int:
    """The most rounds that refine the heaps. It ignores their number, which differs in a batch."""
    affordable = _HEAP_NANOSECONDS / round_nanoseconds(n, d, 1 + n // OBJECTS_PER_HEAP)
    return int(np.clip(affordable, _MIN_HEAP_ROUNDS, MAX_ROUNDS))


class RefinedHeaps(NamedTuple):
    centres: np.ndarray  # (colonies, k, d)
    sizes: np.ndarray  # (colonies, k)
    labels: np.ndarray  # (colonies, n)
    limits: np.ndarray  # (colonies,): the highest `t_create`, as a distance.
    near: np.ndarray  # (colonies,): heaps within this distance may merge too.


class Refiner:
    """Turns a batch's heaps into clusters. Without a `stage`, a method reports no progress."""

    def __init__(self, batch: Batch, fuzziness: float, n_ants: int) -> None:
        self._batch = replace(batch, progress=lambda share: None)
        self._space = batch.data.on(batch.device, np.float32)
        self._fuzziness, self._n_ants = fuzziness, n_ants

    def read_out(self, piles: Piles) -> list[Clustering]:
        """Run all the stages, merging the closest centres directly."""
        return self.finish(*self.merge_closest(self.refine_heaps(piles)))

    def refine_heaps(self, piles: Piles, stage: Batch | None = None) -> RefinedHeaps:
        """Run c-means from the heaps' centres, and give every object to the nearest."""
        stage, sizes = stage or self._batch, np.where(piles.sizes > 1, piles.sizes, 0)
        sizes[~sizes.any(axis=1), : 2 * self._n_ants] = 1  # Lone objects are then all there is.
        start = Centres.heaviest_first(piles.centres, sizes, self._affordable_heaps(stage))
        centres = self._refine(start, stage, heap_rounds(*stage.data.points.shape))
        labels, sizes, _, _ = assign(stage.device, self._space, centres)
        limits = trait_range(stage, "t_create")[1] * stage.data.diameter
        near = self._near(centres.points, sizes, limits)
        return RefinedHeaps(centres.points, sizes, labels, limits, near)

    def merge_closest(self, heaps: RefinedHeaps) -> tuple[np.ndarray, np.ndarray]:
        """Return the merged centres and their sizes."""
        return merge_close_centres(heaps.centres, heaps.sizes, np.maximum(heaps.limits, heaps.near))

    def finish(
        self, points: np.ndarray, sizes: np.ndarray, stage: Batch | None = None
    ) -> list[Clustering]:
        """Run c-means from these centres, and number the clusters that are not empty by size."""
        stage = stage or self._batch
        centres = self._refine(Centres.heaviest_first(points, sizes), stage)
        labels, sizes, _, _ = assign(stage.device, self._space, centres)
        ranks = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
        labels = np.take_along_axis(ranks, labels, axis=1)
        return clusterings(stage, labels, Centres.heaviest_first(centres.points, sizes))

    def _refine(self, centres: Centres, stage: Batch, max_rounds: int = MAX_ROUNDS) -> Centres:
        tolerance = _TOLERANCE * stage.data.diameter
        return refine(stage, self._space, centres, self._fuzziness, tolerance, max_rounds)

    def _affordable_heaps(self, stage: Batch) -> int | None:
        """The most heaps that the time limit lets c-means start from."""
        if (seconds := self._batch.unstopped().seconds_left) == math.inf:
            return None
        n, d = stage.data.points.shape
        seconds = max(seconds, _MIN_SECONDS) * core_count()
        per_heap = _MIN_ROUNDS * len(stage) * round_nanoseconds(n, d, 1, self._fuzziness)
        return max(_MIN_HEAPS, int(min(n, 1e9 * seconds / per_heap)))

    def _near(self, centres: np.ndarray, sizes: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Choose each colony's distance for merging, between its limit and the data's `near`.

        Noise averages out of centres, so at the objects' own `near` all of them might merge.
        """
        data = self._batch.data
        near = np.full(len(limits), data.near)
        if (is_wider := near > limits).any():
            points, centres = data.ordinary_points, centres[is_wider]
            is_among = np.linalg.norm(centres, axis=2) <= 2 * np.linalg.norm(points, axis=1).max()
            sizes = np.where(is_among, sizes[is_wider], 0)  # Leaves out the heaps of wild rows.
            total = len(points) * points.var(axis=0).sum()
            near[is_wider] = clearest_limits(
                centres, sizes, total, limits[is_wider], near[is_wider]
            )
        return near
