"""One round of fuzzy c-means for many sets of centres. At fuzziness 1 it is one of k-means.

Members are summed as offsets from their old centre. That keeps float32 accurate, and gives the sum
of squares about the new centres in the same pass.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step, in_order
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.simd import (
    LANES,
    Lanes,
    broadcast,
    exp2,
    full,
    lane_sum,
    load,
    log2,
    maximum,
    scratch,
    store,
    where,
)
from gpuants.ops.core.colonies import INCOMPLETE
from gpuants.ops.distances.metric import MIN_SQUARE, raw_distances
from gpuants.ops.distances.space import DeviceSpace, padded

HARD = 1.0
THREADS = 128
# The fewest objects that are summed before float64 takes over, and the slices to aim for at most.
_CARD_SLICES, _CPU_SLICES = (2 * THREADS, 256), (4096, 64)
_MIN_OBJECTS_PER_FEATURE = 32  # In a slice, so that its sums are far smaller than its objects.
_TILE_BLOCKS = 8  # Blocks of objects whose memberships the CPU holds at once.
_FEW_CLUSTERS = 8  # With more, adding each object to its one cluster beats masked sums.
_CENTRES_AT_ONCE = 4  # On the CPU; `_add_offsets` is written out for this many.
# Nanoseconds on one core for an object and a centre, and how many times more a fuzzy round takes.
_PER_PAIR, _PER_COORDINATE, _FUZZY_SLOWDOWN = 0.1, 0.04, 3
MIN_RATIO = np.float32(1e-15)  # Keeps ratios of squared distances normal floats.


class CentreSets(NamedTuple):
    """Sets of centres that move independently. `k` is the largest set's size."""

    centres: Array  # (colonies, sets, k, d) float32
    moving: Array  # (colonies, sets) int32: the set's size, or 0 if rounds are to skip it.
    sizes: Array  # (colonies, sets, k) float64: the summed weights of each centre's members.
    costs: Array  # (colonies, sets) float64: after a hard round, the sum of squares.


class _Round(NamedTuple):
    """What a round's first kernel takes, with the colonies' sets on one axis."""

    n_sets: int  # Of each colony.
    length: int  # Of a slice of the objects.
    fuzziness: float
    moving: Array
    centres: Array
    sums: Array  # (sets, slices, k, d + 2): the members' offsets, weight and squared distances.
    labels: Array  # (sets, stride or 0)


def make_centre_sets(device: Device, centres: np.ndarray, counts: np.ndarray) -> CentreSets:
    xp = device.xp
    return CentreSets(
        xp.array(centres, np.float32, order="C"),
        xp.array(counts, np.int32, order="C"),
        xp.zeros(centres.shape[:3]),
        xp.zeros(centres.shape[:2]),
    )


def round_bytes(device: Device, n_objects: int, n_features: int, k: int) -> int:
    """The memory that one set needs: its sums in each slice, and one more share for the rest."""
    n_slices = ceil_div(n_objects, _slice_length(device.is_gpu, n_objects, n_features))
    return 8 * k * (n_features + 2) * (n_slices + 1)


def round_nanoseconds(n_objects: int, n_features: int, k: int, fuzziness: float = HARD) -> float:
    """Roughly what a round of one set takes on one core."""
    hard = n_objects * k * (_PER_PAIR + _PER_COORDINATE * n_features)
    return hard if fuzziness == HARD else _FUZZY_SLOWDOWN * hard


def round_blocks(n_objects: int, n_features: int) -> int:
    """The blocks that one set gives a card."""
    return ceil_div(n_objects, _slice_length(True, n_objects, n_features))


