"""Distances under each metric: the CPU's side of kernels/distances/space.cuh.

Distances are first computed "raw", which for the Euclidean metric means squared.
"""

import math

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline, summing
from gpuants.backend.simd import (
    LANES,
    Lanes,
    absolute,
    broadcast,
    cast,
    exp2,
    full,
    load,
    log2,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from gpuants.ops.distances.space import (
    COSINE,
    EUCLIDEAN,
    GREAT_CIRCLE,
    MANHATTAN,
    MINKOWSKI,
    TABLE,
    DeviceSpace,
)

# Added to a distance, or to its square, before anything is divided by it.
MIN_DISTANCE, MIN_SQUARE = 1e-12, 1e-24
MIN_GAP = 1e-36  # Its inverse still fits in float32.
_MAX_PRODUCTS = 10  # Up to this whole order, multiplying is quicker than a logarithm.
# The series of asin(x) / x in x * x. Up to x = 1 / 2, float64 needs all of it, and float32 a part.
_ARCSINE = np.array([math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(23)])
_ARCSINE_TERMS_IN_FLOAT32 = 9


@inline
def _arc(squared_chord: Lanes, diameter: float, is_float32: bool) -> Lanes:
    """The way over the globe. The library's arcsine would take the lanes one at a time."""
    sine = minimum(sqrt(squared_chord) * (1 / diameter), 1)
    is_far = sine > 0.5  # There, asin(x) = pi / 2 - 2 asin(sqrt((1 - x) / 2)).
    sine = where(is_far, sqrt((1 - sine) * 0.5), sine)
    square, series = sine * sine, sine * 0
    for term in range((_ARCSINE_TERMS_IN_FLOAT32 if is_float32 else len(_ARCSINE)) - 1, -1, -1):
        series = series * square + _ARCSINE[term]
    return where(is_far, math.pi / 2 - 2 * sine * series, sine * series) * diameter


@inline
def raw_distance(
    space: DeviceSpace,
    points: np.ndarray,
    at: int | Lanes,
    step: int,
    centres: np.ndarray,
    centre_at: int | Lanes,
) -> Lanes:
    """Between points whose coordinates lie `step` apart, and centres with adjacent coordinates.

    `at` is the flat offset of 32 consecutive points, and `centre_at` that of one centre for them
    all. Either may be lanes of offsets instead.
    """
    if space.metric == TABLE:
        row = cast(broadcast(centres, centre_at), np.int64)
        return load(space.table, row * space.n_objects + cast(load(points, at), np.int64))
    n_features = space.blocks.shape[1]
    raw = full(0, points.dtype)
    for f in range(n_features):
        gap = load(points, at + f * step) - broadcast(centres, centre_at + f)
        if space.metric == EUCLIDEAN or space.metric == COSINE or space.metric == GREAT_CIRCLE:
            raw += gap * gap
        elif space.metric == MANHATTAN:
            raw += absolute(gap)
        else:
            raw = maximum(raw, absolute(gap))
    return _with_order(
        space.metric, space.order, raw, n_features, points, at, step, centres, centre_at
    )


@inline
def _with_order(
    metric: int,
    order: float | None,
    raw: Lanes,
    n_features: int,
    points: np.ndarray,
    at: int | Lanes,
    step: int,
    centres: np.ndarray,
    centre_at: int | Lanes,
) -> Lanes:
    """Finish `raw_distance`. Where `order` is None, numba compiles none of this."""
    if order is None:
        return raw
    if metric == GREAT_CIRCLE:
        return _arc(raw, order, points.itemsize == 4)
    # Powers of shares of the largest gap neither overflow nor all vanish, at any order.
    inverse = 1 / maximum(raw, MIN_GAP)
    total = full(0, points.dtype)
    whole = int(min(order, _MAX_PRODUCTS))
    for f in range(n_features):
        gap = load(points, at + f * step) - broadcast(centres, centre_at + f)
        share = minimum(absolute(gap) * inverse, 1)
        if whole == order:
            power = share * share * share  # Orders 1 and 2 are metrics of their own.
            for _ in range(3, whole):
                power *= share
        else:
            power = exp2(order * log2(maximum(share, MIN_GAP)))
        total += power
    return raw * exp2(log2(maximum(total, 1)) / order)


@inline
def raw_distances(
    space: DeviceSpace,
    block: int,
    centres: np.ndarray,
    centre_at: int,
    pitch: int,
    count: int,
    raw: np.ndarray,
) -> None:
    """Fill raw[:count] with the distances from a block of objects to centres `pitch` apart."""
    n_features = space.blocks.shape[1]
    at = block * n_features * LANES
    done = 0
    if space.metric == EUCLIDEAN or space.metric == COSINE:
        # Four sums at once keep the arithmetic units busy.
        while done + 4 <= count or (count > 4 and done + 1 < count):
            done = min(done, count - 4)  # A last, short group overlaps the one before.
            first = second = third = fourth = full(0, raw.dtype)
            for f in range(n_features):
                coordinate = load(space.blocks, at + f * LANES)
                cell = centre_at + done * pitch + f
                gap = coordinate - broadcast(centres, cell)
                first += gap * gap
                gap = coordinate - broadcast(centres, cell + pitch)
                second += gap * gap
                gap = coordinate - broadcast(centres, cell + 2 * pitch)
                third += gap * gap
                gap = coordinate - broadcast(centres, cell + 3 * pitch)
                fourth += gap * gap
            store(raw, done * LANES, first)
            store(raw, (done + 1) * LANES, second)
            store(raw, (done + 2) * LANES, third)
            store(raw, (done + 3) * LANES, fourth)
            done += 4
    for j in range(done, count):
        store(
            raw,
            j * LANES,
            raw_distance(space, space.blocks, at, LANES, centres, centre_at + j * pitch),
        )


@inline
def distance_of(space: DeviceSpace, raw: Lanes) -> Lanes:
    if space.metric == EUCLIDEAN:
        return sqrt(raw)
    return raw * 0.5 if space.metric == COSINE else raw  # type: ignore[return-value]


@inline
def with_closeness(space: DeviceSpace, score: Lanes, beta: float, raw: Lanes) -> Lanes:
    """log2 of (1 / distance)^beta, added to `score`. The distance is at least MIN_DISTANCE."""
    if space.metric == EUCLIDEAN:
        return score - 0.5 * beta * log2(raw + MIN_SQUARE)
    return score - beta * log2(distance_of(space, raw) + MIN_DISTANCE)


@summing
def pair_distance(one: np.ndarray, other: np.ndarray, metric: int, order: float) -> np.floating:
    """The distance between two rows, in their type, for work that cannot go 32 at a time."""
    real = one.dtype.type
    total = real(0)
    if metric in (EUCLIDEAN, COSINE):
        for f in range(len(one)):
            total += (one[f] - other[f]) * (one[f] - other[f])
        return np.sqrt(total) if metric == EUCLIDEAN else real(0.5) * total
    if metric == MANHATTAN:
        for f in range(len(one)):
            total += abs(one[f] - other[f])
        return total
    largest = real(0)
    for f in range(len(one)):
        largest = max(largest, abs(one[f] - other[f]))
    if metric != MINKOWSKI or largest == 0:
        return largest
    for f in range(len(one)):
        total += (abs(one[f] - other[f]) / largest) ** real(order)
    return largest * max(total, real(1)) ** real(1 / order)


@cpu_kernel
def distances_to_centres(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, metric: int, order: float
) -> np.ndarray:
    """On the host, each row's distance to the centre of its label."""
    distances = np.empty(len(points), points.dtype)
    for row in range(len(points)):
        distances[row] = pair_distance(points[row], centres[labels[row]], metric, order)
    return distances
