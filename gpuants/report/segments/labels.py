"""labels.csv: the input's rows as they were typed, with a cluster beside each."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.categories import read_category
from gpuants.data.cells.files import as_text
from gpuants.data.cells.sheet import column_groups, end_to_end
from gpuants.data.cells.spill import release_memory
from gpuants.data.dataset import Column, Dataset, Source
from gpuants.study.files import FORMULA, SIGNED_NUMBER, write_atomically

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # Without it, Excel reads UTF-8 as the local code page.
_CELLS_AT_ONCE, _MIN_ROWS_AT_ONCE = 250_000, 100
_TRIAL_CELLS = 100


def source_of(dataset: Dataset) -> Source:
    """The file's cells, or the same made from a data set that has no file."""
    if isinstance(dataset.source, Source):
        return dataset.source
    frame = dataset.categories
    if frame is None:
        frame = pd.DataFrame(dataset.original, columns=dataset.features, copy=False)
    named = [(str(name), "feature", column.to_numpy()) for name, column in frame.items()]
    if dataset.truth is not None:
        named.append(("label", "label", np.asarray(dataset.truth)))
    columns, described = [], []
    for position, (name, role, values) in enumerate(named):
        is_text = values.dtype.kind not in "iufb"
        columns.append(as_text(pa.array(values.astype(str) if is_text else values)))
        is_coded = is_text or role == "label"
        if found := is_coded and read_category(name, columns[-1], ()):
            described.append(Column(name, position, role, found[1], found[0].levels))
        elif not is_text:
            described.append(Column(name, position, role, values.astype(float, copy=False)))
    rows = np.arange(len(dataset.X))
    return Source([name for name, *_ in named], columns, rows + 2, rows, described, ",", None)


def on_index(values: np.ndarray, source: Source, index: pd.Index | None) -> pd.Series:
    """Return a value for each of the table's rows; missing if it was not used, or is negative.

    A file's rows are counted from 0, as pandas would count those of its labels.csv.
    """
    spread = np.full(len(source.row_numbers), -1, values.dtype)
    spread[source.used_rows] = values
    series = pd.Series(spread, dtype="Int64" if values.dtype.kind == "i" else None)
    series = series.mask((spread < 0) | np.isinf(spread))
    return series if index is None else series.set_axis(index)


def about_labels(source: Source) -> str:
    heading = unused_name("cluster", source.headings)
    text = f"labels.csv has each row's cluster in the column {heading}."
    total = len(source.row_numbers)
    if unused := total - len(source.used_rows):
        text += f" It is empty in the {unused:,} of {total:,} rows that were not used."
    return text


def write_labels(
    path: Path,
    source: Source,
    labels: np.ndarray,
    names: Mapping[int, str],
    more: Mapping[str, pa.Array],
) -> None:
    """Add the cluster, its name and `more` columns. Rows that were not used get empty cells."""
    # Excel splits at semicolons wherever it saves with them, and there the comma is decimal.
    separator = ";" if source.separator == ";" else ","
    clusters, all_labels = np.array(sorted(names)), pa.array(labels)
    texts = {"cluster": clusters, "cluster_name": [names[cluster] for cluster in clusters]}
    cells_by_cluster = [_safe(as_text(pa.array(each)), separator) for each in texts.values()]
    places = np.full(len(source.row_numbers), -1)
    places[source.used_rows] = np.arange(len(labels))
    headings = list(source.headings)
    for heading in (*texts, *more):
        headings.append(unused_name(heading, headings))

    def lines_of(rows: slice) -> pa.Buffer:
        used = pa.array(places[rows], mask=places[rows] < 0)
        found = all_labels.take(used).fill_null(-1).to_numpy()
        codes = pa.array(clusters.searchsorted(found), mask=found < 0)
        added = [cells.take(codes) for cells in cells_by_cluster]
        for values in more.values():
            # In a file of decimal commas, Excel would take 1.234 for a thousand.
            added.append(
                pc.replace_substring(as_text(values.take(used)), ".", _decimal_mark(source))
            )
        own = _safe_columns([column[rows] for column in source.columns], separator)
        lines = _lines(own + list(map(as_text, added)), separator)
        release_memory()
        return lines

    header = separator.join(_safe(as_text(pa.array(headings)), separator).to_pylist())
    step = max(_MIN_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(headings))
    pieces = (lines_of(slice(start, start + step)) for start in range(0, len(places), step))
    write_atomically(path, chain([_BYTE_ORDER_MARK, f"{header}\r\n".encode()], pieces))


def unused_name(name: str, headings: list[str]) -> str:
    """Return the name, or NAME_2 and so on if a heading has it."""
    taken = {heading.strip().casefold() for heading in headings}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _decimal_mark(source: Source) -> str:
    return "," if source.separator == ";" and "." not in source.decimals else "."


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Arrow's own writer quotes every text cell, and pandas' is several times slower."""
    lines = _join(*columns[:-1], _join(columns[-1], "\r\n"), between=separator)
    _, offsets, characters = lines.buffers()
    return characters[: int(np.frombuffer(offsets, np.int64)[len(lines)])]


def _safe_columns(columns: list[pa.Array], separator: str) -> list[pa.Array]:
    safe, height = [], len(columns[0])
    for group in column_groups(columns):
        cells = _safe(end_to_end(group), separator)
        safe += [cells.slice(place * height, height) for place in range(len(group))]
    return safe


def _safe(cells: pa.Array, separator: str) -> pa.Array:
    if _are_numbers(cells):
        return cells
    harmless = pc.match_substring_regex(cells, SIGNED_NUMBER)
    formulas = pc.and_not(pc.match_substring_regex(cells, FORMULA), harmless)
    cells = pc.if_else(formulas, _join("'", cells), cells)
    quoted = _join('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, rf'[";\r\n{separator}]'), quoted, cells)


def _are_numbers(cells: pa.Array) -> bool:
    try:
        cells[:_TRIAL_CELLS].cast(pa.float64())  # Arrow goes on after a bad cell, and slowly.
        return pc.all(pc.is_finite(cells.cast(pa.float64()))).as_py()
    except pa.ArrowInvalid:
        return False


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = (
        pa.scalar(part, pa.large_string()) if isinstance(part, str) else part
        for part in (*parts, between)
    )
    return pc.binary_join_element_wise(*texts)
