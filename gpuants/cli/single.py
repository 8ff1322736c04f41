"""One run: fit, score, and write its files."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuants.backend.device import select_device
from gpuants.cli.grid import expand_jobs
from gpuants.cli.large import assign_large, is_large, run_large
from gpuants.cli.metrics import scale_name, write_metrics
from gpuants.cli.request import Request
from gpuants.cli.terminal import device_line, progress_of
from gpuants.data.places import IF_ANY
from gpuants.engine.fit_many import planned_device
from gpuants.report.settings import FigureSettings
from gpuants.study.fitting import fit_all, is_ours, row_arguments, structure_left_to_report
from gpuants.study.folder import Reword
from gpuants.study.job import (
    Job,
    Run,
    build_estimator,
    defaults_of,
    load_dataset,
    locate,
    method_input,
)
from gpuants.study.scores import scored_run

if TYPE_CHECKING:
    from gpuants.report.replay.recording import Replay


def run_single(
    request: Request, command: str, folder: Path, inputs: list[Path], reword: Reword = str
) -> float | None:
    """Write a run's files to `folder` and return its score. Its input file is added to `inputs`."""
    (job,) = expand_jobs(request)
    if "path" in job.data:
        inputs.append(Path(str(job.data["path"])))
    options = request.settings("report")
    if not isinstance(route := request.settings("route"), bool):
        raise ValueError(f"route must be true or false, got {route!r}")
    if route and (job.is_tour or request.settings("model") is not None):
        raise ValueError("route=true adds routes to a clustering, so not to a tour or to model=")
    if route and "places" in job.data and job.data["places"] is None:
        job = replace(job, data=job.data | {"places": IF_ANY})
    if request.settings("model") is not None:
        if _is_watched(options):
            raise ValueError("model= runs no colony, so it takes no report.replay or report.gif")
        print(_apply(request, job, folder, reword))
        return None
    if is_large(request, job):
        FigureSettings.from_config(options)
        job, run, n_rows, summary = run_large(request, job, command, folder, reword)
        metrics = write_metrics(run, job, folder, n_rows)
        print(summary)
        return _score(request, metrics)
    FigureSettings.from_config(options)  # A typo must not cost a long fit.
    run, replay = _fit(job, options, command, route)
    metrics = _write(run, job, folder, reword)
    if replay:
        from gpuants.report.replay.outputs import write_replay

        print(write_replay(replay, options, folder))
    return _score(request, metrics)


def _score(request: Request, metrics: dict[str, Any]) -> float | None:
    ranked_by = (request.settings("rank_by"), "ari", "silhouette", "cost")
    return next((metrics[name] for name in ranked_by if metrics.get(name) is not None), None)


def _apply(request: Request, job: Job, folder: Path, reword: Reword) -> str:
    from gpuants.data.model import read_model
    from gpuants.report.segmentation import Segmentation

    if "path" not in job.data:
        raise ValueError("model= assigns the rows of a file: add data.path=FILE")
    model = read_model(request.absolute(request.settings("model")))
    segments = Segmentation(model).rename(request.settings("report.names") or {})
    if is_large(request, job):
        return assign_large(request, job, replace(model, names=segments.names), folder, reword)
    options = job.loader_arguments
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes say it.
        return segments.assign(options.pop("path"), **options).write(folder, reword)


def _is_watched(options: dict[str, Any]) -> bool:
    return bool(options["replay"] or options["gif"])


def _fit(
    job: Job, options: dict[str, Any], command: str, route: bool
) -> tuple[Run, "Replay | None"]:
    if _is_watched(options):
        from gpuants.report.replay.outputs import check_replayable
        from gpuants.report.replay.recording import record

        check_replayable([job], "gif" if options["gif"] else "replay")
    if job.device != "auto":
        select_device(job.device)  # A missing card is reported before a long read.
    dataset = load_dataset(job)
    if route and not dataset.has_places:
        raise ValueError(
            "route=true needs latitude and longitude as the only features. If their names do not "
            "say so, add data.columns=[LATITUDE,LONGITUDE] method.metric=great_circle"
        )
    estimator, X = build_estimator(job, dataset, single_run=True), method_input(job, dataset)
    if not is_ours(estimator) or "device" not in defaults_of(job.method["estimator"]):
        print(f"Device: CPU, because {job.method_name} has no GPU version.")
    elif dataset.is_sparse:
        print("Device: CPU, because the rows are sparse.")
    else:
        print(device_line(planned_device(estimator, X.shape)))
    kind = "places" if dataset.has_places else f"rows x {dataset.X.shape[1]} features"
    things = "cities" if job.is_tour else kind
    print(f"Data: {dataset.name}, {dataset.X.shape[0]:,} {things}, scale={scale_name(dataset)}.")
    print(*(f"{note}\n" for note in dataset.notes), sep="", end="", flush=True)
    with progress_of(job.method_name) as progress, structure_left_to_report():
        replay = None
        if _is_watched(options):
            rows = row_arguments(estimator, dataset)
            replay = record(estimator, X, dataset, progress=progress, **rows)
        else:
            fit_all([estimator], X, dataset, progress)
    run = scored_run(job, dataset, estimator)
    return replace(run, options=options, command=command, route=route), replay


def _write(run: Run, job: Job, folder: Path, reword: Reword) -> dict[str, Any]:
    """Write the files, and return the content of metrics.json."""
    metrics = write_metrics(run, job, folder, run.dataset.X.shape[0])
    sections = locate(job.method["outputs"])(run, folder) if "outputs" in job.method else []
    if job.is_tour:
        from gpuants.report.run import write_run_page

        write_run_page(run, folder, f"A tour of {run.dataset.name}", sections, run.command)
    elif run.dataset.is_sparse:
        from gpuants.report.sparse import write_sparse_run

        print(write_sparse_run(run, folder, sections))
    else:
        from gpuants.report.segmentation import Segmentation

        segments = Segmentation.from_run(run, sections).rename(run.options["names"] or {})
        print(segments.write(folder, reword))
    return metrics
