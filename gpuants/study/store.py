"""A sweep's finished runs on disk: one file a batch, named by its runs and written whole."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuants.study.files import write_atomically

FORMAT_VERSION = 1
Record = dict[str, Any]  # A run's `key`, its `parameters` and the `values` of its row.


class Store:
    def __init__(self, sweep_folder: Path) -> None:
        self.folder = sweep_folder / "batches"
        self.records: dict[str, Record] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        self._arrays = lru_cache(maxsize=4)(_read_arrays)

    def save(self, records: Sequence[Record], **arrays: Sequence[np.ndarray]) -> None:
        """Save a batch, with one array of each name for each record."""
        header = json.dumps({"format": FORMAT_VERSION, "records": records})
        content: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8)}
        for name, pieces in arrays.items():
            content[name] = np.concatenate(pieces)
            content[f"{name}_bounds"] = np.cumsum([0, *map(len, pieces)])
        packed = io.BytesIO()
        np.savez_compressed(packed, **content)
        name = hashlib.sha256("".join(record["key"] for record in records).encode()).hexdigest()
        write_atomically(self.folder / f"{name[:16]}.npz", packed.getvalue())

    def refresh(self) -> None:
        """Read the batches saved since the last call. A damaged one counts as not yet run."""
        known = {path for path, _ in self._places.values()}
        for path in sorted(set(self.folder.glob("*.npz")) - known):
            try:
                with path.open("rb") as stream, np.load(stream) as file:
                    header = json.loads(file["header"].tobytes())
                    if file.zip.testzip() is not None:
                        continue
            except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
                continue
            if header["format"] > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format {header['format']}, but this gpuants reads up to "
                    f"{FORMAT_VERSION}: upgrade it"
                )
            for position, record in enumerate(header["records"]):
                self.records[record["key"]] = record
                self._places[record["key"]] = path, position

    def array(self, key: str, name: str) -> np.ndarray:
        path, position = self._places[key]
        joined, bounds = self._arrays(path, name)
        return joined[bounds[position] : bounds[position + 1]].copy()


def _read_arrays(path: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as file:
        return file[name], file[f"{name}_bounds"]
