"""Every ant labels every object, by pheromone^alpha / distance^beta.

With probability q0 an ant takes the heaviest cluster, breaking ties at random; otherwise it
samples by weight. Clusters are weighed 16 at a time, relative to the heaviest so far, and each
tile replaces the choice with its share of the weight so far. That is exact at any k, in one pass,
and stores no weights.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import substream, uniform
from gpuants.backend.simd import (
    LANES,
    Lanes,
    cast,
    exp2,
    full,
    lane_numbers,
    load,
    log2,
    mask_bits,
    maximum,
    minimum,
    prefetch,
    scratch,
    store,
    where,
)
from gpuants.ops.core.colonies import LABELS, RUNNING, Ants, ant_key
from gpuants.ops.distances.metric import MIN_SQUARE, raw_distances, with_closeness
from gpuants.ops.distances.space import EUCLIDEAN, DeviceSpace, c_type
from gpuants.ops.labelling.medoid_pheromone import MedoidTrail, medoid_level

# Which centres guide an ant.
NO_CENTRES, LEADERS_CENTRES, OWN_CENTRES = range(3)

MAX_TILE = 16
THREADS = 128
_GPU_ANTS_PER_THREAD = 32
BELOW_ONE = 1 - 2.0**-24  # The largest float32 below 1.
NO_SCORE = -1e30  # Below the log2 of any weight.
MIN_SAMPLED_SHARE = 1e-12  # Stands for 1 - q0 when that is 0.
# Nanoseconds on one core: to draw a label, more for each cluster, and to weigh one cluster.
_PER_DRAW, _PER_CHOICE, _PER_WEIGHT, _PER_COORDINATE = 0.3, 0.03, 0.3, 0.02
_PREFETCH_DISTANCE = 4 * LANES  # In labels.


class _Block(NamedTuple):
    """32 objects of colony `c`, which the twin labels together."""

    c: int
    colony: np.record
    start: int
    q0: float
    rescale: float  # Makes what the greedy test leaves of a draw uniform again.
    # At the usual beta, ants with their own centres share all the powers, and only divide. Their
    # scores are then weights, and not the weights' logarithms.
    is_linear: bool


class _Tile(NamedTuple):
    """Up to MAX_TILE clusters, once they are weighed for a block."""

    first: int
    width: int
    total: Lanes  # The weight of this tile and those before it,
    n_tied: Lanes  # and those of their clusters that are as heavy as the heaviest.


def ant_groups(guide: int, n_ants: int) -> int:
    """A card's threads for each object. Ants that see the same centres share the weighing."""
    return n_ants if guide == OWN_CENTRES else ceil_div(n_ants, _GPU_ANTS_PER_THREAD)


def sampling_blocks(guide: int, n_ants: int, n_objects: int) -> int:
    """The blocks that one colony gives a launch."""
    return ant_groups(guide, n_ants) * ceil_div(n_objects, THREADS)


def plan_sampling(
    device: Device,
    space: DeviceSpace,
    colonies: Array,
    ants: Ants,
    order: Array,
    *,
    guide: int,
    trail: Array | MedoidTrail,
    medoids: Array | None = None,
) -> Step:
    """Fill `ants.labels`. The leader is the first ant in `order`.

    `trail` is a (colonies, k, stride) attraction; or with `medoids`, each of which takes itself,
    a MedoidTrail.
    """
    centres, labels = ants.centres, ants.labels
    n_colonies, n_ants, k, n_features = centres.shape
    if device.is_gpu:
        sizes = n_ants, ant_groups(guide, n_ants), k
        trail_args = (trail,) if medoids is None else (*trail.kernel_arguments, medoids)
        return device.bind(
            "labelling/sampling",
            "sample",
            n_colonies * sampling_blocks(guide, n_ants, space.n_objects),
            THREADS,
            (*space.kernel_arguments, *trail_args, colonies, *sizes, centres, order, labels),
            GUIDE=guide,
            MEDOIDS=medoids is not None,
            TILE=min(MAX_TILE, max(2, 1 << (k - 1).bit_length())),
            GROUP=1 if guide == OWN_CENTRES else _GPU_ANTS_PER_THREAD,
            LABEL=c_type(labels),
            **space.kernel_defines,
        )
    n_sharing = 1 if guide == OWN_CENTRES else n_ants
    weighing = k * (_PER_WEIGHT + _PER_COORDINATE * n_features) / n_sharing
    trails = (trail, None, None) if medoids is None else (None, trail, medoids)
    return parallel_for(
        _sample,
        n_colonies * space.stride // LANES,
        labels.size * (_PER_DRAW + _PER_CHOICE * k + weighing),
        (space, colonies, guide, centres, order, *trails, labels),
    )


@inline
def _roulette(
    cumulative: np.ndarray, width: int, first_cluster: int, point: Lanes, chosen: Lanes
) -> Lanes:
    """The tile's cluster whose interval of the weights holds `point`, if any; else `chosen`."""
    cluster = full(first_cluster, np.int32)
    for j in range(width - 1):
        cluster = where(load(cumulative, j * LANES) <= point, cluster + 1, cluster)
    return where(point < load(cumulative, (width - 1) * LANES), cluster, chosen)


@inline
def _relative_pulls(attraction: np.ndarray, c: int, k: int, start: int, pulls: np.ndarray) -> None:
    """pheromone^alpha for a block of objects, relative to each object's largest."""
    top = full(NO_SCORE, np.float32)
    for j in range(k):
        top = maximum(top, load(attraction, (c, j, start)))
    for j in range(k):
        store(pulls, j * LANES, exp2(load(attraction, (c, j, start)) - top))


