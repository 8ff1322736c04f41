"""The figures of a single run: the clusters, and the scan over k."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpuants.data.dataset import Dataset
from gpuants.engine.select_k.criteria import KChoice
from gpuants.report.page import COLOURS, Section, colour_of, is_drawable, new_figure, plain
from gpuants.report.segments.profiles import Profiles

_MAX_POINTS = 6000
_MIN_ROWS_PER_CLUSTER = 20
_MIN_VARIANCE_SHARE = 1e-9  # A component with less is rounding noise.
_SCAN_PANELS = {
    "silhouette": "silhouette (high is good)",
    "calinski_harabasz": "Calinski-Harabasz (high)",
    "davies_bouldin": "Davies-Bouldin (low)",
    "stability": "stability (high)",
}


def rows_of_every_cluster(members: list[np.ndarray], total: int) -> np.ndarray:
    """About `total` rows, in proportion to the clusters' sizes but with some of each."""
    generator = np.random.default_rng(0)
    share = total / sum(map(len, members))
    floor = max(1, min(_MIN_ROWS_PER_CLUSTER, total // len(members)))
    return np.concatenate(
        [generator.permutation(rows)[: max(floor, round(share * len(rows)))] for rows in members]
    )


def scatter_section(profiles: Profiles) -> Section:
    dataset, labels, outliers = profiles.dataset, profiles.labels, profiles.outliers
    rows = np.setdiff1d(rows_of_every_cluster(profiles.members, _MAX_POINTS), outliers)
    rows = np.random.default_rng(0).permutation(rows)
    names = dataset.features
    if len(names) <= 2:
        points = np.column_stack([dataset.original[rows], labels[rows]])[:, :2]
        across, up = [*names, "cluster"][:2]
        text = f"Across: {across}. Up: {up}."
        titles = [plain(name[:60]) if is_drawable(name) else "" for name in (across, up)]
    else:
        points, titles, text = _projection(dataset, rows)
    if len(rows) + len(outliers) < len(labels):
        text += f" A sample of {len(rows):,} rows, with some of every cluster."
    if len(outliers):
        text += " Outliers are left out, so that the rest can be seen."
    figure, ((panel,),) = new_figure(size=(6.6, 4.8))
    colours = [colour_of(label) for label in labels[rows]]
    size = np.clip(8000 / len(rows), 5, 36)
    panel.scatter(*points.T, c=colours, s=size, linewidths=0, alpha=0.8)
    badge = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85}
    for cluster in np.intersect1d(profiles.clusters[profiles.shown], labels[rows]):
        middle = np.median(points[labels[rows] == cluster], axis=0)
        style = badge | {"edgecolor": colour_of(cluster)}
        panel.text(*middle, str(cluster), ha="center", va="center", bbox=style)
    panel.set(xlabel=titles[0], ylabel=titles[1])
    return Section("Map", text, figure, name="clusters")


def _leaning(name: str, is_positive: bool, is_flag: bool) -> str:
    more, less = ("more often", "less often") if is_flag else ("higher", "lower")
    return f"{more if is_positive else less} {name}"


def _projection(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, list[str], str]:
    from sklearn.utils.extmath import randomized_svd

    X, names = dataset.X[rows], dataset.features
    centred = X - X.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    directions = np.resize(randomized_svd(centred, 2, random_state=0)[2], (2, len(names)))
    points = centred @ directions.T
    shares = points.var(axis=0) / (centred.var(axis=0).sum() or 1)
    points /= points[:, 0].std() or 1
    titles = [f"component {n} ({share:.0%} of the variance)" for n, share in enumerate(shares, 1)]
    across, up = (
        ", ".join(
            _leaning(names[index], direction[index] > 0, index in dataset.spans)
            for index in np.argsort(-np.abs(direction))[:3]
            if abs(direction[index]) >= np.abs(direction).max() / 2
        )
        for direction in directions
    )
    text = "The first two principal components."
    for heading, meaning, share in zip(
        ("Rightwards", "Upwards"), (across, up), shares, strict=True
    ):
        if share > _MIN_VARIANCE_SHARE:
            text += f" {heading}: {meaning}."
    return points, titles, text


def scan_section(scan: pd.DataFrame, choice: KChoice) -> Section:
    figure, panels = new_figure(2, 2, size=(6.6, 4.6), sharex=True)
    for panel, (column, title) in zip(panels.flat, _SCAN_PANELS.items(), strict=True):
        panel.plot(scan["k"], scan[column], marker="o", markersize=4)
        panel.axvline(choice.k, color=COLOURS[1], zorder=0)
        panel.set_title(title, fontsize=11)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    for panel in panels[-1]:
        panel.set_xlabel("k")
    text = (
        "Stability is the agreement (adjusted Rand index) with fits to resampled "
        "rows. Separation is the distance between the two closest clusters, in standard "
        "deviations; cutting one group in two gives about 3. The score weighs the three indices "
        "and stability."
    )
    return Section("Choosing k", text, figure, scan, name="k_scan")
