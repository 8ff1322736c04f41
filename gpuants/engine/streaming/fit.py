"""Fitting on blocks: the estimator's own search on a sample, and then passes over all rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import select_device
from gpuants.engine.core.batch import Control, Progress, part_of, root_key
from gpuants.engine.core.result import Result
from gpuants.engine.core.scheduling import progress_bar, search_in_batches
from gpuants.engine.core.state import run_to_end
from gpuants.engine.core.validation import input_attributes
from gpuants.engine.kmeans.rounds import SAMPLE_PER_CLUSTER
from gpuants.engine.sizes.bounds import is_bounded
from gpuants.engine.streaming.blocks import Block, Blocks, is_dask, is_streamed
from gpuants.engine.streaming.new_rows import blocks_of, labels_of
from gpuants.engine.streaming.samples import Misfits, Sample, Sampler
from gpuants.ops.distances.space import check_enough_rows

if TYPE_CHECKING:
    from gpuants.engine.streaming.centres import Centres

MIN_SAMPLE_ROWS, _ROWS_PER_CLUSTER = 2**17, 1024
_MAX_SAMPLE_VALUES, _MIN_ROWS_PER_CLUSTER = 2**25, 64  # For wide rows.
_ROWS_PER_SEARCHED_ROW, _SEARCH_TOL_SHARE = 64, 0.2
_MAX_PASSES, _TOLS_PER_PASS = 20, 2  # A pass costs more than an iteration, so it must gain more.
_REFINING_MARGIN, _MAX_REFINING_SHARE = 3, 0.5
_SEARCH_SHARE_OF_TIME = 0.5
# Of the progress bar. The number of passes is not known, so each takes a share of what is left.
_SAMPLED, _SEARCHED, _PASS_SHARE = 0.15, 0.3, 0.4
WHAT_WORKS = (
    "AntKMeans (euclidean or cosine) and AntKMedoids (euclidean, manhattan, chebyshev, minkowski "
    "or cosine) can work on blocks of rows"
)


@dataclass(frozen=True, kw_only=True)
class StreamedFit(Result):
    fitted: dict[str, Any]

    def attributes(self) -> dict[str, Any]:
        return self.fitted


class _Pass(NamedTuple):
    cost: float
    sums: Any  # What the centres' `add_up` returns.
    misfits: Misfits | None

    def merged(self, later: Self) -> Self:
        misfits = self.misfits and later.misfits and self.misfits.merged(later.misfits)
        return type(self)(self.cost + later.cost, self.sums.merged(later.sums), misfits)


class _Searched(NamedTuple):
    result: Result
    centres: "Centres"
    sample: Sample
    cost_unit: float  # What the search's costs are multiplied by, to stand for all rows.


def needs_all_rows(estimator: Any) -> str | None:
    """The method or setting that cannot work on blocks, if there is one."""
    if getattr(estimator, "_streamed_centres", None) is None:
        return type(estimator).__name__
    if estimator.metric not in estimator._streamed_centres.metrics:
        return f"metric={estimator.metric!r}"
    if is_bounded(estimator):
        return "min_size, max_size or balance"
    return "record_every" if estimator.record_every else None


def streams(
    estimators: Sequence[Any], X: object, sample_weight: Any, demand: object, control: Control
) -> bool:
    """Whether to fit on blocks. If it cannot, a memory map is read whole and Dask is refused."""
    if not is_streamed(X):
        return False
    obstacles = [
        *map(needs_all_rows, estimators),
        demand is not None and "demand",
        control.every and "simulate",
        not is_dask(sample_weight) and np.ndim(sample_weight) > 1 and "a 2-D sample_weight",
    ]
    obstacle = next(filter(None, obstacles), None)
    if obstacle and is_dask(X):
        raise ValueError(
            f"{obstacle} needs all rows at once, so it takes no Dask table. {WHAT_WORKS}. "
            "If the table fits in memory, pass X.compute()"
        )
    return not obstacle


def fit_on_blocks(
    estimators: Sequence[Any],
    X: object,
    sample_weight: ArrayLike | None,
    progress: Progress | None,
    control: Control,
) -> list[Result]:
    for estimator in estimators:
        if estimator.device == "gpu":
            select_device("gpu")  # A missing card is reported before the first pass.
    blocks, n = blocks_of(X, sample_weight), len(estimators)
    with progress_bar(progress, estimators) as report:
        return [
            _Fit(estimator, blocks, part_of(report, c / n, (c + 1) / n), control).run()
            for c, estimator in enumerate(estimators)
        ]


def sample_size(estimator: Any, n_features: int) -> int:
    k = estimator.n_clusters
    k = (estimator.k_range or (1, 1))[1] if k == "auto" else int(k)
    size = min(max(MIN_SAMPLE_ROWS, _ROWS_PER_CLUSTER * k), _MAX_SAMPLE_VALUES // n_features)
    asked = getattr(estimator, "max_samples", None)
    return max(size, _MIN_ROWS_PER_CLUSTER * k, int(asked) if isinstance(asked, Integral) else 0)


class _Fit:
    def __init__(
        self, estimator: Any, blocks: Blocks, progress: Progress, control: Control
    ) -> None:
        self._blocks, self._progress, self._control = blocks, progress, control
        self._started, self._done = control.now(), 0.0
        self._deadline = self._started + (estimator.time_limit or math.inf)
        self._seed = root_key(estimator.random_state)
        self._estimator = type(estimator)(**estimator._settings())
        self._chooses_k = estimator.n_clusters == "auto"
        if not self._chooses_k:
            check_enough_rows(int(estimator.n_clusters), blocks.shape[0])
        check = type(estimator)(metric=estimator.metric, device=estimator.device)._check_input
        size = sample_size(estimator, blocks.shape[1])
        self._sampler = Sampler.of(blocks, size, self._seed, check)

    def run(self) -> StreamedFit:
        sampler = self._sampler
        sample = self._blocks.summarise(sampler.check_and_draw, self._until(_SAMPLED))
        searched = self._search(sample, sampler.for_all_rows(sample), self._until(_SEARCHED))
        if sampler.takes_all:
            return self._result(searched, searched.centres, searched.result.cost)
        searched = self._refined(searched)
        # With its k chosen for the groups, a search would give up one of those for an outlier.
        found = self._pass(searched.centres, draws_misfits=not self._chooses_k)
        if found.misfits and (again := self._search_with_misfits(searched, found)):
            found_again = self._pass(again.centres)
            if found_again.cost < found.cost:
                searched, found = again, found_again
        centres, settings = searched.centres, self._estimator
        for _ in range(_MAX_PASSES):
            moved, gain = centres.moved(found.sums, sample)
            is_settled = gain <= _TOLS_PER_PASS * settings.tol * found.cost
            if is_settled or found.cost <= (settings.target_cost or 0) or self._seconds_left() <= 0:
                break
            centres, found = moved, self._pass(moved)
        return self._result(searched, centres, found.cost)

    def _search(self, sample: Sample, weights: np.ndarray, progress: Progress) -> _Searched:
        """`weights` make the sample stand for all rows."""
        searcher = type(self._estimator)(**self._estimator._settings())
        if not self._sampler.takes_all:
            searcher.target_cost = None  # Only a pass can show that it has been met.
            self._widen(searcher)
        if searcher.time_limit:
            searcher.time_limit = max(_SEARCH_SHARE_OF_TIME * self._seconds_left(), math.ulp(1))
        unit = float(weights[0]) if np.ptp(weights) == 0 and not self._sampler.takes_all else 1.0
        given = None if (weights == unit).all() else weights
        if self._chooses_k:
            from gpuants.engine.select_k.scan import choose_k  # Slow to import.

            result: Result = run_to_end(
                choose_k(searcher, sample.X, given, progress, self._control)
            )
        else:
            [result] = run_to_end(
                search_in_batches([searcher], sample.X, given, progress, self._control)
            )
        attributes = result.attributes()
        centres = searcher._streamed_centres(
            np.asarray(attributes["cluster_centers_"], float),
            searcher.metric,
            p=getattr(searcher, "p", None),
            device=searcher.device,
            n_rows=self._blocks.shape[0],
        )
        return _Searched(result, centres.started(attributes, sample), sample, unit)

    def _widen(self, searcher: Any) -> None:
        """Search more rows, and longer, than in memory. That costs little beside a long pass."""
        if self._chooses_k or searcher.time_limit or vars(searcher).get("max_samples") != "auto":
            return
        k, affordable = int(searcher.n_clusters), self._sampler.n_rows // _ROWS_PER_SEARCHED_ROW
        if affordable > SAMPLE_PER_CLUSTER * k:
            searcher.max_samples = min(affordable, _ROWS_PER_CLUSTER * k)
            searcher.tol *= _SEARCH_TOL_SHARE

    def _refined(self, searched: _Searched) -> _Searched:
        """Move the centres on a larger sample, which stays where it lies, if that saves a pass.

        The means of m rows cost about k / m more than those of all rows. Once that is well within
        `tol`, the first pass over all rows is usually the last.
        """
        centres, sampler, tol = searched.centres, self._sampler, self._estimator.tol
        if not (centres.moves_on_a_sample and tol and self._seconds_left() > 0):
            return searched
        size = _REFINING_MARGIN * len(centres.cluster_centers_) / tol
        if not sampler.size < size <= _MAX_REFINING_SHARE * sampler.n_rows:
            return searched
        visit = partial(_visit_drawn, centres, sampler._replace(size=int(size)))
        found = self._blocks.summarise(visit, self._next_share())
        return searched._replace(centres=centres.moved(found.sums, searched.sample)[0])

    def _search_with_misfits(self, searched: _Searched, found: _Pass) -> _Searched | None:
        """Search again if the sample lacked rows that matter. Both draws then make one sample."""
        assert found.misfits is not None
        misfits, costs = found.misfits, searched.centres.nearest(searched.sample.X)[1]
        if self._seconds_left() <= 0 or not misfits.are_unforeseen(costs, found.cost):
            return None
        both = searched.sample.merged(misfits.sample)
        weighted_costs = np.r_[costs, misfits.costs] * both.weights
        chances = self._sampler.chances(both.weights) + misfits.chances(weighted_costs)
        return self._search(both, both.weights / chances, self._next_share())

    def _pass(self, centres: "Centres", draws_misfits: bool = False) -> _Pass:
        seed = self._seed + 1 if draws_misfits else None
        return self._blocks.summarise(partial(_visit, centres, seed), self._next_share())

    def _result(self, searched: _Searched, centres: "Centres", cost: float | None) -> StreamedFit:
        fitted = searched.result.attributes() | centres.attributes()
        fitted |= {"cost_": cost, "inertia_": cost} | input_attributes(self._blocks.header)
        fitted["history_"] = fitted["history_"] * searched.cost_unit
        if self._chooses_k:
            fitted["outliers_"] = searched.sample.rows[fitted["outliers_"]]
            fitted["k_choice_"] = replace(fitted["k_choice_"], n_samples=self._blocks.shape[0])
        fitted["labels_"] = labels_of(self._estimator, fitted, self._blocks)
        fitted["seconds_"] = self._control.now() - self._started
        self._progress(1.0)
        return StreamedFit(cost=cost, fitted=fitted, warnings=searched.result.warnings)

    def _seconds_left(self) -> float:
        return self._deadline - self._control.now()

    def _until(self, share: float) -> Progress:
        start, self._done = self._done, share
        return part_of(self._progress, start, share)

    def _next_share(self) -> Progress:
        return self._until(self._done + _PASS_SHARE * (1 - self._done))


def _visit(centres: "Centres", misfit_seed: int | None, block: Block) -> _Pass:
    labels, costs = centres.nearest(block.X)
    cost = float((costs if block.weights is None else costs * block.weights).sum())
    misfits = None if misfit_seed is None else Misfits.of(block, costs, misfit_seed)
    return _Pass(cost, centres.add_up(block, labels, costs), misfits)


def _visit_drawn(centres: "Centres", sampler: Sampler, block: Block) -> _Pass:
    drawn = sampler.draw(block)
    if not len(drawn.rows):  # One row without weight gives sums of the right shape.
        return _visit(centres, None, Block(block.X[:1], np.zeros(1), block.first_row))
    return _visit(centres, None, Block(drawn.X, sampler.for_all_rows(drawn), block.first_row))
