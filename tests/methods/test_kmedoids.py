import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.utils.estimator_checks import check_estimator

from gpuants import AntKMedoids, fit_many
from gpuants.backend.workload import MIN_BLOCKS
from gpuants.engine.distances import rows as row_distances
from gpuants.engine.simulate import simulate
from tests.emulator import cupy_on_cpu

SCIPY_METRICS = {
    "euclidean": {},
    "manhattan": {"metric": "cityblock"},
    "chebyshev": {"metric": "chebyshev"},
    "minkowski": {"metric": "minkowski", "p": 3},
    "cosine": {"metric": "cosine"},
}


def model(k, **settings):
    return AntKMedoids(k, **{"device": "cpu", "random_state": 0} | settings)


def cloud(n, d=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def assert_consistent(fitted, table, weights=1.0):
    to_medoids = table[:, fitted.medoid_indices_]
    own = to_medoids[np.arange(len(table)), fitted.labels_]
    np.testing.assert_allclose(own, to_medoids.min(axis=1), rtol=1e-9, atol=0)
    assert fitted.cost_ == fitted.inertia_
    assert fitted.cost_ == fitted.history_[-1] or fitted.max_sites != "auto"
    assert fitted.cost_ == pytest.approx((weights * own).sum(), rel=1e-9, abs=0)
    assert len(np.unique(fitted.labels_)) == fitted.n_clusters
    assert (np.diff(fitted.history_) <= 0).all()


def assert_same(one, other):
    for name in ("medoid_indices_", "labels_", "cost_", "history_", "pheromone_"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)


@pytest.mark.parametrize("metric", [*SCIPY_METRICS, "precomputed"])
def test_finds_the_optimum_of_an_exhaustive_search(metric):
    X, weights = cloud(18), np.random.default_rng(1).uniform(0.1, 3, 18)
    table = cdist(X, X, **SCIPY_METRICS.get(metric, {}))
    np.fill_diagonal(table, 0)
    given = table if metric == "precomputed" else X
    fitted = model(4, metric=metric, p=3 if metric == "minkowski" else None)
    fitted.fit(given, sample_weight=weights)
    best = min(weights @ table[:, chosen].min(axis=1) for chosen in combinations(range(18), 4))
    assert fitted.cost_ == pytest.approx(best)
    assert_consistent(fitted, table, weights)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(given), fitted.labels_)
    to_medoids = table[:, fitted.medoid_indices_]
    np.testing.assert_allclose(fitted.transform(given[:9]), to_medoids[:9], atol=1e-14)
    assert fitted.score(given, sample_weight=weights) == pytest.approx(-best)
    assert fitted.score(given[:9]) == pytest.approx(-to_medoids[:9].min(axis=1).sum())


@pytest.mark.parametrize(("load", "optimum"), [(load_iris, 98.131), (load_wine, 16375.889)])
def test_known_optima(load, optimum):
    assert model(3).fit(load().data).cost_ == pytest.approx(optimum, abs=1e-3)


def test_beats_restarts_of_fasterpam():
    fasterpam = pytest.importorskip("kmedoids").fasterpam
    X = cloud(400, 2)
    table = cdist(X, X)
    theirs = min(fasterpam(table, 40, random_state=seed, n_cpu=1).loss for seed in range(10))
    assert model(40).fit(X).cost_ < theirs


@pytest.mark.parametrize("metric", ["euclidean", "path"])
@pytest.mark.parametrize("max_sites", [5000, 64])
def test_a_colony_is_the_same_alone_in_a_batch_and_on_one_thread(metric, max_sites, monkeypatch):
    X, weights = cloud(300), np.random.default_rng(2).integers(0, 3, (4, 300))
    batch = [
        model(k, random_state=seed, alpha=seed, metric=metric, max_sites=max_sites)
        for seed, k in enumerate([2, 20, 7, 40])
    ]
    fit_many(batch, X, weights)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for fitted, own in zip(batch, weights, strict=True):
        assert_same(fitted, clone(fitted).fit(X, sample_weight=own))
        assert own[fitted.medoid_indices_].all()


