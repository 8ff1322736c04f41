"""Pictures of ants sorting a grid: snapshots over time."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from gpuants.data.dataset import Dataset
from gpuants.report.page import COLOURS, Section, new_figure, plain
from gpuants.study.job import Run

_PALETTE = to_rgba_array(COLOURS)[:, :3]
# For clusters beside a legend of classes, whose colours would be misread.
_OTHER_PALETTE = colormaps["tab20b"]([0, 14, 6, 18, 8, 3, 12, 4, 16, 11])[:, :3]
_PANELS = 7
_PANEL_POINTS = 170  # About the side of a panel, in the unit of marker sizes.

T = TypeVar("T")


def write_outputs(run: Run, folder: Path) -> list[Section]:
    estimator, side = run.estimator, run.estimator.grid_size_
    colours, legend = object_colours(run.dataset)
    shown = _evenly(estimator.snapshots_, _PANELS)
    figure, axes = new_figure(2, len(shown) // 2 + 1, (2.8 * (len(shown) // 2 + 1), 6.3))
    for panel, snapshot in zip(axes.flat, shown, strict=False):
        draw_grid(panel, snapshot.state, side, colours, f"iteration {snapshot.iteration:,}")
    palette = _OTHER_PALETTE if legend else _PALETTE
    by_cluster = palette[estimator.labels_ % len(palette)]
    found = f"clusters found: {len(np.unique(estimator.labels_)):,}"
    draw_grid(axes.flat[len(shown)], estimator.positions_, side, by_cluster, found)
    for panel in axes.flat[len(shown) + 1 :]:
        panel.set_visible(False)
    add_class_legend(figure, legend)
    meaning = "the true classes, which the ants never see" if legend else "alike for similar rows"
    text = (
        f"The grid has {side} x {side} cells, and its opposite edges are joined. Colours are "
        f"{meaning}. In the last panel they are the clusters."
    )
    return [Section("The sorting", text, figure, name="grid")]


def object_colours(dataset: Dataset) -> tuple[np.ndarray, list[str]]:
    """By true class, with their names, if there are a few; else by three principal components."""
    if dataset.truth is not None:
        codes, names = pd.factorize(dataset.truth, sort=True, use_na_sentinel=False)
        if len(names) <= len(_PALETTE):
            return _PALETTE[codes], [str(name) for name in names]
    components, _, _ = randomized_svd(dataset.X - dataset.X.mean(axis=0), 3, random_state=0)
    colours = np.full((len(components), 3), 0.45)
    colours[:, [0, 2, 1][: components.shape[1]]] = (
        0.85 * rankdata(components, axis=0) / len(colours)
    )
    return colours, []


def add_class_legend(figure: Figure, classes: list[str]) -> None:
    if classes:
        patches = [Patch(color=_PALETTE[at], label=plain(name)) for at, name in enumerate(classes)]
        figure.legend(handles=patches, loc="outside lower center", ncols=5, frameon=False)


def draw_grid(
    panel: Axes, positions: np.ndarray, side: int, colours: np.ndarray, title: str
) -> None:
    """An object is a square. A heap is a disc of its size, in the colour of its typical object."""
    placed = positions[:, 0] >= 0
    cells, colours = positions[placed, 0] * side + positions[placed, 1], colours[placed]
    picture = np.ones((side * side, 3))
    picture[cells] = colours
    panel.imshow(picture.reshape(side, side, 3))
    heaps, sizes = np.unique(cells, return_counts=True)
    if (is_heap := sizes > 1).any():
        by_colour = np.lexsort((*colours.T, cells))
        middles = by_colour[np.cumsum(sizes) - sizes // 2 - 1]
        rows, columns = np.divmod(heaps[is_heap], side)
        areas = sizes[is_heap] * (_PANEL_POINTS / side) ** 2
        panel.scatter(columns, rows, areas, colours[middles[is_heap]], alpha=0.85, linewidths=0)
    limits = -0.5, side - 0.5
    panel.set(title=title, xticks=[], yticks=[], xlim=limits, ylim=limits[::-1])
    panel.spines[:].set(visible=True, color="#c5cad3")


def _evenly(items: list[T], count: int) -> list[T]:
    """Pick at most `count` evenly spaced items, with the first and the last."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(count, len(items)))]