def _slice_length(is_gpu: bool, n_objects: int, n_features: int) -> int:
    """The objects in a slice. It ignores the batch, to keep the order of the sums."""
    shortest, max_slices = _CARD_SLICES if is_gpu else _CPU_SLICES
    return padded(max(shortest, _MIN_OBJECTS_PER_FEATURE * n_features, n_objects // max_slices))


def plan_round(
    device: Device,
    space: DeviceSpace,
    sets: CentreSets,
    fuzziness: float = HARD,
    tolerance: float = np.inf,
    labels: Array | None = None,
) -> Step:
    """Move the centres to their members' means; one with no members stays.

    A set stops moving once none of its centres went further than `tolerance`. `labels`, int32 and
    (colonies, sets, stride), gets each object's nearest centre from before the move.
    """
    n_colonies, n_sets, k, n_features = sets.centres.shape
    length = _slice_length(device.is_gpu, space.n_objects, n_features)
    n_slices, n_all = ceil_div(space.n_objects, length), n_colonies * n_sets
    sums = device.xp.empty((n_all, n_slices, k, n_features + 2))
    centres, moving = sets.centres.reshape(n_all, k, n_features), sets.moving.reshape(n_all)
    labels = device.xp.empty((n_all, 0), np.int32) if labels is None else labels.reshape(n_all, -1)
    summing = _Round(n_sets, length, float(fuzziness), moving, centres, sums, labels)
    moves = float(tolerance), sums, centres, moving, sets.sizes.reshape(-1, k), sets.costs.ravel()
    if device.is_gpu:
        defines = space.kernel_defines | {"FUZZY": fuzziness != HARD}
        objects = *space.kernel_arguments, space.rows, space.weights, len(space.weights)
        args, sizes = (*objects, n_slices, k, labels.shape[1], *summing), sums.shape[1:]
        return in_order(
            device.bind("heaps/cmeans", "sum_members", n_all * n_slices, THREADS, args, **defines),
            device.bind(
                "heaps/cmeans", "move_centres", n_all, THREADS, (*sizes, *moves), **defines
            ),
        )
    nanoseconds = n_all * round_nanoseconds(space.stride, n_features, k, fuzziness)
    return in_order(
        parallel_for(_sum_members, n_all * n_slices, nanoseconds, (space, summing)),
        parallel_for(_move_centres, n_all, sums.size, moves),
    )


@inline
def _power(base: Lanes, exponent: float) -> Lanes:
    if exponent == 1:
        return base
    return base * base if exponent == 2 else exp2(exponent * log2(base))


@inline
def _weigh_members(raw: np.ndarray, k: int, least: Lanes, weight: Lanes, fuzziness: float) -> None:
    """Turn squared distances into weight x membership^fuzziness, in place."""
    total = full(0, np.float32)
    for j in range(k):
        ratio = (least + MIN_SQUARE) / (load(raw, j * LANES) + MIN_SQUARE)
        closeness = _power(maximum(ratio, MIN_RATIO), 1 / (fuzziness - 1))
        store(raw, j * LANES, closeness)
        total += closeness
    inverse = 1 / total
    for j in range(k):
        membership = maximum(load(raw, j * LANES) * inverse, MIN_RATIO)
        store(raw, j * LANES, weight * _power(membership, fuzziness))


@inline
def _add_offsets(
    blocks: np.ndarray,
    pulls: np.ndarray,
    centres: np.ndarray,
    sums: np.ndarray,
    base: int,
    count: int,
) -> None:
    """Add the objects' weighted offsets from up to four centres, which share each load."""
    d, last = centres.shape[1], base + count - 1
    for f in range(d):
        first_centre = broadcast(centres, (base, f))
        second_centre = broadcast(centres, (min(base + 1, last), f))
        third_centre = broadcast(centres, (min(base + 2, last), f))
        fourth_centre = broadcast(centres, (last, f))
        first = second = third = fourth = full(0, np.float32)
        for b in range(len(blocks)):
            coordinate, at = load(blocks, (b * d + f) * LANES), _CENTRES_AT_ONCE * b * LANES
            first += load(pulls, at) * (coordinate - first_centre)
            second += load(pulls, at + LANES) * (coordinate - second_centre)
            third += load(pulls, at + 2 * LANES) * (coordinate - third_centre)
            fourth += load(pulls, at + 3 * LANES) * (coordinate - fourth_centre)
        totals = lane_sum(first), lane_sum(second), lane_sum(third), lane_sum(fourth)
        for j in range(count):
            sums[np.uint64(base + j), f] += totals[j]


@cpu_kernel
def _sum_members(first: int, last: int, space: DeviceSpace, summing: _Round) -> None:
    """Fill in the sums. A task is one slice of the objects for one set."""
    n_sets, length, fuzziness, moving, centres, sums, labels = summing
    _, n_slices, max_clusters, _ = sums.shape
    d = centres.shape[2]
    weight_column, squares_column = d, d + 1
    raw = scratch(_TILE_BLOCKS * max_clusters, np.float32)
    pulls = scratch(_CENTRES_AT_ONCE * _TILE_BLOCKS, np.float32)
    squares = scratch(_TILE_BLOCKS, np.float32)
    for cell in range(len(pulls)):  # With under four centres, some are read but never set.
        pulls[cell] = 0
    nearest = scratch(_TILE_BLOCKS, np.int32)
    for task in range(first, last):
        s, piece = divmod(task, n_slices)
        k = moving[s]
        if k == 0:
            continue
        weights, own = space.weights[s // n_sets % len(space.weights)], sums[s, piece]
        for j in range(k):
            for column in range(d + 2):
                own[j, column] = 0
        end = min((piece + 1) * length, len(weights)) // LANES
        for start in range(piece * length // LANES, end, _TILE_BLOCKS):
            n_blocks = min(_TILE_BLOCKS, end - start)
            for b in range(n_blocks):
                tile = raw[b * k * LANES :] if fuzziness != HARD else raw
                raw_distances(space, start + b, centres, s * max_clusters * d, d, k, tile)
                least, label = load(tile, 0), full(0, np.int32)
                for j in range(1, k):
                    square = load(tile, j * LANES)
                    label = where(square < least, j, label)
                    least = where(square < least, square, least)
                store(nearest, b * LANES, label)
                store(squares, b * LANES, least)
                if labels.shape[1]:
                    store(labels, (s, (start + b) * LANES), label)
                if fuzziness != HARD:
                    _weigh_members(tile, k, least, load(weights, (start + b) * LANES), fuzziness)

            if fuzziness == HARD and k > _FEW_CLUSTERS:
                for at in range(n_blocks * LANES):
                    i, home = np.uint64(start * LANES + at), np.uint64(nearest[at])
                    weight = weights[i]
                    for f in range(d):
                        own[home, f] += weight * (space.rows[i, f] - centres[s, home, f])
                    own[home, weight_column] += weight
                    own[home, squares_column] += weight * squares[at]
                continue
            for base in range(0, k, _CENTRES_AT_ONCE):
                count = min(_CENTRES_AT_ONCE, k - base)
                for j in range(base, base + count):
                    size = spread = full(0, np.float32)
                    for b in range(n_blocks):
                        if fuzziness == HARD:
                            is_member = load(nearest, b * LANES) == j
                            pull = where(is_member, load(weights, (start + b) * LANES), 0)
                        else:
                            pull = load(raw, (b * k + j) * LANES)
                        store(pulls, (_CENTRES_AT_ONCE * b + j - base) * LANES, pull)
                        size += pull
                        spread += pull * load(squares, b * LANES)
                    own[j, weight_column] += lane_sum(size)
                    own[j, squares_column] += lane_sum(spread)
                _add_offsets(
                    space.blocks[start : start + n_blocks], pulls, centres[s], own, base, count
                )


@cpu_kernel(allocates=False)
def _move_centres(
    first: int,
    last: int,
    tolerance: float,
    sums: np.ndarray,
    centres: np.ndarray,
    moving: np.ndarray,
    sizes: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Total each set's slices, and move its centres."""
    d = centres.shape[2]
    weight_column, squares_column = d, d + 1
    for s in range(first, last):
        if moving[s] == 0:
            continue
        cost, has_moved, totals = 0.0, False, sums[s, 0]
        for j in range(moving[s]):
            for piece in range(1, sums.shape[1]):
                for column in range(d + 2):
                    totals[j, column] += sums[s, piece, j, column]
            sizes[s, j] = size = totals[j, weight_column]
            if size == 0:
                cost += INCOMPLETE
                continue
            step = 0.0
            for f in range(d):
                offset = totals[j, f] / size
                centres[s, j, f] += offset
                step += offset * offset
            cost += max(totals[j, squares_column] - size * step, 0.0)
            has_moved |= step > tolerance * tolerance
        costs[s] = cost
        if not has_moved:
            moving[s] = 0
