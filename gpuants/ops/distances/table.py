"""A user's dense table, read where it lies: in its own type, a row or a block of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step, is_on_card
from gpuants.backend.jit import ceil_div, cpu_kernel, inline, summing
from gpuants.backend.parallel import one_blas_thread, parallel_for
from gpuants.backend.simd import LANES, prefetch
from gpuants.backend.values import number
from gpuants.backend.workload import MIN_BLOCKS

THREADS = 128
# Offsets are clipped here, so that their squares sum to a finite float32. Clipping never moves two
# points further apart. NaN is clipped too.
MAX_OFFSET = np.float32(1e15)
MIN_SQUARE = 1e-280  # A row of a smaller squared length has no direction.
ROWS_AHEAD = 8  # Shuffled rows are fetched so far in advance.
_C_TYPES = {"f8": "double", "f4": "float", "u2": "Half", "u1": "Byte", "i1": "SignedByte"}
_MAX_BYTES_TO_REORDER = 2**27
_FRAME_POINTS = 15
_MAX_SINGLE_EXPONENT = 60  # Far from float32's overflow and underflow.
_MIN_EXPONENT = -500  # The square of a frame's scale is finite.
# A block stays in a core's cache, or gives a card enough to do.
_CPU_BLOCK_VALUES, _GPU_BLOCK_VALUES = 2**18, 2**25
_MIN_GPU_HEIGHT = MIN_BLOCKS * THREADS


class Table(NamedTuple):
    values: Array  # (n, d). Neither numba nor our kernels know float16, so it is viewed as uint16.
    is_unit: bool = False  # Whether each row is read as scaled to length 1.


class Frame(NamedTuple):
    """Where float32 is precise: a point is seen as (point - origin) * scale."""

    origin: Array  # (d,) float64.
    scale: float  # A power of two.
    single_origin: Array  # (d,) float32.
    is_single: int = (
        0  # Whether that is exact, as are the table's values, so float32 can do it all.
    )


def table_on(device: Device, X: Array, is_unit: bool = False) -> Table:
    """On the CPU only a small table in column order is copied, since its rows are slow to read."""
    values = device.upload(X)
    if not device.is_gpu:
        is_small = values.nbytes <= _MAX_BYTES_TO_REORDER
        values = np.asarray(values, order="C" if is_small else "K").view()
        values.flags.writeable = False  # So that a read-only input needs no compilation of its own.
    return Table(values.view(np.uint16) if values.dtype == np.float16 else values, is_unit)


def read_rows(table: Table, rows: Array | slice) -> Array:
    """A float64 copy of some rows, on their device."""
    taken = table.values[rows]
    taken = (taken.view(np.float16) if taken.dtype == np.uint16 else taken).astype(float, order="C")
    return taken / (taken * taken).sum(axis=1, keepdims=True) ** 0.5 if table.is_unit else taken


def frame_of(device: Device, table: Table, points: Array) -> Frame:
    """Centred on the median of a few of the float64 points, and scaled to a typical offset."""
    few = device.to_host(points[:: ceil_div(len(points), _FRAME_POINTS)])
    origin = np.sort(few, axis=0)[len(few) // 2]
    sizes = np.sort(np.abs(few - origin).max(axis=1))
    typical = sizes[len(few) // 2] or sizes[-1] or np.abs(origin).max() or 1.0
    exponent = max(int(np.frexp(typical)[1]), _MIN_EXPONENT)
    is_single = table.values.dtype != np.float64 and not table.is_unit
    is_single &= max(abs(exponent), np.frexp(np.abs(origin).max())[1]) < _MAX_SINGLE_EXPONENT
    single = origin.astype(np.float32) if is_single else np.zeros(len(origin), np.float32)
    origin = single.astype(float) if is_single else origin
    return Frame(device.upload(origin), 2.0**-exponent, device.upload(single), int(is_single))


def for_blocks(
    device: Device,
    shape: tuple[int, int],
    nanoseconds: float,
    visit: Callable[[slice], None],
    min_height: int = 1,
) -> None:
    """The pass over all rows: visit each block of them, on the CPU in several threads at once.

    `shape` has the rows, and the values that a visit needs for each.
    """
    n, width = shape
    height = block_height(device.is_gpu, width, min_height)

    def visit_all(first: int, last: int) -> None:
        for block in range(first, last):
            visit(slice(block * height, min((block + 1) * height, n)))

    if device.is_gpu:
        visit_all(0, ceil_div(n, height))
        return
    # BLAS's own threads would compete with ours, and make its rounding depend on their number.
    with one_blas_thread():
        parallel_for(visit_all, ceil_div(n, height), nanoseconds, ())()


def block_height(on_gpu: bool, width: int, min_height: int) -> int:
    if on_gpu:
        return max(_MIN_GPU_HEIGHT, _GPU_BLOCK_VALUES // width)
    return max(min_height, _CPU_BLOCK_VALUES // width)


def reading_bytes(device: Device, X: Array, k: int, min_height: int) -> int:
    """The device's memory for comparing `X` with `k` centres: a block, and on a card its copy."""
    (n, d), needs_copy = X.shape, device.is_gpu and not is_on_card(X)
    of_block = 8 * max(k, d) * min(n, block_height(device.is_gpu, max(k, d), min_height))
    return of_block + (X.dtype.itemsize * n * d if needs_copy else 0)


