"""Generated cities for the travelling-salesman colony."""

import numpy as np

from gpuants.data.dataset import Dataset


def cities(n_samples: int = 100, seed: int = 0) -> Dataset:
    """Cities spread evenly at random over a square of side 1,000."""
    if not isinstance(n_samples, int) or n_samples < 1:
        raise ValueError(f"data.n_samples must be a whole number of at least 1, got {n_samples!r}")
    return Dataset(
        "cities", np.random.default_rng(seed).uniform(0, 1000, (n_samples, 2)), ["x", "y"]
    )
