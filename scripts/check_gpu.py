"""Check and time gpuants on a real card, from a bare checkout on an offline server.

    python scripts/check_gpu.py --out DIR     # call it again to continue with what is left

It needs only CuPy, numba, scikit-learn, pandas, matplotlib and pytest. docs/gpu.md explains the
steps and the report, which is DIR/gpu_report.json.
"""

import argparse
import os
import shutil
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from gpu_check import wheels
from gpu_check.cases import CASES
from gpu_check.runner import ROOT, Job, Report, run_jobs

WORK = ROOT / "build" / "gpu_check"
MEASURE = [sys.executable, "-m", "gpu_check.measure"]
BENCHMARK = [sys.executable, "scripts/benchmark.py", "--device", "gpu"]
ACOC_CASES = "1,000,000, 2, 2, shared", "100,000, 8, 8, per_ant"
PYTEST = [sys.executable, "-m", "pytest", "--real-gpu", "-m", "gpu", "-q", "-rs", "--tb=short"]
NO_TESTS_SELECTED = 5  # pytest's exit status.
MAX_AT_ONCE = 12  # Each process takes about half a gigabyte of the card for its CUDA context.
# CuPy tries CUDA calls that may fail, and handles that itself.
SANITIZER = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no"]
SWEEP = ["-m", "data=moons", "method=acoc", "method.alpha=0.5,1,1.5,2"]
FULL_SIZE = {
    "moons": ["+experiment=moons"],
    "sweep": [*SWEEP, "method.beta=0.5,1,1.2,2,3", "method.max_iter=100", "seed=range(50)"],
}
TOY_SIZE = {
    "moons": ["+experiment=moons", "data.n_samples=40", "method.max_iter=2", "seed=0"],
    "sweep": [*SWEEP, "data.n_samples=40", "method.max_iter=2", "seed=range(2)"],
}


def test_files():
    """Those that use a card's fixtures, the longest first so that no core idles at the end."""
    files = [
        path
        for folder in ("backend", "ops", "engine", "methods")
        for path in (ROOT / "tests" / folder).rglob("test_*.py")
        if any(word in path.read_text("utf-8") for word in ("gpu)", "gpu,", "device)", "device,"))
    ]
    files.sort(key=lambda path: -path.stat().st_size)
    return [path.relative_to(ROOT).as_posix() for path in files]


def phases(is_rehearsal):
    """Yield lists of jobs, the most telling first, and whether their jobs may run side by side."""
    toy = ["--toy"] if is_rehearsal else []
    passing = 0, NO_TESTS_SELECTED
    yield [Job(file, [*PYTEST, file], 240, passing) for file in test_files()], True

    # Timed jobs have the machine to themselves. Each family's first case comes before the others.
    fits = [Job(f"fit {name}", [*MEASURE, name, *toy], 150) for name in CASES]
    firsts = {case.estimator: fit for case, fit in [*zip(CASES.values(), fits, strict=True)][::-1]}
    yield [fit for fit in fits if fit in firsts.values()], False
    commands = [
        Job(f"command {name}", [*MEASURE, "--command", *arguments], 300)
        for name, arguments in (TOY_SIZE if is_rehearsal else FULL_SIZE).items()
    ]
    yield commands, False
    yield [fit for fit in fits if fit not in firsts.values()], False
    cases = ["--quick"] if is_rehearsal else ["--only", *ACOC_CASES]
    yield [Job("baselines ACOC", [*BENCHMARK, "acoc", *cases], 240)], False
    no_torch = "" if find_spec("torch") else "it needs torch"
    skip = "its peer needs a real card" if is_rehearsal else no_torch
    vectors = [*BENCHMARK, "vectors", "--only", "blobs"]
    yield [Job("baselines AntKMeans", vectors, 240, skip=skip)], False

    no_sanitizer = "" if shutil.which("compute-sanitizer") else "compute-sanitizer is not installed"
    sanitized = [
        Job(
            f"{tool} {file}",
            [*SANITIZER, f"--tool={tool}", *PYTEST, file],
            300,
            passing,
            skip="compute-sanitizer needs a real card" if is_rehearsal else no_sanitizer,
        )
        for tool in ("memcheck", "synccheck", "racecheck")
        for file in test_files()
        if file.startswith("tests/ops") and "large_offsets" not in file
    ]
    yield sanitized, True


def prepare_environment(options):
    """Let child processes import the checkout, the wheels and, in a rehearsal, the emulator."""
    paths = [ROOT, ROOT / "scripts", WORK / "site"]
    if options.wheels:
        wheels.install_missing(options.wheels, WORK / "site")
    if options.rehearse:
        paths.insert(0, ROOT / "tests" / "emulator" / "as_cupy")
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths + inherited)))
    os.environ["PYTHONUNBUFFERED"] = "1"  # A job that is stopped keeps what it has printed.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The tests need none of the server's.
    if not find_spec("platformdirs"):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(WORK / "cache"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=WORK, help="the folder for gpu_report.json")
    parser.add_argument("--minutes", type=float, default=9, help="end within this time")
    parser.add_argument("--only", nargs="+", default=[""], help="jobs whose name has such a text")
    parser.add_argument("--retry", action="store_true", help="run failed and timed-out jobs again")
    parser.add_argument("--rehearse", action="store_true", help="use the emulator, at toy sizes")
    parser.add_argument("--wheels", type=Path, help="first install what is missing from here")
    parser.add_argument("--pack", type=Path, help="only fill this folder with those wheels")
    parser.add_argument("--python", help="with --pack, the server's Python version, if another")
    options = parser.parse_args()
    if options.pack:
        return wheels.pack(options.pack, options.python)

    deadline = time.monotonic() + 60 * options.minutes
    prepare_environment(options)
    report = Report(options.out / "gpu_report.json", options.rehearse)
    # In a child, since a card in exclusive mode serves only one process at a time.
    run_jobs([Job("card", [*MEASURE, "--card"], 120)], report, deadline, again=True)
    card = report.jobs.get("card", {})
    if card.get("status") != "passed":
        return f"No working card was found: {card.get('output', 'no time was left').strip()}"
    limits = card["measured"]
    n_processes = 1 if limits["is_exclusive"] else min(limits["cores"], MAX_AT_ONCE)
    if options.retry:
        report.forget_failures()
    names = []
    for jobs, side_by_side in phases(options.rehearse):
        chosen = [job for job in jobs if any(text in job.name for text in options.only)]
        run_jobs(chosen, report, deadline, n_processes if side_by_side else 1)
        names += [job.name for job in chosen]
    return report.close(names)


if __name__ == "__main__":
    sys.exit(main())
