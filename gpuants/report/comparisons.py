"""The part of a sweep's report that tests whether methods differ."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpuants.report.curves import score_name
from gpuants.report.page import Section
from gpuants.study.ranking import Ranking, lower_is_better
from gpuants.study.results import Results
from gpuants.study.statistics import compare_across, pairwise_tests

_EFFECT_NOTE = (
    "A is the chance that a run of the first method beats a run of the second, with ties counted "
    "as half: 0.5 is no difference. Holm's correction covers all the pairs in this table."
)
_BEST_SETTING_NOTE = (
    " Each method is represented by its best setting, chosen on these same runs, which flatters "
    "the methods that had more settings to choose from."
)


def comparison_sections(results: Results, rankings: list[Ranking]) -> Iterator[Section]:
    ranks, sources = {}, {}
    for ranking in rankings:
        samples = _best_of_each(ranking, results.contender)
        lower = lower_is_better(ranking.score)
        means = pd.Series({name: values.mean() for name, values in samples.items()}, dtype=float)
        ranks[ranking.problem] = means if lower else -means
        rows = results.dataset(ranking.runs[0].index[0]).original
        sources[ranking.problem] = hashlib.sha256(np.ascontiguousarray(rows).data).digest()
        if len(samples) > 1 and max(map(len, samples.values())) > 1:
            yield Section(
                f"{ranking.problem}: Mann-Whitney tests of {score_name(ranking.score)}",
                _EFFECT_NOTE + _BEST_SETTING_NOTE * (len(ranking.runs) > len(samples)),
                table=pairwise_tests(samples, lower),
            )
    yield from _across_data_sets(_once_each(pd.DataFrame(ranks).T.dropna(axis=1), sources))


def _once_each(scores: pd.DataFrame, sources: dict[str, bytes]) -> pd.DataFrame:
    """Ranks on each table. Its scalings, or its values of k, are not independent evidence."""
    variants = scores.rank(axis=1).groupby(sources, sort=False)
    return variants.mean().set_axis([" / ".join(each.index) for _, each in variants]).rank(axis=1)


def _best_of_each(ranking: Ranking, contender: str) -> dict[str, np.ndarray]:
    samples: dict[str, np.ndarray] = {}
    for runs in ranking.runs:
        values = runs[ranking.score].dropna().to_numpy(float)
        if len(values):
            # Equal clusterings can differ in the last digit of a score, which must count as a tie.
            rounded = np.array([float(f"{value:.10g}") for value in values])
            samples.setdefault(runs[contender].iloc[0], rounded)
    return samples


def _across_data_sets(ranks: pd.DataFrame) -> Iterator[Section]:
    if min(ranks.shape) < 2:
        return
    name, p_value = compare_across(ranks)
    text = (
        f"Methods are ranked on each of the {len(ranks)} data sets by the mean score of their best "
        f"setting; 1 is best. The {name} gives p = {p_value:.3g}."
    )
    text += " Friedman's test reduces to it for two methods." * (ranks.shape[1] == 2)
    text += " So few data sets give it little power, and only a rough p." * (len(ranks) < 6)
    table = ranks.T.assign(**{"mean rank": ranks.mean()}).sort_values("mean rank")
    yield Section(f"Across data sets: {name}", text, table=table.rename_axis("method"))
