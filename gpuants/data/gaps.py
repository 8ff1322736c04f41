"""Fill the gaps in a table's numbers, in a way that a model can repeat on each later row.

One value for all of a column's gaps would make the rows that have them a cluster of their own.
"""

import numpy as np

FILLING_CHOICES = ("similar", "impute")
MISSING_CHOICES = ("drop", *FILLING_CHOICES)
_MAX_DONORS, _MIN_DONORS, _MAX_DONOR_CELLS = 200, 20, 100_000
_ROWS_PER_DONOR = 5  # So that a model holds no row's own values.
_MAX_NEIGHBOURS = 20  # Searched for that many values of each column.
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS = 2000, 200_000
_BLOCK_CELLS = 2**20
_MAX_SCALED = 1e6  # A stray value must not drown the other columns in rounding.
_DECIMALS = 9  # Ties must fall the same way in a block of any size.


def find_donors(X: np.ndarray) -> np.ndarray:
    """Return complete rows that cover X, each the mean of a few similar rows. NaN is a gap."""
    medians = np.nanmedian(X, axis=0)
    count = max(_MIN_DONORS, min(_MAX_DONORS, _MAX_DONOR_CELLS // X.shape[1]))
    size = max(count * _ROWS_PER_DONOR, min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS // X.shape[1]))
    sample = X[np.random.default_rng(0).permutation(len(X))[:size]]
    scaled = _scaled(sample, np.where(np.isnan(sample), medians, sample))
    # Rows with gaps may lie between groups, so each donor grows from the fullest row nearby.
    near = _neighbours(scaled[:count], scaled)
    fullest = near[np.arange(len(near)), np.isnan(sample).sum(axis=1)[near].argmin(axis=1)]
    donors = []
    for nearest in _neighbours(scaled[fullest], scaled):
        is_taken = ~np.isnan(sample[nearest])
        is_taken &= is_taken.cumsum(axis=0) <= _ROWS_PER_DONOR
        sums, counts = sample[nearest].sum(axis=0, where=is_taken), is_taken.sum(axis=0)
        donors.append(np.where(counts > 0, sums / np.maximum(counts, 1), medians))
    return np.array(donors)


def fill_gaps(X: np.ndarray, fill_values: np.ndarray) -> np.ndarray:
    """Return X without NaN. `fill_values` has a value for each column, or rows of donors.

    A row takes from the donor that is nearest in the columns that it has.
    """
    gaps = np.isnan(X)
    if fill_values.ndim == 1:
        return np.where(gaps, fill_values, X)
    filled = np.where(gaps, np.median(fill_values, axis=0), X)
    rows = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))
    donors, height = _scaled(fill_values, fill_values), 1 + _BLOCK_CELLS // max(fill_values.shape)
    for first in range(0, len(rows), height):
        block = rows[first : first + height]
        nearest = _distances(_scaled(X[block], fill_values), donors).argmin(axis=1)
        filled[block] = np.where(gaps[block], fill_values[nearest], X[block])
    return filled


def _neighbours(rows: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return the positions of each row's nearest in the sample, by the columns that both have."""
    from sklearn.metrics.pairwise import nan_euclidean_distances

    distances = nan_euclidean_distances(rows, sample)
    return np.argsort(distances, axis=1, kind="stable")[:, :_MAX_NEIGHBOURS]


def _scaled(X: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Measure X from the medians of `reference`, in its mean distances from them."""
    middles = np.median(reference, axis=0)
    spreads = np.abs(reference - middles).mean(axis=0)
    with np.errstate(over="ignore"):
        scaled = (X - middles) / np.where(spreads > 0, spreads, np.inf)
    return np.clip(scaled, -_MAX_SCALED, _MAX_SCALED)


def _distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return squared distances over the columns that each row has, less that row's own square."""
    has_value = ~np.isnan(rows)
    return (has_value @ (points**2).T - 2 * np.nan_to_num(rows) @ points.T).round(_DECIMALS)
