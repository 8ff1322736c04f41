"""One run's settings, and the data and estimator that they describe."""

import difflib
import inspect
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gpuants.data.dataset import Dataset
from gpuants.data.features import SKEW_HINT
from gpuants.data.scaling import scale
from gpuants.study.places import METRIC, PlaceRules

TABLE_LOADER = "gpuants.data.table.read_table"
# Keys of a data or method config that are not arguments of its loader or estimator.
_DATA_KEYS = ("loader", "n_clusters", "scale")
_METHOD_KEYS = ("estimator", "outputs", "categorical", "task", "single_run")
PLUMBING_KEYS = ("loader", *_METHOD_KEYS)
_SET_AT_TOP_LEVEL = {"random_state": "seed", "device": "device"}
_JSON_TYPES = (str, int, float, list, tuple, dict, type(None))
# These compare directions, angles, shares or zeros, all of which centring a column would change.
_METRICS_OF_PLAIN_NUMBERS = tuple(
    "precomputed great_circle cosine correlation haversine braycurtis canberra jensenshannon "
    "dice jaccard rogerstanimoto russellrao sokalsneath yule".split()
)
_UNSET = "???"  # OmegaConf's mark for a value that the user must give.


@dataclass(frozen=True)
class Job:
    data_name: str
    data: dict[str, Any]
    method_name: str
    method: dict[str, Any]
    seed: int
    device: str
    arm: str = ""
    overrides: tuple[str, ...] = ()
    """The arguments that run this job alone, but for its device."""
    options: dict[str, str | None] = field(default_factory=dict)
    """The file that it takes from each config group; None where a saved config spells it out."""
    swept: dict[str, Any] = field(default_factory=dict)
    """Its value for each key that the sweep varies, where it sets one."""

    @property
    def is_tour(self) -> bool:
        return self.method.get("task") == "tour"

    @property
    def parameters(self) -> dict[str, Any]:
        return {key: value for key, value in self.method.items() if key not in _METHOD_KEYS}

    @property
    def loader_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.data.items() if key not in _DATA_KEYS}

    @property
    def scale(self) -> str:
        usual = "standard" if self.takes_categories else "auto"
        return self.data.get("scale") or ("none" if self.takes_numbers_as_given else usual)

    @property
    def takes_numbers_as_given(self) -> bool:
        """Whether scaling, or added categories, would change what the rows mean to the method."""
        has_own_metric = self.method.get("metric") in _METRICS_OF_PLAIN_NUMBERS
        return self.is_tour or has_own_metric or _is_sparse(self.data)

    @property
    def takes_categories(self) -> bool:
        """Whether the method reads categories itself, so that they need no indicators."""
        return bool(self.method.get("categorical")) or self.method.get("metric") == "gower"

    @property
    def place_rules(self) -> PlaceRules:
        is_able = _takes_great_circle(str(self.method.get("estimator")))
        return PlaceRules(self.is_tour, self.method.get("metric"), self.data.get("scale"), is_able)

    @property
    def data_key(self) -> str:
        """Jobs with equal keys load equal data."""
        reading = self.takes_categories, self.takes_numbers_as_given, self.place_rules
        return repr((self.data["loader"], self.loader_arguments, self.scale, reading))


@dataclass(frozen=True)
class Run:
    """One finished run, as the functions that write its outputs get it."""

    dataset: Dataset
    estimator: Any
    method: str
    seed: int | None = 0
    scores: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """The `report` part of the config."""
    command: str = ""
    route: bool = False
    """Whether its report plans a round trip through each cluster's places."""


@cache
def package_version(name: str = "gpuants") -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:  # Run from a checkout.
        return None


