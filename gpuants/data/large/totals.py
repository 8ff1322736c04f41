"""What is added up over all rows: the features' moments, the clusters' sums, and remarks."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from gpuants.data.dataset import Column, Dataset
from gpuants.data.features import listing
from gpuants.data.scaling import MAX_INFLATION, STANDARDISED, scale

_LISTED_ROWS = 5


class Moments(NamedTuple):
    n_rows: int
    means: np.ndarray
    squares: np.ndarray  # Summed, about the means.
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        means = X.mean(axis=0)
        offsets = X - means
        squares = np.einsum("ij,ij->j", offsets, offsets)
        return cls(len(X), means, squares, X.min(axis=0), X.max(axis=0))

    def merged(self, later: Self) -> Self:
        n_rows, step = self.n_rows + later.n_rows, later.means - self.means
        return type(self)(
            n_rows,
            self.means + step * (later.n_rows / n_rows),
            self.squares + later.squares + step**2 * (self.n_rows * later.n_rows / n_rows),
            np.minimum(self.lows, later.lows),
            np.maximum(self.highs, later.highs),
        )


def scaled_as_all_rows(sample: Dataset, moments: Moments) -> Dataset:
    """Return the scaled sample, with the figures of all rows wherever moments can give them."""
    if sample.scaling is None:
        return sample
    scaling, kind = sample.scaling, sample.scaling.kind
    notes = [
        f"data.scale={kind} was measured on {'all rows' if kind == 'minmax' else 'the sample'}."
    ]
    if kind in ("minmax", "log"):
        extended = np.vstack([sample.original, moments.lows, moments.highs])
        scaling = scale(replace(sample, unscaled=extended), kind).scaling or scaling
    elif kind in STANDARDISED:
        deviations = np.sqrt(moments.squares / moments.n_rows)
        is_number = ~np.isin(np.arange(len(deviations)), list(sample.spans)) & (deviations > 0)
        is_number &= scaling.log_unit == 0
        # A stray value that multiplies the deviation would silence its whole column.
        has_strays = (deviations > MAX_INFLATION * scaling.divisor) & np.ptp(sample.X, 0).astype(
            bool
        )
        is_exact = is_number & ~has_strays
        offset = np.where(is_exact, moments.means, scaling.offset)
        scaling = replace(
            scaling, offset=offset, divisor=np.where(is_exact, deviations, scaling.divisor)
        )
        but = ", and the logarithms on the sample" if kind == "auto" else ""
        notes = [f"data.scale={kind} was measured on all rows{but}."]
        if names := np.array(sample.features)[is_number & has_strays].tolist():
            notes.append(f"Scaled as in the sample, because of a few far values: {listing(names)}.")
    X = scaling.apply(sample.original, sample.features)
    return replace(sample, X=X, scaling=scaling, notes=sample.notes + notes)


class Remarks(NamedTuple):
    """For each remark, how many rows it is true of, and the numbers of the first few."""

    found: dict[str, tuple[int, list[int]]]

    @classmethod
    def of(cls, rows: dict[str, np.ndarray]) -> Self:
        return cls({text: (len(each), each[:_LISTED_ROWS].tolist()) for text, each in rows.items()})

    def merged(self, later: Self) -> Self:
        found = dict(self.found)
        for text, (count, rows) in later.found.items():
            earlier_count, earlier_rows = found.get(text, (0, []))
            found[text] = earlier_count + count, (earlier_rows + rows)[:_LISTED_ROWS]
        return type(self)(found)

    def lines(self) -> list[str]:
        return [
            f"{text}: {count:,} of all rows ({', '.join(map(str, rows))}"
            f"{', ...' if count > len(rows) else ''})."
            for text, (count, rows) in self.found.items()
        ]


class ClusterTotals(NamedTuple):
    sizes: np.ndarray
    by_column: dict[int, np.ndarray]
    """By position, with a row for each cluster: its count of each level, or its sum and count."""

    @classmethod
    def of(cls, columns: list[Column], values: np.ndarray, labels: np.ndarray, k: int) -> Self:
        by_column = {}
        for column, own in zip(columns, values, strict=True):
            if column.levels is None:
                sums = np.bincount(labels, np.nan_to_num(own), k)
                by_column[column.position] = np.c_[sums, np.bincount(labels, ~np.isnan(own), k)]
            else:
                width = len(column.levels)
                pairs = (labels * width + own.astype(int))[own >= 0]
                by_column[column.position] = np.bincount(pairs, minlength=k * width).reshape(k, -1)
        return cls(np.bincount(labels, minlength=k), by_column)

    def merged(self, later: Self) -> Self:
        by_column = {place: own + later.by_column[place] for place, own in self.by_column.items()}
        return type(self)(self.sizes + later.sizes, by_column)
