"""How well a grid is sorted, whatever clusters are read from it."""

from typing import Any

import pandas as pd
from scipy.spatial import KDTree

from gpuants.data.dataset import Dataset


def same_class_share(estimator: Any, dataset: Dataset) -> dict[str, float]:
    """Among objects that lie in each other's 5 x 5 window, the share of pairs of one class."""
    if dataset.truth is None or not hasattr(estimator, "positions_"):
        return {}
    torus = KDTree(estimator.positions_, boxsize=estimator.grid_size_)
    pairs = torus.query_pairs(2, p=float("inf"), output_type="ndarray")
    classes = pd.factorize(dataset.truth)[0][pairs]
    classes = classes[(classes >= 0).all(axis=1)]
    return {"same_class_share": (classes[:, 0] == classes[:, 1]).mean()} if len(classes) else {}
