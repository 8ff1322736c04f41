"""One column, summarised for each cluster: means for numbers, and shares for categories."""

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import NamedTuple

import numpy as np

from gpuants.data.categories import BLANK, is_flag, level_key, yes_level
from gpuants.data.cells.dates import date_text
from gpuants.data.dataset import Column
from gpuants.data.outliers import max_outliers
from gpuants.report.segments.wording import (
    ROUNDING,
    are_years,
    level_phrases,
    number_text,
    percent,
    shortened,
)

_MAX_SAMPLED_ROWS = 20_000
# A cluster's row must exceed another row this much more often than half the time, to be high.
_MIN_RANK_LEAD = 0.05
_MIN_OTHERS_SHARE = 0.3  # Dividing by a smaller share would make much of a slight difference.
_MIN_SECOND_SHARE = 0.1  # Of a category that is shown under the leading one.
_MAX_ABSENT_SHARE = 0.02
_MAX_SHORT_LETTERS, _MAX_LEVEL_LETTERS = 32, 40


class Groups:
    """The rows of each cluster. `members[p]` holds those of cluster `clusters[p]`."""

    def __init__(self, labels: np.ndarray) -> None:
        # NumPy sorts small integers by radix, which is several times faster.
        order = np.argsort(labels.astype(np.min_scalar_type(-1 - labels.max())), kind="stable")
        order = order[labels[order] >= 0]
        counts = np.bincount(labels[order])
        self.clusters: np.ndarray = np.flatnonzero(counts)
        self.sizes = counts[self.clusters]
        self._sizes_with_noise = np.append(self.sizes, len(labels) - self.sizes.sum())
        self.members = np.split(order, np.cumsum(self.sizes)[:-1])
        self.samples = [_thinned(rows) for rows in self.members]
        self.positions = np.append(np.cumsum(counts > 0) - 1, len(self.clusters))[labels]
        """Each row's place in `clusters`. Noise comes after the last."""
        # The reference leaves out the outliers, beside which all real clusters would look alike.
        groups = [rows for rows in self.members if len(rows) > max_outliers(len(labels))]
        self.reference = _thinned(np.concatenate(groups or self.members))
        self.others_shares = np.maximum(_MIN_OTHERS_SHARE, 1 - self.sizes / self.sizes.sum())
        """Dividing by these turns a difference from all rows into one from the other rows."""

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return each cluster's mean without the gaps, and last that of all rows."""
        count, gaps = len(self.clusters), np.isnan(values)
        sizes = self._sizes_with_noise
        if gaps.any():
            sizes = np.bincount(self.positions[~gaps], minlength=count + 1)
            values = np.where(gaps, 0, values)
        sums = np.bincount(self.positions, values, count + 1)
        sums[count], sizes = sums.sum(), np.append(sizes[:count], sizes.sum())
        return sums / np.where(sizes > 0, sizes, np.nan)


class Trait(NamedTuple):
    short: str
    """As a name has it: "high income"."""
    full: str
    """With its figure: "high income (61,200)"."""
    signature: bytes
    """Equal for two traits that say the same of every cluster."""