def test_seeds_and_pheromone_change_the_search():
    X = cloud(300)
    runs = [model(30, max_iter=4, **each) for each in ({}, {"random_state": 1}, {"alpha": 0})]
    assert len({fitted.pheromone_.tobytes() for fitted in fit_many(runs, X)}) == 3


@pytest.mark.parametrize("settings", [{}, {"max_sites": 32}, {"metric": "path"}])
def test_whole_fits_on_the_gpu(gpu, settings):
    X = make_blobs(60, centers=3, random_state=1)[0]
    batch = fit_many([model(k, device="gpu", n_ants=2, max_iter=2, **settings) for k in (2, 3)], X)
    assert_same(batch[0], clone(batch[0]).fit(X))
    for fitted in batch:
        assert fitted.device_ == "gpu"
        assert fitted.cost_ == pytest.approx(clone(fitted).set_params(device="cpu").fit(X).cost_)


def test_several_tiles_and_a_renumbered_table_on_the_gpu(gpu):
    X = cloud(270, 2)
    fitted = model(12, device="gpu", n_ants=1, max_iter=2).fit(X)
    assert_consistent(fitted, cdist(X, X))
    assert fitted.cost_ == pytest.approx(model(12, n_ants=1, max_iter=2).fit(X).cost_)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_sites_come_close_to_the_whole_table_and_keep_a_small_far_group(metric, monkeypatch):
    monkeypatch.setitem(row_distances._BLOCK_SIZE, "cpu", 2**13)
    X = np.vstack([make_blobs(1200, 4, centers=4, random_state=0)[0], cloud(2, 4) + 1000])
    table = cdist(X, X)
    given = table if metric == "precomputed" else X
    fitted = model(5, metric=metric, max_sites=40).fit(given)
    assert_consistent(fitted, table)
    assert fitted.cost_ == pytest.approx(model(5, metric=metric).fit(given).cost_, rel=1e-3)


def test_sites_are_only_for_rows_whose_table_is_a_burden(monkeypatch):
    monkeypatch.setattr("gpuants.engine.kmedoids.sites.MAX_ROWS_PER_TABLE", 200)
    monkeypatch.setattr("gpuants.engine.kmedoids.sites.USUAL_SITES", 40)
    for n, max_sites in ((200, 200), (201, 40)):
        assert_same(model(9).fit(cloud(n)), model(9, max_sites=max_sites).fit(cloud(n)))


def test_stopping_rules_and_snapshots():
    X = cloud(300)
    full = model(30, record_every=2).fit(X)
    assert full.history_[0] > full.cost_
    assert [taken.iteration for taken in full.snapshots_] == list(range(2, full.n_iter_ + 1, 2))
    np.testing.assert_array_equal(full.snapshots_[-1].state, full.labels_)
    assert model(30, target_cost=full.history_[0]).fit(X).n_iter_ == 1
    assert model(30, max_iter=2).fit(X).n_iter_ == 2
    assert model(30, tol=0.5, n_iter_no_change=3).fit(X).n_iter_ == 4
    assert model(30, time_limit=1e-9).fit(X).n_iter_ <= 2


AWKWARD = {
    "k of 1": (cloud(50), 1, {}),
    "a medoid on every row": (cloud(20), 20, {}),
    "k above 255": (cloud(320), 270, {"max_iter": 2}),
    "constant column": (np.c_[cloud(50), np.ones(50)], 4, {}),
    "ties": (np.round(cloud(200, 2)), 9, {}),
    "ties on sites": (np.round(cloud(200, 2)), 9, {"max_sites": 32}),
    "shifted float32": ((cloud(80) + 10_000).astype(np.float32), 4, {}),
    "tiny": (cloud(50) * 1e-20, 4, {}),
    "huge": (cloud(50) * 1e20, 4, {}),
    "strong pheromone": (cloud(50), 4, {"alpha": 1000}),
    "long evaporation": (cloud(20), 3, {"evaporation": 0.99, "n_iter_no_change": 2000}),
    "Fortran order": (np.asfortranarray(cloud(50)), 4, {}),
    "wide": (cloud(300, 4000), 4, {}),
    "strided": (cloud(100, 6)[::2, ::2], 4, {}),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_input(case):
    X, k, settings = AWKWARD[case]
    X.setflags(write=False)
    fitted = model(k, **settings).fit(X)
    assert_consistent(fitted, cdist(X, X))
    np.testing.assert_array_equal(fitted.predict(X), fitted.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "path"])
