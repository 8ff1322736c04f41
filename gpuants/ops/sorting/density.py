"""Ants that pick and drop by the density of similar objects around them.

This is the rule of Lumer and Faieta, of improved SACA, and of Deneubourg's model, whose objects
are either alike or not.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import Device, Step
from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.random import uniform
from gpuants.ops.core.curves import (
    BUILT_IN_CURVES,
    Curves,
    drop_probability,
    on_curve,
    pick_probability,
)
from gpuants.ops.core.torus import EMPTY, nearest_free, random_move
from gpuants.ops.distances.dissimilarity import Dissimilarity, dissimilarity
from gpuants.ops.sorting.window import similarity_around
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

# The built-in ways in which a density becomes a probability.
LUMER_FAIETA, SIGMOID, DENEUBOURG = range(3)
ACT_DRAW, MOVE_DRAW = 1, 2
# One colony's numbers. The sharpness is 1 / the dissimilarity scale.
CONSTANTS = np.dtype(
    [(name, np.float32) for name in ("sharpness", "pick_constant", "drop_constant", "steepness")],
    align=True,
)
PAST_DROP = np.dtype([("load", np.int32), ("cell", np.int32)], align=True)


class DensityRule(NamedTuple):
    response: int
    radius: int  # Of the window.
    divisor: float  # Of the summed similarities.
    step_size: int
    max_carry: int = 0  # 0 for no forced drop.
    memory_size: int = 0


def plan_density_ants(
    device: Device,
    world: World,
    measure: Dissimilarity,
    rule: DensityRule,
    curves: Curves = BUILT_IN_CURVES,
    **fields: ArrayLike,
) -> Step:
    """Bind the rule. `fields` are those of CONSTANTS, each one value or one for each colony."""
    records = (
        device.make_records(len(world.seeds), CONSTANTS, **fields),
        device.make_records((*world.ants.shape[:2], max(1, rule.memory_size)), PAST_DROP),
    )
    measure, curves = measure.on(device), curves.on(device)
    if not device.is_gpu:
        return bind_twin(world, _sort, (measure, rule, curves, *records))
    numbers = rule.divisor, rule.step_size, rule.max_carry, rule.memory_size
    args = *measure.kernel_arguments, *curves, *records, *numbers
    defines = measure.kernel_defines | curves.kernel_defines
    return bind_rule(
        device, world, "density", args, defines | {"RESPONSE": rule.response, "RADIUS": rule.radius}
    )


@cpu_kernel(allocates=False)
def _sort(
    first: int,
    last: int,
    world: World,
    measure: Dissimilarity,
    rule: DensityRule,
    curves: Curves,
    constants: np.ndarray,
    memory: np.ndarray,
) -> None:
    for c in range(first, last):
        colony = colony_of(world, c)
        for iteration in range(world.clock[c, 0], world.clock[c, 1]):
            key, first_ant = begin_iteration(world, c, iteration)
            for number in range(len(colony.ants)):
                cell = _choose(colony, measure, rule, curves, constants[c], number, key)
                ask_for(colony, number, cell, first_ant)
            for number in range(len(colony.ants)):
                ant = colony.ants[number]
                load = ant.load
                if not settle(colony, number, first_ant):
                    ant.failures += rule.max_carry > 0 and load != EMPTY
                elif _use_memory(ant, measure, memory[c, number, : rule.memory_size], load):
                    continue
                draw = number * DRAWS + MOVE_DRAW
                ant.cell = random_move(key, draw, ant.cell, rule.step_size, colony.side)


@inline
def _choose(
    colony: ColonyWorld,
    measure: Dissimilarity,
    rule: DensityRule,
    curves: Curves,
    constants: np.record,
    number: int,
    key: np.uint64,
) -> int:
    """The cell that an ant wants to pick from or to drop on, or EMPTY."""
    ant = colony.ants[number]
    cell, load = ant.cell, ant.load
    if 0 < rule.max_carry <= ant.failures:
        return nearest_free(colony.grid, cell, colony.side)
    found = colony.grid[cell]
    if (load == EMPTY) == (found == EMPTY):
        return EMPTY
    item, sharpness = max(load, found), constants.sharpness
    total = similarity_around(colony, measure, item, cell, rule.radius, sharpness)
    density = max(total, np.float32(0)) / np.float32(rule.divisor)
    chance = _chance(density, load == EMPTY, rule.response, curves, constants)
    return cell if uniform(key, number * DRAWS + ACT_DRAW) < chance else EMPTY


@inline
def _chance(
    density: np.float32, picks: bool, response: int, curves: Curves, constants: np.record
) -> np.float32:
    if picks and len(curves.pick):
        return on_curve(curves.pick, density)
    if not picks and len(curves.drop):
        return on_curve(curves.drop, density)
    if response == SIGMOID:
        fits = np.tanh(np.float32(0.5) * constants.steepness * density)
        return np.float32(1) - fits if picks else fits
    if picks:
        return pick_probability(density, constants.pick_constant)
    if response == LUMER_FAIETA:
        return drop_probability(density, constants.drop_constant)
    share = density / (constants.drop_constant + density)
    return share * share


@inline
def _use_memory(ant: np.record, measure: Dissimilarity, memory: np.ndarray, dropped: int) -> bool:
    """Note a drop, or after a pick jump to where the most similar object was left, and say so."""
    ant.failures = 0
    if len(memory) == 0:
        return False
    if dropped != EMPTY:
        latest = memory[ant.drops % len(memory)]
        latest.load, latest.cell = dropped, ant.cell
        ant.drops += 1
        return False
    least = np.float32(np.inf)
    for slot in range(min(ant.drops, len(memory))):
        gap = dissimilarity(measure, ant.load, memory[slot].load)
        if gap < least:
            least, ant.cell = gap, memory[slot].cell
    return ant.drops > 0
