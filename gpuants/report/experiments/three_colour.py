"""Zhou's experiment: each colony's total distance beside his, its convergence and its clusters."""

import numpy as np
import pandas as pd

from gpuants.report.curves import add_legend, method_colours
from gpuants.report.page import Section, colour_of, new_figure, panel_grid, plain
from gpuants.study.results import Results

_PUBLISHED = {"Zhou, basic": 63409, "Zhou, improved": 41595}  # One run of each.


def sections(results: Results) -> list[Section]:
    runs = results.finished.copy()
    runs["total"] = [results.total_distance(row) for row in runs.index]
    arms = {str(name): each for name, each in runs.groupby(results.contender, sort=False)}
    return [_table(arms), _courses(results, arms), _clusters(results, arms)]


def _table(arms: dict[str, pd.DataFrame]) -> Section:
    rows = {
        name: {
            "best": runs["total"].min(),
            "mean": runs["total"].mean(),
            "worst": runs["total"].max(),
            "published": _PUBLISHED.get(name, np.nan),
            "seconds": runs["seconds"].mean(),
        }
        for name, runs in arms.items()
    }
    text = (
        "Lower is better. The best partition known of the unscaled table into four clusters costs "
        "21396.49. Zhou printed one run of each of his colonies, and concluded that ants do not "
        "suit this data. The cause is his update: it pulls the best ant's pheromone towards a "
        "level far below the untouched one, so good choices repel. Shelokar is the same colony "
        "with a trail that attracts. Zhou's figures are his last iteration's best; these are the "
        "best of the whole run, and so lower."
    )
    n_seeds = max(runs["seed"].nunique() for runs in arms.values())
    title = f"Total distance to the clusters' means, over {n_seeds} seeds"
    table = pd.DataFrame(rows).T.rename_axis("method")
    return Section(title, text, table=table, name="summary", terminal=True)


def _courses(results: Results, arms: dict[str, pd.DataFrame]) -> Section:
    figure, ((panel,),) = new_figure(size=(7.5, 4))
    colours = method_colours(results)
    for name, runs in arms.items():
        style = {"color": colours[name], "label": plain(name), "linewidth": 1}
        for row, run in runs.iterrows():
            history = results.history(row) if run["objective"] == "total_distance" else ()
            if len(history) > 1:
                panel.plot(np.arange(1, len(history) + 1), history, alpha=0.6, **style)
            else:
                panel.axhline(run["total"], linestyle="--", **style)
    panel.set(xscale="log", xlabel="iteration", ylabel="best total distance so far")
    add_legend(figure)
    return Section("Every run's course", figure=figure, name="convergence")


def _clusters(results: Results, arms: dict[str, pd.DataFrame]) -> Section:
    figure, panels = panel_grid(len(arms), (3.1, 2.6), max_columns=3)
    for panel, (name, runs) in zip(panels, arms.items(), strict=True):
        best = runs["total"].idxmin()
        X, labels = results.dataset(best).X, pd.factorize(results.labels(best))[0]
        panel.scatter(X[:, 0], X[:, -1], 14, list(map(colour_of, labels)))
        panel.set_title(plain(f"{name}: {runs['total'][best]:.0f}"), size="medium")
        panel.set(xticks=[], yticks=[])
    text = "Each method's best run, on the first and last features."
    return Section("The clusters", text, figure, name="clusters")
