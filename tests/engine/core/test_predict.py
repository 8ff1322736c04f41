import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuants import AntKMeans, AntKMedoids
from gpuants.engine.core import predict as new_rows
from tests.memory import traced_memory


@pytest.mark.parametrize(
    ("metric", "offset"), [("euclidean", 1e9), ("chebyshev", 1e9), ("cosine", 1)]
)
def test_distances_and_nearest_centres_match_scipy(device, monkeypatch, metric, offset):
    monkeypatch.setattr(new_rows, "_VALUES_PER_CHUNK", 140)
    rng = np.random.default_rng(3)
    X, centres = rng.normal(offset, 1, (100, 2)), rng.normal(offset, 1, (19, 2))
    fitted, expected = (
        new_rows.FittedCentres(centres, device.name, metric),
        cdist(X, centres, metric),
    )
    np.testing.assert_allclose(fitted.distances(X), expected, atol=1e-12)
    np.testing.assert_array_equal(fitted.nearest(X), expected.argmin(axis=1))


def test_a_row_without_a_direction_is_named_in_any_chunk(monkeypatch):
    monkeypatch.setattr(new_rows, "_VALUES_PER_CHUNK", 140)
    X = np.ones((100, 2))
    X[77] = 0
    with pytest.raises(ValueError, match="row 77 is all zeros"):
        new_rows.FittedCentres(np.eye(2), "cpu", "cosine").nearest(X)


@pytest.mark.parametrize("seed", range(12))
def test_predict_breaks_ties_as_the_fit_does(seed):
    X = np.random.default_rng(seed).integers(1, 8, (300, 5)) / 10
    model = AntKMedoids(6, max_iter=3, random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AntKMedoids(metric="cosine"), "predict"),
        (AntKMeans(2), "transform"),
        (AntKMeans(), "score"),
    ],
)
def test_new_rows_are_not_copied_whole(monkeypatch, model, method):
    monkeypatch.setattr(new_rows, "_VALUES_PER_CHUNK", 2**14)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Each thread has a block of its own.
    X = np.random.default_rng(0).random((50_000, 64), np.float32)
    measure = getattr(model.set_params(device="cpu").fit(X[:100]), method)
    measure(X[:100])  # It compiles.
    with traced_memory() as memory:
        measure(X)
    assert memory.peak < X.nbytes / 2
