"""AutoAnts on data whose groups are known."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import gpuants
from gpuants import AutoAnts, NoStructureWarning
from gpuants.engine.select_k import density
from tests.engine.select_k import shapes

MOONS, SIDES = make_moons(600, noise=0.06, random_state=0)


def fit(X, **parameters):
    return AutoAnts(**{"random_state": 0, "device": "cpu"} | parameters).fit(X)


def crossing_ellipses():
    generator, truth = np.random.default_rng(0), np.repeat([0, 1], 500)
    X = generator.normal(size=(1000, 2)) * np.array([[1, 0.2], [0.2, 1]])[truth]
    return X + np.outer(truth, [2, 0]), truth


@pytest.mark.parametrize(
    ("data", "shape", "min_ari"),
    [
        ((MOONS, SIDES), "irregular", 0.99),
        (make_circles(500, noise=0.05, factor=0.4, random_state=0), "irregular", 0.99),
        (shapes.spirals(), "irregular", 0.99),
        (shapes.chained_rings(), "irregular", 0.99),
        (crossing_ellipses(), "elliptical", 0.85),
        (make_blobs(600, 8, centers=5, random_state=0), "round", 0.99),
        (
            make_blobs(1000, centers=7 * np.indices((4, 5)).reshape(2, -1).T, random_state=0),
            "round",
            0.98,
        ),
    ],
)
def test_it_finds_the_shape_and_the_number(data, shape, min_ari):
    X, truth = data
    model = fit(X)
    assert (model.k_choice_.shape, model.n_clusters_) == (shape, truth.max() + 1)
    assert adjusted_rand_score(truth, model.labels_) >= min_ari
    assert f"are {shape} because" in str(model.k_choice_)
    nearest = pairwise_distances_argmin(X, model.prototypes_)
    np.testing.assert_array_equal(model.labels_, model.prototype_labels_[nearest])
    squares = sum(
        X[model.labels_ == c].var(0).sum() * (model.labels_ == c).sum()
        for c in range(model.n_clusters_)
    )
    assert model.cost_ == pytest.approx(squares)


def test_it_labels_new_rows_and_those_beyond_its_sample(monkeypatch):
    monkeypatch.setattr(density, "MAX_ROWS", 800)
    X, sides = make_moons(20_000, noise=0.06, random_state=1)
    model = pickle.loads(pickle.dumps(fit(X)))
    assert adjusted_rand_score(sides, model.labels_) > 0.995
    assert adjusted_rand_score(SIDES, model.predict(MOONS)) > 0.99
    assert "sample of 800 of the 20,000 rows" in str(model.k_choice_)


def test_a_tiny_group_in_a_large_table_is_kept():
    X, truth = make_blobs([9000, 9000, 15], centers=[[0, 0], [12, 0], [6, 12]], random_state=0)
    assert adjusted_rand_score(truth, fit(X).labels_) == 1


def test_stray_rows_neither_join_the_groups_nor_hide_them():
    strays = np.random.default_rng(0).uniform([-1.5, -1], [2.5, 1.5], (20, 2))
    model = fit(np.vstack([MOONS, strays, [1e6, 0]]))
    assert adjusted_rand_score(SIDES, model.labels_[:600]) > 0.99
    assert (model.k_choice_.k, model.outliers_.tolist(), model.labels_[-1]) == (2, [620], 2)
    assert np.count_nonzero(model.labels_ == 2) == 1


def test_copies_of_rows_are_no_groups():
    assert adjusted_rand_score(SIDES.repeat(12), fit(MOONS.repeat(12, axis=0)).labels_) > 0.99


@pytest.mark.parametrize("column", ["rating", "logged count", "flag", "category"])
def test_steps_do_not_split_groups(column):
    generator = np.random.default_rng(0)
    X, truth = make_blobs(900, 4, centers=3, random_state=2)
    steps = {
        "rating": scale(generator.integers(1, 6, 900)),
        "logged count": scale(np.log1p(generator.poisson(2, 900))),
        "flag": 1.4 * generator.integers(2, size=900),
        "category": 1.4 * np.eye(3)[generator.integers(3, size=900)],
    }
    model = fit(np.column_stack([scale(X), steps[column]]))
    assert adjusted_rand_score(truth, model.labels_) > 0.98


def test_a_table_of_categories_uses_them():
    generator, truth = np.random.default_rng(0), np.repeat([0, 1, 2], 100)
    flags = (generator.random((3, 30)) < 0.5)[truth] ^ (generator.random((300, 30)) < 0.05)
    X = np.column_stack([1.4 * flags, generator.normal(size=(300, 2))])
    assert adjusted_rand_score(truth, fit(X).labels_) == 1


def test_noise_has_no_structure_and_gets_round_segments():
    generator = np.random.default_rng(0)
    draws = generator.random, generator.standard_normal, lambda size: generator.integers(1, 6, size)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        choices = [fit(draw((300, d))).k_choice_ for draw in draws for d in (1, 2, 3, 6)]
    unstructured = [choice for choice in choices if choice.structure == "none"]
    assert len(unstructured) >= 11
    assert {choice.shape for choice in unstructured} == {"round"}
    assert sum(each.category is NoStructureWarning for each in caught) == len(unstructured)


def test_k_range_is_kept():
    assert 3 <= fit(MOONS, k_range=(3, 4)).k_choice_.k <= 4


def test_a_batch_gives_each_its_own_fit():
    models = gpuants.fit_many([AutoAnts(random_state=seed, device="cpu") for seed in (1, 0)], MOONS)
    np.testing.assert_array_equal(models[1].prototypes_, fit(MOONS).prototypes_)


def test_the_gpu_labels_the_rows_alike(gpu):
    model = fit(MOONS, device="gpu")
    assert model.device_ == "gpu"
    np.testing.assert_array_equal(model.labels_, fit(MOONS).labels_)


def test_what_it_refuses():
    with pytest.raises(ValueError, match="no one colony"):
        next(gpuants.simulate(AutoAnts(), MOONS))
    with pytest.raises(ValueError, match="rows are the same"):
        fit(np.ones((20, 2)))


@pytest.mark.filterwarnings("ignore::gpuants.NoStructureWarning")
def test_scikit_learns_checks():
    check_estimator(AutoAnts(k_range=(2, 3), device="cpu"), on_skip=None)


@pytest.mark.filterwarnings("ignore::gpuants.NoStructureWarning")
def test_lumps_in_one_sheet_get_round_segments():
    generator = np.random.default_rng(0)
    tiers = generator.integers(8, size=3000) + generator.normal(0, 0.3, 3000)
    model = fit(scale(np.column_stack([generator.beta(0.5, 0.5, 3000), tiers])))
    assert model.k_choice_.shape == "round"
    assert model.k_choice_.structure != "clear"


def test_counts_with_many_zeros_are_no_mixture_of_ellipses():
    generator = np.random.default_rng(0)
    counts = generator.negative_binomial(0.3, 0.005, (1500, 3))
    with warnings.catch_warnings(action="ignore"):
        assert fit(scale(counts)).k_choice_.shape == "round"


@pytest.mark.filterwarnings("ignore::gpuants.NoStructureWarning")
@pytest.mark.parametrize("seed", [0, 2])
def test_one_skewed_cloud_is_not_tiled_with_ellipses(seed):
    X = scale(np.random.default_rng(seed).lognormal(3, 1, (300, 2)))
    assert fit(X).k_choice_.shape == "round"


def test_independent_categories_have_no_structure_but_linked_ones_do():
    generator = np.random.default_rng(0)
    answers = generator.integers(3, size=(400, 4))
    with pytest.warns(NoStructureWarning):
        assert fit(np.eye(3)[answers].reshape(400, -1)).k_choice_.structure == "none"
    linked = np.where(generator.random((400, 4)) < 0.7, answers[:, :1], answers)
    assert fit(np.eye(3)[linked].reshape(400, -1)).k_choice_.structure != "none"


def test_a_sparse_group_beside_a_dense_one_stays_apart():
    generator = np.random.default_rng(0)
    dense, sparse = generator.random((300, 2)) * [4, 0.4], generator.random((90, 2)) * 2.5
    groups = density.dense_groups(np.vstack([dense, np.add(sparse, [4.3, -1])]), generator)
    assert adjusted_rand_score(groups.rows >= 300, groups.labels) == 1
