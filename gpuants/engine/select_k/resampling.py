"""Fits at each k to some rows and to resamples of them, and how well the two agree."""

import math
from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gpuants.engine.core.batch import Control, Progress, part_of
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.scheduling import search_in_batches
from gpuants.engine.core.state import run_to_end
from gpuants.engine.core.validation import take_rows
from gpuants.metrics import agreement

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

RESAMPLES = 4
_MIN_BOOTSTRAP_WEIGHT = 0.01
_SUBSET_SHARE = 0.8

# From a seed and the number of batches that share the time left, a colony for each k.
MakeColonies = Callable[[int, int], list["AntEstimator"]]


class Resampled(NamedTuple):
    fits: list[Clustering]  # One for each k.
    refits: list[list[Clustering]]  # The same for each resample, which may lack the largest k.
    rows: list[np.ndarray]  # Those of each resample.

    def stability(self, place: int) -> float:
        """The mean adjusted Rand index between one fit and its refits."""
        labels = pd.factorize(self.fits[place].labels)[0]
        indices = [
            agreement(labels[rows], pd.factorize(again[place].labels)[0])["ari"]
            for again, rows in zip(self.refits, self.rows, strict=True)
            if place < len(again)
        ]
        return float(np.mean(indices or [1.0]))


def fit_reweighted(
    make_colonies: MakeColonies,
    X: Any,
    own_weights: np.ndarray | None,
    generator: np.random.Generator,
    progress: Progress,
) -> Resampled:
    """The Bayesian bootstrap: weights keep it one batch, and no small group drops out."""
    seeds, n_rows = _seeds(generator), X.shape[0]
    weights = generator.exponential(size=(len(seeds), n_rows)).clip(_MIN_BOOTSTRAP_WEIGHT)
    weights[0] = 1
    weights *= 1 if own_weights is None else own_weights
    first = make_colonies(seeds[0], 1)
    batch = [copy(each).set_params(random_state=seed) for seed in seeds for each in first]
    found = _fit(batch, X, weights.repeat(len(first), axis=0), progress)
    fits, *refits = (found[at : at + len(first)] for at in range(0, len(found), len(first)))
    return Resampled(fits, refits, [np.arange(n_rows)] * RESAMPLES)


def fit_subsets(
    make_colonies: MakeColonies,
    X: Any,
    is_pairwise: bool,
    generator: np.random.Generator,
    progress: Progress,
) -> Resampled:
    """Random subsets of the rows, for a method that takes no weights."""
    seeds, n_rows = _seeds(generator), X.shape[0]
    size = math.ceil(_SUBSET_SHARE * n_rows)
    subsets = [np.sort(generator.permutation(n_rows)[:size]) for _ in seeds[1:]]
    by_seed = []
    for done, (seed, rows) in enumerate(zip(seeds, [np.arange(n_rows), *subsets], strict=True)):
        part, batch = take_rows(X, rows, is_pairwise), make_colonies(seed, len(seeds) - done)
        data = batch[0]._prepare(batch[0]._check_input(part))
        if not done:
            batch[0]._check_data(data)
        batch = [each for each in batch if _suits(each, data)]
        report = part_of(progress, done / len(seeds), (done + 1) / len(seeds))
        by_seed.append(_fit(batch, part, None, report) if batch else [])
    return Resampled(by_seed[0], by_seed[1:], subsets)


def _seeds(generator: np.random.Generator) -> list[int]:
    return generator.integers(2**31, size=1 + RESAMPLES).tolist()


def _fit(
    colonies: list["AntEstimator"], X: Any, weights: np.ndarray | None, progress: Progress
) -> list[Any]:
    return run_to_end(search_in_batches(colonies, X, weights, progress, Control()))


def _suits(estimator: "AntEstimator", data: Any) -> bool:
    """A resample can have fewer distinct rows than the largest k."""
    try:
        estimator._check_data(data)
    except ValueError:
        return False
    return True
