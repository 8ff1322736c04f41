"""What ACOC, MACOC and Shelokar share: their parameters' rules, and estimates of their needs."""

import math
from dataclasses import replace
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from gpuants.backend.device import Array, Device
from gpuants.backend.jit import ceil_div
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.parameters import (
    FUNCTION,
    NONE,
    Rule,
    between,
    is_function,
    load_function,
    one_of,
)
from gpuants.engine.core.predict import NearestCentreMixin
from gpuants.engine.core.result import Clustering, Result
from gpuants.engine.core.validation import check_table
from gpuants.engine.fit_many import fit_many
from gpuants.engine.labelling.own_rules import Deposit, Objective, OwnObjective
from gpuants.engine.select_k.set_aside import SetAside
from gpuants.ops.core.colonies import label_type
from gpuants.ops.core.ranking import HISTORY_RING
from gpuants.ops.costs.centroids import slice_length
from gpuants.ops.costs.objectives import OBJECTIVES
from gpuants.ops.costs.silhouette import silhouette_blocks, silhouette_bytes
from gpuants.ops.distances.space import MINKOWSKI_ORDERS, Space, make_space, padded
from gpuants.ops.labelling.sampling import OWN_CENTRES, sampling_blocks

# Nanoseconds on one core, for one ant's label of one object.
_PER_LABEL, _PER_FEATURE, _PER_CLUSTER, _PER_CENTRE_COORDINATE = 1.0, 0.2, 0.25, 0.03
_PER_SILHOUETTE_PAIR = 0.06
_PER_TRAIL = 1.5  # For updating one, which all the ants share.
# The scaled points in float64, and a space's two layouts in float32 and, at the end, in float64.
_BYTES_PER_COORDINATE = 8 + 2 * (4 + 8)
_BYTES_PER_OBJECT = 2 * (4 + 8)  # In both spaces, its weight and its column of ones.
# The levels and the attraction, and their two copies on the way to `pheromone_`.
_BYTES_PER_TRAIL = 4 * 4
_SPARE_ANTS = 8  # The best labels, their int32 copies and the final scoring weigh as much.


