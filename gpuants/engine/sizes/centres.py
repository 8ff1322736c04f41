"""All that the bounded search needs to know of means, or of medoids."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from gpuants.backend.device import Array
from gpuants.backend.memory_checks import as_c_array, check_memory
from gpuants.data.globe import EARTH_RADIUS_KM, places_of, unit_vectors
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.members import rows_by_cluster
from gpuants.engine.core.predict import FittedCentres
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.validation import dense_rows
from gpuants.engine.distances.rows import table_bytes
from gpuants.engine.distances.subsample import most_central
from gpuants.engine.kmeans.lloyd import directions
from gpuants.engine.sizes.bounds import MAX_UNSAMPLED_ROWS
from gpuants.ops.costs.means import cluster_means
from gpuants.ops.distances.pairwise import plan_distances
from gpuants.ops.distances.space import padded, unscaled_space

_BLOCK_SIZE = {"cpu": 2**19, "gpu": 2**25}  # It stays in a CPU's cache, or is worth a launch.
_USUAL_SITES, _SITES_PER_CLUSTER = 5000, 20


class Centres(ABC):
    """`batch` has one colony, and the checked table on the host as its data.

    Centres are (k, d) means, or (k, 1) numbers of the medoids' rows.
    """

    is_squared = is_spherical = False
    unit = 1.0  # A cost here, times this, is the user's.

    def __init__(self, batch: Batch) -> None:
        self._batch, self._device, self._X = batch, batch.device, batch.data
        self._k, self.n_rows = int(batch.settings.n_clusters), batch.data.shape[0]

    @abstractmethod
    def n_sites(self) -> int:
        """The rows that the ants search."""

    @abstractmethod
    def layout(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `points` and `table` of Sites for these rows, and the order that those are in."""

    @abstractmethod
    def at(self, rows: np.ndarray) -> np.ndarray:
        """Centres that lie on these rows."""

    @abstractmethod
    def on_sites(self, start: Clustering, order: np.ndarray) -> np.ndarray:
        """The centres of a fit to the sites as they were before `layout` put them in order."""

    @abstractmethod
    def on_rows(self, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The sites' centres as centres of the whole table."""

    @abstractmethod
    def blocks(self, centres: np.ndarray, rows: np.ndarray) -> Iterator[Array]:
        """As `RowDistances.blocks`."""

    @abstractmethod
    def moved(self, centres: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Better centres for these clusters."""

    @abstractmethod
    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's at its own centre, in float64 and the user's units."""

    @abstractmethod
    def coordinates(self, centres: np.ndarray) -> np.ndarray | None:
        """The centres as `cluster_centers_` has them."""

    def medoids(self, centres: np.ndarray) -> np.ndarray | None:
        return None

    def _sites_for(self, wanted: int | str | None, max_unsampled: int) -> int:
        if wanted == "auto":
            is_small = self.n_rows <= max_unsampled
            wanted = None if is_small else max(_USUAL_SITES, _SITES_PER_CLUSTER * self._k)
        return min(self.n_rows, max(int(wanted or self.n_rows), 2 * self._k))


class MeanCentres(Centres):
    is_squared = True

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        X, metric = self._X, batch.settings._metric
        advice = "bounded sizes need the rows dense and in float64, so use fewer columns"
        check_memory("AntKMeans", 2 * 8 * X.shape[0] * X.shape[1], advice=advice)
        self._is_on_globe = metric == "great_circle"
        if self._is_on_globe:
            self._host, self.is_spherical, self.unit = unit_vectors(X), True, EARTH_RADIUS_KM**2
        else:
            dense = X.toarray() if issparse(X) else X
            self._host = as_c_array(unscaled_space(dense, metric).points)
        self._points = self._device.upload(self._host)
        if metric == "cosine":  # Between unit vectors, that is half the squared distance.
            self.is_spherical, self.unit = True, 0.5

    def n_sites(self) -> int:
        return self._sites_for(self._batch.settings.max_samples, MAX_UNSAMPLED_ROWS)

    def layout(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._host[rows], np.zeros((0, 0), np.float32), np.arange(len(rows))

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self._host[rows]

    def on_sites(self, start: Clustering, order: np.ndarray) -> np.ndarray:
        centres = np.array(start.cluster_centers, np.float64, order="C")
        return unit_vectors(centres) if self._is_on_globe else centres

    def on_rows(self, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return centres.copy()

    def blocks(self, centres: np.ndarray, rows: np.ndarray) -> Iterator[Array]:
        device, width = self._device, padded(len(centres))
        space = unscaled_space(centres).on(device, np.float64)
        height = max(1, _BLOCK_SIZE[device.name] // max(width, centres.shape[1]))
        block = device.xp.empty((min(height, len(rows)), width))
        for start in range(0, len(rows), height):
            part = slice(start, start + height)
            points = self._points[part if len(rows) == self.n_rows else device.upload(rows[part])]
            plan_distances(device, space, points, block)()
            yield block[: len(points)]

    def moved(self, centres: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        means = cluster_means(self._host, labels, len(centres), weights)
        means = directions(means) if self.is_spherical else means
        return np.where(np.isnan(means), centres, means)

    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        height, squares = max(1, _BLOCK_SIZE["cpu"] // centres.shape[1]), np.empty(len(labels))
        for start in range(0, len(labels), height):
            part = slice(start, start + height)
            gaps = self._host[part] - centres[labels[part]]
            squares[part] = np.einsum("ij,ij->i", gaps, gaps)
        return self.unit * squares

    def coordinates(self, centres: np.ndarray) -> np.ndarray:
        return places_of(centres) if self._is_on_globe else centres


class MedoidCentres(Centres):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._distances = batch.settings._prepare(self._X)
        batch.settings._check_data(self._distances)
        self.unit = self._distances.unit

    def n_sites(self) -> int:
        return self._sites_for(self._batch.settings.max_sites, _USUAL_SITES)

    def layout(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        advice = f"that is a table of {len(rows):,} sites, so lower max_sites"
        check_memory("AntKMedoids", 2 * table_bytes(len(rows)), advice=advice)
        table, order = self._distances.ordered_table(self._device, rows)
        return np.zeros((len(rows), 0)), self._device.to_host(table), order

    def at(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, None].astype(float)

    def on_sites(self, start: Clustering, order: np.ndarray) -> np.ndarray:
        return self.at(np.argsort(order)[start.medoid_indices])

    def on_rows(self, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.at(rows[self.medoids(centres)])

    def blocks(self, centres: np.ndarray, rows: np.ndarray) -> Iterator[Array]:
        return self._distances.blocks(self._device, rows, self.medoids(centres))

    def moved(self, centres: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        batch, medoids = replace(self._batch, data=self._distances), self.medoids(centres)
        generator = np.random.default_rng(int(batch.seeds[0]))
        counted = np.arange(len(labels)) if batch.weights is None else batch.weights[0].nonzero()[0]
        for c, members in enumerate(rows_by_cluster(counted, labels, len(medoids))):
            if len(members):
                medoids[c] = most_central(batch, medoids[c], members, weights[members], generator)
        return self.at(medoids)

    def costs(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        medoids, settings = self.medoids(centres), self._batch.settings
        if (places := self.coordinates(centres)) is None:
            found = self._X[np.arange(len(labels)), medoids[labels]].astype(np.float64)
        else:
            fitted = FittedCentres(places, self._device.name, settings.metric, settings.p)
            height, found = max(1, _BLOCK_SIZE["cpu"] // len(places)), np.empty(len(labels))
            for start in range(0, len(labels), height):
                part = slice(start, start + height)
                block = fitted.distances(self._X[part], np.float64)
                found[part] = block[np.arange(len(block)), labels[part]]
        found[medoids] = 0
        return found

    def coordinates(self, centres: np.ndarray) -> np.ndarray | None:
        source = self._distances.source
        return None if source is None else dense_rows(source, self.medoids(centres))

    def medoids(self, centres: np.ndarray) -> np.ndarray:
        return centres[:, 0].astype(np.intp)
