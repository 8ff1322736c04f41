"""A sweep: run what is missing, then write the table and the report."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from gpuants.backend.device import gpu_count, gpu_works_in_a_child, select_device
from gpuants.cli.application import Task
from gpuants.cli.grid import expand_jobs
from gpuants.cli.launcher import launch_runs, uses_launcher
from gpuants.cli.terminal import device_line, progress_bar
from gpuants.cli.watcher import JobCallbacks, SweepWatcher
from gpuants.report.settings import FigureSettings
from gpuants.study.execute import Failures
from gpuants.study.files import write_atomically, write_table
from gpuants.study.job import Job, locate
from gpuants.study.plan import PlannedRun, Planner, StudySettings, missing_runs, plan_batches
from gpuants.study.ranking import check_rank_by
from gpuants.study.results import Results
from gpuants.study.store import Store
from gpuants.study.workers import run_batches, worker_environments
from gpuants.text import counted

_MAX_FAILURES_SHOWN = 10


def run_grid(task: Task, context: HydraContext, config: DictConfig) -> int:
    """Run every combination of the swept values, and return the number of runs that failed."""
    sweep = Sweep(task, context, config)
    sweep.store.refresh()
    jobs = expand_jobs(task.request, (each["overrides"] for each in sweep.store.records.values()))
    runs = sweep.planner.read_as_stored(sweep.plan_first(jobs), sweep.store)
    missing = missing_runs(runs, sweep.store)
    with sweep.begun(runs):
        _say_what_is_left(runs, missing, sweep.store)
        if missing:
            with progress_bar(len(missing), "") as bar:
                sweep.execute(missing, bar)
        n_failed = sweep.finish(runs)
    if any(run.key not in sweep.store.records for run in missing):
        print(f"{sweep.how_to_resume}, and those are tried again.", file=sys.stderr)
    return n_failed


class Sweep:
    """The steps that a grid and a tuning share."""

    def __init__(self, task: Task, context: HydraContext, config: DictConfig) -> None:
        self.request, self.folder = task.request, task.folder
        if self.request.settings("model") is not None:
            raise ValueError("model= applies one saved model to one file, so it cannot be swept")
        study = self.request.settings("study")
        del study["arms"]
        if study["batch_size"] is None:
            study["batch_size"] = self.request.settings("hydra.sweeper.max_batch_size")
        self.settings = StudySettings(**study)
        self.figures = FigureSettings.from_config(self.request.settings("report"))
        self.rank_by = self.request.settings("rank_by")
        if not self.settings.measures:  # Their columns are known only afterwards.
            check_rank_by(self.rank_by, [])
        for function in filter(None, [*self.settings.measures, self.settings.sections]):
            locate(function)
        self.planner = Planner(self.settings)
        self.store = Store(self.folder.path)
        self.failures: Failures = {}
        self._command, self._config = task.command, config
        self._config_text = OmegaConf.to_yaml(config)
        self._callbacks = JobCallbacks(context, config, task, self.store)
        again = shlex.quote(f"hydra.sweep.dir={self.folder.path}")
        self.how_to_resume = f"To resume, run the command with {again}"

    def plan_first(self, jobs: Sequence[Job]) -> list[PlannedRun]:
        """Plan the jobs, and refuse them if their device is missing or none of them is valid."""
        if self.request.settings("route"):
            self.request.notes.append("route=true applies to single runs, and is left out here.")
        if not uses_launcher(self._config) and len({job.device for job in jobs}) == 1:
            self.request.notes.insert(0, _device_line(jobs[0].device, self.settings))
        runs = self.planner.plan(jobs)
        if all(run.error for run in runs):
            raise ValueError(runs[0].error)
        if self.request.settings("report.gif"):  # Not `replay`, which an experiment may have set.
            from gpuants.report.replay.outputs import check_replayable

            check_replayable([run.job for run in runs if not run.error], "gif")
        self.folder.inputs += map(Path, filter(None, {job.data.get("path") for job in jobs}))
        return runs

    @contextmanager
    def begun(self, runs: Sequence[PlannedRun]) -> Iterator[None]:
        """Mark the folder as a sweep's. An interruption from here on says how to resume."""
        for note in dict.fromkeys([*self.request.notes, *_reading_notes(runs)]):
            print(note)
        for path in self.store.set_damaged_aside():
            print(f"{path.with_suffix('.npz')} is damaged, so its runs are done again.")
        resume = f"Finished batches are kept. {self.how_to_resume}"
        try:
            self.store.folder.mkdir(exist_ok=True)
            if not self.folder.has_results:
                self._stage_config()
                self.folder.publish()
            yield
        except KeyboardInterrupt as interrupt:
            raise KeyboardInterrupt(f"{interrupt} {resume}".lstrip()) from None
        except OSError as error:
            raise OSError(f"{error}. {resume}") from error

    def execute(self, runs: Sequence[PlannedRun], bar: tqdm) -> None:
        watcher = SweepWatcher(bar, self._callbacks, self.how_to_resume)
        if uses_launcher(self._config):
            failures = launch_runs(self.request, self._config, runs, self.settings, watcher)
        else:
            choice = "cpu" if all(run.job.device == "cpu" for run in runs) else "auto"
            is_spread = _uses_several_cards(choice, self.settings)
            device = "gpu" if is_spread else select_device(choice).name
            environments = worker_environments(device, self.settings.workers)
            batches = plan_batches(runs, self.settings, device, len(environments))
            label = counted(len(batches), "batch", "batches")
            if len(environments) > 1:
                label += f" in {len(environments)} processes"
            watcher.name_work(label)
            failures = run_batches(batches, self.folder.path, environments, watcher)
        self.failures |= failures
        self.store.refresh({run.key: run.source for run in runs})

    def finish(self, runs: Sequence[PlannedRun]) -> int:
        """Write the table and the report, and return the number of runs that failed."""
        results, staging = Results(runs, self.store, self.failures), self.folder.staging
        self._stage_config()
        write_table(staging / "results.csv", results.table)
        try:
            if len(results.finished):
                from gpuants.report.sweep import write_report

                text = write_report(
                    results, self.settings, self.rank_by, staging, self._command, self.figures
                )
                print(text, flush=True)
                options = self.request.settings("report")
                if options["replay"] or options["gif"]:
                    from gpuants.report.replay.outputs import write_sweep_replay

                    print(write_sweep_replay(results, options, staging))
        except Exception as error:
            if not isinstance(error, OSError):  # A faulty report must not hold back the table.
                self.folder.publish()
            raise
        self.folder.publish()
        return _name_failures(results)

    def _stage_config(self) -> None:
        write_atomically(self.folder.staging / "multirun.yaml", self._config_text.encode())


