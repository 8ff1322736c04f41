"""How well a grid is sorted, whatever clusters are read from it."""

from typing import Any

import pandas as pd

from gpuants.data.dataset import Dataset
from gpuants.ops.grid_readout import pairs_within


def same_class_share(estimator: Any, dataset: Dataset) -> dict[str, float]:
    """Among objects that lie in each other's 5 x 5 window, the share of pairs of one class."""
    if dataset.truth is None or not hasattr(estimator, "positions_"):
        return {}
    pairs = pairs_within(estimator.positions_, estimator.grid_size_, radius=2, order=float("inf"))
    classes = pd.factorize(dataset.truth)[0][pairs]
    classes = classes[(classes >= 0).all(axis=1)]
    return {"same_class_share": (classes[:, 0] == classes[:, 1]).mean()} if len(classes) else {}