@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_do_not_matter(metric, factor):
    X = cloud(80)
    plain, scaled = model(5, metric=metric).fit(X), model(5, metric=metric).fit(X * factor)
    np.testing.assert_array_equal(scaled.medoid_indices_, plain.medoid_indices_)


@pytest.mark.parametrize("metric", ["euclidean", "path"])
def test_a_row_at_1e12_gets_its_own_cluster_and_leaves_the_rest_alone(metric):
    X = cloud(80)
    fitted = model(6, metric=metric).fit(np.vstack([X, [1e12, 0, 0]]))
    assert fitted.cost_ == pytest.approx(model(5, metric=metric).fit(X).cost_)


def test_minkowski_order_200_is_close_to_chebyshev():
    X = cloud(60) * 1000
    cost = model(4, metric="minkowski", p=200).fit(X).cost_
    assert cost == pytest.approx(model(4, metric="chebyshev").fit(X).cost_, rel=0.003)


@pytest.mark.parametrize(
    ("X", "settings", "weights", "message"),
    [
        (cloud(3), {}, None, "n_samples=3"),
        (np.tile(cloud(3), (9, 1)), {}, None, "3 distinct points"),
        (np.tile(cloud(3), (9, 1)), {"metric": "path"}, None, "3 distinct points"),
        (cloud(50), {}, np.arange(50) < 2, "2 distinct points with a sample_weight"),
        (cloud(50), {"max_sites": 32}, np.arange(50) < 2, "2 distinct points with a sample_weight"),
        (np.r_[cloud(9), [[np.nan] * 3]], {}, None, "NaN"),
        (cloud(9), {"metric": "precomputed"}, None, "square"),
        (cloud(9), {"metric": "path", "p": 3}, None, "p=3"),
        (cloud(9) * 1e100, {"metric": "path"}, None, "rescale"),
        (np.r_[cloud(9), [[1e37, 0, 0]]], {}, None, "row 9, column 0 holds 1e\\+37"),
        (np.r_[cloud(9), [[1e37] * 3] * 20], {}, None, "1e\\+37"),
        (cloud(9), {"max_evaluations": 3}, None, "less than one iteration"),
        (cloud(9), {"n_iter_no_change": 0}, None, "n_iter_no_change"),
    ],
)
def test_bad_input(X, settings, weights, message):
    with pytest.raises(ValueError, match=message):
        model(4, **settings).fit(X, sample_weight=weights)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("metric", ["euclidean", "path"])
def test_scikit_learn_checks(metric):
    on_paths = {"check_sample_weight_equivalence_on_dense_data": "a row of weight 0 carries paths"}
    check_estimator(
        AntKMedoids(3, metric=metric, device="cpu"),
        expected_failed_checks=on_paths if metric == "path" else None,
    )


def test_ants_that_agree_stop_early_unless_they_have_been_given_time():
    X = make_blobs(300, centers=6, cluster_std=0.1, random_state=0)[0]
    quick, patient = model(6).fit(X), model(6, time_limit=600).fit(X)
    assert (quick.n_iter_, patient.n_iter_) == (1, 4)
    assert quick.cost_ == patient.cost_
    assert model(6, n_ants=1).fit(X).n_iter_ == 4


@pytest.mark.parametrize("apart", [1e6, 1e8])
@pytest.mark.parametrize("settings", [{}, {"max_sites": 100}, {"metric": "path"}])
def test_groups_too_far_apart_for_float32_are_each_resolved(settings, apart):
    X = make_blobs(100, 12, centers=3, random_state=0)[0]
    both = model(6, **settings).fit(np.vstack([X, X + apart]))
    assert both.cost_ == pytest.approx(2 * model(3, **settings).fit(X).cost_, rel=1e-4)


def test_a_budget_counts_the_ants_tries():
    X, settings = cloud(100), {"n_ants": 3, "n_iter_no_change": 99}
    budgets = [model(9, max_evaluations=budget, **settings) for budget in (3, 20, 21)]
    found = [(each.n_iter_, each.n_evaluations_) for each in fit_many(budgets, X)]
    assert found == [(1, 3), (2, 12), (3, 21)]  # Nine clusters give an ant three tries.


