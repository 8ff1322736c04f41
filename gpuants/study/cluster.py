"""Running tasks through submitit: on Slurm, or one for each device on this machine."""

import json
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import submitit
from submitit.slurm.slurm import SlurmInfoWatcher

from gpuants.study.execute import Failures, Watcher
from gpuants.study.files import write_atomically
from gpuants.study.plan import PlannedRun, RunBatch, StudySettings, plan_batches
from gpuants.study.store import Store
from gpuants.study.tasks import TaskFolder, TaskProgress, run_task
from gpuants.study.workers import worker_environments
from gpuants.text import counted

_ENDED = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
).split()
# Settings that submitit takes under one name for every kind of cluster.
_COMMON = (
    "cpus_per_task gpus_per_node mem_gb name nodes stderr_to_stdout tasks_per_node timeout_min"
).split()
_EXPECTED_SHARE_OF_TIME = 0.5  # Of a task's limit. The rest is the margin for a poor guess.
_MIN_SECONDS_BETWEEN_CHECKS, _MAX_SECONDS_BETWEEN_CHECKS = 0.5, 30
_SECONDS_UNTIL_LISTED = 600  # A job that sacct still does not know after this long is gone.


@dataclass
class _Submitted:
    runs: list[PlannedRun]
    path: Path
    job_id: str
    batch: RunBatch | None = None
    """None if an earlier start of the sweep submitted it."""
    local_job: submitit.Job | None = None
    environment: dict[str, str] | None = None
    end_state: str = ""


