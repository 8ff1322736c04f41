"""Following a sweep as it runs: the progress bar, and Hydra's callbacks for each job."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress

from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict
from tqdm import tqdm

from gpuants.cli.configs import resolving_hydra, without_key
from gpuants.study.execute import Failures, Watcher
from gpuants.study.job import with_defaults
from gpuants.study.plan import PlannedRun
from gpuants.study.store import Store


class JobCallbacks:
    """Calls on_job_start and on_job_end for each fused run, with the config that it stands for."""

    def __init__(
        self, context: HydraContext, config: DictConfig, task: TaskFunction, store: Store
    ) -> None:
        self._task = task
        self.are_wanted = bool(config.hydra.callbacks)
        self._callbacks, self._config, self._store = context.callbacks, config, store
        self._numbers: dict[str, int] = {}

    def start(self, runs: Sequence[PlannedRun]) -> None:
        for run in runs:
            if run.key not in self._numbers:  # A task that ran out of time starts its runs again.
                self._numbers[run.key] = len(self._numbers)
                config = self._job_config(run)
                os.makedirs(config.hydra.runtime.output_dir, exist_ok=True)
                with resolving_hydra(config):
                    self._callbacks.on_job_start(config=config, task_function=self._task)

    def end(self, runs: Sequence[PlannedRun], failures: Failures) -> None:
        self._store.refresh({run.key: run.source for run in runs})
        for run in runs:
            config = self._job_config(run)
            outcome = JobReturn(
                overrides=list(config.hydra.overrides.task),
                cfg=without_key(config, "hydra"),
                hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
                working_dir=os.getcwd(),
                task_name=config.hydra.job.name,
            )
            if record := self._store.records.get(run.key):
                outcome.status, outcome.return_value = JobStatus.COMPLETED, dict(record["values"])
            else:
                reason = failures.get(run.key, "did not finish")
                outcome.status, outcome.return_value = JobStatus.FAILED, RuntimeError(reason)
            with resolving_hydra(config):
                self._callbacks.on_job_end(config=config, job_return=outcome)
            with suppress(OSError):  # It stays if a callback has written to it.
                os.rmdir(config.hydra.runtime.output_dir)

    def _job_config(self, run: PlannedRun) -> DictConfig:
        job, config = run.job, copy.deepcopy(self._config)
        OmegaConf.copy_cache(self._config, config)
        with open_dict(config):
            for key, value in job.swept.items():
                OmegaConf.update(config, key, value, force_add=True)
            config.data, config.method = job.data, with_defaults(job.method, job.data)
            config.seed, config.device = job.seed, job.device
            hydra = config.hydra
            hydra.runtime.choices.update(job.options)
            hydra.overrides.task = [each for each in job.overrides if not each.startswith("--")]
            hydra.job.override_dirname = ",".join(sorted(hydra.overrides.task))
            hydra.job.id = hydra.job.num = self._numbers[run.key]
            with resolving_hydra(config):
                folder = os.path.join(hydra.sweep.dir, str(hydra.sweep.subdir))
            hydra.runtime.output_dir = folder
        return config


class SweepWatcher(Watcher):
    def __init__(self, bar: tqdm, callbacks: JobCallbacks, how_to_resume: str) -> None:
        self.how_to_resume = how_to_resume
        self._bar, self._callbacks = bar, callbacks
        self._done: dict[str, float] = {}  # Runs, for each batch by its first key.

    def name_work(self, label: str) -> None:
        if not self._bar.desc:
            self._bar.set_description_str(label)

    def say(self, line: str) -> None:
        tqdm.write(line)

    def started(self, runs: Sequence[PlannedRun]) -> None:
        if self._callbacks.are_wanted:
            self._callbacks.start(runs)

    def advanced(self, runs: Sequence[PlannedRun], share: float) -> None:
        before = self._done.get(runs[0].key, 0.0)
        self._done[runs[0].key] = max(before, share * len(runs))
        self._bar.update(min(self._done[runs[0].key] - before, self._bar.total - self._bar.n))

    def ended(self, runs: Sequence[PlannedRun], failures: Failures) -> None:
        self.advanced(runs, 1.0)
        if self._callbacks.are_wanted:
            self._callbacks.end(runs, failures)