def bind_to_table(
    device: Device, kernel: str, table: Table, n_threads: int, args: tuple, **defines: int
) -> Step:
    """Bind "file:kernel", which includes distances/table.cuh and takes the values first."""
    file, name = kernel.split(":")
    return device.bind(
        file,
        name,
        ceil_div(n_threads, THREADS),
        THREADS,
        (table.values, *args),
        VALUE=_C_TYPES[table.values.dtype.str[1:]],
        D=table.values.shape[1],
        IS_UNIT=table.is_unit,
        **defines,
    )


def team_size(d: int) -> int:
    """The threads that share a row on a card: a warp for a wide one."""
    return LANES if d >= LANES else 1


def stage_rows(device: Device, table: Table, rows: Array, frame: Frame) -> tuple[Array, Array]:
    """The rows as the frame sees them, and their squared lengths, in float32."""
    xp, d = device.xp, table.values.shape[1]
    staged, norms = xp.empty((len(rows), d), np.float32), xp.empty(len(rows), np.float32)
    if device.is_gpu:
        args = len(rows), rows, *frame, staged, norms
        n_threads = len(rows) * team_size(table.values.shape[1])
        bind_to_table(device, "distances/table:stage_rows", table, n_threads, args)()
    else:
        _stage_rows(table, rows, frame, staged, norms)
    return staged, norms


def measure_rows(device: Device, table: Table, span: slice, centres: Array, labels: Array) -> Array:
    """The float64 squared distances from a span of rows to the centres that `labels` names."""
    squares = device.xp.empty(len(labels))
    if device.is_gpu:
        args = len(labels), span.start, centres, labels, squares
        n_threads = len(labels) * team_size(table.values.shape[1])
        bind_to_table(device, "distances/table:measure_rows", table, n_threads, args)()
    else:
        _measure_rows(table, span.start, centres, labels, squares)
    return squares


def check_directions(device: Device, X: Array) -> None:
    """Refuse the first row that cannot be scaled to length 1."""
    xp, table, (n, d) = device.xp, table_on(device, X, is_unit=True), X.shape
    frame = Frame(xp.zeros(d), 1.0, xp.zeros(d, np.float32))
    refused: list[int] = []

    def visit(span: slice) -> None:
        rows = xp.arange(span.start, span.stop, dtype=np.int32)
        refused.extend(device.to_host(rows[stage_rows(device, table, rows, frame)[1] > 2])[:1])

    for_blocks(device, (n, d), n * d / 2, visit)
    if refused:
        row = int(min(refused))
        fault = "too close to zero" if X[row].any() else "all zeros"
        raise ValueError(f"row {row} is {fault}, so it has no cosine distance")


@summing
def row_factor(table: Table, row: int) -> float:
    """What the row's values are multiplied by."""
    if not table.is_unit:
        return 1.0
    values, total = table.values[row], 0.0
    for feature in range(len(values)):
        total += number(values[feature]) * number(values[feature])
    return 1 / np.sqrt(total) if total > MIN_SQUARE else np.nan


@inline
def in_frame(frame: Frame, feature: int, coordinate: float) -> np.float32:
    return _clipped(np.float32((coordinate - frame.origin[feature]) * frame.scale))


@inline
def _clipped(offset: np.float32) -> np.float32:
    offset = offset if offset < MAX_OFFSET else MAX_OFFSET
    return offset if offset > -MAX_OFFSET else -MAX_OFFSET


@summing
def stage_row(table: Table, row: int, frame: Frame, staged: Array) -> np.float32:
    """Write the row as the frame sees it, and return its squared length there."""
    values, factor, total = table.values[row], row_factor(table, row), np.float32(0)
    if frame.is_single:
        origin, scale = frame.single_origin, np.float32(frame.scale)
        for feature in range(len(staged)):
            offset = _clipped((np.float32(number(values[feature])) - origin[feature]) * scale)
            staged[feature], total = offset, total + offset * offset
        return total
    for feature in range(len(staged)):
        staged[feature] = offset = in_frame(frame, feature, number(values[feature]) * factor)
        total += offset * offset
    return total


@summing
def row_distance(table: Table, row: int, centre: Array) -> float:
    """The squared distance in float64, from plain differences."""
    values, factor, total = table.values[row], row_factor(table, row), 0.0
    for feature in range(len(centre)):
        step = number(values[feature]) * factor - centre[feature]
        total += step * step
    return total


@cpu_kernel(allocates=False)
def _stage_rows(table: Table, rows: Array, frame: Frame, staged: Array, norms: Array) -> None:
    for place in range(len(rows)):
        prefetch(table.values, (rows[min(place + ROWS_AHEAD, len(rows) - 1)], 0))
        norms[place] = stage_row(table, rows[place], frame, staged[place])


@cpu_kernel(allocates=False)
def _measure_rows(table: Table, first: int, centres: Array, labels: Array, squares: Array) -> None:
    for place in range(len(labels)):
        squares[place] = row_distance(table, first + place, centres[np.uint32(labels[place])])
