"""A rule of up to three conditions for each cluster, which picks out its rows as well as it can."""

import math
from typing import NamedTuple

import numpy as np

from gpuants.data.cells.dates import date_text
from gpuants.data.model import Rule
from gpuants.report.segments.profiles import Profiles
from gpuants.report.segments.summaries import NumberSummary, Summary

_MAX_CONDITIONS = 3
_MAX_COLUMNS = 40
_SEARCHED_ROWS, _MIN_ROWS_PER_CLUSTER = 4000, 100
_MIN_GAIN = 0.01  # In F1, for which a further condition is worth reading.
_MIN_GAIN_IN_ROWS, _MAX_PRICE = 1.5, 0.05
_FINEST_STEP = 0.03  # Of a threshold, in deviations of its column.
_MAX_PASSES = 3


class _Condition(NamedTuple):
    summary: Summary
    value: float
    """A threshold that the column exceeds, or the code of a level that it has."""
    is_negated: bool

    def holds(self, rows: np.ndarray | slice) -> np.ndarray:
        values = self.summary.column.values[rows]
        if isinstance(self.summary, NumberSummary):
            return values <= self.value if self.is_negated else values > self.value
        return (values == self.value) != self.is_negated

    def phrase(self) -> str:
        """Return the words that follow the column's name."""
        column = self.summary.column
        if not isinstance(self.summary, NumberSummary):
            levels = list(column.levels or [])
            level = levels.pop(int(self.value))
            if not self.is_negated:
                return f"is {level}"
            return f"is {' or '.join(levels)}" if len(levels) <= 2 else f"is other than {level}"
        if column.is_date or self.summary.is_year:
            moment = date_text(math.floor(self.value)) if column.is_date else f"{self.value:.15g}"
            return f"{'up to' if self.is_negated else 'after'} {moment}"
        return f"{'at most' if self.is_negated else 'over'} {self.value:,.15g}"


def _in_words(conditions: list[_Condition]) -> str:
    """Join the conditions, and name each column once: "age over 30 but at most 40"."""
    phrases: dict[str, list[str]] = {each.summary.column.name: [] for each in conditions}
    for condition in sorted(conditions, key=lambda each: each.is_negated):
        phrases[condition.summary.column.name].append(condition.phrase())
    parts = (
        f"{name} {' but '.join(own).replace(' but is other than ', ' or ')}"
        for name, own in phrases.items()
    )
    return " and ".join(parts)


def find_rules(profiles: Profiles) -> list[Rule]:
    """Return a rule for each shown cluster that a condition helps to find, counted on all rows."""
    search, rules = _Search(profiles), []
    for position in profiles.shown:
        if not (conditions := search.best_rule(position)):
            continue
        picked = np.ones(len(profiles.labels), bool)
        for condition in conditions:
            picked &= condition.holds(slice(None))
        right = int(picked[profiles.members[position]].sum())
        rule = Rule(
            cluster=int(profiles.clusters[position]),
            text=_in_words(conditions),
            precision=right / max(1, int(picked.sum())),
            recall=right / int(profiles.sizes[position]),
        )
        rules.append(rule)
    return rules


