import itertools
import pickle

import numpy as np
import pytest
from scipy.sparse import SparseEfficiencyWarning
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from gpuants import AntTSP, fit_many
from gpuants.backend import parallel as cores
from gpuants.engine.simulate import simulate
from gpuants.engine.tours import problem as tsp_problem
from tests.methods.tours import VARIANTS, assert_same, assert_sound, fitted, scattered


def optimum(distances):
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, len(distances)))])
    return distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1).min()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_cities", range(1, 9))
def test_small_problems_are_solved_exactly(variant, n_cities):
    X = scattered(n_cities, seed=n_cities)
    model = fitted(X, variant, n_ants=30)
    assert_sound(model, cdist(X, X))
    assert model.length_ == pytest.approx(optimum(cdist(X, X)))


@pytest.mark.parametrize("seed", range(5))
def test_a_matrix_need_not_obey_the_triangle_inequality(seed):
    half = np.triu(np.random.default_rng(seed).choice([0, 1, 2, 7, 1e12], (8, 8)), 1)
    model = fitted(half + half.T + np.diag(np.full(8, np.inf)), metric="precomputed")
    assert_sound(model, half + half.T)
    assert model.length_ == optimum(half + half.T)


def test_the_size_of_a_forbidden_edge_does_not_matter():
    distances = cdist(scattered(100), scattered(100))
    small, huge = (
        fitted(np.where(distances > 250, fill, distances), metric="precomputed")
        for fill in (1e6, 1e18)
    )
    assert huge.length_ == pytest.approx(small.length_, rel=0.002)
    with pytest.raises(ValueError, match="lost in rounding"):
        fitted(np.where(distances > 250, 1e37, distances), metric="precomputed")


@pytest.mark.parametrize("variant", ["max_min", "acs"])
def test_a_lattice_is_solved_exactly(variant):
    X = np.random.default_rng(0).permutation(list(itertools.product(range(14), repeat=2)))
    model = fitted(X, variant, max_iter=2000, target_cost=196)
    assert model.length_ == 196
    assert (model.history_[:-1] > 196).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_pheromone_earns_its_place(variant):
    X = scattered(60)
    with_trails, without = (
        fitted(X, variant, local_search=False, max_iter=200, alpha=alpha) for alpha in (1, 0)
    )
    assert with_trails.length_ < 0.99 * without.length_


@pytest.mark.parametrize(
    ("metric", "n_columns", "name"),
    [("euclidean", 1, None), ("euclidean", 5, None), ("manhattan", 2, "cityblock")],
)
def test_other_spaces(metric, n_columns, name):
    X = scattered(30, n_columns)
    assert_sound(fitted(X, metric=metric), cdist(X, X, name or metric))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_renumbering_a_large_matrix_does_not_show(monkeypatch, variant, metric):
    monkeypatch.setattr(tsp_problem, "_MAX_UNIQUE_IN_CACHE", 10)
    X = scattered(30, 3)
    distances = cdist(X, X)
    model = fitted(
        distances if metric == "precomputed" else X, variant, metric=metric, max_iter=200
    )
    assert_sound(model, distances)
    np.testing.assert_array_equal(distances, cdist(X, X))
    trails = model.pheromone_.toarray()
    assert not trails.diagonal().any()
    assert np.median(trails[model.tour_, np.roll(model.tour_, 1)]) > 0.5 * trails.max()


def test_geo_is_the_great_circle_in_degrees_and_minutes():
    X = np.array([[52.31, 13.24], [-33.52, 151.12], [40.43, -74.0], [-22.54, -43.12]])
    latitude, longitude = np.radians(np.trunc(X) + (X - np.trunc(X)) * 100 / 60).T
    ring = np.cos(latitude)
    points = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    distances = np.ceil(6378.388 * 2 * np.arcsin(cdist(points, points) / 2))
    assert_sound(fitted(X, metric="geo"), distances)


@pytest.mark.parametrize("variant", VARIANTS)
def test_cities_at_one_place_change_nothing(variant):
    X = scattered(20)
    crowded = np.tile(X, (30, 1))
    model = fitted(crowded, variant)
    assert_sound(model, cdist(crowded, crowded))
    assert model.length_ == fitted(X, variant).length_
    assert fitted(np.ones((9, 2)), variant).length_ == 0
    assert fitted(np.zeros((9, 9)), variant, metric="precomputed").length_ == 0


