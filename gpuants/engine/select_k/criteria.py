"""Weighing partitions at several k against each other, and against data with no groups at all."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import skew

from gpuants.backend.parallel import one_library_thread
from gpuants.engine.select_k.dips import are_parted, without_steps
from gpuants.ops.costs.indices import calinski_harabasz

STABLE = 0.8
_WEIGHTS = {"silhouette": 0.3, "calinski_harabasz": 0.3, "davies_bouldin": 0.15, "stability": 0.25}
# The two halves of a uniform group are sqrt(12) deviations apart, and those of a Gaussian 2.65.
_HALVES_OF_ONE_GROUP = 3.5
_REFERENCE_ROWS = 1000
_REFERENCES = 8


@dataclass(frozen=True)
class KChoice:
    """Why `n_clusters="auto"` chose as it did; `str()` puts it in words."""

    k: int
    """The number of groups. Outliers' own clusters come on top."""
    runners_up: tuple[int, ...]
    structure: str
    """ "clear": the density dips between all groups; "overlapping": above chance; or "none"."""
    k_range: tuple[int, int]
    n_scanned: int
    n_samples: int
    n_outliers: int
    range_is_too_narrow: bool
    explained: float
    """The share of the scanned rows' variance that lies between the k groups."""
    stability: float | None
    """The agreement with fits to resampled rows, if the clusters come from a scan over k."""
    n_other_groups: int = 0
    """The groups that dips in density show, if the method's own clusters do not beat chance."""
    shape: str = ""
    """From AutoAnts: "round", "elliptical" or "irregular"."""
    reason: str = ""
    """From AutoAnts: why it chose that shape."""

    def __str__(self) -> str:
        lines = self._verdict()
        if self.reason:
            lines.append(f"The clusters are {self.shape} because {self.reason}.")
        if self.runners_up:
            lines.append(f"Runners-up: {', '.join(map(str, self.runners_up))}.")
        if self.range_is_too_narrow:
            lines.append("That is the top of the range, so a wider k_range may do better.")
        if self.n_outliers:
            rows = "1 far outlier is" if self.n_outliers == 1 else f"{self.n_outliers} outliers are"
            lines.append(f"{rows} kept apart from those {self.k} groups.")
        if self.n_scanned < self.n_samples:
            lines.append(
                f"The choice used a sample of {self.n_scanned:,} of the {self.n_samples:,} rows; "
                "all of them have a cluster."
            )
        return " ".join(lines)

    def _verdict(self) -> list[str]:
        among, (lowest, highest) = f"k = {self.k}", self.k_range
        among += f", of {lowest} to {highest}" if lowest < highest else ""
        if self.structure == "clear":
            return [f"Chose {among}: the groups are clearly separated."]
        if self.structure == "none":
            lines = [
                "No real structure found: one uniform or Gaussian cloud of this shape "
                f"would cluster about as well. The best cut is {among}."
            ]
        elif self.n_other_groups:
            lines = [
                f"Chose {among}, but these clusters miss {self.n_other_groups} groups of other "
                f"shapes{'' if self.shape else ', which AutoAnts can follow'}."
            ]
        else:
            lines = [f"Chose {among}: the groups overlap, so other cuts can serve too."]
        if self.stability is not None:
            holds = "holds" if self.stability >= STABLE else "shifts"
            shown = math.floor(100 * self.stability) / 100  # 0.799 must not read as STABLE.
            lines.append(
                f"This cut explains {self.explained:.0%} of the variance and {holds} under "
                f"resampling (stability {shown:.2f})."
            )
            if self.structure == "none" and self.stability >= STABLE:
                lines.append("It can serve as segments, but no gap marks their borders.")
        if self.structure == "none" and self.n_samples < 100:
            lines.append(
                f"In {self.n_samples} rows, only strong structure can be told from chance."
            )
        return lines


