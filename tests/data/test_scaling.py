import numpy as np
import pytest
from sklearn import preprocessing

from gpuants.data.dataset import Dataset
from gpuants.data.scaling import scale
from gpuants.study.job import Job

X = np.random.default_rng(0).uniform(1, 9, (200, 3)) * [1e-3, 1, 1e6]


def scaled(X, kind):
    return scale(Dataset("test", X, list("abc")), kind)


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("standard", preprocessing.scale),
        ("minmax", preprocessing.minmax_scale),
        ("robust", preprocessing.robust_scale),
        ("log", lambda X: preprocessing.scale(np.log(X))),
        ("none", np.asarray),
    ],
)
def test_it_agrees_with_scikit_learn(kind, reference):
    np.testing.assert_allclose(scaled(X, kind).X, reference(X), atol=1e-9)


@pytest.mark.parametrize("kind", ["standard", "minmax", "robust", "log"])
def test_units_zeros_and_constants_do_no_harm(kind):
    awkward = np.column_stack([np.round(X[:, 1] - 4), np.arange(200) > 180, np.full(200, 3.0)])
    ordinary = scaled(awkward, kind).X
    assert np.isfinite(ordinary).all()
    for unit in (1e-200, 1e200):
        np.testing.assert_allclose(scaled(awkward * unit, kind).X, ordinary, atol=1e-9)


def test_cosine_takes_the_columns_as_they_are_unless_told_otherwise():
    def kind(data, metric):
        return Job("file", data, "any", {"metric": metric}, seed=0, device="cpu").scale

    assert (kind({}, "cosine"), kind({}, "euclidean")) == ("none", "auto")
    assert kind({"scale": "standard"}, "cosine") == "standard"


def test_one_stray_value_does_not_silence_its_column():
    dataset = scaled(np.vstack([X, [5e-3, 1e5, 5e6]]), "standard")
    assert dataset.X[:-1, 1].std() == pytest.approx(1)
    assert "b (100000)" in dataset.notes[0]


def test_auto_takes_the_logarithm_of_long_tails_alone():
    rng = np.random.default_rng(0)
    columns = {
        "spend": rng.lognormal(5, 1.2, 1000) * (rng.random(1000) < 0.8),
        "age": rng.normal(40, 9, 1000),
        "with a distant group": rng.normal(10, 1, 1000) + 50 * (rng.random(1000) < 0.03),
        "change": rng.lognormal(0, 1.2, 1000) - 1,
    }
    dataset = Dataset("", np.column_stack(list(columns.values())), list(columns))
    auto, standard = scale(dataset, "auto"), scale(dataset, "standard")
    logged = np.log1p(columns["spend"] / auto.scaling.log_unit[0])
    np.testing.assert_allclose(auto.X[:, 0], (logged - logged.mean()) / logged.std())
    np.testing.assert_array_equal(auto.X[:, 1:], standard.X[:, 1:])
    assert "Heavily skewed, so compared by their logarithms: spend." in auto.notes
    assert "Heavily skewed, but only standardised: with a distant group, change." in auto.notes
    assert scale(Dataset("", dataset.X[:, 1:2], ["age"]), "auto").scaling.kind == "standard"