def test_a_matrix_with_crowded_places():
    X = scattered(8)
    crowded = np.tile(X, (25, 1))
    model = fitted(cdist(crowded, crowded), metric="precomputed")
    assert model.length_ == pytest.approx(optimum(cdist(X, X)))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_units_do_not_matter(variant, unit):
    X = scattered(30)
    assert fitted(X * unit, variant).length_ == fitted(X, variant).length_ * unit


@pytest.mark.parametrize("variant", VARIANTS)
def test_extreme_settings_still_give_tours(variant):
    X = scattered(40)
    grid = itertools.product([0, 1000], [0, 1000], [1e-6, 1])
    models = [
        AntTSP(variant, alpha=a, beta=b, evaporation=e, local_evaporation=e, max_iter=5)
        for a, b, e in grid
    ]
    for model in fit_many([model.set_params(device="cpu") for model in models], X):
        assert_sound(model, cdist(X, X))
        assert np.isfinite(model.pheromone_.data).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_seed_gives_the_same_bits_in_any_batch_and_on_any_threads(variant, monkeypatch):
    X = scattered(50)
    models = [
        AntTSP(variant, beta=seed, max_iter=9 + seed, random_state=seed, device="cpu")
        for seed in range(4)
    ]
    alone = [clone(model).fit(X) for model in models]
    monkeypatch.setattr(cores, "core_count", lambda: 3)
    monkeypatch.setattr(cores, "_MIN_NANOSECONDS_PER_THREAD", 1)
    for one, other in zip(alone, fit_many(models, X), strict=True):
        assert_same(one, other)
    assert [model.n_iter_ for model in models] == [9, 10, 11, 12]


@pytest.mark.parametrize(
    ("variant", "metric", "n_cities", "settings"),
    [
        ("ant_system", "euc_2d", 67, {"n_ants": 3}),
        ("ant_system", "euc_2d", 6, {"n_ants": 35}),
        ("max_min", "euc_2d", 41, {"n_ants": 3, "n_candidates": 6}),
        ("max_min", "euc_2d", 5, {"n_ants": 1, "max_iter": 255}),
        ("acs", "precomputed", 34, {"n_ants": 3, "n_candidates": 6, "alpha": 2}),
        ("acs", "precomputed", 9, {"n_ants": 18, "local_search": False}),
    ],
)
def test_the_gpu_takes_the_same_steps(gpu, reverse_threads, variant, metric, n_cities, settings):
    X = scattered(n_cities)
    X = cdist(X, X).round() if metric == "precomputed" else X

    def run(device):
        model = AntTSP(variant, metric=metric, device=device, **{"max_iter": 3} | settings)
        early = clone(model).set_params(random_state=1, max_iter=1, beta=3)
        return fit_many([early, model.set_params(random_state=0)], X)

    on_gpu = run("gpu")
    for found, wanted in zip(on_gpu, run("cpu"), strict=True):
        assert found.device_ == "gpu"
        np.testing.assert_array_equal(found.tour_, wanted.tour_)
        np.testing.assert_array_equal(found.history_, wanted.history_)
        np.testing.assert_allclose(found.pheromone_.data, wanted.pheromone_.data, rtol=1e-4)
    if "max_iter" not in settings:
        reverse_threads()
        assert_same(on_gpu[1], run("gpu")[1])


@pytest.mark.parametrize("variant", VARIANTS)
def test_states_are_in_the_users_rows_and_end_as_the_fit(variant, monkeypatch):
    monkeypatch.setattr(tsp_problem, "_MAX_UNIQUE_IN_CACHE", 10)
    X = np.tile(scattered(20, 3), (2, 1))
    model, distances = fitted(X, variant, max_iter=5, n_ants=4), cdist(X, X)
    stepped = clone(model)
    for state in simulate(stepped, X):
        tours = np.vstack([state.tour, state.ant_tours])
        assert (np.sort(tours) == np.arange(40)).all()
        lengths = distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1)
        np.testing.assert_allclose(lengths, [state.cost, *state.ant_costs])
        assert (state.evaluations, state.pheromone.shape) == (4 * state.iteration, (40, 40))
    assert_same(stepped, model)


