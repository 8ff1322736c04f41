"""What a fit returns. A field `name` becomes the estimator's attribute `name_`."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

_FLOAT32_ROUNDING = 1e-4  # The share by which a search's own cost may miss the exact one.

# The fitted attributes that users do not see. A refit clears them too.
PRIVATE_ATTRIBUTES = ("_paths", "_host_metric")

# A row of `trace_`. `cost` is the best so far; the two after it are over the iteration's ants.
TRACE = np.dtype(
    [(name, np.int64) for name in ("iteration", "evaluations")]
    + [(name, float) for name in ("seconds", "cost", "iteration_best", "iteration_mean", "entropy")]
)


class Snapshot(NamedTuple):
    """An entry of `snapshots_`: the best labels or tour, or the grid, after so many iterations."""

    iteration: int
    seconds: float
    state: np.ndarray


@dataclass(frozen=True, kw_only=True)
class SearchRecord:
    """How one colony's search went."""

    history: np.ndarray  # The best cost after each iteration.
    n_iter: int
    n_evaluations: int  # The solutions costed, or for ants on a grid, their moves.
    snapshots: list[Snapshot] = field(default_factory=list)
    trace: np.ndarray | None = None  # A TRACE row for every `record_every` iterations.

    def ending_at(self, cost: float, rounding: float = _FLOAT32_ROUNDING) -> Self:
        """Make the history end at the exact `cost`, if only rounding parts them."""
        last = self.history[-1]
        if not math.isclose(last, cost, rel_tol=rounding):
            return self
        history = np.where(self.history == last, cost, np.maximum(self.history, cost))
        return replace(self, history=history)


@dataclass(frozen=True, kw_only=True)
class Result:
    """One estimator's fit. A method with more to tell subclasses it."""

    cost: float | None
    search: SearchRecord | None = None  # Its fields become attributes too.
    warnings: tuple[Warning, ...] = ()  # Issued once the estimator is fitted.
    # The scheduler fills these in. `seconds` is an equal share of the batch's time.
    device: str = ""
    seconds: float = 0.0

    def attributes(self) -> dict[str, Any]:
        """The fitted attributes by name. One of PRIVATE_ATTRIBUTES keeps its name."""
        values = (vars(self.search) if self.search else {}) | vars(self)
        return {
            name if name.startswith("_") else f"{name}_": value
            for name, value in values.items()
            if name not in ("search", "warnings")
        }


@dataclass(frozen=True, kw_only=True)
class Clustering(Result):
    labels: np.ndarray
    n_clusters: int | None = None  # If the method finds the number itself.
    cluster_centers: np.ndarray | None = None
    medoid_indices: np.ndarray | None = None
    pheromone: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class CentreClustering(Clustering):
    """A clustering around means or medoids, whose cost scikit-learn calls `inertia_`."""

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"inertia_": self.cost}
