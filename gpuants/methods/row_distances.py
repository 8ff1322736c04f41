"""Distances among the rows of a Space, a block at a time, for methods whose centres are rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpuants.backend.device import Array, Device
from gpuants.ops.distances import plan_distances
from gpuants.ops.medoid_search import TABLE_CEILING
from gpuants.ops.space import Space, padded, unscaled_space

# A block of distances stays within a CPU's cache, or is worth a GPU's launch.
_BLOCK_SIZE = {"cpu": 2**20, "gpu": 2**26}


class RowDistances:
    """Distances in scaled units: the user's are `unit` times these."""

    def __init__(self, space: Space, metric: str, p: float | None) -> None:
        self.space, self.unit, self.source = space, space.unit, space.source
        self.metric, self.p = metric, p

    def __len__(self) -> int:
        return len(self.space)

    def blocks(
        self, device: Device, rows: np.ndarray, columns: np.ndarray, dtype: type = np.float32
    ) -> Iterator[Array]:
        """The distances from consecutive stretches of `rows` to all `columns`.

        Each block is valid until the next, and is padded with copies of its first column.
        """
        space, xp = self.space, device.xp
        columns = np.r_[columns, np.full(padded(len(columns)) - len(columns), columns[0])]
        height = min(len(rows), max(1, _BLOCK_SIZE[device.name] // len(columns)))
        stretches = np.split(rows, range(height, len(rows), height))
        if space.table is not None:
            yield from (xp.asarray(space.table[np.ix_(part, columns)], dtype) for part in stretches)
            return
        targets = replace(space, points=space.points[columns]).on(device, dtype)
        block = xp.empty((height, len(columns)), dtype)
        for part in stretches:
            points = xp.asarray(space.points[part], dtype)
            plan_distances(device, targets, points, block[: len(part)])()
            yield block[: len(part)]

    def nearest(
        self, device: Device, sources: np.ndarray, dtype: type = np.float32
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, which of the source rows is nearest, and how far that is."""
        places, distances = [], []
        for block in self.blocks(device, np.arange(len(self)), sources, dtype):
            place = block.argmin(axis=1)
            places.append(device.to_host(place))
            distances.append(device.to_host(block[device.xp.arange(len(block)), place]))
        return np.concatenate(places, dtype=np.int32), np.concatenate(distances, dtype=np.float64)

    def assignments(
        self, device: Device, medoid_sets: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`nearest` for each set, in float64 and the user's units, just as `predict` measures."""
        exact = self
        if self.source is not None:
            exact = RowDistances(unscaled_space(self.source, self.metric, self.p), "", None)
        used = np.unique(np.concatenate(medoid_sets))
        if len(self) * padded(len(used)) <= _BLOCK_SIZE["cpu"]:  # One launch serves a whole sweep.
            block = next(exact.blocks(device, np.arange(len(self)), used, np.float64))
            to_used = device.to_host(block).T.copy()
            chosen = (to_used[np.searchsorted(used, medoids)] for medoids in medoid_sets)
            found = ((each.argmin(axis=0).astype(np.int32), each.min(axis=0)) for each in chosen)
        else:
            found = (exact.nearest(device, medoids, np.float64) for medoids in medoid_sets)
        for medoids, (labels, distances) in zip(medoid_sets, found, strict=True):
            labels[medoids], distances[medoids] = np.arange(len(medoids)), 0
            yield labels, distances * exact.unit

    def table(self, device: Device, sites: np.ndarray) -> Array:
        """Symmetric float32 distances among some rows, padded to whole blocks both ways."""
        n, stride, given = len(sites), padded(len(sites)), self.space.table
        if given is None:
            space = replace(self.space, points=self.space.points[sites]).on(device, np.float32)
            table = device.xp.empty((stride, stride), np.float32)
            plan_distances(device, space, space.rows[:stride], table)()
            return table
        given = given if n == len(self) else given[np.ix_(sites, sites)]
        table = np.zeros((stride, stride), np.float32)
        np.minimum(given, TABLE_CEILING, out=table[:n, :n])
        np.fill_diagonal(table, 0)
        return device.xp.asarray(np.minimum(table, table.T, order="C"))
