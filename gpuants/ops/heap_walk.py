"""AntClass's ants: they walk the torus together, and make and break heaps.

In an iteration every ant moves and chooses a neighbouring cell from the unchanged grid. Then one
ant for each chosen cell acts on it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuants.backend.cores import over_cores
from gpuants.backend.device import Array, Device, Step
from gpuants.backend.draws import below, substream, uniform
from gpuants.backend.jit import inline, twin
from gpuants.ops.heaps import Heaps, lay, lift_all, lift_one, squared_distance
from gpuants.ops.space import padded
from gpuants.ops.torus import (
    EMPTY,
    UNCLAIMED,
    claim,
    claim_rank,
    drop_probability,
    pick_probability,
    won,
    wrapped,
)

# The constants are the same as in kernels/heap_walk.cu.
# Ants carry objects with constant or with Lumer and Faieta's probabilities, or carry whole heaps.
CONSTANT, LUMER_FAIETA, WHOLE_HEAPS = range(3)
MOST_ANTS = 1024
# The columns of `Swarm.traits`. The thresholds are squared distances.
TRAITS = (
    "speed",
    "p_direction",
    "p_load",
    "p_drop",
    "p_destroy",
    "t_create",
    "t_remove",
    "max_carry",
)
SPEED, _P_DIRECTION, _P_LOAD, _P_DROP, _P_DESTROY, T_CREATE, T_REMOVE, MAX_CARRY = range(8)
ROW, COLUMN, HEADING, LOAD, _CARRIED_FOR = range(5)
_K1, _K2, _SCALE = range(3)
_LOCK_ITERATIONS = 500  # A heap that was laid whole cannot be lifted for so long.
# An ant's draws in an iteration: one for each neighbour, and then these.
_TURN, _NEW_HEADING, _WHICH_OF_TWO, _DRAWS_AN_ANT = 8, 9, 10, 11


class Swarm(NamedTuple):
    """Every array starts with the colony axis."""

    keys: Array  # () uint64
    similarity: Array  # (3,) float32: Lumer and Faieta's k1, k2, and alpha as a distance.
    traits: Array  # (ants, TRAITS) float64
    ants: Array  # (ants, 5) int32: row, column, heading, load, and moves made with that load.


def plan_heap_walk(
    device: Device, rule: int, side: int, points: Array, heaps: Heaps, swarm: Swarm, clock: Array
) -> Step:
    """Advance colony c from iteration `clock[c, 0]` to `clock[c, 1]`."""
    xp, (n_colonies, n_ants, _) = device.xp, swarm.ants.shape
    claims = xp.full(heaps.grid.shape, UNCLAIMED, np.int32)
    locked_until = xp.zeros(heaps.cells.shape, np.int64)
    if device.is_gpu:
        n_objects, n_features = points.shape
        sizes = n_objects, n_features, n_ants, side
        return device.bind(
            "heap_walk",
            "walk",
            n_colonies,
            padded(n_ants),
            (*sizes, points, *heaps, *swarm, clock, claims, locked_until),
            RULE=rule,
            FEATURES=n_features if n_features <= 16 else 0,
            THREADS=padded(n_ants),
        )
    args = rule, side, points, heaps, swarm, clock, claims, locked_until
    return over_cores(_walk, n_colonies, 1e6 * n_colonies, args)


@inline
def _row_step(heading: int) -> int:
    """Headings run clockwise from north: -1 -1 0 1 1 1 0 -1. The column's step is two ahead."""
    return (0x1A90 >> 2 * (heading & 7) & 3) - 1


@inline
def _neighbour(row: int, column: int, heading: int, side: int) -> int:
    return wrapped(row + _row_step(heading), side) * side + wrapped(
        column + _row_step(heading + 2), side
    )


@twin
def _density(
    points: Any, heaps: Any, c: int, member: int, cell: int, side: int, scale: float
) -> Any:
    """Lumer and Faieta's f, over all the objects in the 3 x 3 window round `cell`."""
    row, column = divmod(np.uint32(cell), np.uint32(side))
    total = 0.0
    for heading in range(8):
        other = heaps.grid[c, _neighbour(np.int64(row), np.int64(column), heading, side)]
        while other != EMPTY:
            total += 1 - np.sqrt(squared_distance(points, member, points, other)) / scale
            other = heaps.beneath[c, other]
    return np.float32(max(total / 9, 0.0))


