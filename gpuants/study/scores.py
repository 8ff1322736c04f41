"""Scoring a batch of fitted estimators against the true labels, and by silhouette."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuants.backend.device import select_device
from gpuants.data.dataset import Dataset
from gpuants.engine.core.result import TRACE
from gpuants.engine.core.validation import take_rows
from gpuants.metrics import agreement, label_codes
from gpuants.ops.costs.scoring import score_labels
from gpuants.ops.distances.space import make_space
from gpuants.study.job import Job, Run

MAX_SILHOUETTE_ROWS = 10_000
# Wider rows get a smaller sample, for equal work, down to a share of that.
_NARROW_FEATURES, _MIN_SAMPLE_SHARE = 32, 0.2
_MIN_SAMPLED_PER_CLUSTER = 20  # A clustering with a smaller cluster gets a sample of its own.
_NO_SCORES = dict.fromkeys(("ari", "nmi", "fmi", "f_measure", "silhouette", "silhouette_rows"))


def fitted_values(estimator: Any, is_tour: bool) -> dict[str, Any]:
    """What a row of the results says about the fit itself."""
    values = {"device": estimator.device_, "seconds": float(estimator.seconds_)}
    if not is_tour:
        values["n_clusters"] = int(np.sum(np.unique(estimator.labels_) >= 0))  # -1 is noise.
    for name, kind in (("cost", float), ("n_iter", int), ("n_evaluations", int)):
        if getattr(estimator, f"{name}_", None) is not None:
            values[name] = kind(getattr(estimator, f"{name}_"))
    return values


def trace_of(estimator: object) -> np.ndarray:
    """A fit's `trace_`, with no rows if it has none."""
    trace = getattr(estimator, "trace_", None)
    return np.empty(0, TRACE) if trace is None else trace


def scored_run(job: Job, dataset: Dataset, estimator: Any) -> Run:
    """A single fitted estimator with its scores. One that found no cluster is refused."""
    if not job.is_tour and estimator.labels_.max() < 0:
        raise ValueError(f"{job.method_name} found no cluster: every row is noise")
    (scores,) = score_fits([job], [estimator], dataset)
    return Run(dataset, estimator, job.method_name, job.seed, scores)


def score_fits(
    jobs: Sequence[Job], estimators: Sequence[Any], dataset: Dataset
) -> list[dict[str, Any]]:
    """Each fit's scores; None where one does not apply. Equal clusterings are scored once."""
    if jobs[0].is_tour:
        return [dict(_NO_SCORES) for _ in jobs]
    # Scored where it was fitted, a run's row repeats to the last digit.
    by_device = {
        device: iter(_score([each for each in estimators if each.device_ == device], dataset))
        for device in {each.device_ for each in estimators}
    }
    return [next(by_device[each.device_]) for each in estimators]


def _score(estimators: Sequence[Any], dataset: Dataset) -> list[dict[str, Any]]:
    places: dict[bytes, int] = {}
    labelings: list[np.ndarray] = []
    positions = []
    for estimator in estimators:
        codes = label_codes(np.asarray(estimator.labels_))
        positions.append(places.setdefault(codes.tobytes(), len(labelings)))
        if positions[-1] == len(labelings):
            labelings.append(codes)

    metric = getattr(estimators[0], "metric", None)
    metric = str(metric) if metric in ("precomputed", "great_circle") else "euclidean"
    scores: list[dict[str, Any]] = [{} for _ in labelings]
    if not dataset.is_sparse:
        scores = _silhouettes(dataset.X, labelings, estimators[0].device_, metric)
    if dataset.truth is not None:
        known = ~pd.isna(dataset.truth)
        classes = pd.factorize(dataset.truth[known])[0]
        for found, codes in zip(scores, labelings, strict=True) if known.any() else ():
            found |= agreement(classes, codes if known.all() else label_codes(codes[known]))
    return [_NO_SCORES | scores[position] for position in positions]


def stratified_sample(codes: np.ndarray, size: int) -> np.ndarray:
    """About `size` rows, always the same ones: each cluster's share, and at least two."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_cluster = shuffled[np.argsort(codes[shuffled], kind="stable")]
    sizes = np.bincount(codes)
    if len(sizes) > size // 2:
        return np.sort(shuffled[:size])
    quotas = np.maximum(2, np.round(sizes * size / len(codes)))
    place_in_cluster = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(by_cluster[place_in_cluster < np.repeat(quotas, sizes)])


def _silhouettes(
    X: np.ndarray, labelings: list[np.ndarray], device: str, metric: str
) -> list[dict[str, Any]]:
    """Clusterings share one sample where they can, since its distances are most of the work."""
    scores: list[dict[str, Any]] = [{} for _ in labelings]
    size = _sample_size(X, metric)

    def score(places: list[int], rows: np.ndarray) -> None:
        sample = X if len(rows) == len(X) else take_rows(X, rows, pairwise=metric == "precomputed")
        codes = np.array([label_codes(labelings[place][rows]) for place in places])
        for place, value in zip(places, _exact(sample, codes, device, metric), strict=True):
            scores[place] = {"silhouette": float(value), "silhouette_rows": len(rows)}

    common = np.sort(np.random.default_rng(0).permutation(len(X))[:size])
    sharing = []
    for place, codes in enumerate(labelings):
        if not 0 < codes.max() < len(X) - 1:
            continue
        fewest = np.bincount(codes[common], minlength=codes.max() + 1).min()
        if len(X) <= size or fewest >= _MIN_SAMPLED_PER_CLUSTER:
            sharing.append(place)
        else:
            score([place], stratified_sample(codes, size))
    if sharing:
        score(sharing, common)
    return scores


def _sample_size(X: np.ndarray, metric: str) -> int:
    share = 1 if metric == "precomputed" else (_NARROW_FEATURES / X.shape[1]) ** 0.5
    return round(MAX_SILHOUETTE_ROWS * min(1, max(share, _MIN_SAMPLE_SHARE)))


def _exact(X: np.ndarray, labelings: np.ndarray, device: str, metric: str) -> np.ndarray:
    space = make_space(X, metric)
    n_clusters = labelings.max(axis=1) + 1
    return 1 - score_labels(select_device(device), space, labelings, n_clusters, "silhouette").costs
