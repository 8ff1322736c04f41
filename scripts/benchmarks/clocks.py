"""Timing calls and whole commands, by the wall clock or in CPU seconds."""

import os
import subprocess
import sys
import tempfile
import time

from numba.core.event import install_timer

MIN_TIMED_SECONDS = 0.2  # Brief calls vary the most, so they are repeated for this long.
MAX_COMPILING_SHARE = 0.05

clock = time.perf_counter  # --cpu-time replaces it with time.process_time.


def clocked(function, *arguments, **keywords):
    """One call's seconds and result."""
    started = clock()
    result = function(*arguments, **keywords)
    return clock() - started, result


def fastest(function, *arguments, min_calls=1, **keywords):
    """The seconds and result of the quickest call, leaving out calls that spent it on compiling."""
    calls = []
    while len(calls) < min_calls or sum(seconds for seconds, _ in calls) < MIN_TIMED_SECONDS:
        compiling = []
        with install_timer("numba:compiler_lock", compiling.append):
            call = clocked(function, *arguments, **keywords)
        if sum(compiling) <= MAX_COMPILING_SHARE * call[0]:
            calls.append(call)
    return min(calls, key=lambda call: call[0])


def time_command(*arguments, **environment):
    """The seconds and peak memory in MB of Python with these arguments, in an empty folder."""
    import psutil

    def now():
        return sum(os.times()[2:4]) if clock is time.process_time else clock()  # Children's CPU.

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        command, env = [sys.executable, *map(str, arguments)], os.environ | environment
        started, peak = now(), 0
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read().decode())
        return now() - started, peak / 1e6