@pytest.mark.parametrize("settings", [{}, {"max_sites": 64}])
def test_states_are_in_the_users_rows_and_units(settings):
    X, weights = 50 * cloud(300), np.random.default_rng(0).uniform(1, 9, 300)
    stepped, costs = model(9, **settings), []
    for state in simulate(stepped, X, sample_weight=weights):
        costs.append(state.cost)
        assert state.cost == pytest.approx(state.ant_costs.min())
        np.testing.assert_array_equal(state.labels, cdist(X, state.centres).argmin(axis=1))
        for labels, centres, cost in zip(
            state.ant_labels, state.ant_centres, state.ant_costs, strict=True
        ):
            distances = cdist(X, centres)
            np.testing.assert_array_equal(labels, distances.argmin(axis=1))
            assert state.pheromone[distances.argmin(axis=0)].all()
            rel = 0.5 if settings else 1e-6
            assert cost == pytest.approx(weights @ distances.min(axis=1), rel=rel)
    assert_same(stepped, clone(stepped).fit(X, sample_weight=weights))
    np.testing.assert_allclose(stepped.history_, costs, rtol=1e-6)


def test_the_history_on_sites_does_not_depend_on_when_the_search_ends():
    short, long = (model(20, max_sites=64, max_iter=n).fit(cloud(300)) for n in (1, 4))
    assert short.history_[0] == long.history_[0]


def test_ants_follow_a_changed_pheromone():
    X = cloud(300)

    def costs_after(pheromone, alpha):
        for state in simulate(model(30, alpha=alpha), X):
            if state.iteration == 2:
                np.testing.assert_allclose(state.pheromone, 0.7 * pheromone, atol=0.301)
                return state.ant_costs.tolist()
            state.pheromone = pheromone

    left, right = 1e6 * (X[:, 0] < 0), 1e6 * (X[:, 0] > 0)
    assert costs_after(left, alpha=1000) != costs_after(right, alpha=1000)
    assert costs_after(left, alpha=0) == costs_after(right, alpha=0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed", "path"])
def test_labels_and_cost_hold_with_a_chosen_k_and_outliers(metric):
    X = np.vstack([make_blobs(150, centers=3, random_state=1)[0], [[300, 0], [0, -400]]])
    table = cdist(X, X, **SCIPY_METRICS.get(metric, {}))
    given = table if metric == "precomputed" else X
    weights = np.random.default_rng(0).uniform(1, 2, len(X))
    fitted = model("auto", metric=metric, k_range=(2, 4)).fit(given, sample_weight=weights)
    assert fitted.outliers_.tolist() == [150, 151]
    np.testing.assert_array_equal(fitted.predict(given), fitted.labels_)
    assert fitted.inertia_ == fitted.cost_
    if metric != "path":
        best = weights @ table[:, fitted.medoid_indices_].min(axis=1)
        assert fitted.cost_ == pytest.approx(best, rel=1e-9)


def test_a_short_time_limit_lowers_the_sites_unless_they_are_given():
    limits = (None, 100, 0.5, 1e-3)
    for n, most in ((10_000, 10_000), (200_000, 5000)):
        none, long, short, least = (model(8, time_limit=each)._n_sites(n, 16) for each in limits)
        assert most == none == long > short >= least == 256
    assert model(8, time_limit=1e-3)._n_sites(900, 16) == 900
    assert model(8, time_limit=1e-3, max_sites=7000)._n_sites(10_000, 16) == 7000


def test_the_workload_counts_the_blocks_of_the_launch(gpu, request):
    if request.config.getoption("--real-gpu"):
        pytest.skip("only the emulator counts blocks")
    fitted = model(2, device="gpu", n_ants=2, max_iter=1).fit(cloud(140, 2))
    assert fitted._workload(140, 2).blocks == cupy_on_cpu.state.blocks["update_prices"] == 4
    assert min(model(8)._workload(n, 2).blocks for n in (5000, 10**6)) >= MIN_BLOCKS
