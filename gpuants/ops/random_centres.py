"""Each ant draws distinct objects, uniformly, as its centres."""

from typing import Any

from gpuants.backend.cores import over_cores
from gpuants.backend.device import Array, Device, Step
from gpuants.backend.draws import shuffled
from gpuants.backend.jit import twin
from gpuants.ops.colonies import CENTRES, RUNNING, ant_key
from gpuants.ops.space import DeviceSpace, c_type

_THREADS = 128


def plan_random_centres(
    device: Device, space: DeviceSpace, colonies: Array, centres: Array, objects: Array
) -> Step:
    """Fill the (colonies, ants, k) int32 `objects`, and `centres` with their coordinates."""
    arrays = space.rows, centres, objects
    if device.is_gpu:
        blocks, args = -(-centres.size // _THREADS), (colonies, space.n_objects, *centres.shape)
        return device.bind(
            "random_centres", "draw", blocks, _THREADS, (*args, *arrays), REAL=c_type(centres)
        )
    args = colonies, space.n_objects, *arrays
    return over_cores(_draw, len(centres), 30 * objects.size + centres.size, args)


@twin
def _draw(
    first: int, last: int, colonies: Any, n_objects: int, rows: Any, centres: Any, objects: Any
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
