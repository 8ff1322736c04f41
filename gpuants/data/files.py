"""A file of any supported format as a sheet of text cells. Nothing is interpreted yet."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from tqdm import tqdm

from gpuants.data.numbers import as_mask, for_each_column, looks_numeric

HEAD_ROWS = 200
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_BYTES_WORTH_A_MESSAGE = 10_000_000
_ROWS_OF_A_TABLE = 10
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""")


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: list[pa.Array]
    """The cells as typed; an empty cell is ""."""
    row_numbers: np.ndarray
    """As a spreadsheet would show them."""
    names: list[str] | None = None
    """Column names, where the format stores them apart from the rows."""
    separator: str = ""
    field_counts: dict[int, int] = field(default_factory=dict)
    """By row number: how many fields the first rows of a text file have."""
    stored_as_numbers: frozenset[int] = frozenset()
    """Columns whose text we made from stored numbers, so that their decimal mark is known."""
    notes: list[str] = field(default_factory=list)


def read_sheet(
    path: Path, sheet: str | int | None, separator: str | None, encoding: str | None
) -> Sheet:
    if not path.is_file():
        raise ValueError("is a folder, not a file" if path.is_dir() else "no such file")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError(f"data.sheet={sheet} needs a workbook, such as an .xlsx file")
    try:
        content = path.read_bytes()
        if len(content) > _BYTES_WORTH_A_MESSAGE:
            tqdm.write(f"Reading {path.name} ({len(content) / 1e6:,.0f} MB)...", sys.stderr)
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        if not content or content.isspace():
            raise ValueError("the file is empty")
        if suffix in _WORKBOOKS:
            return _read_workbook(content, sheet)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(content)
        if suffix == ".npy":
            return _read_array(content)
        encoding = encoding or _detect_encoding(content)
        if suffix == ".arff":
            return _read_arff(content.decode(encoding))
        return _read_delimited(content, encoding, separator)
    except UnicodeError as error:
        raise ValueError(f"not {encoding} text ({error}); set data.encoding") from error
    except (OSError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"cannot be read: {error}") from error


def is_blank(column: pa.Array) -> np.ndarray:
    return as_mask(pc.equal(pc.utf8_trim_whitespace(column), ""))


def blank_rows(columns: list[pa.Array]) -> np.ndarray:
    """Positions of the rows that have nothing in any column."""
    rows = np.flatnonzero(is_blank(columns[0]))
    for column in columns[1:]:
        if len(rows):
            rows = rows[is_blank(column.take(rows))]
    return rows


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()])
    text = column.cast(pa.large_string()).fill_null("")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _detect_encoding(content: bytes) -> str:
    # Given a whole table, the detector loses its few telling words among the digits.
    words = [] if content.isascii() else re.finditer(rb"[\x80-\xff][\x40-\xff]*", content)
    evidence = b" ".join(word[0] for word in islice(words, 5000)) or content[:4096]
    found = chardet.detect(
        evidence, prefer_superset=bool(words), encoding_era=chardet.EncodingEra.MODERN_WEB
    )
    if found["encoding"] is None or content.startswith(b"PK\x03\x04"):
        raise ValueError("not a text table; workbooks, Parquet and .npy need their usual ending")
    return found["encoding"]


def _read_delimited(content: bytes, encoding: str, separator: str | None) -> Sheet:
    if separator not in (None, *SEPARATORS):
        raise ValueError(f"data.separator must be {', '.join(SEPARATORS)}; got {separator!r}")
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    head = list(islice(text, HEAD_ROWS))
    text.seek(0)
    mark = SEPARATORS[separator] if separator else _detect_separator(head)
    spaced = mark == " " or any(f'{mark} "' in line for line in head)
    records = csv.reader(head, delimiter=mark, skipinitialspace=spaced)
    counts = {number: len(record) for number, record in enumerate(records, 1)}
    width = max(counts.values())
    utf8 = content if encoding in ("ascii", "utf-8") else content.decode(encoding).encode()
    columns = None if spaced else _parse_rectangle(utf8, width, mark)
    # The spare column shows up any later row that has too many fields.
    columns = columns or _parse(text, width + 1, sep=mark, skipinitialspace=spaced)
    numbers = np.arange(1, len(columns[0]) + 1)
    if b'"' in utf8 and mark != " " and utf8.count(b"\n", 0, -1) >= len(numbers):
        _refuse_swallowed_rows(columns, mark, width)
    blank = blank_rows(columns)
    only_separators = rf'(?m)^[ "]*{re.escape(mark)}[ "{re.escape(mark)}]*\r?$'
    if len(blank) and not re.search(only_separators.encode(), utf8):
        kept = np.delete(numbers - 1, blank)  # these were empty lines, not rows of empty cells
        columns, numbers = [column.take(kept) for column in columns], numbers[kept]
    in_unicode = content.isascii() or encoding.lower().startswith("utf")
    notes = [] if in_unicode else [f"Text read as {encoding} (data.encoding= changes that)."]
    return Sheet(columns, numbers, separator=mark, field_counts=counts, notes=notes)


def _refuse_swallowed_rows(columns: list[pa.Array], mark: str, width: int) -> None:
    """Two stray quotes in one column make a single cell of all the rows between them."""
    for column in columns:
        rows = np.flatnonzero(as_mask(pc.match_substring(column, "\n")))
        for row, cell in zip(rows, column.take(rows).to_pylist(), strict=True):
            fields = re.split(f"[\n{re.escape(mark)}]", cell)
            whole_rows = 2 <= cell.count(mark) == (width - 1) * cell.count("\n")
            if whole_rows and sum(map(looks_numeric, fields)) >= cell.count("\n"):
                raise ValueError(
                    f"row {row + 1} has a stray quote, which makes one cell of the rows under it: "
                    f"{cell[:60]!r}"
                )


