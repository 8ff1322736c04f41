"""`n_clusters="auto"`: scan a range of k, judge each partition, and fit at the best."""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import pairwise_distances_argmin

from gpuants.backend.device import Device, on_host
from gpuants.backend.memory_checks import check_memory
from gpuants.engine.core.batch import Control, Progress, as_time_limit, part_of, root_key
from gpuants.engine.core.result import Clustering, Result
from gpuants.engine.core.scheduling import device_of, progress_bar, search_in_batches
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import stored_shape, take_rows
from gpuants.engine.core.weights import check_weights
from gpuants.engine.select_k.criteria import (
    STABLE,
    KChoice,
    explained_share,
    measure,
    rank,
    rounding_variances,
)
from gpuants.engine.select_k.dips import are_parted, without_steps
from gpuants.engine.select_k.resampling import RESAMPLES, Resampled, fit_reweighted, fit_subsets
from gpuants.engine.select_k.rows import (
    coordinates,
    far_groups,
    path_coordinates,
    sample_keeping_small_groups,
    strays,
)
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.engine.select_k.verdict import (
    Scan,
    Verdict,
    beats_chance,
    best_stable,
    usable_first,
    verdict_on_shapes,
)
from gpuants.ops.costs.means import cluster_means
from gpuants.ops.costs.scoring import score_labels
from gpuants.ops.distances.distinct_rows import distinct_rows
from gpuants.ops.distances.space import make_space

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

SCAN_ROWS = 5000
FIRST_K_RANGE = (2, 10)
_MAX_WIDENED_K = 80
_TOP_OF_RANGE = 0.85
_MIN_SCAN_ROWS = 500  # Under a time limit.
_MIN_ROWS_PER_CLUSTER = 50
_MIN_CELLS = 32  # Of the sample that keeps small groups.
_MAX_SCANS = 4  # A scan that finds outliers is repeated without them.
_SMALL_GROUP_SHARE = 0.01
_SCAN_SHARE_OF_WORK = 0.7
_SCAN_PATIENCE = 3  # The last hundredth of a percent of the cost does not change which k is best.
_RUNNERS_UP = 3
# Paths stretch every sparse spot into a gap, and every stray row into a cluster.
_MIN_PATH_GAP, _MIN_PATH_CLUSTER = 10, 10
_BYTES_PER_ROW, _BYTES_PER_VALUE = 40, 17  # Row numbers; two float64 copies and a mask.


class NoStructureWarning(UserWarning):
    """The data clusters no better than one uniform or Gaussian cloud."""


@dataclass(frozen=True, kw_only=True)
class ChosenK(Result):
    """The fit at the chosen k, and the evidence for that k."""

    fit: Result
    n_clusters: int
    k_scan: pd.DataFrame
    k_choice: KChoice
    outliers: np.ndarray

    def attributes(self) -> dict[str, Any]:
        own = super().attributes()
        del own["fit_"]
        return self.fit.attributes() | own


class ScanPlan(NamedTuple):
    """How to scan, for a caller that has already looked for groups of other shapes."""

    first_range: tuple[int, int]  # Where the estimator has no `k_range`.
    n_rows: int


def choose_k(
    estimator: "AntEstimator",
    X: ArrayLike,
    sample_weight: ArrayLike | None,
    progress: Progress | None,
    control: Control,
    plan: ScanPlan | None = None,
) -> Search[ChosenK]:
    """Scan the estimator's `k_range`, and fit it at the best k. Only that last fit is watched."""
    with progress_bar(progress, [estimator]) as report:
        return (yield from _Chooser(estimator, X, sample_weight, report, control, plan).fit())


def device_for_choosing(estimator: Any, shape: tuple[int, ...]) -> Device:
    """One for the scan and the last fit alike, so that `device_` is enough to repeat the result."""
    (n, d), colonies = shape, _scan_colonies(estimator, shape[0])
    for_scan = device_of(colonies, (min(n, SCAN_ROWS), d))
    return for_scan if for_scan.is_gpu else device_of(colonies[:1], shape)


