"""AntKMeans on the tables where its ants share a partition: large, wide, sparse or under cosine."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack, random_array
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gpuants import AntKMeans, fit_many, simulate
from gpuants.backend import parallel
from gpuants.backend.device import Device
from gpuants.engine.kmeans import sizing
from tests.emulator import cupy_on_cpu
from tests.memory import traced_memory

DIGITS = load_digits().data
BLOBS, GROUPS = make_blobs(3000, 12, centers=30, random_state=0)


@pytest.fixture(autouse=True)
def no_table_is_small(monkeypatch):
    monkeypatch.setattr(sizing, "_SMALL_ROWS", 0)
    monkeypatch.setattr(sizing, "_NARROW_ROWS", 0)


def ant_kmeans(k, **settings):
    return AntKMeans(k, **{"random_state": 0, "device": "cpu"} | settings)


def assert_consistent(model, X, weights=1.0):
    dense = X.toarray() if isinstance(X, csr_array) else X.astype(float)
    metric = "cosine" if model.metric == "cosine" else "sqeuclidean"
    costs = cdist(dense, model.cluster_centers_, metric)
    own = costs[np.arange(len(dense)), model.labels_]
    np.testing.assert_allclose(own, costs.min(axis=1), rtol=1e-12, atol=1e-15)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx((weights * own).sum(), rel=1e-10, abs=0)
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert len(model.history_) == model.n_iter_ and (np.diff(model.history_) <= 0).all()
    assert len(set(model.labels_)) == len(model.cluster_centers_)


def topics(n=900, n_topics=6, n_words=3000):
    """Counts of words, half of which come from each row's topic."""
    rng, truth = np.random.default_rng(0), np.arange(n) % n_topics
    words = np.c_[
        rng.integers(n_words, size=(n, 12)), 30 * truth[:, None] + rng.integers(30, size=(n, 12))
    ]
    counts = np.ones(words.size), (np.arange(n).repeat(24), words.ravel())
    return csr_array(counts, shape=(n, n_words)), truth


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_many_groups_from_a_sample(seed):
    X, truth = make_blobs(20_000, 12, centers=30, random_state=seed)
    model = ant_kmeans(30, random_state=seed).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.999


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8])
def test_every_type_gives_the_same_fit_and_beats_restarts(dtype):
    X = DIGITS.astype(dtype)
    model = ant_kmeans(40).fit(X)
    assert_consistent(model, X)
    assert model.inertia_ == pytest.approx(ant_kmeans(40).fit(DIGITS).inertia_, rel=1e-3)
    assert model.inertia_ < KMeans(40, n_init=3, random_state=0).fit(DIGITS).inertia_
    expected = cdist(DIGITS, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "X",
    [
        (BLOBS + 10_000).astype(np.float32),
        BLOBS + 1e12,
        BLOBS * 1e-130,
        BLOBS * 1e130,
        BLOBS + 1e9 * (GROUPS % 2)[:, None],
        BLOBS + 1e17 * (GROUPS == 7)[:, None],
        np.asfortranarray(BLOBS),
        BLOBS[GROUPS.argsort()],
    ],
    ids=range(8),
)
def test_awkward_numbers_and_layouts(X):
    model = ant_kmeans(30).fit(X)
    assert_consistent(model, X)
    truth = np.sort(GROUPS) if np.array_equal(X, BLOBS[GROUPS.argsort()]) else GROUPS
    assert adjusted_rand_score(truth, model.labels_) > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_rare_distant_groups_outside_the_sample_are_found(seed):
    centres = [[0, 0], [9, 0], [2000, 0], [0, 3000], [1e12, 0]]
    X, truth = make_blobs([10_000, 10_000, 3, 2, 1], centers=centres, random_state=0)
    model = ant_kmeans(5, max_samples=500, random_state=seed).fit(X)
    assert_consistent(model, X)
    assert adjusted_rand_score(truth, model.labels_) > 0.999
    assert len(set(model.labels_[truth >= 2])) == 3


@pytest.mark.parametrize("spread", [0.5, 30])
def test_weights(spread):
    rng = np.random.default_rng(0)
    weights = 10.0 ** rng.uniform(-spread, spread, len(BLOBS)) * (GROUPS < 10)
    model = ant_kmeans(10).fit(BLOBS, sample_weight=weights)
    assert_consistent(model, BLOBS, weights)
    if spread < 1:
        assert adjusted_rand_score(GROUPS[GROUPS < 10], model.labels_[GROUPS < 10]) == 1


