"""The base class of every estimator: its parameters, and the hooks by which it is fitted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gpuants.backend.device import Device
from gpuants.backend.workload import Workload
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import SHARED_RULES, RandomState, Rule
from gpuants.engine.core.result import Clustering, Result
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import check_table
from gpuants.engine.fit_many import fit_many
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.engine.sizes.bounds import check_bound_parameters, is_bounded
from gpuants.engine.streaming.blocks import is_dask

if TYPE_CHECKING:
    from gpuants.engine.sizes import centres as sizes
    from gpuants.engine.streaming import centres as streaming


class AntEstimator(BaseEstimator, ABC):
    """A method whose colonies are fitted in batches.

    A subclass is a `@dataclass(eq=False, repr=False)` whose fields are its parameters. None of its
    hooks changes the estimator: `_search` returns results, and `fit_many` sets them as attributes.
    """

    # Parameters that may differ within a batch, besides `random_state`. Any other splits it.
    _per_colony: ClassVar[frozenset[str]] = frozenset()
    # Rules for the method's own parameters, and for shared ones whose range differs here.
    _rules: ClassVar[dict[str, Rule]] = {}
    # The parameters that `_prepare` reads. If None, only estimators of one batch share their data.
    _prepared_by: ClassVar[tuple[str, ...] | None] = None
    _takes_weights: ClassVar[bool] = False
    # Whether `labels_` is always what `predict` gives for the fitted rows.
    _labels_are_nearest: ClassVar[bool] = False
    # The classes by which the method bounds its clusters' sizes, and fits on blocks, if it can.
    _bounded_centres: ClassVar["type[sizes.Centres] | None"] = None
    _streamed_centres: ClassVar["type[streaming.Centres] | None"] = None

    device: str
    random_state: RandomState
    device_: str
    seconds_: float

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to the rows of `X`, a NumPy, pandas or CuPy table. `y` is ignored."""
        fit_many([self], X)
        return self

    @property
    def cost_name(self) -> str | None:
        """What `cost_` measures. Only costs of one name are compared with each other."""
        return None

    def check_params(self) -> None:
        """Raise ValueError for a parameter that is wrong whatever the data."""
        rules, settings = SHARED_RULES | self._rules, self._settings()
        for name, value in settings.items():
            if name in rules:
                rules[name].check(name, value)
        if settings.get("p") is not None and self._metric != "minkowski":
            raise ValueError(
                f"p={settings['p']} needs metric='minkowski', but metric is {self._metric!r}"
            )
        if is_bounded(self):
            check_bound_parameters(settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Lazy labels are left out: they hold the whole table, or only work on their cluster."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not is_dask(value)}

    def _check_input(self, X: ArrayLike) -> Any:
        """Refuse what the method cannot read, and return the user's table as it reads it."""
        return check_table(X)

    def _prepare(self, X: Any) -> Any:
        """Turn the checked table into `Batch.data`, once for all estimators that can share it."""
        return X

    def _check_data(self, data: Any) -> None:
        """Raise ValueError if this estimator's parameters do not suit the prepared data."""

    def _host_bytes(self, n: int, d: int) -> float:
        """The peak of the host's working copies of the data, which all colonies share."""
        return 0

    def _card_bytes(self, n: int, d: int) -> float:
        """The card's copies of the data, which all colonies share. By default, one in float64."""
        return 8 * n * (n if self._metric == "precomputed" else d)

    def _colony_bytes(self, data: Any, device: Device) -> int:
        """The device memory that one colony needs, which sizes the batches."""
        return 0

    def _workload(self, n: int, d: int) -> Workload:
        """One colony's work on `n` rows of `d` features, by which device="auto" chooses."""
        return Workload(0)

    @classmethod
    @abstractmethod
    def _search(cls, batch: Batch) -> Search[list[Any]]:
        """Run the colonies with `yield from run_colonies(...)`, and return a Result for each."""

    def _with_groups(self, result: Clustering, aside: SetAside) -> Result:
        """Add to a result the groups that n_clusters="auto" kept out of its fit."""
        return aside.added_to(result, self.cost_name, reassign=self._labels_are_nearest)

    @property
    def _metric(self) -> str:
        return getattr(self, "metric", "euclidean")

    @property
    def _seconds_allowed(self) -> float:
        return getattr(self, "time_limit", None) or math.inf

    @classmethod
    @cache
    def _parameter_names(cls) -> tuple[str, ...]:
        return tuple(cls._get_param_names())

    def _settings(self) -> dict[str, Any]:
        """The parameters. `get_params` would inspect the signature anew for each of a sweep's."""
        return {name: getattr(self, name) for name in self._parameter_names()}

    def _batch_key(self) -> Hashable:
        """A key that is equal for estimators that can share a batch."""
        return type(self), *(
            value if isinstance(value, Hashable) else _array_key(value)
            for name, value in self._settings().items()
            if name not in self._per_colony and name != "random_state"
        )

    def _data_key(self) -> Hashable:
        """A key that is equal for estimators that can share their prepared data."""
        if self._prepared_by is None:
            return self._batch_key()
        return type(self), *(repr(getattr(self, name)) for name in self._prepared_by)

    def _size_of(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The objects and their features. `_check_input` refuses any shape but a table's."""
        n, d = shape if len(shape) == 2 else (0, 0)
        return n, 1 if self._metric == "precomputed" else d


def _array_key(value: object) -> Hashable:
    return tuple(value) if isinstance(value, list) and np.ndim(value) == 1 else id(value)