@inline
def _log_pull(
    block: _Block,
    attraction: Array | None,
    trail: MedoidTrail,
    medoids: Array | None,
    ant: int,
    cluster: int,
) -> Lanes:
    """alpha x log2(pheromone). numba compiles only the branch whose array is not None."""
    c, colony, start = block.c, block.colony, block.start
    if attraction is not None:
        pull = load(attraction, (c, cluster, start))
    if medoids is not None:
        pull = colony.alpha * log2(medoid_level(trail, c, colony, medoids[c, ant, cluster], start))
    return pull


@inline
def _accumulate(
    block: _Block, scores: np.ndarray, width: int, top: Lanes, weights: np.ndarray, ties: np.ndarray
) -> tuple[Lanes, Lanes]:
    """Fill in a tile's cumulative weights and ties, and return the last of each."""
    weight = tied = full(0, np.float32)
    for j in range(width):
        score = load(scores, j * LANES)
        weight += score if block.is_linear else exp2(score - top)
        tied = where(score == top, tied + 1, tied)
        store(weights, j * LANES, weight)
        store(ties, j * LANES, tied)
    return weight, tied


@inline
def _choose(
    block: _Block,
    tile: _Tile,
    weights: np.ndarray,
    ties: np.ndarray,
    key: np.uint64,
    labels: np.ndarray,
    ant: int,
) -> None:
    """Move an ant's labels into the tile, each with the tile's share of the weight so far."""
    c, _, start, q0, rescale, _ = block
    first, width, objects = tile.first, tile.width, lane_numbers() + start
    # The ants write to more rows than the CPU can follow by itself.
    prefetch(labels, (c, ant, start + _PREFETCH_DISTANCE))
    draw = uniform(key, objects)
    is_greedy = draw < q0
    if first:
        earlier = cast(load(labels, (c, ant, start)), np.int32)
        draw = uniform(substream(key, first), objects)
    else:
        earlier = full(0, np.int32)
        draw = minimum((draw - q0) * rescale, BELOW_ONE)
    label = _roulette(weights, width, first, draw * tile.total, earlier)
    if mask_bits(is_greedy):
        point = uniform(substream(~key, first), objects) * tile.n_tied
        label = where(is_greedy, _roulette(ties, width, first, point, earlier), label)
    store(labels, (c, ant, start), cast(label, labels.dtype))


@cpu_kernel
def _sample(
    first: int,
    last: int,
    space: DeviceSpace,
    colonies: np.ndarray,
    guide: int,
    centres: np.ndarray,
    order: np.ndarray,
    attraction: Array | None,
    trail: MedoidTrail,  # Or None, like `medoids`, if there is an `attraction`.
    medoids: Array | None,
    labels: np.ndarray,
) -> None:
    """A task is one block of objects. Ants that see the same centres share the weighing."""
    _, n_ants, max_clusters, n_features = centres.shape
    group = 1 if guide == OWN_CENTRES else n_ants
    scores, pulls = scratch(MAX_TILE, np.float32), scratch(max_clusters, np.float32)
    weights, ties = scratch(MAX_TILE, np.float32), scratch(MAX_TILE, np.float32)
    keys = np.empty(n_ants, np.uint64)
    for task in range(first, last):
        c, number = divmod(task, labels.shape[2] // LANES)
        colony, start = colonies[c], number * LANES
        if colony.status != RUNNING:
            continue
        if task == first or number == 0:
            for ant in range(n_ants):
                keys[ant] = ant_key(colony, LABELS, ant)
        k, q0, beta, is_linear = colony.n_clusters, colony.q0, colony.beta, False
        if attraction is not None and guide == OWN_CENTRES:
            is_linear = beta == 2 and space.metric == EUCLIDEAN
            if is_linear:
                _relative_pulls(attraction, c, k, start, pulls)
        block = _Block(c, colony, start, q0, 1 / max(1 - q0, MIN_SAMPLED_SHARE), is_linear)
        for first_ant in range(0, n_ants, group):
            guide_ant = order[c, 0] if guide == LEADERS_CENTRES else first_ant
            top = full(NO_SCORE, np.float32)
            total = n_tied = full(0, np.float32)
            for base in range(0, k, MAX_TILE):
                width, earlier_top = min(MAX_TILE, k - base), top
                if guide != NO_CENTRES:
                    at = ((c * n_ants + guide_ant) * max_clusters + base) * n_features
                    raw_distances(space, number, centres, at, n_features, width, scores)
                for j in range(width):
                    if is_linear:
                        square = load(scores, j * LANES) + MIN_SQUARE
                        score = load(pulls, (base + j) * LANES) / square
                    else:
                        score = _log_pull(block, attraction, trail, medoids, first_ant, base + j)
                        if guide != NO_CENTRES:
                            score = with_closeness(space, score, beta, load(scores, j * LANES))
                    store(scores, j * LANES, score)
                    top = maximum(top, score)
                weight, tied = _accumulate(block, scores, width, top, weights, ties)
                if base and not is_linear:
                    total *= exp2(earlier_top - top)
                total += weight
                n_tied = where(earlier_top == top, n_tied + tied, tied)
                tile = _Tile(base, width, total, n_tied)
                for ant in range(first_ant, first_ant + group):
                    _choose(block, tile, weights, ties, keys[ant], labels, ant)
            if medoids is not None:
                for j in range(k):
                    if medoids[c, first_ant, j] // LANES == number:
                        labels[c, first_ant, medoids[c, first_ant, j]] = j
