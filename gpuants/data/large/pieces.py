"""Cut a large file into pieces that any process can read by itself, in parts of a bounded size."""

import codecs
import csv
import io
import math
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.dataset
from pyarrow import parquet

from gpuants.data.cells.delimited import SEPARATORS, detect_encoding, read_delimited, separator_mark
from gpuants.data.cells.files import as_text, ending_of, from_arrow, is_workbook
from gpuants.data.cells.layout import find_body
from gpuants.data.cells.sheet import HEAD_ROWS, Sheet
from gpuants.data.cells.vectors import is_number_list, spread_vectors, spread_width, vector_widths
from gpuants.data.limits import array_header, file_blocks, unpacked_size
from gpuants.data.reader import ReadOptions

PART_CELLS, PART_BYTES = 2**21, 2**24
# What reading a table whole takes, for each byte of text and for each cell of a typed file.
_MEMORY_PER_BYTE, _MEMORY_PER_CELL = 8, 50
_BUFFER_BYTES = 2**16  # For each column of a Parquet file.
_PARQUET = (".parquet", ".pq")
_NEVER_CUT = (".arff", ".npz", ".tsp", ".atsp")


class Part(NamedTuple):
    cells: pa.Table  # As stored. Those of a text file are text.
    row_numbers: np.ndarray
    # Only at the edges of a text file can a row be its units, a footnote or a closing total.
    starts_table: bool = False
    ends_table: bool = False

    def where(self, is_kept: np.ndarray) -> Self:
        return self.take(np.flatnonzero(is_kept))

    def take(self, places: np.ndarray) -> Self:
        return type(self)(self.cells.take(places), self.row_numbers[places])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        numbers = np.concatenate([part.row_numbers for part in parts])
        return cls(pa.concat_tables(part.cells for part in parts), numbers)


class Piece(ABC):
    first_row: int

    @abstractmethod
    def parts(self) -> Iterator[Part]: ...


@dataclass(frozen=True)
class LargeFile:
    format: str  # "csv", "parquet" or "npy".
    pieces: list[Piece]
    shape: tuple[int, int]  # A text file's rows include its empty lines.
    separator: str = ""
    notes: list[str] = field(default_factory=list)


def sheet_of(part: Part, separator: str) -> Sheet:
    """The part's cells as text."""
    sheet = from_arrow(part.cells)
    stored = frozenset() if separator else sheet.stored_as_numbers
    return replace(
        sheet, row_numbers=part.row_numbers, separator=separator, stored_as_numbers=stored
    )


def can_be_cut(path: Path) -> bool:
    is_packed = path.suffix.lower() == ".gz" and ending_of(path) in (*_PARQUET, ".npy")
    return path.is_dir() or not (is_workbook(path) or ending_of(path) in _NEVER_CUT or is_packed)


def bytes_to_read_whole(path: Path) -> int:
    """An estimate for a file that can be cut. It is 0 if the file cannot be opened."""
    try:
        if ending_of(path) in _PARQUET:
            table = pa.dataset.dataset(path)
            width = spread_width(
                len(table.schema), _vector_widths(table.get_fragments(), table.schema)
            )
            return _MEMORY_PER_CELL * table.count_rows() * width
        if ending_of(path) == ".npy":
            with path.open("rb") as file:
                return _MEMORY_PER_CELL * math.prod(array_header(file, path.stat().st_size)[0])
        return _MEMORY_PER_BYTE * unpacked_size(path)
    except (OSError, ValueError, EOFError, zlib.error, pa.ArrowException):
        return 0  # The ordinary reader names the cause.


def cut_file(path: Path, options: ReadOptions, scratch: Path) -> LargeFile:
    """Find the pieces. Gzipped text is first unpacked into the folder `scratch`."""
    if options.sheet is not None:
        raise ValueError(f"data.sheet={options.sheet} needs a workbook, such as an .xlsx file")
    if not path.exists():
        raise ValueError("no such file")
    with reading():
        if path.is_dir() or ending_of(path) in _PARQUET:
            found = _cut_parquet(path)
        elif ending_of(path) == ".npy":
            found = _cut_array(path)
        else:
            found = _cut_text(_unpacked(path, scratch), options)
    if not found.pieces:
        raise ValueError("the table has no rows")
    return found


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"not text in one encoding ({error}); set data.encoding") from error
    except (EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"cannot be read: {error}") from error


