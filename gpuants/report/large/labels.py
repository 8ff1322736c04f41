"""The labels of a large file, written a piece at a time and in the file's own format."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from gpuants.data.cells.files import as_text
from gpuants.data.dataset import Source
from gpuants.data.large.pieces import Piece
from gpuants.data.model import Nearest
from gpuants.report.assignment import distance_columns
from gpuants.report.segments.labels import unused_name, write_labels
from gpuants.study.large.passes import LargeTable, Stored


class _Task(NamedTuple):
    piece: Piece
    stored: list[Stored]
    path: Path


class _Added(NamedTuple):
    """What is written beside each row."""

    names: dict[int, str]
    usual_distance: float | None

    def distances(self, stored: Stored | None) -> dict[str, pa.Array]:
        """The columns that a saved model adds, for a part's used rows or for no rows."""
        if self.usual_distance is None:
            return {}
        if stored and stored.n_used:
            return distance_columns(
                Nearest(*map(stored.load, Nearest._fields)), self.usual_distance
            )
        clusters, distances = np.empty(0, int), np.empty(0)
        nothing = Nearest(clusters, distances, clusters, distances)
        return distance_columns(nothing, self.usual_distance)


def write_all_labels(
    table: LargeTable, folder: Path, names: Mapping[int, str], usual_distance: float | None = None
) -> str:
    """Write labels.csv, labels.parquet or labels.npy, and return a line about it.

    With a `usual_distance`, by which they are rounded, a table also gets the stored distances.
    """
    added = _Added(dict(names), usual_distance)
    source, path = table.sample.source, folder / f"labels.{table.file.format}"
    assert isinstance(source, Source)
    text = f"{path.name} has each row's cluster"
    if table.file.format == "npy":
        _write_array(table, path)
    else:
        text += f" in the column {unused_name('cluster', source.headings)}"
        text += "" if usual_distance is None else ", and its distance and runner-up"
        if table.file.format == "parquet":
            path.mkdir()
            tasks = _tasks(table, path, ".parquet")
            list(table.map("Writing", partial(_write_parquet, added), tasks))
        else:
            _write_text(table, source, path, added)
    if unused := table.n_rows - table.n_used:
        text += f". It is {'-1' if table.file.format == 'npy' else 'empty'} in the {unused:,} of "
        text += f"{table.n_rows:,} rows that were not used"
    return f"{text}."


def _tasks(table: LargeTable, folder: Path, ending: str) -> list[_Task]:
    return [
        _Task(table.file.pieces[piece], list(stored), folder / f"part-{piece:07}{ending}")
        for piece, stored in groupby(table.stored, lambda each: each.piece)
    ]


def _write_array(table: LargeTable, path: Path) -> None:
    header = {"descr": np.dtype(np.int32).str, "fortran_order": False, "shape": (table.n_rows,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for stored in table.stored:
            file.write(stored.labels().data)


def _write_parquet(added: _Added, task: _Task) -> None:
    names = added.names
    texts = pa.array([names.get(cluster) for cluster in range(max(names) + 1)], pa.string())

    def with_clusters(cells: pa.Table, stored: Stored) -> pa.Table:
        labels = stored.labels()
        clusters = pa.array(labels, mask=labels < 0)
        places = pa.array(np.cumsum(labels >= 0) - 1, mask=labels < 0)
        columns = {"cluster": clusters, "cluster_name": texts.take(clusters)}
        columns |= {name: each.take(places) for name, each in added.distances(stored).items()}
        for heading, column in columns.items():
            cells = cells.append_column(unused_name(heading, cells.column_names), column)
        return cells

    pairs = zip(task.piece.parts(), task.stored, strict=True)
    parts = (with_clusters(part.cells, stored) for part, stored in pairs)
    first = next(parts)
    # Trying a dictionary on measurements takes most of the time, and seldom pays.
    coded = [each.name for each in first.schema if not pa.types.is_floating(each.type)]
    with parquet.ParquetWriter(task.path, first.schema, use_dictionary=coded) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)


def _write_text(table: LargeTable, sample: Source, path: Path, added: _Added) -> None:
    """Each piece becomes a labels.csv of its own, and those are joined under one header."""
    no_rows, no_cells = np.empty(0, int), [as_text(pa.nulls(0))] * len(sample.headings)
    blank = replace(sample, columns=no_cells, row_numbers=no_rows, used_rows=no_rows, described=[])
    write_labels(path, blank, no_rows, added.names, added.distances(None))
    header_length, tasks = path.stat().st_size, _tasks(table, table.scratch, ".csv")
    with path.open("ab") as whole:
        for written in table.map("Writing", partial(_write_lines, blank, added), tasks):
            with written.open("rb") as lines:
                lines.seek(header_length)
                shutil.copyfileobj(lines, whole)
            written.unlink()


def _write_lines(blank: Source, added: _Added, task: _Task) -> Path:
    [part], [stored] = task.piece.parts(), task.stored
    labels, columns = stored.labels(), list(map(as_text, part.cells.columns))
    used = np.flatnonzero(labels >= 0)
    source = replace(blank, columns=columns, row_numbers=part.row_numbers, used_rows=used)
    write_labels(task.path, source, labels[used], added.names, added.distances(stored))
    return task.path