class LabellingColony(NearestCentreMixin, AntEstimator):
    """Ants that label every object, and an elite that deposits. Its prepared data is a Space."""

    _per_colony = frozenset(
        "n_clusters n_elite max_iter max_evaluations target_cost alpha beta q0 evaporation "
        "initial_pheromone mutation_rate k_range verbose".split()
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "objective": one_of(*OBJECTIVES) | FUNCTION,
        "deposit": one_of("relative", "inverse") | FUNCTION,
        "metric": one_of(*MINKOWSKI_ORDERS),
        "target_cost": between(-math.inf, math.inf) | NONE,
    }
    _prepared_by = ("metric", "p", "device")

    n_clusters: int | str
    objective: str | Objective
    deposit: str | Deposit
    metric: str
    p: float | None
    n_ants: int
    n_elite: int
    max_iter: int
    max_evaluations: int | None
    target_cost: float | None
    initial_pheromone: float | tuple[float, float]

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X`, a NumPy, pandas, CuPy or torch table. `y` is ignored.

        `sample_weight` says how many times each row counts: 0, or from 1e-6 to 1e15.
        """
        fit_many([self], X, sample_weight)
        return self

    def check_params(self) -> None:
        super().check_params()
        for name, rule in (("objective", self.objective), ("deposit", self.deposit)):
            if is_function(rule):
                load_function(name, rule)
        if self.n_elite > self.n_ants:
            raise ValueError(f"n_elite={self.n_elite} is more than n_ants={self.n_ants}")
        if self.n_clusters == 1 and self._compares_clusters:
            raise ValueError(f"objective={self.objective!r} needs n_clusters of at least 2, got 1")
        if (self.target_cost or 0) < 0 and not is_function(self.objective):
            raise ValueError(
                f"target_cost={self.target_cost} is below 0, which {self.objective} never is"
            )

    @property
    def cost_name(self) -> str | None:
        return self.objective if isinstance(self.objective, str) else None

    @property
    def _takes_weights(self) -> bool:  # type: ignore[override]
        return not is_function(self.objective)

    @property
    def _cost_power(self) -> int:
        """The power of the distances' unit in the cost."""
        return 0 if is_function(self.objective) else OBJECTIVES[str(self.objective)]

    @property
    def _compares_clusters(self) -> bool:
        return self._cost_power == 0 and not is_function(self.objective)

    @property
    def _has_own_rules(self) -> bool:
        return is_function(self.objective) or is_function(self.deposit)

    @property
    def _guide(self) -> int:
        """Which centres guide an ant, as in ops/labelling/sampling.py."""
        return OWN_CENTRES

    def _check_input(self, X: ArrayLike) -> Array:
        return check_table(X, stays_on_card=self.device != "cpu" and self.metric != "path")

    def _prepare(self, X: Array) -> Space:
        return make_space(X, self.metric, self.p)

    def _check_data(self, data: Space) -> None:
        data.check_n_clusters(int(self.n_clusters))
        if self.n_clusters == len(data) and self._compares_clusters:
            raise ValueError(
                f"objective={self.objective!r} needs fewer clusters than rows, "
                f"got n_clusters={self.n_clusters} for {len(data)} rows"
            )

    def _with_groups(self, result: Clustering, aside: SetAside) -> Result:
        if not is_function(self.objective):
            return super()._with_groups(result, aside)
        whole = aside.added_to(result, objective=None)
        cost = OwnObjective(self.objective, aside.device, aside.X).of_one(whole.labels)
        return replace(whole, cost=cost)

    def _searched_shape(self, n: int, d: int) -> tuple[int, int]:
        """The objects that the ants label, and their coordinates."""
        return n, d

    def _workload(self, n: int, d: int) -> Workload:
        n, d = self._searched_shape(n, d)
        k, n_ants = int(self.n_clusters), int(self.n_ants)
        weighing = k * (_PER_CLUSTER + d * _PER_CENTRE_COORDINATE)
        if self._guide != OWN_CENTRES:
            weighing /= n_ants
        per_label = _PER_LABEL + d * _PER_FEATURE + weighing + k * _PER_TRAIL / n_ants
        blocks = sampling_blocks(self._guide, n_ants, n)
        if self.objective == "silhouette":
            per_label += n * _PER_SILHOUETTE_PAIR
            blocks = silhouette_blocks(n, n_ants, k)
        n_solutions = min(n_ants * int(self.max_iter), self.max_evaluations or math.inf)
        # A function of the user's own may know only NumPy, so it gets a card only on request.
        return Workload(per_label * n * n_solutions, 0 if self._has_own_rules else blocks)

    def _host_bytes(self, n: int, d: int) -> float:
        return self._working_bytes(n, d, "cpu")

    def _card_bytes(self, n: int, d: int) -> float:
        return self._working_bytes(n, d, "gpu")

    def _working_bytes(self, n: int, d: int, device: str) -> float:
        n, d = self._searched_shape(n, d)
        tiles = silhouette_bytes(device, n) if self.objective == "silhouette" else 0
        return n * (_BYTES_PER_OBJECT + _BYTES_PER_COORDINATE * d) + tiles

    def _colony_bytes(self, data: Space, device: Device) -> int:
        (n, d), k = self._searched_shape(*data.points.shape), int(self.n_clusters)
        labels = padded(n) * label_type(k).itemsize
        cost_terms = padded(n) // 4  # At most a float64 for each block of 32 objects.
        sums = 4 * k * (d + 2) * (ceil_div(n, slice_length(device, n, d)) + 2)
        n_ants = int(self.n_ants) + int(self.n_elite) + _SPARE_ANTS  # The elite may have mutants.
        return n_ants * (labels + cost_terms + sums) + _BYTES_PER_TRAIL * k * n + 8 * HISTORY_RING
