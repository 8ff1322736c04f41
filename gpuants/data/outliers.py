"""The few rows that lie so far out that they would decide a scaling, or the number of clusters."""

import numpy as np

_MOST_ROWS = 10
_MOST_SHARE = 0.02


def most_outliers(n_rows: int) -> int:
    """More rows than this are a group."""
    return min(_MOST_ROWS, max(1, int(_MOST_SHARE * n_rows))) if n_rows >= 10 else 0


def beyond_a_gap(distances: np.ndarray) -> np.ndarray:
    """Indices of the few rows that are over twice as far from the middle as all the others."""
    count = len(distances)
    if not (most := most_outliers(count)):
        return np.empty(0, np.intp)
    farthest = np.argpartition(-distances, most)[: most + 1]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    ordered = distances[farthest]
    # Small samples have wide gaps by chance.
    gaps = np.flatnonzero((ordered[:-1] > (2 + 20 / count) * ordered[1:]) & (ordered[1:] > 0))
    return np.sort(farthest[: gaps[-1] + 1 if len(gaps) else 0])
