"""What the command says of the device, beside a CuPy that sees two cards but cannot compile."""

import subprocess
import sys

import pandas as pd
import pytest

BROKEN_CUPY = """
from types import SimpleNamespace
open("loaded_cupy", "w").close()
runtime = SimpleNamespace(getDeviceCount=lambda: 2, driverGetVersion=lambda: 12040)
cuda = SimpleNamespace(runtime=runtime)
def ones(*arguments):
    raise RuntimeError("no libnvrtc")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "cupy.py").write_text(BROKEN_CUPY)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return lambda line: subprocess.Popen(
        [sys.executable, "-m", "gpuants", *line.split()], cwd=tmp_path, **pipes
    )


def test_a_sweep_that_asks_for_broken_cards_is_refused_with_the_cause(start, tmp_path):
    with start("-m data=iris seed=0,1 device=gpu") as sweep:
        output = sweep.stdout.read()
    assert sweep.returncode == 1
    assert "device='gpu' cannot be used" in output
    assert "no libnvrtc" in output
    assert (tmp_path / "loaded_cupy").exists()
    assert not (tmp_path / "multirun").exists()


def test_a_small_run_loads_no_cupy_and_outlasts_the_reader_of_its_output(start, tmp_path):
    with start("data=iris method=ant_kmeans method.n_clusters=auto hydra.run.dir=out") as run:
        assert run.stdout.readline().startswith("Device: CPU")
        run.stdout.close()
    assert run.returncode == 0
    assert len(pd.read_csv(tmp_path / "out/labels.csv")) == 150
    assert not (tmp_path / "loaded_cupy").exists()
