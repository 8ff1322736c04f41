"""How searches progress: the best cost, the ants and the pheromone, and the time to a target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuants.report.curves import (
    BAND_NOTE,
    MAX_MARKERS,
    Style,
    add_legend,
    method_styles,
    scale_x_axis,
)
from gpuants.report.page import COLOURS, Section, new_figure, panel_grid, plain
from gpuants.report.settings import FigureSettings
from gpuants.study.job import Run
from gpuants.study.ranking import Ranking, comparable_costs, describe_setting
from gpuants.study.results import Results
from gpuants.study.scores import trace_of
from gpuants.study.statistics import margin

_MAX_PANELS = 6
_MAX_CURVES = 6
_MAX_POINTS_PER_CURVE = 200
_FIRST_POINTS = 20  # All are drawn, since most of the gain comes early.
_MAX_RUNS_PER_CURVE = 200
_ROUNDING = 1e-9  # Of a cost, relative to its size.
_TRACE_LABELS = {
    "iteration_best": "the iteration's best cost",
    "iteration_mean": "the iteration's mean cost",
    "entropy": "entropy of the pheromone",
}
_ENTROPY_NOTE = "The entropy is 1 where all choices have equal pheromone, and 0 where one has all."
_EVEN_PACE_NOTE = "Iterations count as equally long, unless method.record_every has timed them."


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class RunHistory:
    """How one run's cost fell. `evaluations` is NaN for a method that does not count them."""

    history: np.ndarray
    trace: np.ndarray  # TRACE rows, which are kept only with `record_every`.
    cost: float
    evaluations: float
    seconds: float

    @classmethod
    def of_run(cls, run: Run) -> Self:
        fit = run.estimator
        totals = [getattr(fit, name, None) for name in ("cost_", "n_evaluations_", "seconds_")]
        return cls(
            np.asarray(getattr(fit, "history_", ()), float),
            trace_of(fit),
            *np.array(totals, float),
        )

    @classmethod
    def of_rows(cls, results: Results, runs: pd.DataFrame) -> list[Self]:
        totals = runs.reindex(columns=["cost", "n_evaluations", "seconds"])
        return [
            cls(results.history(row), results.trace(row), *values)
            for row, values in zip(runs.index, totals.to_numpy(float, na_value=np.nan), strict=True)
        ]

    def places(self, axis: str, iterations: np.ndarray) -> np.ndarray:
        """Where these iterations end, in the axis' unit. The last ends at the run's total."""
        if axis == "iteration":
            return iterations
        known, spent = np.append(0, self.trace["iteration"]), np.append(0, self.trace[axis])
        last = max(len(self.history), known[-1])
        if known[-1] < last:  # The iterations that are not in the trace go at the mean pace.
            pace = spent[-1] / known[-1] if spent[-1] else 1
            known, spent = np.append(known, last), np.append(spent, pace * last)
        total = self.seconds if axis == "seconds" else self.evaluations
        return np.interp(iterations, known, spent) * (total / spent[-1])

    def best_so_far(self, axis: str) -> Curve:
        return Curve(self.places(axis, np.arange(1, len(self.history) + 1)), self.history)

    def traced(self, axis: str, name: str) -> Curve:
        return Curve(self.places(axis, self.trace["iteration"]), self.trace[name])

    def seconds_to(self, target: float) -> float:
        """When the run first had the target cost. Infinite if its result does not have it."""
        if self.cost > target:
            return np.inf
        reached = np.flatnonzero(self.history <= target)
        return self.places("seconds", reached[:1] + 1)[0] if len(reached) else self.seconds


class Setting(NamedTuple):
    label: str
    style: Style
    runs: list[RunHistory]