@pytest.mark.parametrize("variant", VARIANTS)
def test_ants_follow_a_trail_that_the_user_lays(device, variant):
    X, wanted = scattered(9), np.random.default_rng(0).permutation(9)
    laid = np.zeros((9, 9))
    laid[wanted, np.roll(wanted, 1)] = 1e6
    settings = {"metric": "euc_2d", "n_ants": 3, "local_search": False, "device": device.name}
    states = simulate(AntTSP(variant, random_state=0, **settings), X)
    next(states).pheromone = laid
    tours = next(states).ant_tours
    assert laid[tours, np.roll(tours, -1, axis=1)].all()
    states.close()


def test_pheromone_changes_in_place_but_only_on_its_edges():
    X = scattered(30)
    states = simulate(AntTSP("ant_system", evaporation=0.25, device="cpu", random_state=0), X)
    state = next(states)
    state.pheromone *= 1e9
    before = state.pheromone.data.copy()
    state = next(states)
    np.testing.assert_allclose(state.pheromone.data, 0.75 * before, rtol=1e-6)
    with pytest.raises(ValueError, match="must have shape"):
        state.pheromone = np.ones(30)
    state.pheromone = 2.0
    assert (state.pheromone.data == 2).all()
    with pytest.warns(SparseEfficiencyWarning):
        state.pheromone[0, 0] = 1
    with pytest.raises(ValueError, match="new edge"):
        next(states)


def test_three_cities_give_one_state():
    costs = [state.cost for state in simulate(AntTSP(), [[0, 0], [3, 0], [0, 4]])]
    assert costs == [12]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_scikit_learns_estimator_checks(metric):
    check_estimator(AntTSP(metric=metric, max_iter=2, device="cpu"))


def test_snapshots_match_the_history_and_models_pickle():
    X = scattered(40)
    model = pickle.loads(pickle.dumps(fitted(X, "ant_system", max_iter=12, record_every=5)))
    assert [snapshot.iteration for snapshot in model.snapshots_] == [5, 10]
    assert model.trace_["evaluations"].tolist() == [200, 400]
    assert 1 > model.trace_["entropy"][0] > model.trace_["entropy"][1] > 0
    for iteration, _, tour in model.snapshots_:
        length = cdist(X, X)[tour, np.roll(tour, 1)].sum()
        assert length == pytest.approx(model.history_[iteration - 1])


def test_a_matrix_is_left_untouched_and_may_differ_by_rounding():
    X = cdist(scattered(200), scattered(200)) + np.eye(200)
    X[150, 3] *= 1 + 1e-12
    X[5, 6] = X[6, 5] = -1e-12
    given = X.copy()
    assert fitted(X, metric="precomputed", max_iter=1).edge_lengths_.min() >= 0
    np.testing.assert_array_equal(X, given)


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([[0, 0], [1, np.nan]], {}, "NaN in row 1, column 1"),
        ([[0, 0], [1, 1], [2, 1e37]], {}, "row 2, column 1 holds 1e.37"),
        (np.ma.masked_equal(1 - np.eye(2), 1), {"metric": "precomputed"}, "masked value"),
        ([[0, 0], [0, 1], [1, 0], [2, 2]], {"max_evaluations": 24}, "less than one iteration"),
        ([[0, 0], [1e-200, 0]], {}, "span only 1e-200"),
        (np.empty((0, 2)), {}, "0 sample"),
        (1 - np.eye(5), {}, "use metric='precomputed'"),
        (np.ones((4, 3)), {"metric": "att"}, "needs 2 columns, got 3"),
        (np.ones((4, 3)), {"metric": "precomputed"}, r"square matrix, got shape \(4, 3\)"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, r"symmetric, but X\[0, 1\] is 1.0"),
        ([[0, -1], [-1, 0]], {"metric": "precomputed"}, "Negative"),
        ([[0, np.inf], [np.inf, 0]], {"metric": "precomputed"}, "infinity in row 0, column 1"),
        (np.zeros((50_001, 2)), {}, "at most 50,000 cities"),
        (scattered(5001), {"variant": "ant_system"}, "at most 5,000 cities"),
        ([[0, 0]], {"variant": "mmas"}, "variant must be one of"),
        ([[0, 0]], {"variant": "ant_system", "q0": 0.5}, "no greedy choice"),
        ([[0, 0]], {"n_candidates": 33}, "from 2 to 32, got 33"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(X, **settings)
