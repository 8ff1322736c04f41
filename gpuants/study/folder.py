"""An output folder: one command uses it at a time, and replaces only what an earlier one wrote.

Writers fill a staging folder, whose files then move into place together. A manifest holds the
digest of each, so a file that the user has made or edited is never taken for ours.
"""

import hashlib
import itertools
import json
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from gpuants.study.files import write_atomically
from gpuants.study.old_folders import old_results

Kind = Literal["run", "sweep", "assignment"]  # An assignment is the output of `model=`.
Reword = Callable[[str], str]  # `OutputFolder.reword`, or `str` where no name can change.

RECORDS = ".gpuants"
_FORMAT_VERSION = 1
_FILE_NAME = re.compile(r"\b[a-z]+\.(csv|geojson|html|json|npy|parquet)\b")


class OutputFolder:
    """A locked folder, as `open_folder` gives it."""

    def __init__(self, path: Path, kind: Kind) -> None:
        self.path = path
        self.staging = path / RECORDS / "staging"
        """Where writers put their files, under the names and subfolders that they should get."""
        self.inputs: list[Path] = []
        """Files that this command reads. They stay, even if an earlier run wrote them."""
        self.notes: list[str] = []
        """A line for each file that had to take another name."""
        self._kind = kind
        self._manifest = path / RECORDS / "manifest.json"
        self._replaced = path / RECORDS / "replaced"
        earlier_kind, self._digests = self._read_manifest()
        _check_kinds(path, earlier_kind, kind)
        for leftover in (self.staging, self._replaced):  # From a command that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        self.staging.mkdir(parents=True)

    @property
    def has_results(self) -> bool:
        return any((self.path / name).exists() for name in self._digests)

    @property
    def is_empty(self) -> bool:
        return all(path.name == RECORDS for path in self.path.iterdir())

    def reword(self, text: str) -> str:
        """Put into one of our own sentences the names that `publish` will give the files."""

        def is_free(name: Path) -> bool:
            if self._is_table(name):
                files = self._files_in(name)
                return files == set(self._replaceable(files))
            is_ours = str(name) in self._digests and self._is_replaceable(str(name))
            return is_ours or not (self.path / name).is_file()

        return _FILE_NAME.sub(lambda own: str(next(filter(is_free, _numbered(Path(own[0]))))), text)

    def publish(self, keep_earlier: bool = False) -> None:
        """Replace all the earlier files by the staged ones. If that fails, the earlier stay."""
        kept = self._digests if keep_earlier else {}
        earlier = self._replaceable(name for name in self._digests if name not in kept)
        staged = [path for path in sorted(self.staging.rglob("*")) if path.is_file()]
        names = self._choose_names(staged, set(earlier))
        digests = {names[path]: [_digest(path)] for path in staged}
        # Listing both sets first keeps every file recognised if the process dies among the moves.
        both = {name: self._digests.get(name, []) + digests[name] for name in digests}
        self._write_manifest(self._digests | both)
        _move_all(
            [(self.path / name, self._replaced / name) for name in earlier]
            + [(path, self.path / names[path]) for path in staged]
        )
        self._write_manifest(kept | digests)
        shutil.rmtree(self._replaced, ignore_errors=True)
        for name in earlier:
            _remove_if_empty(self.path / parent for parent in Path(name).parents[:-1])

    def publish_and_warn(self, keep_earlier: bool = False) -> None:
        """Publish, and warn of each file that had to take another name."""
        self.publish(keep_earlier)
        for note in self.notes:
            warnings.warn(note, stacklevel=3)

    def _choose_names(self, staged: list[Path], freed: set[str]) -> dict[Path, str]:
        """Each staged file's own name, or NAME_2 and so on where the user's file has that."""

        def is_free(name: Path) -> bool:
            return name.as_posix() in freed or not os.path.lexists(self.path / name)

        @cache
        def can_enter(name: Path) -> bool:
            if self._is_table(name):
                return self._files_in(name) <= freed
            return is_free(name) or (self.path / name).is_dir()

        names = {}
        for path in staged:
            wanted = path.relative_to(self.staging)
            name = Path()
            for part in wanted.parts[:-1]:
                name = next(filter(can_enter, _numbered(name / part)))
            own = name / wanted.name
            name = next(
                each
                for each in _numbered(own)
                if is_free(each) and (each == own or not (self.staging / each).exists())
            )
            names[path] = name.as_posix()
            if wanted.parent.suffix == ".parquet":
                wanted, name = wanted.parent, name.parent
            note = f"Your own {wanted} is kept, so the new one is {name}."
            if name != wanted and note not in self.notes:
                self.notes.append(note)
        return names

    def _is_table(self, name: Path) -> bool:
        """A folder of Parquet files is read as one table, so two runs' files must never mix."""
        return name.suffix == ".parquet" and (self.path / name).is_dir()

    def _files_in(self, folder: Path) -> set[str]:
        return {(folder / path.name).as_posix() for path in (self.path / folder).iterdir()}

    def _replaceable(self, names: Iterable[str]) -> list[str]:
        """Those that are ours. The files of a table go together or not at all."""
        ours = [name for name in names if name in self._digests and self._is_replaceable(name)]
        kept = {
            table
            for table in filter(self._is_table, {Path(name).parent for name in ours})
            if self._is_input(self.path / table) or not self._files_in(table).issubset(ours)
        }
        return [name for name in ours if Path(name).parent not in kept]

    def _is_input(self, path: Path) -> bool:
        return any(each.exists() and path.samefile(each) for each in self.inputs)

    def _is_replaceable(self, name: str) -> bool:
        path = self.path / name
        if path.is_symlink() or not path.is_file() or ".." in Path(name).parts:
            return False
        return not self._is_input(path) and _digest(path) in self._digests[name]

    def _read_manifest(self) -> tuple[str | None, dict[str, list[str]]]:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            return manifest["kind"], dict(manifest["files"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            kind, names = old_results(self.path)
            return kind, {name: [_digest(self.path / name)] for name in names}

    def _write_manifest(self, digests: dict[str, list[str]]) -> None:
        manifest = {"format": _FORMAT_VERSION, "kind": self._kind, "files": digests}
        write_atomically(self._manifest, json.dumps(manifest, indent=1).encode())
        self._digests = digests


@contextmanager
def open_folder(path: Path, kind: Kind, must_be_new: bool = False) -> Iterator[OutputFolder]:
    """Create and lock the folder. If nothing is published in it, it leaves no trace.

    With `must_be_new`, an existing folder is passed over for PATH-2, PATH-3 and so on.
    """
    existing = next(each for each in (path, *path.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ValueError(f"cannot write the results to {path}: {existing} is no writable folder")
    path = _create(path, must_be_new)
    created = [each for each in (path, *path.parents) if existing in each.parents]
    records = path / RECORDS
    records.mkdir(exist_ok=True)
    # The system holds this lock for the process, so a killed one leaves none behind.
    lock = FileLock(records / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(
            f"another gpuants command is using {path}: wait for it, or choose another folder"
        ) from None
    try:
        yield OutputFolder(path, kind)
    finally:
        shutil.rmtree(records / "staging", ignore_errors=True)
        is_unused = not (records / "manifest.json").exists()
        if is_unused:
            with suppress(OSError):  # Windows refuses, and removes it on release.
                (records / "lock").unlink()
        lock.release()
        if is_unused:
            _remove_if_empty([records, *created])


def _create(path: Path, must_be_new: bool) -> Path:
    candidate, numbers = path, itertools.count(2)
    while True:
        try:
            candidate.mkdir(parents=True, exist_ok=not must_be_new)
            return candidate
        except FileExistsError:
            candidate = path.with_name(f"{path.name}-{next(numbers)}")


def _check_kinds(path: Path, earlier: str | None, wanted: Kind) -> None:
    if earlier == "sweep" and wanted != "sweep":
        problem = "a sweep, which a run would replace: choose another folder, or add -m to resume"
    elif earlier in ("run", "assignment") and wanted == "sweep":
        problem = "a run, which this sweep would replace: choose another folder"
    elif earlier == "run" and wanted == "assignment":
        problem = "a fit, whose labels model= would replace: choose another hydra.run.dir"
    else:
        return
    raise ValueError(f"{path} holds the results of {problem}")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move or none. Windows, for one, refuses to move a file that Excel has open."""
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2))


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
