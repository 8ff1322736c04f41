"""Split delimited text into columns, and find its encoding and separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from tqdm import tqdm

from gpuants.data.cells.numbers import looks_numeric
from gpuants.data.cells.sheet import HEAD_ROWS, Sheet, as_mask, blank_rows
from gpuants.data.cells.spill import is_worth_spilling, spill_batches, spill_columns
from gpuants.data.limits import check_table_size

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_ENCODING_WORDS, _ENCODING_BYTES = 5000, 4096  # How much the detector sees.
_CONTROL = re.compile(rb"[^\t\r\n -~]")  # As in UTF-16, or in a file that is no text.
_SPACE_HANDICAP = 10  # Spaces also split titles and text, so they must fit far more lines.
_MAX_HEAD_LETTERS, _MIN_HEAD_ROWS = 2**21, 20  # Of very long lines, fewer show the layout.
_CELLS_PER_CHUNK, _MIN_ROWS_PER_CHUNK = 200_000, 1000
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 2**20, 2**30, 2000


def detect_encoding(content: bytes) -> str:
    if content.isascii() and not _CONTROL.search(content, 0, _ENCODING_BYTES):
        return "ascii"  # The detector would take longer to load than a small table does to cluster.
    import chardet

    # Given a whole table, the detector loses its few telling words among the digits.
    words = [] if content.isascii() else re.finditer(rb"[\x80-\xff][\x40-\xff]*", content)
    evidence = (
        b" ".join(word[0] for word in islice(words, _ENCODING_WORDS)) or content[:_ENCODING_BYTES]
    )
    found = chardet.detect(
        evidence, prefer_superset=bool(words), encoding_era=chardet.EncodingEra.MODERN_WEB
    )
    if found["encoding"] is None or content.startswith(b"PK\x03\x04"):
        raise ValueError("not a text table; workbooks, Parquet and .npy need their usual ending")
    return found["encoding"]


def read_delimited(content: bytes, encoding: str, separator: str | None) -> Sheet:
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    head = _first_lines(text)
    text.seek(0)
    mark = separator_mark(head, separator)
    spaced = mark == " " or any(f'{mark} "' in line for line in head)
    records = csv.reader(head, delimiter=mark, skipinitialspace=spaced)
    counts = {number: len(record) for number, record in enumerate(records, 1)}
    if not (width := max(counts.values(), default=0)):
        raise ValueError(f"the first {HEAD_ROWS} lines are empty" if head else "the file is empty")
    utf8 = content if encoding in ("ascii", "utf-8") else content.decode(encoding).encode()
    n_line_feeds = utf8.count(b"\n", 0, -1)
    check_table_size(1 + (n_line_feeds or utf8.count(b"\r")), width)
    columns = None if spaced else _parse_rectangle(utf8, width, mark)
    # The spare column shows up any later row that has too many fields.
    columns = columns or _parse(text, width + 1, mark, spaced)
    numbers = np.arange(1, len(columns[0]) + 1)
    if b'"' in utf8 and mark != " " and n_line_feeds >= len(numbers):
        _refuse_swallowed_rows(columns, mark, width)
    blank = blank_rows(columns)
    only_separators = rf'(?m)^[ "]*{re.escape(mark)}[ "{re.escape(mark)}]*\r?$'
    if len(blank) and not re.search(only_separators.encode(), utf8):
        kept = np.delete(numbers - 1, blank)  # these were empty lines, not rows of empty cells
        columns, numbers = [column.take(kept) for column in columns], numbers[kept]
    in_unicode = content.isascii() or encoding.lower().startswith("utf")
    notes = [] if in_unicode else [f"Text read as {encoding} (data.encoding= changes that)."]
    return Sheet(columns, numbers, separator=mark, field_counts=counts, notes=notes)


def _first_lines(text: Iterable[str]) -> list[str]:
    lines, n_letters = [], 0
    for line in islice(text, HEAD_ROWS):
        lines.append(line)
        n_letters += len(line)
        if n_letters > _MAX_HEAD_LETTERS and len(lines) >= _MIN_HEAD_ROWS:
            break
    return lines


def _refuse_swallowed_rows(columns: list[pa.Array], mark: str, width: int) -> None:
    """Raise if two stray quotes have made a single cell of all the rows between them."""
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


def separator_mark(head: list[str], separator: str | None) -> str:
    """Return the mark of that name, or else the one that these first lines use."""
    if separator not in (None, *SEPARATORS):
        raise ValueError(f"data.separator must be {', '.join(SEPARATORS)}; got {separator!r}")
    return SEPARATORS[separator] if separator else _detect_separator(_first_lines(head))


def _detect_separator(head: list[str]) -> str:
    """Return the mark that splits most lines alike. Sniffers often pick a decimal comma."""

    def lines_alike(mark: str) -> int:
        records = csv.reader(head, delimiter=mark, skipinitialspace=True)
        try:
            return max(Counter(len(r) for r in records if len(r) > 1).values(), default=0)
        except csv.Error:  # With the wrong mark, a wide table's line is one overlong cell.
            return 0

    best = max("\t;|,", key=lines_alike)  # In a tie the comma loses: it also occurs in numbers.
    if lines_alike(" ") > _SPACE_HANDICAP * lines_alike(best):
        return " "
    return best if lines_alike(best) else ","


def _parse_rectangle(content: bytes, width: int, mark: str) -> list[pa.Array] | None:
    """Split text into columns with Arrow, which is quick; None unless all rows are as wide."""
    if content.count(b'"') % 2:  # Arrow would take the rest of the file for one cell.
        return None
    names = [str(index) for index in range(width)]
    block_bytes = min(max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width), _MAX_BLOCK_BYTES)
    options = (
        arrow_csv.ReadOptions(column_names=names, block_size=block_bytes),
        arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    try:
        if is_worth_spilling(len(content), width):
            with arrow_csv.open_csv(pa.BufferReader(content), *options) as batches:
                table = spill_batches(batches, batches.schema)
            return spill_columns(column.combine_chunks() for column in table.columns)
        columns = arrow_csv.read_csv(pa.BufferReader(content), *options).columns[::-1]
    except pa.ArrowInvalid:
        return None
    return [columns.pop().combine_chunks() for _ in names]  # Freed one by one, to halve the peak.


def _parse(text: io.TextIOBase, width: int, mark: str, spaced: bool) -> list[pa.Array]:
    """Split text into columns with pandas, which pads short rows."""
    verbatim = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "header": None}
    dialect = {"sep": mark, "skipinitialspace": spaced}
    size = max(_MIN_ROWS_PER_CHUNK, _CELLS_PER_CHUNK // width)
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
    pieces.reverse()
    return [pa.concat_arrays(pieces.pop()) for _ in range(width)]
