"""Drawing a score against a swept parameter, for the sweep report and the experiments."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.typing import LineStyleType

from gpuants.report.page import colour_of, plain
from gpuants.study.ranking import setting_text
from gpuants.study.results import REPEAT_KEYS, Results
from gpuants.study.statistics import mean_curve

_NAMES = {"ari": "ARI", "nmi": "NMI", "fmi": "FMI", "f_measure": "F-measure"}
_DASHES: list[LineStyleType] = ["-", "--", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1))]
_MAX_TICKS = 12
MAX_MARKERS = 30  # On one line.
_MAX_LABEL_CHARACTERS = 24
_MIN_LOG_RATIO = 100  # Of the largest value to the smallest.
_LEGEND_CHARACTERS_PER_INCH = 12
LEGEND_HANDLE_CHARACTERS = 8
BAND_NOTE = "Lines are means, and bands are 95% confidence intervals over the seeds."


class Style(NamedTuple):
    colour: str
    dashes: LineStyleType = "-"


def score_name(score: str) -> str:
    return _NAMES.get(score, score)


def method_colours(results: Results, column: str | None = None) -> dict[str, str]:
    """Each method's or arm's colour, which is the same in all of a report's figures."""
    names = results.table[column or results.contender].unique()
    return {name: colour_of(position) for position, name in enumerate(names)}


def line_styles(colours: Iterable[str]) -> list[Style]:
    """Styles for a panel's lines. Those that share a colour get different dashes."""
    seen: Counter[str] = Counter()
    styles = []
    for each in colours:
        styles.append(Style(each, _DASHES[seen[each] % len(_DASHES)]))
        seen[each] += 1
    return styles


def method_styles(results: Results, lines: Iterable[pd.DataFrame]) -> list[Style]:
    """Styles for lines that each show some runs of one method.

    The dashes follow the sweep's order, so that a setting looks the same whatever its rank.
    """
    colours, lines = method_colours(results), list(lines)
    order = np.argsort([runs.index.min() for runs in lines], kind="stable")
    styles = line_styles(colours[lines[place][results.contender].iloc[0]] for place in order)
    return [styles[place] for place in order.argsort()]


def ordered_values(values: pd.Series) -> list:
    """Numbers in order; anything else as it was swept."""
    values = values.dropna().infer_objects()
    found = list(values.unique())
    return sorted(found) if pd.api.types.is_numeric_dtype(values) else found


def value_label(value: object) -> str:
    return plain(setting_text(value)[-_MAX_LABEL_CHARACTERS:])


def draw_curves(
    panel: Axes,
    lines: Mapping[str, pd.DataFrame],
    key: str,
    score: str,
    styles: Sequence[Style] | None = None,
) -> None:
    """Draw the mean score against `key`, with a band, for each named set of runs."""
    values = pd.concat([runs[key] for runs in lines.values()]).dropna().infer_objects()
    ordered = ordered_values(values)
    is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    on_scale = is_numeric and bool(np.isfinite(np.array(ordered, float)).all())
    places = dict(zip(ordered, ordered if on_scale else range(len(ordered)), strict=True))
    styles = styles or line_styles(map(colour_of, range(len(lines))))
    for position, (name, runs) in enumerate(lines.items()):
        curve = mean_curve(runs, key, score, [each for each in REPEAT_KEYS if each in runs])
        curve = curve.loc[[value for value in ordered if value in curve.index]]
        if curve.empty:
            continue
        x = np.array([places[value] for value in curve.index], float)
        mean, margin = curve["mean"].to_numpy(), curve["margin"].to_numpy()
        (ink, dashes), label = styles[position], plain(name)
        if is_numeric:
            marker = "o" if len(x) <= MAX_MARKERS else ""
            panel.plot(x, mean, marker=marker, ms=4, color=ink, linestyle=dashes, label=label)
            panel.fill_between(x, mean - margin, mean + margin, color=ink, alpha=0.18, lw=0)
        else:
            shift = 0.3 * (position - (len(lines) - 1) / 2) / len(lines)
            panel.errorbar(x + shift, mean, margin, fmt="o", capsize=3, ms=4, c=ink, label=label)
            panel.set_xlim(-0.5, len(ordered) - 0.5)
    if on_scale:
        ends = (ordered[0], ordered[-1]) if len(ordered) > 2 else None
        scale_x_axis(panel, ends, n_ticks=5, integer=pd.api.types.is_integer_dtype(values))
    else:
        _name_ticks(panel, ordered)
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.set(xlabel=plain(key.removeprefix("method.")), ylabel=plain(score_name(score)))


def scale_x_axis(panel: Axes, ends: Sequence[float] | None, *, n_ticks: int, integer: bool) -> None:
    """Use a log scale if `ends` are given and span orders of magnitude, and else round ticks."""
    if ends is not None and ends[1] > _MIN_LOG_RATIO * ends[0] > 0:
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(NullLocator())
    else:
        panel.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10], integer=integer))


def _name_ticks(panel: Axes, values: list) -> None:
    """Label the places 0, 1, 2 and so on with values that have no scale."""
    places = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
    labels = [value_label(values[place]) for place in places]
    if len(labels) * max(map(len, labels)) > _MAX_LABEL_CHARACTERS:
        panel.set_xticks(places, labels, rotation=30, ha="right")
    else:
        panel.set_xticks(places, labels)


def legend_columns(labels: Collection[str], line_characters: float) -> int:
    """How many of the labels fit side by side, each with its handle."""
    width = max(map(len, labels), default=1) + LEGEND_HANDLE_CHARACTERS
    return max(1, min(len(labels), int(line_characters / width)))


def add_legend(figure: Figure) -> int:
    """Put one legend above all the panels, with each name once. Return its number of rows."""
    entries = {
        name: handle
        for panel in figure.axes
        for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    columns = legend_columns(entries, figure.get_figwidth() * _LEGEND_CHARACTERS_PER_INCH)
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
    )
    return math.ceil(len(entries) / columns)
