"""One run: fit, score, and write its files."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from gpuants.cli.help import config_text
from gpuants.cli.request import Request, expand_jobs
from gpuants.study.job import (
    Job,
    build_estimator,
    defaults_of,
    load_dataset,
    locate,
    method_input,
    objective_name,
)
from gpuants.study.run import Run

_LIBRARIES = ("gpuants", "numpy", "numba", "scikit-learn")


def run_single(request: Request, command: str) -> None:
    (job,) = expand_jobs(request)
    model = request.settings("model")
    folder = _fit(request, job, command) if model is None else _apply(request, job, str(model))
    saved = folder / ".hydra"
    saved.mkdir(exist_ok=True)
    (saved / "config.yaml").write_text(config_text(request.config, "job", False), encoding="utf-8")
    OmegaConf.save(OmegaConf.create(request.arguments), saved / "overrides.yaml")
    print(f"\nResults: {folder}")


def _apply(request: Request, job: Job, model: str) -> Path:
    from gpuants.cli.terminal import make_folder
    from gpuants.report.run import apply_model

    if "path" not in job.data:
        raise ValueError("model= assigns the rows of a file: add data.path=FILE")
    folder = make_folder(request.config.hydra.run)
    print(apply_model(Path(model).expanduser(), job.loader_arguments, folder))
    return folder


def _fit(request: Request, job: Job, command: str) -> Path:
    from gpuants.backend.device import select_device
    from gpuants.cli.terminal import device_line, make_folder, progress_bar
    from gpuants.methods.fit_many import fit_many
    from gpuants.study.scores import score_fits

    device = select_device(job.device)
    dataset = load_dataset(job)
    estimator = build_estimator(job, dataset, single_run=True)
    if device.is_gpu and estimator.device == "cpu":
        print(f"Device: CPU, because {job.method_name} has no GPU version.")
    else:
        print(device_line(device))
    size = (
        f"{len(dataset.X):,} {'cities' if job.is_tour else f'rows x {dataset.X.shape[1]} features'}"
    )
    print(f"Data: {dataset.name}, {size}, scale={job.scale}.", *dataset.notes, sep="\n", flush=True)
    with progress_bar(1, job.method_name) as bar:
        bar.leave = False
        X = method_input(job, dataset)
        fit_many([estimator], X, progress=lambda share: bar.update(share - bar.n))
    (scores,) = score_fits([job], [estimator], dataset)
    run = Run(
        dataset, estimator, job.method_name, job.seed, scores, request.settings("report"), command
    )
    folder = make_folder(request.config.hydra.run)
    _write(run, job, folder)
    return folder


def _write(run: Run, job: Job, folder: Path) -> None:
    from gpuants.report.page import format_number, write_page
    from gpuants.study.files import write_atomically
    from gpuants.study.results import SCORES

    metrics = _metrics(run, job)
    text = json.dumps(metrics, indent=2, ensure_ascii=False)
    write_atomically(folder / "metrics.json", f"{text}\n".encode())
    found = [] if job.is_tour else [f"{metrics['n_clusters']} clusters"]
    if metrics["cost"] is not None:
        found.append(f"cost {metrics['cost']:.10g} ({metrics['objective']})")
    print(f"{job.method_name}: {', '.join(found)}, in {metrics['seconds']:.2f} s.")
    scores = [
        f"{name} {format_number(metrics[name])}" for name in SCORES if metrics[name] is not None
    ]
    if scores:
        is_sampled = (metrics["silhouette_rows"] or len(run.dataset.X)) < len(run.dataset.X)
        sample = f" (from a sample of {metrics['silhouette_rows']:,} rows)" if is_sampled else ""
        print(f"Scores: {', '.join(scores)}{sample}.", flush=True)

    sections = locate(job.method["outputs"])(run, folder) if "outputs" in job.method else []
    if job.is_tour:
        write_page(folder / "report.html", f"A tour of {run.dataset.name}", sections, run.command)
    else:
        from gpuants.report.run import write_run

        print(write_run(run, folder, sections))


def _metrics(run: Run, job: Job) -> dict[str, Any]:
    from gpuants.study.results import NUMBER_COLUMNS
    from gpuants.study.scores import fitted_values

    values = fitted_values(run.estimator, job.is_tour) | run.scores
    return {
        "method": job.method_name,
        "data": run.dataset.name,
        "n_samples": len(run.dataset.X),
        "features": [str(name) for name in run.dataset.features],
        "scale": job.scale,
        "seed": job.seed,
        "device": values["device"],
        "objective": objective_name(job, run.estimator) if "cost" in values else None,
        **{name: values.get(name) for name in NUMBER_COLUMNS},
        "parameters": {
            name: _strict(getattr(run.estimator, name))
            for name in defaults_of(job.method["estimator"])
        },
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    }


def _strict(value: Any) -> Any:
    """JSON has no infinity, which a Minkowski order can be."""
    return "inf" if value == float("inf") else value
