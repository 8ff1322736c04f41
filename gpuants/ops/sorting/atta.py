"""The rule of ATTA (Handl, Knowles, Dorigo): ants that jump, remember, and tune their own scale.

An ant that has dropped its load spends its next move on finding another. In a dense cluster
that takes many tries, so the CPU keeps a running summary of each object's window, and reads the
window itself only if the summary allows a pick. The ants act just as they would without it.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Device, Step
from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.random import below, random_bits, substream, uniform
from gpuants.backend.simd import LANES, cast, lane_numbers, store
from gpuants.ops.core.curves import BUILT_IN_CURVES, Curves, on_curve
from gpuants.ops.core.torus import EMPTY, nearest_free, row_and_column, shifted, wrapped
from gpuants.ops.distances.dissimilarity import Dissimilarity, dissimilarity
from gpuants.ops.sorting.survey import (
    MAX_RADIUS,
    Survey,
    flip,
    look_around,
    make_survey,
    map_bytes,
    survey_of,
)
from gpuants.ops.sorting.window import make_scratch
from gpuants.ops.sorting.world import (
    DRAWS,
    ColonyWorld,
    World,
    ask_for,
    begin_iteration,
    bind_rule,
    bind_twin,
    colony_of,
    settle,
)

FINAL_RADIUS = MAX_RADIUS
FIRST_WINDOW_CELLS = 8  # The density's divisor, however far the window grows.
_FINAL_WINDOW_CELLS = (2 * FINAL_RADIUS + 1) ** 2 - 1
MAX_DENSITY = _FINAL_WINDOW_CELLS // FIRST_WINDOW_CELLS
INTERLUDE_START, INTERLUDE_END = 45, 55  # In hundredths of the run.
SCALE_UNIT = 10_000  # An ant's dissimilarity scale is kept as a whole number of these parts of 1.
SCALE_STEP = 100
MOVES_PER_TUNING = 100
TRIES_PER_MOVE = 256
RECALL_DRAW, LEAP_DRAW, DROP_DRAW = 1, 2, 3
# An object's neighbours: their number, at least their largest dissimilarity, and the sum of all.
_SUMMARY = np.dtype(
    [("count", np.int32), ("ceiling", np.float32), ("total", np.float64)], align=True
)
_UNKNOWN = np.inf  # As the ceiling.
_ROUNDING = 2e-3  # More than float32 can lose in the sum over a window.


class AttaRule(NamedTuple):
    max_iter: np.ndarray  # (colonies,): the schedule is spread over so many iterations.
    step_size: int
    memory_size: int
    curves: Curves = BUILT_IN_CURVES


class _View(NamedTuple):
    """What all of a colony's ants see in one iteration."""

    colony: ColonyWorld
    survey: Survey
    measure: Dissimilarity
    curves: Curves
    radius: int
    spreads: bool  # During the interlude, similarity counts and density does not.


class _Summaries(NamedTuple):
    of_objects: np.ndarray  # (objects,) _SUMMARY.
    tried: np.ndarray  # Scratch for the objects of 32 tries,
    draws: np.ndarray  # and for their draws.
    pick_bound: np.ndarray  # The most that a user's curve gives at each density or above it.


def atta_bytes(device: Device, n_objects: int, n_ants: int, side: int, memory_size: int) -> int:
    """One colony's memories and, on the CPU, its summaries and its map."""
    on_cpu = _SUMMARY.itemsize * n_objects + map_bytes(side)
    return 4 * n_ants * memory_size + (0 if device.is_gpu else on_cpu)


def plan_atta_ants(device: Device, world: World, measure: Dissimilarity, rule: AttaRule) -> Step:
    measure, curves = measure.on(device), rule.curves.on(device)
    rule = rule._replace(max_iter=device.xp.asarray(rule.max_iter, np.int64))
    # The cells of each ant's last drops.
    memory = device.xp.zeros((*world.ants.shape[:2], max(1, rule.memory_size)), np.int32)
    if device.is_gpu:
        numbers = rule.max_iter, rule.step_size, rule.memory_size
        args = *measure.kernel_arguments, *curves, memory, *numbers
        defines = measure.kernel_defines | curves.kernel_defines
        return bind_rule(device, world, "atta", args, defines, team=LANES)
    summaries = _Summaries(
        np.zeros(world.cells.shape, _SUMMARY),
        make_scratch(len(world.seeds), LANES),
        make_scratch(len(world.seeds), LANES, np.float32),
        np.maximum.accumulate(curves.pick[::-1])[::-1].copy(),
    )
    summaries.of_objects["ceiling"] = _UNKNOWN
    return bind_twin(world, _sort, (measure, rule, summaries, make_survey(world, measure), memory))


