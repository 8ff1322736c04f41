"""The rule of ATTA (Handl, Knowles, Dorigo): ants that jump, remember, and tune their own scale.

An ant that has dropped its load spends its next move on finding another.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuants.backend.device import Device, Step
from gpuants.backend.draws import below, substream, uniform
from gpuants.backend.jit import inline, twin
from gpuants.ops.dissimilarity import Dissimilarity
from gpuants.ops.grid_window import similarity_around
from gpuants.ops.grid_world import (
    CELL,
    DRAWS,
    DROPS,
    FAILURES,
    LOAD,
    MOVES,
    RECALLS,
    SCALE,
    World,
    ask_for,
    begin_iteration,
    bind_rule,
    bind_twin,
    colony_of,
    settle,
)
from gpuants.ops.torus import EMPTY, nearest_free, row_and_column, shifted

# The same numbers as in kernels/grid_atta.cu.
FINAL_RADIUS = 5
SCALE_UNIT = 10_000  # An ant's dissimilarity scale is kept as a whole number of these parts of 1.
SCALE_STEP = 100
_MOVES_A_REVIEW = 100
_TRIES_A_MOVE = 256
_FIRST_WINDOW_CELLS = 8


class _Stage(NamedTuple):
    radius: int
    spreads: bool  # During the interlude, similarity counts and density does not.


def plan_atta_ants(
    device: Device,
    world: World,
    measure: Dissimilarity,
    max_iter: np.ndarray,
    step_size: int,
    memory_size: int,
) -> Step:
    measure, xp = measure.on(device), device.xp
    # The cells of each ant's last drops.
    memory = xp.zeros((*world.ants.shape[:2], max(1, memory_size)), np.int32)
    args = xp.asarray(max_iter, np.int64), memory, memory_size, step_size
    if not device.is_gpu:
        return bind_twin(world, _sort, (measure, *args))
    arguments = *measure.kernel_arguments, *args
    return bind_rule(device, world, "grid_atta", arguments, team=32, **measure.kernel_defines)


@twin(_nrt=False)
def _sort(
    first: int,
    last: int,
    world: Any,
    measure: Any,
    max_iter: Any,
    memory: Any,
    memory_size: int,
    step_size: int,
) -> None:
    for index in range(first, last):
        colony, total = colony_of(world, index), max_iter[index]
        for iteration in range(world.clock[index, 0], world.clock[index, 1]):
            key, first_ant = begin_iteration(world, index, iteration)
            radius = 1 + FINAL_RADIUS * iteration // total
            stage = _Stage(radius, 9 * total <= 20 * iteration < 11 * total)
            for ant in range(len(colony.ants)):
                if colony.ants[ant, LOAD] == EMPTY:
                    cell = _find_load(colony, measure, stage, ant, key)
                else:
                    remembered = memory[index, ant, : min(colony.ants[ant, DROPS], memory_size)]
                    cell = _try_drop(colony, measure, stage, ant, key, remembered, step_size)
                ask_for(colony, ant, cell, first_ant)
            for ant in range(len(colony.ants)):
                was_loaded = colony.ants[ant, LOAD] != EMPTY
                acted = settle(colony, ant, first_ant)
                if was_loaded:
                    _learn(colony.ants[ant], memory[index, ant], acted)


@inline
def _find_load(colony: Any, measure: Any, stage: Any, ant: int, key: Any) -> Any:
    key = substream(key, ant)
    for attempt in range(_TRIES_A_MOVE):
        item = below(key, 2 * attempt, len(colony.cells))
        cell = colony.cells[item]
        if cell != EMPTY:
            density = _density(colony, measure, stage, ant, item, cell)
            if uniform(key, 2 * attempt + 1) * (density * density) < 1:
                return cell
    return EMPTY


@inline
def _try_drop(
    colony: Any, measure: Any, stage: Any, ant: int, key: Any, remembered: Any, step_size: int
) -> Any:
    record = colony.ants[ant]
    best, best_cell = np.float32(0), record[CELL]
    if record[RECALLS]:
        for cell in remembered:
            density = _density(colony, measure, stage, ant, record[LOAD], cell)
            if density > best:
                best, best_cell = density, cell
        record[RECALLS] = _drops(best, uniform(key, ant * DRAWS + 1))
    if record[RECALLS]:
        record[CELL] = best_cell
    else:
        record[CELL] = _leap(key, ant * DRAWS + 2, record[CELL], step_size, colony.side)
        best = _density(colony, measure, stage, ant, record[LOAD], record[CELL])
    if not _drops(best, uniform(key, ant * DRAWS + 3)):
        return EMPTY
    return nearest_free(colony.grid, record[CELL], colony.side)


@inline
def _drops(density: Any, draw: Any) -> bool:
    square = density * density
    return draw < square * square


@inline
def _leap(key: Any, index: int, cell: Any, length: int, side: int) -> Any:
    """Any of the cells whose distances along the two axes add up to `length`."""
    quarter, along = row_and_column(below(key, index, 4 * length), length)
    d_row, d_column = (along, length - along) if quarter & 1 else (length - along, -along)
    sign = 1 - (quarter & 2)
    return shifted(cell, sign * d_row, sign * d_column, side)


@inline
def _density(colony: Any, measure: Any, stage: Any, ant: int, item: int, cell: int) -> Any:
    """Handl's f*, which one dissimilar neighbour makes 0."""
    sharpness = np.float32(SCALE_UNIT) / np.float32(colony.ants[ant, SCALE])
    total, count = similarity_around(colony, measure, item, cell, stage.radius, sharpness, True)
    return total / np.float32(max(count, 1) if stage.spreads else _FIRST_WINDOW_CELLS)


@inline
def _learn(record: Any, memory: Any, dropped: bool) -> None:
    if dropped:
        memory[record[DROPS] % len(memory)] = record[CELL]
        record[DROPS] += 1
        record[RECALLS] = 1
    record[FAILURES] += not dropped
    record[MOVES] += 1
    if record[MOVES] == _MOVES_A_REVIEW:
        change = SCALE_STEP if record[FAILURES] == _MOVES_A_REVIEW else -SCALE_STEP
        record[SCALE] = min(max(record[SCALE] + change, SCALE_STEP), SCALE_UNIT)
        record[MOVES] = record[FAILURES] = 0
