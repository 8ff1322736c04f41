"""Turning a sweep's jobs into batches: what each run is, which are done, and which can fuse."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from gpuants.backend.parallel import core_count
from gpuants.data.dataset import Dataset, Source
from gpuants.engine.core.parameters import integer
from gpuants.engine.core.validation import stored_shape
from gpuants.engine.fit_many import expected_seconds
from gpuants.study.fitting import is_ours
from gpuants.study.job import (
    Job,
    as_json,
    build_estimator,
    defaults_of,
    describe_error,
    load_dataset,
    parameters_of,
)
from gpuants.study.sources import code_names, source_digest
from gpuants.study.store import Store

# A batch is saved only when it ends, so it holds enough runs to fill the device and no more.
_ROWS_PER_CORE = 128_000
_MAX_ROWS_PER_BATCH = 2_000_000
_MIN_ROWS_PER_RUN = 500  # A smaller run costs about as much.
# Runs that 0.2.0 stored with these defaults count as runs with today's.
_FORMER_DEFAULTS = [("k_range", [2, 10])]
_FORMER_READINGS = (
    {"scale": "standard"},
    {"missing": "drop"},
    {"scale": "standard", "missing": "drop"},
    {"missing": "impute"},
)


@dataclass(frozen=True)
class StudySettings:
    """The `study` part of the config; conf/config.yaml explains each."""

    title: str = "Sweep"
    measures: Sequence[str] = ()
    sections: str | None = None
    standard_sections: bool = True
    time_by: Sequence[str] = ()
    batch_size: int | None = None
    workers: int | None = None
    max_array_size: int = 1000

    def __post_init__(self) -> None:
        for name in ("batch_size", "workers", "max_array_size"):
            if (value := getattr(self, name)) is not None:
                integer(1).check(f"study.{name}", value)
        for name in ("measures", "time_by"):
            if not isinstance(getattr(self, name), list | tuple):
                raise ValueError(f"study.{name} must be a list, got {getattr(self, name)!r}")


@dataclass(frozen=True)
class PlannedRun:
    job: Job
    dataset: Dataset | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """All of the estimator's parameters, defaults included."""
    key: str = ""
    """A digest of everything that decides the result. Empty if the job is invalid."""
    source: str = ""
    """A digest of the user's own code that it runs, if any."""
    error: str = ""


@dataclass(frozen=True)
class RunBatch:
    """Runs of one method on one data set, which are fitted, scored and saved together."""

    dataset: Dataset
    runs: list[PlannedRun]
    measures: Sequence[str] = ()

    def portable(self) -> "RunBatch":
        """Without the input file's cells, which another process does not need."""
        runs = [replace(run, dataset=None) for run in self.runs]
        return replace(self, dataset=replace(self.dataset, source=None), runs=runs)


class Planner:
    """Turns jobs into runs, and loads each data set once."""

    def __init__(self, settings: StudySettings) -> None:
        self._measures = settings.measures
        self._loaded: dict[str, tuple[Dataset, str] | Exception] = {}
        self._source_digest = cache(source_digest)

    def plan(self, jobs: Sequence[Job]) -> list[PlannedRun]:
        """An invalid job keeps its reason."""
        return [self._plan(job) for job in jobs]

    def read_as_stored(self, runs: list[PlannedRun], store: Store) -> list[PlannedRun]:
        """The runs under a file's former defaults, if the folder has them so."""
        best = runs
        for settings in _FORMER_READINGS:
            if unknown := store.records.keys() - {run.key for run in best}:
                former = [self._replanned(run, settings) for run in runs]
                if len(store.records.keys() - {run.key for run in former}) < len(unknown):
                    best = former
        return best

    def _replanned(self, run: PlannedRun, settings: dict[str, str]) -> PlannedRun:
        """The run with these `data` settings, wherever it left them to a default that differs."""
        job, dataset = run.job, run.dataset
        if dataset is None:
            return run
        is_filled = isinstance(dataset.source, Source) and dataset.source.fill_values is not None
        differs = {"scale": job.scale == "auto", "missing": is_filled}
        added = {key: value for key, value in settings.items() if differs[key]}
        added = {key: value for key, value in added.items() if not job.data.get(key)}
        overrides = job.overrides + tuple(f"data.{key}={value}" for key, value in added.items())
        return (
            self._plan(replace(job, data=job.data | added, overrides=overrides)) if added else run
        )

    def _plan(self, job: Job) -> PlannedRun:
        found = self._load(job)
        if isinstance(found, Exception):
            return PlannedRun(job, error=describe_error(found))
        dataset, fingerprint = found
        try:
            estimator = build_estimator(job, dataset)
        except (ValueError, TypeError) as error:
            return PlannedRun(job, dataset, error=describe_error(error))
        defaults = _canonical_defaults(job.method["estimator"])
        parameters = parameters_of(job, estimator)
        # Defaults stay out of the key, so that a later release can add a parameter.
        changed = {
            name: given
            for name, value in parameters.items()
            if value != defaults[name] and (given := _canonical(value)) != defaults[name]
        }
        identity = [fingerprint, job.method["estimator"], changed, job.seed, self._measures]
        identity += [bool(job.method.get("categorical"))]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]
        source = self._source_digest(code_names(job, self._measures))
        return PlannedRun(job, dataset, parameters, key, source)

    def _load(self, job: Job) -> tuple[Dataset, str] | Exception:
        key = job.data_key
        if key not in self._loaded:
            try:
                dataset = load_dataset(job)
                self._loaded[key] = dataset, _fingerprint(dataset)
            except Exception as error:  # The user's own loader may raise anything.
                self._loaded[key] = error
        return self._loaded[key]


