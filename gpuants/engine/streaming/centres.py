"""Means and medoids on blocks: what a pass adds up for each, and how that moves them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpuants.backend.device import Device, select_device
from gpuants.backend.workload import Workload
from gpuants.engine.core.members import rows_by_cluster
from gpuants.engine.core.predict import FittedCentres
from gpuants.engine.core.validation import as_table
from gpuants.engine.kmeans.lloyd import directions
from gpuants.engine.kmeans.new_rows import as_rows, label_rows
from gpuants.engine.streaming.blocks import Block
from gpuants.engine.streaming.samples import Sample
from gpuants.ops.distances.nearest_few import pass_nanoseconds
from gpuants.ops.kmeans.sums import sum_clusters

_CANDIDATES = 16  # For each medoid.
_MEDIAN_STEPS = 8


@dataclass(frozen=True)
class Centres(ABC):
    """All that a worker gets for a pass. Its first fields are named as an estimator's are."""

    metrics: ClassVar[tuple[str, ...]]
    moves_on_a_sample: ClassVar[bool] = False  # Whether a pass over some rows can place them.

    cluster_centers_: np.ndarray
    metric: str
    p: float | None
    device: str
    n_rows: int

    @abstractmethod
    def nearest(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and cost."""

    @abstractmethod
    def add_up(self, block: Block, labels: np.ndarray, costs: np.ndarray) -> Any:
        """A summary of a block, for `moved`."""

    @abstractmethod
    def moved(self, sums: Any, sample: Sample) -> tuple[Self, float]:
        """The centres for the next pass, and the least that they will gain."""

    def started(self, attributes: dict[str, Any], sample: Sample) -> Self:
        """Take what else is needed from the attributes of a fit to the sample."""
        return self

    def attributes(self) -> dict[str, Any]:
        return {"cluster_centers_": self.cluster_centers_}

    def _on_device(self, X: np.ndarray) -> Any:
        return self.own_device().upload(X)

    def own_device(self) -> Device:
        """A worker takes its card if it has one, and the whole pass is worth it."""
        work = Workload(pass_nanoseconds(self.n_rows, *self.cluster_centers_.shape))
        choice = "cpu" if self.device == "cpu" else "auto"
        return select_device(choice, None if self.device == "gpu" else work)


class ClusterSums(NamedTuple):
    sums: np.ndarray  # (k, d)
    weights: np.ndarray  # (k,)

    def merged(self, later: Self) -> Self:
        return type(self)(self.sums + later.sums, self.weights + later.weights)


class StreamedMeans(Centres):
    """Each pass is one of Lloyd's steps."""

    metrics = ("euclidean", "cosine")
    moves_on_a_sample = True

    def nearest(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return label_rows(self, self._on_device(as_rows(X)), measures=True)

    def add_up(self, block: Block, labels: np.ndarray, costs: np.ndarray) -> ClusterSums:
        k, is_unit = len(self.cluster_centers_), self.metric == "cosine"
        return ClusterSums(*sum_clusters(as_rows(block.X), labels, k, block.weights, is_unit))

    def moved(self, sums: ClusterSums, sample: Sample) -> tuple[Self, float]:
        with np.errstate(invalid="ignore"):
            is_unit = self.metric == "cosine"
            means = directions(sums.sums) if is_unit else sums.sums / sums.weights[:, None]
        means = np.where(np.isnan(means), self.cluster_centers_, means)
        steps = means - self.cluster_centers_
        gain = (steps * (sums.sums if is_unit else steps * sums.weights[:, None])).sum()
        return replace(self, cluster_centers_=means), float(gain)


class Candidates(NamedTuple):
    """For each cluster, the rows nearest to its middle. A place without one is infinitely far."""

    rows: np.ndarray  # (k, candidates)
    X: np.ndarray  # (k, candidates, d)
    distances: np.ndarray  # (k, candidates)

    def merged(self, later: Self) -> Self:
        rows, X, distances = map(np.hstack, zip(self, later, strict=True))
        kept = np.arange(len(rows))[:, None], distances.argsort(kind="stable")[:, :_CANDIDATES]
        return type(self)(rows[kept], X[kept], distances[kept])


class MedoidSums(NamedTuple):
    savings: np.ndarray  # (k, candidates): of a cluster's cost, if that row were its medoid.
    proposed: Candidates

    def merged(self, later: Self) -> Self:
        return type(self)(self.savings + later.savings, self.proposed.merged(later.proposed))


@dataclass(frozen=True)
class StreamedMedoids(Centres):
    """A pass proposes central rows of each cluster, and prices those of the pass before."""

    metrics = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine")

    rows: np.ndarray | None = None
    middles: np.ndarray | None = None  # Of the clusters in the sample. They need not be rows.
    candidates: Candidates | None = None

    def started(self, attributes: dict[str, Any], sample: Sample) -> Self:
        return replace(self, rows=sample.rows[attributes["medoid_indices_"]])._aimed(sample)

    def attributes(self) -> dict[str, Any]:
        # The pheromone has a value for each row of the sample, not of the table.
        return super().attributes() | {"medoid_indices_": self.rows, "pheromone_": None}

    def nearest(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        medoids = self._fitted(self.cluster_centers_)
        return medoids.nearest_and_distances(self._on_device(as_table(X)))

    def add_up(self, block: Block, labels: np.ndarray, costs: np.ndarray) -> MedoidSums:
        assert self.middles is not None
        X, shape = as_table(block.X), (len(self.middles), _CANDIDATES)
        weights = np.ones(len(X)) if block.weights is None else block.weights
        copies = self.cluster_centers_[:, None].repeat(_CANDIDATES, axis=1)
        found = MedoidSums(
            np.zeros(shape), Candidates(np.zeros(shape, int), copies, np.full(shape, np.inf))
        )
        for c, members in _clusters(labels, weights):
            points = self.middles[c, None]
            if self.candidates is not None:
                points = np.vstack([points, self.candidates.X[c]])
            distances = self._fitted(points).distances(self._on_device(X[members]), np.float64)
            if self.candidates is not None:
                found.savings[c] = weights[members] @ (costs[members, None] - distances[:, 1:])
            count = min(_CANDIDATES, len(members))
            central = np.sort(np.argpartition(distances[:, 0], count - 1)[:count])
            found.proposed.rows[c, :count] = block.first_row + members[central]
            found.proposed.X[c, :count] = X[members[central]]
            found.proposed.distances[c, :count] = distances[central, 0]
        return found

    def moved(self, sums: MedoidSums, sample: Sample) -> tuple[Self, float]:
        assert self.rows is not None
        if self.candidates is None:
            return replace(self, candidates=sums.proposed), np.inf
        savings = np.where(np.isfinite(self.candidates.distances), sums.savings, 0)
        better = np.flatnonzero(savings.max(axis=1) > 0)
        best = better, savings[better].argmax(axis=1)
        rows, medoids = self.rows.copy(), self.cluster_centers_.copy()
        rows[better], medoids[better] = self.candidates.rows[best], self.candidates.X[best]
        moved = replace(self, cluster_centers_=medoids, rows=rows, candidates=sums.proposed)
        return moved._aimed(sample), float(savings[best].sum())

    def _fitted(self, points: np.ndarray) -> FittedCentres:
        return FittedCentres(points, self.device, self.metric, self.p)

    def _aimed(self, sample: Sample) -> Self:
        middles = self.cluster_centers_.astype(float)
        for c, members in _clusters(self.nearest(sample.X)[0], sample.weights):
            middle = self._middle(sample.X[members].astype(float), sample.weights[members])
            middles[c] = middle if middle.any() or self.metric != "cosine" else middles[c]
        return replace(self, middles=middles)

    def _middle(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Near the point of least summed distance. Weiszfeld's steps find the Euclidean one."""
        if self.metric == "cosine":
            return weights @ directions(X)
        if self.metric == "manhattan" or self.p == 1:
            return np.quantile(X, 0.5, axis=0, weights=weights, method="inverted_cdf")
        middle = np.average(X, axis=0, weights=weights)
        for _ in range(_MEDIAN_STEPS):
            distances = np.linalg.norm(X - middle, axis=1)
            if not distances.all():
                break
            middle = np.average(X, axis=0, weights=weights / distances)
        return middle


def _clusters(labels: np.ndarray, weights: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each cluster that has rows of some weight, with their places."""
    clusters = rows_by_cluster(np.flatnonzero(weights), labels, int(labels.max()) + 1)
    return [(c, members) for c, members in enumerate(clusters) if len(members)]
