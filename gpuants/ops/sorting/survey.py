"""Measuring an object against a large, crowded window, for the CPU's twin of ATTA.

A map with a bit for each cell shows empty rows without a read of the grid. A crowded row is copied
whole, with the object itself, at a dissimilarity of 0, standing in for each empty cell.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import ceil_div, cpu_kernel, inline, jitable
from gpuants.backend.simd import (
    LANES,
    Lanes,
    absolute,
    cast,
    full,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    trailing_zeros,
    where,
)
from gpuants.ops.core.torus import EMPTY, row_and_column, wrapped
from gpuants.ops.distances.dissimilarity import Dissimilarity, dissimilarity
from gpuants.ops.distances.space import COSINE, EUCLIDEAN, MANHATTAN, TABLE, padded
from gpuants.ops.sorting.window import make_scratch
from gpuants.ops.sorting.world import ColonyWorld, World

MAX_RADIUS = 5
_WORD = 16  # Bits of the map. Two words cover a window's row, wherever it starts.
_BIT_COUNTS = np.array([bits.bit_count() for bits in range(2 << 2 * MAX_RADIUS)], np.uint8)
_MAX_FEATURES_TO_GATHER = 8  # With more, an object's features fill the lanes, and not 32 objects.
_MIN_MEMBERS_FOR_LANES = 8
_CACHE_LINE = 64


class Survey(NamedTuple):
    """All but `rows` have a leading axis of colonies, until `survey_of` takes one."""

    occupied: np.ndarray  # (side, words) uint16. Each row runs on past its end, with its start.
    members: np.ndarray  # Scratch for a window's objects and stand-ins,
    gaps: np.ndarray  # and for their dissimilarities.
    rows: np.ndarray  # Wide coordinates, padded with zeros to whole lanes. Else it is empty.


class Neighbours(NamedTuple):
    n_objects: int
    n_listed: int  # In `members` and `gaps`, with the stand-ins.
    total: np.float32  # Of the dissimilarities.
    largest: np.float32


def make_survey(world: World, measure: Dissimilarity) -> Survey:
    side, n_cells = world.side, (2 * MAX_RADIUS + 1) ** 2
    columns = np.arange(_WORD * (ceil_div(side, _WORD) + 1)) % side
    is_taken = (world.grid != EMPTY).reshape(-1, side, side).take(columns, axis=2)
    return Survey(
        np.packbits(is_taken, axis=2, bitorder="little").view(np.uint16),
        make_scratch(len(is_taken), n_cells, np.int32),
        make_scratch(len(is_taken), n_cells, np.float32),
        _wide_rows(measure),
    )


def map_bytes(side: int) -> int:
    """One colony's map, and the byte a cell from which it is packed."""
    return 2 * side * (side + 2 * _WORD)


def rows_bytes(n: int, d: int) -> int:
    """The most that the padded coordinates take, which all colonies share."""
    return 4 * n * padded(d) if d > _MAX_FEATURES_TO_GATHER else 0


def _wide_rows(measure: Dissimilarity) -> np.ndarray:
    n, d = measure.values.shape
    if d <= _MAX_FEATURES_TO_GATHER or not _is_a_sum(measure):
        return np.zeros((0, LANES), np.float32)
    room = np.zeros(n * padded(d) + _CACHE_LINE, np.float32)
    rows = room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][: n * padded(d)].reshape(n, -1)
    rows[:, :d] = measure.values
    return rows


@jitable
def _is_a_sum(measure: Dissimilarity) -> bool:
    return measure.metric in (EUCLIDEAN, COSINE, MANHATTAN) and not measure.cosine_weight


@inline
def survey_of(shared: Survey, c: int) -> Survey:
    return Survey(shared.occupied[c], shared.members[c], shared.gaps[c], shared.rows)


