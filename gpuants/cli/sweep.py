"""A sweep: run what is missing, then write the table and the report."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuants.backend.device import gpu_count, gpu_works_in_a_child, select_device
from gpuants.cli.help import config_text
from gpuants.cli.launcher import launch_batches, uses_launcher
from gpuants.cli.request import Request, expand_jobs
from gpuants.cli.terminal import device_line, plan_folder, progress_bar
from gpuants.study.execute import Failures
from gpuants.study.files import write_atomically, write_table
from gpuants.study.job import locate
from gpuants.study.plan import PlannedRun, StudySettings, missing_runs, plan_batches, plan_runs
from gpuants.study.ranking import check_rank_by
from gpuants.study.results import Results
from gpuants.study.store import Store
from gpuants.study.workers import run_batches, worker_environments

_MOST_FAILURES_SHOWN = 10


def run_sweep(request: Request, command: str) -> int:
    if request.settings("model") is not None:
        raise ValueError("model= applies one saved model to one file, so it cannot be swept")
    study = request.settings("study")
    settings = StudySettings(**{key: value for key, value in study.items() if key != "arms"})
    rank_by = request.settings("rank_by")
    if not settings.measures:  # Their columns are known only afterwards.
        check_rank_by(rank_by, [])
    for function in filter(None, [*settings.measures, settings.sections]):
        locate(function)
    jobs = expand_jobs(request)
    if not uses_launcher(request.config) and len({job.device for job in jobs}) == 1:
        request.notes.insert(0, _device_line(jobs[0].device, settings))
    runs = plan_runs(jobs, settings)
    if all(run.error for run in runs):
        raise ValueError(runs[0].error)

    folder = plan_folder(request)()
    store = Store(folder)
    store.refresh()
    missing = missing_runs(runs, store)
    store.folder.mkdir(exist_ok=True)
    read = (note for run in runs if run.dataset for note in run.dataset.notes)
    print(*request.notes, *dict.fromkeys(read), sep="\n")
    counts = f": {len(store.records):,} already done, {len(missing):,} to run" * bool(store.records)
    if repeats := sum(bool(run.key) for run in runs) - len(store.records) - len(missing):
        counts += f"; {repeats:,} repeat others and share their results"
    print(f"{len(runs):,} run{'s' * (len(runs) > 1)} in {folder}{counts}.", flush=True)
    again = shlex.quote(f"hydra.sweep.dir={folder}")
    resume = f"Finished batches are kept. To resume, run the command with {again}"
    try:
        write_atomically(
            folder / "multirun.yaml", config_text(request.config, "job", False).encode()
        )
        failures = _execute(request, missing, settings, folder) if missing else {}
        store.refresh()
        results = Results(runs, store, failures)
        write_table(folder / "results.csv", results.table)
        if len(results.finished):
            from gpuants.report.sweep import write_report

            print(write_report(results, settings, rank_by, folder, command), flush=True)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(resume) from None
    except OSError as error:
        raise OSError(f"{error}. {resume}") from error
    n_failed = _name_failures(results)
    print(f"\nResults: {folder}")
    return int(n_failed > 0)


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
    return line + " Batches too small to gain from a card run on the CPU." * (choice == "auto")


def _execute(
    request: Request, runs: Sequence[PlannedRun], settings: StudySettings, folder: Path
) -> Failures:
    asked = {run.job.device for run in runs}
    if uses_launcher(request.config):  # The machine that submits need not have the card.
        batches = plan_batches(runs, settings, "cpu" if asked == {"cpu"} else "gpu")
        return launch_batches(request, batches, folder)
    choice = "cpu" if asked == {"cpu"} else "auto"
    device = "gpu" if _uses_several_cards(choice, settings) else select_device(choice).name
    environments = worker_environments(device, settings.workers)
    batches = plan_batches(runs, settings, device, len(environments))
    if len(environments) > 1:
        print(f"Workers: {len(environments)} processes.", flush=True)
    done = [0.0] * len(batches)
    with progress_bar(len(runs), f"{len(batches)} batch{'es' * (len(batches) > 1)}") as bar:

        def report(position: int, share: float) -> None:
            step = len(batches[position].runs) * max(0.0, share - done[position])
            done[position] = max(share, done[position])
            bar.update(min(step, len(runs) - bar.n))

        return run_batches(batches, folder, environments, report)


def _name_failures(results: Results) -> int:
    failed = results.table[results.table["error"] != ""]
    if len(failed):
        print(f"\n{len(failed):,} of {len(results.table):,} runs failed:", file=sys.stderr)
    for reason, rows in list(failed.groupby("error", sort=False))[:_MOST_FAILURES_SHOWN]:
        more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        print(f"  {rows['overrides'].iloc[0]}{more}: {reason}", file=sys.stderr)
    return len(failed)
