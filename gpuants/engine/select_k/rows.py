"""The rows that a scan over k looks at: their coordinates, the far ones, and a sample."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fclusterdata
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from gpuants.backend.device import Device
from gpuants.data.outliers import beyond_a_gap, max_outliers
from gpuants.engine.distances.host_metrics import HOST_METRICS, HostRows
from gpuants.engine.distances.path_graph import PathGraph
from gpuants.ops.costs.means import cluster_means
from gpuants.ops.distances.embedding import classical_scaling
from gpuants.ops.distances.space import make_space
from gpuants.ops.distances.sparse_cosine import unit_rows

_LANDMARKS, _MAX_LANDMARK_DISTANCES = 400, 10_000_000
_MAX_DIMENSIONS = 32
_ROWS_OF_EACH_CELL = 25
_STRAY_RADII = 4  # Neighbouring pieces of one cloud lie about 2 of their radii apart.


def coordinates(X: Any, metric: str) -> np.ndarray:
    """Centred points of about unit size, whose straight-line distances stand for the metric's."""
    if HOST_METRICS.accepts(metric):
        count = np.clip(_MAX_LANDMARK_DISTANCES // len(X), _MAX_DIMENSIONS, _LANDMARKS)
        landmarks = np.random.default_rng(0).permutation(len(X))[:count]
        apart = HostRows(X, metric).to_rows(landmarks)
        X = classical_scaling(apart, landmarks, _MAX_DIMENSIONS)
    if isinstance(X, pd.DataFrame):
        X = pd.get_dummies(X).astype(float)
        X = X.fillna(X.mean()).fillna(0).to_numpy()
    if issparse(X):  # Its leading singular directions.
        rows = unit_rows(X) if metric == "cosine" else X
        left, sizes, _ = randomized_svd(rows, min(_MAX_DIMENSIONS, *X.shape), random_state=0)
        return make_space(left * sizes).points
    if metric == "precomputed":
        X = embed(make_space(X, metric).table)
    return make_space(X, metric if metric in ("cosine", "great_circle") else "euclidean").points


def path_coordinates(device: Device, X: np.ndarray) -> np.ndarray:
    """Path lengths add up as in a tree, and a tree's square roots are straight-line distances."""
    return embed(np.sqrt(np.asarray(PathGraph(X).space_of(device, np.arange(len(X))).table)))


def embed(distances: Any) -> np.ndarray:
    """Classical scaling from landmarks, the most remote objects among them."""
    remote = np.argsort(distances.sum(axis=1))[-20:]
    landmarks = np.union1d(
        np.random.default_rng(0).permutation(len(distances))[:_LANDMARKS], remote
    )
    return classical_scaling(distances[:, landmarks], landmarks, _MAX_DIMENSIONS)


def far_groups(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The outliers among `rows`. Those that lie together share a group."""
    radii = np.sqrt(np.einsum("ij,ij->i", points, points))[rows]
    far = beyond_a_gap(radii)
    if len(far) < 2:
        return [rows[far]] * len(far)
    groups = fclusterdata(points[rows[far]], np.delete(radii, far).max(), "distance")
    return [rows[far[groups == group]] for group in pd.unique(groups)]


def strays(points: np.ndarray, labels: np.ndarray, is_separated: bool) -> list[np.ndarray]:
    """Outliers that only a partition shows: clusters of a few rows, and rows far from theirs."""
    sizes = np.bincount(labels)
    few = np.flatnonzero(sizes <= max_outliers(len(points)))
    if len(few) == len(sizes):
        return []
    centres = cluster_means(points, labels)
    offsets = points - centres[labels]
    if not is_separated and len(few) < len(sizes) - 1:
        gaps = cdist(centres[few], np.delete(centres, few, axis=0)).min(axis=1)
        few = few[gaps > _STRAY_RADII * np.sqrt(np.square(offsets).sum(axis=1).mean())]
    if len(few) or not is_separated:
        return [np.flatnonzero(labels == cluster) for cluster in few]
    return far_groups(offsets, np.arange(len(points)))


def sample_keeping_small_groups(
    points: np.ndarray, rows: np.ndarray, size: int, n_cells: int, generator: np.random.Generator
) -> np.ndarray:
    """A random sample of `rows`, topped up so that every part of the space has some.

    The parts are the cells of a farthest-first traversal, which reaches a distant group however
    few rows it has.
    """
    if len(rows) <= size:
        return rows
    rows = generator.permutation(rows)
    points = points[rows]
    squares = np.einsum("ij,ij->i", points, points)
    nearest, cells = squares.copy(), np.zeros(len(rows), np.int32)
    for cell in range(1, n_cells):
        seed = nearest.argmax()
        distances = points @ (-2 * points[seed])
        distances += squares
        distances += squares[seed]
        closer = np.flatnonzero(distances < nearest)
        nearest[closer], cells[closer] = distances[closer], cell
    top_ups = [np.flatnonzero(cells == cell)[:_ROWS_OF_EACH_CELL] for cell in range(n_cells)]
    return np.sort(rows[np.union1d(np.arange(size), np.concatenate(top_ups))])
