import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuants.methods import new_rows


@pytest.mark.parametrize(
    ("metric", "offset"), [("euclidean", 1e9), ("chebyshev", 1e9), ("cosine", 1)]
)
def test_distances_and_nearest_centres_match_scipy(device, monkeypatch, metric, offset):
    monkeypatch.setattr(new_rows, "_VALUES_A_CHUNK", 1000)
    rng = np.random.default_rng(3)
    X, centres = rng.normal(offset, 1, (100, 2)), rng.normal(offset, 1, (19, 2))
    fitted, expected = (
        new_rows.FittedCentres(centres, device.name, metric),
        cdist(X, centres, metric),
    )
    np.testing.assert_allclose(fitted.distances(X), expected, atol=1e-12)
    np.testing.assert_array_equal(fitted.nearest(X), expected.argmin(axis=1))
