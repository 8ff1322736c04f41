"""Running a sweep's batches here, or in one worker process for each device."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple, cast

import gpuants
from gpuants.backend.device import gpu_count, gpu_is_broken
from gpuants.backend.parallel import core_count
from gpuants.backend.side_by_side import rehearse
from gpuants.study.execute import Failures, Watcher, run_batch
from gpuants.study.plan import RunBatch

_AFTER_A_FAULT = "CUDA has a lasting fault, so a fresh process takes the other batches."


def worker_environments(device: str, n_workers: int | None) -> list[dict[str, str]]:
    """What confines each worker to its own card and its share of the cores."""
    n_cards = gpu_count() if device == "gpu" else 0
    n_workers = n_workers or n_cards or 1
    threads = {"OMP_NUM_THREADS": str(max(1, core_count() // n_workers))}
    if not n_cards:
        return [threads] * n_workers
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else [str(card) for card in range(n_cards)]
    return [threads | {"CUDA_VISIBLE_DEVICES": cards[each % n_cards]} for each in range(n_workers)]


def _rehearse_later_methods(batches: Sequence[RunBatch]) -> None:
    def method_of(batch: RunBatch) -> tuple[str, str | None, int]:
        method = batch.runs[0].job.method
        metric = method.get("metric") if isinstance(method.get("metric"), str) else None
        return method["estimator"].rpartition(".")[2], metric, batch.dataset.X.shape[1]

    for method in list(dict.fromkeys(map(method_of, batches)))[1:]:
        if method[0] in gpuants.__all__:
            rehearse("gpuants.compile:fit_briefly", *method)


def run_batches(
    batches: Sequence[RunBatch], folder: Path, environments: list[dict[str, str]], watcher: Watcher
) -> Failures:
    """A lasting CUDA fault fails only its own batch: a fresh process takes over the rest."""
    if min(len(environments), len(batches)) > 1:
        return _run_in_workers(batches, folder, environments[: len(batches)], watcher)
    _rehearse_later_methods(batches)
    failures: Failures = {}
    for position, batch in enumerate(batches):
        watcher.started(batch.runs)
        failed = run_batch(batch, folder, partial(watcher.advanced, batch.runs))
        watcher.ended(batch.runs, failed)
        failures |= failed
        if failed and gpu_is_broken() and (rest := batches[position + 1 :]):
            watcher.say(_AFTER_A_FAULT)
            return failures | _run_in_workers(rest, folder, environments[:1], watcher)
    return failures


class _BatchEnd(NamedTuple):
    failures: Failures
    broke_gpu: bool


class _Worker:
    def __init__(self, environment: dict[str, str], folder: Path) -> None:
        self.environment = environment
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, folder), daemon=True)
        # Libraries read these as they load, which is before the worker could set them itself.
        before = os.environ.copy()
        os.environ.update(environment)
        try:
            self.process.start()
        finally:
            os.environ.clear()
            os.environ.update(before)
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def _run_in_workers(
    batches: Sequence[RunBatch], folder: Path, environments: list[dict[str, str]], watcher: Watcher
) -> Failures:
    waiting = deque(batches)
    failures: Failures = {}
    workers = [_Worker(environment, folder) for environment in environments]
    busy: dict[Connection, tuple[_Worker, RunBatch]] = {}

    def assign(worker: _Worker) -> None:
        batch = waiting.popleft()
        watcher.started(batch.runs)
        worker.connection.send(batch.portable())
        busy[worker.connection] = worker, batch

    try:
        for worker in workers:
            assign(worker)
        while busy:
            worker, batch = busy[cast(Connection, wait(list(busy))[0])]
            try:
                message = worker.connection.recv()
            except (EOFError, ConnectionError):
                worker.process.join()
                reason = f"its worker died with exit status {worker.process.exitcode}"
                message = _BatchEnd({run.key: reason for run in batch.runs}, False)
            if isinstance(message, OSError):
                raise message
            if isinstance(message, float):
                watcher.advanced(batch.runs, message)
                continue
            failures |= message.failures
            watcher.ended(batch.runs, message.failures)
            del busy[worker.connection]
            if waiting and message.broke_gpu:
                watcher.say(_AFTER_A_FAULT)
                worker.stop()
            if waiting and not worker.process.is_alive():
                worker = _Worker(worker.environment, folder)
                workers.append(worker)
            if waiting:
                assign(worker)
    finally:
        for worker in workers:
            worker.stop()
    return failures


def _serve(connection: Connection, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops us.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            batch = connection.recv()
            failures = run_batch(batch, folder, lambda share: connection.send(float(share)))
            connection.send(_BatchEnd(failures, bool(failures) and gpu_is_broken()))
        except (EOFError, ConnectionError):
            return
        except OSError as error:
            connection.send(error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
