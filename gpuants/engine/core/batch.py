"""A batch: colonies of one method that run together, with their data, device and time."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuants.backend.clock import clock
from gpuants.backend.device import Device
from gpuants.engine.core.parameters import RandomState

Progress: TypeAlias = Callable[[float], None]  # Told the share of the work that is done.
_MIN_TIME_LIMIT = 1e-9

Method = TypeVar("Method")
Data = TypeVar("Data")


@dataclass
class Control:
    """How the caller watches and stops a fit. All the stages of that fit share it."""

    every: int | None = None  # Yield a state after every so many iterations.
    is_stopped: bool = False
    _paused_seconds: float = 0.0

    def now(self) -> float:
        """The fit's clock, which leaves out compiling and the caller's time between states."""
        return clock() - self._paused_seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = clock()
        yield
        self._paused_seconds += clock() - before


@dataclass(frozen=True)
class Batch(Generic[Method, Data]):
    estimators: list[Method]
    data: Data
    device: Device
    seeds: np.ndarray  # (colonies,) uint64: the root keys of their random draws.
    weights: np.ndarray | None = None  # (1 or colonies, rows) float64.
    progress: Progress = lambda share: None
    control: Control = field(default_factory=Control)
    started: float = field(default_factory=clock)  # On the control's clock, like the deadline.
    deadline: float = math.inf

    def __len__(self) -> int:
        return len(self.estimators)

    @property
    def settings(self) -> Method:
        """The first estimator, for the parameters that the whole batch shares."""
        return self.estimators[0]

    @property
    def seconds(self) -> float:
        return self.control.now() - self.started

    @property
    def seconds_left(self) -> float:
        """The time until the deadline. There is none left once the caller has stopped the fit."""
        return 0.0 if self.control.is_stopped else max(0.0, self.deadline - self.control.now())

    def values(self, parameter: str, dtype: DTypeLike, if_none: object = None) -> np.ndarray:
        """A parameter's value in each colony, on the host."""
        found = (getattr(estimator, parameter) for estimator in self.estimators)
        return np.array([if_none if value is None else value for value in found], dtype)

    @property
    def budgets(self) -> np.ndarray:
        """Each colony's `max_evaluations`, which is the largest int64 where it has none."""
        return self.values("max_evaluations", np.int64, if_none=np.iinfo(np.int64).max)

    def within_budget(
        self, max_iter: ArrayLike, evaluations_per_iteration: ArrayLike
    ) -> np.ndarray:
        """Each colony's `max_iter`, lowered to what its `max_evaluations` pays for."""
        affordable = self.budgets // np.asarray(evaluations_per_iteration)
        if not affordable.all():
            raise ValueError(
                f"max_evaluations={self.budgets[affordable.argmin()]} is less than one iteration, "
                f"which takes {np.max(evaluations_per_iteration)}"
            )
        return np.minimum(max_iter, affordable)

    def stage(self, start: float, end: float, time_share: float = 1.0) -> Self:
        """The batch for the work from share `start` to `end`, with a share of the time left."""
        deadline = self.control.now() + time_share * self.seconds_left
        return replace(self, progress=part_of(self.progress, start, end), deadline=deadline)

    def unstopped(self) -> Self:
        """The batch for turning a search into clusters, which only the deadline may cut short."""
        return replace(self, control=replace(self.control, is_stopped=False))

    def colony(self, c: int) -> Self:
        """The batch of colony `c` alone."""
        return self._subset([c])

    def in_turn(self, groups: Iterable[list[int]]) -> Iterator[Self]:
        """Yield the batch of each group of colonies, with its share of the time that is left."""
        done = 0
        for group in groups:
            start, end = done / len(self), (done + len(group)) / len(self)
            yield self.stage(start, end, len(group) / (len(self) - done))._subset(group)
            done += len(group)

    def one_by_one(self) -> Iterator[Self]:
        """Yield the batch of each colony, with its share of the time that is left."""
        return self.in_turn([c] for c in range(len(self)))

    def _subset(self, colonies: list[int]) -> Self:
        weights = self.weights
        if weights is not None and len(weights) > 1:
            weights = weights[colonies]
        estimators = [self.estimators[c] for c in colonies]
        return replace(self, estimators=estimators, seeds=self.seeds[colonies], weights=weights)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a part of the work, which runs from share `start` of the whole to `end`."""
    return lambda share: progress(start + (end - start) * share if share < 1 else end)


def as_time_limit(seconds: float) -> float | None:
    """The `time_limit` of an inner fit that has so many seconds, which may be 0 or infinite."""
    return max(seconds, _MIN_TIME_LIMIT) if seconds < math.inf else None


def root_key(random_state: RandomState) -> int:
    """A well-mixed 64-bit key, so that neighbouring seeds share no streams."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None follows numpy.random.seed.
        random_state = int.from_bytes((random_state or np.random).bytes(8))
    elif isinstance(random_state, np.random.Generator):
        random_state = int.from_bytes(random_state.bytes(8))
    return int(np.random.SeedSequence(int(random_state)).generate_state(1, np.uint64)[0])
