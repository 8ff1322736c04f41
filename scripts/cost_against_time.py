"""The figure that the benchmarks share: how close each method gets, and how soon."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

Curve = Sequence[tuple[float, float]]
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#7f7f7f", "#cc79a7", "#e69f00")


def plot_cost_against_time(
    panels: Mapping[str, Mapping[str, Curve]], path: Path, linear_below: float = 0.01
) -> None:
    """Draw a panel for each title, with a line of (seconds, gap in percent) for each method.

    Gaps are on a log scale that turns linear under `linear_below`, so that zero has a place.
    """
    figure = Figure(figsize=(5.6 * len(panels), 3.8), layout="constrained")
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    rows = figure.subplots(1, len(panels), squeeze=False)
    for axes, (title, curves) in zip(rows[0], panels.items(), strict=True):
        for index, (method, curve) in enumerate(curves.items()):
            seconds, gaps = zip(*sorted(curve), strict=True)
            colour = _COLOURS[index % len(_COLOURS)]
            axes.plot(seconds, gaps, "o-", color=colour, label=method, clip_on=False)
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=linear_below, linscale=0.4)
        lowest = min(gap for curve in curves.values() for _, gap in curve)
        highest = max(gap for curve in curves.values() for _, gap in curve)
        axes.set_ylim(min(lowest, 0), max(4 * highest, linear_below))
        axes.set(title=title, xlabel="seconds in all", ylabel="mean cost above the best known, %")
        axes.xaxis.set_major_formatter(plain)
        axes.yaxis.set_major_formatter(plain)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
