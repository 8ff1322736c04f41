"""What each parameter may be. One name has one meaning, so the estimators share these rules."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, TypeAlias

import numpy as np

from gpuants.backend.device import DEVICES

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

MAX_INT32 = 2**31 - 1
_DOTTED_NAME = re.compile(r"[^\W\d]\w*([.:][^\W\d]\w*)+")


@dataclass(frozen=True)
class Rule:
    """A test of a value, and its wording in an error. `a | b` accepts what either accepts."""

    wording: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wording}, or {other.wording}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            is_huge = _is(Integral, value) and value > MAX_INT32  # A wording omits such a bound.
            note = ", which is too large" if is_huge else ""
            raise ValueError(f"{name} must be {self.wording}, got {value!r}{note}")


def _is(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(least: int, most: int = MAX_INT32) -> Rule:
    limits = f"of at least {least}" if most >= MAX_INT32 else f"from {least} to {most}"
    return Rule(
        f"a whole number {limits}", lambda value: _is(Integral, value) and least <= value <= most
    )


def between(least: float, most: float) -> Rule:
    return Rule(
        f"a number from {least:g} to {most:g}",
        lambda value: _is(Real, value) and least <= value <= most,
    )


def one_of(*choices: str) -> Rule:
    listed = ", ".join(map(repr, choices))
    return Rule(
        f"one of {listed}" if len(choices) > 1 else listed,
        lambda value: isinstance(value, str) and value in choices,
    )


def pair_of(rule: Rule) -> Rule:
    return Rule(
        f"a pair (low, high), each {rule.wording}",
        lambda value: (
            isinstance(value, tuple | list)
            and len(value) == 2
            and all(map(rule.accepts, value))
            and value[0] <= value[1]
        ),
    )


def is_function(value: object) -> bool:
    """Whether a parameter is a rule of the user's own: a function, or a name like "rules.mine"."""
    return callable(value) or (isinstance(value, str) and bool(_DOTTED_NAME.fullmatch(value)))


def load_function(name: str, value: Callable[..., Any] | str) -> Callable[..., Any]:
    """The function that the parameter `name` holds, imported if `value` is its dotted name."""
    try:
        function = resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{name}={value!r} cannot be imported: {error}") from error
    if not callable(function):
        raise ValueError(f"{name}={value!r} is not a function")
    return function


NONE = Rule("None", lambda value: value is None)
FUNCTION = Rule("a function or its dotted name", is_function)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = Rule("a positive number", lambda value: _is(Real, value) and 0 < value < math.inf)
FRACTION = between(0, 1)
_PHEROMONE = between(1e-12, 1e12)
_GENERATOR = Rule(
    "a NumPy generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)

SHARED_RULES = {
    "n_clusters": integer(1) | one_of("auto"),
    "k_range": pair_of(integer(2)) | NONE,
    "min_size": between(0, 1e300) | NONE,
    "max_size": POSITIVE | NONE,
    "balance": between(0, 1000) | NONE,
    "n_ants": integer(1),
    "n_elite": integer(1),
    "max_iter": integer(1),
    "max_evaluations": integer(1, 2**62) | NONE,
    "time_limit": POSITIVE | NONE,
    "target_cost": between(0, math.inf) | NONE,
    "alpha": between(0, 1000),
    "beta": between(0, 1000),
    "q0": FRACTION,
    "evaporation": FRACTION,
    "initial_pheromone": _PHEROMONE | pair_of(_PHEROMONE),
    "mutation_rate": FRACTION,
    "dissimilarity_scale": POSITIVE,
    "p": between(1, math.inf) | NONE,
    "record_every": integer(1) | NONE,
    "device": one_of(*DEVICES),
    "random_state": integer(0, 2**64 - 1) | _GENERATOR | NONE,
    "verbose": FLAG | integer(0),
}