def run_convergence_sections(run: Run, cost_name: str = "best cost so far") -> Iterator[Section]:
    """The figure of a single run, if its search had several iterations. A flat line gets none."""
    progress, axis = RunHistory.of_run(run), FigureSettings.from_config(run.options).convergence
    history = progress.history
    if len(history) < 2:
        return
    if (history == history[0]).all() and not len(progress.trace):
        text = f"The best result came in the first of {len(history):,} iterations."
        yield Section("Convergence", text)
        return
    if axis == "evaluations" and np.isnan(progress.evaluations):
        axis = "iteration"
    has_entropy = np.isfinite(progress.trace["entropy"]).any()
    rows = 2 if has_entropy else 1
    figure, panels = new_figure(rows, 1, (6.6, 0.6 + 2.2 * rows), sharex=True)
    costs = panels[0, 0]
    marker = "o" if len(history) < MAX_MARKERS else ""
    costs.plot(*progress.best_so_far(axis), drawstyle="steps-post", marker=marker, label=cost_name)
    last_gain = int(np.argmin(history)) + 1
    text = f"The best result came in iteration {last_gain:,} of {len(history):,}."
    if len(progress.trace):
        for name in ("iteration_best", "iteration_mean"):
            costs.plot(*progress.traced(axis, name), lw=1, zorder=1, label=_TRACE_LABELS[name])
        costs.legend(frameon=False)
    costs.set_ylabel("cost" if len(progress.trace) else cost_name)
    if has_entropy:
        panels[1, 0].plot(*progress.traced(axis, "entropy"), color=COLOURS[3])
        panels[1, 0].set_ylabel(_TRACE_LABELS["entropy"])
        text += f" {_ENTROPY_NOTE}"
    panels[-1, 0].set_xlabel(axis)
    costs.xaxis.set_major_locator(MaxNLocator(6, integer=axis != "seconds"))
    if axis == "seconds":
        text += f" {_EVEN_PACE_NOTE}"
    yield Section("Convergence", text, figure, name="convergence")


def convergence_sections(
    results: Results, ranking: Ranking, options: FigureSettings
) -> Iterator[Section]:
    """A sweep's figures for one data set, with a panel for each kind of cost."""
    costs = comparable_costs(pd.concat(ranking.runs))
    panels: dict[str, list[Setting]] = {}
    for name, runs in costs.items():
        if len(panels) < _MAX_PANELS and (settings := _best_settings(results, ranking, runs)):
            panels[name] = settings
    if not panels:
        return
    yield from _best_so_far(ranking.problem, panels, options.convergence)
    for name, settings in panels.items():
        title = ranking.problem if len(panels) == 1 else f"{ranking.problem}, {name}"
        yield from _ants_and_pheromone(title, settings, options.convergence)
    lowest = {name: costs[name]["cost"].min() for name in panels}
    yield from _time_to_target(ranking.problem, panels, lowest, options.target_gap)


def _best_settings(results: Results, ranking: Ranking, comparable: pd.DataFrame) -> list[Setting]:
    """The highest-ranked settings among these runs. Empty if no search had several iterations."""
    shown = [runs for runs in ranking.runs if runs.index.isin(comparable.index).any()]
    # Each method's best setting comes first, so that one method cannot crowd out the others.
    is_further = pd.Series([runs[results.contender].iloc[0] for runs in shown]).duplicated()
    shown = [shown[place] for place in np.argsort(is_further.to_numpy(), kind="stable")]
    shown = shown[: max(_MAX_CURVES, min((~is_further).sum(), len(COLOURS)))]
    shown = [runs[runs.index.isin(comparable.index)][:_MAX_RUNS_PER_CURVE] for runs in shown]
    settings = [
        Setting(
            plain(describe_setting(runs.iloc[0], ranking.setting_keys)),
            style,
            RunHistory.of_rows(results, runs),
        )
        for runs, style in zip(shown, method_styles(results, shown), strict=True)
    ]
    has_search = any(len(run.history) > 1 for setting in settings for run in setting.runs)
    return settings if has_search else []


def _best_so_far(problem: str, panels: dict[str, list[Setting]], axis: str) -> Iterator[Section]:
    figure, axes = panel_grid(len(panels), _panel_size(len(panels)), max_columns=2)
    for panel, (name, settings) in zip(axes, panels.items(), strict=True):
        for setting in settings:
            curves = [run.best_so_far(axis) for run in setting.runs if len(run.history) > 1]
            _draw_mean(panel, curves, setting)
        _label_axes(panel, axis, name)
        if panel.lines:
            panel.legend(frameon=False, fontsize="small", loc="best", handlelength=3)
    text = f"The best cost so far, for each method's highest-ranked settings. {BAND_NOTE}"
    if axis == "seconds":
        text += f" A run's seconds are its share of its batch's. {_EVEN_PACE_NOTE}"
    elif axis == "evaluations":
        text += " Runs that have no count of their evaluations are left out."
    yield Section(f"{problem}: convergence", text, figure)