class Cluster:
    def __init__(
        self,
        kind: str,
        options: dict[str, Any],
        tasks: TaskFolder,
        settings: StudySettings,
        watcher: Watcher,
    ) -> None:
        """`kind` is slurm or local, and `options` are those of Hydra's submitit launcher."""
        self._is_local = kind == "local"
        self._tasks, self._settings, self._watcher = tasks, settings, watcher
        self._executor = _create_executor(kind, options)
        self._n_cores = options.get("cpus_per_task") or 1
        limit = 60 * options["timeout_min"]
        self._seconds = max(limit - options.get("signal_delay_s", 0), limit / 2)
        self._waiting: deque[RunBatch] = deque()
        self._live: list[_Submitted] = []
        self._failures: Failures = {}
        self._free: list[dict[str, str]] = []  # The devices of this machine that have no task.

    def run(self, runs: Sequence[PlannedRun], device: str, how_to_resume: str) -> Failures:
        """Run everything, whatever becomes of single tasks. Ctrl-C cancels the queued ones."""
        try:
            if self._is_local:
                self._free = worker_environments(device, self._settings.workers)
            self._wait_for(runs, device, how_to_resume)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(self._cancel()) from None
        finally:
            self._tasks.remove_unused_data()
        return self._failures

    def _wait_for(self, runs: Sequence[PlannedRun], device: str, how_to_resume: str) -> None:
        self._adopt(runs)
        adopted = [run for task in self._live for run in task.runs]
        self._enqueue(self._unsaved(runs, besides=adopted), device)
        started = time.monotonic()
        self._submit()
        self._watcher.say(f"If this command ends early, finished runs are kept. {how_to_resume}")
        while self._live:
            # Long sweeps ask less often, which spares the cluster's database.
            pause = 0 if self._is_local else (time.monotonic() - started) / 10
            time.sleep(min(max(pause, _MIN_SECONDS_BETWEEN_CHECKS), _MAX_SECONDS_BETWEEN_CHECKS))
            if left := self._check():
                self._enqueue(self._unsaved(left), device)
            self._submit()

    def _unsaved(
        self, runs: Sequence[PlannedRun], besides: Sequence[PlannedRun] = ()
    ) -> list[PlannedRun]:
        """Tasks of an earlier start may have saved some since the sweep last looked."""
        store, excluded = Store(self._tasks.sweep_folder), {run.key for run in besides}
        store.refresh({run.key: run.source for run in runs})
        return [run for run in runs if run.key not in store.records and run.key not in excluded]

    def _enqueue(self, runs: Sequence[PlannedRun], device: str) -> None:
        core_seconds = _EXPECTED_SHARE_OF_TIME * self._seconds * self._n_cores
        n_workers = len(self._free) or 1
        self._waiting += plan_batches(runs, self._settings, device, n_workers, core_seconds)

    def _adopt(self, runs: Sequence[PlannedRun]) -> None:
        """Follow the Slurm tasks of an earlier start that are still queued or running."""
        wanted = {run.key + run.source: run for run in runs}
        records = {path: json.loads(path.read_bytes()) for path in self._tasks.path.glob("*.job")}
        states = {} if self._is_local else _states([each["id"] for each in records.values()])
        for path in self._tasks.path.glob("*.task"):
            record = records.get(path.with_suffix(".job"))
            if record is None or self._tasks.progress(path).has_ended:
                self._tasks.remove(path)
                continue
            state = states.get(record["id"], "UNKNOWN")
            is_gone = state == "UNKNOWN" and time.time() > record["time"] + _SECONDS_UNTIL_LISTED
            members = [wanted[name] for name in record["runs"] if name in wanted]
            if state in _ENDED or is_gone:
                self._tasks.remove(path)
            elif members and not self._is_local:
                self._live.append(_Submitted(members, path, record["id"]))
                self._watcher.started(members)
        if self._live:
            jobs = ", ".join(sorted({task.job_id.partition("_")[0] for task in self._live}))
            tasks = counted(len(self._live), "task")
            self._watcher.say(f"Waiting for {tasks} left from Slurm job {jobs}.")

    def _submit(self) -> None:
        while self._waiting and (self._free or not self._is_local):
            size = 1 if self._is_local else min(self._settings.max_array_size, len(self._waiting))
            batches = [self._waiting.popleft() for _ in range(size)]
            paths = [self._tasks.write(batch) for batch in batches]
            environment = self._free.pop() if self._is_local else None
            for batch in batches:
                self._watcher.started(batch.runs)
            try:
                jobs = self._executor.map_array(
                    run_task, paths, [self._seconds] * size, [environment] * size
                )
            except submitit.core.utils.FailedJobError as error:
                reason = f"sbatch refused its task: {' '.join(str(error).split())[:300]}"
                for batch, path in zip(batches, paths, strict=True):
                    self._tasks.remove(path)
                    self._settle(batch.runs, {run.key: reason for run in batch.runs})
                continue
            for batch, path, job in zip(batches, paths, jobs, strict=True):
                local_job = job if self._is_local else None
                self._live.append(
                    _Submitted(batch.runs, path, job.job_id, batch, local_job, environment)
                )
            if not self._is_local:
                for task in self._live[-size:]:
                    names = [run.key + run.source for run in task.runs]
                    record = {"id": task.job_id, "time": time.time(), "runs": names}
                    write_atomically(task.path.with_suffix(".job"), json.dumps(record).encode())
                job_id = jobs[0].job_id.partition("_")[0]
                self._watcher.say(f"Submitted Slurm job {job_id}, with {counted(size, 'task')}.")

    def _check(self) -> list[PlannedRun]:
        """Settle the tasks that have ended, and return the runs that need a new one."""
        states = self._states()
        live, left = [], []
        for task in self._live:
            state = states[task.job_id]
            progress = TaskProgress() if state == "PENDING" else self._tasks.progress(task.path)
            # An ended task gets one more check, since a shared file system may lag behind sacct.
            if progress.has_ended or (task.end_state and state in _ENDED):
                left += self._end(task, progress)
                continue
            task.end_state = state if state in _ENDED else ""
            if task.batch is not None:
                self._watcher.advanced(task.runs, progress.n_done / len(task.runs))
            live.append(task)
        self._live = live
        return left

    def _end(self, task: _Submitted, progress: TaskProgress) -> list[PlannedRun]:
        self._tasks.remove(task.path)
        if task.local_job is not None and task.environment is not None:
            task.local_job.wait()  # Until its process ends, it holds the card.
            self._free.append(task.environment)
        if task.batch is None:  # Whatever an earlier start's task left undone is tried again.
            left = self._unsaved(task.runs)
            unsaved = {run.key for run in left}
            self._settle([run for run in task.runs if run.key not in unsaved], {})
            return left
        done, left = task.runs[: progress.n_done], task.runs[progress.n_done :]
        cause = progress.stopped_because or f"was lost ({task.end_state})"
        if left and progress.stopped_because and len(done) > len(progress.failures):
            self._watcher.say(f"Task {task.job_id} {cause}; its other runs go to new tasks.")
            self._settle(done, progress.failures)
            size = max(1, int(_EXPECTED_SHARE_OF_TIME * len(done)))
            for first in range(0, len(left), size):
                self._waiting.append(replace(task.batch, runs=left[first : first + size]))
            return []
        reason = f"task {task.job_id} {cause}; its logs are in {self._logs(task)}"
        if left:
            self._watcher.say(f"{reason[0].upper()}{reason[1:]}.")
        self._settle(task.runs, progress.failures | {run.key: reason for run in left})
        return []

    def _settle(self, runs: list[PlannedRun], failures: Failures) -> None:
        self._failures |= failures
        if runs:
            self._watcher.ended(runs, failures)

    def _logs(self, task: _Submitted) -> Path:
        return submitit.core.utils.JobPaths(self._executor.folder, task.job_id).folder

    def _states(self) -> dict[str, str]:
        if self._is_local:
            jobs = {task.job_id: task.local_job for task in self._live if task.local_job}
            return {name: "FAILED" if job.done() else "RUNNING" for name, job in jobs.items()}
        return _states([task.job_id for task in self._live])

    def _cancel(self) -> str:
        """Cancel the tasks that have not started, and say what became of them."""
        if self._is_local:
            for task in self._live:
                assert task.local_job is not None
                task.local_job.cancel()
                self._tasks.remove(task.path)
            return ""
        states = self._states()
        queued = [
            task
            for task in self._live
            if states[task.job_id] in ("PENDING", "UNKNOWN")
            and not self._tasks.progress(task.path).has_started
        ]
        if queued and subprocess.call(["scancel", *(task.job_id for task in queued)]) != 0:
            return "scancel failed, so tasks may still be queued."
        for task in queued:
            self._tasks.remove(task.path)
        cancelled, n_running = counted(len(queued), "task"), len(self._live) - len(queued)
        return f"Cancelled {cancelled} in the queue, and left {n_running:,} to finish."


def _create_executor(kind: str, options: dict[str, Any]) -> submitit.AutoExecutor:
    options = {name: value for name, value in options.items() if value is not None}
    options.pop("max_num_timeout", None)  # The sweep itself resubmits what a time-out left.
    executor = submitit.AutoExecutor(options.pop("submitit_folder"), cluster=kind)
    executor.update_parameters(
        **{name if name in _COMMON else f"{kind}_{name}": value for name, value in options.items()}
    )
    return executor


def _states(job_ids: list[str]) -> dict[str, str]:
    """One call of sacct. submitit's shared watcher would stop asking about a suspended job."""
    watcher = SlurmInfoWatcher()
    for job_id in job_ids:
        watcher.register_job(job_id)
    watcher.update()
    # A state may go on, as in "CANCELLED by 1000".
    return {each: watcher.get_state(each, mode="cache").split()[0] for each in job_ids}
