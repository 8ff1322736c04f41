"""Sums of the distances, or their squares, from objects to their own centres."""

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel
from gpuants.backend.parallel import parallel_for
from gpuants.backend.simd import LANES, cast, full, lane_sum, load, mask_bits, scratch, where
from gpuants.ops.core.colonies import RUNNING, Ants
from gpuants.ops.distances.metric import distance_of, raw_distance
from gpuants.ops.distances.space import EUCLIDEAN, DeviceSpace, c_type

_SLICE = 2048
THREADS = 128
_SHARED_BYTES = 40 * 1024
# On the CPU, up to this many coordinates it is quicker to measure to every centre than to fetch
# each object's own.
_FEW_COORDINATES = 160


def plan_spreads(
    device: Device, space: DeviceSpace, colonies: Array, ants: Ants, squared: bool, by_cluster: bool
) -> tuple[Step, Array]:
    """Return the step and its float64 result, (colonies, ants, k or 1, slices of the objects)."""
    n_colonies, n_ants, k, n_features = ants.centres.shape
    shape = n_colonies, n_ants, k if by_cluster else 1, ceil_div(space.stride, _SLICE)
    parts = device.xp.zeros(shape)
    if device.is_gpu:
        shared_bytes = k * (n_features | 1) * ants.centres.itemsize
        is_staged = shared_bytes <= _SHARED_BYTES and not by_cluster
        sizes = *shape[1:], k, _SLICE, len(space.weights), int(squared), int(is_staged)
        arrays = space.weights, ants.labels, ants.centres, parts
        step = device.bind(
            "costs/spreads",
            "spreads",
            parts.size,
            THREADS,
            (*space.kernel_arguments, colonies, *sizes, *arrays),
            shared_bytes if is_staged else 0,
            LABEL=c_type(ants.labels),
            **space.kernel_defines,
        )
        return step, parts
    nanoseconds = ants.labels.size * shape[2] * (0.3 + 0.05 * n_features)
    args = space, colonies, squared, ants.labels, ants.centres, parts
    return parallel_for(_spreads, parts.size, nanoseconds, args), parts


@cpu_kernel(allocates=False, is_internal=True, fastmath={"reassoc", "contract"})
def _squares_by_row(
    rows: np.ndarray, start: int, labels: np.ndarray, centres: np.ndarray, squares: np.ndarray
) -> None:
    for lane in range(LANES):
        i = max(start, 0) + lane
        label = max(labels[i], 0)
        total = squares.dtype.type(0)
        for f in range(centres.shape[1]):
            total += (rows[i, f] - centres[label, f]) ** 2
        squares[lane] = total


@cpu_kernel
def _spreads(
    first: int,
    last: int,
    space: DeviceSpace,
    colonies: np.ndarray,
    squared: bool,
    labels: np.ndarray,
    centres: np.ndarray,
    parts: np.ndarray,
) -> None:
    _, n_ants, n_groups, n_slices = parts.shape
    n_features = centres.shape[3]
    points = space.blocks
    squares = scratch(1, centres.dtype)
    for task in range(first, last):
        rest, ant = divmod(task, n_ants)
        rest, group = divmod(rest, n_groups)
        c, piece = divmod(rest, n_slices)
        k = colonies[c].n_clusters
        if colonies[c].status != RUNNING or group >= k:
            continue
        own_labels, own_centres = labels[c, ant], centres[c, ant]
        weighting = c % len(space.weights)
        total = full(0, np.float64)
        for start in range(piece * _SLICE, min((piece + 1) * _SLICE, len(own_labels)), LANES):
            label = cast(load(own_labels, start), np.int32)
            weight = load(space.weights, (weighting, start))
            at = start * n_features
            if n_groups > 1:
                if not mask_bits(label == group):
                    continue
                weight = where(label == group, weight, 0)
                raw = raw_distance(space, points, at, LANES, own_centres, group * n_features)
            elif space.metric == EUCLIDEAN and k * n_features <= _FEW_COORDINATES:
                raw = full(0, centres.dtype)
                for j in range(k):
                    to_centre = raw_distance(space, points, at, LANES, own_centres, j * n_features)
                    raw = where(label == j, to_centre, raw)
            elif space.metric == EUCLIDEAN:
                _squares_by_row(space.rows, start, own_labels, own_centres, squares)
                raw = load(squares, 0)
            else:
                raw = raw_distance(space, points, at, LANES, own_centres, label * n_features)
            distance = distance_of(space, raw)
            term = distance * distance if squared else distance
            total += cast(term * weight, np.float64)
        parts[c, ant, group, piece] = lane_sum(total)
