"""Steps that call the user's own objective and deposit rule.

Each is called for one colony at a time, so that a colony ends the same alone and in any batch.
These steps wait for the device, so they cannot be replayed as a CUDA graph.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import Array, Device, Step, on_host
from gpuants.engine.core.parameters import load_function
from gpuants.ops.core.colonies import INCOMPLETE, RUNNING, STOPPED, Ants, read_colonies
from gpuants.ops.core.ranking import MAX_DEPOSIT, Ranking

Objective: TypeAlias = Callable[[Array, Array], ArrayLike]
Deposit: TypeAlias = Callable[[Array], ArrayLike]


class OwnObjective:
    """The user's `objective(X, labels)` on one table. An infinite cost forbids a solution."""

    def __init__(
        self, objective: str | Objective, device: Device, X: Array, is_inverted: bool = False
    ) -> None:
        self._function, self._device = load_function("objective", objective), device
        self._X, self._is_inverted = device.upload(X), is_inverted
        if isinstance(self._X, np.ndarray):
            self._X = self._X.view()
            self._X.flags.writeable = False

    def __call__(self, labels: Array) -> np.ndarray:
        """The costs of (ants, n) labels on the device, which the function gets as its own copy."""
        found = _call("objective(X, labels)", self._function, self._X, labels.astype(np.int32))
        costs = _checked("objective", found, len(labels), "one cost for each row of labels")
        if costs.min() <= -INCOMPLETE:
            raise ValueError(f"objective returned {costs.min():g}, which cannot be ranked")
        if costs.min() < 0 and self._is_inverted:
            raise ValueError(
                f"objective returned {costs.min():g}, but deposit='inverse' needs costs of at "
                "least 0; use deposit='relative'"
            )
        return costs

    def of_one(self, labels: np.ndarray) -> float:
        return float(self(self._device.xp.asarray(labels[None]))[0])

    def plan(self, colonies: Array, ants: Ants, n_ants: np.ndarray) -> Step:
        """Set the costs of each colony's first `n_ants` ants. It reads `ants.sizes`."""
        device, xp, n = self._device, self._device.xp, len(self._X)

        def step() -> None:
            records = read_colonies(device, colonies)
            sizes, costs = device.to_host(ants.sizes), device.to_host(ants.costs)
            for c in np.flatnonzero((records["status"] == RUNNING) & (n_ants > 0)).tolist():
                k, count = int(records["n_clusters"][c]), int(n_ants[c])
                labels = ants.labels[c, :count, :n]
                n_empty = (sizes[c, :count, :k] == 0).sum(axis=1)
                if n_empty.any():  # The function never sees an empty cluster, but a stand-in.
                    labels = xp.where(xp.asarray(n_empty[:, None] > 0), xp.arange(n) % k, labels)
                own = np.minimum(self(labels), INCOMPLETE)
                costs[c, :count] = np.where(n_empty, n_empty * INCOMPLETE, own)
            ants.costs[...] = xp.asarray(costs)

        return step


def plan_own_deposits(
    deposit: str | Deposit,
    device: Device,
    colonies: Array,
    costs: Array,
    ranking: Ranking,
    cost_unit: float,
) -> Step:
    """Replace the deposits of the ants just ranked. One with an infinite cost lays nothing."""
    function = load_function("deposit", deposit)

    def step() -> None:
        records = read_colonies(device, colonies)
        ranked = np.take_along_axis(device.to_host(costs), device.to_host(ranking.order), axis=1)
        deposits = np.zeros(ranked.shape, np.float32)
        for c in np.flatnonzero((records["status"] != STOPPED) & (ranked[:, 0] < INCOMPLETE)):
            elite = ranked[c, : records["n_elite"][c]]
            elite = elite[elite < INCOMPLETE] * cost_unit
            found = _call("deposit(costs)", function, device.xp.asarray(elite))
            amounts = _checked("deposit", found, len(elite), "one amount for each cost")
            if amounts.min() < 0 or amounts.max() == np.inf:
                raise ValueError(f"deposit must return finite amounts of at least 0, got {amounts}")
            deposits[c, : len(elite)] = np.minimum(amounts, MAX_DEPOSIT)
        ranking.deposits[...] = device.xp.asarray(deposits)

    return step


def _call(signature: str, function: Callable[..., ArrayLike], *arrays: Array) -> ArrayLike:
    """Call the user's rule. If it fails as one written for other shapes does, say what it got."""
    try:
        return function(*arrays)
    except (TypeError, ValueError, IndexError) as error:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(
            f"{signature} gets all ants at once, here in shape {shapes}, but failed: {error}"
        ) from error


def _checked(name: str, returned: object, length: int, wanted: str) -> np.ndarray:
    """What the function returned, as float64 on the host."""
    if isinstance(returned, list | tuple):
        returned = [on_host(each) for each in returned]
    values = np.asarray(on_host(returned))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must return {wanted}, got {type(returned).__name__}")
    if values.shape != (length,):
        raise ValueError(f"{name} must return {wanted}, in shape {(length,)}, got {values.shape}")
    if np.isnan(values).any():
        raise ValueError(f"{name} returned NaN, at index {np.isnan(values).argmax()} of {length}")
    return values.astype(np.float64)
