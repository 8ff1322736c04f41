"""The pass over all rows of a table that need not fit in memory."""

import math
import mmap
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import accumulate
from tempfile import TemporaryFile
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuants.backend.device import Array
from gpuants.engine.core.batch import Progress

# A smaller memory map is an array like any other. The rule ignores how much memory is free, so
# that a seed gives the same result on every machine.
MIN_STREAMED_VALUES, _MIN_STREAMED_ROWS = 2**26, 2**22
BLOCK_VALUES, MAX_HELD_BYTES = 2**23, 2**24


class Block(NamedTuple):
    X: Any
    weights: np.ndarray | None
    first_row: int

    def draws(self, seed: int) -> np.ndarray:
        """A number in (0, 1] for each row, which does not depend on where the blocks are cut."""
        bits = np.random.PCG64(seed).advance(self.first_row)
        draws = np.random.Generator(bits).random(len(self.X))
        return np.subtract(1, draws, out=draws)


class Summary(Protocol):
    def merged(self, later: Self) -> Self: ...


Found = TypeVar("Found", bound=Summary)


class Blocks(ABC):
    """A table and its weights. Functions go to the rows, and only their results come back."""

    shape: tuple[int, int]
    weights: Array | None
    header: Any  # One row of zeros, with the table's column names if it has any.

    @abstractmethod
    def summarise(self, visit: Callable[[Block], Found], progress: Progress) -> Found:
        """Visit each block that has rows, and merge the results in a fixed order."""

    @abstractmethod
    def per_row(
        self, function: Callable[[Any], np.ndarray], dtype: DTypeLike, width: int | None = None
    ) -> Array:
        """What `function` gives for all rows: a value for each, or `width` of them."""


class MappedBlocks(Blocks):
    """Stretches of a memory map, in turn. The work on each uses all the cores, or the card."""

    def __init__(self, X: np.ndarray, sample_weight: ArrayLike | None = None) -> None:
        self._X, (n, d) = np.asarray(X), X.shape
        self.shape, self.header = (n, d), np.zeros((1, d))
        self.weights = None if sample_weight is None else one_for_each_row(sample_weight, n)

    def summarise(self, visit: Callable[[Block], Found], progress: Progress) -> Found:
        def results() -> Iterator[Found]:
            for span in spans(self.shape):
                weights = None if self.weights is None else self.weights[span]
                yield visit_block(visit, self._X[span], weights, span.start)
                progress(span.stop / self.shape[0])

        return merge(results())

    def per_row(
        self, function: Callable[[Any], np.ndarray], dtype: DTypeLike, width: int | None = None
    ) -> np.ndarray:
        def results() -> Iterator[np.ndarray]:
            for span in spans(self.shape):
                with rows_named(lambda row, first=span.start: f"row {first + row}"):  # type: ignore[misc]
                    found = function(self._X[span])
                yield found

        return joined(results(), (self.shape[0], width) if width else self.shape[:1], dtype)


class LoadedBlocks(Blocks):
    """Blocks that functions load, in turn. Each function comes with the shape of its block."""

    def __init__(
        self,
        shapes: dict[Callable[[], np.ndarray], tuple[int, int]],
        weights: np.ndarray | None = None,
    ) -> None:
        heights, widths = zip(*shapes.values(), strict=True)
        self._first_rows = dict(zip(shapes, accumulate(heights, initial=0), strict=False))
        self.shape, self.weights = (sum(heights), widths[0]), weights
        self.header = np.zeros((1, widths[0]))

    def summarise(self, visit: Callable[[Block], Found], progress: Progress) -> Found:
        def results() -> Iterator[Found]:
            for load, first_row in self._first_rows.items():
                progress(first_row / self.shape[0])
                X = load()
                weights = None if self.weights is None else self.weights[first_row:][: len(X)]
                yield visit_block(visit, X, weights, first_row)

        return merge(results())

    def per_row(
        self, function: Callable[[Any], np.ndarray], dtype: DTypeLike, width: int | None = None
    ) -> Iterator[np.ndarray]:
        """Lazily, block by block."""
        return (np.asarray(function(load()), dtype) for load in self._first_rows)


def is_dask(X: object) -> bool:
    """Without importing Dask, which only a program that uses it has loaded."""
    return "dask.base" in sys.modules and sys.modules["dask.base"].is_dask_collection(X)


def is_streamed(X: object) -> bool:
    if isinstance(X, np.memmap):
        return X.ndim == 2 and (X.size >= MIN_STREAMED_VALUES or len(X) >= _MIN_STREAMED_ROWS)
    return isinstance(X, Blocks) or is_dask(X)


def spans(shape: tuple[int, ...], n_values: int | None = None) -> Iterator[slice]:
    """Consecutive stretches of rows, each of about `n_values` values."""
    height = math.ceil((n_values or BLOCK_VALUES) / shape[1])
    return (slice(first, min(first + height, shape[0])) for first in range(0, shape[0], height))


def joined(blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """One array of all the blocks. A large one is the memory map of a nameless temporary file."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= MAX_HELD_BYTES:
        return np.concatenate(list(blocks), dtype=dtype)
    # Written before it is mapped, so that a full disk raises an error instead of a signal.
    with TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        values = np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)
    # joblib would send a map that np.memmap had opened by its file's name, and this has none.
    return values.reshape(shape).view(np.memmap)


def merge(results: Iterator[Found] | list[Found]) -> Found:
    return reduce(lambda earlier, later: earlier.merged(later), results)


def visit_block(
    visit: Callable[[Block], Found], X: Any, weights: np.ndarray | None, first_row: int
) -> Found:
    with rows_named(lambda row: f"row {first_row + row}"):
        return visit(Block(X, None if weights is None else np.asarray(weights, float), first_row))


@contextmanager
def rows_named(name: Callable[[int], str]) -> Iterator[None]:
    """The checks see one block, so the row that their message names is renumbered."""
    try:
        yield
    except ValueError as error:
        message = re.sub(r"\brow (\d+)", lambda found: name(int(found[1])), str(error), count=1)
        if message == str(error):
            raise
        raise ValueError(message) from None


def one_for_each_row(sample_weight: Any, n_rows: int) -> Array:
    """The weights where they lie. Their values are checked with their blocks."""
    weights = sample_weight if is_dask(sample_weight) else np.asanyarray(sample_weight)
    if weights.shape == ():
        return np.broadcast_to(weights, n_rows)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one value for each of the "
            f"{n_rows} rows"
        )
    return weights
