"""Merging the closest pair of weighted centres again and again, on the host."""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import cpu_kernel
from gpuants.backend.parallel import parallel_for
from gpuants.ops.costs.indices import calinski_harabasz

_MAX_WORK_PER_CALL = 10**8  # Coordinates compared for a colony between checks for Ctrl-C.
_SEARCHES_PER_CENTRE = 8  # Nearly always enough to finish in one call.
_MIN_WITHIN_SHARE = 1e-12  # Of the total sum of squares. Less is rounding.


class _Merging(NamedTuple):
    """Every array is float64 and (colonies, k), unless it says otherwise."""

    centres: np.ndarray  # (colonies, d, k)
    sizes: np.ndarray
    bounds: np.ndarray  # Squared. No pair is closer than the lesser of its two.
    longest: np.ndarray  # (colonies,): the longest squared link so far.
    heights: np.ndarray  # The least squared limit at which each centre is absorbed,
    rises: np.ndarray  # and the sum of squares that this adds.


def merge_close_centres(
    centres: np.ndarray, sizes: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge while a colony's closest pair is within its limit. Return the new centres and sizes.

    `centres` is (colonies, k, d). A centre of size 0 takes no part, and an absorbed one gets it.
    """
    merged = _merged(centres, sizes, limits)
    return merged.centres.transpose(0, 2, 1), merged.sizes


def clearest_limits(
    centres: np.ndarray, sizes: np.ndarray, total: float, lows: np.ndarray, highs: np.ndarray
) -> np.ndarray:
    """The limit in each colony's range at which merging gives the best Calinski-Harabasz index.

    `total` is the objects' sum of squares about their mean.
    """
    merged = _merged(centres, sizes, highs)
    heights, rises = np.sqrt(merged.heights), merged.rises
    order = np.argsort(heights, axis=1)
    # Column s describes the limits at which s merges are made.
    heights = np.pad(np.take_along_axis(heights, order, axis=1), [(0, 0), (1, 0)])
    edges = np.clip(heights, lows[:, None], highs[:, None])
    rises = np.pad(np.take_along_axis(rises, order[:, :-1], axis=1), [(0, 0), (1, 0)])
    n_objects = np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    means = np.einsum("ck,ckd->cd", sizes / n_objects, centres)
    between = np.einsum("ck,ckd->c", sizes, np.square(centres - means[:, None]))
    between = between[:, None] - rises.cumsum(axis=1)
    counts = np.count_nonzero(sizes, axis=1)[:, None] - np.arange(sizes.shape[1])
    within = np.maximum(total - between, _MIN_WITHIN_SHARE * total)
    indices = calinski_harabasz(between, within, n_objects, counts)
    best = np.where((counts > 1) & (np.diff(edges) > 0), indices, -np.inf).argmax(axis=1)
    return np.take_along_axis(edges, best[:, None] + [0, 1], axis=1).mean(axis=1)


def _merged(centres: np.ndarray, sizes: np.ndarray, limits: np.ndarray) -> _Merging:
    merging = _Merging(
        centres=np.array(centres.transpose(0, 2, 1), float, order="C"),
        sizes=sizes.astype(float),
        bounds=np.where(sizes > 0, 0, np.inf),
        longest=np.zeros(len(sizes)),
        heights=np.full(sizes.shape, np.inf),
        rises=np.zeros(sizes.shape),
    )
    squares, k = np.square(limits, dtype=float), sizes.shape[1]
    n_searches = min(_SEARCHES_PER_CENTRE * k, 1 + _MAX_WORK_PER_CALL // centres[0].size)
    args = merging, squares, n_searches
    merge_some = parallel_for(_merge, len(sizes), n_searches * centres.size, args)
    while (merging.bounds.min(axis=1) <= squares).any():
        merge_some()
    return merging


@cpu_kernel(allocates=False, is_internal=True)
def _find_nearest(centres: np.ndarray, sizes: np.ndarray, one: int, squares: np.ndarray) -> np.intp:
    """Fill `squares` with the squared distances from centre `one` to the others in use."""
    for other in range(len(sizes)):
        squares[other] = 0.0 if sizes[other] else np.inf
    squares[one] = np.inf
    for f in range(len(centres)):
        own = centres[f, one]
        for other in range(len(sizes)):
            squares[other] += (centres[f, other] - own) * (centres[f, other] - own)
    return squares.argmin()


@cpu_kernel
def _merge(first: int, last: int, merging: _Merging, limits: np.ndarray, n_searches: int) -> None:
    """Check the least bound again and again, and merge its pair whenever it is exact."""
    squares = np.empty(merging.sizes.shape[1])
    for c in range(first, last):
        centres, sizes, bounds = merging.centres[c], merging.sizes[c], merging.bounds[c]
        for _ in range(n_searches):
            one = bounds.argmin()
            if bounds[one] > limits[c]:
                break
            other = _find_nearest(centres, sizes, one, squares)
            if squares[other] > bounds[one]:
                bounds[one] = squares[other]
                continue
            square = squares[other]
            one, other = min(one, other), max(one, other)
            share = sizes[other] / (sizes[one] + sizes[other])
            merging.heights[c, other] = merging.longest[c] = max(merging.longest[c], square)
            merging.rises[c, other] = sizes[one] * share * square
            for f in range(len(centres)):
                centres[f, one] += share * (centres[f, other] - centres[f, one])
            sizes[one] += sizes[other]
            sizes[other], bounds[other] = 0, np.inf
            # Any gap that shrank ends at the merged centre, so its own bound covers them all.
            bounds[one] = squares[_find_nearest(centres, sizes, one, squares)]