def _detect_separator(head: list[str]) -> str:
    """The mark that splits most lines alike. Sniffers take a decimal comma for it too often."""

    def lines_alike(mark: str) -> int:
        records = csv.reader(head, delimiter=mark, skipinitialspace=True)
        return max(Counter(len(r) for r in records if len(r) > 1).values(), default=0)

    best = max("\t;|,", key=lines_alike)  # In a tie the comma loses: it also occurs in numbers.
    if lines_alike(" ") > 10 * lines_alike(best):
        return " "
    return best if lines_alike(best) else ","


def _parse_rectangle(content: bytes, width: int, mark: str) -> list[pa.Array] | None:
    """Several times faster than `_parse`, but None unless all rows have `width` fields."""
    if content.count(b'"') % 2:  # Arrow would take the rest of the file for one cell.
        return None
    names = [str(index) for index in range(width)]
    try:
        columns = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(
                delimiter=mark, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).columns
    except pa.ArrowInvalid:
        return None

    def combined(index: int) -> pa.Array:
        chunks, columns[index] = columns[index], None  # Freed one by one, to halve the peak.
        return chunks.combine_chunks()

    return for_each_column(combined, range(width))


def _parse(text: io.TextIOBase, width: int, **dialect: Any) -> list[pa.Array]:
    verbatim = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "header": None}
    size = max(1000, 200_000 // width)
    pieces: list[list[pa.Array]] = [[] for _ in range(width)]
    try:
        with (
            pd.read_csv(text, names=range(width), chunksize=size, **verbatim, **dialect) as chunks,
            tqdm(desc="Reading", unit=" rows", unit_scale=True, delay=1, leave=False) as bar,
        ):
            for chunk in chunks:
                for column, cells in zip(pieces, chunk.to_numpy().T, strict=True):
                    column.append(pa.array(cells, pa.large_string()))
                bar.update(len(chunk))
    except pd.errors.ParserError as error:
        reason = str(error).split("C error: ")[-1].strip()
        raise ValueError(f"a row has a stray quote or too many fields: {reason}") from error
    return [pa.concat_arrays(pieces.pop(0)) for _ in range(width)]


def _read_arff(text: str) -> Sheet:
    start = re.search(r"(?im)^\s*@data[ \t]*\r?$", text)
    if not start:
        raise ValueError("an ARFF file needs an @data line")
    names = ["".join(groups) for groups in _ARFF_ATTRIBUTE.findall(text, 0, start.start())]
    body = re.sub(r"(?m)^\s*?%.*", "", text[start.end() :])
    if body.lstrip().startswith("{"):
        raise ValueError("sparse ARFF is not supported; save the data in the dense form")
    quote = '"' if re.search(r'(?m)(^|,)\s*"', body) else "'"
    dialect = {"quotechar": quote, "escapechar": "\\", "skipinitialspace": True}
    columns = _parse(io.StringIO(body, newline=None), len(names) + 1, **dialect)
    kept = np.delete(np.arange(len(columns[0])), blank_rows(columns))
    numbers = kept + text.count("\n", 0, start.end()) + 1
    columns = [column.take(kept) for column in columns]
    return Sheet(columns, numbers, names, stored_as_numbers=frozenset(range(len(names))))


def _read_workbook(content: bytes, sheet: str | int | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        if sheet is not None and str(sheet) not in names:
            raise ValueError(f"no sheet {str(sheet)!r}; the sheets are {', '.join(names)}")
        most = 0
        for candidate in names if sheet is None else [str(sheet)]:
            cells = book.get_sheet_by_name(candidate, load_merged_cells=False)
            found = cells.to_python(skip_empty_area=False)
            count = sum(any(looks_numeric(str(cell)) for cell in row) for row in found[:HEAD_ROWS])
            if count > most:
                most, name, rows = count, candidate, found
            if most >= _ROWS_OF_A_TABLE:  # A cover sheet has a few numbers too.
                break
        if not most:
            raise ValueError(f"no numbers in {f'sheet {sheet!r}' if sheet else 'any sheet'}")
    except CalamineError as error:
        raise ValueError(f"cannot be read as a workbook: {error}") from error
    columns = list(zip(*rows, strict=True))
    fractions = [any(isinstance(cell, float) and cell % 1 for cell in cells) for cells in columns]
    others = ", ".join(other for other in names if other != name)
    return Sheet(
        [pa.array(map(_cell_text, cells), pa.large_string()) for cells in columns],
        np.arange(1, len(rows) + 1),
        stored_as_numbers=frozenset(np.flatnonzero(fractions).tolist()),
        notes=[f"Sheet {name}; data.sheet= picks another ({others})."] if others else [],
    )


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_parquet(content: bytes) -> Sheet:
    from pyarrow import parquet

    return _from_arrow(parquet.ParquetFile(pa.BufferReader(content)).read())


def _read_array(content: bytes) -> Sheet:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"cannot be read as an array of numbers: {error}") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return _from_arrow(pa.table({name: array[name].tolist() for name in array.dtype.names}))
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"the array must have rows and columns; its shape is {array.shape}")
    columns = array.reshape(len(array), -1).T
    if array.dtype.kind == "b":
        columns = columns.astype(np.int8)
    return _from_arrow(pa.table(list(columns), [f"column_{i + 1}" for i in range(len(columns))]))


def _from_arrow(table: pa.Table) -> Sheet:
    texts = (pa.string(), pa.large_string())
    stored = [index for index, kind in enumerate(table.schema.types) if kind not in texts]
    return Sheet(
        [as_text(column) for column in table.columns],
        np.arange(1, len(table) + 1),
        table.column_names,
        stored_as_numbers=frozenset(stored),
    )