@dataclass(frozen=True)
class _RowGroup(Piece):
    fragment: pa.dataset.ParquetFileFragment
    schema: pa.Schema
    first_row: int
    height: int
    widths: dict[int, int]  # By position, of the columns that hold vectors.

    def parts(self) -> Iterator[Part]:
        """The fragment's own batches would hold the whole group, which can be the whole file."""
        first, fragment = self.first_row, self.fragment
        keys = pa.dataset.get_partition_keys(fragment.partition_expression)
        reading = {"metadata": fragment.metadata, "buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        with parquet.ParquetFile(fragment.path, **reading) as file:
            for batch in file.iter_batches(self.height, [fragment.row_groups[0].id]):
                columns = [_column(batch, each, keys.get(each.name)) for each in self.schema]
                cells = spread_vectors(pa.table(columns, schema=self.schema), self.widths)
                yield Part(cells, first + np.arange(len(batch)))
                first += len(batch)


def _column(batch: pa.RecordBatch, wanted: pa.Field, key: object) -> pa.Array:
    """A column that the file lacks has its folder's key in each row, or null."""
    if wanted.name in batch.schema.names:
        return batch[wanted.name].cast(wanted.type)
    return pa.repeat(pa.scalar(key, wanted.type), len(batch))


def _cut_parquet(path: Path) -> LargeFile:
    """A folder's files are taken in the order of their names, and KEY=VALUE gives a column."""
    table = pa.dataset.dataset(path, format="parquet", partitioning="hive")
    files = sorted(table.get_fragments(), key=lambda file: file.path)
    schemas = [table.schema, *(file.physical_schema for file in files)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    pieces: list[Piece] = []
    widths = _vector_widths(files, schema)
    n_columns = spread_width(len(schema), widths)
    n_rows, height = 0, math.ceil(PART_CELLS / max(1, n_columns))
    for group in (group for file in files for group in file.split_by_row_group()):
        if count := group.row_groups[0].num_rows:
            pieces.append(_RowGroup(group, schema, n_rows + 1, height, widths))
            n_rows += count
    return LargeFile("parquet", pieces, (n_rows, n_columns))


def _vector_widths(
    files: Iterable[pa.dataset.ParquetFileFragment], schema: pa.Schema
) -> dict[int, int]:
    """The first rows decide which columns hold vectors."""
    for fragment in files if any(map(is_number_list, schema.types)) else ():
        with parquet.ParquetFile(
            fragment.path, buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as file:
            for batch in file.iter_batches(HEAD_ROWS):
                columns = [_column(batch, each, None) for each in schema]
                return vector_widths(pa.table(columns, schema.names))
    return {}


@dataclass(frozen=True)
class _Slice(Piece):
    path: Path
    first_row: int
    height: int

    def parts(self) -> Iterator[Part]:
        rows = np.load(self.path, mmap_mode="r")[self.first_row - 1 :][: self.height]
        dtype = np.int8 if rows.dtype.kind == "b" else rows.dtype.newbyteorder("=")
        columns = np.array(rows.reshape(len(rows), -1).T, dtype, order="C")
        names = [f"column_{number}" for number in range(1, len(columns) + 1)]
        yield Part(pa.table(list(columns), names), self.first_row + np.arange(len(rows)))


def _cut_array(path: Path) -> LargeFile:
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biuf":
        raise ValueError(f"it needs rows of numbers, but holds {array.dtype} of {array.shape}")
    width = array.size // len(array)
    height = math.ceil(PART_CELLS / width)
    pieces: list[Piece] = [_Slice(path, row + 1, height) for row in range(0, len(array), height)]
    return LargeFile("npy", pieces, (len(array), width))


class _Layout(NamedTuple):
    """How the start of a text file is written. Each piece is read with that start before it."""

    start: bytes
    n_start_rows: int
    header: int
    headings: list[str]
    encoding: str
    separator: str | None


@dataclass(frozen=True)
class _Lines(Piece):
    path: Path
    span: range
    first_row: int
    layout: _Layout
    is_first: bool
    is_last: bool

    def parts(self) -> Iterator[Part]:
        layout, shift = self.layout, self.first_row - 1 - self.layout.n_start_rows
        with self.path.open("rb") as file:
            file.seek(self.span.start)
            content = layout.start + file.read(len(self.span))
        try:
            sheet = read_delimited(content, layout.encoding, layout.separator)
        except UnicodeError:
            raise
        except ValueError as error:
            raise ValueError(f"{error} (add {shift} to that row's number)") from error
        counts = {number + shift: count for number, count in sheet.field_counts.items()}
        sheet = replace(sheet, row_numbers=sheet.row_numbers + shift, field_counts=counts)
        body = find_body(sheet, layout.header and layout.header + shift)
        if body.headings != layout.headings:
            raise ValueError(
                f"the rows from {self.first_row} on fill {len(body.headings)} columns, but the "
                f"first rows fill {len(layout.headings)}; give every column a name"
            )
        # A body has no empty rows at its edges, but here those lie inside the table.
        numbers = sheet.row_numbers[sheet.row_numbers >= self.first_row]
        numbers = numbers[numbers <= body.row_numbers[-1]] if self.is_last else numbers
        cells = pa.table(body.columns, body.headings)
        if len(numbers) > len(cells):
            places = body.row_numbers.searchsorted(numbers)
            cells = cells.take(pa.array(places, mask=~np.isin(numbers, body.row_numbers)))
            cells = pa.table(list(map(as_text, cells.columns)), body.headings)
        yield Part(cells, numbers, self.is_first, self.is_last)


def _unpacked(path: Path, scratch: Path) -> Path:
    if path.suffix.lower() != ".gz":
        return path
    with (scratch / path.stem).open("wb") as plain:
        plain.writelines(file_blocks(path))
    return scratch / path.stem


def _cut_text(path: Path, options: ReadOptions) -> LargeFile:
    with path.open(encoding="latin-1") as text:  # The marks are ASCII, so any encoding shows them.
        head = list(islice(io.StringIO(text.read(PART_BYTES)), HEAD_ROWS))
    mark = separator_mark(head, options.separator)
    separator = next(name for name in SEPARATORS if SEPARATORS[name] == mark)
    stretches, first, telling = [], b"", b""
    for start, content, n_rows in _whole_rows(path, mark):
        first, telling = first or content, telling or (b"" if content.isascii() else content)
        has_cells = bool(content.strip(f'{mark} "\t\r\n'.encode()))
        stretches.append((range(start, start + len(content)), n_rows, has_cells))
    if not first.strip():
        raise ValueError("the file is empty")
    encoding = options.encoding or detect_encoding(telling or first)
    if codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        raise ValueError(f"{encoding} text cannot be read in blocks; save it as UTF-8")
    sheet = read_delimited(first, encoding, separator)
    body = find_body(sheet, options.header)
    n_start_rows = int(body.row_numbers[0]) - 1
    has_header = not any(note.startswith("No header") for note in body.notes)
    header = int(sheet.row_numbers[sheet.row_numbers <= n_start_rows][-1]) if has_header else 0
    start = int(_row_ends(first, mark)[n_start_rows - 1]) if n_start_rows else 0
    layout = _Layout(first[:start], n_start_rows, header, body.headings, encoding, separator)
    if not header:
        layout = layout._replace(start=b"", n_start_rows=0)
    # A stretch without cells goes with the next one. So does the last but one, which leaves the
    # file's closing rows in one piece, with enough rows above them to tell what they are.
    stops = [span.stop for span, _, has_cells in stretches if has_cells]
    last, ends = stops[-1], {*stops[:-2], stops[-1]}
    pieces: list[Piece] = []
    total, first_row = 0, n_start_rows + 1
    for span, n_rows, _ in stretches:
        total += n_rows
        if span.stop in ends:
            edges = {"is_first": not pieces, "is_last": span.stop == last}
            pieces.append(_Lines(path, range(start, span.stop), first_row, layout, **edges))
            start, first_row = span.stop, total + 1
    shape = max(1, total - n_start_rows), len(body.headings)
    return LargeFile("csv", pieces, shape, sheet.separator, sheet.notes + body.notes)


def _whole_rows(path: Path, mark: str) -> Iterator[tuple[int, bytes, int]]:
    """Yield stretches that end with a row: where each starts, its bytes, and its rows."""
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while content := file.read(PART_BYTES):
            ends = _row_ends(content, mark)
            if start + len(content) < size:
                if not len(ends):
                    raise ValueError(
                        f"no row ends within {PART_BYTES:,} bytes from byte {start:,} on; "
                        "look there for a stray quote"
                    )
                content = content[: ends[-1]]
            yield start, content, len(ends)
            start = file.seek(start + len(content))


def _row_ends(content: bytes, mark: str) -> np.ndarray:
    """The offset after each line break that is outside a quoted cell."""
    codes = np.frombuffer(content, np.uint8)
    breaks, quotes, returns = (np.flatnonzero(codes == ord(each)) for each in '\n"\r')
    returns = returns[returns + 1 < len(codes)]  # A line feed may follow in the next stretch.
    if len(alone := returns[codes[returns + 1] != ord("\n")]):
        breaks = np.union1d(breaks, alone)
    # Only a quote at the start of a cell opens one: that of 5" pipe does not. It is quick to see
    # that they all come in such pairs, as they usually do.
    before = codes[quotes[::2][quotes[::2] > 0] - 1]
    if not np.isin(before, list(f'\r\n"{mark}'.encode())).all():
        start = rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n%b]) *" % mark.encode()
        cells = re.finditer(start + rb'("(?:[^"]++|"")*+"?)', content)
        quotes = np.array([edge for cell in cells for edge in cell.span(1)], int)
    return breaks[quotes.searchsorted(breaks, "right") % 2 == 0] + 1
