"""The disk cache of compiled twins.

numba's own cache misses edits to a function's helpers and constants in other files, and trusts
whatever it reads. Here each compiled form is one file, named by all that went into it and checked
against a digest, so a stale, damaged or unwritable cache costs only a compilation.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, types

_DIGEST_BYTES = hashlib.sha256().digest_size
_EXTENSIONS = ("jit", "linking", "simd")  # The modules beside this one that extend numba.


def cache_folder() -> str:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return chosen
    import platformdirs  # Only here, so that the GPU check runs without it.

    return platformdirs.user_cache_dir("gpuants")


def can_write_cache() -> bool:
    folder = cache_folder()
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


class CompileCache(caching.NullCache):
    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._names: dict[tuple[types.Type, ...], str] = {}

    @property
    def cache_path(self) -> str:
        return cache_folder()

    @cached_property
    def code_size(self) -> int:
        """The bytecode of the twin and its helpers, which foretells the time to compile it."""
        parts = _describe(self._dispatcher, set())
        return sum(len(part) for part in parts if isinstance(part, bytes))

    def has(self, signature: Any) -> bool:
        return os.path.isfile(self._path(signature))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if it has to be compiled."""
        context.refresh()
        try:
            content = self._path(signature).read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        payload = serialize.dumps(compiled._reduce())
        path = self._path(signature)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any) -> Path:
        twin, signature = self._dispatcher, tuple(signature)
        if signature not in self._names:
            cpu = twin.targetctx.codegen().magic_tuple()  # The system, the CPU and its features.
            key = _toolchain(), cpu, *_describe((twin, signature), set())
            digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
            self._names[signature] = f"{twin.__name__}-{digest}.nbc"
        return Path(self.cache_path, self._names[signature])


@cache
def _toolchain() -> tuple[Any, ...]:
    """What every compilation depends on, with the sources that extend numba."""
    sources = b"".join(Path(__file__).with_stem(name).read_bytes() for name in _EXTENSIONS)
    versions = sys.version, numba.__version__, np.__version__
    return *versions, numba.config.BOUNDSCHECK, hashlib.sha256(sources).hexdigest()


def _describe(value: Any, seen: set[Any]) -> Iterator[Any]:
    """Yield all about `value` that compiled code depends on, following the globals that it uses."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        function = value.py_func
        yield function.__module__, function.__qualname__
        if function not in seen:
            seen.add(function)
            cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
            options = tuple(sorted(value.targetoptions.items()))
            yield from _describe((options, function.__defaults__, cells), seen)
            yield from _describe_code(function.__code__, function.__globals__, seen)
    elif isinstance(value, FunctionType) and _is_helper(value):
        yield value.__module__, value.__qualname__
        if value not in seen:
            seen.add(value)
            yield from _describe(value.__defaults__, seen)
            yield from _describe_code(value.__code__, value.__globals__, seen)
    elif isinstance(value, types.BaseTuple):
        yield from _describe((getattr(value, "instance_class", None), value.types), seen)
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
    elif isinstance(value, ModuleType) or (callable(value) and not isinstance(value, types.Type)):
        yield getattr(value, "__name__", None)  # A library's, or one of `_toolchain`'s sources'.
    else:
        yield repr(value)


def _is_helper(function: FunctionType) -> bool:
    """Whether a plain function is `jitable`, and not among the sources that `_toolchain` covers."""
    is_covered = function.__module__ in [f"{__package__}.{name}" for name in _EXTENSIONS]
    return function.__globals__.get("jitable") is not None and not is_covered


def _describe_code(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[Any]:
    yield from (code.co_code, code.co_names, code.co_varnames)
    for constant in code.co_consts:
        is_code = isinstance(constant, CodeType)
        yield from _describe_code(constant, scope, seen) if is_code else _describe(constant, seen)
    used = [scope[name] for name in code.co_names if name in scope]
    for module in [each for each in used if isinstance(each, ModuleType) and each is not np]:
        used += [vars(module)[name] for name in code.co_names if name in vars(module)]
    yield from _describe(tuple(used), seen)
