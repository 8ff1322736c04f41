"""Find the totals of a table that is never held whole, from a short table with the same sums."""

from typing import NamedTuple, Self

import numpy as np

from gpuants.data.cells.totals import find_sums

MAX_NAMED_ROWS = 2000
_KEPT_ROWS = 12  # At each end, and from each named row on: enough terms to make a sum convincing.


class Outline(NamedTuple):
    """The rows that are named like a total, a few others, and the sums of the stretches between."""

    amounts: np.ndarray  # (numeric columns, entries)
    row_numbers: np.ndarray  # 0 for the sum of a stretch.
    is_named: np.ndarray
    n_named: int  # With those beyond MAX_NAMED_ROWS, which count as ordinary rows.

    @classmethod
    def of(cls, amounts: np.ndarray, row_numbers: np.ndarray, is_named: np.ndarray) -> Self:
        count, named = len(row_numbers), np.flatnonzero(is_named)[:MAX_NAMED_ROWS]
        starts = np.r_[0, named, count - _KEPT_ROWS][:, None] + np.arange(_KEPT_ROWS + 1)
        starts = np.unique(starts[(starts >= 0) & (starts < count)])
        is_row = np.diff(starts, append=count) == 1
        return cls(
            np.add.reduceat(np.where(np.isnan(amounts), 0, amounts), starts, axis=1),
            np.where(is_row, row_numbers[starts], 0),
            np.isin(starts, named),
            int(is_named.sum()),
        )

    def merged(self, later: Self) -> Self:
        both = self.of(*map(np.hstack, zip(self[:-1], later[:-1], strict=True)))
        return both._replace(n_named=self.n_named + later.n_named)

    def totals(self) -> np.ndarray:
        """The numbers of the rows that add up others."""
        found = self.row_numbers[find_sums(list(self.amounts), np.flatnonzero(self.is_named))]
        if self.n_named > MAX_NAMED_ROWS and np.count_nonzero(found) > 1:
            raise unchecked_total(found[found > 0][0])
        return found[found > 0]


def unchecked_total(row_number: int) -> ValueError:
    return ValueError(
        f"row {row_number} seems to be a total, which cannot be checked in blocks. Remove such "
        "rows, or use them as data with data.totals=keep"
    )
