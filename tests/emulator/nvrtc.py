"""Compiles a kernel for a real card with NVRTC, which needs no GPU."""

import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

AVAILABLE = find_spec("cuda") is not None and find_spec("cuda.bindings") is not None
CARD_OPTIONS = ("--gpu-architecture=sm_90", "-ftz=true", "--ptxas-options=-v")
REPORTS = Path.home() / ".cache" / "cuda_on_cpu"


@cache
def compile_for_card(code, options):
    """Return the assembler's report, or raise if the kernel has errors or spills registers."""
    options = (*CARD_OPTIONS, *options)
    saved = REPORTS / f"{hashlib.sha256(f'{options}{code}'.encode()).hexdigest()}.txt"
    if saved.exists():
        return saved.read_text()

    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    report = f"{' '.join(options)}\n{log.decode().rstrip(chr(0))}"
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC refused the kernel with {report}")
    if re.search(r"[1-9]\d* bytes spill", report):
        raise RuntimeError(f"the kernel spills registers with {report}")
    REPORTS.mkdir(parents=True, exist_ok=True)
    saved.write_text(report)
    return report
