"""AutoAnts: choose the clusters' shape as well as their number."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import ClusterMixin
from sklearn.metrics.cluster import contingency_matrix

from gpuants.backend.device import Device
from gpuants.backend.memory_checks import as_c_array
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Batch, Control, as_time_limit
from gpuants.engine.core.parameters import RandomState
from gpuants.engine.core.predict import device_for_new_rows
from gpuants.engine.core.result import Clustering
from gpuants.engine.core.state import Search, run_to_end
from gpuants.engine.core.validation import check_new_rows
from gpuants.engine.select_k.criteria import KChoice, explained_share
from gpuants.engine.select_k.density import LOW_DIMENSION, DenseGroups, dense_groups, is_flag
from gpuants.engine.select_k.dips import DEEP, are_surely_parted
from gpuants.engine.select_k.mixtures import split_into_ellipses
from gpuants.engine.select_k.prototypes import Prototypes, prototypes_of
from gpuants.engine.select_k.rows import coordinates, far_groups
from gpuants.engine.select_k.scan import FIRST_K_RANGE, NoStructureWarning, ScanPlan, choose_k
from gpuants.methods.ant_kmeans import AntKMeans
from gpuants.ops.costs.means import cluster_means
from gpuants.ops.distances.assignment import assign
from gpuants.ops.distances.nearest_few import pass_nanoseconds
from gpuants.ops.distances.space import check_magnitude

_MIN_ROWS = 3
_MAX_FLAG_SHARE = 1 / 3  # Of the variance.
_MAX_GROUP_SHARE = 0.9  # Of the rows. A larger group leaves the table as good as undivided.
_MAX_JOINED_SHARE = 2 / 3  # Beyond it, what shallow dips leave is one sheet and its fringes.
_MIN_AGREEMENT = 0.8  # The share of the rows on which two partitions are alike.
_MIN_PURITY = 0.95
_EXTRA_CLUSTERS = 3
_SCAN_ROWS = 2000
_BYTES_PER_ROW, _BYTES_PER_VALUE = 100, 25  # Labels and distances; three float64 copies and a mask.
_ROWS_PER_CHUNK = 2**14
_REASONS = {
    "round": "their centres alone tell the density's peaks apart",
    "elliptical": "the groups differ in spread or slant, so round ones would cut them",
    "irregular": "round ones would cross the dips in density",
}


@dataclass(frozen=True, kw_only=True)
class Groups(Clustering):
    n_clusters: int
    prototypes: np.ndarray
    prototype_labels: np.ndarray
    k_choice: KChoice
    outliers: np.ndarray
    k_scan: pd.DataFrame | None = None


@dataclass(eq=False, repr=False)
class AutoAnts(ClusterMixin, AntEstimator):
    """Find the groups in a table, whatever their shape and number, and say how sure they are.

    It looks for groups that dips in density part, then for a mixture of Gaussians. Where there
    are neither, `AntKMeans` cuts the rows into compact segments. Scale the columns first.

    The whole model is the two arrays `prototypes_` and `prototype_labels_`: a row gets the label
    of the prototype that is nearest by Euclidean distance, and `labels_` equals `predict(X)`.
    It runs several searches, so `simulate` refuses it.

    Parameters
    ----------
    k_range : (int, int), default=None
        The fewest and most groups to accept. By default the data decides.
    time_limit : float, default=None
        The seconds after which the colonies stop. The search for shapes always runs to its end,
        on at most 10,000 rows.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where the colonies run and rows are labelled. The search for shapes runs on the CPU.
    random_state : int, RandomState, Generator or None, default=None
        The seed. On one device and without a `time_limit`, it fixes the result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster. Outliers have the last numbers.
    n_clusters_ : int
        The number of groups, plus the outliers' clusters.
    k_choice_ : KChoice
        The number `k`, the `shape`, the `reason` for it and the verdict `structure`. Print it.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        In float64: the centres of round clusters, or else up to 2,000 of the fitted rows.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        The cluster of each prototype.
    outliers_ : ndarray of shape (n_outliers,)
        The rows that lie so far out that they got clusters of their own.
    k_scan_ : DataFrame
        The evidence for each k, only if the clusters come from a scan by `AntKMeans`.
    cost_ : float
        The sum of squared distances to the clusters' means, which only round clusters minimise.
    device_, seconds_ : str, float
        Where the fit ran, and for how long.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of columns, and their names if they had any.

    References
    ----------
    Chazal, F., Guibas, L. J., Oudot, S. Y. and Skraba, P. (2013). Persistence-based clustering in
    Riemannian manifolds. Journal of the ACM 60(6), 41. https://doi.org/10.1145/2535927

    Biernacki, C., Celeux, G. and Govaert, G. (2000). Assessing a mixture model for clustering with
    the integrated completed likelihood. IEEE Transactions on Pattern Analysis and Machine
    Intelligence 22(7), 719-725. https://doi.org/10.1109/34.865189

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuants import AutoAnts
    >>> model = AutoAnts(random_state=0).fit(make_moons(500, noise=0.05, random_state=0)[0])
    >>> model.n_clusters_, model.k_choice_.shape, model.k_choice_.structure
    (2, 'irregular', 'clear')
    """

    _: KW_ONLY
    k_range: tuple[int, int] | None = None
    time_limit: float | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    cost_name = "wcss"
    _labels_are_nearest = True
    _prepared_by = ()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster of each row's nearest prototype."""
        rows = self._prepare(check_new_rows(self, X))
        work = Workload(pass_nanoseconds(len(rows), *self.prototypes_.shape))
        device = device_for_new_rows(self.device, rows, work)
        return _label(device, rows, Prototypes(self.prototypes_, self.prototype_labels_))

    def _prepare(self, X: np.ndarray) -> np.ndarray:
        check_magnitude(X)
        return as_c_array(X)

    def _check_data(self, data: np.ndarray) -> None:
        if len(data) < _MIN_ROWS:
            raise ValueError(f"AutoAnts needs {_MIN_ROWS} rows or more, got n_samples={len(data)}")
        if not np.ptp(data, axis=0).any():
            raise ValueError(f"all {len(data)} rows are the same, so they have no groups")

    def _host_bytes(self, n: int, d: int) -> float:
        return n * (_BYTES_PER_ROW + _BYTES_PER_VALUE * d)

    def _workload(self, n: int, d: int) -> Workload:
        return AntKMeans(min(n, (self.k_range or FIRST_K_RANGE)[1]) or 1)._workload(n, d)

    @classmethod
    def _search(cls, batch: Batch["AutoAnts", np.ndarray]) -> Search[list[Groups]]:
        if batch.control.every:
            raise ValueError(
                "AutoAnts runs several searches, so it has no one colony to step through: "
                "simulate AntKMeans or AntKMedoids with the number of clusters that it finds"
            )
        yield from ()
        return [_Choice(alone).make() for alone in batch.one_by_one()]