@cache
def locate(dotted_name: str) -> Any:
    try:
        return resolve_name(dotted_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {dotted_name}: {error}") from error


@cache
def defaults_of(dotted_name: str) -> dict[str, Any]:
    """The parameters of a loader or an estimator, with their defaults."""
    parameters = inspect.signature(locate(dotted_name)).parameters
    return {
        name: parameter.default
        for name, parameter in parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@cache
def _takes_great_circle(estimator: str) -> bool:
    try:
        locate(estimator)(metric=METRIC).check_params()
    except (ValueError, TypeError, AttributeError):
        return False
    return True


def with_defaults(method: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """A method's config with all of its estimator's parameters."""
    return {"estimator": method.get("estimator")} | _config_defaults(method, data) | method


def without_defaults(method: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    defaults = _config_defaults(method, data)
    return {key: value for key, value in method.items() if (key, value) not in defaults.items()}


def _config_defaults(method: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """The defaults that a config can hold. A mistake in `estimator` is reported by the run."""
    try:
        defaults = defaults_of(method["estimator"])
    except (KeyError, ValueError, TypeError):
        return {}
    values = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in defaults.items()
        if isinstance(value, str | int | float | tuple | None) and name not in _SET_AT_TOP_LEVEL
    }
    if data.get("n_clusters") is not None and (name := _name_of_k(method["estimator"])):
        values[name] = "${data.n_clusters}"
    return values


def _name_of_k(estimator: str) -> str | None:
    """The parameter that takes a data set's number of clusters, if the method needs one."""
    defaults = defaults_of(estimator)
    if "n_clusters" in defaults:  # A default of None marks a method that finds it itself.
        return None if defaults["n_clusters"] is None else "n_clusters"
    return "n_components" if locate(estimator).__module__.startswith("sklearn.mixture") else None


def accepted_keys(group: str, config: dict[str, Any]) -> set[str]:
    """The keys that this `data` or `method` config may have."""
    target, reserved = ("loader", _DATA_KEYS) if group == "data" else ("estimator", _METHOD_KEYS)
    if target not in config:
        raise ValueError(f"the {group} config has no {target} key")
    return {*reserved, *defaults_of(config[target])} - _SET_AT_TOP_LEVEL.keys()


def unknown_key(prefix: str, key: str, known: Collection[str], owner: str) -> ValueError:
    if prefix == "method." and key in (*_SET_AT_TOP_LEVEL, "seed"):
        hint = f"use {_SET_AT_TOP_LEVEL.get(key, key)}="
    elif close := difflib.get_close_matches(key, known, n=1):
        hint = f"did you mean {prefix}{close[0]}?"
    else:
        hint = f"it has {', '.join(sorted(set(known) - set(PLUMBING_KEYS)))}"
    return ValueError(f"{owner} has no setting {prefix}{key}; {hint}")


def suits_auto(data: dict[str, Any]) -> bool:
    """Whether AutoAnts suits a table's settings. It takes no k, weights or sparse rows."""
    is_weighted = any(data.get(key) is not None for key in ("weight", "demand"))
    return data.get("n_clusters", "auto") == "auto" and not (_is_sparse(data) or is_weighted)


def _is_sparse(data: dict[str, Any]) -> bool:
    return _file_name(data).endswith(".npz")


def _file_name(data: dict[str, Any]) -> str:
    """In lower case. It is empty if the data has no path, or a DataFrame in its place."""
    path = data.get("path")
    return str(path).lower() if isinstance(path, str | Path) else ""


def _load_sparse(job: Job) -> Dataset:
    defaults = defaults_of(job.data["loader"]) | {"path": job.data["path"], "scale": "none"}
    for key, value in (job.loader_arguments | {"scale": job.scale}).items():
        if value not in (None, defaults.get(key)):
            raise ValueError(f"data.{key}={value} does not apply to a sparse .npz file")
    from gpuants.data.sparse import read_sparse

    return read_sparse(job.data["path"])


def load_dataset(job: Job) -> Dataset:
    arguments = job.loader_arguments
    if unset := [
        key for key, value in arguments.items() if isinstance(value, str) and value == _UNSET
    ]:
        raise ValueError(f"data={job.data_name} needs a value for data.{unset[0]}")
    if _file_name(arguments).endswith((".tsp", ".tsp.gz", ".atsp")):
        if not job.is_tour:
            raise ValueError(f"{arguments['path']} is a TSPLIB file: add method=tsp")
        from gpuants.data.tsplib import read_tsplib

        return read_tsplib(arguments["path"])
    if _is_sparse(job.data):
        return _load_sparse(job)
    if job.takes_categories and "categorical" in defaults_of(job.data["loader"]):
        arguments["categorical"] = True
    reads_tables = locate(job.data["loader"]).__module__ == "gpuants.data.table"
    if reads_tables and job.takes_numbers_as_given and arguments.get("categories") is None:
        arguments["categories"] = False
    if reads_tables and job.takes_numbers_as_given and arguments.get("missing") is None:
        arguments["missing"] = "drop"  # A median is no city's place, and no distance.
    if reads_tables and arguments.get("places") is None:
        arguments["places"] = job.place_rules.option
    dataset = locate(job.data["loader"])(**arguments)
    if dataset.has_places or job.method.get("metric") == METRIC:
        return job.place_rules.measured(dataset)
    if job.takes_numbers_as_given:  # Scaling would change what the rows mean.
        dataset = replace(dataset, notes=[note.replace(SKEW_HINT, "") for note in dataset.notes])
    if job.scale == "none":
        return dataset
    return scale(dataset, job.scale)


def build_estimator(job: Job, dataset: Dataset, single_run: bool = False) -> Any:
    """The job's estimator, unfitted, with its parameters checked."""
    if isinstance(job.seed, bool) or not isinstance(job.seed, int) or not 0 <= job.seed < 2**32:
        raise ValueError(f"seed must be a whole number from 0 to 2^32 - 1, got {job.seed!r}")
    defaults = defaults_of(job.method["estimator"])
    kind = locate(job.method["estimator"])
    is_own = isinstance(kind, type) and issubclass(kind, _our_base_class())
    given: dict[str, Any] = {"random_state": job.seed}
    if is_own:
        given["device"] = job.device
    name_of_k = _name_of_k(job.method["estimator"])
    if name_of_k and job.data.get("n_clusters") is not None:
        given[name_of_k] = job.data["n_clusters"]
    parameters = {name: value for name, value in given.items() if name in defaults}
    if single_run:
        parameters |= job.method.get("single_run", {})
    parameters |= dataset.method_settings | job.parameters
    estimator = kind(**parameters)
    if is_own:
        estimator.check_params()
    elif not hasattr(estimator, "fit_predict"):
        raise ValueError(f"{job.method['estimator']} is no clusterer: it has no fit_predict")
    elif name_of_k and parameters.get(name_of_k) == "auto":
        raise ValueError(f"{job.method_name} cannot choose k: set method.{name_of_k} to a number")
    return estimator


def _our_base_class() -> type:
    from gpuants.engine.base import AntEstimator  # Slow to load, and most mistakes need none.

    return AntEstimator


def parameters_of(job: Job, estimator: Any) -> dict[str, Any]:
    """All of the estimator's parameters, in a form that JSON can hold."""
    names = defaults_of(job.method["estimator"])
    return {name: as_json(getattr(estimator, name)) for name in names}


def as_json(value: Any) -> Any:
    """A function or another object, as an outside estimator's default may be, becomes its name."""
    if isinstance(value, _JSON_TYPES):
        return value
    return getattr(value, "__name__", type(value).__name__)


def method_input(job: Job, dataset: Dataset) -> Any:
    if job.takes_categories and dataset.categories is not None:
        return dataset.categories
    return dataset.X


def objective_name(job: Job, estimator: Any) -> str:
    """What the estimator's cost measures. Only costs of one name are ever compared."""
    name = getattr(estimator, "objective", None) or getattr(estimator, "cost_name", None)
    name = name or ("tour_length" if job.is_tour else f"{job.method_name} cost")
    metric, order = getattr(estimator, "metric", "euclidean"), getattr(estimator, "p", None)
    if metric == "minkowski" and order not in (None, 2):
        return f"{name} (minkowski {order:g})"
    return name if metric in ("euclidean", "minkowski") else f"{name} ({metric})"


def describe_error(error: BaseException) -> str:
    """One line. A ValueError is ours and explains itself; any other also gives its kind."""
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError):
        return f"out of memory: {text}" if text else "out of memory"
    return text if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {text}"
