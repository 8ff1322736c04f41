"""MACOC, the medoid form of ACOC: Menéndez, Otero and Camacho (2014)."""

from typing import Any

import numpy as np

from gpuants.backend.device import Device
from gpuants.methods.labelling import LabellingColony, Workspace
from gpuants.methods.parameters import FLAG, one_of
from gpuants.ops.distances import plan_distances
from gpuants.ops.medoid_trail import (
    log_length,
    make_medoid_trail,
    medoid_levels,
    plan_medoid_deposits,
)
from gpuants.ops.random_centres import plan_random_centres
from gpuants.ops.sampling import OWN_CENTRES, plan_sampling
from gpuants.ops.space import MINKOWSKI_ORDERS, Space


class MACOC(LabellingColony):
    """Each ant draws medoids at random, and labels objects by pheromone^alpha / distance^beta.

    It takes the parameters of `ACOC`, without `update` and `mutation_rate`.

    Parameters
    ----------
    metric : str
        A Minkowski metric as for `ACOC`, "cosine", or "precomputed" for a square distance matrix.
    relabel : bool
        At the end, give each object to its nearest medoid, unless that raises the cost. False
        keeps the best ant's own labels, as the paper does; being sampled, some are strays.

    Attributes
    ----------
    medoid_indices_ : the medoids' rows
    cluster_centers_ : their coordinates, unless the distances are precomputed
    pheromone_ : (n_samples, n_clusters), between each object and those medoids
    labels_, cost_, history_, n_iter_, snapshots_ : as for `ACOC`
    """

    _rules = LabellingColony._rules | {
        "metric": one_of(*MINKOWSKI_ORDERS, "cosine", "precomputed"),
        "relabel": FLAG,
    }

    max_iter: int
    evaporation: float

    def __init__(
        self,
        n_clusters: int | str = 3,
        *,
        objective: str = "total_distance",
        metric: str = "euclidean",
        p: float | None = None,
        relabel: bool = True,
        n_ants: int = 10,
        n_elite: int = 1,
        max_iter: int = 1000,
        time_limit: float | None = None,
        target_cost: float | None = None,
        alpha: float = 1.0,
        beta: float = 2.0,
        q0: float = 0.0001,
        evaporation: float = 0.1,
        initial_pheromone: float | tuple[float, float] = (0.7, 0.8),
        deposit: str = "relative",
        k_range: tuple[int, int] = (2, 10),
        record_every: int | None = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    @classmethod
    def _run(cls, work: Workspace) -> None:
        device, space, colonies, ants = work.device, work.space, work.colonies, work.ants
        estimators, ranking, k = work.batch.estimators, work.ranking, ants.sizes.shape[2]
        medoids = device.xp.zeros(ants.sizes.shape, np.int32)
        best_medoids = device.xp.zeros((len(estimators), k), np.int32)
        lengths = [estimator._log_length() for estimator in estimators]
        trail = make_medoid_trail(device, lengths, ants.labels, k)
        steps = [
            plan_random_centres(device, space, colonies, ants.centres, medoids),
            plan_sampling(
                device, space, colonies, ants, ranking.order, OWN_CENTRES, trail, medoids
            ),
            work.costs(ants, has_medoids=True),
            work.rank((medoids, best_medoids)),
            plan_medoid_deposits(device, colonies, ants.labels, medoids, ranking, trail),
        ]
        labels = work.search(steps)
        found, source = device.to_host(best_medoids), work.batch.data.source
        for c, estimator in enumerate(estimators):
            estimator.medoid_indices_ = own = found[c, : estimator.n_clusters].astype(np.intp)
            if source is not None:
                estimator.cluster_centers_ = source[own].astype(np.float64)
        if work.batch.settings.relabel:
            nearest = np.array([_nearest_medoids(work, e.medoid_indices_) for e in estimators])
            if work.batch.settings._compares_clusters:  # A sum of distances can only fall.
                is_worse = work.scores(nearest, found).costs > work.scores(labels, found).costs
                nearest[is_worse] = labels[is_worse]
            labels = nearest.astype(np.int32)
        work.finish(labels, medoid_levels(device, colonies, best_medoids, trail), found)

    def _log_length(self) -> int:
        return log_length(self.evaporation, self.max_iter, self.n_elite)

    def _colony_bytes(self, data: Space, device: Device) -> int:
        k = int(self.n_clusters)
        a_deposit = len(data) * (1 if k <= 256 else 4) + 8 * k
        return super()._colony_bytes(data, device) + self._log_length() * a_deposit


def _nearest_medoids(work: Workspace, medoids: np.ndarray) -> np.ndarray:
    device, space = work.device, work.space
    distances = device.xp.empty((len(medoids), space.stride), np.float32)
    plan_distances(device, space, space.rows[device.xp.asarray(medoids)], distances)()
    labels = device.to_host(distances.argmin(axis=0))[: space.n_objects]
    labels[medoids] = np.arange(len(medoids))  # Two medoids may be copies of one point.
    return labels
