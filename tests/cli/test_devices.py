"""What the command says of the device, beside a CuPy that sees two cards but cannot compile."""

import subprocess
import sys

import pytest

BROKEN_CUPY = """
import sys
from types import SimpleNamespace
print("loaded CuPy", file=sys.stderr)
runtime = SimpleNamespace(getDeviceCount=lambda: 2, driverGetVersion=lambda: 12040)
cuda = SimpleNamespace(runtime=runtime)
def ones(*arguments):
    raise RuntimeError("no libnvrtc")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "cupy.py").write_text(BROKEN_CUPY)

    def run(line):
        command = [sys.executable, "-m", "gpuants", *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_sweep_that_asks_for_broken_cards_is_refused_with_the_cause(run, tmp_path):
    ended = run("-m data=iris seed=0,1 device=gpu")
    assert ended.returncode == 1
    assert "device='gpu' cannot be used" in ended.stderr
    assert "no libnvrtc" in ended.stderr
    assert not (tmp_path / "multirun").exists()


def test_choosing_k_for_a_small_table_does_not_load_cupy(run):
    ended = run("data=iris method=ant_kmeans method.n_clusters=auto")
    assert ended.returncode == 0
    assert ended.stdout.startswith("Device: CPU")
    assert "loaded CuPy" not in ended.stderr
