"""The two devices, and the choice between them."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from multiprocessing import get_context
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuants.backend.clock import clock_stopped
from gpuants.backend.kernel_source import kernel_source
from gpuants.backend.parallel import core_count, machine_cores
from gpuants.backend.workload import BEST_FLOAT64_SLOWDOWN, Workload
from gpuants.memory import free_host_memory

DEVICES = ("auto", "cpu", "gpu")
# CuPy stages each upload in pinned host memory, which it rounds up to a power of two and keeps.
_UPLOAD_BYTES = 2**26
STAGING_BYTES = 2 * _UPLOAD_BYTES
_SINGLE_TO_DOUBLE_RATIO = 87  # cudaDevAttrSingleToDoublePrecisionPerfRatio

Array: TypeAlias = Any  # A NumPy array on the CPU, a CuPy array on the GPU.
# An operation bound to its buffers. It allocates nothing and never waits for the host, so a CUDA
# graph can replay it.
Step: TypeAlias = Callable[[], None]


def in_order(*steps: Step) -> Step:
    def run() -> None:
        for step in steps:
            step()

    return run


class Device:
    """The CPU. `reason` tells the user why this device was chosen."""

    name = "cpu"
    is_gpu = False
    xp: Any = np

    def __init__(self, reason: str) -> None:
        self.reason = reason

    @property
    def description(self) -> str:
        return "CPU, 1 core" if core_count() == 1 else f"CPU, {core_count()} cores"

    def upload(self, array: Array) -> Array:
        """The array on this device, copied only if it is not there yet. Use it for the data."""
        return on_host(array)

    def to_host(self, array: Array) -> np.ndarray:
        """Always a copy, so that results do not keep a whole batch's buffers alive."""
        return np.array(array)

    def upload_records(self, records: np.ndarray) -> Array:
        """A record array on this device. CuPy has none, so a card gets a last axis of bytes."""
        return records

    def make_records(
        self, shape: int | tuple[int, ...], dtype: np.dtype, /, **fields: ArrayLike
    ) -> Array:
        """New records on this device. Each field is broadcast to `shape`, or is 0 if not given."""
        records = np.zeros(shape, dtype)
        for name, values in fields.items():
            records[name] = values
        return self.upload_records(records)

    def read_records(self, records: Array, dtype: np.dtype) -> np.ndarray:
        """A copy on the host of what `upload_records` returned."""
        return self.to_host(records)

    def free_memory(self) -> int:
        return free_host_memory()

    def repeat(self, steps: Sequence[Step]) -> Callable[[int], None]:
        """Return a function that runs the steps, in order, a given number of times."""

        def run(times: int) -> None:
            for _ in range(times):
                for step in steps:
                    step()

        return run

    def bind(
        self,
        file: str,
        kernel: str,
        blocks: int | tuple[int, ...],
        threads: int,
        args: tuple[Any, ...],
        shared_bytes: int = 0,
        **defines: int | str,
    ) -> Step:
        """Compile `kernel` from kernels/`file`.cu and bind it to its arguments.

        A Python int arrives as `long long`, a float as `double` and None as a null pointer.
        """
        raise TypeError("kernels run only on the GPU")


class Gpu(Device):
    name = "gpu"
    is_gpu = True

    def __init__(self, cupy: Any) -> None:
        super().__init__("CuPy found a working card")
        self.xp = cupy
        self.process = os.getpid()
        self._compiled = cache(self._compile)

    @property
    def description(self) -> str:
        runtime = self.xp.cuda.runtime
        return runtime.getDeviceProperties(runtime.getDevice())["name"].decode()

    def upload(self, array: Array) -> Array:
        if is_on_card(array) or array.nbytes <= _UPLOAD_BYTES:
            return self.xp.asarray(array, order="C")
        copy = self.xp.empty(array.shape, array.dtype)
        source, target = np.ascontiguousarray(array).reshape(-1), copy.reshape(-1)
        length = _UPLOAD_BYTES // array.itemsize
        for start in range(0, len(source), length):
            target[start : start + length] = self.xp.asarray(source[start : start + length])
            self.xp.cuda.runtime.deviceSynchronize()  # So that the next piece reuses the buffer.
        return copy

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def upload_records(self, records: np.ndarray) -> Array:
        return self.upload(np.ascontiguousarray(records)[..., None].view(np.uint8))

    def read_records(self, records: Array, dtype: np.dtype) -> np.ndarray:
        return self.to_host(records).view(dtype)[..., 0]

    def free_memory(self) -> int:
        unclaimed, _ = self.xp.cuda.runtime.memGetInfo()
        return unclaimed + self.xp.get_default_memory_pool().free_bytes()

    def repeat(self, steps: Sequence[Step]) -> Callable[[int], None]:
        with self.xp.cuda.Stream(non_blocking=True) as recorder:
            recorder.begin_capture()
            try:
                in_order(*steps)()
            finally:
                graph = recorder.end_capture()

        # The graph holds bare pointers: `steps` keeps their arrays alive.
        def run(times: int, steps: Sequence[Step] = steps) -> None:
            for _ in range(times):
                graph.launch()

        return run

    def bind(
        self,
        file: str,
        kernel: str,
        blocks: int | tuple[int, ...],
        threads: int,
        args: tuple[Any, ...],
        shared_bytes: int = 0,
        **defines: int | str,
    ) -> Step:
        options = tuple(
            f"-D{name}={value if isinstance(value, str) else int(value)}"
            for name, value in sorted(defines.items())
        )
        grid = tuple(map(int, blocks)) if isinstance(blocks, tuple) else (int(blocks),)
        launch = self._compiled(file, kernel, options)
        return partial(launch, grid, (int(threads),), args, shared_mem=int(shared_bytes))

    def _compile(self, file: str, kernel: str, options: tuple[str, ...]) -> Any:
        with clock_stopped():
            source = kernel_source(f"{file}.cu")
            module = self.xp.RawModule(code=source, options=("--std=c++17", *options))
            return module.get_function(kernel)


