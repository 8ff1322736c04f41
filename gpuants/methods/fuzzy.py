"""The fuzzy ants of Kanade and Hall (2003)."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted

from gpuants.methods.batching import Batch
from gpuants.methods.heap import HeapAnts
from gpuants.methods.parameters import between
from gpuants.ops.space import unscaled_space


class FuzzyAnts(HeapAnts):
    """`HeapAnts` with fuzzy c-means in place of k-means: the ants supply its starting centres.

    Parameters
    ----------
    fuzziness : float
        The exponent m of c-means. The others are those of `HeapAnts`.

    Attributes
    ----------
    membership_ : (n_samples, n_clusters_), whose rows sum to 1; `labels_` has each row's largest
    cluster_centers_ : the fuzzy centres. The others are those of `HeapAnts`.
    """

    _rules = HeapAnts._rules | {"fuzziness": between(1.01, 5)}

    fuzziness: float

    def __init__(
        self,
        *,
        fuzziness: float = 2.0,
        n_ants: int = 20,
        max_iter: int = 2000,
        merge: str = "closest",
        merge_iter: int = 5000,
        speed: int | tuple[int, int] = (1, 10),
        p_direction: float | tuple[float, float] = (0.5, 1.0),
        p_load: float | tuple[float, float] = (0.4, 0.8),
        p_drop: float | tuple[float, float] = (0.4, 0.8),
        p_destroy: float | tuple[float, float] = (0.0, 0.6),
        t_create: float | tuple[float, float] = (0.05, 0.2),
        create_quantile: float = 0.1,
        t_remove: float | tuple[float, float] = (0.1, 0.2),
        max_carry: int | tuple[int, int] = (20, 200),
        grid_size: int | None = None,
        time_limit: float | None = None,
        n_snapshots: int = 8,
        record_every: int | None = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    def predict_membership(self, X: Any) -> np.ndarray:
        """Each row's share in each cluster."""
        check_is_fitted(self, "labels_")
        return self._membership(unscaled_space(self._validated(X, reset=False)).points)

    def _membership(self, rows: np.ndarray) -> np.ndarray:
        squares = cdist(rows, self.cluster_centers_, "sqeuclidean") + np.finfo(float).tiny
        closeness = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (self.fuzziness - 1))
        return closeness / closeness.sum(axis=1, keepdims=True)

    @classmethod
    def _fit_batch(cls, batch: Batch) -> None:
        super()._fit_batch(batch)
        rows = batch.data.in_users_units(batch.data.points)
        for estimator in batch.estimators:
            estimator.membership_ = estimator._membership(rows)
