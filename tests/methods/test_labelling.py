"""ACOC, MACOC and Shelokar as users meet them."""

import pickle
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuants import ACOC, MACOC, Shelokar, fit_many, simulate
from gpuants.data import bundled
from gpuants.methods.shelokar import PRESETS
from gpuants.ops.costs.objectives import OBJECTIVES
from gpuants.resources import resource_folder
from tests.memory import traced_memory
from tests.references import reference_cost

METHODS = {
    "shared": ACOC,
    "per_ant": partial(ACOC, update="per_ant"),
    "online": partial(ACOC, update="online"),
    "macoc": MACOC,
    "shelokar": Shelokar,
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
BLOBS, TRUTH = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


def assert_consistent(model, X):
    assert sorted(set(model.labels_)) == list(range(model.n_clusters))
    medoids = getattr(model, "medoid_indices_", None)
    expected = reference_cost(X, model.labels_, model.objective, model.p or 2, medoids)
    assert model.cost_ == pytest.approx(expected, rel=1e-8, abs=0)
    assert len(model.history_) == model.n_iter_
    assert (model.history_[1:] <= model.history_[:-1]).all()
    if isinstance(model, MACOC) or model.history_[-1] == np.inf:  # The labels changed afterwards.
        assert model.history_[-1] >= model.cost_
    else:
        assert model.history_[-1] == model.cost_
    assert np.isfinite(model.pheromone_).all()
    assert np.isfinite(model.cluster_centers_).all()


@parametrize_with_checks(
    [method(max_iter=60, device="cpu") for name, method in METHODS.items() if name != "shelokar"]
    + [Shelokar(max_iter=300, n_ants=30, device="cpu")],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "each copy of a row has its own draws"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", [ACOC, Shelokar])
@pytest.mark.parametrize(
    ("load", "k", "best"),
    [
        (lambda: load_iris().data, 3, 97.10),
        (lambda: load_wine().data, 3, 16530.53),
        (lambda: bundled.three_colour().X, 4, 21396.49),
    ],
    ids=["iris", "wine", "three_colour"],
)
def test_defaults_reach_the_published_costs(method, load, k, best):
    models = fit_many([method(k, random_state=seed) for seed in range(10)], load())
    assert min(model.cost_ for model in models) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("name", ["zhou_basic", "zhou_improved"])
def test_zhous_presets_do_poorly(name):
    models = [Shelokar.preset(name, n_clusters=4, random_state=seed) for seed in range(5)]
    costs = [model.cost_ for model in fit_many(models, bundled.three_colour().X)]
    assert 28_000 < min(costs) <= max(costs) < 63_409


@pytest.mark.parametrize("name", PRESETS)
def test_zhous_presets_equal_their_configs(name):
    yaml = pytest.importorskip("yaml")
    config = yaml.safe_load((resource_folder("conf") / f"method/{name}.yaml").read_text())
    assert config == {"estimator": "gpuants.Shelokar"} | PRESETS[name]


@every_method
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("p", [1, 2, 200, np.inf])
def test_every_objective_and_order_gives_an_exact_cost(method, objective, p):
    model = method(objective=objective, metric="minkowski", p=p, n_elite=3, max_iter=30)
    assert_consistent(model.set_params(random_state=0, device="cpu").fit(BLOBS), BLOBS)
    assert model.cost_ < model.history_[0]


@every_method
def test_a_seed_gives_the_same_bits_alone_and_in_any_batch(method, device, reverse_threads):
    shared = {"n_ants": 3, "n_elite": 1, "max_iter": 4, "device": device.name, "random_state": 0}
    variations = [
        {},
        {"random_state": 1},
        {"n_clusters": 17, "alpha": 2, "q0": 0.5, "max_iter": 2, "initial_pheromone": 3},
        {"n_elite": 3, "evaporation": 0.9} | ({} if method is MACOC else {"mutation_rate": 0.2}),
    ]
    batch = fit_many([method(**shared | variation) for variation in variations], BLOBS)
    assert len({model.seconds_ for model in batch}) == 1  # One batch.
    assert batch[0].cost_ != batch[1].cost_
    reverse_threads()
    for model, variation in zip(batch, variations, strict=True):
        alone = method(**shared | variation).fit(BLOBS)
        assert_consistent(alone, BLOBS)
        assert alone.device_ == device.name
        for name in ("labels_", "cost_", "history_", "pheromone_", "cluster_centers_"):
            np.testing.assert_array_equal(getattr(model, name), getattr(alone, name))


@every_method
def test_the_devices_follow_the_same_path(method, gpu):
    settings = {"n_ants": 4, "max_iter": 5, "objective": "silhouette", "random_state": 3}
    on_cpu = method(device="cpu", **settings).fit(BLOBS)
    on_gpu = pickle.loads(pickle.dumps(method(**settings).fit(gpu.xp.asarray(BLOBS))))
    assert on_gpu.device_ == "gpu"
    np.testing.assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    np.testing.assert_allclose(on_gpu.history_, on_cpu.history_, rtol=1e-5)
    np.testing.assert_allclose(on_gpu.pheromone_, on_cpu.pheromone_, rtol=1e-5)


@every_method
def test_the_thread_count_changes_nothing(method, monkeypatch):
    X = make_blobs(20_000, 5, random_state=0)[0]
    models = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        models.append(method(n_ants=20, max_iter=3, random_state=0, device="cpu").fit(X))
    np.testing.assert_array_equal(models[0].pheromone_, models[1].pheromone_)
    np.testing.assert_array_equal(models[0].history_, models[1].history_)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


AWKWARD = {
    "constant column": np.c_[BLOBS, np.full(60, 7.0)],
    "shifted float32": (BLOBS + 10_000).astype(np.float32),
    "tiny": BLOBS * 1e-20,
    "huge": BLOBS * 1e20,
    "huge float32": (BLOBS * 1e20).astype(np.float32),
    "fortran": np.asfortranarray(BLOBS),
    "strided": np.repeat(BLOBS, 2, axis=1)[:, ::2],
    "read-only": read_only(BLOBS),
    "pandas": pd.DataFrame(BLOBS, columns=["x", "y"]),
    "ties": np.eye(3, dtype=int)[TRUTH],
}


@every_method
@pytest.mark.parametrize("X", AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_gives_the_true_clusters(method, X):
    model = method(random_state=0).fit(X)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    if model.cost_ > 1e-9 or model.cost_ / np.ptp(np.asarray(X)) > 1e-9:
        assert_consistent(model, X)


@every_method
def test_a_far_outlier_gets_its_own_cluster(method):
    X = np.r_[BLOBS, [[1e12, 1e12]]]
    model = method(4, random_state=0).fit(X)
    assert_consistent(model, X)
    assert (model.labels_ == model.labels_[-1]).sum() == 1
    assert adjusted_rand_score(TRUTH, model.labels_[:-1]) > 0.9


@every_method
@pytest.mark.parametrize(
    "settings",
    [
        {"n_clusters": 1},
        {"n_clusters": 60},
        {"alpha": 50, "beta": 50},
        {"evaporation": 0.99, "max_iter": 2000},
        {"evaporation": 1, "q0": 1},
        {"evaporation": 0, "deposit": "inverse", "objective": "wcss"},
    ],
    ids=str,
)
def test_extreme_settings_stay_finite(method, settings):
    model = method(n_ants=5, max_iter=50, random_state=0)
    model.set_params(**{name: value for name, value in settings.items() if hasattr(model, name)})
    X = BLOBS * 1e-20 if "deposit" in settings else BLOBS
    model.fit(X)
    if model.n_clusters == 60:
        assert len(set(model.labels_)) == 60
        assert model.cost_ == 0
    else:
        assert_consistent(model, X)


@pytest.mark.parametrize(("k", "shift"), [(2, 1e12), (6, 1e6)])
def test_far_apart_groups_are_clustered_where_float32_suffices(k, shift):
    models = fit_many(
        [ACOC(k, random_state=seed) for seed in range(9)], np.r_[BLOBS, BLOBS + shift]
    )
    truth = np.r_[TRUTH, TRUTH + 3] * k // 6
    assert adjusted_rand_score(truth, min(models, key=lambda model: model.cost_).labels_) == 1


@every_method
def test_more_than_255_clusters(method):
    X = np.random.default_rng(0).normal(size=(900, 2))
    assert_consistent(method(300, n_ants=3, max_iter=3, random_state=0).fit(X), X)


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (ACOC(61), BLOBS, "more than the data's rows"),
        (MACOC(4), AWKWARD["ties"], "3 distinct points"),
        (ACOC(2), np.ones((9, 2)), "1 distinct points"),
        (ACOC(), np.r_[BLOBS, [[np.nan, 0]]], "NaN in row 60, column 0"),
        (ACOC(6), np.r_[BLOBS, BLOBS + 1e8], "float32 cannot tell"),
        (ACOC(6), np.r_[BLOBS, BLOBS + 1e12], "float32 cannot tell"),
        (Shelokar(), np.r_[BLOBS, [[np.inf, 0]]], "infinity"),
        (ACOC(), np.r_[BLOBS, [[1e30, 0]]], "row 60, column 0 holds 1e"),
        (ACOC(), np.r_[BLOBS, [[1e18, 0]]], "row 60 lies"),
        (MACOC(), np.r_[BLOBS, [[9.97e36, 9.97e36]]], "marks a gap"),
        (ACOC(max_evaluations=9), BLOBS, "less than one iteration"),
        (ACOC(target_cost=-1), BLOBS, "below 0"),
        (ACOC(), BLOBS * 1e200, "too large"),
        (ACOC(1, objective="silhouette"), BLOBS, "at least 2"),
        (ACOC(60, objective="calinski_harabasz"), BLOBS, "fewer clusters than rows"),
        (ACOC(p=3), BLOBS, "needs metric='minkowski'"),
        (ACOC(metric="minkowski", p=0.5), BLOBS, "p must be .* got 0.5"),
        (ACOC(metric="precomputed"), BLOBS, "metric must be one of"),
        (ACOC(evaporation=1.5), BLOBS, "evaporation must be a number from 0 to 1, got 1.5"),
        (ACOC(alpha=np.nan), BLOBS, "alpha must be"),
        (ACOC(n_elite=11), BLOBS, "more than n_ants"),
        (ACOC(n_ants=2**31 - 1), BLOBS, "needs .* GiB"),
        (MACOC(metric="cosine"), np.r_[BLOBS, [[0, 0]]], "row 60 is all zeros"),
        (MACOC(metric="precomputed"), np.abs(BLOBS), "square"),
        (MACOC(metric="precomputed"), np.triu(cdist(BLOBS, BLOBS)), "symmetric"),
        (MACOC(metric="precomputed"), 1 + cdist(BLOBS, BLOBS), "diagonal"),
    ],
)
def test_bad_input_is_named(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_macoc_on_precomputed_distances_equals_macoc_on_coordinates(device, metric):
    settings = {"max_iter": 5, "n_ants": 4, "random_state": 0, "device": device.name}
    distances = cdist(BLOBS, BLOBS, metric)
    direct = MACOC(metric=metric, **settings).fit(BLOBS)
    tabled = MACOC(metric="precomputed", **settings).fit(distances)
    np.testing.assert_array_equal(tabled.medoid_indices_, direct.medoid_indices_)
    np.testing.assert_array_equal(tabled.predict(distances[:9]), direct.labels_[:9])
    nearest = distances[:, direct.medoid_indices_].min(axis=1).sum()
    assert direct.cost_ == pytest.approx(nearest) == tabled.cost_


def test_macocs_history_leaves_out_the_relabelling():
    X = load_iris().data
    relabelled, own = (MACOC(max_iter=9, relabel=r, random_state=0).fit(X) for r in (True, False))
    np.testing.assert_array_equal(relabelled.history_, own.history_)
    assert relabelled.cost_ < own.cost_ == own.history_[-1]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_macocs_labels_are_its_predictions_among_ties(metric):
    X = np.random.default_rng(0).integers(1, 12, (400, 2)) * 0.3
    models = [MACOC(5, metric=metric, max_iter=3, random_state=seed) for seed in range(5)]
    for model in fit_many(models, X):
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_a_budget_counts_ants_and_mutants_in_each_colony():
    models = [ACOC(max_evaluations=100, n_elite=2, mutation_rate=rate) for rate in (0, 0.1)]
    found = [(model.n_iter_, model.n_evaluations_) for model in fit_many(models, BLOBS)]
    assert found == [(10, 100), (8, 96)]


def test_macoc_needs_no_square_table():
    X = make_blobs(100_000, random_state=0)[0]
    MACOC(max_iter=1, device="cpu").fit(BLOBS)
    with traced_memory() as memory:
        MACOC(max_iter=20, device="cpu").fit(X)
    assert memory.peak < 300 * len(X)


def test_stopping_rules_and_snapshots():
    full = ACOC(max_iter=1500, record_every=20, random_state=0).fit(BLOBS)
    short = ACOC(max_iter=40, random_state=0).fit(BLOBS)
    assert [snapshot.iteration for snapshot in full.snapshots_] == list(range(20, 1501, 20))
    np.testing.assert_array_equal(full.snapshots_[1].state, short.labels_)
    reached = ACOC(target_cost=1.01 * full.cost_, random_state=0).fit(BLOBS)
    assert reached.n_iter_ == 1 + np.argmax(full.history_ <= 1.01 * full.cost_)
    started = time.perf_counter()
    assert_consistent(ACOC(max_iter=2**31 - 1, time_limit=0.05).fit(BLOBS), BLOBS)
    assert time.perf_counter() - started < 30


def test_only_the_first_online_ant_walks_once_the_time_is_up():
    def ant_labels(time_limit):
        model = ACOC(update="online", time_limit=time_limit, device="cpu", random_state=0)
        return next(simulate(model, BLOBS)).ant_labels

    whole = ant_labels(None)
    np.testing.assert_array_equal(ant_labels(1000), whole)
    assert (ant_labels(1e-9) == whole).all(axis=1).tolist() == [True] + [False] * 9


def test_a_break_keeps_the_fit_whatever_was_done_to_the_last_pheromone():
    model = ACOC(random_state=0)
    for state in simulate(model, BLOBS):
        state.pheromone[0] = np.nan
        break
    assert np.isfinite(model.pheromone_).all()


def test_rows_of_weight_zero_do_not_pull_the_centres():
    X = np.r_[BLOBS, BLOBS[:5] + 500]
    model = ACOC(random_state=0).fit(X, sample_weight=np.arange(65) < 60)
    assert model.cost_ == pytest.approx(reference_cost(BLOBS, TRUTH))


def test_a_batch_that_runs_out_of_memory_is_halved(monkeypatch):
    sizes, run = [], ACOC._search

    def fit_at_most_three(batch):
        sizes.append(len(batch))
        if len(batch) > 3:
            raise MemoryError
        return run(batch)

    monkeypatch.setattr(ACOC, "_search", staticmethod(fit_at_most_three))
    shares = []
    models = fit_many([ACOC(max_iter=5) for _ in range(7)], BLOBS, progress=shares.append)
    assert sizes == [7, 3, 3, 1]
    assert all(model.n_iter_ == 5 for model in models)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_weights_may_be_as_large_as_populations():
    X, weights = make_blobs(60, random_state=0)[0], np.arange(1.0, 61)
    small, large = (
        MACOC(3, max_iter=10, random_state=0).fit(X, sample_weight=weights * unit)
        for unit in (1, 2**30)
    )
    np.testing.assert_array_equal(small.labels_, large.labels_)
    assert large.cost_ == pytest.approx(2**30 * small.cost_)


def test_a_late_silhouette_of_many_rows_keeps_the_ants_own_cost(monkeypatch):
    exact = ACOC(objective="silhouette", max_iter=1, random_state=0).fit(BLOBS)
    monkeypatch.setattr("gpuants.engine.labelling.means._MAX_ROWS_TO_RESCORE", 10)
    late = ACOC(objective="silhouette", time_limit=1e-9, random_state=0).fit(BLOBS)
    assert late.cost_ != exact.cost_ == pytest.approx(late.cost_, rel=1e-5)
    np.testing.assert_array_equal(late.cluster_centers_, exact.cluster_centers_)
