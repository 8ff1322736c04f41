"""Compiling the kernels' CPU twins with numba."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from gpuants.backend.compile_cache import CompileCache
from gpuants.backend.linking import Helper, HelperPipeline
from gpuants.backend.parallel import core_count
from gpuants.backend.side_by_side import Form, share_out

Function = TypeVar("Function", bound=Callable[..., Any])

LOGGER = logging.getLogger("gpuants")
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Unless they are given, numba takes these from whichever caller happens to be compiled first.
_OPTIONS |= {"fastmath": False, "forceinline": False}


class _Twin(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], locals: Any, options: dict[str, Any]) -> None:
        super().__init__(function, locals, options)
        self._cache = CompileCache(self)

    def _compile_for_args(self, *args: Any) -> Any:
        """numba calls this when Python first passes the twin arguments of these types."""
        with global_compiler_lock, _without_collector():
            if not (form := Form.of(self, args)).is_ready:
                _announce()
                share_out(form, core_count())
            return super()._compile_for_args(*args)


@cache
def _announce() -> None:
    LOGGER.warning("Compiling for this machine; later runs skip this.")


@contextmanager
def _without_collector() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would search over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def cpu_kernel(
    function: Callable[..., Any] | None = None,
    *,
    allocates: bool = True,
    is_internal: bool = False,
    **options: Any,
) -> Any:
    """Compile a function, cached on disk. It releases the GIL, so threads can share the work.

    A function that makes no array may pass `allocates=False`, which saves counting references to
    its arguments. One that only compiled code calls compiles sooner with `is_internal=True`.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        chosen = _OPTIONS | {"_nrt": allocates, "no_cpython_wrapper": is_internal} | options
        if is_internal:
            return Helper(function, {}, chosen, HelperPipeline)
        return _Twin(function, {}, chosen)

    return compiled(function) if function else compiled


def inline(function: Callable[..., Any] | None = None, *, allocates: bool = False) -> Any:
    """Compile a helper that is pasted into the twins that call it."""
    return cpu_kernel(function, allocates=allocates, is_internal=True, forceinline=True)


def summing(function: Callable[..., Any]) -> Any:
    """An `inline` helper whose sums may take any order, which lets them use vector registers."""
    options = {"forceinline": True, "fastmath": {"reassoc", "contract"}}
    return cpu_kernel(function, allocates=False, is_internal=True, **options)


def jitable(function: Function) -> Function:
    """Leave a function as it is, and let compiled code call it too."""
    options = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.extending.register_jitable(**options)(function)


@jitable
def ceil_div(dividend: int, divisor: int) -> int:
    """Divide and round up, in Python or in compiled code."""
    return -(-dividend // divisor)
