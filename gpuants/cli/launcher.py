"""Handing a sweep's batches to the launcher that the config names, one to a task."""

import copy
from collections.abc import Sequence
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig

from gpuants.cli.hydra_compat import BASIC_LAUNCHER, Callbacks, value_or_error
from gpuants.cli.quoting import literal
from gpuants.cli.request import Request
from gpuants.cli.watcher import SweepWatcher
from gpuants.study.execute import Failures
from gpuants.study.job import describe_error
from gpuants.study.plan import PlannedRun, RunBatch, StudySettings, plan_batches
from gpuants.study.tasks import TaskFolder, run_task
from gpuants.text import counted

_SUBMITIT = "hydra_plugins.hydra_submitit_launcher.submitit_launcher"
_CLUSTERS = {f"{_SUBMITIT}.SlurmLauncher": "slurm", f"{_SUBMITIT}.LocalLauncher": "local"}


def uses_launcher(config: DictConfig) -> bool:
    return bool(config.hydra.launcher._target_ != BASIC_LAUNCHER)


def launch_runs(
    request: Request,
    config: DictConfig,
    runs: Sequence[PlannedRun],
    settings: StudySettings,
    watcher: SweepWatcher,
) -> Failures:
    """Wait for all the tasks. Each saves its own runs, so none depends on this process."""
    tasks = TaskFolder(Path(config.hydra.sweep.dir))
    # The machine that submits need not have the card, so each task chooses its own device.
    device = "cpu" if all(run.job.device == "cpu" for run in runs) else "gpu"
    watcher.name_work("Tasks")
    if cluster := _CLUSTERS.get(config.hydra.launcher._target_):
        # Hydra's launcher for submitit shows no job, and gives up on all when one is lost.
        from gpuants.study.cluster import Cluster

        request.config.hydra.sweep.dir = str(tasks.sweep_folder).replace("${", r"\${")
        options = request.settings("hydra.launcher")
        del options["_target_"]
        queue = Cluster(cluster, options, tasks, settings, watcher)
        return queue.run(runs, device, watcher.how_to_resume)
    return _launch(request, config, plan_batches(runs, settings, device), tasks, watcher)


def _launch(
    request: Request,
    config: DictConfig,
    batches: list[RunBatch],
    tasks: TaskFolder,
    watcher: SweepWatcher,
) -> Failures:
    """Through any other of Hydra's launchers."""
    config = copy.deepcopy(config)
    config.hydra.overrides.hydra = []  # A task needs none, and they may rest on the experiment.
    paths = [tasks.write(batch) for batch in batches]
    where = [f"hydra.sweep.dir={literal(tasks.path)}", "hydra.output_subdir=null"]
    arguments = [[f"+task={literal(path)}", *where] for path in paths]
    context = HydraContext(request.configs, Callbacks())  # The watcher calls the callbacks.
    launcher = Plugins.instance().instantiate_launcher(context, _run_launched, config)
    name = config.hydra.runtime.choices["hydra/launcher"]
    watcher.say(f"Waiting for {counted(len(batches), f'{name} task')}.")
    for batch in batches:
        watcher.started(batch.runs)
    try:
        outcomes = launcher.launch(arguments, initial_job_idx=0)
        errors = [
            value_or_error(each) if each.status == JobStatus.FAILED else None for each in outcomes
        ]
    except Exception as error:
        errors = [error] * len(batches)
    failures: Failures = {}
    for batch, path, problem in zip(batches, paths, errors, strict=True):
        progress = tasks.progress(path)
        reason = f"its task was lost: {describe_error(problem)}" if problem else "did not finish"
        failures |= progress.failures | {run.key: reason for run in batch.runs[progress.n_done :]}
        watcher.ended(batch.runs, failures)
        tasks.remove(path)
    tasks.remove_unused_data()
    return failures


def _run_launched(config: DictConfig) -> None:
    run_task(Path(config.task))