def missing_runs(runs: Sequence[PlannedRun], store: Store) -> list[PlannedRun]:
    """The distinct runs still to do. Refuses a folder that holds any other results."""
    valid = {run.key: run for run in runs if run.key}
    store.refresh({key: run.source for key, run in valid.items()})
    foreign = [
        key
        for key, record in store.records.items()
        if key not in valid or _disagree(record["parameters"], valid[key].parameters)
    ]
    folder = store.folder.parent
    if foreign or ((folder / "results.csv").exists() and not store.folder.is_dir()):
        example = f" (such as {store.records[foreign[0]]['overrides']})" if foreign else ""
        advice = "choose another hydra.sweep.dir"
        if any("path" in run.job.data for run in runs):
            advice += (
                ". If they are from gpuants 0.2.0, resume them with its defaults: "
                "data.categories=false data.places=false, "
                "and method=ant_kmeans if you named no method"
            )
        raise ValueError(
            f"{folder} holds results from other data or settings{example}, which are left as "
            f"they are: {advice}"
        )
    return [run for key, run in valid.items() if key not in store.records]


def plan_batches(
    runs: Sequence[PlannedRun],
    settings: StudySettings,
    device: str,
    n_workers: int = 1,
    core_seconds: float = math.inf,
) -> list[RunBatch]:
    """Group the runs that can fuse. A batch is expected to take at most `core_seconds`."""
    groups: dict[Hashable, dict[str, list[PlannedRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        job = run.job
        timed = repr([job.swept.get(key) for key in settings.time_by])
        # Under a time limit, the result depends on who shares the clock.
        alone = run.key if run.parameters.get("time_limit") is not None else ""
        method = job.method_name, job.method["estimator"]
        group = groups[job.data_key, method, job.device, timed, job.arm, alone]
        group[repr(job.method)].append(run)

    rows_per_batch = _MAX_ROWS_PER_BATCH
    if device == "cpu":
        rows_per_batch = min(rows_per_batch, _ROWS_PER_CORE * math.ceil(core_count() / n_workers))
    batches = []
    for by_setting in groups.values():
        members = [run for seeds in by_setting.values() for run in seeds]
        dataset = members[0].dataset
        assert dataset is not None
        filling = math.ceil(rows_per_batch / max(dataset.X.shape[0], _MIN_ROWS_PER_RUN))
        if math.isfinite(core_seconds):
            slowest = max(_expected_seconds(seeds[0]) for seeds in by_setting.values())
            if slowest * filling > core_seconds:
                filling = max(1, int(core_seconds / slowest))
        size = settings.batch_size or min(filling, math.ceil(len(runs) / n_workers))
        for first in range(0, len(members), size):
            batch = members[first : first + size]
            batches.append(RunBatch(dataset, batch, settings.measures))
    return batches


def _expected_seconds(run: PlannedRun) -> float:
    """On one core; 0 if nothing is known."""
    assert run.dataset is not None
    estimator = build_estimator(run.job, run.dataset)
    return expected_seconds(estimator, stored_shape(run.dataset.X)) if is_ours(estimator) else 0


def _canonical(value: Any) -> Any:
    """One spelling for equal settings, such as 2 and 2.0, as JSON would give it back."""
    if isinstance(value, dict):
        return {name: _canonical(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache
def _canonical_defaults(estimator: str) -> dict[str, Any]:
    return {name: _canonical(as_json(value)) for name, value in defaults_of(estimator).items()}


def _disagree(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether a default has changed since the run was stored."""
    wanted = _canonical(wanted)
    differing = (name for name in stored.keys() & wanted.keys() if stored[name] != wanted[name])
    return any((name, stored[name]) not in _FORMER_DEFAULTS for name in differing)


def _fingerprint(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.X.shape).encode())
    X: Any = dataset.X
    for array in (X.data, X.indices, X.indptr) if dataset.is_sparse else (X,):
        digest.update(np.ascontiguousarray(array).data)
    for labels in (dataset.truth, dataset.categories):
        if labels is not None:
            digest.update(json.dumps(np.asarray(labels).tolist(), default=str).encode())
    for role, column in (("weight", dataset.weight), ("demand", dataset.demand)):
        if column is not None:
            digest.update(role.encode() + column.values.tobytes())
    return digest.hexdigest()
