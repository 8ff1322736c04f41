"""ATTA, the adaptive sorting ants of Handl, Knowles and Dorigo (2003)."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from gpuants.backend.device import Device, Step
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import NONE, RandomState
from gpuants.engine.core.torus import Curve, Torus, tabulate_curves
from gpuants.engine.sorting.base import GRID_RULES, Grid, GridAnts
from gpuants.engine.sorting.measured_objects import METRICS, MeasuredObjects
from gpuants.ops.core.torus import EMPTY
from gpuants.ops.sorting.atta import (
    FINAL_RADIUS,
    MAX_DENSITY,
    SCALE_STEP,
    SCALE_UNIT,
    AttaRule,
    atta_bytes,
    plan_atta_ants,
)
from gpuants.ops.sorting.readout import link_clusters, lone_objects, place_loads
from gpuants.ops.sorting.survey import rows_bytes
from gpuants.ops.sorting.world import World

_LINK_BYTES_PER_ROW = 200  # The read-out's links, on a grid that is barely sorted.
_SQUARED_STEP_PER_OBJECT = 20  # A default move is about as long as the grid's diagonal.


@dataclass(eq=False, repr=False)
class ATTA(GridAnts):
    """Sorting ants that tune their own dissimilarity scale, and leave space between clusters.

    An object's density f is the sum of its neighbours' similarities over 8, or 0 if any neighbour
    is dissimilar. An ant picks with probability 1 / f^2 and drops with probability f^4, each at
    most 1. The clusters are read off the grid by a weighted single link, so their number is found.

    Parameters
    ----------
    n_ants : int, default=10
        The ants. At most one for every two objects takes part.
    max_iter : int, default=None
        The iterations, in each of which every ant moves once. By default the ants make 2,000 moves
        for each object, and at least a million. The window's radius grows from 1 to 5 over the
        iterations.
    memory_size : int, default=10
        An ant remembers the cells of so many drops, and jumps to the one that suits its load best.
    pick, drop : callable or str, default=None
        Your own curves, as functions or their dotted names. Each is called once, with an array of
        densities from 0 to 15, and returns the probabilities of a pick or of a drop.
    step_size : int, default=None
        The length of a move, by default the root of 20 times the objects.
    grid_size : int, default=None
        The side of the grid, whose edges wrap. By default it has 10 cells for each object.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "precomputed"}
        The distance between objects, "euclidean" by default. With "precomputed", `X` is a square
        matrix of distances.
    p : float, default=None
        The order of the Minkowski metric, which is 2 by default.
    time_limit : float, default=None
        The seconds that the fit may take. A run that it cuts short is far worse than one with a
        lower `max_iter`, since its window has not grown.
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
    cost_ : float
        The total distance to the clusters' means, or with precomputed distances to their medoids.
    history_ : ndarray of shape (1,)
        Just `cost_`, since the ants see no cost.
    positions_ : ndarray of shape (n_samples, 2)
        Each object's row and column on the final grid.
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
    pile_counts_ : ndarray of shape (n_snapshots,)
        The number of groups of touching objects in each snapshot.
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
    .. [1] Handl, Knowles and Dorigo (2003). Ant-based clustering: a comparative study of its
        relative performance with respect to k-means, average link and 1d-som.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuants import ATTA
    >>> X, _ = make_blobs(120, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    >>> ATTA(random_state=0).fit(X).n_clusters_
    3
    """

    _: KW_ONLY
    n_ants: int = 10
    max_iter: int | None = None
    memory_size: int = 10
    pick: Curve = None
    drop: Curve = None
    step_size: int | None = None
    grid_size: int | None = None
    metric: str = "euclidean"
    p: float | None = None
    time_limit: float | None = None
    max_evaluations: int | None = None
    n_snapshots: int = 8
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    cost_name = "total_distance"
    window_size = 2 * FINAL_RADIUS + 1
    _per_colony = frozenset({"max_iter", "max_evaluations"})
    _prepared_by = ("metric", "p")
    _rules = GRID_RULES | {"metric": METRICS, "step_size": GRID_RULES["step_size"] | NONE}

    @classmethod
    def _ant_fields(cls, batch: Batch, torus: Torus) -> dict[str, np.ndarray]:
        generators = map(np.random.default_rng, batch.seeds)
        scales = [each.integers(SCALE_STEP, SCALE_UNIT, torus.n_ants) for each in generators]
        return {"scale": np.array(scales)}

    @classmethod
    def _plan(
        cls, batch: Batch["ATTA", MeasuredObjects], world: World, max_iter: np.ndarray
    ) -> Step:
        shared = batch.settings
        usual_step = round(math.sqrt(_SQUARED_STEP_PER_OBJECT * len(batch.data)))
        rule = AttaRule(
            max_iter,
            step_size=int(shared.step_size or usual_step),
            memory_size=int(shared.memory_size),
            curves=tabulate_curves(shared.pick, shared.drop, MAX_DENSITY),
        )
        return plan_atta_ants(batch.device, world, batch.data.dissimilarity, rule)

    def _read_out(self, data: MeasuredObjects, grid: Grid) -> np.ndarray:
        (cells, ants, side, seconds), measure = grid, data.dissimilarity
        scales = ants["scale"] / SCALE_UNIT
        place_loads(measure, cells, ants["load"], side, scales=scales, radius=FINAL_RADIUS)
        # A few objects are always left behind by a drifting cluster, and await the next ant.
        stranded = lone_objects(cells, side, FINAL_RADIUS)
        if len(stranded) <= len(ants):
            cells[stranded] = EMPTY
            place_loads(measure, cells, stranded, side, scales=scales.mean(), radius=FINAL_RADIUS)
        return link_clusters(cells, side, FINAL_RADIUS, seconds)

    def _prepare(self, X: np.ndarray) -> MeasuredObjects:
        return MeasuredObjects.of(X, self.metric, self.p)

    def _move_nanoseconds(self, n: int, d: int) -> float:
        return 150 + 7 * MeasuredObjects.features_read(n, d)

    def _colony_bytes(self, data: MeasuredObjects, device: Device) -> int:
        torus = self._torus(len(data))
        own = atta_bytes(device, len(data), torus.n_ants, torus.side, int(self.memory_size))
        return super()._colony_bytes(data, device) + own

    def _host_bytes(self, n: int, d: int) -> float:
        own = _LINK_BYTES_PER_ROW * n + rows_bytes(n, MeasuredObjects.features_read(n, d))
        return MeasuredObjects.host_bytes(n, d, self.metric) + own

    def _card_bytes(self, n: int, d: int) -> float:
        return MeasuredObjects.card_bytes(n, d, self.metric)
