"""Compiling the CPU twins with numba, cached between runs."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

_OPTIONS = {"nogil": True, "error_model": "numpy"}


def twin(function: Any = None, **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL, so threads can share the work."""
    if function is None:
        return lambda function: twin(function, **options)
    users_folder = numba.config.CACHE_DIR
    root = users_folder or platformdirs.user_cache_dir("gpuants")
    # numba notices edits to a function's own file only, so what it calls names the folder.
    numba.config.CACHE_DIR = os.path.join(root, _digest_of_callees(function.__module__))
    try:
        return numba.njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # No folder is writable.
        return numba.njit(function, **_OPTIONS, **options)
    finally:
        numba.config.CACHE_DIR = users_folder


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that is pasted into the twins that call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


@cache
def _digest_of_callees(module: str) -> str:
    sources = sorted(_compiled_imports(module) | {__name__})
    text = b"".join(Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sources)
    return hashlib.sha256(text).hexdigest()[:16]


def _compiled_imports(module: str) -> set[str]:
    """The package's numba modules that `module` takes anything from, directly or not."""
    origins = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(sys.modules[module]).values()
    }
    found = {
        name
        for name in origins - {module, __name__}
        if isinstance(name, str)
        and name.startswith("gpuants.")
        and not {"numba", "inline", "twin"}.isdisjoint(vars(sys.modules[name]))
    }
    return found.union(*map(_compiled_imports, found))
