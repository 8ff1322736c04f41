"""A run on a file that is read in blocks: when that happens, and what it cannot do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuants.backend.device import select_device
from gpuants.cli.request import Request
from gpuants.cli.terminal import progress_of
from gpuants.data.dataset import Dataset
from gpuants.engine.streaming.fit import needs_all_rows
from gpuants.memory import free_host_memory
from gpuants.study.folder import Reword
from gpuants.study.job import TABLE_LOADER, Job, Run, build_estimator

if TYPE_CHECKING:
    from gpuants.data.model import Model
    from gpuants.study.large.passes import LargeTable, Reader

_SHARE_OF_MEMORY = 0.5  # A table that would take more is streamed, if its run can be.
_WHAT_WORKS = (
    "On blocks, method=ant_kmeans (euclidean or cosine) and method=ant_kmedoids (euclidean, "
    "manhattan, chebyshev, minkowski or cosine) work"
)
_OF_ALL_ROWS = ("route", "report.replay", "report.gif", "data.demand")


class LargeRun(NamedTuple):
    job: Job
    run: Run  # Its data set and labels are those of the sample.
    n_rows: int
    summary: str


def is_large(request: Request, job: Job) -> bool:
    """Whether to read the job's file in blocks. Refuse a run that has to, but cannot."""
    choice, address = request.settings("stream"), request.settings("dask.address")
    if choice != "auto" and not isinstance(choice, bool):
        raise ValueError(f"stream must be auto, true or false, got {choice!r}")
    if address is not None and choice is False:
        raise ValueError("dask.address reads the file in blocks, so it takes no stream=false")
    asked = "dask.address" if address is not None else "stream=true" if choice is True else ""
    has_file = job.data["loader"] == TABLE_LOADER and "path" in job.data
    if choice is False or not (asked or has_file):
        return False
    from gpuants.data.large.pieces import bytes_to_read_whole, can_be_cut

    path = Path(str(job.data.get("path")))
    if not (has_file and can_be_cut(path)):
        if asked:
            raise ValueError(f"{asked} needs a data.path of CSV, Parquet or .npy")
        return False
    if asked:
        reason = f"{asked} reads the file in blocks"
    elif path.is_dir():
        if not any(path.rglob("*.parquet")) and not any(path.rglob("*.pq")):
            return False  # The ordinary reader says that it is a folder.
        reason = "a folder of Parquet files is read in blocks"
    else:
        needed, free = bytes_to_read_whole(path), free_host_memory()
        if needed <= free:
            return needed > _SHARE_OF_MEMORY * free and not _obstacle(request, job)
        reason = (
            f"reading {path.name} whole would take about {needed / 2**30:,.1f} GiB, and "
            f"{free / 2**30:,.1f} GiB are free (stream=false tries it even so)"
        )
    if obstacle := _obstacle(request, job):
        raise ValueError(f"{obstacle} needs all rows at once, but {reason}. {_WHAT_WORKS}")
    return True


def run_large(request: Request, job: Job, command: str, folder: Path, reword: Reword) -> LargeRun:
    """Fit, and write all the files but metrics.json."""
    from gpuants.data.gaps import FILLING_CHOICES
    from gpuants.data.large.totals import scaled_as_all_rows
    from gpuants.data.reader import ReadOptions
    from gpuants.report.large.report import LargeReport
    from gpuants.report.segmentation import Segmentation
    from gpuants.study.large.clusters import fit_rows, read_for_fit
    from gpuants.study.large.passes import Reader

    if job.device != "auto":
        select_device(job.device)  # A missing card is reported before a long read.
    asked, job, options = job, _on_blocks(job), request.settings("report")
    if job is not asked:
        print("On blocks, method=auto is ant_kmeans: it chooses k, and finds round clusters.")
    reading = ReadOptions.from_settings(job.loader_arguments)
    is_filled = job.loader_arguments.get("missing") in FILLING_CHOICES  # Never by default.
    reader = Reader(_path_of(job), reading, partial(read_for_fit, job), job.seed, is_filled)
    with _large_table(request, reader, folder) as table:
        sample = scaled_as_all_rows(table.sample, table.moments)
        size = f"{table.n_used:,} rows x {len(sample.features)} features"
        scale = sample.scaling.kind if sample.scaling else job.scale
        print(f"Data: {sample.name}, {size}, scale={scale}.")
        print(*sample.notes, sep="\n", flush=True)
        run, totals = fit_rows(table, sample, job, build_estimator(job, sample, single_run=True))
        run = replace(run, options=options, command=command)
        report = LargeReport(run, table, totals)
        names = Segmentation(report).rename(options["names"] or {}).names
        return LargeRun(job, run, table.n_used, report.write_all(folder, names, reword))


def assign_large(request: Request, job: Job, model: "Model", folder: Path, reword: Reword) -> str:
    """Write the files of `model=`, and return a few lines about them."""
    from gpuants.data.later import later_options, read_later_file
    from gpuants.report.large.assignment import LargeAssignment
    from gpuants.study.large.clusters import assign_rows
    from gpuants.study.large.passes import Reader

    path, settings = _path_of(job), job.loader_arguments
    options, _ = later_options(model, settings, path)
    reader = Reader(
        path, options, lambda sheet: read_later_file(model, settings | {"path": sheet}), job.seed
    )
    with _large_table(request, reader, folder) as table:
        return LargeAssignment(model, table, assign_rows(table, model)).write(folder, reword)


@contextmanager
def _large_table(request: Request, reader: "Reader", folder: Path) -> Iterator["LargeTable"]:
    from gpuants.study.large.passes import LargeTable
    from gpuants.study.large.workers import workers_at

    with (
        TemporaryDirectory(dir=folder.absolute(), ignore_cleanup_errors=True) as scratch,
        workers_at(request.settings("dask.address"), [reader.path, folder.absolute()]) as workers,
    ):
        print(f"Reading {reader.path.name} in blocks, on {workers.description}.", flush=True)
        yield LargeTable(reader, workers, Path(scratch), progress_of)


def _path_of(job: Job) -> Path:
    return Path(str(job.data["path"])).absolute()


def _on_blocks(job: Job) -> Job:
    if job.method["estimator"] != "gpuants.AutoAnts":
        return job
    method = job.method | {"estimator": "gpuants.AntKMeans", "n_clusters": "auto"}
    return replace(job, method_name="ant_kmeans", method=method)


def _obstacle(request: Request, job: Job) -> str | None:
    """The method or option that needs all rows at once, if there is one."""
    for key in _OF_ALL_ROWS:
        if request.settings(key):
            return f"{key}="
    if request.settings("model") is not None:
        return None
    estimator: Any = build_estimator(_on_blocks(job), Dataset("", np.empty((0, 0)), []), True)
    found = needs_all_rows(estimator)
    return f"method={job.method_name}" if found == type(estimator).__name__ else found