def test_a_seed_gives_the_same_bits_in_a_batch_and_at_any_thread_count(monkeypatch):
    def make():
        return [ant_kmeans(1), ant_kmeans(30, n_init=2), ant_kmeans(9, init="random")]

    monkeypatch.setattr(parallel, "core_count", lambda: 1)
    alone = [model.fit(DIGITS) for model in make()]
    monkeypatch.setattr(parallel, "core_count", lambda: 3)
    monkeypatch.setattr(parallel, "_MIN_NANOSECONDS_PER_THREAD", 1)
    for one, other in zip(alone, fit_many(make(), DIGITS), strict=True):
        np.testing.assert_array_equal(one.cluster_centers_, other.cluster_centers_)
        assert_consistent(one, DIGITS)


@pytest.mark.parametrize(("d", "metric"), [(37, "euclidean"), (3, "cosine")])
def test_the_gpu_follows_the_cpu_and_leaves_its_input_there(gpu, reverse_threads, d, metric):
    reverse_threads()
    X = np.random.default_rng(0).normal(size=(90, d))
    on_cpu = ant_kmeans(4, metric=metric, max_iter=2).fit(X)
    on_gpu = ant_kmeans(4, metric=metric, max_iter=2, device="gpu").fit(gpu.xp.asarray(X))
    np.testing.assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    np.testing.assert_allclose(on_gpu.history_, on_cpu.history_, rtol=1e-10)
    np.testing.assert_array_equal(on_gpu.predict(gpu.xp.asarray(X)), on_cpu.labels_)
    if gpu.xp is cupy_on_cpu:
        assert on_gpu._workload(*X.shape).blocks <= cupy_on_cpu.state.blocks["stage_rows"]


@pytest.mark.parametrize("seed", range(5))
def test_cosine_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(8, 3)), rng.lognormal(size=8)
    shares = np.eye(3)[list(itertools.product(range(3), repeat=8))] * weights[:, None]
    sums = np.einsum("pnk,nd->pkd", shares, X / np.linalg.norm(X, axis=1, keepdims=True))
    least = weights.sum() - np.linalg.norm(sums, axis=2).sum(axis=1).max()
    model = ant_kmeans(3, metric="cosine").fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(least)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(
        model.transform(X), cdist(X, model.cluster_centers_, "cosine"), atol=1e-12
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_stay_sparse(metric):
    X, truth = topics(n_words=30_000)
    model = ant_kmeans(6, metric=metric).fit(X)
    with traced_memory() as memory:
        model.fit(X).predict(X), model.transform(X)
    assert memory.peak < 8 * np.prod(X.shape) / 10
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    few = X[:60]
    expected = cdist(few.toarray(), model.cluster_centers_, metric)
    np.testing.assert_allclose(model.transform(few), expected)
    np.testing.assert_array_equal(model.predict(few.toarray()), model.labels_[:60])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_k_is_chosen_for_sparse_rows_with_an_outlier(metric):
    X, truth = topics(300, 3, 400)
    X.data[: X.indptr[1]] *= 1000
    model = ant_kmeans("auto", metric=metric, k_range=(2, 5)).fit(X)
    assert_consistent(model, X)
    assert adjusted_rand_score(truth[1:], model.labels_[1:]) > 0.99


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("d", [3, 64])
def test_bad_rows_are_refused_by_their_number(form, d):
    X = np.tile(DIGITS[:, -d:] + 1, (7, 1))
    model = ant_kmeans(3, metric="cosine").fit(form(X[:600]))
    for value, message in [(0, "row 777 is all zeros"), (np.nan, "NaN in row 777")]:
        X[777] = value
        for call in (model.fit, model.predict, model.transform):
            with pytest.raises(ValueError, match=message):
                call(form(X))


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [(np.inf, np.float16, "infinity"), (np.nan, np.float32, "NaN"), (1e37, np.float32, "1e\\+37")],
)
def test_predict_notices_bad_values_on_its_way(value, dtype, message):
    model, X = ant_kmeans(3).fit(DIGITS), DIGITS.astype(dtype)
    X[1500, 20] = -value
    for call in (model.fit, model.predict):
        with pytest.raises(ValueError, match=message):
            call(X)


def test_rows_that_differ_too_little_are_refused():
    with pytest.raises(ValueError, match="differ by only"):
        ant_kmeans(3).fit(BLOBS * 1e-200)


def test_too_few_distinct_rows_warn():
    X = DIGITS[:7].repeat(100, axis=0)
    for table in (X, csr_array(X)):
        with pytest.warns(ConvergenceWarning, match="7 distinct points"):
            model = ant_kmeans(9).fit(table)
        assert model.inertia_ < 1e-6 and model.cluster_centers_.shape == (9, 64)
        assert model.pheromone_.shape == (2, 9)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sample_with_too_few_distinct_rows_is_left(form, metric):
    X = form(np.sqrt(DIGITS[:7]).repeat(300, axis=0))
    with pytest.warns(ConvergenceWarning, match="7 distinct points"):
        model = ant_kmeans(9, metric=metric, max_samples=400, max_iter=500).fit(X)
    assert model.inertia_ < 1e-6 and model.n_iter_ < 500


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_failed_move_between_tight_groups_is_no_progress(metric):
    X, truth = make_blobs(300, 3, centers=5, cluster_std=1e-4, random_state=0)
    model = ant_kmeans(5, metric=metric, max_iter=200).fit(X)
    assert model.n_iter_ < 200 and adjusted_rand_score(truth, model.labels_) == 1


