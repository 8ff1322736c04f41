import gc
import os
import platform
import shutil
from functools import cache

import pytest

from gpuants.backend import device as devices
from gpuants.backend import side_by_side, workload
from tests.emulator import cupy_on_cpu, nvrtc

EMULATED_GPU = devices.Gpu(cupy_on_cpu)
side_by_side._MAX_WORKERS = 0  # The tests keep all cores busy already.
# With its usual monitors, an idle cluster takes an eighth of a core until the last test has ended.
QUIET_DASK = {
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "30s",
    "distributed.admin.tick.interval": "1s",
    "distributed.worker.memory.monitor-interval": "30s",
    "distributed.worker.profile.enabled": False,
}


def pytest_configure():
    # Imports and numba make millions of lasting objects, which each collection would search.
    gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="run kernels on a card, not emulated")


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "gpu" in item.fixturenames or parameters.get("device") == "gpu":
            item.add_marker(pytest.mark.gpu)


@pytest.fixture
def cpu():
    return devices.select_device("cpu")


@pytest.fixture
def gpu(request, monkeypatch):
    """The emulated or the real card. While it is in use, device="gpu" and "auto" choose it."""
    monkeypatch.setattr(workload.Workload, "reason_for_cpu", lambda *arguments: "")
    if request.config.getoption("--real-gpu"):
        return devices.select_device("gpu")
    can_emulate = shutil.which("g++") and platform.system() + platform.machine() == "Linuxx86_64"
    if os.environ.get("CI"):
        assert can_emulate, "CI must run the kernels"
        assert nvrtc.AVAILABLE, "CI must compile the kernels with NVRTC"
    if not can_emulate:
        pytest.skip("emulating kernels needs g++ on x86-64 Linux")
    monkeypatch.setattr(devices, "_load_cupy", lambda: cupy_on_cpu)
    monkeypatch.setattr(devices, "_find_gpu", cache(lambda: EMULATED_GPU))
    return EMULATED_GPU


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def reverse_threads(monkeypatch):
    """Call it to make the emulator run blocks and threads backwards, which exposes races."""
    return lambda: monkeypatch.setattr(cupy_on_cpu.state, "reverse", True)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two Dask workers on this machine. They are slow to start, so all tests share them."""
    distributed = pytest.importorskip("distributed")
    from dask import config

    with (
        config.set(QUIET_DASK),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as local,
    ):
        yield local
