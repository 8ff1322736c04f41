"""Kao and Cheng's walk: each ant relabels the objects in its own random order, and moves its
centres after every change.

The steps are sequential, so the lanes take clusters. Adding Gumbel noise to the log weights and
taking the largest samples by weight, and needs no running sum across lanes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuants.backend.device import Array, Device, Step, in_order
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import half_bits, permuted, substream, uniform
from gpuants.backend.simd import (
    LANES,
    Lanes,
    exp2,
    first_lane,
    full,
    lane_max,
    lane_numbers,
    load,
    log2,
    maximum,
    minimum,
    scratch,
    store,
    where,
)
from gpuants.ops.core.colonies import LABELS, RUNNING, VISITS, Ants, ant_key
from gpuants.ops.distances.metric import MIN_DISTANCE, MIN_SQUARE, raw_distance
from gpuants.ops.distances.space import EUCLIDEAN, DeviceSpace, c_type, padded
from gpuants.ops.labelling.sampling import NO_SCORE

_SHARED_BYTES = 40 * 1024
MIN_DRAW = 1e-9  # Keeps the two logarithms of Gumbel noise finite.
EMPTY_SHARE = 1e-6  # A cluster that weighs less than this share of an object is empty.
_MAX_EXPONENT = 126  # Of a float32.
_MIN_BETA = 1e-12  # Stands for 0, since the twin divides by it.
# A launch measures at most so many coordinates in turn, and a visit's fixed work counts as so many.
_COORDINATES_PER_LAUNCH, _COORDINATES_PER_VISIT = 2**23, 100
_ANTS_AT_ONCE = 1024  # Roughly, on a card. Further ants wait for their turn.


def plan_walks(
    device: Device,
    space: DeviceSpace,
    colonies: Array,
    attraction: Array,
    ants: Ants,
    has_time: Callable[[], bool] | None = None,
) -> Step:
    """Change `ants.labels`. The centres and sizes must fit them, and move with them.

    On the CPU the ants take turns. Once `has_time` is false, only each colony's first still walks.
    """
    n_colonies, n_ants, k, n_features = ants.centres.shape
    arrays = attraction, ants.labels, ants.centres, ants.sizes
    if device.is_gpu:
        shared_bytes = k * (8 + 4 * (n_features | 1))
        is_staged = shared_bytes <= _SHARED_BYTES
        sizes = n_ants, k, len(space.weights)
        args = *space.kernel_arguments, colonies, *sizes, space.rows, space.weights, *arrays
        per_visit = _COORDINATES_PER_VISIT + ceil_div(k, LANES) * n_features
        turns = ceil_div(n_colonies * n_ants, _ANTS_AT_ONCE)
        length = padded(ceil_div(_COORDINATES_PER_LAUNCH, per_visit * turns))
        n_visits = 1 << 2 * half_bits(space.n_objects)  # Some visit no object.
        launches = (
            device.bind(
                "labelling/online",
                "walk",
                n_colonies * n_ants,
                LANES,
                (*args, start, min(start + length, n_visits)),
                shared_bytes if is_staged else 0,
                STAGED=is_staged,
                LABEL=c_type(ants.labels),
                **space.kernel_defines,
            )
            for start in range(0, n_visits, length)
        )
        return in_order(*launches)
    nanoseconds = ants.labels.size * (20 + n_features) * ceil_div(k, LANES)
    walk = _walk if has_time is None else partial(_walk_in_time, n_ants, has_time)
    return parallel_for(walk, n_colonies * n_ants, nanoseconds, (space, colonies, *arrays))


def _walk_in_time(
    n_ants: int, has_time: Callable[[], bool], first: int, last: int, *args: object
) -> None:
    for task in range(first, last):
        if task % n_ants == 0 or has_time():
            _walk(task, task + 1, *args)


@inline
def _list_visits(key: np.uint64, n_objects: int, visits: np.ndarray) -> None:
    """The objects in random order, from a permutation of a larger range. 32 more are written."""
    half, count = half_bits(n_objects), 0
    for start in range(0, 1 << 2 * half, LANES):
        store(visits, count, permuted(key, lane_numbers() + start, half))
        for at in range(count, count + LANES):
            visits[count] = visits[at]
            count += visits[at] < n_objects
    store(visits, n_objects, full(0, np.int32))


@inline
def _distance_factors(
    colony: np.record,
    key: np.uint64,
    attraction: np.ndarray,
    objects: Lanes,
    exponent: float,
    scores: np.ndarray,
    result: np.ndarray,
) -> None:
    """Fill (32 objects, clusters) with factors that leave the sequential steps no logarithms.

    The largest `score - exponent x log(distance)` is the least `distance x factor`.
    """
    is_greedy = uniform(key, objects) < colony.q0
    top = full(NO_SCORE, np.float32)
    for j in range(colony.n_clusters):
        wait = 0 - log2(maximum(uniform(substream(key, j), objects), MIN_DRAW))
        score = load(attraction[j], objects) - where(is_greedy, 0, log2(maximum(wait, MIN_DRAW)))
        store(scores, j * LANES, score)
        top = maximum(top, score)
    for j in range(colony.n_clusters):
        store(
            scores,
            j * LANES,
            exp2(minimum((top - load(scores, j * LANES)) / exponent, _MAX_EXPONENT)),
        )
        for lane in range(LANES):
            result[lane, j] = scores[j * LANES + lane]


@inline
def _move_centre(
    centres: np.ndarray, sizes: np.ndarray, cluster: int, rows: np.ndarray, i: int, weight: float
) -> None:
    """Add a row to a cluster, or with a negative weight take it out. An emptied one stays put."""
    sizes[cluster] += weight
    if sizes[cluster] > EMPTY_SHARE * abs(weight):
        share = np.float32(weight) / np.float32(sizes[cluster])
        tile, lane = divmod(cluster, LANES)
        for f in range(centres.shape[1]):
            # Whole lanes, because loading them after a scalar store would stall.
            old = load(centres, (tile, f, 0))
            moved = old + share * (rows[i, f] - old)
            store(centres, (tile, f, 0), where(lane_numbers() == lane, moved, old))


@cpu_kernel(allocates=False, is_internal=True)  # Reference counts would cost more than the steps.
def _relabel(
    space: DeviceSpace,
    visits: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    sizes: np.ndarray,
) -> None:
    n_tiles, n_features, _ = centres.shape
    least_raw = MIN_SQUARE if space.metric == EUCLIDEAN else MIN_DISTANCE
    for step, i in enumerate(visits):
        least, chosen = np.float32(np.inf), 0
        for tile in range(n_tiles):
            at = tile * n_features * LANES
            raw = raw_distance(space, centres, at, LANES, space.rows, i * (n_features + 1))
            priced = (raw + least_raw) * load(factors, (step, tile * LANES))
            least_in_tile = -lane_max(0 - priced)
            if least_in_tile < least:
                least, chosen = least_in_tile, tile * LANES + first_lane(priced == least_in_tile)
        if chosen != labels[i]:
            _move_centre(centres, sizes, labels[i], space.rows, i, -weights[i])
            _move_centre(centres, sizes, chosen, space.rows, i, weights[i])
            labels[i] = chosen


@cpu_kernel
def _walk(
    first: int,
    last: int,
    space: DeviceSpace,
    colonies: np.ndarray,
    attraction: np.ndarray,
    labels: np.ndarray,
    all_centres: np.ndarray,
    sizes: np.ndarray,
) -> None:
    _, n_ants, max_clusters, n_features = all_centres.shape
    scores = scratch(max_clusters, np.float32)
    visits = np.empty(space.n_objects + LANES, np.int32)
    for task in range(first, last):
        c, ant = divmod(task, n_ants)
        colony = colonies[c]
        if colony.status != RUNNING:
            continue
        n_tiles = ceil_div(colony.n_clusters, LANES)
        factors = np.full((LANES, n_tiles * LANES), np.inf, np.float32)
        centres = scratch(n_tiles * n_features, np.float32).reshape(n_tiles, n_features, LANES)
        for j in range(n_tiles * LANES):
            for f in range(n_features):
                centres[j // LANES, f, j % LANES] = all_centres[
                    c, ant, min(j, colony.n_clusters - 1), f
                ]
        _list_visits(ant_key(colony, VISITS, ant), space.n_objects, visits)
        key, weights = ant_key(colony, LABELS, ant), space.weights[c % len(space.weights)]
        exponent = max(colony.beta, _MIN_BETA) * (0.5 if space.metric == EUCLIDEAN else 1)
        for start in range(0, space.n_objects, LANES):
            _distance_factors(
                colony, key, attraction[c], load(visits, start), exponent, scores, factors
            )
            due = visits[start : min(start + LANES, space.n_objects)]
            _relabel(space, due, factors, weights, labels[c, ant], centres, sizes[c, ant])
        for j in range(colony.n_clusters):
            for f in range(n_features):
                all_centres[c, ant, j, f] = centres[j // LANES, f, j % LANES]
