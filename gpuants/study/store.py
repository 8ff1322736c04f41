"""A sweep's finished runs on disk: one file a batch, named by its runs and written whole."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuants.data.limits import check_array_headers
from gpuants.study.files import write_atomically

FORMAT_VERSION = 1
# A run's `key`, its `parameters`, the `values` of its row, and the digest of the user's `source`.
Record = dict[str, Any]

_BATCH_FILES = "[0-9a-f]" * 16 + ".npz"
_ARRAYS = ("labels", "history")


class Store:
    def __init__(self, sweep_folder: Path) -> None:
        self.folder = sweep_folder / "batches"
        self.records: dict[str, Record] = {}
        self.outdated: set[str] = set()
        """The keys of runs that were stored by another version of the user's code."""
        self.damaged: list[Path] = []
        self._seen: set[Path] = set()
        self._versions: dict[str, list[tuple[Record, Path, int]]] = defaultdict(list)
        self._places: dict[str, tuple[Path, int]] = {}
        self._arrays = lru_cache(maxsize=8)(_read_arrays)

    def save(self, records: Sequence[Record], **arrays: Sequence[np.ndarray]) -> None:
        """Save a batch, with one array of each name for each record."""
        header = json.dumps({"format": FORMAT_VERSION, "records": records})
        content: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8)}
        for name, pieces in arrays.items():
            content[name] = np.concatenate(pieces)
            content[f"{name}_bounds"] = np.cumsum([0, *map(len, pieces)])
        packed = io.BytesIO()
        np.savez_compressed(packed, **content)
        identity = "".join(record["key"] + record["source"] for record in records)
        name = hashlib.sha256(identity.encode()).hexdigest()
        write_atomically(self.folder / f"{name[:16]}.npz", packed.getvalue())

    def refresh(self, sources: Mapping[str, str] | None = None) -> None:
        """Read the batches saved since the last call.

        A run counts as not yet done if its batch is damaged, or if `sources` has another digest
        for its key. A run that was stored without a digest is kept.
        """
        sources = sources or {}
        keys = set(sources)
        for path in sorted(set(self.folder.glob(_BATCH_FILES)) - self._seen):
            self._seen.add(path)
            records = _read_records(path)
            if records is None:
                self.damaged.append(path)
            for position, record in enumerate(records or []):
                self._versions[record["key"]].append((record, path, position))
                keys.add(record["key"])
        for key in sorted(keys & self._versions.keys()):
            self.records.pop(key, None)
            for record, path, position in self._versions[key]:
                if key not in sources or record.get("source") in (None, sources[key]):
                    self.records[key], self._places[key] = record, (path, position)
            if key not in self.records:
                self.outdated.add(key)

    def set_damaged_aside(self) -> list[Path]:
        """Rename the damaged batches so that they are not met again, and return their new paths."""
        moved = [path.replace(path.with_suffix(".damaged")) for path in self.damaged]
        self._seen -= set(self.damaged)
        self.damaged = []
        return moved

    def array(self, key: str, name: str) -> np.ndarray:
        path, position = self._places[key]
        if (stored := self._arrays(path, name)) is None:  # Batches of 0.2.0 have no trace.
            return np.empty(0)
        joined, bounds = stored
        return joined[bounds[position] : bounds[position + 1]].copy()


def _read_records(path: Path) -> list[Record] | None:
    """None if the file is damaged."""
    content = path.read_bytes()  # An error here, such as a lost mount, is no sign of damage.
    try:
        check_array_headers(content)
        with np.load(io.BytesIO(content)) as file:
            header = json.loads(file["header"].tobytes())
            if header["format"] <= FORMAT_VERSION:
                # Reading an array checks its checksum.
                names = [*_ARRAYS, "trace"] if "trace" in file else _ARRAYS
                is_whole = all(file[f"{name}_bounds"][-1] == len(file[name]) for name in names)
                return header["records"] if is_whole else None
    except MemoryError:
        raise
    except Exception:  # zipfile and NumPy raise a dozen kinds, by which byte is wrong.
        return None
    raise ValueError(
        f"{path} has format {header['format']}, but this gpuants reads up to "
        f"{FORMAT_VERSION}: upgrade it"
    )


def _read_arrays(path: Path, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    with np.load(path) as file:
        return (file[name], file[f"{name}_bounds"]) if name in file else None
