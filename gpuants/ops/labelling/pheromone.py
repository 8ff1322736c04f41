"""The pheromone on each (cluster, object) pair: its start, evaporation and the elite's deposits."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import substream, uniform
from gpuants.backend.simd import LANES, Lanes, cast, lane_numbers, load, log2, maximum, store, where
from gpuants.ops.core.colonies import INITIAL_TRAIL, MIN_PHEROMONE, STOPPED
from gpuants.ops.core.ranking import Ranking
from gpuants.ops.distances.space import c_type

RESET, EVAPORATE_ALL, BEST_CELLS_ONLY, AS_GIVEN = range(4)
THREADS = 128


class Pheromone(NamedTuple):
    """Both are (colonies, k, stride) float32."""

    levels: Array
    attraction: Array  # alpha x log2(level), worked out once for all the ants.


def make_pheromone(device: Device, n_colonies: int, k: int, stride: int) -> Pheromone:
    return Pheromone(*(device.xp.zeros((n_colonies, k, stride), np.float32) for _ in range(2)))


def plan_pheromone(
    device: Device,
    colonies: Array,
    labels: Array,
    ranking: Ranking,
    pheromone: Pheromone,
    rule: int,
) -> Step:
    """Update the pheromone by a rule.

    RESET draws the initial levels. EVAPORATE_ALL then lets each elite ant deposit on the cells
    that it used. BEST_CELLS_ONLY is Zhou's: only the best ant's cells evaporate, and they gain
    the deposit that the elite's summed cost earns. AS_GIVEN takes up levels set from outside.
    """
    n_colonies, k, stride = pheromone.levels.shape
    arrays = labels, ranking.order, ranking.deposits, *pheromone
    if device.is_gpu:
        args = colonies, rule, labels.shape[1], k, stride, *arrays
        blocks = n_colonies * ceil_div(stride, THREADS)
        return device.bind(
            "labelling/pheromone", "update", blocks, THREADS, args, LABEL=c_type(labels)
        )
    n_tasks = n_colonies * stride // LANES
    return parallel_for(_update, n_tasks, 0.5 * pheromone.levels.size, (colonies, rule, *arrays))


@inline
def initial_level(colony: np.record, column: int, objects: Lanes) -> Lanes:
    draw = uniform(substream(substream(colony.seed, INITIAL_TRAIL), column), objects)
    return colony.initial_low + draw * (colony.initial_high - colony.initial_low)


@cpu_kernel(allocates=False)
def _update(
    first: int,
    last: int,
    colonies: np.ndarray,
    rule: int,
    labels: np.ndarray,
    order: np.ndarray,
    deposits: np.ndarray,
    levels: np.ndarray,
    attraction: np.ndarray,
) -> None:
    for task in range(first, last):
        c, block = divmod(task, labels.shape[2] // LANES)
        colony, start = colonies[c], block * LANES
        if colony.status == STOPPED:
            continue
        kept = 1 - colony.evaporation
        inverses = 0.0
        if rule == BEST_CELLS_ONLY:
            for rank in range(colony.n_elite):
                if deposits[c, rank] > 0:
                    inverses += 1 / np.float64(deposits[c, rank])
        for j in range(colony.n_clusters):
            level = load(levels, (c, j, start))
            if rule == RESET:
                level = initial_level(colony, j, lane_numbers() + start)
            elif rule == EVAPORATE_ALL:
                level *= kept
                for rank in range(colony.n_elite):
                    label = cast(load(labels, (c, order[c, rank], start)), np.int32)
                    level = where(label == j, level + deposits[c, rank], level)
            elif inverses > 0:
                label = cast(load(labels, (c, order[c, 0], start)), np.int32)
                level = where(label == j, level * kept + 1 / inverses, level)
            level = maximum(level, MIN_PHEROMONE)
            store(levels, (c, j, start), level)
            store(attraction, (c, j, start), colony.alpha * log2(level))
