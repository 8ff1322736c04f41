"""Read a file of any supported format into a sheet of text cells."""

import csv
import io
import math
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from gpuants.data.cells.arff import read_arff
from gpuants.data.cells.delimited import detect_encoding, read_delimited
from gpuants.data.cells.sheet import CATEGORIES, DATES, ROW_LABELS, Sheet, as_mask, cell_text
from gpuants.data.cells.spill import is_worth_spilling, spill_columns
from gpuants.data.cells.vectors import spread_vectors, spread_width, vector_widths
from gpuants.data.limits import (
    LimitError,
    array_header,
    check_free_memory,
    check_table_size,
    read_file,
)

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MIN_BYTES_FOR_A_MESSAGE = 10_000_000
_TEXT_BYTES_PER_CELL = 16  # Of a number, with its offset.
_NOTHING = pa.scalar("", pa.large_string())


def is_workbook(path: Path) -> bool:
    """Say whether a file's ending is that of a format with sheets."""
    return ending_of(path) in _WORKBOOKS


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_sheet(
    path: Path, sheet: str | int | None, separator: str | None, encoding: str | None
) -> Sheet:
    """Read a file in the format that its ending names; delimited text if it names none."""
    if not path.is_file():
        raise ValueError("is a folder, not a file" if path.is_dir() else "no such file")
    suffix = ending_of(path)
    if sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError(f"data.sheet={sheet} needs a workbook, such as an .xlsx file")
    try:
        if (size := path.stat().st_size) > _MIN_BYTES_FOR_A_MESSAGE:
            tqdm.write(f"Reading {path.name} ({size / 1e6:,.0f} MB)...", sys.stderr)
        content = read_file(path, is_text=suffix not in (*_WORKBOOKS, *_PARQUET, ".npy"))
        if not content or content.isspace():
            raise ValueError("the file is empty")
        if suffix in _WORKBOOKS:
            from gpuants.data.cells.workbook import read_workbook

            return read_workbook(content, sheet)
        if suffix in _PARQUET:
            return _read_parquet(content)
        if suffix == ".npy":
            return _read_array(content)
        encoding = encoding or detect_encoding(content)
        if suffix == ".arff":
            return read_arff(content.decode(encoding))
        return read_delimited(content, encoding, separator)
    except UnicodeError as error:
        if suffix in _PARQUET:
            raise ValueError(f"cannot be read: {error}") from error
        raise ValueError(f"not {encoding} text ({error}); set data.encoding") from error
    except (OSError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"cannot be read: {error}") from error


