"""Hartigan's moves in batches: many rows choose among their listed clusters at once, then all move.

A row is only measured if its rivals have travelled far enough since it last was, so a sweep costs
little where little changes. Distances are float32 wherever that resolves them; sums are float64.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device
from gpuants.backend.jit import cpu_kernel, inline, summing
from gpuants.backend.parallel import parallel_for
from gpuants.backend.simd import prefetch
from gpuants.backend.values import number
from gpuants.ops.distances.nearest_few import reach_of
from gpuants.ops.distances.table import (
    MAX_OFFSET,
    ROWS_AHEAD,
    THREADS,
    Frame,
    Table,
    bind_to_table,
    in_frame,
    row_distance,
    row_factor,
    stage_row,
    team_size,
)

ROUNDING = 1e-10
UNRESOLVED = np.float32(1e-7)  # A squared distance below this share of the row's squared length.
TINY = 1e-300
# A centre's step changes a distance by a share of about 1 / sqrt(d). This many such shares count.
_PACE = 6


class Means(NamedTuple):
    """The clusters. One without weight is a free slot.

    For rows of length 1, a centre has length 1 too, its pull is the length of the weighted sum of
    its rows, and its cost is their weight less that. Otherwise the pull is the weight.
    """

    centres: Array  # (k, d) float64.
    staged: Array  # (k, d) float32: as the frame sees them.
    pulls: Array  # (k,) float64.
    costs: Array  # (k,) float64.
    travel: Array  # (k,) float64: how far their steps may have changed a distance, in the frame.


class Members(NamedTuple):
    """The rows in shuffled order. A row's index in these arrays is its *place*."""

    rows: Array  # (n,) int32: their numbers in the table.
    weights: Array  # (n,) float64.
    near: Array  # (n, few) int32: its own cluster or -1, and then its rivals.
    reach: Array  # (n, few) float32: the distances when measured, less (own) or plus the travel.


class Problem(NamedTuple):
    table: Table
    frame: Frame
    means: Means
    members: Members

    @property
    def kernel_arguments(self) -> tuple:
        return *self.frame, *self.means, *self.members


def choose_moves(device: Device, problem: Problem, span: slice, eagerness: float) -> Array:
    """Relabel the rows of a span that gain by it. Return the clusters that they left, or -1.

    With an `eagerness` above 1, a row moves even if that costs so many times what leaving saves.
    """
    table, size = problem.table, span.stop - span.start
    sources, few = device.xp.empty(size, np.int32), problem.members.near.shape[1]
    if device.is_gpu:
        args = *problem.kernel_arguments, span.start, size, float(eagerness), sources
        n_threads = size * team_size(table.values.shape[1])
        bind_to_table(device, "kmeans/moves:choose_moves", table, n_threads, args, FEW=few)()
    else:
        nanoseconds = sweep_nanoseconds(size, table.values.shape[1])
        parallel_for(_choose_moves, size, nanoseconds, (problem, span.start, eagerness, sources))()
    return sources


def apply_moves(device: Device, problem: Problem, places: Array, sources: Array) -> None:
    """Update the clusters for relabelled rows. A source of -1 is no cluster."""
    table, (k, d) = problem.table, problem.means.centres.shape
    pace = min(1.0, _PACE / d**0.5)
    if device.is_gpu:
        totals = device.xp.empty((k, max(d, THREADS)))
        args = *problem.kernel_arguments, len(places), places, sources, pace, totals
        few = problem.members.near.shape[1]
        bind_to_table(device, "kmeans/moves:apply_moves", table, k * THREADS, args, FEW=few)()
    else:
        parallel_for(_apply_moves, k, len(places) * (10 + d), (problem, places, sources, pace))()


def sweep_nanoseconds(n: int, d: int) -> float:
    """A rough time for `n` rows to choose, on one core."""
    return n * (15 + d / 4)


@inline
def price(is_unit: bool, pull: float, weight: float, square: float) -> float:
    """The rise in cost if a row at this squared distance joined, or with a negative weight left."""
    after = pull + weight
    if is_unit:
        after += np.sqrt(max(after * after - weight * pull * square, 0.0))
    return weight * square * (pull / max(after, TINY))


@inline
def can_leave(is_unit: bool, pull: float, cost: float, weight: float) -> bool:
    return weight < (pull + cost if is_unit else pull) * (1 - ROUNDING)


@summing
def _staged_distance(one: Array, other: Array) -> float:
    total = np.float32(0)
    for feature in range(len(one)):
        total += (one[feature] - other[feature]) * (one[feature] - other[feature])
    return np.float64(total)


@cpu_kernel
def _choose_moves(
    first: int, last: int, problem: Problem, start: int, eagerness: float, sources: Array
) -> None:
    staged = np.empty(problem.table.values.shape[1], np.float32)
    _choose_each(problem, start + first, eagerness, sources[first:last], staged)


