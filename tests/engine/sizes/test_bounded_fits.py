"""AntKMeans and AntKMedoids with bounds on the clusters' sizes."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs

from gpuants import ACOC, AntKMeans, AntKMedoids, fit_many, simulate
from tests.references import best_assignment

X = make_blobs([110, 50, 25, 15], random_state=0)[0]
DEMAND = np.random.default_rng(0).lognormal(0, 1, len(X))
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(X))
BOTH = pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])


def make(method, k=5, sites="auto", **settings):
    size = {"max_samples" if method is AntKMeans else "max_sites": sites}
    return method(k, **{"random_state": 0, "device": "cpu"} | size | settings)


def costs_of(model, rows=X, weights=1.0):
    """(rows, clusters). A medoid may only be in its own cluster."""
    metric = "sqeuclidean" if isinstance(model, AntKMeans) else "euclidean"
    costs = cdist(rows, model.cluster_centers_, metric) * np.reshape(weights, (-1, 1))
    if isinstance(model, AntKMedoids):
        costs[model.medoid_indices_] = np.where(np.eye(model.n_clusters), 0, np.inf)
    return costs


def own_cost(model, rows=X, weights=1.0):
    return costs_of(model, rows, weights)[np.arange(len(rows)), model.labels_].sum()


@BOTH
@pytest.mark.parametrize("sites", ["auto", 40])
@pytest.mark.parametrize(
    ("settings", "lower", "upper", "weights"),
    [
        ({"balance": 0}, 40, 40, None),
        ({"balance": 0.1}, 36, 44, WEIGHTS),
        ({"min_size": 30.5}, 31, 200, None),
        ({"max_size": 45, "balance": 0.5}, 20, 45, None),
    ],
)
def test_rows_get_the_best_assignment_to_the_final_centres(
    method, sites, settings, lower, upper, weights
):
    model = make(method, sites=sites, **settings).fit(X, sample_weight=weights)
    weights = 1.0 if weights is None else weights
    assert model.sizes_.tolist() == np.bincount(model.labels_).tolist()
    assert lower <= model.sizes_.min() and model.sizes_.max() <= upper
    assert model.cost_ == model.inertia_ == pytest.approx(own_cost(model, X, weights))
    best = best_assignment(costs_of(model, X, weights), np.ones(len(X)), lower, upper)
    assert model.cost_ == pytest.approx(best, rel=1e-6)
    assert (model.predict(X) == cdist(X, model.cluster_centers_).argmin(axis=1)).all()


@BOTH
@pytest.mark.parametrize("sites", ["auto", 60])
def test_demands_stay_within_the_bounds_on_both_devices(device, method, sites):
    demand = DEMAND * (np.arange(len(X)) % 7 > 0)
    model = make(method, sites=sites, balance=0.05, max_iter=3, n_ants=1, device=device.name)
    model.fit(X, sample_weight=WEIGHTS, demand=demand)
    loads, mean = np.bincount(model.labels_, demand), demand.sum() / 5
    assert model.device_ == device.name
    assert model.sizes_ == pytest.approx(loads) and np.abs(loads / mean - 1).max() <= 0.05
    assert model.cost_ == pytest.approx(own_cost(model, X, WEIGHTS))
    relaxed = best_assignment(costs_of(model, X, WEIGHTS), demand, 0.95 * mean, 1.05 * mean)
    assert relaxed * (1 - 1e-6) <= model.cost_ < 1.05 * relaxed


def test_capacitated_medoids_are_those_of_an_exhaustive_search():
    rng = np.random.default_rng(3)
    points, demand = rng.random((11, 2)), rng.integers(1, 10, 11)
    table, capacity = cdist(points, points), demand.sum() // 3 + 1
    labelings = np.indices([3] * 8).reshape(8, -1).T
    least = np.inf
    for medoids in map(np.array, combinations(range(11), 3)):
        others = np.setdiff1d(range(11), medoids)
        loads = (labelings[:, None] == np.arange(3)[:, None]) @ demand[others] + demand[medoids]
        allowed = labelings[loads.max(axis=1) <= capacity]
        least = table[others, medoids[allowed]].sum(axis=1).min(initial=least)
    model = make(AntKMedoids, 3, metric="precomputed", max_size=capacity).fit(table, demand=demand)
    assert model.cost_ == pytest.approx(least)


def test_wide_rows_get_the_clusters_of_the_same_rows_without_blank_columns():
    narrow, wide = (make(AntKMeans, balance=0).fit(np.pad(X, [(0, 0), (0, n)])) for n in (0, 30))
    assert wide.inertia_ == pytest.approx(narrow.inertia_, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_balance_0_also_evens_out_the_loads_of_remote_clusters(seed):
    generator = np.random.default_rng(seed)
    rows, _ = make_blobs([1500, 900, 90, 60, 50], center_box=(-300, 300), random_state=seed)
    demand = generator.lognormal(size=len(rows))
    model = AntKMeans(16, balance=0, max_iter=1, random_state=seed).fit(rows, demand=demand)
    assert np.ptp(model.sizes_) < demand.max()  # Even dealing rows out greedily does as well.


def test_equal_clusters_on_a_line_are_its_consecutive_runs():
    line = np.sort(np.random.default_rng(0).exponential(size=120))
    model = make(AntKMeans, 12, balance=0).fit(line[:, None])
    assert model.cost_ == pytest.approx(10 * line.reshape(12, 10).var(axis=1).sum())


@BOTH
def test_balance_0_is_as_equal_as_the_demands_allow(method):
    assert sorted(make(method, 7, balance=0).fit(X).sizes_) == [28] * 3 + [29] * 4
    equal = make(method, balance=0).fit(X, demand=np.full(len(X), 0.1))
    assert np.bincount(equal.labels_).tolist() == [40] * 5 and equal.sizes_ == pytest.approx(4)
    assert np.ptp(make(method, balance=0).fit(X, demand=DEMAND).sizes_) < 0.1 * np.median(DEMAND)
    giant = np.r_[400, np.ones(len(X) - 1)]
    sizes = make(method, balance=0).fit(X, demand=giant).sizes_
    assert (sizes.min(), sizes.max()) == (199 // 4, 400)


@pytest.mark.parametrize("sites", ["auto", 100])
def test_copies_of_a_few_points_are_shared_out(sites):
    rows = np.array([[0.0], [1.0], [5.0]]).repeat([700, 100, 200], axis=0)
    model = make(AntKMeans, 10, sites, balance=0).fit(rows)
    assert model.sizes_.tolist() == [100] * 10
    assert model.cost_ == pytest.approx(0, abs=1e-9 if sites == "auto" else 30)


@BOTH
@pytest.mark.parametrize("k", [1, 12])
def test_one_cluster_and_one_row_a_cluster(method, k):
    assert make(method, k, balance=0).fit(X[:12]).sizes_.tolist() == [12 // k] * k


@pytest.mark.parametrize("sites", ["auto", 60])
def test_a_row_without_weight_counts_toward_a_size_but_is_no_medoid(sites):
    weights = np.arange(len(X)) % 3 == 0
    model = make(AntKMedoids, sites=sites, balance=0).fit(X, sample_weight=weights)
    assert weights[model.medoid_indices_].all() and model.sizes_.tolist() == [40] * 5


@BOTH
def test_sparse_rows_under_the_cosine_metric(method):
    rows = np.abs(X) @ np.random.default_rng(0).random((2, 6))
    model = make(method, metric="cosine", balance=0, sites=60).fit(csr_array(rows))
    own = cdist(rows, model.cluster_centers_, "cosine")[np.arange(len(X)), model.labels_]
    assert model.cost_ == pytest.approx(own.sum()) and model.sizes_.tolist() == [40] * 5


@BOTH
@pytest.mark.parametrize(
    ("settings", "demand", "message"),
    [
        ({"max_size": 39}, None, "max_size=39 holds 5 x 39 = 195, less than the 200 rows"),
        ({"min_size": 41}, None, "min_size=41 needs 5 x 41 = 205, more than the 200 rows"),
        ({"min_size": 9, "max_size": 8}, None, "min_size=9 is more than max_size=8"),
        ({"max_size": 119}, np.full(200, 3), "5 x 117 = 585, less than the total demand of 600"),
        ({"balance": 0.1}, np.r_[np.ones(199), 301], "row 199 has a demand of 301, but bal.* 110"),
        ({"max_size": 15}, np.r_[[10] * 6, 1, [0] * 193], "no assignment was found .* to 15"),
        ({"min_size": 1}, np.r_[9, 9, [0] * 198], "needs 5 rows with a demand above 0, but 2"),
        ({"balance": -1}, None, "balance must be a number from 0"),
        ({"balance": 0, "n_clusters": "auto"}, None, "need a number for n_clusters"),
        ({"balance": 0, "n_clusters": 201}, None, "more than the data's rows"),
        ({"balance": 0}, np.ones(3), "one value for each of the 200 rows"),
        ({"balance": 0}, np.r_[1, np.nan, np.ones(198)], "row 1 has nan"),
        ({"balance": 0}, np.zeros(200), "at least one value above 0"),
    ],
)
def test_refusals_give_the_cause(method, settings, demand, message):
    model = make(method).set_params(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(X, demand=demand)
    assert not hasattr(model, "labels_")


def test_what_cannot_be_bounded_is_refused():
    with pytest.raises(ValueError, match="ACOC does not take demand"):
        fit_many([ACOC(3)], X, demand=DEMAND)
    with pytest.raises(ValueError, match="metric='path'"):
        AntKMedoids(3, metric="path", balance=0).fit(X)


def test_a_sweep_of_bounded_and_plain_fits_gives_each_its_own_result():
    models = [make(method, balance=b) for b in (None, 0.1) for method in (AntKMeans, AntKMedoids)]
    weights, shares = np.random.default_rng(0).random((4, len(X))), []
    fit_many(models, X, weights, shares.append, demand=DEMAND)
    assert shares == sorted(shares) and shares[-1] == 1
    for model, own in zip(models, weights, strict=True):
        alone = clone(model).fit(X, sample_weight=own, demand=DEMAND if model.balance else None)
        assert alone.cost_ == model.cost_ and (alone.labels_ == model.labels_).all()
        assert hasattr(pickle.loads(pickle.dumps(model)), "sizes_") == bool(model.balance)


@BOTH
@pytest.mark.parametrize("sites", ["auto", 80])
def test_stepping_gives_the_fit_and_a_break_keeps_the_bounds(method, sites):
    model = make(method, 12, sites, balance=0.1, max_iter=4, n_iter_no_change=9, record_every=2)
    fitted = clone(model).fit(X, demand=DEMAND)
    states = [(s.cost, s.labels, s.centres) for s in simulate(model, X, demand=DEMAND)]
    assert (model.labels_ == fitted.labels_).all() and model.cost_ == fitted.cost_
    assert [cost for cost, *_ in states] == pytest.approx(model.history_)
    assert (np.diff(model.history_) <= 0).all() and len(model.trace_) == 2
    assert states[-1][1].shape == (len(X),) and states[-1][2].shape == (12, 2)
    for state in simulate(model, X, demand=DEMAND):
        if state.iteration == 2:
            break
        state.pheromone = 1e9
    assert model.n_iter_ == 2 and model.pheromone_.max() > 1
    assert np.abs(model.sizes_ / model.sizes_.mean() - 1).max() <= 0.1


@BOTH
def test_limits_stop_it_within_the_bounds(method):
    usual = make(method, 10, balance=0).fit(X)
    assert make(method, 10, balance=0, max_evaluations=70).fit(X).n_evaluations_ == 64
    assert make(method, 10, balance=0, target_cost=2 * usual.cost_).fit(X).n_iter_ == 1
    hurried = make(method, 10, 50, balance=0, time_limit=1e-6).fit(X)
    assert hurried.n_iter_ == 1 and hurried.sizes_.tolist() == [20] * 10