class NumberSummary:
    """`scaled` is the column as the method saw it. The position -1 stands for all rows."""

    def __init__(self, column: Column, groups: Groups, scaled: np.ndarray | None) -> None:
        self.column, self._groups = column, groups
        self.means = groups.means(column.values)
        reference = column.values[groups.reference]
        self._reference = reference[np.isfinite(reference)]
        self.spread = float(self._reference.std()) if len(self._reference) else 0.0
        centres = self.means[:-1] if scaled is None else groups.means(scaled)[:-1]
        basis = self._reference if scaled is None else scaled[groups.reference]
        self.contrasts = np.zeros(len(centres))
        """Each mean's distance from the reference's, in deviations."""
        if len(basis):
            deviation = self.spread if scaled is None else basis.std()
            # A column that is constant in the reference has only rounding noise for its spread.
            spread = max(deviation, ROUNDING * np.fmax.reduce(np.abs(centres))) or 1
            self.contrasts = np.where(np.isnan(centres), 0, (centres - basis.mean()) / spread)

    @cached_property
    def is_year(self) -> bool:
        return not self.column.unit and are_years(self._reference)

    @property
    def title(self) -> str:
        has_unit = self.column.unit and not self.column.is_date
        return f"{self.column.name} ({self.column.unit})" if has_unit else self.column.name

    def text(self, value: float) -> str:
        return number_text(value, self.spread, is_date=self.column.is_date, is_year=self.is_year)

    def headline(self, position: int) -> str:
        return self.text(self.means[position])

    def detail(self, position: int) -> str:
        """Return the middle half of the rows, as markup."""
        values = self._values(position)
        if len(values) < 2:
            return ""
        return " to ".join(map(self.text, np.percentile(values, [25, 75], method="nearest")))

    def tint(self, position: int) -> float:
        """Return the contrast if the mean and the ranks in the original units agree, else 0.

        A contrast is of scaled means, so a logarithm or one extreme row can set its sign.
        """
        contrast, values = self.contrasts[position], self._values(position)
        if not contrast or not len(self._reference) or not len(values):
            return 0.0
        ranks = self._ordered.searchsorted(values) + self._ordered.searchsorted(values, "right")
        lead = ranks.mean() / (2 * len(self._ordered)) - 0.5
        sign = np.sign(contrast)
        ranks_agree = sign * lead / self._groups.others_shares[position] >= _MIN_RANK_LEAD
        mean_agrees = sign * (self.means[position] - self._reference.mean()) > 0
        return contrast if mean_agrees and ranks_agree else 0.0

    def trait(self, position: int) -> Trait | None:
        if not (contrast := self.tint(position)):
            return None
        high, low = ("late", "early") if self.column.is_date or self.is_year else ("high", "low")
        word, name = high if contrast > 0 else low, self.column.name
        return Trait(
            f"{word} {shortened(name, _MAX_SHORT_LETTERS)}",
            f"{word} {name} ({self.headline(position)})",
            self.means.tobytes(),
        )

    def figures(self) -> dict[str, list]:
        """Return the columns that it adds to a table with a row for each cluster."""
        means = self.means[:-1].tolist()
        if self.column.is_date:
            means = [None if np.isnan(mean) else date_text(mean) for mean in means]
        return {self.column.name: means}

    @cached_property
    def _ordered(self) -> np.ndarray:
        return np.sort(self._reference)

    def _values(self, position: int) -> np.ndarray:
        rows = self._groups.samples[position] if position >= 0 else self._groups.reference
        values = self.column.values[rows]
        return np.sort(values[np.isfinite(values)])


