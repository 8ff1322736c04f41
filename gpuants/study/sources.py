"""Digests of the user's own code, by which a resumed sweep notices that it has changed."""

import ast
import hashlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path

from gpuants.engine.core.parameters import is_function
from gpuants.study.job import Job, locate


def code_names(job: Job, measures: Iterable[str]) -> tuple[str, ...]:
    """The dotted names of a job's estimator, its measures and any rules among its parameters."""
    rules = (
        value for value in job.parameters.values() if isinstance(value, str) and is_function(value)
    )
    return job.method["estimator"], *measures, *rules


def source_digest(dotted_names: Iterable[str]) -> str:
    """A digest of the modules that define these, and of the user's modules that those import.

    It is empty if all are part of gpuants, whose version each row records instead.
    """
    waiting: list[str] = []
    for name in dotted_names:
        with suppress(ValueError):  # A parameter's text may only look like a name.
            defining = getattr(locate(name), "__module__", None)
            waiting += filter(None, [defining, re.split("[.:]", name)[0], name.rpartition(".")[0]])
    named = set(waiting)
    sources: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        if name in sources or name.partition(".")[0] == "gpuants":
            continue
        spec = _find(name)
        if spec is None or not str(spec.origin).endswith(".py"):
            continue
        path = Path(str(spec.origin))
        if name in named or not _is_installed(path):
            sources[name] = importlib.util.decode_source(path.read_bytes())
            if not _is_installed(path):
                with suppress(SyntaxError, ImportError):  # The run will name it, if it matters.
                    waiting += _imports(sources[name], spec.parent)
    if not sources:
        return ""
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


def _find(name: str) -> ModuleSpec | None:
    """Looking inside a library would import it, so only its top is found."""
    top = name.partition(".")[0]
    with suppress(ImportError, ValueError, AttributeError):
        spec = importlib.util.find_spec(top)
        is_users = spec and not (spec.origin and _is_installed(Path(spec.origin)))
        return importlib.util.find_spec(name) if is_users or name in sys.modules else None
    return None


def _is_installed(path: Path) -> bool:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(path.is_relative_to(folder) for folder in libraries)


def _imports(source: str, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
