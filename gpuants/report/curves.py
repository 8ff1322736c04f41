"""Drawing a score against a swept parameter, for the sweep report and the experiments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from gpuants.report.page import COLOURS, plain
from gpuants.study.ranking import setting_text
from gpuants.study.results import REPEAT_KEYS
from gpuants.study.statistics import mean_curve

_NAMES = {"ari": "ARI", "nmi": "NMI", "fmi": "FMI", "f_measure": "F-measure"}
_MOST_TICKS = 12
BAND_NOTE = "Lines are means, and bands are 95% confidence intervals over the seeds."


def score_name(score: str) -> str:
    return _NAMES.get(score, score)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def ordered_values(values: pd.Series) -> list:
    """Numbers in order; anything else as it was swept."""
    values = values.dropna().infer_objects()
    found = list(values.unique())
    return sorted(found) if pd.api.types.is_numeric_dtype(values) else found


def value_label(value: object) -> str:
    return plain(setting_text(value)[-24:])


def draw_curves(panel: Axes, lines: Mapping[str, pd.DataFrame], key: str, score: str) -> None:
    """A line and a band for each named set of runs; an empty set only keeps its colour."""
    values = pd.concat([runs[key] for runs in lines.values()]).dropna().infer_objects()
    ordered = ordered_values(values)
    is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    on_scale = is_numeric and bool(np.isfinite(np.array(ordered, float)).all())
    places = dict(zip(ordered, ordered if on_scale else range(len(ordered)), strict=True))
    for position, (name, runs) in enumerate(lines.items()):
        curve = mean_curve(runs, key, score, [each for each in REPEAT_KEYS if each in runs])
        curve = curve.loc[[value for value in ordered if value in curve.index]]
        if curve.empty:
            continue
        x = np.array([places[value] for value in curve.index], float)
        mean, margin = curve["mean"].to_numpy(), curve["margin"].to_numpy()
        style: dict[str, Any] = {"color": colour(position), "label": plain(name), "markersize": 4}
        if is_numeric:
            panel.plot(x, mean, marker="o" if len(x) <= 30 else "", **style)
            panel.fill_between(
                x, mean - margin, mean + margin, color=colour(position), alpha=0.18, lw=0
            )
        else:
            shift = 0.3 * (position - (len(lines) - 1) / 2) / len(lines)
            panel.errorbar(x + shift, mean, margin, fmt="o", capsize=3, **style)
            panel.set_xlim(-0.5, len(ordered) - 0.5)
    if not on_scale:
        shown = ordered[:: -(-len(ordered) // _MOST_TICKS)]
        labels = [value_label(value) for value in shown]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 24 else {}
        panel.set_xticks([places[value] for value in shown], labels, **slant)
    elif len(ordered) > 2 and ordered[0] > 0 and ordered[-1] > 100 * ordered[0]:
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(NullLocator())
    else:
        panel.xaxis.set_major_locator(
            MaxNLocator(5, steps=[1, 2, 5, 10], integer=pd.api.types.is_integer_dtype(values))
        )
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.set(xlabel=plain(key.removeprefix("method.")), ylabel=plain(score_name(score)))


def add_legend(figure: Figure) -> None:
    """One legend above all the panels, with each name once."""
    entries = {
        name: handle
        for panel in figure.axes
        for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    longest = max(map(len, entries), default=1)
    columns = max(1, min(len(entries), int(figure.get_figwidth() * 12 / (longest + 8))))
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
    )
