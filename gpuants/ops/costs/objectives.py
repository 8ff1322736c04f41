"""The cost of each ant's solution, under any objective. Lower is better."""

import numpy as np

from gpuants.backend.device import Array, Device, Step, in_order
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.simd import (
    LANES,
    Lanes,
    cast,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    minimum,
    where,
)
from gpuants.ops.core.colonies import INCOMPLETE, RUNNING, Ants
from gpuants.ops.costs.centroids import plan_centroids
from gpuants.ops.costs.indices import calinski_harabasz
from gpuants.ops.costs.silhouette import plan_silhouettes
from gpuants.ops.costs.spreads import plan_spreads
from gpuants.ops.distances.metric import distance_of, raw_distance
from gpuants.ops.distances.space import GREAT_CIRCLE, TABLE, DeviceSpace

# Each objective, in the order of its kernel, and the power of the unit in its cost.
OBJECTIVES = {
    "total_distance": 1,
    "mean_distance": 1,
    "wcss": 2,
    "silhouette": 0,
    "davies_bouldin": 0,
    "calinski_harabasz": 0,
}
TOTAL, MEAN, WCSS, SILHOUETTE, DAVIES_BOULDIN, CALINSKI_HARABASZ = range(6)
MIN_INDEX = 1e-12  # Added to the Calinski-Harabasz index before it is inverted.
THREADS = 128
_CELLS_PER_BAND = 2**24


def plan_costs(
    device: Device,
    space: DeviceSpace,
    colonies: Array,
    ants: Ants,
    objective: str,
    has_medoids: bool = False,
) -> Step:
    """Set `ants.costs` from the labels, in the space's units.

    The centres become the clusters' means, unless they are medoids.
    """
    code = list(OBJECTIVES).index(objective)
    needs_sizes = not has_medoids or code not in (TOTAL, WCSS)
    steps = [plan_sizes(device, space, colonies, ants, has_medoids)] if needs_sizes else []
    if code == SILHOUETTE:
        summing, parts = plan_silhouettes(device, space, colonies, ants)
    else:
        squared, by_cluster = code in (WCSS, CALINSKI_HARABASZ), code == DAVIES_BOULDIN
        summing, parts = plan_spreads(device, space, colonies, ants, squared, by_cluster)
    middles = _middles(device, space) if code == CALINSKI_HARABASZ else space.rows
    arrays = middles, parts, ants.centres, ants.sizes, ants.costs
    if device.is_gpu:
        sizes = code, *ants.sizes.shape, *parts.shape[2:], len(middles)
        combining = device.bind(
            "costs/objectives",
            "costs",
            ceil_div(ants.costs.size * LANES, THREADS),
            THREADS,
            (*space.kernel_arguments, colonies, *sizes, *arrays),
            **space.kernel_defines | {"FEATURES": 0},
        )
    else:
        nanoseconds = ants.centres.size * parts.shape[2] + parts.size
        is_index = code in (DAVIES_BOULDIN, CALINSKI_HARABASZ)
        args = space, colonies, code, middles if is_index else None, *arrays[1:]
        combining = parallel_for(_costs, ants.costs.size, nanoseconds, args)
    return in_order(*steps, summing, combining)


def plan_sizes(
    device: Device, space: DeviceSpace, colonies: Array, ants: Ants, has_medoids: bool
) -> Step:
    """Set `ants.sizes`, and move the centres to the clusters' means unless they are medoids."""
    if has_medoids:
        ants = ants._replace(centres=device.xp.zeros_like(ants.centres))
    return plan_centroids(device, space, colonies, ants)


def _middles(device: Device, space: DeviceSpace) -> Array:
    """For each weighting, the mean of all objects; or their medoid, if there are no coordinates."""
    xp, n = device.xp, space.n_objects
    middles = xp.empty((len(space.weights), space.n_features), space.rows.dtype)
    height = max(1, _CELLS_PER_BAND // n)  # CuPy copies each band in float64.
    for row in range(len(middles)):
        weights = space.weights[row, :n].astype(np.float64)
        if space.metric == TABLE:
            bands = (space.table[start : start + height] for start in range(0, n, height))
            middles[row] = xp.hstack([xp.einsum("ij,j", band, weights) for band in bands]).argmin()
        else:
            middles[row] = xp.einsum("i,ij", weights, space.rows[:n, :-1]) / weights.sum()
        if space.metric == GREAT_CIRCLE:  # The mean lies under the ground, so take the row nearest.
            points = space.rows[:n, :-1]
            middles[row] = points[xp.square(points - middles[row]).sum(axis=1).argmin()]
    return middles


@inline
def _to_centres(
    space: DeviceSpace, centres: np.ndarray, start: int, k: int, points: np.ndarray, point: int
) -> tuple[Lanes, Lanes]:
    """The clusters from `start` on, repeating the last, and their centres' distances to a point."""
    n_features = centres.shape[1]
    cluster = minimum(lane_numbers() + start, k - 1)
    raw = raw_distance(space, centres, cluster * n_features, 1, points, point * n_features)
    return cluster, cast(distance_of(space, raw), np.float64)


@cpu_kernel
def _costs(
    first: int,
    last: int,
    space: DeviceSpace,
    colonies: np.ndarray,
    objective: int,
    middles: np.ndarray | None,  # With None, numba compiles neither of the two indices.
    parts: np.ndarray,
    all_centres: np.ndarray,
    all_sizes: np.ndarray,
    costs: np.ndarray,
) -> None:
    scatters = np.empty(all_sizes.shape[2])
    for task in range(first, last):
        c, ant = divmod(task, costs.shape[1])
        if colonies[c].status != RUNNING:
            continue
        k, centres, sizes = colonies[c].n_clusters, all_centres[c, ant], all_sizes[c, ant]
        n_empty, weight = 0, 0.0
        for j in range(k):
            n_empty += sizes[j] == 0
            weight += sizes[j]
        cost = parts[c, ant, 0].sum()
        if n_empty:
            cost = n_empty * INCOMPLETE
        elif objective == MEAN:
            cost /= weight
        elif objective == SILHOUETTE:
            cost = max(0.0, 1 - cost / weight)
        elif middles is None:
            pass
        elif objective == DAVIES_BOULDIN:
            for j in range(k):
                scatters[j] = parts[c, ant, j].sum() / sizes[j]
            cost = 0.0
            for j in range(k):
                worst = 0.0
                for start in range(0, k, LANES):
                    other, apart = _to_centres(space, centres, start, k, centres, j)
                    ratio = where(other == j, 0, (load(scatters, other) + scatters[j]) / apart)
                    worst = max(worst, lane_max(where(apart > 0, ratio, 0)))
                cost += worst / k
        else:
            between = 0.0
            for start in range(0, k, LANES):
                cluster, apart = _to_centres(space, centres, start, k, middles, c % len(middles))
                terms = load(sizes, cluster) * apart * apart
                between += lane_sum(where(lane_numbers() + start < k, terms, 0))
            if cost > 0:
                cost = 1 / (calinski_harabasz(between, cost, weight, k) + MIN_INDEX)
        costs[c, ant] = min(cost, k * INCOMPLETE)
