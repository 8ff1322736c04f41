"""The rows that travel: a first sample, and then rows drawn by how badly they fit its centres."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gpuants.engine.core.weights import ALL_ZERO, check_weights
from gpuants.engine.streaming.blocks import Block, Blocks

N_MISFITS = 2048
# A row is unforeseen if it costs so many times this quantile of the sample's rows.
_USUAL_QUANTILE, _UNFORESEEN_FACTOR = 0.999, 4
_MIN_UNFORESEEN_SHARE = 5e-4  # Of the cost. Less is not worth another search.


class Sample(NamedTuple):
    rows: np.ndarray  # Their numbers in the table.
    X: np.ndarray
    weights: np.ndarray  # The user's.

    @classmethod
    def of(cls, block: Block, places: np.ndarray) -> Self:
        weights = np.ones(len(places)) if block.weights is None else block.weights[places]
        return cls(places + block.first_row, _rows_at(block.X, places), weights)

    def take(self, places: np.ndarray) -> Self:
        return type(self)(*(array[places] for array in self))

    def merged(self, later: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self, later, strict=True)))


class Sampler(NamedTuple):
    """Draws about `size` rows: half of them evenly, and half by weight."""

    size: int
    n_rows: int  # With a weight above 0.
    total_weight: float
    seed: int
    check: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, blocks: Blocks, size: int, seed: int, check: Callable) -> Self:
        if blocks.weights is None:
            return cls(size, blocks.shape[0], blocks.shape[0], seed, check)
        n_rows, total = (
            int(np.count_nonzero(blocks.weights)),
            float(blocks.weights.sum(dtype=float)),
        )
        if not n_rows:
            raise ValueError(ALL_ZERO)
        # The last digits of the total depend on where the blocks are cut.
        return cls(size, n_rows, float(f"{total:.5g}"), seed, check)

    @property
    def takes_all(self) -> bool:
        return self.n_rows <= self.size

    def chances(self, weights: np.ndarray | float) -> np.ndarray:
        shares = (1 / self.n_rows + weights / self.total_weight) / 2
        return np.where(weights, 1 if self.takes_all else np.minimum(1, self.size * shares), 0)

    def draw(self, block: Block) -> Sample:
        """A larger `size` draws the same rows, and more."""
        chances = self.chances(1.0 if block.weights is None else block.weights)
        return Sample.of(block, np.flatnonzero(block.draws(self.seed) <= chances))

    def check_and_draw(self, block: Block) -> Sample:
        """The whole block is checked, so that bad input is refused before any search."""
        block = block._replace(X=self.check(block.X))
        check_block_weights(block)
        return self.draw(block)

    def for_all_rows(self, sample: Sample) -> np.ndarray:
        """The weights with which a sample stands for the whole table."""
        return sample.weights / self.chances(sample.weights)


class Misfits(NamedTuple):
    """Rows drawn in proportion to their weighted cost: those of the highest cost / draw.

    This is the priority sampling of Duffield, Lund and Thorup (2007).
    """

    sample: Sample
    costs: np.ndarray  # Not weighted.
    priorities: np.ndarray

    @classmethod
    def of(cls, block: Block, costs: np.ndarray, seed: int) -> Self:
        weighted = costs if block.weights is None else costs * block.weights
        priorities = np.divide(weighted, draws := block.draws(seed), out=draws)
        places = _highest(priorities)
        return cls(Sample.of(block, places), costs[places], priorities[places])

    def merged(self, later: Self) -> Self:
        priorities = np.r_[self.priorities, later.priorities]
        places = _highest(priorities)
        sample, costs = self.sample.merged(later.sample), np.r_[self.costs, later.costs]
        return type(self)(sample.take(places), costs[places], priorities[places])

    def chances(self, weighted_costs: np.ndarray) -> np.ndarray:
        """How likely rows of these costs were to be drawn."""
        if len(self.costs) < N_MISFITS:
            return np.where(weighted_costs > 0, 1.0, 0.0)
        return np.minimum(1, weighted_costs / self.priorities.min())

    def are_unforeseen(self, sample_costs: np.ndarray, total_cost: float) -> bool:
        """Whether much of the cost lies in rows unlike the sample's, as of a small, far group."""
        is_far = self.costs > _UNFORESEEN_FACTOR * np.quantile(sample_costs, _USUAL_QUANTILE)
        weighted = (self.costs * self.sample.weights)[is_far]
        return (weighted / self.chances(weighted)).sum() > _MIN_UNFORESEEN_SHARE * total_cost


def check_block_weights(block: Block) -> None:
    if block.weights is not None and block.weights.any():
        check_weights(block.weights, [], len(block.X))


def _rows_at(X: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`take` is quicker than an index, but would first copy all of a table in column order."""
    return X.take(places, axis=0) if X.flags.c_contiguous else np.ascontiguousarray(X[places])


def _highest(priorities: np.ndarray) -> np.ndarray:
    n_lower = max(0, len(priorities) - N_MISFITS)
    places = np.sort(np.argpartition(priorities, n_lower)[n_lower:])
    return places[priorities[places] > 0]