@cpu_kernel(allocates=False)
def _sort(
    first: int,
    last: int,
    world: World,
    measure: Dissimilarity,
    rule: AttaRule,
    shared: _Summaries,
    surveys: Survey,
    memory: np.ndarray,
) -> None:
    for c in range(first, last):
        colony, total = colony_of(world, c), rule.max_iter[c]
        summaries = _Summaries(
            shared.of_objects[c], shared.tried[c], shared.draws[c], shared.pick_bound
        )
        for iteration in range(world.clock[c, 0], world.clock[c, 1]):
            key, first_ant = begin_iteration(world, c, iteration)
            radius = 1 + FINAL_RADIUS * iteration // total
            spreads = INTERLUDE_START * total <= 100 * iteration < INTERLUDE_END * total
            view = _View(colony, survey_of(surveys, c), measure, rule.curves, radius, spreads)
            if FINAL_RADIUS * (iteration - 1) < (radius - 1) * total:  # The window has just grown.
                for item in range(len(colony.cells)):
                    summaries.of_objects[item].ceiling = _UNKNOWN
            for number in range(len(colony.ants)):
                ant = colony.ants[number]
                if ant.load == EMPTY:
                    cell = _find_load(view, summaries, ant, substream(key, number))
                else:
                    remembered = memory[c, number, : min(ant.drops, rule.memory_size)]
                    cell = _try_drop(view, number, key, remembered, rule.step_size)
                ask_for(colony, number, cell, first_ant)
            # In the first window no density exceeds 1, so Handl's curve always picks.
            keeps_summaries = radius > 1 or len(rule.curves.pick) > 0
            for number in range(len(colony.ants)):
                ant = colony.ants[number]
                load = ant.load
                acted = settle(colony, number, first_ant)
                if acted:
                    flip(view.survey, ant.cell, colony.side)
                if acted and keeps_summaries:
                    _summarise(view, summaries, max(load, ant.load), ant.cell, True)
                if load != EMPTY:
                    _learn(ant, memory[c, number], acted)


@inline
def _find_load(view: _View, summaries: _Summaries, ant: np.record, key: np.uint64) -> int:
    """Try random objects, and return the cell of the first that the ant would pick."""
    cells, sharpness = view.colony.cells, SCALE_UNIT / ant.scale
    for attempt in range(TRIES_PER_MOVE):
        if attempt % LANES == 0:  # As `below` and `uniform` would give them one by one.
            indices = 2 * (lane_numbers() + attempt)
            items = cast(random_bits(key, indices), np.uint64) * len(cells) >> 32
            store(summaries.tried, 0, cast(items, np.uint32))
            store(summaries.draws, 0, uniform(key, indices + 1))
        item, draw = np.int64(summaries.tried[attempt % LANES]), summaries.draws[attempt % LANES]
        if not view.spreads and _surely_stays(summaries, item, sharpness, draw):
            continue
        cell = cells[item]
        if cell == EMPTY:
            continue
        if _picks(view.curves.pick, _density(view, ant, item, cell, np.False_), draw):
            return cell
        _summarise(view, summaries, item, cell, False)
    return EMPTY


@inline
def _surely_stays(summaries: _Summaries, item: int, sharpness: float, draw: float) -> bool:
    summary = summaries.of_objects[np.uint64(item)]
    least = (summary.count - (summary.total + _ROUNDING) * sharpness) / FIRST_WINDOW_CELLS
    is_unspoilt = summary.ceiling * sharpness < 1 - _ROUNDING
    return is_unspoilt & (least > 0) & (not _picks(summaries.pick_bound, max(least, 0.0), draw))