def _scan_colonies(estimator: Any, n_rows: int) -> list["AntEstimator"]:
    """As many colonies as a scan has, all at its largest k, for estimates of its work."""
    lowest, highest = estimator.k_range or FIRST_K_RANGE
    colony = copy(estimator)
    colony.n_clusters = min(highest, n_rows)
    return [colony] * (1 + RESAMPLES) * max(1, colony.n_clusters - lowest + 1)


class _Chooser:
    def __init__(
        self,
        estimator: "AntEstimator",
        X: ArrayLike,
        sample_weight: ArrayLike | None,
        progress: Progress,
        control: Control,
        plan: ScanPlan | None,
    ) -> None:
        self.estimator, self.settings, self.metric = (
            estimator,
            estimator._settings(),
            estimator._metric,
        )
        self.control, self.started = control, control.now()
        self.time_limit = estimator._seconds_allowed
        self.report, self.done = progress, 0.0
        self.plan, self.tries_shapes = plan or ScanPlan(FIRST_K_RANGE, SCAN_ROWS), plan is None
        k_range: tuple[int, int] = self.settings["k_range"] or self.plan.first_range
        self.lowest, self.highest = k_range
        self.X = estimator._check_input(on_host(X))
        weights = check_weights(sample_weight, [estimator], self.X.shape[0])
        self.weights = None if weights is None else weights[0]
        n, d = estimator._size_of(stored_shape(self.X))
        own_bytes = n * (_BYTES_PER_ROW + _BYTES_PER_VALUE * d)
        check_memory(type(estimator).__name__, estimator._host_bytes(n, d) + own_bytes)
        self.points = coordinates(self.X, self.metric)
        self.generator = np.random.default_rng(root_key(estimator.random_state))
        self.device = device_for_choosing(estimator, stored_shape(self.X))

    def fit(self) -> Search[ChosenK]:
        rows = np.arange(len(self.points)) if self.weights is None else np.flatnonzero(self.weights)
        scan, far = self._scan_without_outliers(rows)
        verdict = self._verdict(scan, _without(rows, far))
        while verdict.beats_chance and self._should_widen(scan):
            self.highest *= 2
            wider, wider_far = self._scan_without_outliers(rows)
            judged = self._verdict(wider, _without(rows, wider_far))
            # Ever finer pieces of a curve or a cloud score ever better.
            if wider.best["stability"] < STABLE or not judged.beats_chance:
                break
            scan, far, verdict = wider, wider_far, judged
        if not verdict.beats_chance:
            scan = best_stable(scan)
        rows, outliers = _without(rows, far), np.sort(np.concatenate([rows[:0], *far]))
        best, *others = scan.table["k"].to_numpy()[scan.order].tolist()
        structure = verdict.structure
        small = self._small_groups(scan, rows) if structure == "clear" else []
        fit = yield from self._fit_without(small + far, best - len(small), scan.sample)
        choice = KChoice(
            k=best,
            runners_up=tuple(others[:_RUNNERS_UP]),
            structure=structure,
            k_range=(int(scan.table["k"].min()), int(scan.table["k"].max())),
            n_scanned=len(scan.sample) + len(outliers),
            n_samples=len(rows) + len(outliers),
            n_outliers=len(outliers),
            range_is_too_narrow=best == self.highest and bool(others) and verdict.beats_chance,
            explained=explained_share(self.points[scan.sample], scan.labels),
            stability=float(scan.best["stability"]),
            n_other_groups=verdict.n_other_groups,
        )
        return ChosenK(
            fit=fit,
            cost=fit.cost,
            n_clusters=len(np.unique(fit.labels)),
            k_scan=scan.table,
            k_choice=choice,
            outliers=outliers,
            warnings=(*fit.warnings, NoStructureWarning(choice))
            if structure == "none"
            else fit.warnings,
            device=fit.device,
            seconds=self.control.now() - self.started,
        )

    def _verdict(self, scan: Scan, rows: np.ndarray) -> Verdict:
        if scan.best["separated"]:
            return Verdict("clear")
        unbiased = self.points[self.generator.choice(rows, min(len(rows), SCAN_ROWS), False)]
        if beats_chance(scan, unbiased, self.generator):
            return Verdict("overlapping")
        return verdict_on_shapes(unbiased, self.generator) if self.tries_shapes else Verdict("none")

    def _should_widen(self, scan: Scan) -> bool:
        """In too short a range, one of the last k is the best, or second to a coarse cut."""
        leading = scan.table["k"][scan.order[: 1 if scan.best["separated"] else 2]]
        is_at_top = leading.max() - self.lowest >= _TOP_OF_RANGE * (self.highest - self.lowest)
        has_room = scan.table["k"].max() == self.highest < _MAX_WIDENED_K
        # Twice the range takes about four times as long.
        has_time = self._seconds_until(_SCAN_SHARE_OF_WORK) > 4 * (
            self.control.now() - self.started
        )
        return self.settings["k_range"] is None and is_at_top and has_room and has_time

    def _progress(self, share: float) -> None:
        self.done = max(self.done, share)  # A repeated scan starts again from 0.
        self.report(self.done)

    def _seconds_until(self, share: float) -> float:
        """The time until this share of the limit has passed."""
        return max(0.0, self.started + share * self.time_limit - self.control.now())

    def _colony(self, k: int, seconds: float, **changes: Any) -> "AntEstimator":
        """The estimator at this k. Changes to parameters that it does not have are left out."""
        changes |= {"n_clusters": k, "time_limit": as_time_limit(seconds), "verbose": False}
        changes["device"] = self.device.name
        colony = type(self.estimator)(**{n: changes.get(n, v) for n, v in self.settings.items()})
        colony.check_params()
        return colony

    def _take(self, rows: np.ndarray) -> Any:
        return take_rows(self.X, rows, self.metric == "precomputed")

    def _scan_size(self) -> int:
        """The rows to scan: fewer than usual if the time limit would not pay for so many."""
        colonies = _scan_colonies(self.estimator, len(self.points))
        size, (_, d) = self.plan.n_rows, self.estimator._size_of(stored_shape(self.X))
        allowed = 1e9 * _SCAN_SHARE_OF_WORK * self.time_limit / len(colonies)
        while size > _MIN_SCAN_ROWS and colonies[0]._workload(size, d).nanoseconds > allowed:
            size = max(_MIN_SCAN_ROWS, size * 3 // 4)
        return max(size, _MIN_ROWS_PER_CLUSTER * self.highest)

    def _scan_without_outliers(self, rows: np.ndarray) -> tuple[Scan, list[np.ndarray]]:
        """The last scan of a sample of `rows`, and the groups of outliers that it left out."""
        far = far_groups(self.points, rows)
        n_cells = max(_MIN_CELLS, 2 * self.highest)
        sample = sample_keeping_small_groups(
            self.points, _without(rows, far), self._scan_size(), n_cells, self.generator
        )
        scan = self._scan(sample)
        for _ in range(_MAX_SCANS - 1):
            found = strays(self.points[scan.sample], scan.labels, scan.best["separated"])
            groups = [scan.sample[positions] for positions in found]
            rest = _without(scan.sample, groups)
            if not (groups and self._seconds_until(1) and self._feasible(self.points[rest])):
                break
            scan, far = self._scan(rest), far + groups
        return usable_first(scan), far

    def _feasible(self, points: np.ndarray) -> range:
        """The values of k to scan. Past a third of the rows, the indices reward clusters of one."""
        n, n_distinct = len(points), len(distinct_rows(points.astype(np.float32)).firsts)
        highest = min(self.highest, n_distinct, n - 1, max(self.lowest, n // 3))
        return range(self.lowest, highest + 1)

    def _scan(self, sample: np.ndarray) -> Scan:
        points = self.points[sample]
        if not (ks := self._feasible(points)):
            raise ValueError(
                f"k_range starts at {self.lowest}, too many clusters to judge in "
                f"{len(points)} rows with {len(distinct_rows(points).firsts)} distinct points; "
                "set n_clusters to a number"
            )
        resampled = self._fit_resamples(sample, ks)
        fits = resampled.fits
        labelings = np.array([pd.factorize(fit.labels)[0] for fit in fits])
        if self.metric == "path":
            points = path_coordinates(self.device, self.X[sample])
        sizes = labelings.max(axis=1) + 1
        costs = score_labels(self.device, make_space(points), labelings, sizes, "silhouette").costs
        blur = rounding_variances(points)
        table = pd.DataFrame([measure(points, labels, blur) for labels in labelings])
        if self.metric == "path":
            smallest = np.array([np.bincount(labels).min() for labels in labelings])
            is_wide = table["separation"] > _MIN_PATH_GAP
            table["separated"] &= is_wide & (smallest >= _MIN_PATH_CLUSTER)
        smooth = without_steps(points, np.random.default_rng(0))
        table["separated"] = [
            is_wide and are_parted(smooth, labels)
            for is_wide, labels in zip(table["separated"], labelings, strict=True)
        ]
        table.insert(0, "k", ks[: len(fits)])
        table.insert(1, "cost", np.array([fit.cost for fit in fits], float))
        table.insert(2, "silhouette", 1 - costs)
        table.insert(5, "stability", [resampled.stability(place) for place in range(len(fits))])
        table["score"], order = rank(table, self.points[sample])
        return Scan(sample, table, order, labelings)

    def _fit_resamples(self, sample: np.ndarray, ks: range) -> Resampled:
        plain: dict[str, Any] = {"target_cost": None, "record_every": None}
        if self.settings.get("n_iter_no_change") == "auto":
            plain["n_iter_no_change"] = _SCAN_PATIENCE
        progress = part_of(self._progress, 0, _SCAN_SHARE_OF_WORK)

        def colonies(seed: int, n_batches_left: int) -> list["AntEstimator"]:
            seconds = self._seconds_until(_SCAN_SHARE_OF_WORK) / n_batches_left
            return [self._colony(k, seconds, random_state=seed, **plain) for k in ks]

        X = self._take(sample)
        if not self.estimator._takes_weights:
            return fit_subsets(colonies, X, self.metric == "precomputed", self.generator, progress)
        weights = None if self.weights is None else self.weights[sample]
        return fit_reweighted(colonies, X, weights, self.generator, progress)

    def _small_groups(self, scan: Scan, rows: np.ndarray) -> list[np.ndarray]:
        """Groups that the sample shows, but that a fit to all rows would trade for a split."""
        if self.metric == "path" or len(scan.sample) == len(rows):
            return []
        centres = cluster_means(self.points[scan.sample], scan.labels)
        nearest = pairwise_distances_argmin(self.points, centres)[rows]
        sizes = np.bincount(nearest)
        small = np.flatnonzero((sizes > 0) & (sizes < _SMALL_GROUP_SHARE * sizes.max()))
        fewest = 2 if getattr(self.estimator, "_compares_clusters", False) else 1
        return [rows[nearest == group] for group in small[: len(centres) - fewest]]

    def _fit_without(self, groups: list[np.ndarray], k: int, sample: np.ndarray) -> Search[Any]:
        """Fit k clusters to the other rows, and add each group as a cluster of its own."""
        if self.metric == "path":  # To the 4th power, a far hop wins a cluster by itself.
            groups, k = [], k + len(groups)
        final, X, weights = self._colony(k, self._seconds_until(1)), self.X, self.weights
        stand_ins = np.arange(len(self.points))
        if groups:
            # Copies of ordinary rows take their places, so that per-row results keep their shape.
            left_out = np.concatenate(groups)
            ordinary = np.setdiff1d(sample, left_out)
            stand_ins[left_out] = self.generator.choice(ordinary, len(left_out))
            X = self._take(stand_ins)
            if final._takes_weights:
                weights = np.ones(len(stand_ins)) if weights is None else weights.copy()
                weights[left_out] = 0
        progress = part_of(self._progress, _SCAN_SHARE_OF_WORK, 1)
        [result] = yield from search_in_batches([final], X, weights, progress, self.control)
        if not groups:
            return result
        assert isinstance(result, Clustering)
        aside = SetAside(
            groups=groups,
            stand_ins=stand_ins,
            X=self.X,
            points=self.points,
            weights=self.weights,
            metric=self.metric,
            p=self.settings.get("p"),
            device=self.device,
        )
        return final._with_groups(result, aside)


def _without(rows: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    return np.delete(rows, np.searchsorted(rows, np.concatenate([rows[:0], *groups])))
