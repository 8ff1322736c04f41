"""What an ant sees in the square window round a cell, for the CPU's twins."""

import numpy as np

from gpuants.backend.jit import inline
from gpuants.backend.simd import load, mask_bits, trailing_zeros
from gpuants.ops.core.torus import EMPTY, row_and_column, wrapped
from gpuants.ops.distances.dissimilarity import Dissimilarity, dissimilarity
from gpuants.ops.sorting.world import ColonyWorld

_SPARE_WORDS = 32  # Two cache lines, so that cores do not write to the same one.


def make_scratch(n_colonies: int, size: int, dtype: type = np.uint32) -> np.ndarray:
    """A zeroed list of `size` numbers for each colony, with room to spare for whole lanes."""
    return np.zeros((n_colonies, size + _SPARE_WORDS), dtype)


@inline
def similarity_around(
    colony: ColonyWorld,
    measure: Dissimilarity,
    item: int,
    cell: int,
    radius: int,
    sharpness: float,
) -> np.float32:
    """The sum of `1 - dissimilarity * sharpness` over the objects round `cell`.

    Most cells are empty, so several rows are first packed into a word with a bit for each cell,
    and only the set bits are visited.
    """
    grid, side, width = colony.grid, colony.side, 2 * radius + 1
    row, column = row_and_column(cell, side)
    left = wrapped(column - radius, side)
    shift = 3 if width <= 8 else 4  # A row takes 8 or 16 bits.
    total = np.float32(0)
    for first in range(0, width, 64 >> shift):
        top, occupied = row - radius + first, 0
        for line in range(min(64 >> shift, width - first)):
            bits = _occupied(grid, wrapped(top + line, side) * side, left, width, side)
            occupied |= (bits & ~(np.int64(first + line == radius) << radius)) << (line << shift)
        while occupied:
            bit = trailing_zeros(occupied)
            occupied &= occupied - 1
            line, across = bit >> shift, bit & ((1 << shift) - 1)
            other = grid[np.uint64(wrapped(top + line, side) * side + wrapped(left + across, side))]
            total += np.float32(1) - dissimilarity(measure, item, other) * sharpness
    return total


@inline
def list_around(colony: ColonyWorld, cell: int, radius: int, members: np.ndarray) -> np.int64:
    """List the objects round `cell` in `members`, and return their number."""
    row, column = row_and_column(cell, colony.side)
    count = np.uint64(0)
    for d_row in range(-radius, radius + 1):
        start = wrapped(row + d_row, colony.side) * colony.side
        for d_column in range(-radius, radius + 1):
            other_cell = start + wrapped(column + d_column, colony.side)
            other = colony.grid[np.uint64(other_cell)]
            members[count] = other
            count += np.uint64((other != EMPTY) & (other_cell != cell))
    return np.int64(count)


@inline
def _occupied(grid: np.ndarray, row_start: int, left: int, width: int, side: int) -> np.int64:
    """A bit for each of `width` cells from column `left`. It reads up to 31 cells past them."""
    bits = np.int64(mask_bits(load(grid, row_start + left) > EMPTY))
    to_edge = side - left
    if to_edge < width:
        beyond = np.int64(mask_bits(load(grid, row_start) > EMPTY))
        bits = bits & ((1 << to_edge) - 1) | beyond << to_edge
    return bits & ((1 << width) - 1)
