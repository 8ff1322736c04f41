"""From centres to clusters, for the heap and genetic methods: each colony has its own number."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Device
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.loop import repeat_until_done
from gpuants.engine.core.result import Clustering
from gpuants.ops.costs.scoring import score_labels
from gpuants.ops.distances.space import DeviceSpace
from gpuants.ops.heaps.cmeans import make_centre_sets, plan_round

MAX_ROUNDS = 100


class Centres(NamedTuple):
    """On the host, in the space's units."""

    points: np.ndarray  # (colonies, k, d), or (colonies, sets, k, d).
    counts: np.ndarray  # (colonies,): a colony uses only its first so many.

    @classmethod
    def heaviest_first(
        cls, points: np.ndarray, sizes: np.ndarray, max_count: int | None = None
    ) -> "Centres":
        """Sort the centres by size, and leave out those of size 0."""
        counts = np.count_nonzero(sizes, axis=1).clip(max=max_count or sizes.shape[1])
        order = np.argsort(-sizes, axis=1, kind="stable")[:, : counts.max()]
        return cls(np.take_along_axis(points, order[..., None], axis=1), counts)


class Assignment(NamedTuple):
    """Its arrays start with the same axes as the centres, and are in the space's units."""

    labels: np.ndarray  # (..., n) int32
    sizes: np.ndarray  # (..., k): summed weights, which may be 0.
    means: np.ndarray  # (..., k, d) float32
    costs: np.ndarray  # (...): the sum of squares about the means, or at least INCOMPLETE.


def assign(device: Device, space: DeviceSpace, centres: Centres) -> Assignment:
    """Give every object to its nearest centre."""
    *axes, k, d = centres.points.shape
    points = centres.points.reshape(len(centres.counts), -1, k, d)
    sets = make_centre_sets(device, points, centres.counts[:, None].repeat(points.shape[1], 1))
    labels = device.xp.empty((*points.shape[:2], space.stride), np.int32)
    plan_round(device, space, sets, labels=labels)()
    found = labels[..., : space.n_objects], sets.sizes, sets.centres, sets.costs
    return Assignment(*(device.to_host(each).reshape(*axes, *each.shape[2:]) for each in found))


def refine(
    batch: Batch,
    space: DeviceSpace,
    centres: Centres,
    fuzziness: float,
    tolerance: float,
    max_rounds: int = MAX_ROUNDS,
) -> Centres:
    """Run c-means until no centre of a colony moves further than `tolerance`, or time is up."""
    device = batch.device
    sets = make_centre_sets(device, centres.points[:, None], centres.counts[:, None])
    rounds = device.repeat([plan_round(device, space, sets, fuzziness, tolerance)])
    batch = batch.unstopped()
    repeat_until_done(batch, rounds, lambda: bool(device.to_host(sets.moving).any()), max_rounds)
    return centres._replace(points=device.to_host(sets.centres[:, 0]))


def clusterings(
    batch: Batch, labels: np.ndarray, centres: Centres | None = None
) -> list[Clustering]:
    """Each colony's labels with their exact cost, and its centres, by default the means."""
    counts = labels.max(axis=1) + 1
    scores = score_labels(batch.device, batch.data, labels, counts, "wcss", batch.weights)
    points = scores.centres if centres is None else centres.points.astype(np.float64)
    return [
        Clustering(
            labels=labels[c].astype(np.int32),
            n_clusters=k,
            cost=float(scores.costs[c]),
            cluster_centers=batch.data.in_users_units(points[c, :k]),
        )
        for c, k in enumerate(counts.tolist())
    ]


def host_bytes(n: int, d: int) -> int:
    """The scaled points in float64, one working copy of them, and the copies for a device."""
    return 2 * 8 * n * d + copies_bytes(n, d)


def copies_bytes(n: int, d: int) -> int:
    """A space's copies on a device: rows and blocks, in float32 to search and float64 to score."""
    return (4 + 8) * n * (2 * d + 2)
