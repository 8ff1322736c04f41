"""Fitting an estimator while recording its colony."""

import html
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from gpuants.backend.device import on_host
from gpuants.data.dataset import Dataset
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Progress
from gpuants.engine.core.state import State
from gpuants.engine.core.validation import shape_of
from gpuants.engine.simulate import simulate
from gpuants.report.replay.frames import Film, Frame
from gpuants.report.replay.gif import gif_of
from gpuants.report.replay.page import page_of
from gpuants.report.replay.scenes import GridScene, PointsScene, Scene, TourScene
from gpuants.study.files import write_atomically

# A run's length is not known beforehand, so the frames lie further apart as it goes on.
_FRAMES_PER_DOUBLING = 32
# To cost a grid is to read its clusters, which is slow. That waits until the moves have grown by
# this factor, and by so many for each object.
_GROWTH_BETWEEN_COSTS, _MOVES_BETWEEN_COSTS = 1.15, 10
_NOTEBOOK_HEIGHT = 720  # Pixels.


class Replay:
    """A recorded run. A notebook displays it as a page with a slider."""

    def __init__(self, film: Film) -> None:
        self.film = film

    def save(self, path: str | Path) -> None:
        """Write a self-contained page or an animation, as the name ends in .html or .gif."""
        path = Path(path).expanduser()
        if (suffix := path.suffix.lower()) not in (".html", ".gif"):
            raise ValueError(f"a replay is saved as .html or .gif, got {path.name!r}")
        content = gif_of([self.film]) if suffix == ".gif" else page_of(self.film).encode()
        write_atomically(path, content)

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe title="Replay" sandbox="allow-scripts" width="100%" '
            f'height="{_NOTEBOOK_HEIGHT}" style="border:0" '
            f'srcdoc="{html.escape(page_of(self.film))}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Replay of {self.film.title}>"


def replay(
    estimator: AntEstimator,
    X: ArrayLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    demand: ArrayLike | None = None,
) -> Replay:
    """Fit a colony, and return a replay of its run.

    The estimator ends exactly as it does after `fit`. The replay shows the clusters and their
    pheromone, the grid with its ants, or the tour over its trails, beside the cost.

    Parameters
    ----------
    estimator : gpuants estimator
        It is fitted in place.
    X : array-like of shape (n_samples, n_features)
        The table to fit.
    y : array-like of shape (n_samples,), default=None
        True classes, which colour the objects on a grid. The ants never see them.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts, for the methods that take weights.
    demand : array-like of shape (n_samples,), default=None
        What each row counts toward `min_size`, `max_size` and `balance`. None counts rows.

    Returns
    -------
    Replay
        A notebook displays it. `save(path)` writes it as a page of under 10 MB that needs no
        network, or as an animation, as the name ends in .html or .gif.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuants import ACOC, replay
    >>> replay(ACOC(3, max_iter=50, random_state=0), load_iris().data).save("replay.html")
    """
    if y is not None and np.shape(y := on_host(y)) != shape_of(X)[:1]:
        raise ValueError(f"y needs one class for each row of X, got shape {np.shape(y)}")
    return record(estimator, X, truth=y, sample_weight=sample_weight, demand=demand)


def is_colony(kind: object) -> bool:
    """Whether a class has iterations to watch. The baselines have none, nor a budget for them."""
    is_ours = isinstance(kind, type) and issubclass(kind, AntEstimator)
    return is_ours and "max_evaluations" in signature(kind).parameters  # type: ignore[arg-type]


def record(
    estimator: Any,
    X: ArrayLike,
    dataset: Dataset | None = None,
    *,
    truth: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    demand: ArrayLike | None = None,
    progress: Progress | None = None,
) -> Replay:
    """Fit and record. `dataset` describes X, and is by default made from it and from `truth`."""
    if not is_colony(type(estimator)):
        raise ValueError(f"only a colony can be replayed, and {type(estimator).__name__} is none")
    simulation = simulate(
        estimator, X, sample_weight=sample_weight, progress=progress, demand=demand
    )
    scenes: dict[bool, Scene] = {}  # By whether it has a grid: a hybrid's two stages differ.
    frames: list[Frame] = []
    cost_is_due = 0.0
    for state in simulation:
        dataset = dataset or _described(X, truth)  # By now the estimator has checked X.
        if (is_grid := state.positions is not None) not in scenes:
            scenes[is_grid] = _scene_for(state, dataset, estimator)
        scenes[is_grid].watch(state)
        cost = np.nan
        if not is_grid:
            cost = state.cost
        elif state.evaluations >= cost_is_due:
            cost, moves = state.cost, state.evaluations
            cost_is_due = max(
                _GROWTH_BETWEEN_COSTS * moves, moves + _MOVES_BETWEEN_COSTS * len(dataset.X)
            )
        caption = scenes[is_grid].caption
        frames.append(
            Frame(state.iteration, state.evaluations, cost, _ant_mean(state), caption, [])
        )
        simulation.every = 1 << (state.iteration // (2 * _FRAMES_PER_DOUBLING)).bit_length()

    dataset = dataset or _described(X, truth)
    stages = list(scenes.values()) or [PointsScene(dataset, estimator._metric, None)]
    return Replay(_film(estimator, dataset, stages, frames))


def _scene_for(state: State, dataset: Dataset, estimator: Any) -> Scene:
    metric = estimator._metric
    if state.tour is not None:
        return TourScene(dataset, metric, estimator.closed)
    return PointsScene(dataset, metric, state) if state.positions is None else GridScene(dataset)


def _ant_mean(state: State) -> float:
    costs = np.array([] if state.ant_costs is None else state.ant_costs)
    return float(costs[np.isfinite(costs)].mean()) if np.isfinite(costs).any() else np.nan


def _film(fitted: Any, dataset: Dataset, scenes: list[Scene], frames: list[Frame]) -> Film:
    """Give the frames their layers, and add one of the result."""
    *earlier, last = scenes
    layers = [
        *(each for scene in earlier for each in scene.layers(fitted)[:-1]),
        *last.layers(fitted),
    ]
    iteration = frames[-1].iteration if frames else fitted.n_iter_
    result = Frame(iteration, fitted.n_evaluations_, fitted.cost_, np.nan, last.caption, [], True)
    name = type(fitted).__name__
    return Film(
        title=f"{name} on {dataset.name}",
        subject=last.subject,
        cost_name=fitted.cost_name or "cost",
        classes=list(last.classes),
        height=max(scene.height for scene in scenes),
        frames=[
            frame._replace(layers=own) for frame, own in zip([*frames, result], layers, strict=True)
        ],
    )


def _described(X: ArrayLike, truth: ArrayLike | None) -> Dataset:
    """A user's table as numbers, to draw it by. If it has text, each value becomes a code."""
    n_rows, n_columns = shape_of(X)
    columns = getattr(X, "columns", range(n_columns))
    names = [f"column {name}" if isinstance(name, int) else str(name) for name in columns]
    numbers = csr_array(X) if issparse(X) else np.asarray(on_host(X))
    if numbers.dtype.kind != "f" and not issparse(numbers):
        try:
            numbers = numbers.astype(float)
        except (TypeError, ValueError):
            numbers = np.column_stack([pd.factorize(each)[0] for each in numbers.T]).astype(float)
    classes = None if truth is None else np.asarray(truth)
    return Dataset(f"{n_rows:,} rows", numbers, names, classes)
