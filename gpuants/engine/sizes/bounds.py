"""From `min_size`, `max_size`, `balance` and `demand` to the lowest and highest load."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.device import on_host
from gpuants.engine.core.validation import check_unmasked
from gpuants.engine.distances.host_metrics import HOST_METRICS

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

PARAMETERS = ("min_size", "max_size", "balance")
MAX_UNSAMPLED_ROWS = 12_000
_NANOSECONDS_PER_SITE, _NANOSECONDS_PER_PAIR = 3e5, 200  # A pair is a row and a cluster.
_ROUNDING = 1e-12
_MAX_DEMAND = 1e100
_MAX_EXACT_INTEGER = 2**53
_FIRST_LEEWAY, _WIDENING = 2.0**-8, 4  # The leeway is in typical rows' demands.


class Bounds(NamedTuple):
    """The lowest and highest load of a cluster, in a `unit` in which equal demands are 1."""

    demand: np.ndarray
    lower: float
    upper: float
    # How far the bounds may widen if no assignment is found. Only balance=0 has any room.
    lowest: float
    highest: float
    unit: float

    @property
    def needs_rounding(self) -> bool:
        """Whether the best flow may split rows between clusters, as unequal demands make it."""
        return bool(((self.demand != 0) & (self.demand != 1)).any())

    def ever_wider(self) -> Iterator["Bounds"]:
        """Yield these bounds, and then wider ones up to the widest allowed."""
        bounds, leeway = self, _FIRST_LEEWAY * float(np.median(self.demand[self.demand > 0]))
        yield bounds
        while (bounds.lower, bounds.upper) != (self.lowest, self.highest):
            lower, upper = self.lower - leeway, self.upper + leeway
            bounds = self._replace(lower=max(lower, self.lowest), upper=min(upper, self.highest))
            yield bounds
            leeway *= _WIDENING

    def not_met(self, k: int) -> ValueError:
        return ValueError(
            f"no assignment was found that gives each of {k} clusters a demand from "
            f"{self.lowest * self.unit:,.10g} to {self.highest * self.unit:,.10g}; the demands sum "
            f"to {self.demand.sum() * self.unit:,.10g} and the largest is "
            f"{self.demand.max() * self.unit:,.10g}, so widen the bounds"
        )


def is_bounded(estimator: object) -> bool:
    return any(getattr(estimator, name, None) is not None for name in PARAMETERS)


def search_nanoseconds(settings: dict[str, Any], n_rows: int) -> float:
    """Roughly what the bounds add to a fit on one core."""
    searching = _NANOSECONDS_PER_SITE * min(n_rows, MAX_UNSAMPLED_ROWS)
    passes = _NANOSECONDS_PER_PAIR * n_rows * settings["n_clusters"]
    return min(searching, 1e9 * (settings["time_limit"] or math.inf)) + passes


def check_bound_parameters(settings: dict[str, Any]) -> None:
    """Raise ValueError for bounds that no data could satisfy, or that the method cannot search."""
    least, most = settings["min_size"], settings["max_size"]
    if least is not None and most is not None and least > most:
        raise ValueError(f"min_size={least} is more than max_size={most}")
    if settings["n_clusters"] == "auto":
        raise ValueError(
            "min_size, max_size and balance need a number for n_clusters, since 'auto' looks for "
            "the data's own groups, whatever their sizes"
        )
    if HOST_METRICS.accepts(settings.get("metric")):
        raise ValueError(
            f"min_size, max_size and balance do not work with metric={settings['metric']!r}; "
            "give its distances as a matrix, with metric='precomputed'"
        )
    if settings.get("metric") == "path":
        raise ValueError(
            "min_size, max_size and balance do not work with metric='path', "
            "whose clusters are the data's own shapes"
        )


def check_demand(
    demand: ArrayLike, estimators: Sequence["AntEstimator"], n_rows: int
) -> np.ndarray:
    """Return the user's `demand` as float64, if it is valid and all the estimators take one."""
    for estimator in estimators:
        if estimator._bounded_centres is None:
            raise ValueError(f"{type(estimator).__name__} does not take demand")
    values = np.array(check_unmasked(on_host(demand), "demand"), np.float64)
    if values.shape != (n_rows,):
        raise ValueError(
            f"demand has shape {values.shape}, but needs one value for each of the {n_rows} rows"
        )
    if not (is_valid := (values >= 0) & (values <= _MAX_DEMAND)).all():
        row = is_valid.argmin()
        raise ValueError(
            f"demand must be from 0 to {_MAX_DEMAND:g}, but row {row} has {values[row]:g}"
        )
    if not values.any():
        raise ValueError("demand must contain at least one value above 0")
    return values


