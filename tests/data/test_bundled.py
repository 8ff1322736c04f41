import numpy as np
import pytest
from sklearn.datasets import load_iris

from gpuants.data import bundled, generated


@pytest.mark.parametrize(
    ("load", "shape", "n_classes"),
    [
        (bundled.iris, (150, 4), 3),
        (bundled.wine, (178, 13), 3),
        (bundled.glass, (214, 9), 6),
        (bundled.three_colour, (59, 3), 0),
        (bundled.tic_tac_toe, (958, 27), 2),
        (bundled.routes, (1709, 3), 0),
    ],
)
def test_bundled_sets_have_their_published_size_and_a_credit(load, shape, n_classes):
    dataset = load()
    assert dataset.X.shape == shape
    assert len(dataset.features) == shape[1]
    assert (0 if dataset.truth is None else len(set(dataset.truth))) == n_classes
    assert dataset.credit


def test_iris_is_scikit_learns_to_the_bit():
    ours, theirs = bundled.iris(), load_iris()
    assert (ours.X.tobytes(), ours.features) == (theirs.data.tobytes(), theirs.feature_names)
    assert ours.truth.tolist() == theirs.target_names[theirs.target].tolist()


def test_tic_tac_toe_keeps_its_categories_but_not_its_label():
    dataset = bundled.tic_tac_toe()
    assert dataset.categories.shape == (958, 9)
    assert set(dataset.categories.to_numpy().ravel()) == {"x", "o", "b"}
    assert (dataset.X.sum(axis=1) == 9).all()


def test_square1_is_four_gaussians_on_a_square():
    dataset = generated.square1()
    groups = [dataset.X[dataset.truth == label] for label in range(4)]
    assert [len(group) for group in groups] == [250] * 4
    np.testing.assert_allclose(np.abs([group.mean(axis=0) for group in groups]), 5, atol=0.4)
    np.testing.assert_allclose([group.std(axis=0) for group in groups], 2, atol=0.3)
