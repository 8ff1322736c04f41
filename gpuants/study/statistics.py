"""Confidence intervals, and tests between methods."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats


def margin(deviation: Any, count: Any) -> Any:
    """Half the width of Student's 95% interval for a mean; NaN for a single value."""
    return stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)


def mean_curve(runs: pd.DataFrame, key: str, score: str, repeats: list[str]) -> pd.DataFrame:
    """The `mean` score and its `margin` for each value of `key`.

    Runs with one seed are averaged first: the seeds are the independent repeats, not the other
    swept parameters.
    """
    scores = runs[score].astype(float)
    by_seed = scores.groupby([runs[name] for name in (key, *repeats)], sort=False).mean().dropna()
    by_value = by_seed.groupby(level=0, sort=False)
    return pd.DataFrame(
        {"mean": by_value.mean(), "margin": margin(by_value.std(), by_value.count())}
    )


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment for testing several hypotheses at once."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(stepped, 1)
    return adjusted


def pairwise_tests(samples: Mapping[str, np.ndarray], lower_is_better: bool) -> pd.DataFrame:
    """Two-sided Mann-Whitney tests of all pairs, with Vargha and Delaney's effect size A."""
    rows = []
    for (first, ours), (second, theirs) in combinations(samples.items(), 2):
        test = stats.mannwhitneyu(ours, theirs)
        larger = test.statistic / (len(ours) * len(theirs))
        p_value = np.nan_to_num(test.pvalue, nan=1.0)  # NaN when all the values tie.
        rows.append((first, second, 1 - larger if lower_is_better else larger, p_value))
    table = pd.DataFrame(rows, columns=["first", "second", "effect size A", "p"])
    return table.assign(**{"p (Holm)": holm(table["p"].to_numpy())})


def compare_across(ranks: pd.DataFrame) -> tuple[str, float]:
    """The name and p-value of a test that methods (columns) differ over data sets (rows)."""
    if ranks.shape[1] == 2:  # Friedman's test needs three, and for two it is the sign test.
        first, second = ranks.to_numpy().T
        wins, decided = int((first < second).sum()), int((first != second).sum())
        return "sign test", stats.binomtest(wins, decided).pvalue if decided else 1.0
    if (ranks.nunique(axis=1) == 1).all():
        return "Friedman test", 1.0
    return "Friedman test", stats.friedmanchisquare(*ranks.to_numpy().T).pvalue
