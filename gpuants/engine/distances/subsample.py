"""Medoids without an N x N table: search among sites that stand for the rows, then recentre."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Device
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.members import rows_by_cluster
from gpuants.engine.distances.path_graph import PathGraph
from gpuants.engine.distances.rows import RowDistances

_ENOUGH_SITES = 0.9  # Of those wanted: another pass over the rows for the rest would not pay.
_FIRST_REFERENCES = 64
_NARROWING = 4
_MAX_RECENTRINGS = 30
_MIN_RECENTRING_GAIN = 1e-5


class Sites(NamedTuple):
    rows: np.ndarray  # Ascending.
    cells: np.ndarray  # For each of the data's rows, its nearest site.
    weights: np.ndarray  # For each site, the summed weight of those rows.


def choose_sites(
    device: Device, distances: RowDistances | PathGraph, weights: np.ndarray, count: int
) -> Sites:
    """At most `count` distinct rows: half by weight, the rest by weight x distance from those.

    The second kind catches small, far groups. The draws do not follow a colony's seed, so that a
    batch can share the table.
    """
    generator = np.random.default_rng(0)
    n = len(distances)
    rows, cells, reach = np.empty(0, np.intp), np.zeros(n, np.intp), np.full(n, np.inf)
    odds = weights / weights.max()
    while len(rows) < count and odds.any():
        wanted = max(1, count // 4 if len(rows) else count // 2)
        open_rows = np.flatnonzero(odds)
        # The least of these keys are a weighted sample without replacement.
        keys = np.log(generator.exponential(size=len(open_rows))) - np.log(odds[open_rows])
        drawn = open_rows[np.argsort(keys)[: min(wanted, count - len(rows))]]
        places, to_drawn = distances.nearest(device, drawn)
        is_nearer = to_drawn < reach
        cells[is_nearer], reach[is_nearer] = drawn[places[is_nearer]], to_drawn[is_nearer]
        reach[drawn] = 0
        rows = np.unique(cells)  # Of a point's copies, only one keeps a cell.
        odds = weights / weights.max() * reach
        if len(rows) >= _ENOUGH_SITES * count:
            break
    cells = np.searchsorted(rows, cells)
    return Sites(rows, cells, np.bincount(cells, weights))


def recentre(batch: Batch, medoids: np.ndarray) -> np.ndarray:
    """Move each medoid to its cluster's most central row and reassign, while the cost falls.

    `batch` is one colony, with weights and with RowDistances as its data.
    """
    assert batch.weights is not None
    generator = np.random.default_rng(int(batch.seeds[0]))
    medoids, cost, labels = medoids.copy(), np.inf, None
    weights = batch.weights[0] / batch.weights[0].max()
    for _ in range(_MAX_RECENTRINGS):
        if not batch.seconds_left:
            break
        old_labels, old_cost = labels, cost
        labels, reach = batch.data.nearest(batch.device, medoids)
        cost = float((weights * reach).sum())
        if cost >= old_cost * (1 - _MIN_RECENTRING_GAIN):
            break
        changed = np.arange(len(medoids))
        if old_labels is not None:
            moved = labels != old_labels
            changed = np.union1d(labels[moved], old_labels[moved])
        clusters = rows_by_cluster(np.flatnonzero(weights), labels, len(medoids))
        for c in changed:
            if len(clusters[c]) and batch.seconds_left:
                members = clusters[c]
                medoids[c] = most_central(batch, medoids[c], members, weights[members], generator)
    return medoids


def most_central(
    batch: Batch,
    medoid: int,
    members: np.ndarray,
    weights: np.ndarray,
    generator: np.random.Generator,
) -> int:
    """Narrow the members down on ever larger samples; the last few meet `medoid` on them all."""
    device, distances = batch.device, batch.data

    def summed(rows: np.ndarray, references: np.ndarray, counts: np.ndarray) -> np.ndarray:
        counts = device.xp.asarray(counts)
        blocks = distances.blocks(device, rows, references)
        sums = ((block[:, : len(references)] * counts).sum(axis=1) for block in blocks)
        return np.concatenate([device.to_host(each) for each in sums])

    candidates, n_references = members, _FIRST_REFERENCES
    while 2 * n_references < len(members):
        references = generator.choice(members, n_references, p=weights / weights.sum())
        totals = summed(candidates, references, np.ones(n_references, np.float32))
        candidates = candidates[np.argsort(totals)[: len(candidates) // _NARROWING]]
        n_references *= _NARROWING
    candidates = np.r_[medoid, candidates]
    return int(candidates[summed(candidates, members, weights).argmin()])
