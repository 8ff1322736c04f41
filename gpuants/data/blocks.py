"""Take a matrix a few columns at a time, so that NumPy is called neither for each nor on all."""

from collections.abc import Iterator

import numpy as np

_BLOCK_CELLS = 2**16


def column_blocks(X: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the position of a block's first column, and a copy with a row for each column."""
    count = 1 + _BLOCK_CELLS // max(1, len(X))
    for first in range(0, X.shape[1], count):
        yield first, np.array(X[:, first : first + count].T, order="C")