@twin
def _walk(
    first: int,
    last: int,
    rule: int,
    side: int,
    points: Any,
    heaps: Any,
    swarm: Any,
    clock: Any,
    all_claims: Any,
    all_locks: Any,
) -> None:
    n_ants = swarm.ants.shape[1]
    claimants, targets = np.empty(n_ants, np.int64), np.empty(n_ants, np.int64)
    for c in range(first, last):
        ants, traits, claims = swarm.ants[c], swarm.traits[c], all_claims[c]
        grid, sizes, centres, reaches = (
            heaps.grid[c],
            heaps.sizes[c],
            heaps.centres[c],
            heaps.reaches[c],
        )
        k1, k2 = swarm.similarity[c, _K1], swarm.similarity[c, _K2]
        scale, locked_until = np.float64(swarm.similarity[c, _SCALE]), all_locks[c]
        for iteration in range(clock[c, 0], clock[c, 1]):
            key = substream(swarm.keys[c], iteration + 1)  # Stream 0 scattered the objects.
            leader = below(key, n_ants * _DRAWS_AN_ANT, n_ants)
            n_claims = 0
            for ant in range(n_ants):
                draws, load = ant * _DRAWS_AN_ANT, ants[ant, LOAD]
                keeps = uniform(key, draws + _TURN) < traits[ant, _P_DIRECTION]
                drawn = below(key, draws + _NEW_HEADING, 8)
                heading = ants[ant, HEADING] if keeps else drawn
                speed = int(traits[ant, SPEED])
                row = wrapped(ants[ant, ROW] + speed * _row_step(heading), side)
                column = wrapped(ants[ant, COLUMN] + speed * _row_step(heading + 2), side)
                ants[ant, ROW], ants[ant, COLUMN], ants[ant, HEADING] = row, column, heading
                ants[ant, _CARRIED_FOR] += load != EMPTY
                for turn in range(8):
                    cell = _neighbour(row, column, heading + turn, side)
                    top = grid[cell]
                    if load == EMPTY:
                        if top == EMPTY:
                            continue
                        if rule == WHOLE_HEAPS:
                            chance = traits[ant, _P_LOAD] * (iteration >= locked_until[top])
                        elif sizes[top] > 2:
                            chance = 1.0 * (reaches[top] > traits[ant, T_REMOVE])
                        elif sizes[top] == 2:
                            chance = traits[ant, _P_DESTROY]
                        elif rule == CONSTANT:
                            chance = traits[ant, _P_LOAD]
                        else:
                            density = _density(points, heaps, c, np.int64(top), cell, side, scale)
                            chance = pick_probability(density, k1)
                    elif top != EMPTY:
                        is_new = rule == WHOLE_HEAPS or sizes[top] == 1
                        limit = traits[ant, T_CREATE] if is_new else reaches[top]
                        chance = 1.0 * (squared_distance(centres, load, centres, top) <= limit)
                    elif ants[ant, _CARRIED_FOR] > traits[ant, MAX_CARRY]:
                        chance = 1.0
                    elif rule == LUMER_FAIETA:
                        density = _density(points, heaps, c, np.int64(load), cell, side, scale)
                        chance = drop_probability(density, k2)
                    else:
                        chance = traits[ant, _P_DROP] if rule == CONSTANT else 0.0
                    if chance > 0 and uniform(key, draws + turn) < chance:
                        claim(claims, cell, claim_rank(ant, leader, n_ants))
                        claimants[n_claims], targets[n_claims] = ant, cell
                        n_claims += 1
                        break
            for number in range(n_claims):
                ant, cell = claimants[number], targets[number]
                if not won(claims, cell, claim_rank(ant, leader, n_ants)):
                    continue
                load, top = ants[ant, LOAD], grid[cell]
                if load != EMPTY:
                    lay(points, heaps, c, cell, load)
                    locked_until[load] = iteration + _LOCK_ITERATIONS
                    ants[ant, LOAD], ants[ant, _CARRIED_FOR] = EMPTY, 0
                elif rule == WHOLE_HEAPS or sizes[top] == 1:
                    ants[ant, LOAD] = lift_all(heaps, c, cell)
                else:
                    if sizes[top] > 2:
                        top = heaps.farthest[c, top]
                    elif below(key, ant * _DRAWS_AN_ANT + _WHICH_OF_TWO, 2):
                        top = heaps.beneath[c, top]
                    lift_one(points, heaps, c, cell, top)
                    ants[ant, LOAD] = top