def _reading_notes(runs: Sequence[PlannedRun]) -> Iterator[str]:
    """How the files were read. A note that does not hold for all of them names its own."""
    notes = dict.fromkeys(
        (run.job.data.get("path"), note)
        for run in runs
        if run.dataset
        for note in run.dataset.notes
    )
    paths = {path for path, _ in notes}
    for path, note in notes:
        is_shared = all((other, note) in notes for other in paths)
        yield note if is_shared or path is None else f"{path}: {note}"


def _say_what_is_left(
    runs: Sequence[PlannedRun], missing: Sequence[PlannedRun], store: Store
) -> None:
    if n_outdated := sum(run.key in store.outdated for run in missing):
        outdated = counted(n_outdated, "stored run")
        print(f"The code of an estimator or a measure has changed, which outdates {outdated}.")
    line = f"{counted(len(runs), 'run')} in {store.folder.parent}"
    if store.records:
        line += f": {len(store.records):,} already done, {len(missing):,} to run"
    if repeats := sum(bool(run.key) for run in runs) - len(store.records) - len(missing):
        line += f"; {repeats:,} repeat others and share their results"
    print(f"{line}.", flush=True)


def _uses_several_cards(choice: str, settings: StudySettings) -> bool:
    """Then this process must leave the cards alone: some admit only one process at a time."""
    wants_them = choice in ("auto", "gpu") and settings.workers != 1
    return wants_them and gpu_count() > 1 and gpu_works_in_a_child()


def _device_line(choice: str, settings: StudySettings) -> str:
    if _uses_several_cards(choice, settings):
        line = f"Device: {gpu_count()} GPUs, because CuPy found working cards."
    elif (device := select_device(choice)).is_gpu:
        line = device_line(device)
    else:
        return device_line(device)
    if choice == "auto":
        line += " Batches too small to gain from a card run on the CPU."
    return line


def _name_failures(results: Results) -> int:
    failed = results.failed
    if len(failed):
        print(f"\n{len(failed):,} of {len(results.table):,} runs failed:", file=sys.stderr)
    for reason, rows in list(failed.groupby("error", sort=False))[:_MAX_FAILURES_SHOWN]:
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        print(f"  {rows['overrides'].iloc[0]}{more}: {reason}", file=sys.stderr)
    return len(failed)