@dataclass(eq=False)
class CategorySummary:
    """`shares` has a row for each cluster, and a last one for all rows."""

    column: Column
    shares: np.ndarray
    level_contrasts: np.ndarray
    absence_contrasts: np.ndarray
    """Of a level that a cluster lacks, where the other two can be named instead."""

    @classmethod
    def of(cls, column: Column, groups: Groups) -> "CategorySummary":
        count = len(column.levels or [])
        pairs = groups.positions * count + column.values
        counts = np.bincount(pairs, minlength=(len(groups.clusters) + 1) * count).reshape(-1, count)
        counts[-1] = counts.sum(axis=0)
        shares = counts / counts.sum(axis=1, keepdims=True)
        usual = np.bincount(column.values[groups.reference], minlength=count) / len(
            groups.reference
        )
        spreads = np.sqrt(np.maximum(usual * (1 - usual), 1 / len(groups.reference)))
        # A level that few of a cluster's rows have says little about it, however rare it is.
        weights = np.minimum(1, np.sqrt(2 * shares[:-1]))
        contrasts = (shares[:-1] - usual) / spreads
        is_absent = (shares[:-1] <= _MAX_ABSENT_SHARE) & (count == 3)
        return cls(column, shares, weights * contrasts, np.where(is_absent, -contrasts, 0))

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Of the level that is most typical of each cluster, by its presence or its absence."""
        return np.maximum(self.level_contrasts, self.absence_contrasts).max(axis=1)

    @cached_property
    def rated_level(self) -> int | None:
        """The level whose rate sums up a flag: yes, or else the rarer of two."""
        levels = self._levels
        if (yes := yes_level(levels)) is not None:
            return yes
        if len(levels) != 2:
            return None
        return 1 - levels.index(BLANK) if BLANK in levels else int(self.shares[-1].argmin())

    @property
    def title(self) -> str:
        if self.rated_level is None or yes_level(self._levels) is not None:
            return self.column.name
        return f"{self.column.name}: {self._levels[self.rated_level]}"

    def headline(self, position: int) -> str:
        """Return a flag's rate, or the leading category and its share."""
        if self.rated_level is not None:
            return "" if np.isnan(rate := self._rates[position]) else percent(rate)
        return self._ranked(position, 0)

    def detail(self, position: int) -> str:
        """Return the next most common category, as markup."""
        if self.rated_level is not None or len(self._levels) < 2:
            return ""
        is_notable = np.sort(self.shares[position])[-2] >= _MIN_SECOND_SHARE
        return escape(self._ranked(position, 1)) if is_notable else ""

    def tint(self, position: int) -> float:
        if self.rated_level is None:
            return max(0.0, self.level_contrasts[position, self.shares[position].argmax()])
        rate, usual = self._rates[[position, -1]]
        return np.nan_to_num(np.sign(rate - usual)) * self.contrasts[position]

    def trait(self, position: int) -> Trait:
        column, level = self.column, int(self.level_contrasts[position].argmax())
        share = self.shares[position, level]
        if self.contrasts[position] > self.level_contrasts[position, level]:
            level = int(self.absence_contrasts[position].argmax())
            share, others = 1 - self.shares[position, level], np.delete(self._levels, level)
            column = replace(column, levels=[" or ".join(others)] * len(self._levels))
        word, short_name = (
            "" if share > 0.5 else "often ",
            shortened(column.name, _MAX_SHORT_LETTERS),
        )
        short = level_phrases(column, short_name)[level]
        return Trait(
            word + shortened(short, len(short_name) + _MAX_SHORT_LETTERS),
            f"{word}{level_phrases(column, column.name)[level]} ({percent(share)})",
            self.shares[:, level].tobytes(),
        )

    def figures(self) -> dict[str, list]:
        """Return the columns that it adds to a table with a row for each cluster."""
        name, shares = self.column.name, self.shares[:-1].T.tolist()
        if yes_level(self._levels) is not None:
            return {name: self._rates[:-1].tolist()}
        return {f"{name}={level}": each for level, each in zip(self._levels, shares, strict=True)}

    @cached_property
    def _rates(self) -> np.ndarray:
        """The shares of `rated_level`. Those of yes are among the rows that have an answer."""
        shares = self.shares[:, self.rated_level]
        if yes_level(self._levels) is None:
            return shares
        has_answer = [level_key(level) != "" for level in self._levels]
        with np.errstate(invalid="ignore"):
            return shares / self.shares[:, has_answer].sum(axis=1)

    @property
    def _levels(self) -> list[str]:
        return self.column.levels or []

    def _ranked(self, position: int, rank: int) -> str:
        level = np.argsort(-self.shares[position], kind="stable")[rank]
        name = shortened(self._levels[level], _MAX_LEVEL_LETTERS)
        return f"{name} ({percent(self.shares[position, level])})"


Summary = NumberSummary | CategorySummary


def summarise(column: Column, groups: Groups, scaled: np.ndarray | None) -> Summary:
    """Summarise a column of any kind. A flag of numbers counts as a category."""
    if column.levels is None and not column.unit and is_flag(column.values):
        lowest, gaps = int(np.nanmin(column.values)), np.isnan(column.values)
        levels = [str(lowest), str(lowest + 1), *([BLANK] if gaps.any() else [])]
        codes = np.where(gaps, 2, column.values - lowest).astype(np.int16)
        column = replace(column, values=codes, levels=levels)
    if column.levels is None:
        return NumberSummary(column, groups, scaled)
    return CategorySummary.of(column, groups)


def _thinned(rows: np.ndarray) -> np.ndarray:
    """All the rows, or a seeded sample: every nth row could follow a period in the table."""
    if len(rows) <= _MAX_SAMPLED_ROWS:
        return rows
    return np.random.default_rng(0).choice(rows, _MAX_SAMPLED_ROWS, replace=False, shuffle=False)
