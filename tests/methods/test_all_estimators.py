"""What every estimator must do, whatever its method."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import gpuants

NAMES = [name for name in gpuants.__all__ if name != "fit_many"]
X = make_blobs(40, random_state=0)[0]


@pytest.mark.parametrize("name", NAMES)
def test_numpy_scalars_work_as_settings_on_the_gpu(gpu, name):
    """A parameter grid gives them, and a kernel would misread one of the wrong width."""
    model = getattr(gpuants, name)(random_state=0)
    small = {
        "max_iter": 2,
        "max_generations": 2,
        "n_ants": 4,
        "n_clusters": 3,
        "population_size": 4,
    }
    model.set_params(**{key: value for key, value in small.items() if hasattr(model, key)})
    expected = model.fit(X).cost_
    for key, value in model.get_params().items():
        if type(value) in (int, float):
            model.set_params(**{key: {int: np.int32, float: np.float32}[type(value)](value)})
    assert model.fit(X).cost_ == pytest.approx(expected)
    assert model.device_ == "gpu"
