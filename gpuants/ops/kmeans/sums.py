"""Each cluster's weighted sum of rows, on the host and without a float64 copy of the table."""

import numpy as np

from gpuants.backend.device import select_device
from gpuants.backend.jit import cpu_kernel
from gpuants.backend.values import number
from gpuants.ops.distances.table import Table, for_blocks, row_factor, table_on

_MIN_ROWS_PER_SUM = 16  # So that a span's sums are small beside its rows.
_NANOSECONDS_PER_VALUE = 0.4


def sum_clusters(
    X: np.ndarray, labels: np.ndarray, k: int, weights: np.ndarray | None, is_unit: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (k, d) float64 sums, and each cluster's weight. With `is_unit`, rows have length 1."""
    host, (n, d) = select_device("cpu"), X.shape
    table, by_start = table_on(host, X, is_unit), {}

    def visit(span: slice) -> None:
        own = np.ones(span.stop - span.start) if weights is None else weights[span].astype(float)
        by_start[span.start] = sums = np.zeros((k, d + 1))
        _add_rows(table, span.start, labels[span], own, sums)

    for_blocks(host, (n, d), _NANOSECONDS_PER_VALUE * n * d, visit, _MIN_ROWS_PER_SUM * k)
    # In order, so that the number of threads changes no bit.
    total = np.sum([by_start[start] for start in sorted(by_start)], axis=0)
    return total[:, :d], total[:, d]


@cpu_kernel(allocates=False)
def _add_rows(
    table: Table, first: int, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """The last column of `sums` gets the weights."""
    for place in range(len(labels)):
        values, own = table.values[first + place], sums[np.uint32(labels[place])]
        factor = weights[place] * row_factor(table, first + place)
        for feature in range(len(values)):
            own[feature] += factor * number(values[feature])
        own[len(values)] += weights[place]
