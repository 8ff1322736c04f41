"""A Dask array or DataFrame as blocks. Dask's current scheduler runs, moves and retries them."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import issparse

from gpuants.backend.device import Array, on_host
from gpuants.backend.parallel import one_blas_thread
from gpuants.engine.core.batch import Progress
from gpuants.engine.streaming.blocks import (
    Block,
    Blocks,
    Found,
    is_dask,
    merge,
    one_for_each_row,
    rows_named,
    spans,
    visit_block,
)

_FAN_IN = 8  # So many results are merged by one task.


class DaskBlocks(Blocks):
    """Unless it `counts_rows`, nothing is computed, and only `per_row` can be used."""

    def __init__(
        self, X: Any, sample_weight: ArrayLike | None = None, counts_rows: bool = True
    ) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimensions")
        is_frame = not isinstance(X, da.Array)
        X = _of_floats(X) if is_frame else X
        self._uncounted_frame = X if is_frame and not counts_rows else None
        array = _as_array(X, counts_rows)
        if math.isnan(array.shape[1]):
            array = _as_array(array, counts_rows=True)
        self._X = array if array.numblocks[1] == 1 else array.rechunk({1: -1})
        self.shape, self.weights = array.shape, None
        if 0 in self.shape:
            raise ValueError(f"X has no values: its shape is {self.shape}")
        zeros = np.zeros((1, self.shape[1]))
        self.header = pd.DataFrame(zeros, columns=X.columns) if is_frame else zeros
        self._first_rows = [0, *accumulate(self._X.chunks[0])]
        if sample_weight is not None:
            given: Any = sample_weight
            if is_dask(given):
                given = _as_array(given.astype(float), counts_rows=True)
            weights = da.asarray(one_for_each_row(given, self.shape[0]))
            self.weights = weights.rechunk(self._X.chunks[:1])

    def summarise(self, visit: Callable[[Block], Found], progress: Progress) -> Found:
        blocks = self._X.to_delayed().ravel()
        weights = [None] * len(blocks) if self.weights is None else self.weights.to_delayed()
        # As a task of its own, it reaches each worker once and not with every block.
        shared = dask.delayed(partial(_visit_chunk, visit), traverse=False)
        chunks = zip(blocks, weights, self._first_rows, self._X.chunks[0], strict=False)
        tasks = [dask.delayed(_call)(shared, *chunk) for *chunk, n_rows in chunks if n_rows]
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [dask.delayed(merge)(tasks[start : start + _FAN_IN]) for start in starts]
        with one_blas_thread():  # Dask's threads already take the cores.
            found = tasks[0].compute()
        progress(1.0)
        return found

    def per_row(
        self, function: Callable[[Any], np.ndarray], dtype: DTypeLike, width: int | None = None
    ) -> Array:
        empty = np.empty((0, width) if width else 0, dtype)
        shared = dask.delayed(partial(_of_chunk, function, empty, self._first_rows), traverse=False)
        if self._uncounted_frame is not None:
            parts = enumerate(_partitions(self._uncounted_frame))
            tasks = (dask.delayed(_call)(shared, part, position) for position, part in parts)
            unknown = (np.nan, *empty.shape[1:])
            return da.concatenate([da.from_delayed(each, unknown, meta=empty) for each in tasks])
        rows = self._X.chunks[0]
        shape = {"chunks": (rows, (width,))} if width else {"chunks": (rows,), "drop_axis": 1}
        return da.map_blocks(_call_at, self._X, shared, dtype=empty.dtype, meta=empty, **shape)


def _of_floats(frame: Any) -> Any:
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise ValueError(f"column {name!r} holds {dtype}, not numbers; encode it or drop it")
        if pd.api.types.is_complex_dtype(dtype):
            raise ValueError(f"column {name!r} holds complex numbers; give their parts as columns")
    return frame if (frame.dtypes == np.float32).all() else frame.astype(np.float64)


def _as_array(collection: Any, counts_rows: bool) -> da.Array:
    if not isinstance(collection, da.Array):
        collection = _by_partition(collection)
    is_unknown = math.isnan(sum(collection.shape))
    return collection.copy().compute_chunk_sizes() if counts_rows and is_unknown else collection


def _by_partition(frame: Any) -> da.Array:
    """A DataFrame or Series of floats, with a block for each partition."""
    dtype = np.result_type(*frame.dtypes) if frame.ndim == 2 else frame.dtype
    shape = (np.nan, len(frame.columns)) if frame.ndim == 2 else (np.nan,)
    blocks = [da.from_delayed(part.to_numpy(), shape, dtype) for part in _partitions(frame)]
    return da.concatenate(blocks)


def _partitions(frame: Any) -> list[Any]:
    """As delayed tables.

    `to_dask_array` would merge the partitions of Parquet files of which only some columns are read.
    The labels would then not line up with the frame, and Dask itself fails to count the rows.
    """
    return frame.simplify().to_delayed(optimize_graph=False)


def _call(function: Callable[..., Found], *arguments: Any) -> Found:
    return function(*arguments)


def _call_at(chunk: Any, function: Callable[..., np.ndarray], block_id: Any = None) -> np.ndarray:
    return function(chunk, block_id[0])


def _visit_chunk(
    visit: Callable[[Block], Found], chunk: Any, weights: np.ndarray | None, first_row: int
) -> Found:
    """A large chunk is visited in parts, which bounds the working memory."""
    if issparse(chunk):
        raise ValueError("a Dask array's blocks must be dense; fit sparse rows in memory")
    chunk, weights = on_host(chunk), on_host(weights)
    return merge(
        visit_block(
            visit, chunk[span], None if weights is None else weights[span], first_row + span.start
        )
        for span in spans(chunk.shape)
    )


def _of_chunk(
    function: Callable[[Any], np.ndarray],
    empty: np.ndarray,
    first_rows: list[int],
    chunk: Any,
    position: int,
) -> np.ndarray:
    index = chunk.index if isinstance(chunk, pd.DataFrame) else None

    def name(row: int) -> str:
        """Counting the rows before it would make each partition wait for all earlier ones."""
        if not math.isnan(first := first_rows[position]):
            return f"row {first + row}"
        label = "" if index is None else f" (index {index[row]})"
        return f"row {row} of partition {position}{label}"

    if not chunk.shape[0]:
        return empty
    with rows_named(name):
        return np.asarray(function(chunk if index is None else chunk.to_numpy()), empty.dtype)
