"""Deneubourg, LumerFaieta, ATTA and EntropyAnts as users meet them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuants import ATTA, Deneubourg, EntropyAnts, LumerFaieta, fit_many
from gpuants.data import bundled, generated
from gpuants.data.dataset import Dataset
from gpuants.engine.sorting import base
from gpuants.metrics import f_measure
from gpuants.study.neighbours import same_class_share
from tests.memory import traced_memory

IMPROVED = {"response": "sigmoid", "cosine_weight": 0.5, "memory_size": 8, "max_carry": 1000}
METHODS = {
    "deneubourg": Deneubourg,
    "lumer_faieta": LumerFaieta,
    "improved_saca": partial(LumerFaieta, **IMPROVED),
    "atta": ATTA,
    "entropy": EntropyAnts,
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
BLOBS, TRUTH = make_blobs(120, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
IRIS = bundled.iris()


def seeds_of(method, X, n_seeds, **settings):
    return fit_many([method(random_state=s, device="cpu", **settings) for s in range(n_seeds)], X)


def fitted(method, X, **settings):
    return seeds_of(method, X, 1, **{"max_iter": 2000} | settings)[0]


def assert_consistent(model, n_objects):
    sizes = np.bincount(model.labels_)
    assert (len(sizes), sizes.sum()) == (model.n_clusters_, n_objects)
    assert sizes[-1] > 0
    assert (np.diff(sizes) <= 0).all()
    assert len(np.unique(model.positions_, axis=0)) == n_objects
    assert 0 <= model.positions_.min() <= model.positions_.max() < model.grid_size_
    np.testing.assert_array_equal(model.snapshots_[-1].state, model.positions_)
    assert model.snapshots_[-1].iteration == model.n_iter_
    assert 0 <= model.cost_ < np.inf


@parametrize_with_checks([method(max_iter=1000, device="cpu") for method in METHODS.values()])
def test_estimator_checks(estimator, check):
    # Deneubourg passes this one at its fixed seed only. Piles of two types often touch.
    if check.func.__name__ == "check_clustering":
        estimator = type(estimator)(**estimator.get_params() | {"max_iter": None})
    check(estimator)


@pytest.mark.parametrize(
    ("method", "X", "n_seeds", "least"),
    [
        (LumerFaieta, minmax_scale(IRIS.X), 20, 0.75),
        (partial(ATTA, metric="cosine"), scale(IRIS.X), 5, 0.80),
        (partial(EntropyAnts, 3), IRIS.X, 5, 0.75),
    ],
    ids=["lumer_faieta", "atta", "entropy"],
)
def test_quality_on_iris(method, X, n_seeds, least):
    assert (
        np.mean([f_measure(IRIS.truth, e.labels_) for e in seeds_of(method, X, n_seeds)]) >= least
    )


def test_atta_finds_the_four_clusters_of_square1():
    square = generated.square1()
    for model in seeds_of(ATTA, minmax_scale(square.X), 3):
        assert model.n_clusters_ == 4
        assert f_measure(square.truth, model.labels_) >= 0.97


def test_the_default_scale_widens_for_many_features():
    wine = bundled.wine()
    models = seeds_of(LumerFaieta, minmax_scale(wine.X), 3)
    assert np.mean([f_measure(wine.truth, model.labels_) for model in models]) > 0.6
    assert models[0].dissimilarity_scale_ > fitted(LumerFaieta, BLOBS).dissimilarity_scale_ == 0.2


def test_outliers_do_not_stop_the_sorting():
    """There are more of them than ants, and nothing attracts them."""
    groups = np.repeat([0, 1], 60)
    X = np.random.default_rng(0).normal(0, 0.01, (150, 32))
    X[np.arange(150), [*groups, *range(2, 32)]] += 1

    def sorted_share(**settings):
        models = seeds_of(LumerFaieta, X, 3, dissimilarity_scale=0.5, **settings)
        return np.mean([f_measure(groups, model.labels_[:120]) for model in models])

    assert sorted_share() > sorted_share(max_carry=None) + 0.2


def test_deneubourgs_piles_grow_fewer():
    for model in seeds_of(Deneubourg, TRUTH[:, None], 3):
        assert model.pile_counts_[-1] < model.pile_counts_[0] / 3


def test_deneubourgs_neighbours_are_of_one_type_at_any_seed():
    types = Dataset("types", TRUTH[:, None], ["type"], TRUTH)
    for model in seeds_of(Deneubourg, types.X, 8):
        assert same_class_share(model, types)["same_class_share"] > 0.9  # By chance, a third.


def test_entropy_ants_sort_boards_faster_than_lumer_faieta():
    boards = bundled.tic_tac_toe()

    def share(method, X):
        models = seeds_of(method, X, 4, n_ants=20, max_iter=30_000)
        return np.mean([same_class_share(model, boards)["same_class_share"] for model in models])

    assert share(EntropyAnts, boards.categories) > share(LumerFaieta, boards.X) + 0.02


@every_method
def test_a_seed_gives_one_result_alone_in_a_batch_and_however_it_is_recorded(method):
    settings = [{"random_state": seed, "max_iter": 500 + 333 * seed} for seed in range(3)]
    if method is EntropyAnts:
        settings[1]["n_clusters"] = 2
    elif method is not ATTA:
        settings[1]["pick_constant"] = 0.5
    batch = fit_many([method(device="cpu", **each) for each in settings], BLOBS)
    assert len({model.seconds_ for model in batch}) == 1
    for model, each in zip(batch, settings, strict=True):
        alone = method(device="cpu", record_every=100, **each).fit(BLOBS)
        assert_consistent(model, len(BLOBS))
        np.testing.assert_array_equal(model.positions_, alone.positions_)
        np.testing.assert_array_equal(model.labels_, alone.labels_)
        assert len(model.snapshots_) == len(model.pile_counts_) == 9
        assert [s.iteration for s in alone.snapshots_[:-1]] == list(range(0, each["max_iter"], 100))
        assert model.n_moves_ == each["max_iter"] * model.n_ants
    assert (batch[0].snapshots_[0].state != batch[1].snapshots_[0].state).any()


@pytest.mark.parametrize("method", [LumerFaieta, ATTA, EntropyAnts])
def test_whole_fits_agree_on_both_devices(gpu, method):
    on_cpu, on_gpu = (
        fit_many([method(max_iter=n, random_state=n, device=name) for n in (30, 50)], BLOBS)
        for name in ("cpu", "gpu")
    )
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        assert found.device_ == "gpu"
        np.testing.assert_array_equal(found.positions_, expected.positions_)
        np.testing.assert_array_equal(found.labels_, expected.labels_)


@pytest.mark.parametrize(
    ("metric", "p", "name"),
    [("euclidean", None, "euclidean"), ("minkowski", 200, "minkowski"), ("cosine", None, "cosine")],
)
def test_cost_is_the_total_distance_to_the_means(metric, p, name):
    model = fitted(LumerFaieta, BLOBS, metric=metric, p=p)
    X = BLOBS / np.linalg.norm(BLOBS, axis=1, keepdims=True) if metric == "cosine" else BLOBS
    means = pd.DataFrame(X).groupby(model.labels_).transform("mean").to_numpy()
    expected = cdist(X, means, name, **({"p": p} if p else {})).trace()
    assert model.cost_ == pytest.approx(expected, rel=1e-4 if p else 1e-9)


def test_precomputed_distances_sort_as_their_coordinates_do():
    distances = cdist(BLOBS, BLOBS)
    model = fitted(ATTA, distances, metric="precomputed", max_iter=None)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    costs = [distances[c == TRUTH][:, c == TRUTH].sum(axis=0).min() for c in range(3)]
    assert model.cost_ == pytest.approx(sum(costs))


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


@pytest.mark.parametrize("method", [LumerFaieta, Deneubourg, EntropyAnts])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 2.0**-66,
        lambda X: X * 2.0**66,
        lambda X: np.column_stack([X, np.full(len(X), 7)]),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        np.asfortranarray,
        read_only,
        pd.DataFrame,
    ],
)
def test_units_and_layout_change_nothing(method, change):
    np.testing.assert_array_equal(
        fitted(method, change(BLOBS)).labels_, fitted(method, BLOBS).labels_
    )


@pytest.mark.parametrize("method", [LumerFaieta, ATTA, partial(EntropyAnts, 4)])
@pytest.mark.parametrize(
    "X",
    [(BLOBS + 10_000).astype(np.float32), np.vstack([BLOBS, [1e12, 0]])],
    ids=["shifted", "wild row"],
)
def test_awkward_numbers_still_show_their_clusters(method, X):
    model = fitted(method, X, max_iter=None)
    assert_consistent(model, len(X))
    assert adjusted_rand_score(TRUTH, model.labels_[: len(TRUTH)]) > 0.5


def test_a_few_wild_rows_do_not_flatten_the_other_differences():
    X = np.vstack([BLOBS, [[1e12, 0], [0, -1e12], [1e9, 1e9]]])
    assert adjusted_rand_score(TRUTH, fitted(ATTA, X, max_iter=None).labels_[:120]) > 0.9


@every_method
@pytest.mark.parametrize("X", [np.ones((30, 2)), BLOBS[:1], BLOBS[:2], (BLOBS > 6) * 1.0])
def test_ties_and_tiny_data(method, X):
    assert_consistent(fitted(method, X, n_ants=50), len(X))


@pytest.mark.parametrize("n_clusters", [1, 300, 400])
def test_entropy_ants_give_the_number_of_clusters_asked_for(n_clusters):
    X = np.random.default_rng(0).random((400, 12))
    assert fitted(EntropyAnts, X, n_clusters=n_clusters).n_clusters_ == n_clusters


@pytest.mark.parametrize("method", [Deneubourg, EntropyAnts])
def test_categories_may_come_in_any_form(method):
    table = pd.DataFrame({"kind": np.array(["a", "b", "c"])[TRUTH], "size": BLOBS[:, 0]})
    expected = fitted(method, np.column_stack([TRUTH, BLOBS[:, 0]]))
    for form in (
        table.to_numpy(),
        table.to_numpy().tolist(),
        table.astype({"kind": "category"}),
        table,
    ):
        model = fitted(method, form)
        np.testing.assert_array_equal(model.positions_, expected.positions_)
    assert list(model.feature_names_in_) == ["kind", "size"]


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (LumerFaieta(window_size=4), BLOBS, "window_size must be an odd number.*got 4"),
        (LumerFaieta(grid_size=10), BLOBS, "grid_size must be at least 11.*got 10"),
        (LumerFaieta(p=3), BLOBS, "needs metric='minkowski'"),
        (LumerFaieta(record_every=1), BLOBS, "record_every=1 asks for 100,000 snapshots"),
        (LumerFaieta(metric="precomputed", cosine_weight=0.5), BLOBS, "needs coordinates"),
        (ATTA(grid_size=8), BLOBS[:9], "window of side 11, got 8"),
        (ATTA(), [[1.0, np.inf]], "infinity"),
        (EntropyAnts(4), TRUTH[:, None], "n_clusters=4 is more than the 3 distinct rows"),
        (Deneubourg(), pd.DataFrame({"a": ["x", "y"], "b": [1, np.inf]}), "'b' has infinity"),
        (Deneubourg(), pd.DataFrame({"a": list("xyz"), "b": [1, 2, 1e37]}), "column 1 holds 1e"),
        (EntropyAnts(), pd.DataFrame({"id": list(map(str, range(1100)))}), "1,100 categories"),
    ],
)
def test_bad_input_names_its_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_a_time_limit_ends_the_run_with_every_object_placed():
    model = fitted(LumerFaieta, BLOBS, max_iter=10**9, time_limit=0.05)
    assert model.n_iter_ < 10**9
    assert_consistent(model, len(BLOBS))


@pytest.mark.parametrize("method", [*METHODS.values(), partial(EntropyAnts, 5)])
def test_a_read_out_with_no_time_left_still_labels_every_object(method, monkeypatch):
    monkeypatch.setattr(base, "_MIN_READ_OUT_SECONDS", 0)
    X = make_blobs(1500, random_state=0)[0]
    model = fitted(method, X, n_ants=500, time_limit=1e-9)
    assert_consistent(model, len(X))
    assert model.n_clusters_ == (model.get_params().get("n_clusters") or model.n_clusters_)


@pytest.mark.parametrize("method", [LumerFaieta, ATTA, EntropyAnts])
def test_large_data_needs_no_square_table(method):
    fitted(method, BLOBS, max_iter=1)
    X = make_blobs(12_000, random_state=0)[0]
    with traced_memory() as memory:
        model = fitted(method, X)
    assert memory.peak < len(X) ** 2 / 2
    assert_consistent(model, len(X))


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_entropy_ants_take_gaps(n_clusters):
    rng, truth = np.random.default_rng(0), np.arange(90) % 3
    table = pd.DataFrame({"n": truth * 1.0, "m": -truth} | dict.fromkeys("abc", truth.astype(str)))
    table = table.mask(rng.random(table.shape) < 0.04)
    model = EntropyAnts(n_clusters, max_iter=2000, k_range=(2, 4), random_state=0).fit(table)
    assert adjusted_rand_score(truth, model.labels_) > 0.6
    named = EntropyAnts(3, max_iter=2000, random_state=0).fit(table.astype(object).fillna("gap"))
    assert named.cost_ == pytest.approx(model.cost_)
