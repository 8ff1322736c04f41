"""Shelokar's local search: mutate a copy of each elite ant, and keep it if it is no worse."""

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import substream, uniform
from gpuants.backend.simd import LANES, cast, lane_numbers, load, store, where
from gpuants.ops.core.colonies import MUTATIONS, RUNNING, Ants, ant_key
from gpuants.ops.distances.space import c_type

THREADS = 128


def plan_mutation(device: Device, colonies: Array, order: Array, ants: Ants, mutants: Ants) -> Step:
    """Copy the best ants' labels, changing each to another with probability `mutation_rate`."""
    n_colonies, n_mutants, stride = mutants.labels.shape
    arrays = order, ants.labels, mutants.labels
    if device.is_gpu:
        blocks = n_colonies * n_mutants * ceil_div(stride, THREADS)
        args = colonies, order.shape[1], n_mutants, stride, *arrays
        return device.bind(
            "labelling/mutation", "mutate", blocks, THREADS, args, LABEL=c_type(ants.labels)
        )
    return parallel_for(_mutate, mutants.costs.size, 0.5 * mutants.labels.size, (colonies, *arrays))


def plan_adoption(device: Device, colonies: Array, order: Array, ants: Ants, mutants: Ants) -> Step:
    """Replace each elite ant by its scored mutant, unless that costs more."""
    if device.is_gpu:
        sizes = order.shape[1], *mutants.labels.shape[1:], *ants.centres.shape[2:]
        args = colonies, *sizes, order, *mutants, *ants
        label = c_type(ants.labels)
        return device.bind(
            "labelling/mutation", "adopt", mutants.costs.size, THREADS, args, LABEL=label
        )
    args = colonies, order, mutants, ants
    return parallel_for(_adopt, mutants.costs.size, 0.1 * mutants.labels.size, args)


@cpu_kernel(allocates=False)
def _mutate(
    first: int,
    last: int,
    colonies: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    mutated: np.ndarray,
) -> None:
    for task in range(first, last):
        c, rank = divmod(task, mutated.shape[1])
        colony = colonies[c]
        if colony.status != RUNNING:
            continue
        key, k = ant_key(colony, MUTATIONS, rank), colony.n_clusters
        for start in range(0, labels.shape[2], LANES):
            objects = lane_numbers() + start
            label = cast(load(labels, (c, order[c, rank], start)), np.int32)
            other = label + 1 + cast(uniform(substream(key, 0), objects) * (k - 1), np.int32)
            other = where(other < k, other, other - k)
            label = where(uniform(key, objects) < colony.mutation_rate, other, label)
            store(mutated, (c, rank, start), cast(label, mutated.dtype))


@cpu_kernel(allocates=False)
def _adopt(
    first: int, last: int, colonies: np.ndarray, order: np.ndarray, mutants: Ants, ants: Ants
) -> None:
    for task in range(first, last):
        c, rank = divmod(task, mutants.costs.shape[1])
        colony, ant = colonies[c], order[c, rank]
        if colony.status != RUNNING or rank >= colony.n_elite or colony.mutation_rate == 0:
            continue
        if mutants.costs[c, rank] <= ants.costs[c, ant]:
            ants.costs[c, ant] = mutants.costs[c, rank]
            for start in range(0, ants.labels.shape[2], LANES):
                store(ants.labels, (c, ant, start), load(mutants.labels, (c, rank, start)))
            for j in range(colony.n_clusters):
                ants.sizes[c, ant, j] = mutants.sizes[c, rank, j]
                if mutants.sizes[c, rank, j] > 0:
                    for f in range(ants.centres.shape[3]):
                        ants.centres[c, ant, j, f] = mutants.centres[c, rank, j, f]
