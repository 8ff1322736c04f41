"""metric="great_circle", against scikit-learn's haversine formula, and routes with set ends."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from gpuants import MACOC, AntKMeans, AntKMedoids, AntTSP, simulate
from tests.memory import traced_memory

ON_GLOBE = {"metric": "great_circle", "random_state": 0}
AWKWARD = [[90, 0], [90, 77], [-90, 5], [0, 180], [0, -180], [0, 0], [10, 350], [-10, 170.001]]


def km(X, Y=None):
    return 6371.0088 * haversine_distances(np.radians(X), None if Y is None else np.radians(Y))


def anywhere(n, seed=0):
    return np.random.default_rng(seed).uniform([-90, -180], [90, 180], (n, 2))


def three_regions(n=30):
    """Astride the date line, round the north pole, and near Quito."""
    rng = np.random.default_rng(0)
    fiji = rng.normal([-17, 180], 2, (n, 2))
    fiji[:, 1] = (fiji[:, 1] + 180) % 360 - 180
    arctic = rng.uniform([86, -180], [90, 180], (n, 2))
    return np.vstack([fiji, arctic, rng.normal([0, -78], 2, (n, 2))]), np.repeat(range(3), n)


@pytest.mark.parametrize("method", [AntKMedoids, MACOC])
def test_medoids_hold_across_the_date_line_and_at_the_pole(device, method):
    X, regions = three_regions()
    model = method(3, max_iter=8, device=device.name, **ON_GLOBE).fit(X)
    assert adjusted_rand_score(regions, model.labels_) == 1
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert model.cost_ == pytest.approx(km(X, model.cluster_centers_).min(axis=1).sum(), rel=1e-9)
    new = anywhere(50)
    np.testing.assert_array_equal(model.predict(new), km(new, model.cluster_centers_).argmin(1))


def test_distances_are_right_from_a_metre_to_the_antipodes():
    X = np.vstack([AWKWARD[1:4], anywhere(5)])
    model = AntKMedoids(len(X), **ON_GLOBE).fit(X)
    new = np.vstack([AWKWARD, anywhere(500, 1), X * [0.9999999, 1]])
    expected = km(new, model.cluster_centers_)
    errors = np.abs(model.transform(new) - expected)
    assert errors[expected < 19_000].max() < 1e-9
    assert errors.max() < 1e-3  # At the antipodes, both formulas lose half their digits.


@pytest.mark.parametrize("span", [1, 1e-5])
def test_weighted_medoids_are_optimal_on_the_globe_and_in_a_town(span):
    X, weights = span * anywhere(25), np.random.default_rng(1).uniform(1, 100, 25)
    apart = km(X)
    best = min(
        weights @ apart[:, each].min(axis=1) for each in itertools.combinations(range(25), 3)
    )
    model = AntKMedoids(3, **ON_GLOBE).fit(X, sample_weight=weights)
    assert model.cost_ == pytest.approx(best, rel=1e-8)


def squared_chords(X, centres):
    return (2 * 6371.0088 * np.sin(km(X, centres) / (2 * 6371.0088))) ** 2


def test_means_hold_across_the_date_line_and_at_the_pole(device):
    (X, regions), weights = three_regions(), np.arange(1, 91)
    model = AntKMeans(3, max_iter=3, record_every=1, device=device.name, **ON_GLOBE)
    model.fit(X, sample_weight=weights)
    assert adjusted_rand_score(regions, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.transform(X), km(X, model.cluster_centers_))
    cost = weights @ squared_chords(X, model.cluster_centers_).min(axis=1)
    assert model.cost_ == pytest.approx(cost) == -model.score(X, sample_weight=weights)
    assert model.history_[-1] == pytest.approx(cost, rel=1e-4) == model.trace_["cost"][-1]
    for step in ([1e-3, 0], [-1e-3, 0], [0, 0.1], [0, -0.1]):
        assert weights @ squared_chords(X, model.cluster_centers_ + step).min(axis=1) > cost


def test_means_take_and_show_centres_and_costs_in_the_users_terms():
    X, regions = three_regions()
    model = AntKMeans(3, init=X[[0, 30, 60]], target_cost=1e8, **ON_GLOBE)
    for state in simulate(model, X):
        cost = squared_chords(X, state.centres).min(axis=1).sum()
        assert state.cost == pytest.approx(cost, rel=1e-4)
    np.testing.assert_array_equal(model.labels_, regions)
    assert model.n_iter_ == 1


@pytest.mark.parametrize(("method", "cost_of"), [(AntKMedoids, km), (AntKMeans, squared_chords)])
def test_sizes_can_be_bounded_on_the_globe(method, cost_of):
    X = three_regions()[0]
    model = method(2, balance=0, max_iter=3, **ON_GLOBE).fit(X)
    assert np.bincount(model.labels_).tolist() == [45, 45]
    costs = cost_of(X, model.cluster_centers_)
    assert model.cost_ == pytest.approx(costs[np.arange(90), model.labels_].sum())
    best = costs[:, 0].sum() + np.sort(costs[:, 1] - costs[:, 0])[:45].sum()
    assert model.cost_ == pytest.approx(best)


def test_means_tell_streets_apart():
    streets = np.repeat([[51.5, 0], [51.5, 3e-4], [51.5002, 0]], 20, axis=0)  # About 20 m apart.
    X = streets + np.random.default_rng(0).normal(0, 1e-5, streets.shape)
    model = AntKMeans(3, max_iter=200, **ON_GLOBE).fit(X)
    assert model.n_iter_ < 200  # Rounding must not pass for progress.
    assert adjusted_rand_score(np.repeat(range(3), 20), model.labels_) == 1
    assert model.cost_ == pytest.approx(squared_chords(X, model.cluster_centers_).min(axis=1).sum())


@pytest.mark.parametrize("method", [AntKMedoids, AntKMeans])
def test_the_number_of_regions_is_found_beside_a_stray_place(method):
    X = np.vstack([three_regions(100)[0] / 50, [-60, 100]])
    X[:100, 1] = X[:100, 1] % (360 / 50)  # In one piece.
    X[100:200, 1] /= 50
    model = method("auto", **ON_GLOBE).fit(X)
    assert (model.n_clusters_, model.outliers_.tolist()) == (4, [300])
    np.testing.assert_allclose(model.cluster_centers_[model.labels_[-1]], [-60, 100])
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    "model", [AntKMedoids(3, max_sites=300), MACOC(3, max_iter=2), AntTSP(max_iter=1, n_ants=1)]
)
def test_many_places_need_no_matrix(model):
    X = anywhere(16_000)
    model.set_params(**ON_GLOBE).fit(X[:1100])
    with traced_memory() as memory:
        model.fit(X)
    assert memory.peak < len(X) ** 2 / 4


@pytest.mark.parametrize("model", [AntKMedoids(2), AntKMeans(2), MACOC(2), AntTSP()])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[30, -97], [-122, 48], [0, 0]], "row 1 has the latitude -122"),
        ([[30, 500], [1, 48], [0, 0]], "row 0 has the longitude 500"),
        (np.eye(3), "has 3 columns"),
        (pd.DataFrame({"lon": [2, 13, 12], "lat": [49, 52, 42]}), "'lon' comes first"),
    ],
)
def test_what_is_not_latitude_and_longitude_is_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**ON_GLOBE).fit(X)


def shortest(distances, start, closed):
    tours = np.array(list(itertools.permutations(range(len(distances)))))
    tours = tours if start is None else tours[tours[:, 0] == start]
    edges = distances[tours, np.roll(tours, -1, axis=1)]
    return (edges if closed else edges[:, :-1]).sum(axis=1).min()


def assert_sound(model, distances):
    tour = model.tour_
    assert sorted(tour) == list(range(len(distances)))
    assert model.start in (None, tour[0])
    edges = distances[tour, np.roll(tour, -1)][: None if model.closed else -1]
    np.testing.assert_allclose(model.edge_lengths_, edges, rtol=1e-10, atol=1e-9)
    assert model.length_ == pytest.approx(edges.sum())
    assert model.pheromone_.shape == distances.shape
    model.pheromone_.check_format()


@pytest.mark.parametrize("max_in_a_table", [0, 1000])
def test_a_tour_of_awkward_places_is_the_shortest(device, monkeypatch, max_in_a_table):
    monkeypatch.setattr("gpuants.engine.tours.problem._MAX_UNIQUE_IN_CACHE", max_in_a_table)
    model = AntTSP(max_iter=3, device=device.name, **ON_GLOBE).fit(AWKWARD)
    assert_sound(model, km(AWKWARD))
    assert model.length_ == pytest.approx(shortest(km(AWKWARD), None, closed=True))


@pytest.mark.parametrize("variant", ["max_min", "acs", "ant_system"])
@pytest.mark.parametrize(("start", "closed"), [(-1, True), (-1, False), (None, False)])
@pytest.mark.parametrize("n_cities", [1, 2, 3, 4, 8])
def test_routes_with_any_ends_are_the_shortest(variant, start, closed, n_cities):
    X, start = anywhere(n_cities, seed=n_cities), start and n_cities - 1
    model = AntTSP(variant, start=start, closed=closed, n_ants=40, max_iter=60, **ON_GLOBE).fit(X)
    assert_sound(model, km(X))
    assert model.length_ == model.history_[-1] == pytest.approx(shortest(km(X), start, closed))


@pytest.mark.parametrize("closed", [True, False])
def test_a_start_among_equal_rows_comes_first(device, closed):
    X = np.tile(anywhere(4), (2, 1))
    model = AntTSP(start=6, closed=closed, max_iter=3, device=device.name, **ON_GLOBE).fit(X)
    assert_sound(model, km(X))
    assert model.length_ == model.history_[-1] == pytest.approx(shortest(km(X), 6, closed))


@pytest.mark.parametrize("start", [None, 17])
def test_an_open_route_through_a_lattice_has_only_unit_steps(start):
    X = np.random.default_rng(0).permutation(list(itertools.product(range(12), repeat=2)))
    model = AntTSP(start=start, closed=False, target_cost=143, random_state=0).fit(X)
    assert model.length_ == 143
    assert model.n_iter_ < 1000


def test_blind_ants_still_leave_from_the_start():
    X = anywhere(30)
    blind = {"local_search": False, "beta": 0, "n_ants": 1, "max_iter": 2}
    for seed in range(5):
        model = AntTSP("ant_system", start=5, closed=False, random_state=seed, **blind).fit(X)
        assert_sound(model, cdist(X, X))


def test_an_open_route_can_be_stepped():
    X = anywhere(30)
    for state in simulate(AntTSP(start=4, closed=False, max_iter=3, **ON_GLOBE), X):
        assert state.tour[0] == 4
        assert state.cost == pytest.approx(km(X)[state.tour[:-1], state.tour[1:]].sum())
        assert state.pheromone.shape == (30, 30)


def test_a_start_outside_the_data_and_impossible_minutes_are_refused():
    with pytest.raises(ValueError, match="start=5 is no row"):
        AntTSP(start=5).fit(anywhere(5))
    with pytest.raises(ValueError, match=r"great_circle.*X\[1, 1\] is -96.8"):
        AntTSP(metric="geo").fit([[30.27, -97.59], [32.45, -96.8], [29.0, -95.37]])
