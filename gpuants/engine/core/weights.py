"""Checking a user's `sample_weight`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import on_host
from gpuants.engine.core.parameters import is_function
from gpuants.engine.core.validation import check_unmasked

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

_MAX_WEIGHT = 1e100  # Weighted costs must not overflow.
MIN_COUNT, MAX_COUNT = 1e-6, 1e15  # Their float32 sums stay finite, and their terms visible.
ALL_ZERO = "sample_weight must contain at least one non-zero weight"


def check_weights(
    sample_weight: ArrayLike | None, estimators: Sequence["AntEstimator"], n_rows: int
) -> np.ndarray | None:
    """The weights as (1 or estimators, rows) float64."""
    if sample_weight is None:
        return None
    for estimator in estimators:
        if not estimator._takes_weights:
            is_own = is_function(getattr(estimator, "objective", None))
            when = " with an objective of your own, which must weigh the rows" if is_own else ""
            raise ValueError(f"{type(estimator).__name__} does not take sample_weight{when}")
    weights = np.asarray(check_unmasked(on_host(sample_weight), "sample_weight"), np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape not in ((n_rows,), (len(estimators), n_rows)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one value for each of the "
            f"{n_rows} rows, or such a list for each estimator"
        )
    weights = np.atleast_2d(weights)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("sample_weight has a negative, infinite or NaN value")
    if weights.max() > _MAX_WEIGHT:
        raise ValueError(f"sample_weight must be at most {_MAX_WEIGHT:g}, got {weights.max():g}")
    if not weights.any(axis=1).all():
        raise ValueError(ALL_ZERO)
    return weights


def check_repeat_counts(weights: np.ndarray, n_clusters: np.ndarray) -> None:
    """Refuse weights that a search which sums them in float32 could not honour."""
    if weights.max() > MAX_COUNT or weights[weights > 0].min() < MIN_COUNT:
        raise ValueError(f"sample_weight must be 0, or from {MIN_COUNT:g} to {MAX_COUNT:g}")
    if (np.count_nonzero(weights, axis=1) < n_clusters).any():
        raise ValueError("n_clusters is more than the rows whose sample_weight is not 0")
