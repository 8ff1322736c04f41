"""Grouping estimators into batches that fit in memory, choosing their device, and running them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import Device, is_on_card, select_device
from gpuants.backend.memory_checks import check_memory, colonies_that_fit
from gpuants.backend.parallel import machine_cores
from gpuants.backend.workload import Workload
from gpuants.engine.core.batch import Batch, Control, Progress, part_of, root_key
from gpuants.engine.core.result import Result
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import stored_shape
from gpuants.engine.core.weights import check_weights

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator


class _Prepared(NamedTuple):
    table: Any  # As `_check_input` returned it.
    data: Any
    seconds: float  # They count toward the time limit of each batch that uses the data.


def search_in_batches(
    estimators: Sequence["AntEstimator"],
    X: ArrayLike,
    sample_weight: ArrayLike | None,
    progress: Progress | None,
    control: Control,
) -> Search[list[Result]]:
    """Return the result of each estimator, whose parameters are checked and whose k is a number."""
    shape = stored_shape(X)
    # Checked before the data is prepared, which is where a large fit would first run out.
    largest = max(estimators, key=lambda each: each._host_bytes(*each._size_of(shape)))
    host_bytes = largest._host_bytes(*largest._size_of(shape))
    host_free = check_memory(type(largest).__name__, host_bytes)
    prepared = _prepare_all(estimators, X, control)
    weights = check_weights(sample_weight, estimators, shape[0])
    seeds = np.array([root_key(each.random_state) for each in estimators], np.uint64)
    results: dict[int, Result] = {}

    def search(positions: list[int], device: Device, report: Progress) -> Search[None]:
        members, (_, data, preparing) = [estimators[p] for p in positions], prepared[positions[0]]
        done, started = len(results), control.now()
        batch = Batch(
            members,
            data,
            device,
            seeds[positions],
            weights if weights is None or len(weights) == 1 else weights[positions],
            part_of(report, done / len(estimators), (done + len(members)) / len(estimators)),
            control,
            started,
            deadline=started - preparing + members[0]._seconds_allowed,
        )
        found = yield from members[0]._search(batch)
        seconds = batch.seconds / len(members)
        for position, result in zip(positions, found, strict=True):
            results[position] = replace(
                result, device=result.device or device.name, seconds=seconds
            )
        batch.progress(1.0)

    with progress_bar(progress, estimators) as report:
        for positions in _groups(estimators):
            group, (table, data, _) = [estimators[p] for p in positions], prepared[positions[0]]
            device = device_of(group, shape, is_on_card(table))
            size = colonies_that_fit(
                type(group[0]).__name__,
                device,
                len(group),
                colony_bytes=max(1, *(each._colony_bytes(data, device) for each in group)),
                card_bytes=group[0]._card_bytes(*group[0]._size_of(shape)),
                host_bytes=host_bytes,
                host_free=host_free,
            )
            while positions:
                try:
                    yield from search(positions[:size], device, report)
                    positions = positions[size:]
                except MemoryError:  # CuPy's OutOfMemoryError is one too.
                    size = min(size, len(positions)) // 2
                    if size == 0:
                        raise
    return [results[position] for position in range(len(estimators))]


@contextmanager
def progress_bar(
    progress: Progress | None, estimators: Sequence["AntEstimator"]
) -> Iterator[Progress]:
    """The caller's `progress`, or else a bar if an estimator is verbose."""
    if progress or not any(getattr(each, "verbose", False) for each in estimators):
        yield progress or (lambda share: None)
        return
    from tqdm import tqdm

    with tqdm(total=1, bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}") as bar:
        yield lambda share: bar.update(share - bar.n)


def device_of(
    group: Sequence["AntEstimator"], shape: tuple[int, ...], is_on_card: bool = False
) -> Device:
    """The device for estimators that share a batch. Data that lies on a card stays there."""
    first = group[0]
    if is_on_card or first.device != "auto":
        return select_device(first.device)
    workload = Workload.total([each._workload(*each._size_of(shape)) for each in group])
    nanoseconds = min(workload.nanoseconds, 1e9 * first._seconds_allowed * machine_cores())
    return select_device("auto", workload._replace(nanoseconds=nanoseconds))


def _groups(estimators: Sequence["AntEstimator"]) -> list[list[int]]:
    """The positions of the estimators that can share a batch."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, estimator in enumerate(estimators):
        groups[estimator._batch_key()].append(position)
    return list(groups.values())


def _prepare_all(
    estimators: Sequence["AntEstimator"], X: ArrayLike, control: Control
) -> list[_Prepared]:
    """Each estimator's data. Those that prepare it the same way share it."""
    shared: dict[Hashable, _Prepared] = {}
    all_prepared = []
    for estimator in estimators:
        key = estimator._data_key()
        if key not in shared:
            started = control.now()
            table = estimator._check_input(X)
            shared[key] = _Prepared(table, estimator._prepare(table), control.now() - started)
        estimator._check_data(shared[key].data)
        all_prepared.append(shared[key])
    return all_prepared
