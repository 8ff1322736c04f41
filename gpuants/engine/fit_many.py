"""Fitting estimators: the one place where their fitted attributes are cleared and set."""

import math
import warnings
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import Device
from gpuants.data.places import check_axis_order
from gpuants.engine.core.batch import Control, Progress, part_of
from gpuants.engine.core.result import PRIVATE_ATTRIBUTES, Result
from gpuants.engine.core.scheduling import device_of, search_in_batches
from gpuants.engine.core.state import Search, run_to_end
from gpuants.engine.core.validation import input_attributes, shape_of
from gpuants.engine.core.weights import check_weights
from gpuants.engine.sizes.bounds import check_demand, is_bounded, search_nanoseconds
from gpuants.engine.streaming.fit import fit_on_blocks, streams

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

Estimator = TypeVar("Estimator", bound="AntEstimator")


def fit_many(
    estimators: Iterable[Estimator],
    X: ArrayLike,
    sample_weight: ArrayLike | None = None,
    progress: Progress | None = None,
    demand: ArrayLike | None = None,
) -> list[Estimator]:
    """Fit many seeds and settings at once, in as few batches as the settings allow.

    Each estimator ends exactly as it would after its own `fit` on the same device. If any fit
    fails, no estimator is changed.

    Parameters
    ----------
    estimators : iterable of gpuants estimators
        They may be of different classes.
    X : array-like of shape (n_samples, n_features)
        The table that all of them are fitted to.
    sample_weight : array-like of shape (n_samples,) or (n_estimators, n_samples), default=None
        How many times each row counts, for the methods that take weights.
    progress : callable, default=None
        Called now and then with the share of the work that is done, from 0 to 1.
    demand : array-like of shape (n_samples,), default=None
        What each row counts toward `min_size`, `max_size` and `balance`. None counts rows.

    Returns
    -------
    list
        The same estimators, fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuants import ACOC, fit_many
    >>> models = fit_many([ACOC(3, random_state=seed) for seed in range(5)], load_iris().data)
    >>> round(min(model.cost_ for model in models))
    97
    """
    estimators = estimators if isinstance(estimators, list) else list(estimators)
    check_estimators(estimators)
    run_to_end(fit_in_steps(estimators, X, sample_weight, progress, Control(), demand))
    return estimators


def check_estimators(estimators: Sequence["AntEstimator"]) -> None:
    for estimator in estimators:
        if not hasattr(estimator, "_search"):
            raise ValueError(f"only gpuants estimators can be fitted this way, got {estimator!r}")
        estimator.check_params()


def chooses_k(estimator: object) -> bool:
    return getattr(estimator, "n_clusters", None) == "auto"


def expected_seconds(estimator: "AntEstimator", shape: tuple[int, ...]) -> float:
    """Roughly how long a fit takes on one core, or 0 if that is not known."""
    if chooses_k(estimator):
        return 0
    nanoseconds = estimator._workload(*estimator._size_of(shape)).nanoseconds
    if is_bounded(estimator):
        nanoseconds += search_nanoseconds(estimator._settings(), shape[0])
    return nanoseconds / 1e9 if math.isfinite(nanoseconds) else 0


def planned_device(estimator: "AntEstimator", shape: tuple[int, ...]) -> Device:
    """The device on which `estimator` alone will be fitted to a host table of this shape."""
    if not chooses_k(estimator):
        return device_of([estimator], shape)
    from gpuants.engine.select_k.scan import device_for_choosing  # Slow to import.

    return device_for_choosing(estimator, shape)


def fit_in_steps(
    estimators: Sequence["AntEstimator"],
    X: ArrayLike,
    sample_weight: ArrayLike | None,
    progress: Progress | None,
    control: Control,
    demand: ArrayLike | None = None,
) -> Search[None]:
    """Fit checked estimators, yielding the states that `control` asks for."""
    if any(each._metric == "great_circle" for each in estimators):
        check_axis_order(getattr(X, "columns", ()))
    if streams(estimators, X, sample_weight, demand, control):
        _set_all(estimators, fit_on_blocks(estimators, X, sample_weight, progress, control), {})
        return
    choosing = [each for each in estimators if chooses_k(each)]
    is_plain = np.array([not (chooses_k(each) or is_bounded(each)) for each in estimators], bool)
    fixed = list(compress(estimators, is_plain))
    bounded = [each for each in estimators if is_bounded(each)]
    checked_demand = None if demand is None else check_demand(demand, estimators, shape_of(X)[0])
    if choosing and np.ndim(sample_weight) > 1:  # type: ignore[arg-type]
        raise ValueError("n_clusters='auto' takes one sample_weight for all the estimators")
    n_parts = len(choosing) + bool(bounded) + bool(fixed)

    def progress_of(part: int) -> Progress | None:
        return progress and part_of(progress, part / n_parts, (part + 1) / n_parts)

    results: list[Result] = []
    for part, estimator in enumerate(choosing):
        from gpuants.engine.select_k.scan import choose_k  # Slow to import.

        found = yield from choose_k(estimator, X, sample_weight, progress_of(part), control)
        results.append(found)
    if bounded:
        from gpuants.engine.sizes.search import search_bounded  # Slow to import.

        weights = check_weights(sample_weight, estimators, shape_of(X)[0])
        if weights is not None and len(weights) > 1:
            weights, sample_weight = weights[~is_plain], weights[is_plain]
        results += yield from search_bounded(
            bounded, X, progress_of(len(choosing)), control, weights=weights, demand=checked_demand
        )
    if fixed:
        last = progress_of(n_parts - 1)
        results += yield from search_in_batches(fixed, X, sample_weight, last, control)
    _set_all(choosing + bounded + fixed, results, input_attributes(X) if results else {})


def _set_all(
    estimators: Sequence["AntEstimator"], results: list[Result], of_input: dict[str, Any]
) -> None:
    for estimator, result in zip(estimators, results, strict=True):
        _set_fitted(estimator, result.attributes() | of_input)
    for warning in (warning for result in results for warning in result.warnings):
        warnings.warn(warning, stacklevel=6)  # The caller of `fit`.


def _set_fitted(estimator: "AntEstimator", attributes: dict[str, Any]) -> None:
    """Replace all that an earlier fit left. An attribute that is None does not apply."""
    state, private = estimator.__dict__, {*PRIVATE_ATTRIBUTES, *attributes}
    for name in [name for name in state if name.endswith("_") or name in private]:
        del state[name]
    state.update({name: value for name, value in attributes.items() if value is not None})