def measure(points: np.ndarray, labels: np.ndarray, blur: np.ndarray) -> dict[str, float]:
    """The indices of one partition that follow from its centres."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    k = len(sizes)
    centres = np.array([points[labels == cluster].mean(axis=0) for cluster in range(k)])
    offsets = points - centres[labels]
    squares = np.square(offsets).sum(axis=1)
    gaps = cdist(centres, centres) + np.diag(np.full(k, np.inf))
    radii = np.bincount(labels, np.sqrt(squares)) / sizes
    between = sizes @ np.square(centres - points.mean(axis=0)).sum(axis=1)
    # spreads[a, b]: the variance of cluster a along the line to the centre of b.
    spreads = np.empty((k, k))
    with np.errstate(divide="ignore", invalid="ignore"):
        for cluster in range(k):
            lines = (centres - centres[cluster]) / gaps[cluster, :, None]
            along = offsets[labels == cluster] @ lines.T
            spreads[cluster] = np.square(along).sum(axis=0) + sizes[cluster] * (lines**2 @ blur)
        # A few rows show too little of their own spread, so each cluster borrows from the other.
        freedom = (sizes - 1.0)[:, None]
        pooled = (spreads + spreads.T) / np.maximum(freedom + freedom.T, 1)
        spreads = (spreads + 3 * pooled) / (freedom + 3)
        separations = gaps / np.sqrt((spreads + spreads.T) / 2)
        # Fitting finds gaps by chance: more of them among few rows and in many dimensions.
        pairs = sizes[:, None] + sizes
        width = _rank(offsets) / pairs
        # Past 3 dimensions a row, fitting cannot triple the squared gap between random groups.
        random_gaps = squares.sum() / (len(points) - k) * (1 / sizes[:, None] + 1 / sizes)
        width = np.where(gaps**2 > 3 * random_gaps, width.clip(max=3), width)
        needed = _HALVES_OF_ONE_GROUP + 7 / np.sqrt(pairs) + 1.5 * width
        return {
            "calinski_harabasz": calinski_harabasz(between, squares.sum(), len(points), k),
            "davies_bouldin": ((radii[:, None] + radii) / gaps).max(axis=1).mean(),
            "separation": separations.min(),
            "separated": bool(k > 1 and (separations > needed).all()),
        }


def explained_share(points: np.ndarray, labels: np.ndarray) -> float:
    between = pd.DataFrame(points).groupby(labels).transform("mean").to_numpy()
    return float(between.var(axis=0).sum() / (points.var(axis=0).sum() or 1))


def _rank(offsets: np.ndarray) -> float:
    """The effective number of dimensions."""
    variances = offsets.var(axis=0)
    return variances.sum() ** 2 / np.square(variances).sum() if variances.any() else 1.0


def _on_principal_axes(points: np.ndarray) -> np.ndarray:
    left, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return left * lengths


def rounding_variances(points: np.ndarray) -> np.ndarray:
    """The spread that rounding hides. Without it, the steps of a 1 to 5 scale look like gaps."""
    steps = np.zeros(points.shape[1])
    for index, column in enumerate(points.T):
        if 1 < len(distinct := np.unique(column)) <= len(column) / 2:
            steps[index] = np.diff(distinct).min()
    return steps**2 / 12


def rank(scan: pd.DataFrame, points: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each row's score, and the rows from best to worst.

    The indices favour few clusters whenever some groups lie much farther apart than others. So
    the finest stable partition whose groups are all parted by gaps beats any coarser one.
    """
    indices = scan[list(_WEIGHTS)].clip(1e-9, 1e12)
    indices["davies_bouldin"] = 1 / indices["davies_bouldin"]
    ks = scan["k"].to_numpy()
    # Cutting any cloud of d dimensions finer multiplies this index by k^(2/d - 1).
    principal = _on_principal_axes(points[:: 1 + len(points) // _REFERENCE_ROWS])
    indices["calinski_harabasz"] /= ks ** max(0, 2 / _rank(principal) - 1)
    scores = ((indices / indices.max()).fillna(0) @ pd.Series(_WEIGHTS)).to_numpy()
    scores = scores * (1 - ks / len(points))  # Every index flatters tiny clusters.
    order = np.argsort(-scores, kind="stable").tolist()
    stable = (scan["stability"] >= STABLE).to_numpy()
    parted = np.flatnonzero(scan["separated"].to_numpy() & stable)
    if len(parted) and (parted[-1] > order[0] or not stable[order[0]]):
        order.remove(parted[-1])
        order.insert(0, int(parted[-1]))
    return scores, order


def beats_one_cloud(points: np.ndarray, k: int, generator: np.random.Generator) -> bool:
    """Whether k-means explains more of these rows than of a Gaussian or a box of their shape."""
    from sklearn.cluster import KMeans

    def cut(rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The logarithm of the share of variance that k-means leaves, and its labels."""
        fit = KMeans(k, n_init=2, random_state=0).fit(rows)
        return np.log(fit.inertia_ / (len(rows) * rows.var(axis=0).sum())), fit.labels_

    def beats(draw: Callable) -> bool:
        clouds = (draw(axes.shape) for _ in range(_REFERENCES))
        shares = [cut(cloud / cloud.std(axis=0) * deviations)[0] for cloud in clouds]
        return observed < np.mean(shares) - max(2.5 * np.std(shares, ddof=1), 0.03)

    drawn = generator.permutation(points)[: max(_REFERENCE_ROWS, 20 * k)]
    points = drawn + np.sqrt(12 * rounding_variances(drawn)) * generator.random(drawn.shape)
    points = points - points.mean(axis=0)
    if not points.any():
        return False
    # On the principal axes, and at most 50 of them, so that wide data stays cheap.
    axes = _on_principal_axes(points)[:, :50]
    deviations = axes.std(axis=0)
    # A box is the harder to beat, but lopsided data cannot be a box.
    is_lopsided = abs(skew(axes[:, 0])) > 0.2 + 3 * np.sqrt(6 / len(axes))
    with one_library_thread(), warnings.catch_warnings(action="ignore"):
        observed, labels = cut(axes)
        is_wide = measure(points, labels, np.zeros(points.shape[1]))["separated"]
        if is_wide and are_parted(without_steps(drawn, generator), labels):
            return True  # The method under test missed a gap.
        return (is_lopsided or beats(generator.random)) and beats(generator.standard_normal)
