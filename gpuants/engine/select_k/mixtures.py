"""Elliptical groups: Gaussian mixtures, for gaps too narrow or rows too few for neighbours."""

import warnings

import numpy as np
from scipy.stats import normaltest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors

from gpuants.backend.parallel import one_library_thread
from gpuants.engine.select_k.density import DenseGroups
from gpuants.engine.select_k.dips import are_surely_parted, dips

_MAX_COLUMNS = 10  # An ellipse in more has too many parameters.
_MAX_ROWS = 1000
_MAX_PARTS, _MAX_PARTS_OF_ALL_ROWS = 3, 7
_MIN_PART_ROWS = 5
_MIN_TESTED_ROWS, _CHANCE = 20, 0.01
_MIN_GAIN = 10  # In ICL. Kass and Raftery (1995) call this much very strong evidence.
_MIN_VARIANCE, _FLAT_VARIANCE = 1e-4, 1e-3  # As shares of the rows' own.
# In nats a row. One Gaussian misses a uniform column by 0.18, and the estimate is good to 0.03.
_MAX_MISFIT = 0.08
_NEIGHBOURS = 4
_USUAL_SHARE, _STRAY_RADII = 0.95, 1.5
_LOG_SHIFTS = np.geomspace(1e-3, 1e2, 21)  # In deviations. The largest leaves a column straight.


def split_into_ellipses(groups: DenseGroups, generator: np.random.Generator) -> DenseGroups:
    """Split each group whose best mixture has a sure dip between every two of its parts.

    Rows that make only one group are also split if they really are a mixture of Gaussians, whose
    parts may then overlap. Pieces of a curve or a sheet seldom pass either test.
    """
    if not 1 < groups.points.shape[1] <= _MAX_COLUMNS:
        return groups
    is_whole = groups.n_groups == 1
    with one_library_thread(), warnings.catch_warnings(action="ignore"):
        for group in range(groups.n_groups):
            rows = np.flatnonzero(groups.labels == group)
            points = groups.points[rows] / (groups.points[rows].std(axis=0).mean() or 1)
            sample = _without_strays(generator.permutation(points)[:_MAX_ROWS])
            if _looks_gaussian(sample):
                continue
            mixture = _best_mixture(sample, _MAX_PARTS_OF_ALL_ROWS if is_whole else _MAX_PARTS)
            if mixture is None:
                continue
            parts = mixture.predict(points)
            if np.bincount(parts, minlength=mixture.n_components).min() < _MIN_PART_ROWS:
                continue
            if are_surely_parted(points, parts):
                found = dips(points, parts, is_slanted=True)
                depth = max(dip.depth for dip in found)
            elif is_whole and _describes(mixture, sample) and not _is_skewed_cloud(mixture, sample):
                depth = 1.0
            else:
                continue
            groups = groups.split(group, parts, depth)
    return groups


def _radii(points: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()[0][:, -1]


def _without_strays(points: np.ndarray) -> np.ndarray:
    """Leave out the few rows that have no others near, which would win a part of their own."""
    if len(points) <= _NEIGHBOURS:
        return points
    radii = _radii(points)
    return points[radii <= _STRAY_RADII * np.quantile(radii, _USUAL_SHARE)]


def _looks_gaussian(points: np.ndarray) -> bool:
    """A quick test along the principal axes, which spares most groups their mixtures."""
    if len(points) < _MIN_TESTED_ROWS:
        return True
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0]
    return not (normaltest(axes).pvalue < _CHANCE / points.shape[1]).any()


def _best_mixture(points: np.ndarray, max_parts: int) -> GaussianMixture | None:
    """The mixture of best ICL (Biernacki et al. 2000), if it has 2 to `max_parts` parts."""
    n, d = points.shape
    mixtures, scores = [], []
    for k in range(1, min(max_parts + 1, n // (_MIN_PART_ROWS * (d + 1))) + 1):
        mixtures.append(GaussianMixture(k, reg_covar=_MIN_VARIANCE, random_state=0).fit(points))
        doubt = -np.log(mixtures[-1].predict_proba(points).max(axis=1)).sum()
        scores.append(mixtures[-1].bic(points) + 2 * doubt)
        if np.argmin(scores) < k - 2:
            break
    if not scores or min(scores) > scores[0] - _MIN_GAIN or np.argmin(scores) == max_parts:
        return None
    return mixtures[np.argmin(scores)]


def _describes(mixture: GaussianMixture, points: np.ndarray) -> bool:
    """Whether neighbours tell no more of the rows than the mixture does: a KL divergence of 0."""
    # A flat part has settled on one value of a count, such as 0.
    if np.linalg.eigvalsh(mixture.covariances_).min() < _FLAT_VARIANCE:
        return False

    def excess(rows: np.ndarray) -> float:
        return -rows.shape[1] * np.log(_radii(rows)).mean() - mixture.score(rows)

    # Rows drawn from the mixture itself cancel the estimate's constant and its bias.
    draws = (mixture.set_params(random_state=seed).sample(len(points))[0] for seed in range(4))
    return abs(excess(points) - np.mean([excess(rows) for rows in draws])) < _MAX_MISFIT


def _is_skewed_cloud(mixture: GaussianMixture, points: np.ndarray) -> bool:
    """Whether one Gaussian of the columns' shifted logarithms has a better BIC than the mixture.

    Amounts such as spending have long tails, which a mixture would tile with ellipses.
    """
    n, d = points.shape
    logs = np.empty((n, d))
    for index, column in enumerate(points.T):
        shifts = _LOG_SHIFTS[:, None] * column.std()
        tried = np.log(np.vstack([column - column.min() + shifts, column.max() - column + shifts]))
        # The likeliest of them. The mean logarithm is the change of variables' share.
        logs[:, index] = tried[np.argmin(np.log(tried.std(axis=1)) + tried.mean(axis=1))]
    spread = np.linalg.slogdet(2 * np.pi * np.e * np.cov(logs.T, bias=True))[1]
    n_parameters = 2 * d + d * (d + 1) / 2
    return bool(n * spread + 2 * logs.sum() + n_parameters * np.log(n) < mixture.bic(points))
