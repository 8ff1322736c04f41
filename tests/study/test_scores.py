from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score

from gpuants.data.dataset import Dataset
from gpuants.data.generated import blobs
from gpuants.study import scores
from gpuants.study.job import Job


def score(dataset, labelings, **attributes):
    fits = [SimpleNamespace(labels_=each, device_="cpu", **attributes) for each in labelings]
    return scores.score_fits([Job("", {}, "", {}, 0, "cpu")] * len(fits), fits, dataset)


def test_a_batch_with_mixed_k_and_repeats_matches_scikit_learn():
    dataset = blobs(90)
    labelings = [3 * np.random.default_rng(k).integers(k, size=90) for k in (2, 7, 2, 40)]
    for labels, found in zip(labelings, score(dataset, labelings), strict=True):
        assert found["silhouette"] == pytest.approx(silhouette_score(dataset.X, labels), abs=1e-9)
        assert found["ari"] == pytest.approx(adjusted_rand_score(dataset.truth, labels))


def test_precomputed_distances_are_not_taken_for_coordinates():
    points = blobs(60)
    matrix = Dataset("matrix", cdist(points.X, points.X), [])
    (found,) = score(matrix, [points.truth], metric="precomputed")
    assert found["silhouette"] == pytest.approx(silhouette_score(points.X, points.truth))
    assert found["ari"] is None


def test_one_cluster_or_only_singletons_has_no_silhouette():
    found = score(blobs(20), [np.zeros(20, int), np.arange(20)])
    assert [each["silhouette"] for each in found] == [None, None]


def test_a_large_silhouette_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(scores, "MAX_SILHOUETTE_ROWS", 300)
    dataset = blobs(1500)
    (found,) = score(dataset, [dataset.truth])
    assert found["silhouette_rows"] == 300
    assert found["silhouette"] == pytest.approx(
        silhouette_score(dataset.X, dataset.truth), abs=0.02
    )


def test_wide_rows_get_a_smaller_sample_that_gives_the_same_score_in_any_batch(monkeypatch):
    monkeypatch.setattr(scores, "MAX_SILHOUETTE_ROWS", 600)
    points = blobs(1000)
    wide = Dataset("wide", np.pad(points.X, [(0, 0), (0, 128 - points.X.shape[1])]), [])
    with_a_pair = np.r_[9, 9, points.truth[2:]]
    labelings = [points.truth, with_a_pair, points.truth % 2]
    for labels, found in zip(labelings, score(wide, labelings), strict=True):
        assert found == score(wide, [labels])[0]
        assert found["silhouette_rows"] == pytest.approx(300, abs=3)
        assert found["silhouette"] == pytest.approx(silhouette_score(wide.X, labels), abs=0.05)


def test_the_sample_keeps_small_clusters():
    codes = np.repeat([0, 1, 2, 3], [9000, 996, 3, 1])
    assert np.bincount(codes[scores.stratified_sample(codes, 100)]).tolist() == [90, 10, 2, 1]
