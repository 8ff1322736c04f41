"""Fitting a run's estimator, whether it is ours or any scikit-learn clusterer."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from gpuants.data.dataset import Dataset
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Progress
from gpuants.engine.fit_many import fit_many
from gpuants.engine.sizes.bounds import is_bounded


def is_ours(estimator: object) -> bool:
    return isinstance(estimator, AntEstimator)


def row_arguments(estimator: Any, dataset: Dataset) -> dict[str, Any]:
    """The data set's weights and demands for a fit. Demands do nothing without bounded sizes."""
    arguments = {}
    if dataset.weight is not None:
        if not has_fit_parameter(estimator, "sample_weight"):
            raise ValueError(
                f"{type(estimator).__name__} cannot weigh rows: leave out data.weight, or choose "
                "method=ant_kmeans or method=ant_kmedoids"
            )
        arguments["sample_weight"] = dataset.weight.values
    if dataset.demand is not None and is_ours(estimator) and is_bounded(estimator):
        arguments["demand"] = dataset.demand.values
    return arguments


@contextmanager
def structure_left_to_report() -> Iterator[None]:
    """Keep back the NoStructureWarning of a single run, whose summary says the same."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No real structure")  # The class is slow to import.
        yield


def fit_all(estimators: Sequence[Any], X: Any, dataset: Dataset, progress: Progress) -> None:
    """Fit estimators of one class. Each then has `device_`, `seconds_` and its labels or tour."""
    rows = row_arguments(next(filter(is_bounded, estimators), estimators[0]), dataset)
    if is_ours(estimators[0]):
        fit_many(estimators, X, progress=progress, **rows)
        return
    for position, estimator in enumerate(estimators, 1):
        _fit_outsider(estimator, X, rows)
        progress(position / len(estimators))


def _fit_outsider(estimator: Any, X: Any, rows: dict[str, Any]) -> None:
    X = X.copy()  # Some overwrite their input, which the other runs share.
    started = time.perf_counter()
    labels = np.asarray(estimator.fit_predict(X, **rows))
    estimator.seconds_, estimator.device_ = time.perf_counter() - started, "cpu"
    if labels.shape != X.shape[:1] or labels.dtype.kind not in "iu" or labels.min() < -1:
        raise ValueError(
            f"{type(estimator).__name__}.fit_predict must give each of the {X.shape[0]:,} rows a "
            f"whole number from -1 up, got {labels.dtype} values of shape {labels.shape}"
        )
    estimator.labels_ = labels
    # Other libraries' inertia_ may be a sum of plain distances.
    if type(estimator).__module__.startswith("sklearn.cluster") and "inertia_" in vars(estimator):
        estimator.cost_, estimator.cost_name = estimator.inertia_, "wcss"
