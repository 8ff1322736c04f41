"""Heap ants, fuzzy ants, the genetic algorithm and GA2C2A, as a user sees them."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuants import GA2C2A, FuzzyAnts, GeneticClustering, HeapAnts, fit_many
from gpuants.data import bundled
from gpuants.engine.heaps import refining
from gpuants.engine.heaps.centres import refine
from gpuants.metrics import f_measure

METHODS = {
    "heap": HeapAnts,
    "carried_heaps": partial(HeapAnts, merge="ants"),
    "fuzzy": FuzzyAnts,
    "genetic": GeneticClustering,
    "ga2c2a": GA2C2A,
    "constant": partial(GA2C2A, probabilities="constant"),
}
X, TRUTH = make_blobs(150, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)


@pytest.fixture(params=METHODS)
def method(request):
    return partial(METHODS[request.param], device="cpu", random_state=0)


def wcss(rows, labels, weights=None):
    rows, weights = np.asarray(rows, float), np.ones(len(rows)) if weights is None else weights
    members = [labels == label for label in range(labels.max() + 1)]
    means = np.array([np.average(rows[each], 0, weights[each]) for each in members])
    return weights @ np.square(rows - means[labels]).sum(axis=1)


def assert_sound(model, rows):
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert model.n_clusters_ == getattr(model, "n_clusters", model.n_clusters_)
    assert model.cost_ == pytest.approx(wcss(rows, model.labels_), rel=1e-6, abs=1e-60)
    assert np.isfinite(model.cluster_centers_).all()
    assert np.isfinite(model.history_).all()


@parametrize_with_checks(
    [kind(device="cpu") for kind in (HeapAnts, FuzzyAnts, GeneticClustering, GA2C2A)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "load", "least"),
    [
        ("ga2c2a", bundled.iris, 0.89),
        ("ga2c2a", bundled.wine, 0.92),
        ("constant", bundled.iris, 0.89),
        ("constant", bundled.wine, 0.92),
        ("fuzzy", bundled.wine, 0.90),
        ("heap", bundled.iris, 0.75),
    ],
)
def test_mean_f_measure(name, load, least):
    data, models = load(), [METHODS[name](device="cpu", random_state=seed) for seed in range(20)]
    fit_many(models, minmax_scale(data.X))
    assert np.mean([f_measure(data.truth, model.labels_) for model in models]) >= least


@pytest.mark.parametrize("name", ["heap", "carried_heaps", "fuzzy"])
@pytest.mark.parametrize(("n_features", "k", "deviation"), [(25, 12, 2), (150, 3, 12)])
def test_wide_data_does_not_merge_into_one_cluster(name, n_features, k, deviation):
    rows, truth = make_blobs(480, n_features, centers=k, cluster_std=deviation, random_state=7)
    model = METHODS[name](device="cpu", random_state=0).fit(rows)
    assert f_measure(truth, model.labels_) > 0.8


def test_the_default_fuzziness_is_2_unless_c_means_would_collapse():
    assert FuzzyAnts(device="cpu", random_state=0).fit(X).fuzziness_ == 2
    rows = make_blobs(300, 50, centers=6, cluster_std=4, random_state=0)[0]
    default, given = fit_many([FuzzyAnts(fuzziness=m, random_state=0) for m in (None, 2)], rows)
    assert default.fuzziness_ < given.fuzziness_ == 2
    assert default.n_clusters_ == 6
    assert default.membership_.max(axis=1).mean() > 0.9


AWKWARD = {
    "plain": X,
    "constant_column": np.column_stack([X, np.ones(len(X))]),
    "shifted_float32": (X + 10_000).astype(np.float32),
    "tiny": X * 1e-20,
    "huge": X * 1e20,
    "fortran": np.asfortranarray(X),
    "strided": X.repeat(2, axis=1)[:, ::2],
    "read_only": np.broadcast_to(X, X.shape),
}


@pytest.mark.parametrize("form", AWKWARD)
def test_blobs_are_found_in_any_form(method, form):
    model = method().fit(AWKWARD[form])
    assert_sound(model, AWKWARD[form])
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.85
    np.testing.assert_array_equal(model.predict(AWKWARD[form]), model.labels_)


def test_a_wild_row_and_ties(method):
    wild = np.vstack([X, [1e12, 1e12]])
    assert_sound(method().fit(wild), wild)
    ties = np.repeat([[0.0, 0], [0, 1], [1, 0]], [100, 30, 30], axis=0)
    model = method().fit(ties)
    assert_sound(model, ties)
    assert (model.n_clusters_, model.cost_) == (3, pytest.approx(0, abs=1e-20))


def test_a_wild_row_does_not_flatten_the_other_differences():
    model = HeapAnts(device="cpu", random_state=0).fit(np.vstack([X, [1e12, 1e12]]))
    assert adjusted_rand_score([*TRUTH, 3], model.labels_) == 1


@pytest.mark.parametrize("rows", [X[:1], X[:2], np.ones((30, 2))])
def test_next_to_no_data(method, rows):
    model = method()
    if hasattr(model, "n_clusters"):
        with pytest.raises(ValueError, match="n_clusters=3 is more than"):
            model.fit(rows)
        model.n_clusters = 1
    assert_sound(model.fit(rows), rows)


@pytest.mark.parametrize("kind", [GeneticClustering, GA2C2A])
@pytest.mark.parametrize(("n", "k"), [(12, 12), (400, 300)])
def test_very_many_clusters(kind, n, k):
    rows = np.random.default_rng(0).random((n, 2))
    assert_sound(kind(k, device="cpu", random_state=0).fit(rows), rows)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HeapAnts(t_create=(0.3, 0.1)), r"t_create must be .* got \(0.3, 0.1\)"),
        (HeapAnts(speed=0), "speed must be"),
        (HeapAnts(n_ants=5000), "n_ants must be a whole number from 1 to 1024"),
        (HeapAnts(grid_size=12), "grid_size must be at least 13"),
        (HeapAnts(merge="all"), "merge must be one of"),
        (FuzzyAnts(fuzziness=1), "fuzziness must be"),
        (GeneticClustering(population_size=1), "population_size must be"),
        (GA2C2A(probabilities="lf"), "probabilities must be one of"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def assert_same_fit(model, other):
    own = "seed_indices_" if isinstance(model, GeneticClustering) else "positions_"
    for name in ("labels_", "cluster_centers_", "cost_", "history_", "n_evaluations_", own):
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name), name)


def test_a_seed_gives_the_same_result_alone_and_in_a_mixed_batch(method):
    rows = np.random.default_rng(0).random((200, 3))
    models = [method(random_state=seed, max_iter=60 + 90 * (seed // 2)) for seed in range(4)]
    changes = {"n_clusters": 9, "t_create": 0.3, "crossover_rate": 0.2, "pick_constant": 0.3}
    models[3].set_params(**{name: changes[name] for name in changes.keys() & vars(models[3])})
    assert len({model._batch_key() for model in models}) == 1
    for model in fit_many(models, rows):
        assert_same_fit(model, clone(model).fit(rows))
    assert models[0].cost_ != models[1].cost_


@pytest.mark.parametrize(
    "model",
    [
        HeapAnts(max_iter=60),
        HeapAnts(max_iter=60, merge="ants", merge_iter=60),
        FuzzyAnts(max_iter=30),
        GeneticClustering(population_size=6, min_generations=3, patience=2),
        GA2C2A(population_size=6, max_generations=3, max_iter=60),
    ],
)
def test_whole_fits_agree_across_devices(gpu, model):
    def fits(device):
        models = [clone(model).set_params(device=device, random_state=seed) for seed in (0, 1)]
        return fit_many(models, X[:50])

    for found, expected in zip(fits("gpu"), fits("cpu"), strict=True):
        assert (found.device_, found.n_iter_) == ("gpu", expected.n_iter_)
        assert adjusted_rand_score(found.labels_, expected.labels_) == 1
        assert found.cost_ == pytest.approx(expected.cost_)


def test_the_genetic_algorithm_finds_the_best_seeds():
    rows = np.random.default_rng(1).random((25, 2))
    distances = cdist(rows, rows)
    best = min(wcss(rows, distances[:, s].argmin(axis=1)) for s in combinations(range(25), 3))
    model = GeneticClustering(tol=0, record_every=50, device="cpu", random_state=0).fit(rows)
    assert (model.cost_, model.n_iter_) == (pytest.approx(best), 100)
    np.testing.assert_array_equal(model.labels_, distances[:, model.seed_indices_].argmin(axis=1))
    assert (np.diff(model.history_) <= 0).all()
    assert model.history_[-1] == model.cost_
    np.testing.assert_array_equal(model.snapshots_[-1].state, model.labels_)


@pytest.mark.parametrize("seed", range(5))
def test_the_hand_over_comes_when_the_rate_has_stayed_low(seed):
    rows = np.random.default_rng(seed).random((300, 3))
    settings = {"n_clusters": 8, "min_generations": 8, "device": "cpu", "random_state": seed}
    history = GeneticClustering(tol=0, **settings).fit(rows).history_
    is_slow = -np.diff(history) / history[:-1] < 0.001
    expected = next(count for count in range(8, 100) if is_slow[count - 6 : count - 1].all())
    model = GA2C2A(**settings).fit(rows)
    assert model.n_generations_ == expected
    np.testing.assert_allclose(model.history_[:expected], history[:expected], rtol=1e-5)
    assert len(np.unique(model.snapshots_[0].state, axis=0)) == 8


def test_rows_without_weight_neither_seed_nor_count():
    weights = np.where(TRUTH == 2, 0, 1.0 + np.arange(150) % 3)
    model = GeneticClustering(2, device="cpu", random_state=0).fit(X, sample_weight=weights)
    assert sorted(TRUTH[model.seed_indices_]) == [0, 1]
    assert model.cost_ == pytest.approx(wcss(X, model.labels_, weights))
    with pytest.raises(ValueError, match="1 distinct points whose sample_weight is not 0"):
        model.fit([[0], [0], [1]], sample_weight=[1, 1, 0])


@pytest.mark.parametrize("kind", [GeneticClustering, GA2C2A])
def test_k_can_be_chosen(kind):
    assert kind("auto", device="cpu", random_state=0).fit(X).n_clusters_ == 3


def test_fuzzy_centres_are_a_fixed_point_of_c_means():
    model = FuzzyAnts(fuzziness=1.7, device="cpu", random_state=0).fit(X)
    np.testing.assert_allclose(model.membership_.sum(axis=1), 1)
    np.testing.assert_allclose(model.membership_, model.predict_membership(X), atol=1e-9)
    np.testing.assert_array_equal(model.membership_.argmax(axis=1), model.labels_)
    pulls = model.membership_.T**1.7
    means = pulls @ X / pulls.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-3)


def test_snapshots_show_heaps_growing():
    model = HeapAnts(merge="ants", record_every=1000, device="cpu", random_state=0).fit(X)
    assert [snapshot.iteration for snapshot in model.snapshots_] == list(range(0, 7001, 1000))
    piles = [len(np.unique(snapshot.state, axis=0)) for snapshot in model.snapshots_]
    assert piles[0] == 150 > 100 > piles[1] > piles[-1] == model.n_clusters_
    assert model.positions_.min() >= 0
    assert model.n_moves_ == 20 * 7000


def test_a_time_limit_cuts_the_run_short_but_still_labels_every_row(method):
    model = method(time_limit=1e-6, max_iter=10**8).fit(X)
    assert model.n_iter_ < 100
    assert_sound(model, X)


def test_only_a_large_table_refines_its_heaps_for_fewer_rounds(monkeypatch):
    rows, truth = make_blobs(3000, 64, centers=4, cluster_std=4, random_state=0)
    rounds = []

    def counted(*arguments):
        rounds.append(arguments[-1])
        return refine(*arguments)

    monkeypatch.setattr(refining, "refine", counted)
    FuzzyAnts(device="cpu", random_state=0).fit(rows[:500])
    model = FuzzyAnts(device="cpu", random_state=0).fit(rows)
    assert rounds[0] == rounds[1] == rounds[3] == 100 > 3 * rounds[2]
    assert adjusted_rand_score(truth, model.labels_) > 0.95


def test_a_short_time_limit_refines_only_the_largest_heaps(monkeypatch):
    rows, truth = make_blobs(4000, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    counts = []

    def counted(stage, space, centres, *settings):
        counts.append(centres.counts.max())
        return refine(stage, space, centres, *settings)

    monkeypatch.setattr(refining, "refine", counted)
    monkeypatch.setattr(refining, "round_nanoseconds", lambda *shape: 1e15)
    model = HeapAnts(time_limit=1000, device="cpu", random_state=0).fit(rows)
    assert counts[0] == 32 < model.n_heaps_
    assert adjusted_rand_score(truth, model.labels_) > 0.85


@pytest.mark.parametrize("kind", [GeneticClustering, GA2C2A])
def test_outliers_that_were_set_aside_get_seeds_and_centres(kind):
    rows = np.vstack([X, [[1e4, 1e4]]])
    model = kind("auto", device="cpu", random_state=0).fit(rows)
    assert (model.outliers_.tolist(), model.n_clusters_) == ([150], 4)
    assert model.cost_ == pytest.approx(wcss(rows, model.labels_))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    if kind is GeneticClustering:
        assert model.labels_[model.seed_indices_].tolist() == [0, 1, 2, 3]
