"""AntClass, the heap-building ants of Monmarché, Slimane and Venturini (1999)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gpuants.backend.device import Device
from gpuants.backend.workload import Workload
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import RandomState, integer, one_of
from gpuants.engine.core.result import Snapshot
from gpuants.engine.core.state import Search
from gpuants.engine.core.torus import GridClustering, Torus
from gpuants.engine.heaps.base import HeapColony
from gpuants.engine.heaps.refining import OBJECTS_PER_HEAP, Refiner, heap_rounds
from gpuants.engine.heaps.walk import (
    HeapSpace,
    Walk,
)
from gpuants.ops.heaps.cmeans import HARD, round_blocks, round_bytes, round_nanoseconds
from gpuants.ops.heaps.walk import BY_CHANCE, WHOLE_HEAPS, HeapRule

# Of the time that is left. The rest is for the later stages.
_WALK_TIME_SHARE, _REFINING_TIME_SHARE = 0.7, 0.5
# The share of the work that is done after each stage, for the progress bar.
_PILED, _REFINED, _MERGED = 0.4, 0.8, 0.9
# What default fits usually come to, for the estimate of their work.
_USUAL_ROUNDS, _MOVES_PER_HEAP = 40, 40


@dataclass(frozen=True, kw_only=True)
class HeapResult(GridClustering):
    n_heaps: int


@dataclass(eq=False, repr=False)
class HeapAnts(HeapColony):
    """Ants that pile similar objects into heaps, which k-means then refines: AntClass.

    Close heaps then merge, and k-means runs again. So the number of clusters is found. Distances
    are Euclidean, and the features should have comparable ranges.

    Parameters
    ----------
    n_ants : int, default=20
        The ants. At most one for every two objects takes part.
    max_iter : int, default=2000
        The iterations in which the ants build heaps. In each, every ant moves once.
    merge : {"closest", "ants"}, default="closest"
        Merge the closest pair of centres while it is within the highest `t_create`, or have the
        ants carry whole heaps. Over the range that `create_quantile` adds, heaps merge only as far
        as gives the highest Calinski-Harabasz index.
    merge_iter : int, default=5000
        With `merge="ants"`, the iterations of that stage.
    speed : int or (int, int), default=(1, 10)
        The cells that an ant advances in a move. Given a (low, high) range for this or for any of
        the other traits, down to `max_carry`, each ant draws its own value from it.
    p_direction : float or (float, float), default=(0.5, 1.0)
        The chance that an ant keeps its heading.
    p_load : float or (float, float), default=(0.4, 0.8)
        The chance of picking up a lone object.
    p_drop : float or (float, float), default=(0.4, 0.8)
        The chance of dropping a load on an empty cell.
    p_destroy : float or (float, float), default=(0.0, 0.6)
        The chance of splitting a heap of two.
    t_create : float or (float, float), default=(0.05, 0.2)
        Two objects within this share of the largest distance form a heap.
    create_quantile : float, default=0.1
        This share of all pairs, the closest, also counts as within `t_create`, or no heaps would
        form in many dimensions. It is one value for all ants.
    t_remove : float or (float, float), default=(0.1, 0.2)
        A heap loses its farthest member if that lies beyond this share of the largest distance from
        its centre.
    max_carry : int or (int, int), default=(20, 200)
        After so many moves with one load, an ant drops it on the next empty cell.
    grid_size : int, default=None
        The side of the grid, whose edges wrap. By default it has 4 cells for each object.
    time_limit : float, default=None
        The seconds for all the stages. If they are too few to refine every heap, only the largest
        heaps are kept.
    max_evaluations : int, default=None
        The most moves that the ants may make in all. It can only lower the iterations.
    n_snapshots : int, default=8
        Keep the grid in `snapshots_` at the start, and at so many even intervals.
    record_every : int, default=None
        Keep it after every so many iterations instead.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where to run. "auto" takes a GPU only for a job that is large enough to gain from it.
    random_state : int, RandomState or Generator, default=None
        The seed. On one device and without `time_limit`, a seed always gives the same result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster. Cluster 0 is the largest.
    n_clusters_ : int
        The number of clusters.
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
        The clusters' centres. Every row belongs to its nearest.
    cost_ : float
        The sum of squared distances to the clusters' means.
    history_ : ndarray of shape (1,)
        Just `cost_`, since the ants see no cost.
    n_heaps_ : int
        The heaps that the first stage made.
    positions_ : ndarray of shape (n_samples, 2)
        Each object's row and column on the final grid. The objects of a heap share a cell.
    grid_size_ : int
        The side of the grid.
    snapshots_ : list of (iteration, seconds, positions)
        The grid from start to end. An object that is being carried is at -1.
    n_iter_ : int
        The ants' iterations.
    n_ants_ : int
        The ants that took part.
    n_moves_, n_evaluations_ : int
        The ants' moves, which are `n_iter_` times `n_ants_`.
    device_ : str
        "cpu" or "gpu".
    seconds_ : float
        The time of the fit, without compiling.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    References
    ----------
    .. [1] Monmarché, Slimane and Venturini (1999). The AntClass algorithm.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuants import HeapAnts
    >>> X, _ = make_blobs(120, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    >>> HeapAnts(random_state=0).fit(X).n_clusters_
    3
    """

    _: KW_ONLY
    n_ants: int = 20
    max_iter: int = 2000
    merge: str = "closest"
    merge_iter: int = 5000
    speed: int | tuple[int, int] = (1, 10)
    p_direction: float | tuple[float, float] = (0.5, 1.0)
    p_load: float | tuple[float, float] = (0.4, 0.8)
    p_drop: float | tuple[float, float] = (0.4, 0.8)
    p_destroy: float | tuple[float, float] = (0.0, 0.6)
    t_create: float | tuple[float, float] = (0.05, 0.2)
    create_quantile: float = 0.1
    t_remove: float | tuple[float, float] = (0.1, 0.2)
    max_carry: int | tuple[int, int] = (20, 200)
    grid_size: int | None = None
    time_limit: float | None = None
    max_evaluations: int | None = None
    n_snapshots: int = 8
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    _per_colony = HeapColony._per_colony | {"merge_iter"}
    _rules = HeapColony._rules | {"merge": one_of("closest", "ants"), "merge_iter": integer(1)}

    @classmethod
    def _search(cls, batch: Batch[Any, HeapSpace]) -> Search[list[Any]]:
        settings, torus = batch.settings, batch.settings._torus(len(batch.data))
        refiner = Refiner(batch, settings._fuzziness(batch.data), torus.n_ants)
        max_iter, merge_iter = _iterations(batch, torus)

        # 1. The ants pile the objects into heaps.
        stage, rule = batch.stage(0, _PILED, _WALK_TIME_SHARE), HeapRule(BY_CHANCE, torus.side)
        piles, snapshots = yield from Walk(stage, torus, rule).run(max_iter, refiner.read_out)
        n_heaps = np.count_nonzero(piles.sizes > 1, axis=1).tolist()
        # 2. k-means starts from the heaps' centres.
        heaps = refiner.refine_heaps(piles, batch.stage(_PILED, _REFINED, _REFINING_TIME_SHARE))
        # 3. Close heaps merge.
        if settings.merge == "ants" and batch.seconds_left:
            stage = batch.stage(_REFINED, _MERGED, _WALK_TIME_SHARE)
            rule = HeapRule(WHOLE_HEAPS, torus.side)
            done = np.array([own[-1].iteration for own in snapshots])
            piles, later = yield from Walk(stage, torus, rule, heaps.labels, heaps.near).run(
                merge_iter,
                lambda piles: refiner.finish(piles.centres, piles.sizes),
                earlier_iterations=done,
                earlier_evaluations=done * torus.n_ants,
            )
            merged, snapshots = (piles.centres, piles.sizes), list(map(_joined, snapshots, later))
        else:
            merged = refiner.merge_closest(heaps)
        # 4. k-means runs again.
        found = refiner.finish(*merged, batch.stage(_MERGED, 1))
        return [
            HeapResult.of(clusters, torus, own, n_heaps=count)
            for clusters, own, count in zip(found, snapshots, n_heaps, strict=True)
        ]

    def _fuzziness(self, data: HeapSpace) -> float:
        return HARD

    @property
    def _walks(self) -> list[int]:
        return [*super()._walks, int(self.merge_iter)] if self.merge == "ants" else super()._walks

    def _workload(self, n: int, d: int) -> Workload:
        n_heaps = 1 + int(min(n // OBJECTS_PER_HEAP, self._moves(n) // _MOVES_PER_HEAP))
        n_rounds = min(_USUAL_ROUNDS, heap_rounds(n, d))
        rounds = Workload(n_rounds * round_nanoseconds(n, d, n_heaps), round_blocks(n, d))
        return self._with_walks(rounds, n)

    def _colony_bytes(self, data: HeapSpace, device: Device) -> int:
        n, d = data.points.shape
        max_heaps = min(n, self._torus(n).n_ants * int(self.max_iter)) // 2 + 1
        return self._walk_bytes(n, d) + round_bytes(device, n, d, max_heaps)


def _iterations(batch: Batch, torus: Torus) -> tuple[np.ndarray, np.ndarray]:
    """Each colony's iterations in the two walks, which share `max_evaluations` in proportion."""
    first, second = batch.values("max_iter", np.int64), batch.values("merge_iter", np.int64)
    if batch.settings.merge == "closest":
        return batch.within_budget(first, torus.n_ants), second
    batch.within_budget(1, 2 * torus.n_ants)  # Each walk needs one iteration.
    total = batch.within_budget(first + second, torus.n_ants)
    first = np.clip(total * first // (first + second), 1, total - 1)
    return first, total - first


def _joined(first: list[Snapshot], second: list[Snapshot]) -> list[Snapshot]:
    """Join the snapshots of two walks. The second's start stands for the first's end."""
    done = first[-1].iteration
    return first[:-1] + [each._replace(iteration=done + each.iteration) for each in second]
