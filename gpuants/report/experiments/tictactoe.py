"""Liu's comparison of entropy ants with Lumer-Faieta ants at equal numbers of steps."""

import pandas as pd

from gpuants.report.curves import method_colours
from gpuants.report.grid import add_class_legend, draw_grid, object_colours
from gpuants.report.page import Section, new_figure, plain
from gpuants.study.job import build_estimator, method_input
from gpuants.study.results import Results

_MAX_TICKS = 5


def sections(results: Results) -> list[Section]:
    runs = results.finished
    if "same_class_share" not in runs:
        return []
    runs = runs.dropna(subset="same_class_share")
    return [
        section
        for position, (name, of_data) in enumerate(runs.groupby("data", sort=False))
        for section in _compare(results, of_data, f"_{name}" if position else "")
    ]


def _compare(results: Results, runs: pd.DataFrame, suffix: str) -> list[Section]:
    dataset, contender = results.dataset(runs.index[0]), results.contender
    sizes = pd.Series(dataset.truth).value_counts()
    chance = (sizes * (sizes - 1)).sum() / (sizes.sum() * (sizes.sum() - 1))
    table = runs.groupby([contender, "n_iter"]).agg(
        runs=("seed", "size"),
        same_class_share=("same_class_share", "mean"),
        deviation=("same_class_share", "std"),
        clusters=("n_clusters", "mean"),
        ari=("ari", "mean"),
    )
    names = table.index.unique(0)
    figure, [[curves, *grids]] = new_figure(1, 1 + len(names), (3.8 * (1 + len(names)), 4.2))
    colours, legend = object_colours(dataset)
    for name, panel in zip(names, grids, strict=True):
        own = table.loc[name].astype(float)
        curves.errorbar(
            own.index.to_numpy(int),
            own["same_class_share"],
            own["deviation"].fillna(0),
            marker="o",
            color=method_colours(results)[name],
            label=plain(name),
        )
        # Grids are not stored, but a seed repeats its run.
        job = results.job(runs.loc[runs[contender] == name, "n_iter"].idxmax())
        fitted = build_estimator(job, dataset).fit(method_input(job, dataset))
        title = plain(f"{name}, {fitted.n_iter_:,} iterations")
        draw_grid(panel, fitted.positions_, fitted.grid_size_, colours, title)
    curves.axhline(chance, color="grey", linestyle="--", label="chance")
    curves.set(xscale="log", xlabel="iterations", ylabel="share of neighbours in the same class")
    budgets = table.index.unique(1).to_numpy(int)
    if len(budgets) <= _MAX_TICKS:
        curves.set_xticks(budgets, [f"{each:,}" for each in budgets], rotation=30)
    curves.minorticks_off()
    curves.legend(frameon=False)
    add_class_legend(figure, legend)
    text = (
        f"Neighbours lie within two cells of each other. By chance, {chance:.3f} of such pairs are "
        "of one class, and with separated classes nearly all would be. Liu reports that entropy "
        "ants sort tic-tac-toe boards faster than Lumer-Faieta ants, and largely separate the "
        "classes. The share tests the first claim, and the adjusted Rand index (ari) the second."
    )
    title = f"Sorting {dataset.name} at equal steps"
    return [Section(title, text, figure, table, f"sorting{suffix}", terminal=True)]