def read_frame(frame: pd.DataFrame) -> Sheet:
    """Take a DataFrame's cells as its CSV file would have them. An index of its own comes first."""
    if not frame.shape[1]:
        raise ValueError("the table has no columns")
    index, is_numbered = frame.index, frame.index.dtype.kind in "iu"
    levels = [] if index.equals(pd.RangeIndex(len(frame))) and not index.name else index.names
    named = [
        ("" if name is None else name, index.get_level_values(level))
        for level, name in enumerate(levels)
        if name is None or name not in frame.columns
    ]
    declared = dict.fromkeys(range(len(named)), ROW_LABELS)
    names, columns, stored = [], [], []
    for position, (name, column) in enumerate([*named, *frame.items()]):
        names.append(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
        if isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        if column.dtype.kind in "iuf":
            stored.append(position)
            cells = pa.array(column, from_pandas=True)
        else:
            written = column.map(str) if column.dtype == object else column.astype(str)
            texts = np.where(column.isna(), "", written.to_numpy(object))
            cells = pa.array(texts, pa.large_string())
        if isinstance(column.dtype, pd.CategoricalDtype):
            declared.setdefault(position, CATEGORIES)
        columns.append(cells)
    numbers = index.to_numpy(np.int64) if is_numbered else np.arange(len(frame))
    return Sheet(
        _all_as_text(columns),
        numbers,
        names,
        ",",
        stored_as_numbers=frozenset(stored),
        declared=declared,
    )


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert a column of any type to text, with "" for null."""
    if _is_opaque(column.type):
        is_extension = isinstance(column.type, pa.BaseExtensionType)
        cells = column.to_pandas().tolist() if is_extension else column.to_pylist()
        is_null = as_mask(column.is_null())
        column = pa.array(map(cell_text, cells), pa.large_string())
        column = pc.if_else(is_null, None, column)
    text = column.cast(pa.large_string())
    text = text.fill_null(_NOTHING) if text.null_count else text
    if isinstance(text, pa.ChunkedArray):
        return text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    return text


def _all_as_text(columns: list[pa.Array] | list[pa.ChunkedArray]) -> list[pa.Array]:
    size = _TEXT_BYTES_PER_CELL * len(columns) * len(columns[0])
    collect = spill_columns if is_worth_spilling(size, len(columns)) else list
    return collect(map(as_text, columns))


def _read_parquet(content: bytes) -> Sheet:
    from pyarrow import parquet

    # Converting a period registers pandas' extension types, so that they read as "2024-01".
    pa.array(pd.array([], "period[D]"))
    file = parquet.ParquetFile(pa.BufferReader(content))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    check_table_size(
        max(file.metadata.num_rows, sum(group.num_rows for group in groups)),
        len(file.schema),
        sum(group.total_byte_size for group in groups),
    )
    # A long text that many rows share is stored once, so it is measured before it is repeated.
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    table = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=texts).read()
    table.validate(full=True)  # Arrow trusts a file's text to be UTF-8.
    check_free_memory("its text", sum(map(_repeated_bytes, table.columns)))
    table = table.cast(file.schema_arrow) if texts else table
    if widths := vector_widths(table):
        check_table_size(len(table), spread_width(table.num_columns, widths))
    return from_arrow(spread_vectors(table, widths))


def _repeated_bytes(column: pa.ChunkedArray) -> int:
    """Return the size of a dictionary's texts, once each row has its own."""
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    lengths = (pc.binary_length(each.dictionary).take(each.indices) for each in column.chunks)
    return sum(pc.sum(each, min_count=0).as_py() for each in lengths)


def _read_array(content: bytes) -> Sheet:
    try:
        shape, _ = array_header(io.BytesIO(content), len(content))
        check_table_size(math.prod(shape[:1]), math.prod(shape[1:]))
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except LimitError:
        raise
    except ValueError as error:
        raise ValueError(f"cannot be read as an array of numbers: {error}") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return from_arrow(pa.table({name: array[name].tolist() for name in array.dtype.names}))
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"the array must have rows and columns; its shape is {array.shape}")
    columns = array.reshape(len(array), -1).T
    if array.dtype.kind == "b":
        columns = columns.astype(np.int8)
    return from_arrow(pa.table(list(columns), [f"column_{i + 1}" for i in range(len(columns))]))


def from_arrow(table: pa.Table) -> Sheet:
    if not table.num_columns:
        raise ValueError("the table has no columns")
    texts = (pa.string(), pa.large_string())
    stored = [index for index, kind in enumerate(table.schema.types) if kind not in texts]
    return Sheet(
        _all_as_text(table.columns),
        np.arange(1, len(table) + 1),
        table.column_names,
        stored_as_numbers=frozenset(stored),
        declared=_declared_kinds(table.schema),
    )


def _declared_kinds(schema: pa.Schema) -> dict[int, str]:
    """Return, by position, the columns whose type or pandas metadata rules out a measurement."""
    try:
        pandas = schema.pandas_metadata or {}
        labels = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
        categorical = {
            column.get("field_name")
            for column in pandas.get("columns", [])
            if column.get("pandas_type") == "categorical"
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"its pandas metadata is damaged: {error}") from error
    kinds = {}
    for index, column in enumerate(schema):
        if column.name in labels:
            kinds[index] = ROW_LABELS
        elif column.name in categorical or pa.types.is_dictionary(column.type):
            kinds[index] = CATEGORIES
        elif _is_opaque(column.type) or b"ARROW:extension:name" in (column.metadata or {}):
            kinds[index] = "not stored as numbers"
        elif pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type):
            kinds[index] = DATES
    return kinds


def _is_opaque(kind: pa.DataType) -> bool:
    """Say whether a type holds bytes, lists, records or an extension such as a period."""
    if pa.types.is_primitive(kind):
        return False
    is_binary = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
    return is_binary or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