@inline
def flip(survey: Survey, cell: int, side: int) -> None:
    """Note that an object has come to `cell`, or has left it."""
    row, column = row_and_column(cell, side)
    for place in range(column, _WORD * survey.occupied.shape[1], side):
        survey.occupied[row, place // _WORD] ^= np.uint16(1 << place % _WORD)


@inline
def look_around(
    survey: Survey, colony: ColonyWorld, measure: Dissimilarity, item: int, cell: int, radius: int
) -> Neighbours:
    """List the objects round `cell`, and measure them against `item`."""
    grid, side, members, width = colony.grid, colony.side, survey.members, 2 * radius + 1
    row, column = row_and_column(cell, side)
    left = wrapped(column - radius, side)
    word, shift = np.uint64(left) // np.uint64(_WORD), left % _WORD
    count, n_listed = 0, 0
    for line in range(width):
        at = np.uint64(wrapped(row - radius + line, side))
        bits = survey.occupied[at, word] | survey.occupied[at, word + np.uint64(1)] << _WORD
        bits = np.int64(bits) >> shift & (1 << width) - 1 & ~(np.int64(line == radius) << radius)
        if not bits:
            continue
        start, n_bits = np.int64(at) * side, int(np.int64(_BIT_COUNTS[np.uint64(bits)]))
        count += n_bits
        if n_bits > radius + 2 and left + width <= side:
            cells = load(grid, start + left)
            store(members, n_listed, where(cells > EMPTY, cells, item))
            if line == radius:
                members[np.uint64(n_listed + radius)] = item
            n_listed += width
            continue
        while bits:
            across = wrapped(left + trailing_zeros(bits), side)
            members[np.uint64(n_listed)] = grid[np.uint64(start + across)]
            bits, n_listed = bits & bits - 1, n_listed + 1
    total = largest = np.float32(0)
    if n_listed >= _MIN_MEMBERS_FOR_LANES and (measure.metric == TABLE or _is_a_sum(measure)):
        total, largest = _measure_in_lanes(survey, measure, np.int64(item), n_listed)
    else:
        for place in range(n_listed):
            other = members[place]
            gap = np.float32(0) if other == item else dissimilarity(measure, item, other)
            survey.gaps[place], total, largest = gap, total + gap, max(largest, gap)
    return Neighbours(count, n_listed, total, largest)


@cpu_kernel(allocates=False, is_internal=True)
def _measure_in_lanes(
    survey: Survey, measure: Dissimilarity, item: int, n_listed: int
) -> tuple[np.float32, np.float32]:
    """Fill the gaps, and return their sum and the largest."""
    values, metric, members, gaps = measure.values, measure.metric, survey.members, survey.gaps
    is_plain, own = metric == MANHATTAN, np.uint64(item)
    if metric == TABLE:
        for place in range(n_listed):
            gaps[place] = values[own, np.uint32(members[place])]
    elif len(survey.rows) and is_plain:  # Each of these two calls is compiled without a branch.
        _sum_wide(survey, own, n_listed, np.True_)
    elif len(survey.rows):
        _sum_wide(survey, own, n_listed, np.False_)
    factor = measure.factor / 2 if metric == COSINE else measure.factor
    total = largest = full(0, np.float32)
    for at in range(0, n_listed, LANES):
        is_listed, found = lane_numbers() < n_listed - at, load(gaps, at)
        if metric != TABLE:
            if not len(survey.rows):
                found = _sum_narrow(values, own, load(members, at), is_listed, is_plain)
            found = minimum(
                (sqrt(found) if metric == EUCLIDEAN else found) * factor, measure.ceiling
            )
        # A user's table may have noise on its diagonal.
        found = where(is_listed, where(load(members, at) == item, 0, found), 0)
        store(gaps, at, found)
        total, largest = total + found, maximum(largest, found)
    return lane_sum(total), lane_max(largest)


@inline
def _sum_narrow(
    values: np.ndarray, own: int, others: Lanes, is_listed: Lanes, is_plain: bool
) -> Lanes:
    """Sum the differences' squares, or their sizes if `is_plain`, with a lane for each object."""
    offsets, sums = (
        cast(where(is_listed, others, 0), np.uint32) * values.shape[1],
        full(0, np.float32),
    )
    for feature in range(values.shape[1]):
        sums += _term(load(values[0, feature:], offsets) - values[own, feature], is_plain)
    return sums


@inline
def _sum_wide(survey: Survey, own: int, n_listed: int, is_plain: bool) -> None:
    """The same into the gaps, with a lane for each feature."""
    rows, first = survey.rows, load(survey.rows, (own, 0))
    if rows.shape[1] == LANES:  # Without an inner loop, more objects are under way at once.
        for place in range(n_listed):
            differences = load(rows, np.int64(survey.members[place]) * LANES) - first
            survey.gaps[place] = lane_sum(_term(differences, is_plain))
        return
    for place in range(n_listed):
        other = survey.members[place]
        terms = _term(load(rows, (other, 0)) - first, is_plain)
        for at in range(LANES, rows.shape[1], LANES):
            terms += _term(load(rows, (other, at)) - load(rows, (own, at)), is_plain)
        survey.gaps[place] = lane_sum(terms)


@inline
def _term(differences: Lanes, is_plain: bool) -> Lanes:
    return absolute(differences) if is_plain else differences * differences
