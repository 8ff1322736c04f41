"""The figure of how close each method gets, and how soon."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks import data, records

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#7f7f7f")
PATH = "cost_against_time.png"


def plot(panels, path, linear_below=0.01):
    """Draw a panel for each title, with a line of (seconds, gap in percent) for each method.

    Gaps are on a log scale that turns linear under `linear_below`, so that zero has a place.
    """
    figure = Figure(figsize=(5.6 * len(panels), 3.8), layout="constrained")
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    rows = figure.subplots(1, len(panels), squeeze=False)
    for axes, (title, curves) in zip(rows[0], panels.items(), strict=True):
        for index, (method, curve) in enumerate(curves.items()):
            seconds, gaps = zip(*sorted(curve), strict=True)
            colour = COLOURS[index]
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
    figure.savefig(path, dpi=120)


def _kmeans_curves(options):
    def curve(make, values):
        runs = (records.hard_cases(options, make(value)) for value in values)
        return [(seconds, gaps.mean()) for seconds, gaps in runs]

    return {
        "AntKMeans": curve(lambda n: records.ant_kmeans(options, 1 / n), (3000, 1000, 200, 80)),
        "KMeans, 1 to 100 starts": curve(records.kmeans, (1, 10, 100)),
        "bkmeans, depth 5 and 25": curve(records.breathing, (5, 25)),
        "HG-means (recorded)": [records.hg_means(options)],
    }


def _kmedoids_curves(options):
    problems, runs = data.p_median_problems(options.data).values(), []
    for table, k, best in problems:
        ours = [records.ant_medians(options, table, k, max_iter=n) for n in (1, 1, 2, 4, 8, 16)]
        theirs = np.take(records.restarts(table, k, max_runs=100), [0, 2, 9, 29, 99], axis=0)
        runs.append(np.array([ours[1:], theirs]))  # Our first fit compiles.
        runs[-1][..., 1] = 100 * (runs[-1][..., 1] / best - 1) / len(problems)
    ours, theirs = np.sum(runs, axis=0).tolist()
    return {"AntKMedoids": ours, "FasterPAM, 1 to 100 starts": theirs}


def curves(options):
    """Draw cost against time on the problems of `hard` and `medians`."""
    panels = {
        "k-means: hard cases": _kmeans_curves(options),
        "k-medoids: OR-Library problems": _kmedoids_curves(options),
    }
    plot(panels, PATH)
    print(f"Wrote {PATH}.")
