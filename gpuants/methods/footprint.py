"""Refusing a fit that is too large for the free memory, and sizing the batches of one that fits."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpuants.backend.device import Device, select_device

if TYPE_CHECKING:
    from gpuants.methods.base import AntEstimator

# A batch leaves room for the data and for other programs. A lone colony may take everything.
_BATCH_SHARE_OF_MEMORY = 0.5
# Beyond this a larger batch gains nothing on a CPU, and falls out of its caches.
_CPU_BATCH_BYTES = 2**28
_SURELY_FREE = 2**23  # Asking takes longer than a fit this small.
_HOST = select_device("cpu")


class Footprint:
    """Make it before the data is prepared, which is where a large fit would first run out."""

    def __init__(self, estimators: Sequence["AntEstimator"], shape: tuple[int, ...]) -> None:
        estimator = max(estimators, key=lambda each: each._host_bytes(*each._size_of(shape)))
        self._shared = estimator._host_bytes(*estimator._size_of(shape))
        self._free = check_free(estimator, self._shared)

    def batch_size(self, estimators: Sequence["AntEstimator"], data: Any, device: Device) -> int:
        needed = max(1, *(estimator._colony_bytes(data, device) for estimator in estimators))
        if needed * len(estimators) <= _SURELY_FREE:
            return len(estimators)
        if not device.is_gpu and needed + self._shared > self._free:
            raise _too_large(estimators[0], needed + self._shared, device, self._free)
        if needed > (free := device.free_memory()):
            raise _too_large(estimators[0], needed, device, free)
        allowed = free * _BATCH_SHARE_OF_MEMORY
        return max(1, int((allowed if device.is_gpu else min(allowed, _CPU_BATCH_BYTES)) // needed))


def check_free(
    estimator: "AntEstimator", needed: float, device: Device = _HOST, advice: str = ""
) -> float:
    """Raise ValueError unless so many bytes are free. Return the free bytes, if it had to ask."""
    free = device.free_memory() if needed > _SURELY_FREE else math.inf
    if needed > free:
        raise _too_large(estimator, needed, device, free, advice)
    return free


def _too_large(
    estimator: "AntEstimator", needed: float, device: Device, free: float, advice: str = ""
) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} needs {needed / 2**30:,.2f} GiB or more with this data and "
        f"these settings, but the {device.name.upper()} has {free / 2**30:,.2f} GiB free"
        + (advice and f"; {advice}")
    )
