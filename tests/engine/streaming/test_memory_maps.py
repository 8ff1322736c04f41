import pickle

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuants import AntKMeans, AntKMedoids, fit_many
from gpuants.engine.core import scheduling
from gpuants.engine.streaming import blocks, fit
from tests.memory import traced_memory

CASES = [
    (AntKMeans, "euclidean", "sqeuclidean"),
    (AntKMeans, "cosine", "cosine"),
    (AntKMedoids, "euclidean", "euclidean"),
    (AntKMedoids, "manhattan", "cityblock"),
    (AntKMedoids, "cosine", "cosine"),
]


@pytest.fixture
def mapped(tmp_path_factory):
    def save(X):
        path = tmp_path_factory.mktemp("map") / "X.npy"
        np.save(path, X)
        return np.load(path, mmap_mode="r")

    return save


def make(method, k=5, **settings):
    few_sites = {"max_sites": 300} if method is AntKMedoids else {}
    return method(k, random_state=0, **few_sites | settings)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("method", "metric", "reference"), CASES)
def test_the_cost_is_true_and_close_to_that_in_memory(
    table, mapped, method, metric, reference, is_weighted
):
    weights = np.random.default_rng(1).integers(4, size=len(table)) if is_weighted else None
    X = mapped(table)
    model = make(method, metric=metric).fit(X, sample_weight=weights)
    costs = cdist(table, model.cluster_centers_, reference)
    assert model.cost_ == pytest.approx((costs.min(axis=1) * (weights if is_weighted else 1)).sum())
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.cost_)
    np.testing.assert_array_equal(model.labels_, costs.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.transform(X), model.transform(table), atol=1e-9)
    in_memory = make(method, metric=metric).fit(table, sample_weight=weights)
    assert model.cost_ <= 1.001 * in_memory.cost_
    if method is AntKMedoids:
        np.testing.assert_array_equal(table[model.medoid_indices_], model.cluster_centers_)
        assert weights is None or weights[model.medoid_indices_].all()


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_a_far_group_that_the_sample_misses_gets_a_cluster(table, mapped, method):
    table[[7000, 11_111]] += 1e4
    model = make(method, 6).fit(mapped(table))
    assert np.flatnonzero(model.labels_ == model.labels_[7000]).tolist() == [7000, 11_111]
    assert model.cost_ <= 1.001 * make(method, 6).fit(table).cost_


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_the_size_of_the_blocks_changes_nothing(table, mapped, method, monkeypatch):
    X = mapped(table)
    first = make(method).fit(X)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 17_770)
    np.testing.assert_allclose(make(method).fit(X).cluster_centers_, first.cluster_centers_)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_larger_sample_saves_a_pass_over_all_rows(table, mapped, monkeypatch, is_weighted):
    X, assigned, visit = mapped(np.tile(table, (4, 1))), [], fit._visit
    weights = np.arange(len(X)) // 10_000 if is_weighted else None
    monkeypatch.setattr(
        fit, "_visit", lambda *given: assigned.append(len(given[2].X)) or visit(*given)
    )
    model = make(AntKMeans, tol=1e-3).fit(X, sample_weight=weights)
    assert len(X) < sum(assigned) < 1.4 * len(X)
    assert model.cost_ == pytest.approx(-model.score(X, sample_weight=weights))
    assert model.cost_ <= 1.001 * make(AntKMeans).fit(np.array(X), sample_weight=weights).cost_


def test_large_results_lie_in_a_file_and_pickle(table, mapped, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_HELD_BYTES", 10_000)
    model = make(AntKMeans).fit(X := mapped(table))
    distances = model.transform(X)
    assert isinstance(model.labels_, np.memmap)
    assert isinstance(distances, np.memmap)
    np.testing.assert_allclose(distances, cdist(table, model.cluster_centers_))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, distances.argmin(1))
    labels = model.labels_
    del model
    [sent] = joblib.Parallel(2)([joblib.delayed(np.array)(labels)])
    np.testing.assert_array_equal(sent, distances.argmin(1))


def test_the_table_is_never_copied(table, mapped):
    X = mapped(np.tile(table, (12, 4)).astype(np.int32))
    make(AntKMeans).fit(X[:4000])  # Imports and compiling are not measured.
    with traced_memory() as memory:
        make(AntKMeans).fit(X)
    assert memory.peak < X.nbytes / 4


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_bad_values_are_named_by_their_row(table, mapped, method):
    model = make(method).fit(table[:500])
    table[11_500, 3] = np.nan
    for call in (make(method).fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match="NaN in row 11500, column 3"):
            call(mapped(table))
    table[11_500] = 0
    with pytest.raises(ValueError, match="row 11500 is all zeros"):
        make(method, metric="cosine").fit(mapped(table))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(7), "one value for each of the 12000 rows"),
        (np.r_[np.ones(11_999), -1], "negative"),
        (np.zeros(12_000), "non-zero"),
    ],
)
def test_bad_weights_are_refused(table, mapped, weights, message):
    with pytest.raises(ValueError, match=message):
        make(AntKMeans).fit(mapped(table), sample_weight=weights)


def test_rare_weights_and_whole_blocks_without_any(table, mapped):
    weights = np.zeros(len(table))
    weights[-50:] = 2
    model = make(AntKMeans).fit(mapped(table), sample_weight=weights)
    assert model.cost_ == pytest.approx(2 * make(AntKMeans).fit(table[-50:]).cost_)


def test_k_is_chosen_on_the_sample(table, mapped):
    model = make(AntKMeans, "auto", k_range=(4, 6)).fit(mapped(table))
    assert (model.n_clusters_, model.k_choice_.n_samples) == (5, len(table))
    assert model.cost_ <= 1.001 * make(AntKMeans).fit(table).cost_


def test_progress_only_grows_and_no_time_leaves_a_true_cost(table, mapped):
    shares = []
    [model] = fit_many([make(AntKMeans, time_limit=1e-9)], mapped(table), progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert model.cost_ == pytest.approx(-model.score(table))


def test_settings_that_need_all_rows_read_the_map_whole(table, mapped):
    model = make(AntKMeans, 2, balance=0).fit(mapped(table[:400]))
    assert np.bincount(model.labels_).tolist() == [200, 200]


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_blocks_go_through_the_card(cpu, gpu, table, mapped, method, monkeypatch):
    X, sizes, upload = mapped(table[:1500, :3]), [], gpu.upload
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2400)
    monkeypatch.setattr(gpu, "upload", lambda array: sizes.append(array.shape) or upload(array))
    # The search has its own tests on the card, and is slow to emulate.
    monkeypatch.setattr(scheduling, "device_of", lambda *arguments: cpu)
    model = make(method, 2, device="gpu", max_iter=2).fit(X)
    assert (800, 3) in sizes
    assert X.shape not in sizes
    costs = cdist(X, model.cluster_centers_).min(axis=1) ** (2 if method is AntKMeans else 1)
    assert model.cost_ == pytest.approx(costs.sum())
