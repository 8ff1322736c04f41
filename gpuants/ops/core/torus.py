"""Cells, moves and claims on a square torus: the CPU's side of kernels/core/torus.cuh.

A cell is the number `row * side + column`. Ants step together: all decide from one state of the
grid and `claim` the cell that they want to change, and then each cell's winner acts.
"""

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline
from gpuants.backend.parallel import parallel_for
from gpuants.backend.random import below, shuffled, substream

EMPTY = -1
UNCLAIMED = 2**31 - 1
MAX_SIDE = 2**15 - 1  # Keeps the cells within what `shuffled` can permute.


def scatter(seeds: np.ndarray, stream: int, count: int, side: int) -> np.ndarray:
    """For each seed, `count` different random cells, on the host. Streams are independent."""
    cells = np.empty((len(seeds), count), np.int32)
    parallel_for(_scatter, len(seeds), 30 * cells.size, (seeds, stream, side * side, cells))()
    return cells


@cpu_kernel(allocates=False)
def _scatter(
    first: int, last: int, seeds: np.ndarray, stream: int, n_cells: int, cells: np.ndarray
) -> None:
    for colony in range(first, last):
        key = substream(substream(seeds[colony], 0), stream)  # Iteration i takes stream i + 1.
        for item in range(cells.shape[1]):
            cells[colony, item] = shuffled(key, item, n_cells)


@inline
def row_and_column(cell: int, side: int) -> tuple[np.int64, np.int64]:
    row = np.int64(np.uint32(cell) // np.uint32(side))  # A quicker division than divmod's.
    return row, cell - row * side


@inline
def wrapped(coordinate: int, side: int) -> np.int64:
    """Bring a coordinate that is at most one turn off the grid back onto it, with no branch."""
    turns = np.int64(coordinate < 0) - np.int64(coordinate >= side)
    return coordinate + side * turns


@inline
def shifted(cell: int, d_row: int, d_column: int, side: int) -> int:
    if max(abs(d_row), abs(d_column)) > side:
        d_row, d_column = d_row % side, d_column % side
    row, column = row_and_column(cell, side)
    return wrapped(row + d_row, side) * side + wrapped(column + d_column, side)


@inline
def random_move(key: np.uint64, index: int, cell: int, reach: int, side: int) -> int:
    """Draw any other cell within `reach` along each axis."""
    width = 2 * reach + 1
    choice = below(key, index, width * width - 1)
    row, column = row_and_column(choice + (choice >= width * width // 2), width)
    return shifted(cell, row - reach, column - reach, side)


@inline
def nearest_free(grid: np.ndarray, cell: int, side: int) -> int:
    """Search ring by ring, each from the middles of its edges. EMPTY if the grid is full."""
    for ring in range(side // 2 + 1):
        for along in range(ring + 1):
            for turn in range(8):
                across = -ring if turn & 1 else ring
                aside = -along if turn & 4 else along
                d_row, d_column = (across, aside) if turn & 2 else (aside, across)
                candidate = shifted(cell, d_row, d_column, side)
                if grid[candidate] == EMPTY:
                    return candidate
    return EMPTY


@inline
def claim_rank(ant: int, first: int, n_ants: int) -> int:
    """The ant's place in a queue that starts at ant `first`."""
    return wrapped(ant - first, n_ants)


@inline
def claim(claims: np.ndarray, cell: int, rank: int) -> None:
    claims[cell] = min(claims[cell], rank)


@inline
def won(claims: np.ndarray, cell: int, rank: int) -> bool:
    """True for one claimant of the cell, which is then open to claims again."""
    if claims[cell] != rank:
        return False
    claims[cell] = UNCLAIMED
    return True
