"""From labels to the rows of each cluster."""

import numpy as np


def rows_by_cluster(rows: np.ndarray, labels: np.ndarray, k: int) -> list[np.ndarray]:
    """Split `rows` into `k` lists by `labels[rows]`. Each keeps their order, and may be empty."""
    own = labels[rows]
    # NumPy sorts small integers by radix, which is several times faster.
    order = np.argsort(own.astype(np.min_scalar_type(k)), kind="stable")
    return np.split(rows[order], np.bincount(own, minlength=k).cumsum()[:-1])