def test_a_sparse_table_may_have_timestamps_and_start_from_its_own_rows():
    words, truth = topics()
    X = csr_array(hstack([words, 1.7e9 + truth[:, None]]))
    model = ant_kmeans(6, init=X[:6]).fit(X)
    assert_consistent(model, X)
    np.testing.assert_array_equal(model.labels_, truth)
    distances = cdist(X[:20].toarray(), model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X)[:20], distances)


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 1},
        {"k": 300},
        {"k": 50, "time_limit": 1e-9},
        {"k": 50, "time_limit": 0.02},
        {"k": 6, "alpha": 1000, "beta": 1000, "evaporation": 1, "n_ants": 100},
        {"k": 6, "init": np.full((6, 12), 1e300)},
        {"k": 6, "init": np.zeros((6, 12)), "time_limit": 1e-9},
    ],
)
def test_extreme_settings(settings):
    assert_consistent(ant_kmeans(**settings).fit(BLOBS[:300]), BLOBS[:300])


def test_a_good_start_is_kept_with_its_numbers():
    good = ant_kmeans(30).fit(BLOBS)
    given = good.cluster_centers_.copy()
    given[2] = given[4] + 0.1
    again = ant_kmeans(30, init=given).fit(BLOBS)
    assert again.inertia_ == pytest.approx(good.inertia_)
    kept = ~np.isin(good.labels_, [2, 4])
    np.testing.assert_array_equal(again.labels_[kept], good.labels_[kept])


def test_it_can_be_stepped_and_stopped():
    settings = {"n_iter_no_change": None, "max_evaluations": 6}
    model, whole = ant_kmeans(20, **settings), ant_kmeans(20, **settings).fit(DIGITS)
    states = [(state.cost, state.labels, state.pheromone) for state in simulate(model, DIGITS)]
    np.testing.assert_array_equal(model.cluster_centers_, whole.cluster_centers_)
    np.testing.assert_allclose([cost for cost, _, _ in states], whole.history_)
    np.testing.assert_array_equal(states[-1][1], whole.labels_)
    assert whole.n_evaluations_ == 6 and (states[-1][2] < 1).any()
    assert ant_kmeans(20, target_cost=whole.history_[0], **settings).fit(DIGITS).n_iter_ == 1


@pytest.mark.parametrize("form", ["float32", "uint8", "sparse"])
def test_memory_is_near_its_estimate_and_far_below_a_copy(form):
    rng = np.random.default_rng(0)
    if form == "sparse":
        X = random_array((20_000, 30_000), density=3e-4, format="csr", random_state=rng)
    else:
        X = rng.integers(256, size=(40_000, 256), dtype=np.uint8).astype(form)
    model = ant_kmeans(8, max_iter=1, max_samples=None)
    model.fit(X[:500])  # It compiles.
    with traced_memory() as memory:
        model.fit(X)
    assert memory.peak < np.prod(X.shape)
    needed = model._colony_bytes(X, Device("")) + model._host_bytes(*X.shape)
    assert 0.8 * memory.peak < needed < 2 * memory.peak


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_wide_clusters_start_from_subdivided_groups(metric):
    X, truth = make_blobs(2000, 100, centers=120, cluster_std=3, random_state=0)
    X[1000:1010], truth[1000:1010] = X[0], truth[0]
    model = ant_kmeans(120, metric=metric).fit(X.astype(np.float32))
    assert_consistent(model, X.astype(np.float32))
    assert adjusted_rand_score(truth, model.labels_) > 0.999


def test_the_gpu_subdivides_as_the_cpu_does(gpu, monkeypatch):
    monkeypatch.setattr("gpuants.engine.kmeans.rounds._MIN_CLUSTERS_TO_SUBDIVIDE", 0)
    monkeypatch.setattr("gpuants.engine.kmeans.rounds._MIN_VALUES_TO_SUBDIVIDE", 0)
    X = np.random.default_rng(0).normal(size=(90, 3)).astype(np.float32)
    on_gpu, on_cpu = (ant_kmeans(6, max_iter=1, device=name).fit(X) for name in ("gpu", "cpu"))
    np.testing.assert_array_equal(on_gpu.labels_, on_cpu.labels_)
