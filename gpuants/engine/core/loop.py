"""The host's side of a colony loop: chunks of iterations, with a wait for the device after each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from gpuants.engine.core.batch import Batch
from gpuants.engine.core.result import TRACE, SearchRecord, Snapshot
from gpuants.engine.core.state import Probe, Search, State

# Long enough to hide the wait, short enough for Ctrl-C and a progress bar.
_CHUNK_SECONDS = 0.1
_MAX_CHUNK_GROWTH = 8


@dataclass
class Log:
    """What `record_every` kept of one colony."""

    snapshots: list[Snapshot] = field(default_factory=list)
    trace: list[tuple[float, ...]] = field(default_factory=list)

    def record(self, history: np.ndarray, n_iter: int, n_evaluations: int) -> SearchRecord:
        return SearchRecord(
            history=history,
            n_iter=int(n_iter),
            n_evaluations=int(n_evaluations),
            snapshots=self.snapshots,
            trace=np.array(self.trace, TRACE) if self.trace else None,
        )


def run_colonies(
    batch: Batch,
    advance: Callable[[int], None],
    any_running: Callable[[], bool],
    max_iter: int,
    probe: Probe,
    record_every: int | None = None,
) -> Search[list[Log]]:
    """Call `advance(n_iterations)` until every colony has stopped or the batch's time is up.

    One iteration always runs. The chunks' lengths follow the clock, so results must not depend on
    them. `any_running` reads from the device, and so waits for it.
    """
    logs, control = [Log() for _ in batch.estimators], batch.control
    chunks = _chunks(batch, advance, any_running, max_iter, lambda: (record_every, control.every))
    for done, is_last in chunks:
        # The last colony may have stopped part of the way through the chunk.
        reached = np.max(probe.iteration()) if record_every and is_last else done
        if record_every and done % record_every == reached % record_every == 0:
            _record(logs, probe, batch.seconds)
        if control.every and (done % control.every == 0 or is_last) and not control.is_stopped:
            state = State(probe, batch.seconds)
            with control.paused():
                yield state
                state._leave(moves_on=not control.is_stopped)
    return logs


def repeat_until_done(
    batch: Batch, advance: Callable[[int], None], any_running: Callable[[], bool], max_iter: int
) -> None:
    """The same loop for work that has no ants to watch, such as refining centres."""
    for _ in _chunks(batch, advance, any_running, max_iter, lambda: ()):
        pass


def _chunks(
    batch: Batch,
    advance: Callable[[int], None],
    any_running: Callable[[], bool],
    max_iter: int,
    periods: Callable[[], tuple[int | None, ...]],
) -> Iterator[tuple[int, bool]]:
    """Yield the iterations done, and whether that is all. Chunks end at the periods' multiples."""
    allowed = batch.seconds_left
    done, length = 0, 1
    while True:
        length = min(length, max_iter - done, *(each - done % each for each in periods() if each))
        before = batch.seconds
        advance(length)
        is_running = any_running()
        rate = length / max(batch.seconds - before, 1e-9)
        done, left = done + length, batch.seconds_left
        time_used = 1 - left / allowed if 0 < allowed < math.inf else 0
        batch.progress(max(done / max_iter, time_used))
        is_last = not is_running or done >= max_iter or not left
        yield done, is_last
        if is_last or batch.control.is_stopped:
            return
        length = max(1, min(_MAX_CHUNK_GROWTH * length, int(rate * min(_CHUNK_SECONDS, left))))


def _record(logs: list[Log], probe: Probe, seconds: float) -> None:
    """Add a snapshot and a row of the trace for each colony that has moved since its last."""
    read_solutions = probe.labels or probe.tour
    assert read_solutions and probe.ant_costs
    iterations, evaluations, costs = probe.iteration(), probe.evaluations(), probe.cost()
    solutions, all_ant_costs = read_solutions(), probe.ant_costs()
    pheromones = probe.pheromone() if probe.pheromone else None
    latest = int(np.max(iterations))
    for c, log in enumerate(logs):
        if iterations[c] < latest or (log.snapshots and log.snapshots[-1].iteration == latest):
            continue
        log.snapshots.append(Snapshot(latest, seconds, solutions[c]))
        complete = all_ant_costs[c][np.isfinite(all_ant_costs[c])]
        best, mean = (complete.min(), complete.mean()) if len(complete) else (np.inf, np.inf)
        entropy = np.nan if pheromones is None else pheromone_entropy(pheromones[c])
        log.trace.append((latest, evaluations[c], seconds, costs[c], best, mean, entropy))


def pheromone_entropy(pheromone: np.ndarray | csr_array) -> float:
    """The mean entropy of the choices on the last axis: 1 if all are alike, 0 if one is certain."""
    if isinstance(pheromone, csr_array):  # A tour's: every row that has trails has equally many.
        pheromone = pheromone.data.reshape(-1, np.diff(pheromone.indptr).max())
    if pheromone.shape[-1] < 2:
        return 0.0
    levels = np.maximum(pheromone, np.finfo(float).tiny, dtype=float)
    shares = levels / levels.sum(axis=-1, keepdims=True)
    return float(-(shares * np.log(shares)).sum(axis=-1).mean() / np.log(pheromone.shape[-1]))
