"""The rows of a large file from which its columns are chosen and its clusters described."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpuants.data.categories import MAX_LEVELS
from gpuants.data.cells.files import as_text
from gpuants.data.large.pieces import Part, Piece

SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 100_000, 2000, 2**22
_RUN_LENGTH = 8  # Rows are sampled in short runs, in which a running ID still shows.
_FIRST_CELLS = 4 * MAX_LEVELS  # These show most columns to have many values.
_MAX_SHARE_OF_EXAMPLES = 0.02  # Rows with rare values must not colour the sample.


class Drawn(NamedTuple):
    rows: Part
    examples: Part  # The first row with each value, in the columns that have few values.

    @classmethod
    def of(cls, shape: tuple[int, int], seed: int, piece: Piece) -> Self:
        """Draw a piece's share of the sample of a file of this shape."""
        wanted = min(SAMPLE_ROWS, max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // shape[1]))
        generator = np.random.default_rng([seed, piece.first_row])

        def of_part(part: Part) -> Drawn:
            n_rows = len(part.row_numbers)
            is_drawn = generator.random(math.ceil(n_rows / _RUN_LENGTH)) < wanted / shape[0]
            drawn = np.flatnonzero(is_drawn.repeat(_RUN_LENGTH)[:n_rows])
            return cls(part.take(drawn), part.take(_first_uses(part.cells)))

        return cls.joined(map(of_part, piece.parts()))

    @classmethod
    def joined(cls, all_drawn: Iterable["Drawn"]) -> Self:
        rows, examples = [], list[Part]()
        for drawn in all_drawn:
            rows.append(drawn.rows)
            both = Part.joined([*examples, drawn.examples])
            examples = [both.take(_first_uses(both.cells))]
        return cls(Part.joined(rows), examples[0])

    def sample(self) -> Part:
        """The drawn rows, and one for each value that they lack.

        So a rare category gets its own feature, and a column that seldom varies is no constant.
        """
        both, count = Part.joined([self.rows, self.examples]), len(self.rows.row_numbers)
        firsts = _first_uses(both.cells)
        added = firsts[firsts >= count][: math.ceil(_MAX_SHARE_OF_EXAMPLES * count)]
        places = np.r_[np.arange(count), added]
        return both.take(places[both.row_numbers[places].argsort()])


def rows_numbered(numbers: list[int], piece: Piece) -> Part:
    return Part.joined([part.where(np.isin(part.row_numbers, numbers)) for part in piece.parts()])


def _first_uses(cells: pa.Table) -> np.ndarray:
    places = [np.empty(0, int)]
    for column in cells.columns:
        if pa.types.is_nested(column.type) or _n_values(column[:_FIRST_CELLS]) > MAX_LEVELS:
            continue
        coded = _comparable(column).dictionary_encode(null_encoding="encode")
        if len(coded.dictionary) <= MAX_LEVELS:  # Its codes are in the order of first use.
            highest = np.maximum.accumulate(coded.indices.to_numpy())
            places.append(highest.searchsorted(np.arange(len(coded.dictionary))))
    return np.unique(np.concatenate(places))


def _n_values(column: pa.ChunkedArray) -> int:
    return len(_comparable(column).unique())


def _comparable(column: pa.ChunkedArray) -> pa.Array:
    """Stored numbers stay as they are, which is much quicker than as text."""
    is_number = pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
    return column.combine_chunks() if is_number else as_text(column)