def bounds_of(settings: dict[str, Any], demand: np.ndarray | None, n_rows: int) -> Bounds:
    """Work out the bounds on a cluster's load from an estimator's parameters.

    Raise ValueError, with the arithmetic, if the sums alone show that they cannot hold.
    """
    k, balance = int(settings["n_clusters"]), settings["balance"]
    values = np.ones(n_rows) if demand is None else demand
    step = 1.0 if demand is None else _common_step(demand)
    total, largest = float(values.sum()), float(values.max())
    whole = f"the {n_rows:,} rows" if demand is None else f"the total demand of {total:,.10g}"

    up, down = partial(_round_up, step=step), partial(_round_down, step=step)
    lower, upper = up(settings["min_size"] or 0.0), total
    least, most = f"min_size={settings['min_size']}", f"max_size={settings['max_size']}"
    if settings["max_size"] is not None:
        upper = min(total, down(settings["max_size"]))
    n_counted, smallest = np.count_nonzero(values), float(values[values > 0].min())
    if lower and n_counted < k:
        raise ValueError(f"{least} needs {k} rows with a demand above 0, but {n_counted} have one")
    if k * lower > total * (1 + _ROUNDING):
        raise ValueError(
            f"{least} needs {k} x {lower:,.10g} = {k * lower:,.10g}, more than {whole}"
        )
    if k * upper < total * (1 - _ROUNDING):
        raise ValueError(f"{most} holds {k} x {upper:,.10g} = {k * upper:,.10g}, less than {whole}")
    if n_counted >= k:  # No cluster stays empty.
        lower = max(lower, smallest)
    lowest, highest, mean = lower, upper, total / k
    if balance is not None:
        lower = max(lower, min(up(mean * (1 - balance)), down(mean)))
        if (balanced := max(down(mean * (1 + balance)), up(mean))) < upper:
            upper, most = balanced, f"balance={balance} around a mean of {total:,.10g} / {k}"
    if balance == 0 and smallest < largest:
        # A row above the mean has a cluster to itself, and the others share what is left.
        upper = min(max(upper, largest), highest)
        tops = np.sort(values)[::-1][: k - 1]
        shares = (total - np.cumsum(tops)) / np.arange(k - 1, 0, -1)
        lower = max(lowest, min(lower, down(float(shares.min(initial=mean)))))
    else:
        lowest, highest = lower, upper
    if largest > upper * (1 + _ROUNDING):
        raise ValueError(
            f"row {values.argmax()} has a demand of {largest:,.10g}, "
            f"but {most} allows a cluster only {upper:,.10g}"
        )
    unit = largest if smallest == largest else 1.0
    limits = np.array([lower, upper, lowest, highest]) / unit
    limits = limits.round() if smallest == largest else limits
    lower, upper, lowest, highest = limits.tolist()
    return Bounds(values / unit, lower, upper, lowest, highest, unit)


def _round_up(size: float, step: float) -> float:
    """To a size that rows can add up to, which is any if `step` is 0."""
    steps = size / step if step else 0
    return step * math.ceil(steps - _ROUNDING * steps) if 0 < steps < _MAX_EXACT_INTEGER else size


def _round_down(size: float, step: float) -> float:
    steps = size / step if step else 0
    return step * math.floor(steps + _ROUNDING * steps) if 0 < steps < _MAX_EXACT_INTEGER else size


def _common_step(demand: np.ndarray) -> float:
    """The number of which every load is a multiple, or 0."""
    largest = float(demand.max())
    if (demand[demand > 0] == largest).all():
        return largest
    if largest < _MAX_EXACT_INTEGER and (demand == demand.round()).all():
        return float(np.gcd.reduce(demand.astype(np.int64)))
    return 0.0
