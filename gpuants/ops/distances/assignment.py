"""Each row's nearest centre and squared distance, for a table of any width, dense or sparse."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, issparse

from gpuants.backend.device import Array, Device, on_host, select_device
from gpuants.backend.jit import cpu_kernel
from gpuants.backend.side_by_side import rehearse
from gpuants.backend.simd import (
    LANES,
    broadcast,
    cast,
    full,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    scratch,
    store,
    where,
)
from gpuants.ops.distances.nearest_few import (
    UNDERFLOW,
    Lists,
    Products,
    list_nearest,
    min_height,
    multiply,
    pass_nanoseconds,
    products_of,
)
from gpuants.ops.distances.products import Centred, product_distances
from gpuants.ops.distances.space import COSINE, EUCLIDEAN
from gpuants.ops.distances.table import (
    MAX_OFFSET,
    Frame,
    Table,
    for_blocks,
    frame_of,
    measure_rows,
    read_rows,
    row_distance,
    row_factor,
    table_on,
)

# With few features, BLAS spends most of its time on packing, and one loop of ours is quicker.
_MAX_NARROW_FEATURES = 48
_ALL_LANES = 2**LANES - 1
_FAR = 1000  # A column so many times its range from 0 would cost a product six digits.
_ROWS_TO_RULE_OUT = 16


def assign(
    device: Device,
    X: Array | csr_array,
    centres: np.ndarray,
    is_unit: bool = False,
    *,
    measures: bool = True,
    check: Callable[[], object] = lambda: None,
) -> tuple[Array, Array]:
    """The labels (the first centre, at a tie) and, if it `measures`, the float64 squares.

    With `is_unit`, the rows are scaled to length 1. The pass calls `check` if it meets a value
    that is huge or not a number, so a table needs no pass of its own to be checked.
    """
    xp, (n, d), k = device.xp, X.shape, len(centres)
    labels, squares = xp.full(n, -1, np.int32), xp.empty(n)
    if issparse(X):

        def of_sparse(span: slice, block: np.ndarray) -> None:
            labels[span] = nearest = block.argmin(axis=1)
            squares[span] = block[np.arange(len(block)), nearest]

        _for_sparse_squares(device, X, centres, is_unit, of_sparse)
        return labels, squares
    table, centres = table_on(device, X, is_unit), device.upload(np.array(centres, order="C"))
    frame = frame_of(device, table, centres)
    products = products_of(device, centres, frame)

    def in_one_loop(span: slice) -> None:
        if _assign_rows(table, frame, products, span.start, labels[span], squares[span], measures):
            check()

    def by_products(span: slice) -> None:
        places = xp.arange(span.stop - span.start, dtype=np.int32)
        block = multiply(device, table, places + span.start, frame, products)
        if not block.norms.max() < MAX_OFFSET:
            check()
        lists = Lists(labels[span, None], xp.empty((len(places), 1), np.float32))
        list_nearest(device, table, frame, products, block, lists, places)
        if measures:
            squares[span] = measure_rows(device, table, span, centres, labels[span])

    is_plain = table.values.flags.c_contiguous and X.dtype != np.float16
    if d <= _MAX_NARROW_FEATURES and is_plain and not device.is_gpu:
        for_blocks(device, (n, 16 + k // 16), assignment_nanoseconds(n, k, d), in_one_loop)
    else:
        for_blocks(device, (n, max(d, k)), pass_nanoseconds(n, k, d), by_products, min_height(k))
    return labels, squares


def expect_assignment(n_features: int) -> None:
    """Note that float64 rows will be assigned on the CPU, so that a worker can compile that."""
    rehearse(f"{__name__}:_assign_one_row", min(n_features, _MAX_NARROW_FEATURES + 1))


def _assign_one_row(n_features: int) -> None:
    assign(select_device("cpu"), np.ones((1, n_features)), np.ones((1, n_features)))


def assignment_nanoseconds(n: int, k: int, d: int) -> float:
    """A rough time for `assign` on dense rows, on one core."""
    return pass_nanoseconds(n, k, d) - (10 * n if d <= _MAX_NARROW_FEATURES else 0)


def all_distances(
    device: Device, X: Array | csr_array, centres: np.ndarray, is_unit: bool
) -> np.ndarray:
    """The (rows, centres) distances on the host, in float32 unless the table is float64."""
    (n, d), k = X.shape, len(centres)
    distances = np.empty((n, k), np.result_type(X.dtype, np.float32))
    if issparse(X):

        def of_sparse(span: slice, squares: np.ndarray) -> None:
            distances[span] = squares / 2 if is_unit else np.sqrt(squares, out=squares)

        _for_sparse_squares(device, X, centres, is_unit, of_sparse)
        return distances
    table, points = table_on(device, X, is_unit), device.upload(np.array(centres, order="C"))
    origin = frame_of(device, table, points).origin

    def centred(points: Array) -> Centred:
        points -= origin
        return Centred(points, points, device.xp.einsum("ij,ij->i", points, points))

    def of_dense(span: slice) -> None:
        rows, metric = centred(read_rows(table, span)), COSINE if is_unit else EUCLIDEAN
        distances[span] = on_host(product_distances(device, rows, columns, metric))

    columns = centred(points)
    for_blocks(device, (n, max(d, k)), 2 * pass_nanoseconds(n, k, d), of_dense, min_height(k))
    return distances


def _for_sparse_squares(
    device: Device,
    X: csr_array,
    centres: np.ndarray,
    is_unit: bool,
    use: Callable[[slice, np.ndarray], None],
) -> None:
    """Hand `use` each span of sparse rows, with its squared distances to all the centres."""
    if not is_unit:
        X, origin = near_origin(X)
        centres = centres - origin if origin.any() else centres
    by_feature, k = np.ascontiguousarray(centres.T), len(centres)
    norms = np.einsum("fk,fk->k", by_feature, by_feature)

    all_lengths = squared_lengths(X)[:, None]

    def visit(span: slice) -> None:
        starts, lengths = X.indptr[span.start : span.stop + 1], all_lengths[span]
        entries = slice(starts[0], starts[-1])
        arrays = X.data[entries].astype(float, copy=False), X.indices[entries], starts - starts[0]
        rows = csr_array(arrays, (len(lengths), X.shape[1]))
        block = rows @ by_feature
        block *= -2 / np.sqrt(lengths) if is_unit else -2
        block += norms
        block += 1 if is_unit else lengths
        use(span, np.maximum(block, 0, out=block))

    for_blocks(device, (X.shape[0], k), X.nnz * k / 2, visit)


def near_origin(X: csr_array) -> tuple[csr_array, np.ndarray]:
    """The table minus an origin that keeps it sparse, and that origin.

    Only a column without zeros can lie far from 0, as timestamps beside one-hot columns do.
    """
    n, origin = X.shape[0], np.zeros(X.shape[1])
    n_first = min(n, _ROWS_TO_RULE_OUT)
    columns = np.flatnonzero(np.bincount(X.indices[: X.indptr[n_first]]) == n_first)
    if not len(columns):
        return X, origin
    part = X[:, columns]
    low, high = (end.toarray().ravel().astype(float) for end in (part.min(0), part.max(0)))
    origin[columns] = np.where(np.abs(low) > _FAR * (high - low), low, 0)
    if not origin.any():
        return X, origin
    values = X.data - origin.astype(X.dtype)[X.indices]  # Exact, since they are so close.
    return csr_array((values, X.indices, X.indptr), X.shape), origin


def squared_lengths(X: csr_array) -> np.ndarray:
    squares = np.square(X.data, dtype=np.float64)
    return csr_array((squares, X.indices, X.indptr), X.shape).sum(axis=1)


@cpu_kernel
def _assign_rows(
    table: Table,
    frame: Frame,
    products: Products,
    start: int,
    labels: np.ndarray,
    squares: np.ndarray,
    measures: bool,
) -> bool:
    """Stage, multiply and rank 32 rows at a time. Return whether any lay out of the frame."""
    k, d = products.factors.shape
    tile, factors, nearest = scratch(d, np.float32), np.ones(LANES), np.empty(LANES, np.int32)
    shrink, is_far = np.float32(1) - products.rounding, False
    for first in range(0, len(labels), LANES):
        size = min(LANES, len(labels) - first)
        for lane in range(size if table.is_unit else 0):
            factors[lane] = row_factor(table, start + first + lane)
        starts, norms = minimum(lane_numbers(), size - 1) * d, full(0, np.float32)
        values = table.values[start + first]
        for feature in range(d):
            column = load(values, starts + feature)
            if frame.is_single:
                offsets = (cast(column, np.float32) - frame.single_origin[feature]) * frame.scale
            else:
                point = cast(column, np.float64) * load(factors, 0)
                offsets = cast((point - frame.origin[feature]) * frame.scale, np.float32)
            offsets = maximum(minimum(offsets, MAX_OFFSET), -MAX_OFFSET)
            store(tile, feature * LANES, offsets)
            norms += offsets * offsets
        least = second = full(np.inf, np.float32)
        best = full(0, np.int32)
        for one in range(0, k, 2):  # Two centres at once keep the multipliers busy.
            other = min(one + 1, k - 1)
            to_one = full(shrink * products.norms[one], np.float32)
            to_other = full(shrink * products.norms[other] if other > one else np.inf, np.float32)
            for feature in range(d):
                offsets = load(tile, feature * LANES)
                to_one += offsets * broadcast(products.factors, (one, feature))
                to_other += offsets * broadcast(products.factors, (other, feature))
            low, high = minimum(to_one, to_other), maximum(to_one, to_other)
            second = minimum(minimum(high, second), maximum(low, least))
            best = where(low < least, where(to_other < to_one, full(other, np.int32), one), best)
            least = minimum(low, least)
        lengths = norms + load(products.norms, best)
        is_sure = second - least > 2 * products.rounding * lengths + UNDERFLOW
        sure, far = mask_bits(is_sure), mask_bits(lengths >= MAX_OFFSET)
        store(nearest, 0, best)
        for lane in range(size):
            labels[first + lane] = nearest[lane]
        for lane in range(size if measures or (sure & ~far) != _ALL_LANES else 0):
            row, place = start + first + lane, first + lane
            if not (sure & ~far) >> lane & 1:
                is_far |= far >> lane & 1 != 0
                labels[place] = _nearest_exactly(table, row, products.centres)
            if measures:
                squares[place] = row_distance(
                    table, row, products.centres[np.uint32(labels[place])]
                )
    return is_far


@cpu_kernel(allocates=False, is_internal=True)
def _nearest_exactly(table: Table, row: int, centres: np.ndarray) -> int:
    nearest, least = 0, np.inf
    for centre in range(len(centres)):
        square = row_distance(table, row, centres[centre])
        if square < least:
            nearest, least = centre, square
    return nearest