def _ants_and_pheromone(problem: str, settings: list[Setting], axis: str) -> Iterator[Section]:
    traces = [run.trace for setting in settings for run in setting.runs]
    names = [name for name in _TRACE_LABELS if any(np.isfinite(t[name]).any() for t in traces)]
    if not names:
        return
    figure, axes = panel_grid(len(names), (3.6, 2.9), max_columns=3)
    for panel, name in zip(axes, names, strict=True):
        for setting in settings:
            curves = [run.traced(axis, name) for run in setting.runs if len(run.trace)]
            _draw_mean(panel, curves, setting)
        _label_axes(panel, axis, _TRACE_LABELS[name])
    add_legend(figure)
    yield Section(f"{problem}: ants and pheromone", f"{BAND_NOTE} {_ENTROPY_NOTE}", figure)


def _time_to_target(
    problem: str, panels: dict[str, list[Setting]], lowest: dict[str, float], gap: float
) -> Iterator[Section]:
    """The share of runs that have reached a target cost by each time. One run gives no share."""
    panels = {name: each for name, each in panels.items() if any(len(s.runs) > 1 for s in each)}
    if not panels:
        return
    figure, axes = panel_grid(len(panels), _panel_size(len(panels)), max_columns=2)
    for panel, (name, settings) in zip(axes, panels.items(), strict=True):
        target = lowest[name] + (gap + _ROUNDING) * abs(lowest[name])
        times = [np.sort([run.seconds_to(target) for run in each.runs]) for each in settings]
        ends = [max(run.seconds for run in each.runs) for each in settings]
        start = min(*ends, *(each[0] for each in times)) / 2
        for (label, (ink, dashes), _), all_times, end in zip(settings, times, ends, strict=True):
            reached = all_times[np.isfinite(all_times)]
            counts = np.append(np.arange(len(reached) + 1), len(reached))
            x, shares = [start, *reached, end], counts / len(all_times)
            panel.step(x, shares, where="post", color=ink, linestyle=dashes, label=label)
        _label_axes(panel, "seconds", "runs that reached the target")
        panel.set_title(plain(f"{name}: target {target:.6g}"), size="medium")
        panel.set_ylim(-0.03, 1.03)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.legend(frameon=False, fontsize="small", loc="best", handlelength=3)
    text = (
        f"The target is {100 * gap:g}% above the lowest cost that any run found. Each line ends "
        "when its last run did, and stays below 100% if some runs missed the target. A run's "
        f"seconds are its share of its batch's. {_EVEN_PACE_NOTE}"
    )
    yield Section(f"{problem}: time to target", text, figure)


def _panel_size(n_panels: int) -> tuple[float, float]:
    return 7.5 if n_panels == 1 else 5.3, 3.6


def _label_axes(panel: Axes, axis: str, quantity: str) -> None:
    """Name the axes. Evaluations and seconds may get a log scale, as methods differ widely."""
    panel.set(xlabel=axis, ylabel=plain(quantity))
    panel.ticklabel_format(axis="y", useOffset=False)
    ends = None if axis == "iteration" else tuple(panel.dataLim.intervalx)
    scale_x_axis(panel, ends, n_ticks=6, integer=axis != "seconds")


def _draw_mean(panel: Axes, curves: Sequence[Curve], setting: Setting) -> None:
    """Draw the runs' mean, with its band. A run that has stopped keeps its last value."""
    curves = [each for each in curves if np.isfinite(each.x).all() and np.isfinite(each.y).any()]
    if not curves:
        return
    longest = max(curves, key=lambda curve: curve.x[-1]).x
    evenly = np.linspace(0, len(longest) - 1, _MAX_POINTS_PER_CURVE).astype(int)
    x = longest[np.union1d(evenly, np.arange(min(_FIRST_POINTS, len(longest))))]
    # Before its first iteration has ended, a run has no value.
    values = np.array([np.append(np.nan, y)[ends.searchsorted(x, "right")] for ends, y in curves])
    values[np.isinf(values)] = np.nan
    mean, (ink, dashes) = values.mean(axis=0), setting.style
    marker = "o" if len(x) == 1 else ""
    panel.plot(x, mean, color=ink, linestyle=dashes, marker=marker, label=setting.label)
    if len(curves) > 1:
        half = margin(values.std(axis=0, ddof=1), len(curves))
        panel.fill_between(x, mean - half, mean + half, color=ink, alpha=0.15, lw=0)
