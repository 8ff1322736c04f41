"""A fit sets all of its attributes or none, and refuses values that it would misread."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from gpuants import ACOC, AntKMeans, AntKMedoids, fit_many

X = load_iris().data


def fitted_attributes(model):
    return vars(model).keys() - model.get_params().keys()


@pytest.mark.parametrize(
    ("model", "before"),
    [
        (AntKMeans(3), {"n_clusters": "auto"}),
        (AntKMedoids(3), {"metric": "path"}),
        (AntKMedoids(3, balance=0.5, max_iter=1), {"metric": "path", "balance": None}),
        (AntKMedoids(3, balance=0.5, max_iter=1), {"metric": "gower", "balance": None}),
        (ACOC(3, max_iter=4), {"record_every": 2}),
    ],
    ids=repr,
)
def test_a_refit_leaves_nothing_of_the_last_fit(model, before):
    settings, expected = model.get_params(), fitted_attributes(model.fit(X))
    model.set_params(**before).fit(pd.DataFrame(X, columns=list("abcd")))
    assert fitted_attributes(model) - expected
    assert fitted_attributes(model.set_params(**settings).fit(X)) == expected


@pytest.mark.parametrize("k", [3, "auto"])
def test_a_refused_refit_keeps_the_whole_model(k):
    model = AntKMeans(k, random_state=0).fit(X[:, 2:])
    before = dict(vars(model))
    with pytest.raises(ValueError, match="NaN in row 0, column 0"):
        model.fit(np.where(X > 5, np.nan, X))
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(X)


def test_an_interrupted_batch_changes_no_estimator():
    def interrupt(share):
        if share > 0.6:
            raise KeyboardInterrupt

    models = [ACOC(max_iter=2), AntKMeans()]
    with pytest.raises(KeyboardInterrupt):
        fit_many(models, X, progress=interrupt)
    assert not any(map(fitted_attributes, models))


def test_masked_values_are_refused_and_an_empty_mask_is_not():
    model = AntKMeans(3, random_state=0).fit(np.ma.masked_greater(X, 99))
    masked = np.ma.masked_equal(X, 4.9)
    for call in (model.fit, model.predict):
        with pytest.raises(ValueError, match="masked value in row 1, column 0"):
            call(masked)
    with pytest.raises(ValueError, match="sample_weight has a masked value in row 1"):
        model.fit(X, sample_weight=masked[:, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fill", [1e20, 9.96921e36, 1e37, -3.4e38])
@pytest.mark.parametrize("n_filled", [1, 100])
def test_a_fill_value_is_refused(dtype, fill, n_filled):
    filled = X.astype(dtype)
    filled[7 : 7 + n_filled, 2] = fill
    with pytest.raises(ValueError, match="row 7, column 2"):
        AntKMeans(3).fit(filled)


def test_data_that_is_all_huge_is_no_fill_value():
    huge, plain = (AntKMeans(3, random_state=0).fit(X * unit) for unit in (2.0**100, 1))
    np.testing.assert_array_equal(huge.labels_, plain.labels_)


@pytest.mark.filterwarnings("ignore:No real structure")
@pytest.mark.parametrize("kind", [AntKMeans, AntKMedoids])
@pytest.mark.parametrize("seed", [4, 13])
def test_labels_equal_predict_when_outliers_get_clusters_of_their_own(kind, seed):
    rows = np.random.default_rng(seed).lognormal(0, 1.5, (400, 2))
    rows[:2] = [[900, 1], [1, 700]]
    model = kind("auto", k_range=(2, 5), random_state=0).fit(rows)
    assert len(model.outliers_)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    distances = np.linalg.norm(rows - model.cluster_centers_[model.labels_], axis=1)
    power = 2 if kind is AntKMeans else 1
    assert model.inertia_ == model.cost_ == pytest.approx((distances**power).sum())