class _Search:
    """Maximises F1 on a weighted sample, by replacing one condition at a time with the best."""

    def __init__(self, profiles: Profiles) -> None:
        generator = np.random.default_rng(0)
        share = _SEARCHED_ROWS / len(profiles.labels)
        samples, weights = [], []
        for position in [*profiles.shown, None]:
            if position is None:  # Noise, and the clusters that get no rule.
                rows = np.flatnonzero(~np.isin(profiles.positions, profiles.shown))
            else:
                rows = profiles.members[position]
            size = min(len(rows), max(_MIN_ROWS_PER_CLUSTER, round(share * len(rows))))
            samples.append(generator.choice(rows, size, replace=False))
            weights.append(np.full(size, len(rows) / max(size, 1)))
        self._rows, self._weights = np.concatenate(samples), np.concatenate(weights)
        self._positions = profiles.positions[self._rows]
        self._summaries = profiles.most_telling(profiles.features, _MAX_COLUMNS)
        self._coded = [
            np.unique(each.column.values[self._rows], return_inverse=True)
            for each in self._summaries
        ]
        self._additions: dict[tuple[frozenset, float], list[_Condition]] = {}  # For one cluster.

    def best_rule(self, position: int) -> list[_Condition]:
        own = np.where(self._positions == position, self._weights, 0)
        if own.all():
            return []
        self._additions.clear()
        # One row moves F1 by about half a row's share, and must not earn a condition of its own.
        price = np.clip(_MIN_GAIN_IN_ROWS / (2 * own.sum()), _MIN_GAIN, _MAX_PRICE)
        # F1 alone starts a small cluster's rule in a tail, so a second search keeps its rows.
        best: list[_Condition] = []
        best_worth = -math.inf
        for recall_weight in (1, self._weights.sum() / own.sum()):
            rule: list[_Condition] = []
            for _ in range(_MAX_CONDITIONS):
                rule = rule + self._best_addition(rule, own, recall_weight)
                improved = self._improved(rule, own)
                if (worth := self._score(improved, own) - price * len(rule)) > best_worth:
                    best, best_worth = improved, worth
                if best_worth >= 1 - price * (len(best) + 1) and len(best) <= len(rule):
                    break  # No longer rule could earn its price.
        return best

    def _improved(self, rule: list[_Condition], own: np.ndarray) -> list[_Condition]:
        """An early condition was chosen to stand alone, and can often be loosened later."""
        for _ in range(_MAX_PASSES if len(rule) > 1 else 0):
            before = rule
            for place in range(len(rule)):
                others = rule[:place] + rule[place + 1 :]
                other = rule[:place] + self._best_addition(others, own) + rule[place + 1 :]
                if self._score(other, own) > self._score(rule, own):
                    rule = other
            if rule is before:
                break
        return rule

    def _picked(self, rule: list[_Condition]) -> np.ndarray:
        picked = np.ones(len(self._rows), bool)
        for condition in rule:
            picked &= condition.holds(self._rows)
        return picked

    def _score(self, rule: list[_Condition], own: np.ndarray) -> float:
        picked = self._picked(rule)
        return 2 * own[picked].sum() / (own.sum() + self._weights[picked].sum())

    def _best_addition(
        self, rule: list[_Condition], own: np.ndarray, recall_weight: float = 1
    ) -> list[_Condition]:
        """Return the best further condition by F-beta, in a list; empty if no column varies."""
        key = frozenset((id(each.summary), *each[1:]) for each in rule), recall_weight
        if key not in self._additions:
            self._additions[key] = self._find_addition(rule, own, recall_weight)
        return self._additions[key]

    def _find_addition(
        self, rule: list[_Condition], own: np.ndarray, recall_weight: float
    ) -> list[_Condition]:
        picked = np.flatnonzero(self._picked(rule))
        weights, own_total = (own[picked], self._weights[picked]), own.sum()
        best, best_score = None, 0.0
        for summary, (distinct, codes) in zip(self._summaries, self._coded, strict=True):
            sums = np.array([np.bincount(codes[picked], each, len(distinct)) for each in weights])
            present = np.flatnonzero((sums[1] > 0) & ~np.isnan(distinct))
            sums, values = sums.take(present, axis=1), distinct[present]
            if len(values) < 2:
                continue
            meeting = sums
            if isinstance(summary, NumberSummary):
                meeting = sums.sum(axis=1, keepdims=True) - sums.cumsum(axis=1)[:, :-1]
            right, all_picked = np.stack([meeting, sums.sum(axis=1, keepdims=True) - meeting], 1)
            scores = right / (recall_weight * own_total + all_picked)
            is_negated, at = np.unravel_index(scores.argmax(), scores.shape)
            if scores.max() > best_score:
                best, best_score = (summary, values[at : at + 2], bool(is_negated)), scores.max()
        if best is None:
            return []
        summary, (value, *following), negated = best
        if isinstance(summary, NumberSummary):
            value = _round_threshold(value, following[0], _FINEST_STEP * summary.spread)
        return [_Condition(summary, value, negated)]


def _round_threshold(low: float, high: float, finest: float) -> float:
    """Return the roundest number from `low` to below `high`, or within `finest` of them."""
    middle, slack = (low + high) / 2, max(0.0, finest - (high - low)) / 2
    exponent = math.ceil(math.log10(high - low + 2 * slack)) + 1
    for digits in range(-exponent, -exponent + 3):
        # Rounding down as well keeps "over 2" for whole numbers, where "over 2.5" would also do.
        for candidate in (round(float(middle), digits), round(float(low), digits)):
            if low - slack <= candidate < high + slack:
                return candidate + 0.0  # Never -0.
    return float(low)
