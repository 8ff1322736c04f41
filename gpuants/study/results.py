"""A sweep's results as a table, with each run's labels and history read from disk on demand."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpuants.data.dataset import Dataset
from gpuants.engine.core.result import TRACE
from gpuants.ops.costs.means import cluster_means
from gpuants.study.job import Job
from gpuants.study.plan import PlannedRun
from gpuants.study.store import Store

SCORES = ("ari", "nmi", "fmi", "f_measure", "silhouette")
_COUNTS = ("n_clusters", "n_iter", "n_evaluations")
NUMBER_COLUMNS = ("cost", "seconds", *_COUNTS, *SCORES, "silhouette_rows")
_OUTCOME_COLUMNS = ("seed", "device", "objective", *NUMBER_COLUMNS)
_LAST_COLUMNS = ("version", "error", "overrides")
COLUMNS = ("arm", "method", "data", *_OUTCOME_COLUMNS, *_LAST_COLUMNS)
# Runs that differ only in these are repeats of one setting.
REPEAT_KEYS = ("seed", "data.seed")


class Results:
    def __init__(self, runs: Sequence[PlannedRun], store: Store, failures: dict[str, str]) -> None:
        self._runs, self._store = runs, store
        self.swept = list(dict.fromkeys(key for run in runs for key in run.job.swept))
        table = pd.DataFrame([self._row(run, failures) for run in runs])
        arm = ["arm"] if any(run.job.arm for run in runs) else []
        first = [*arm, "method", "data", *self.swept, *_OUTCOME_COLUMNS]
        self.measures = [name for name in table if name not in {*COLUMNS, *self.swept}]
        columns = dict.fromkeys([*first, *self.measures, *_LAST_COLUMNS])
        self.table = table.reindex(columns=list(columns))
        for name in self.swept:  # Gaps would turn whole numbers into floats.
            values = [self._swept_value(run, name) for run in runs]
            if None in values and all(type(value) in (int, type(None)) for value in values):
                self.table[name] = pd.array(values, dtype="Int64")
        for name in (*_COUNTS, "silhouette_rows"):
            self.table[name] = self.table[name].astype("Int64")

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.table[self.table["error"] == ""]

    @property
    def failed(self) -> pd.DataFrame:
        return self.table[self.table["error"] != ""]

    @property
    def contender(self) -> str:
        """The column that names what is being compared."""
        return "arm" if "arm" in self.table else "method"

    def labels(self, row: int) -> np.ndarray:
        """The run's labels, or its tour."""
        return self._store.array(self._runs[row].key, "labels").astype(np.int64)

    def total_distance(self, row: int) -> float:
        """From the objects to their clusters' means, whatever cost the run itself reports."""
        X = self.dataset(row).X
        _, labels = np.unique(self.labels(row), return_inverse=True)  # Noise is labelled -1.
        return float(np.linalg.norm(X - cluster_means(X, labels)[labels], axis=1).sum())

    def history(self, row: int) -> np.ndarray:
        return self._store.array(self._runs[row].key, "history")

    def trace(self, row: int) -> np.ndarray:
        """The rows that `record_every` kept, if any."""
        trace = self._store.array(self._runs[row].key, "trace")
        return trace if len(trace) else np.empty(0, TRACE)

    def job(self, row: int) -> Job:
        return self._runs[row].job

    def parameters(self, row: int) -> dict[str, Any]:
        return self._runs[row].parameters

    def dataset(self, row: int) -> Dataset:
        dataset = self._runs[row].dataset
        assert dataset is not None, "a run whose data did not load has none"
        return dataset

    def _row(self, run: PlannedRun, failures: dict[str, str]) -> dict[str, Any]:
        job = run.job
        row = {"arm": job.arm, "method": job.method_name, "data": job.data_name, "seed": job.seed}
        row |= {key: self._swept_value(run, key) for key in self.swept}
        if record := self._store.records.get(run.key):
            row |= record["values"] | {"error": ""}
        else:
            row["error"] = run.error or failures.get(run.key) or "did not finish"
        device = row.setdefault("device", job.device)
        overrides = [each for each in job.overrides if not each.startswith("device=")]
        return row | {"overrides": shlex.join([*overrides, f"device={device}"])}

    @staticmethod
    def _swept_value(run: PlannedRun, key: str) -> Any:
        """The value in effect, which is the default where the run does not set the key."""
        group, _, name = key.partition(".")
        fallback = {"method": run.parameters, "data": run.job.data}.get(group, {})
        value = run.job.swept.get(key, fallback.get(name))
        return str(value) if isinstance(value, list | tuple | dict) else value
