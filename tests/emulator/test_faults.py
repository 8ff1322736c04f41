"""The emulator notices the faults that it promises to, so a kernel's passing means something."""

import numpy as np
import pytest

from tests.emulator.cuda_on_cpu import RaceWarning, RawKernel

REVERSE = """
extern "C" __global__ void reverse(int* x, int fault) {
  __shared__ int copy[64];
  const int t = threadIdx.x;
  copy[t] = x[t + (fault == 1)];
  if (fault == 2 && t < 32) __syncthreads();
  if (fault != 3) __syncthreads();
  x[t] = __shfl_xor_sync(fault == 4 ? 1u : ~0u, copy[t ^ 32], 31) / (fault == 5 ? copy[0] : 1);
}
"""


@pytest.fixture
def reversed_by_kernel(gpu, request):
    if request.config.getoption("--real-gpu"):
        pytest.skip("this is about the emulator")

    def run(fault, backwards=False):
        x = np.arange(64, dtype=np.int32)
        RawKernel(REVERSE, "reverse", reverse=backwards)((1,), (64,), (x, np.int32(fault)))
        return x.tolist()

    return run


@pytest.mark.parametrize("backwards", [False, True])
def test_threads_meet_at_barriers_and_shuffles(reversed_by_kernel, backwards):
    assert reversed_by_kernel(0, backwards) == list(range(63, -1, -1))


@pytest.mark.parametrize(
    ("fault", "message"),
    [(1, "out-of-bounds read"), (2, "different barriers"), (4, "own mask"), (5, "by zero")],
)
def test_a_fault_is_named(reversed_by_kernel, fault, message):
    with pytest.raises(RuntimeError, match=message):
        reversed_by_kernel(fault)


def test_a_missing_barrier_is_a_race(reversed_by_kernel):
    with pytest.warns(RaceWarning, match="no barrier between"):
        reversed_by_kernel(3)
