"""What heap ants, fuzzy ants and GA2C2A share: the ants' traits, and a run on the torus."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from gpuants.backend.device import Device
from gpuants.methods.batching import Batch
from gpuants.methods.centre_clusters import EuclideanEstimator
from gpuants.methods.grid_ants import GRID_RULES
from gpuants.methods.grid_clock import Recording, run_clock, set_snapshots
from gpuants.methods.parameters import FRACTION, Rule, pair_of, whole
from gpuants.ops.dissimilarity import largest_distance
from gpuants.ops.grid_world import scatter
from gpuants.ops.heap_walk import (
    COLUMN,
    HEADING,
    LOAD,
    MAX_CARRY,
    MOST_ANTS,
    ROW,
    SPEED,
    T_CREATE,
    T_REMOVE,
    TRAITS,
    Swarm,
    plan_heap_walk,
)
from gpuants.ops.heaps import Heaps, pile_up, release
from gpuants.ops.space import Space
from gpuants.ops.torus import EMPTY

_SAMPLE_ROWS = 512


def _or_range(rule: Rule) -> Rule:
    return rule | pair_of(rule)


HEAP_RULES = (
    GRID_RULES
    | dict.fromkeys(TRAITS, _or_range(FRACTION))
    | {
        "n_ants": whole(1, MOST_ANTS),
        "max_iter": whole(1),
        "create_quantile": FRACTION,
        "speed": _or_range(whole(1, 10_000)),
        "max_carry": _or_range(whole(1, 10**9)),
    }
)
HEAP_PER_COLONY = frozenset({*TRAITS, "max_iter", "verbose"})


@dataclass(frozen=True)
class MeasuredSpace(Space):
    diameter: float = 0.0  # The papers' D_max.
    near: float = 0.0  # The distances' `create_quantile`.

    def creation_limit(self, t_create: np.ndarray) -> np.ndarray:
        """In many dimensions no two objects are within the published share of the diameter."""
        return np.maximum(t_create * self.diameter, self.near)


class Walk(NamedTuple):
    """The outcome of a run, on the host, with every load put down."""

    centres: np.ndarray  # (colonies, n, d): the centre of the heap that each object is on top of.
    sizes: np.ndarray  # (colonies, n): its size, or 0 if the object is not on top.
    recordings: list[Recording]


class HeapColony(EuclideanEstimator):
    _rules: ClassVar[dict[str, Rule]] = HEAP_RULES
    _prepared_by = ("create_quantile",)

    n_ants: int
    max_iter: int
    grid_size: int | None
    create_quantile: float

    def _prepare(self, X: Any) -> MeasuredSpace:
        space = super()._prepare(X)
        sample = space.points
        if len(sample) > _SAMPLE_ROWS:
            sample = np.random.default_rng(0).choice(sample, _SAMPLE_ROWS, replace=False)
        near = float(np.quantile(pdist(sample), self.create_quantile)) if len(sample) > 1 else 0
        return MeasuredSpace(**vars(space), diameter=largest_distance(space.points), near=near)

    def _side(self, n_objects: int) -> int:
        return int(self.grid_size or max(3, math.ceil(math.sqrt(4 * n_objects))))

    def _ant_count(self, n_objects: int) -> int:
        """Ants that held every object would have nothing to lay their loads on."""
        return int(min(self.n_ants, max(1, n_objects // 2)))

    def _check_data(self, data: Space) -> None:
        if self._side(len(data)) ** 2 <= len(data):
            raise ValueError(
                f"grid_size must be at least {math.isqrt(len(data)) + 1} to hold "
                f"{len(data):,} objects, got {self.grid_size}"
            )

    def _colony_bytes(self, data: Space, device: Device) -> int:
        n, d = data.points.shape
        return 12 * self._side(n) ** 2 + n * (80 + 12 * d) + 100 * int(self.n_ants)

    def _set_grid(self, recording: Recording, n_objects: int) -> None:
        set_snapshots(self, recording, self._side(n_objects))
        self.n_iter_, self.n_ants_ = recording.iterations[-1], self._ant_count(n_objects)
        self.n_moves_ = self.n_iter_ * self.n_ants_


def walk(
    batch: Batch,
    rule: int,
    labels: np.ndarray | None,
    max_iter: np.ndarray,
    similarity: np.ndarray | None = None,
) -> Walk:
    """Lay each cluster of `labels`, or else each object, on a random cell, and run the ants.

    `similarity` is each colony's k1, k2 and alpha, for the Lumer-Faieta rule.
    """
    device, data, xp = batch.device, batch.data, batch.device.xp
    side, n_ants = batch.estimators[0]._side(len(data)), batch.estimators[0]._ant_count(len(data))
    keys = batch.seeds + np.uint64(rule)  # Two runs in one fit differ in their rules.
    cells = scatter(keys, 0, len(data) if labels is None else int(labels.max()) + 1, side)
    if labels is not None:
        cells = np.take_along_axis(cells, labels, axis=1)
    points = data.points.astype(np.float32)
    heaps = Heaps(*map(xp.asarray, pile_up(points, cells, side)))
    similarity = np.zeros((len(batch), 3)) if similarity is None else similarity
    similarity = (similarity * [1, 1, data.diameter or 1]).astype(np.float32)
    swarm = Swarm(*map(xp.asarray, (keys, similarity, *_hatch(batch, keys, n_ants, side))))
    clock = xp.zeros((len(batch), 2), np.int64)
    step = plan_heap_walk(device, rule, side, xp.asarray(points), heaps, swarm, clock)
    recordings = run_clock(batch, step, clock, max_iter, lambda: heaps.cells)

    heaps, ants = Heaps(*map(device.to_host, heaps)), device.to_host(swarm.ants)
    release(heaps, ants[..., LOAD], ants[..., ROW] * side + ants[..., COLUMN], side)
    for recording, final_cells in zip(recordings, heaps.cells, strict=True):
        recording.cells[-1] = final_cells
    is_top = np.take_along_axis(heaps.grid, heaps.cells, axis=1) == np.arange(len(data))
    return Walk(heaps.centres, heaps.sizes * is_top, recordings)


def trait_ranges(batch: Batch, name: str) -> np.ndarray:
    """(colonies, 2): the lowest and highest value that an ant may draw."""
    values = (getattr(estimator, name) for estimator in batch.estimators)
    return np.array([v if isinstance(v, tuple | list) else (v, v) for v in values], float)


def _hatch(batch: Batch, keys: np.ndarray, n_ants: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Each ant's traits, and its random place and heading."""
    shape = n_ants, len(TRAITS) + 3
    draws = np.array([np.random.default_rng(key).random(shape) for key in keys.tolist()])
    low, high = np.array([trait_ranges(batch, name) for name in TRAITS]).T[:, :, None]
    counted = [SPEED, MAX_CARRY]
    high[..., counted] += 1
    traits = np.ascontiguousarray(low + (high - low) * draws[..., 3:])
    traits[..., counted] = np.floor(traits[..., counted])
    # A stride of the whole side would leave an ant where it is.
    traits[..., SPEED] = (traits[..., SPEED] - 1) % (side - 1) + 1
    traits[..., T_CREATE] = batch.data.creation_limit(traits[..., T_CREATE]) ** 2
    traits[..., T_REMOVE] = (traits[..., T_REMOVE] * batch.data.diameter) ** 2
    ants = np.zeros((len(keys), n_ants, 5), np.int32)
    ants[..., [ROW, COLUMN, HEADING]] = draws[..., :3] * [side, side, 8]
    ants[..., LOAD] = EMPTY
    return traits, ants
