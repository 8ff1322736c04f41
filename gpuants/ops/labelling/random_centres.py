"""Each ant draws distinct objects, uniformly, as its centres."""

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import shuffled
from gpuants.ops.core.colonies import CENTRES, RUNNING, ant_key
from gpuants.ops.distances.space import DeviceSpace, c_type

_THREADS = 128


def plan_random_centres(
    device: Device, space: DeviceSpace, colonies: Array, centres: Array, objects: Array
) -> Step:
    """Fill the (colonies, ants, k) int32 `objects`, and `centres` with their coordinates."""
    arrays = space.rows, centres, objects
    if device.is_gpu:
        blocks, args = ceil_div(centres.size, _THREADS), (colonies, space.n_objects, *centres.shape)
        return device.bind(
            "labelling/random_centres",
            "draw",
            blocks,
            _THREADS,
            (*args, *arrays),
            REAL=c_type(centres),
        )
    args = colonies, space.n_objects, *arrays
    return parallel_for(_draw, len(centres), 30 * objects.size + centres.size, args)


@cpu_kernel(allocates=False)
def _draw(
    first: int,
    last: int,
    colonies: np.ndarray,
    n_objects: int,
    rows: np.ndarray,
    centres: np.ndarray,
    objects: np.ndarray,
) -> None:
    for c in range(first, last):
        if colonies[c].status != RUNNING:
            continue
        for ant in range(objects.shape[1]):
            key = ant_key(colonies[c], CENTRES, ant)
            for j in range(colonies[c].n_clusters):
                objects[c, ant, j] = drawn = shuffled(key, j, n_objects)
                for f in range(centres.shape[3]):
                    centres[c, ant, j, f] = rows[drawn, f]
