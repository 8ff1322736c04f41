"""The GPU check, rehearsed on the emulator."""

import json
import os
import subprocess
import sys
import time

import pytest
from gpu_check.runner import ROOT, Job, Report, run_jobs

from gpuants.backend.compile_cache import CompileCache

NOT_ON_A_BARE_SERVER = """chardet filelock hydra kmedoids omegaconf openpyxl platformdirs psutil
pyarrow python_calamine tqdm""".split()
HIDE_THEM = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
hidden = {NOT_ON_A_BARE_SERVER}
PathFinder.find_spec = classmethod(lambda _, name, *a: None if name in hidden else find(name, *a))
"""


def python(name, code, seconds=60):
    return Job(name, [sys.executable, "-c", code], seconds)


def statuses(path):
    return {name: job["status"] for name, job in json.loads(path.read_text())["jobs"].items()}


def test_a_fault_or_a_hang_costs_one_job_and_a_second_call_continues(tmp_path):
    path = tmp_path / "gpu_report.json"
    jobs = [
        python("crash", "import os; os._exit(139)"),
        python("hang", "import time; time.sleep(99)", seconds=0.2),
        python("peer", "import a_peer_library"),
        python("fine", "print('measured: {\"x\": 1}')"),
    ]
    run_jobs(jobs[:3], Report(path, True), time.monotonic() + 99, at_once=2)
    run_jobs(jobs, report := Report(path, True), deadline=time.monotonic())
    assert statuses(path) == {"crash": "failed", "hang": "timed out", "peer": "skipped"}
    assert report.close(["fine"]) == 2
    jobs[0] = python("crash", "pass")
    run_jobs(jobs, report := Report(path, True), time.monotonic() + 99)
    assert report.jobs["crash"]["status"] == "failed"  # It was not run again.
    assert report.jobs["fine"]["measured"] == {"x": 1}
    assert report.jobs["peer"]["reason"] == "it needs a_peer_library"
    assert report.close([job.name for job in jobs]) == 1
    report.forget_failures()
    assert [job.name for job in jobs if report.is_done(job.name)] == ["fine"]
    assert not Report(path, is_rehearsal=False).jobs  # A rehearsal proves nothing of a card.


def test_a_job_that_the_deadline_cuts_short_stays_to_be_done(tmp_path):
    report = Report(tmp_path / "gpu_report.json", True)
    run_jobs([python("slow", "import time; time.sleep(99)")], report, time.monotonic() + 2.2)
    assert not report.is_done("slow")


def test_the_rehearsal_passes_on_a_bare_server(gpu, tmp_path):
    if gpu.xp.__name__ == "cupy":
        pytest.skip("this is the check itself")
    (tmp_path / "sitecustomize.py").write_text(HIDE_THEM)

    cache = CompileCache(None).cache_path
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": cache}
    only = ["test_random.py", "ACOC 10,000 x 8, 10 ants", "command moons"]
    command = [sys.executable, ROOT / "scripts/check_gpu.py", "--rehearse", "--only", *only]
    ended = subprocess.run([*command, "--out", tmp_path], env=environment, capture_output=True)
    assert ended.returncode == 0, ended.stdout.decode() + ended.stderr.decode()
    jobs = json.loads((tmp_path / "gpu_report.json").read_text())["jobs"]
    assert " passed" in jobs["tests/backend/test_random.py"]["output"]
    assert jobs["command moons"]["reason"] == "it needs hydra"
    fit = jobs[f"fit {only[1]}"]["measured"]
    assert fit["equal_bits"]
    assert fit["cost"] == pytest.approx(fit["cpu_cost"], rel=1e-3)
    assert any("share_of_arithmetic" in kernel for kernel in fit["kernels"].values())


def test_the_benchmarks_of_its_baselines_load_on_a_bare_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_THEM)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    command = [sys.executable, ROOT / "scripts/benchmark.py", "--help"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "acoc" in ended.stdout, ended.stderr