@inline
def _summarise(view: _View, summaries: _Summaries, item: int, cell: int, has_moved: bool) -> None:
    """Renew the summary of `item`. If it has just come to `cell` or left, tell its neighbours."""
    seen = look_around(view.survey, view.colony, view.measure, item, cell, view.radius)
    sign = -1 if view.colony.cells[item] == EMPTY else 1
    for place in range(seen.n_listed if has_moved else 0):
        theirs, gap = (
            summaries.of_objects[np.uint32(view.survey.members[place])],
            view.survey.gaps[place],
        )
        theirs.count += sign
        theirs.total += sign * np.float64(gap)
        theirs.ceiling = max(theirs.ceiling, gap)
    own = summaries.of_objects[item]
    own.count, own.total, own.ceiling = seen.n_objects, seen.total, seen.largest


@inline
def _try_drop(
    view: _View, number: int, key: np.uint64, remembered: np.ndarray, step_size: int
) -> int:
    """Jump to a remembered cell or else leap, and return the cell to drop on, or EMPTY."""
    colony, curve, draws = view.colony, view.curves.drop, number * DRAWS
    ant = colony.ants[number]
    best, best_cell = np.float32(0), ant.cell
    if ant.recalls:
        for cell in remembered:
            density = _density(view, ant, ant.load, cell, np.True_)
            if density > best:
                best, best_cell = density, cell
        ant.recalls = best > 0 and _drops(curve, best, uniform(key, draws + RECALL_DRAW))
    if ant.recalls:
        ant.cell = best_cell
    else:
        ant.cell = _leap(key, draws + LEAP_DRAW, ant.cell, step_size, colony.side)
        best = _density(view, ant, ant.load, ant.cell, np.False_)
    if not _drops(curve, best, uniform(key, draws + DROP_DRAW)):
        return EMPTY
    return nearest_free(colony.grid, ant.cell, colony.side)


@inline
def _picks(curve: np.ndarray, density: float, draw: float) -> bool:
    """Pick with probability 1 / density^2, unless the user gave a curve."""
    return draw < on_curve(curve, density) if len(curve) else draw * (density * density) < 1


@inline
def _drops(curve: np.ndarray, density: float, draw: float) -> bool:
    """Drop with probability density^4, unless the user gave a curve."""
    square = density * density
    return draw < (on_curve(curve, density) if len(curve) else square * square)


@inline
def _leap(key: np.uint64, index: int, cell: int, length: int, side: int) -> int:
    """Draw any of the cells whose distances along the two axes add up to `length`."""
    quarter, along = row_and_column(below(key, index, 4 * length), length)
    d_row, d_column = (along, length - along) if quarter & 1 else (length - along, -along)
    sign = 1 - (quarter & 2)
    return shifted(cell, sign * d_row, sign * d_column, side)


@inline
def _density(view: _View, ant: np.record, item: int, cell: int, is_crowded: bool) -> np.float32:
    """Handl's f*, which one dissimilar neighbour makes 0."""
    sharpness = np.float32(SCALE_UNIT) / np.float32(ant.scale)
    colony, measure = view.colony, view.measure
    if is_crowded:  # If it is another cluster, any one neighbour shows that.
        row, column = row_and_column(cell, colony.side)
        beside = colony.grid[row * colony.side + wrapped(column + 1, colony.side)]
        if beside != EMPTY and dissimilarity(measure, item, beside) * sharpness > 1:
            return np.float32(0)
    seen = look_around(view.survey, colony, measure, item, cell, view.radius)
    if seen.largest * sharpness >= 1:
        return np.float32(0)
    total = max(np.float32(seen.n_objects) - seen.total * sharpness, np.float32(0))
    return total / np.float32(max(seen.n_objects, 1) if view.spreads else FIRST_WINDOW_CELLS)


@inline
def _learn(ant: np.record, memory: np.ndarray, dropped: bool) -> None:
    """Remember a drop. Now and then widen the ant's scale if no drop succeeded, or narrow it."""
    if dropped:
        memory[ant.drops % len(memory)] = ant.cell
        ant.drops += 1
        ant.recalls = 1
    ant.failures += not dropped
    ant.moves += 1
    if ant.moves == MOVES_PER_TUNING:
        change = SCALE_STEP if ant.failures == MOVES_PER_TUNING else -SCALE_STEP
        ant.scale = min(max(ant.scale + change, SCALE_STEP), SCALE_UNIT)
        ant.moves = ant.failures = 0