@cpu_kernel(allocates=False, is_internal=True)
def _choose_each(
    problem: Problem, start: int, eagerness: float, sources: Array, staged: Array
) -> None:
    table, frame, means, members = problem
    is_unit, unit, travel = table.is_unit, frame.scale**-2, means.travel
    for task in range(len(sources)):
        place, sources[task] = np.uint64(start + task), -1
        near, reach, weight = members.near[place], members.reach[place], members.weights[place]
        row, own = members.rows[place], np.uint32(near[0])
        own_pull, furthest = means.pulls[own], reach[0] + travel[own]
        if not can_leave(is_unit, own_pull, means.costs[own], weight):
            continue
        best, saving, is_staged, is_exact = 0, 0.0, False, False
        for slot in range(1, len(near)):
            rival = np.uint32(near[slot])
            pull, closest = means.pulls[rival], max(reach[slot] - travel[rival], 0.0)
            # Hartigan's rule on the bounds, without its divisions.
            joining = closest * closest * pull * (own_pull - weight)
            leaving = eagerness * furthest * furthest * own_pull * (pull + weight)
            if (joining >= leaving) | (pull == 0) | (rival == own):
                continue
            if not is_staged:
                norm = stage_row(table, row, frame, staged)
                square = _staged_distance(staged, means.staged[own])
                is_staged, is_exact = True, not UNRESOLVED * norm < square < MAX_OFFSET
                square = row_distance(table, row, means.centres[own]) if is_exact else square * unit
                furthest = reach_of(square, frame.scale)
                reach[0] = furthest - travel[own]
                saving = -eagerness * price(is_unit, own_pull, -weight, square)
            if is_exact:
                square = row_distance(table, row, means.centres[rival])
            else:
                square = _staged_distance(staged, means.staged[rival]) * unit
            reach[slot] = reach_of(square, frame.scale) + travel[rival]
            rise = price(is_unit, pull, weight, square)
            if rise < saving:
                best, saving = slot, rise
        if best:
            rival = np.uint32(near[best])
            sources[task], near[0], near[best] = own, rival, own
            reach[0], reach[best] = reach[best] - 2 * travel[rival], reach[0] + 2 * travel[own]


@cpu_kernel
def _apply_moves(
    first: int, last: int, problem: Problem, places: Array, sources: Array, pace: float
) -> None:
    """Sort the moves of the clusters `first` to `last` by cluster, and update each once."""
    members, starts = problem.members, np.zeros(last - first + 2, np.int64)
    for move in range(len(places)):
        for cluster in (sources[move], members.near[places[move], 0]):
            if first <= cluster < last:
                starts[cluster - first + 2] += 1
    for slot in range(2, len(starts)):
        starts[slot] += starts[slot - 1]
    rows, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for move in range(len(places)):
        place, weight = places[move], members.weights[places[move]]
        for cluster, signed in ((sources[move], -weight), (members.near[place, 0], weight)):
            if first <= cluster < last:
                entry = starts[cluster - first + 1]
                rows[entry], weights[entry] = members.rows[place], signed
                starts[cluster - first + 1] += 1
    total = np.empty(problem.table.values.shape[1])
    for cluster in range(first, last):
        low, high = starts[cluster - first], starts[cluster - first + 1]
        if low < high:
            _update(problem, cluster, rows[low:high], weights[low:high], pace, total)


@cpu_kernel(allocates=False, is_internal=True, fastmath={"reassoc", "contract"})
def _update(
    problem: Problem, cluster: int, rows: Array, weights: Array, pace: float, total: Array
) -> None:
    """Sums are relative to the old centre, so that a large common shift loses no digits."""
    table, frame, means, _ = problem
    centre, pull, cost = means.centres[cluster], means.pulls[cluster], means.costs[cluster]
    if pull == 0:
        values, factor = table.values[rows[0]], row_factor(table, rows[0])
        for feature in range(len(centre)):
            centre[feature] = number(values[feature]) * factor
    for feature in range(len(centre)):
        total[feature] = 0
    before, scatter = pull + cost if table.is_unit else pull, 0.0
    for entry in range(len(rows)):
        prefetch(table.values, (rows[min(entry + ROWS_AHEAD, len(rows) - 1)], 0))
        values, factor, square = table.values[rows[entry]], row_factor(table, rows[entry]), 0.0
        weight = weights[entry]
        for feature in range(len(centre)):
            offset = number(values[feature]) * factor - centre[feature]
            total[feature] += weight * offset
            square += offset * offset
        pull, scatter = pull + weight, scatter + weight * square
    if (pull + cost if table.is_unit else pull) <= ROUNDING * before:
        means.pulls[cluster] = means.costs[cluster] = 0
        return
    length = pull
    if table.is_unit:  # The new centre is the direction of pull * centre + total.
        length = 0.0
        for feature in range(len(centre)):
            length += (pull * centre[feature] + total[feature]) ** 2
        length = np.sqrt(length)
    moved, staged = 0.0, means.staged[cluster]
    stretch, share = (pull / length - 1, 1 / length) if length > 0 else (0.0, 0.0)
    for feature in range(len(centre)):
        step = stretch * centre[feature] + share * total[feature]
        centre[feature] += step
        moved += step * step
        staged[feature] = in_frame(frame, feature, centre[feature])
    cost += pull - length if table.is_unit else scatter - pull * moved
    means.pulls[cluster], means.costs[cluster] = max(length, TINY), max(cost, 0.0)
    means.travel[cluster] += pace * np.sqrt(moved) * frame.scale