def select_device(choice: str = "auto", workload: Workload | None = None) -> Device:
    """The device that `choice` names. "auto" takes a GPU that works, if `workload` is worth one."""
    if choice not in DEVICES:
        raise ValueError(f"device must be one of {', '.join(DEVICES)}, got {choice!r}")
    if choice == "cpu":
        return Device("device=cpu was asked for")
    if choice == "auto" and workload:
        # First without asking the card, so that a small job does not even load CuPy.
        cores = machine_cores()
        if reason := workload.reason_for_cpu(cores) or workload.reason_for_cpu(
            cores, _float64_slowdown()
        ):
            return Device(reason)
    with clock_stopped():
        found = _find_gpu()
    if isinstance(found, Gpu) and found.process != os.getpid():
        found = "CUDA does not survive a fork; start the process with the method 'spawn'"
    if isinstance(found, Gpu):
        return found
    if choice == "gpu":
        raise ValueError(f"device='gpu' cannot be used: {found}")
    return Device(found)


def gpu_is_broken() -> bool:
    """Whether a fault, such as an illegal address, has spoilt CUDA for the rest of this process."""
    if not _find_gpu.cache_info().currsize:
        return False
    found = _find_gpu()
    try:
        if isinstance(found, Gpu):
            found.xp.cuda.runtime.deviceSynchronize()
    except RuntimeError:
        return True
    return False


def gpu_count() -> int:
    """The number of visible cards. Counting them claims none, so workers can have one each."""
    cupy = _cupy_with_cards()
    return 0 if isinstance(cupy, str) else cupy.cuda.runtime.getDeviceCount()


@cache
def gpu_works_in_a_child() -> bool:
    """Try a card without claiming it for this process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(_gpu_works).result()


def _gpu_works() -> bool:
    return select_device().is_gpu


def is_on_card(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def array_module(array: Array) -> Any:
    """CuPy or NumPy, whichever holds the array."""
    return _load_cupy() if is_on_card(array) else np


def on_card(array: Any) -> Array:
    """A user's CUDA array, from any library, as CuPy's and without a copy."""
    return _load_cupy().asarray(array)


def on_host(array: Any) -> Any:
    """Copy a user's CUDA array to NumPy; anything else passes through."""
    return _load_cupy().asnumpy(on_card(array)) if is_on_card(array) else array


def _load_cupy() -> Any:
    with warnings.catch_warnings(action="ignore"):  # It warns at length of a missing toolkit.
        return import_module("cupy")


def _cupy_with_cards() -> Any:
    """CuPy, or why it sees no card."""
    try:
        cupy = _load_cupy()
    except ModuleNotFoundError:
        return "CuPy is not installed (it comes with the cuda12 or cuda13 extra)"
    except Exception as error:
        return f"CuPy does not load ({_first_line(error)})"
    try:
        if cupy.cuda.runtime.driverGetVersion() == 0:
            return "no NVIDIA driver was found"
        cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        return f"CUDA found no usable card ({_first_line(error)})"
    return cupy


def _float64_slowdown() -> float:
    """How many times slower the card is at float64 than at float32. Asking makes no context."""
    with clock_stopped():
        if isinstance(cupy := _cupy_with_cards(), str):
            return BEST_FLOAT64_SLOWDOWN
    try:
        card = cupy.cuda.runtime.getDevice()
        return cupy.cuda.runtime.deviceGetAttribute(_SINGLE_TO_DOUBLE_RATIO, card)
    except RuntimeError:  # A forked child may still count cards. `select_device` names the cause.
        return BEST_FLOAT64_SLOWDOWN


@cache
def _find_gpu() -> Gpu | str:
    """A GPU that has compiled and run a kernel, or why there is none."""
    if isinstance(cupy := _cupy_with_cards(), str):
        return cupy
    try:
        gpu = Gpu(cupy)
        flag = cupy.ones(1, np.int32) - 1  # CuPy's own kernels also need the toolkit's headers.
        gpu.bind("core/probe", "probe", 1, 1, (flag,))()
        gpu.to_host(flag)
    except Exception as error:
        return f"CuPy could not compile and run a kernel with NVRTC ({_first_line(error)})"
    return gpu


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip(" =\n").splitlines()), type(error).__name__)
