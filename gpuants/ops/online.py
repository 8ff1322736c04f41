"""Kao and Cheng's walk: each ant relabels the objects in its own random order, and moves its
centres after every change.

The steps are sequential, so the lanes take clusters. Adding Gumbel noise to the log weights and
taking the largest samples by weight, and needs no running sum across lanes.
"""

from typing import Any

import numpy as np

from gpuants.backend.cores import over_cores
from gpuants.backend.device import Array, Device, Step
from gpuants.backend.draws import shuffled, substream, uniform
from gpuants.backend.jit import inline, twin
from gpuants.backend.lanes import (
    LANES,
    first_lane,
    lane_max,
    lane_numbers,
    load,
    log2,
    maximum,
    scratch,
    where,
)
from gpuants.ops.colonies import LABELS, RUNNING, VISITS, Ants, ant_key
from gpuants.ops.metric import raw_distance, with_closeness
from gpuants.ops.space import DeviceSpace, c_type

_SHARED_BYTES = 40 * 1024


def plan_walks(
    device: Device, space: DeviceSpace, colonies: Array, attraction: Array, ants: Ants
) -> Step:
    """Change `ants.labels`. The centres and sizes must fit them, and are stale afterwards."""
    n_colonies, n_ants, k, n_features = ants.centres.shape
    arrays = attraction, ants.labels, ants.centres, ants.sizes
    if device.is_gpu:
        shared_bytes = k * (8 + 4 * (n_features | 1))
        is_staged = shared_bytes <= _SHARED_BYTES
        sizes = n_ants, k, len(space.weights)
        return device.bind(
            "online",
            "walk",
            n_colonies * n_ants,
            LANES,
            (*space.kernel_arguments, colonies, *sizes, space.rows, space.weights, *arrays),
            shared_bytes * is_staged,
            STAGED=is_staged,
            LABEL=c_type(ants.labels),
            **space.kernel_defines,
        )
    nanoseconds = ants.labels.size * (30 + n_features) * -(-k // LANES)
    return over_cores(_walk, n_colonies * n_ants, nanoseconds, (space, colonies, *arrays))


@inline
def _shift(centres: Any, sizes: Any, cluster: int, row: Any, weight: float) -> None:
    """Add a row to a cluster, or with a negative weight take it out. An emptied one stays put."""
    n_features = len(row) - 1
    sizes[cluster] += weight
    if sizes[cluster] > 1e-6 * abs(weight):
        share = np.float32(weight / sizes[cluster])
        at = cluster // LANES * n_features * LANES + cluster % LANES
        for f in range(n_features):
            centres[at + f * LANES] += share * (row[f] - centres[at + f * LANES])


@twin
def _walk(
    first: int,
    last: int,
    space: Any,
    colonies: Any,
    attraction: Any,
    labels: Any,
    all_centres: Any,
    all_sizes: Any,
) -> None:
    _, n_ants, most_clusters, n_features = all_centres.shape
    centres = scratch(-(-most_clusters // LANES) * n_features, np.float32)  # Like space.blocks.
    pulls = scratch(1, np.float32)
    visits = np.empty(space.n_objects, np.int32)
    for task in range(first, last):
        c, ant = divmod(task, n_ants)
        colony, sizes = colonies[c], all_sizes[c, ant]
        if colony.status != RUNNING:
            continue
        k = colony.n_clusters
        centres[:], pulls[:] = 0, 0
        for j in range(k):
            for f in range(n_features):
                centres[(j // LANES * n_features + f) * LANES + j % LANES] = all_centres[
                    c, ant, j, f
                ]
        key, visiting = ant_key(colony, LABELS, ant), ant_key(colony, VISITS, ant)
        for step in range(space.n_objects):
            visits[step] = shuffled(visiting, step, space.n_objects)
        for i in visits:
            is_greedy = uniform(key, i) < colony.q0
            top, chosen = np.float32(-1e30), 0
            for tile in range(0, k, LANES):
                clusters = lane_numbers() + tile
                for j in range(min(LANES, k - tile)):
                    pulls[j] = attraction[c, tile + j, i]
                score = load(pulls, 0)
                if not is_greedy:
                    wait = 0 - log2(maximum(uniform(substream(key, i), clusters), 1e-9))
                    score -= log2(maximum(wait, 1e-9))
                at = i * (n_features + 1)
                raw = raw_distance(space, centres, tile * n_features, LANES, space.rows, at)
                score = where(clusters < k, with_closeness(space, score, colony.beta, raw), -2e30)
                if lane_max(score) > top:
                    top = lane_max(score)
                    chosen = tile + first_lane(score == top)
            if chosen != labels[c, ant, i]:
                weight = space.weights[c % len(space.weights), i]
                _shift(centres, sizes, labels[c, ant, i], space.rows[i], -weight)
                _shift(centres, sizes, chosen, space.rows[i], weight)
                labels[c, ant, i] = chosen
        for j in range(k):
            for f in range(n_features):
                all_centres[c, ant, j, f] = centres[
                    (j // LANES * n_features + f) * LANES + j % LANES
                ]
