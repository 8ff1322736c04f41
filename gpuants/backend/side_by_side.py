"""Compiling several twins at once, in other processes, since numba compiles one at a time.

A search binds all its steps before it calls the first. When one of them is missing from the disk
cache, workers compile the others into it. They also rehearse the job's later stages on tiny
tables. A worker that fails only leaves its twins to this process.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.types import Type

from gpuants.backend.compile_cache import can_write_cache

_MAX_WORKERS = 4  # A search has few steps, and a worker takes about 200 MB.
_IDLE_SECONDS = 3  # A worker waits so long for the job's next twins.


class Form(NamedTuple):
    """A twin for one set of argument types."""

    twin: Dispatcher
    signature: tuple[Type, ...]

    @classmethod
    def of(cls, twin: Dispatcher, args: tuple[object, ...]) -> "Form":
        return cls(twin, tuple(map(twin.typeof_pyval, args)))

    @property
    def is_ready(self) -> bool:
        return self.signature in self.twin.overloads or self.twin._cache.has(self.signature)

    @property
    def size(self) -> int:
        return self.twin._cache.code_size


class _Call(NamedTuple):
    function: str  # As "module:name".
    args: tuple[object, ...]


class _Workers:
    def __init__(self) -> None:
        self.n_started = 0
        self._waiting: set[Form] = set()
        self._in_hand: set[Form] = set()
        self._changed = threading.Condition()
        # Workers see these only once a twin is missing, or they would take the one that is called.
        self.expected: set[Form] = set()
        self.rehearsals: dict[_Call, bool] = {}  # And whether each is still to do.

    def wait_for(self, form: Form, max_workers: int) -> None:
        with self._changed:
            expected, self.expected = self.expected, set()
            self._waiting = (self._waiting | expected) - {form}
            n_tasks = len(self._waiting) + sum(self.rehearsals.copy().values())
            # One starts even if no twin waits yet, so that it has done its imports when one does.
            while self.n_started < min(max_workers, max(n_tasks, 1)):
                self.n_started += 1
                threading.Thread(target=self._keep_a_worker_busy, daemon=True).start()
            self._changed.notify_all()
        while True:
            with self._changed:
                if form not in self._in_hand:
                    return
                if (other := self._take(largest=False)) is None:
                    self._changed.wait()
                    continue
            other.twin.compile(other.signature)

    def _take(self, largest: bool) -> Form | None:
        self._waiting = {form for form in self._waiting - self._in_hand if not form.is_ready}
        form = (max if largest else min)(self._waiting, key=lambda form: form.size, default=None)
        self._waiting -= {form}
        return form

    def _next_call(self) -> tuple[_Call, Form | None] | None:
        """The last rehearsal comes first, so that the workers and the job meet in the middle."""
        for call, is_to_do in reversed(self.rehearsals.copy().items()):
            if is_to_do:
                self.rehearsals[call] = False
                return call, None
        if (form := self._take(largest=True)) is None:
            return None
        self._in_hand.add(form)
        name = f"{form.twin.__module__}:{form.twin.__qualname__}.compile"
        return _Call(name, (form.signature,)), form

    def _keep_a_worker_busy(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        path = os.pathsep.join(map(str, sys.path))
        environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        pipes = subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL
        try:
            with (
                suppress(OSError),
                subprocess.Popen(command, -1, None, *pipes, env=environment) as worker,
            ):
                atexit.register(worker.kill)
                self._feed(worker)
                worker.kill()
                atexit.unregister(worker.kill)
        finally:
            with self._changed:
                self.n_started -= 1

    def _feed(self, worker: subprocess.Popen[bytes]) -> None:
        assert worker.stdin and worker.stdout
        is_alive = worker.stdout.readline()
        while is_alive:
            with self._changed:
                if (task := self._changed.wait_for(self._next_call, _IDLE_SECONDS)) is None:
                    return
            call, form = task
            try:
                pickle.dump(tuple(call), worker.stdin)
                worker.stdin.flush()
                is_alive = worker.stdout.readline()
            finally:
                with self._changed:
                    self._in_hand -= {form}
                    self._changed.notify_all()


@cache
def _workers(process: int) -> _Workers:
    """One set a process, because a forked child inherits no threads."""
    return _Workers()


def expect(function: object, args: tuple[object, ...]) -> None:
    """Note that `function(*args)` will be called."""
    workers, overloads = _workers(os.getpid()), getattr(function, "overloads", None)
    # Once all is compiled, to find the arguments' types would only slow small fits.
    may_be_missing = overloads is not None and (workers.n_started or not overloads)
    if may_be_missing and function.__module__.startswith("gpuants."):
        workers.expected.add(Form.of(function, args))


def rehearse(function: str, *args: Hashable) -> None:
    """Note a quick call, of "module:name", that compiles what a later stage of the job needs.

    A worker makes it once, and only if something has to be compiled.
    """
    _workers(os.getpid()).rehearsals.setdefault(_Call(function, args), True)


def share_out(form: Form, n_cores: int) -> None:
    """Set workers to the expected twins. If one has `form` in hand, return when it is cached."""
    can_share = can_write_cache() and not getattr(sys, "frozen", False)
    _workers(os.getpid()).wait_for(form, min(n_cores - 1, _MAX_WORKERS) if can_share else 0)


def _serve() -> None:
    """Be a worker: answer each request with a line when it is done."""
    gc.set_threshold(1_000_000)
    cpu_target.target_context.refresh()  # This imports the rest of numba.
    while True:
        print(flush=True)
        function, args = pickle.load(sys.stdin.buffer)
        with suppress(Exception):  # The job itself will meet any real fault, and report it.
            resolve_name(function)(*args)


if __name__ == "__main__":
    _serve()
