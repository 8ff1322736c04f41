import subprocess
import sys
from types import SimpleNamespace

import pytest
from sklearn.datasets import load_iris

from gpuants import ACOC
from gpuants.backend import device as devices
from tests.emulator import cupy_on_cpu


def failing(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def cupy_with(RawModule=None, **runtime):
    runtime = SimpleNamespace(**vars(cupy_on_cpu.cuda.runtime) | runtime)
    cuda = SimpleNamespace(runtime=runtime)
    return lambda: SimpleNamespace(cuda=cuda, ones=cupy_on_cpu.ones, RawModule=RawModule)


@pytest.mark.parametrize(
    ("load", "cause"),
    [
        (failing(ModuleNotFoundError("cupy")), "CuPy is not installed"),
        (failing(ImportError("\n====\nlibcuda.so is missing\nmore")), "libcuda.so is missing"),
        (cupy_with(driverGetVersion=lambda: 0), "no NVIDIA driver"),
        (cupy_with(getDeviceCount=failing(RuntimeError("cudaErrorNoDevice"))), "cudaErrorNoDevice"),
        (cupy_with(RawModule=failing(RuntimeError("no libnvrtc"))), "NVRTC .no libnvrtc"),
    ],
)
def test_auto_falls_back_and_gpu_names_the_cause(monkeypatch, load, cause):
    monkeypatch.setattr(devices, "_load_cupy", load)
    monkeypatch.setattr(devices, "_find_gpu", devices._find_gpu.__wrapped__)
    assert devices.select_device("auto").name == "cpu"
    assert devices.gpu_count() == 0
    with pytest.raises(ValueError, match=cause) as refusal:
        ACOC(device="gpu").fit(load_iris().data)
    assert devices.select_device("auto").reason in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_the_probe_accepts_a_working_card(gpu, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(devices, "_load_cupy", lambda: gpu.xp)
    assert devices._find_gpu.__wrapped__().description == gpu.description


def test_importing_the_package_loads_no_heavy_library():
    code = (
        "import sys, gpuants; gpuants.ACOC; print({'hydra', 'matplotlib', 'cupy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
