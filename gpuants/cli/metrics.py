"""A single run's figures, in metrics.json and on the terminal."""

import json
import platform
from pathlib import Path
from typing import Any

from gpuants.data.dataset import Dataset
from gpuants.report.page import format_number
from gpuants.study.files import write_atomically
from gpuants.study.job import (
    Job,
    Run,
    objective_name,
    package_version,
    parameters_of,
)
from gpuants.study.results import NUMBER_COLUMNS, SCORES
from gpuants.study.scores import fitted_values
from gpuants.text import counted

_LIBRARIES = ("gpuants", "numpy", "numba", "scikit-learn")


def write_metrics(run: Run, job: Job, folder: Path, n_rows: int) -> dict[str, Any]:
    """Write metrics.json, print its main figures, and return its content.

    `n_rows` were fitted. The run's data set has fewer if it is a sample of them.
    """
    metrics = _metrics(run, job) | {"n_samples": n_rows}
    text = json.dumps(metrics, indent=2, ensure_ascii=False)
    write_atomically(folder / "metrics.json", f"{text}\n".encode())
    found = [] if job.is_tour else [counted(metrics["n_clusters"], "cluster")]
    if metrics["cost"] is not None:
        found.append(f"cost {metrics['cost']:.10g} [{metrics['objective']}]")
    print(f"{job.method_name}: {', '.join(found)}, in {metrics['seconds']:.2f} s.")
    scores = [
        f"{name} {format_number(metrics[name])}" for name in SCORES if metrics[name] is not None
    ]
    if scores:
        is_sampled = (metrics["silhouette_rows"] or n_rows) < n_rows
        sample = f" (from a sample of {metrics['silhouette_rows']:,} rows)" if is_sampled else ""
        print(f"Scores: {', '.join(scores)}{sample}.", flush=True)
    return metrics


def scale_name(dataset: Dataset) -> str:
    return dataset.scaling.kind if dataset.scaling else "none"


def _metrics(run: Run, job: Job) -> dict[str, Any]:
    values = fitted_values(run.estimator, job.is_tour) | run.scores
    return {
        "method": job.method_name,
        "data": run.dataset.name,
        "n_samples": run.dataset.X.shape[0],
        "features": [str(name) for name in run.dataset.features],
        "scale": scale_name(run.dataset),
        "seed": job.seed,
        "device": values["device"],
        "objective": objective_name(job, run.estimator) if "cost" in values else None,
        **{name: values.get(name) for name in NUMBER_COLUMNS},
        "parameters": {
            name: _strict(value) for name, value in parameters_of(job, run.estimator).items()
        },
        "versions": {"python": platform.python_version()}
        | {name: package_version(name) for name in _LIBRARIES},
    }


def _strict(value: Any) -> Any:
    """JSON has no infinity, which a Minkowski order can be."""
    return "inf" if value == float("inf") else value