class _Choice:
    """One fit's candidates, and the rules that choose among them."""

    def __init__(self, batch: Batch[AutoAnts, np.ndarray]) -> None:
        self.batch, self.X, self.k_range = batch, batch.data, batch.settings.k_range
        self.generator = np.random.default_rng(int(batch.seeds[0]))
        self.points = coordinates(self.X, "euclidean")
        self.far = far_groups(self.points, np.arange(len(self.X)))
        self.outliers = np.sort(np.concatenate([np.empty(0, int), *self.far]))
        if len(self.outliers):  # They must not set the scale.
            self.points = coordinates(np.delete(self.X, self.outliers, axis=0), "euclidean")
        self.beats_chance = False

    def make(self) -> Groups:
        variances = self.points.var(axis=0)
        if variances[is_flag(self.points)].sum() >= _MAX_FLAG_SHARE * variances.sum():
            return self._segments("much of the table is categories, which have no shape")
        dense = dense_groups(self.points, self.generator)
        dense = dense._replace(rows=np.delete(np.arange(len(self.X)), self.outliers)[dense.rows])
        groups = split_into_ellipses(dense, self.generator)
        self.beats_chance = groups.n_groups > 1
        if groups.largest_share > _MAX_GROUP_SHARE:
            return self._segments("no other shape divides the bulk of the rows better")
        shape = "elliptical"
        if dense.n_groups > 1:
            if not (settled := self._settle(groups)):
                return self._segments("the density has only shallow dips")
            groups, shape = settled
        if self.k_range and not self.k_range[0] <= groups.n_groups <= self.k_range[1]:
            return self._segments(f"the density's {groups.n_groups} groups are outside k_range")
        found = self._shaped(groups, shape)
        return self._finer_segments(groups, found) or found

    def _settle(self, groups: DenseGroups) -> tuple[DenseGroups, str] | None:
        """The density's groups and their shape. A shallow dip only parts round or slanted ones."""
        if not groups.have_gaps and (labels := self._round_peaks(groups)) is not None:
            return groups._replace(labels=labels), "round"
        if are_surely_parted(groups.points, groups.labels):
            return groups, "elliptical"
        if groups.have_gaps:
            return groups, "irregular"
        joined = groups.joined()
        return (joined, "irregular") if joined.largest_share <= _MAX_JOINED_SHARE else None

    def _finer_segments(self, groups: DenseGroups, found: Groups) -> Groups | None:
        """Round clusters that keep to the groups' gaps, where neighbours may have missed some.

        Those miss narrow gaps in many dimensions, and groups that are a tiny share of the rows.
        """
        is_wide = groups.dimension > LOW_DIMENSION
        if not is_wide and found.k_choice.shape != "round":
            return None
        most = max(groups.n_groups + _EXTRA_CLUSTERS, FIRST_K_RANGE[1] if is_wide else 0)
        reason = "those keep to the gaps in density and show more groups"
        segments = self._segments(reason, (groups.n_groups, most))
        labels = pd.factorize(segments.labels[groups.rows])[0]
        keeps_gaps = _purity(labels, groups.labels) >= _MIN_PURITY
        # A flag cuts every group in two, which the other columns do not show.
        unflagged = cdist(groups.points, cluster_means(groups.points, labels)).argmin(axis=1)
        is_finer = segments.n_clusters > found.n_clusters
        is_finer &= np.mean(unflagged == labels) >= _MIN_AGREEMENT
        is_trusted = is_wide or segments.k_choice.structure == "clear"
        return segments if keeps_gaps and is_finer and is_trusted else None

    def _round_peaks(self, groups: DenseGroups) -> np.ndarray | None:
        """k-means with a cluster for each peak, if it finds them. It draws smoother borders."""
        fit = self._colony(groups.n_groups).fit(self.X[groups.rows])
        agreement = min(_purity(fit.labels_, groups.labels), _purity(groups.labels, fit.labels_))
        return fit.labels_ if agreement >= _MIN_AGREEMENT else None

    def _shaped(self, groups: DenseGroups, shape: str) -> Groups:
        sample, labels = self.X[groups.rows].astype(np.float64), pd.factorize(groups.labels)[0]
        points, owners = prototypes_of(sample, labels)
        k = int(labels.max()) + 1
        shape = "round" if len(points) == k else shape
        choice = KChoice(
            k=k,
            runners_up=(),
            structure="clear" if groups.depths.max() < DEEP else "overlapping",
            k_range=(k, k),
            n_scanned=groups.n_sampled + len(self.outliers),
            n_samples=len(self.X),
            n_outliers=len(self.outliers),
            range_is_too_narrow=False,
            explained=explained_share(sample, labels),
            stability=None,
            shape=shape,
            reason=_REASONS[shape],
        )
        prototypes = Prototypes(
            np.vstack([points, *(self.X[rows] for rows in self.far)]),
            np.concatenate([owners, *([c] * len(rows) for c, rows in enumerate(self.far, k))]),
        )
        return self._result(prototypes, choice, self.outliers)

    def _segments(self, reason: str, first_range: tuple[int, int] = FIRST_K_RANGE) -> Groups:
        colony, plan = self._colony("auto"), ScanPlan(first_range, _SCAN_ROWS)
        scan = run_to_end(choose_k(colony, self.X, None, self.batch.progress, Control(), plan))
        assert isinstance(scan.fit, Clustering)
        assert scan.fit.cluster_centers is not None
        centres = scan.fit.cluster_centers
        choice, warnings = replace(scan.k_choice, shape="round", reason=reason), scan.fit.warnings
        if choice.structure == "none" and self.beats_chance:
            choice = replace(choice, structure="overlapping")
        if choice.structure == "none":
            warnings += (NoStructureWarning(choice),)
        found = self._result(Prototypes(centres, np.arange(len(centres))), choice, scan.outliers)
        return replace(found, k_scan=scan.k_scan, warnings=warnings)

    def _colony(self, k: int | str) -> AntKMeans:
        return AntKMeans(
            k,
            k_range=self.k_range,
            time_limit=as_time_limit(self.batch.seconds_left),
            device=self.batch.device.name,
            random_state=int(self.generator.integers(2**31)),
        )

    def _result(self, prototypes: Prototypes, choice: KChoice, outliers: np.ndarray) -> Groups:
        prototypes = prototypes._replace(labels=prototypes.labels.astype(np.int32))
        labels = _label(self.batch.device, self.X, prototypes)
        means, cost = cluster_means(self.X, labels), 0.0
        for start in range(0, len(labels), _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            cost += float(np.square(self.X[chunk] - means[labels[chunk]]).sum())
        return Groups(
            labels=labels,
            cost=cost,
            n_clusters=int(prototypes.labels.max()) + 1,
            prototypes=prototypes.points,
            prototype_labels=prototypes.labels,
            k_choice=choice,
            outliers=outliers,
        )


def _purity(clusters: np.ndarray, groups: np.ndarray) -> float:
    """The share of the rows that are in the commonest group of their cluster."""
    return contingency_matrix(clusters, groups).max(axis=1).sum() / len(groups)


def _label(device: Device, X: np.ndarray, prototypes: Prototypes) -> np.ndarray:
    nearest, _ = assign(device, X, prototypes.points, measures=False)
    return prototypes.labels[device.to_host(nearest)]
