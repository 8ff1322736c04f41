"""ACOC as array code: the baselines of the part `acoc`, in NumPy, CuPy, JAX and PyTorch.

They run the default settings, so weights are pheromone / distance^2 with no logarithms, and
distances and centroid sums are matrix products. Objects lie along the last axis.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from gpuants.backend.parallel import core_count

Q0, EVAPORATION, DEPOSIT = 0.0001, 0.1, 0.01
CELLS_IN_CACHE = 2**17
CELLS_ON_CARD = 2**28


class NumpyColony:
    """One ant a task, in pieces that stay in cache, on all cores."""

    def __init__(self, X, k, n_ants, shared):
        self.rows, self.k, self.shared = X.astype(np.float32), k, shared
        self.generators = [np.random.default_rng(ant) for ant in range(n_ants)]
        self.centres = [rng.choice(self.rows, k, replace=False) for rng in self.generators]
        self.pheromone = np.full((k, len(X)), 0.75, np.float32)
        size = CELLS_IN_CACHE // max(k, X.shape[1], 4)
        self.pieces = [slice(start, start + size) for start in range(0, len(X), size)]
        # With rows of ones and squared norms, one product gives the squared distances.
        self.columns = np.vstack([X.T, np.ones(len(X)), (X**2).sum(1)]).astype(
            np.float32, order="C"
        )
        self.clusters = np.arange(k, dtype=np.uint8)[:, None]
        self.pool, self.best = ThreadPoolExecutor(core_count()), np.inf

    def weigh(self, centres, piece):
        terms = np.c_[-2 * centres, (centres**2).sum(1), np.ones(self.k, np.float32)]
        weights = terms @ self.columns[:, piece]
        np.divide(self.pheromone[:, piece], np.maximum(weights, 1e-12, out=weights), out=weights)
        for j in range(1, self.k):
            weights[j] += weights[j - 1]
        return weights

    def run_ant(self, tables, ant):
        labels = np.empty(len(self.rows), np.uint8)
        sums = np.zeros((self.k, self.rows.shape[1] + 1))
        for number, piece in enumerate(self.pieces):
            cumulative = tables[number] if tables else self.weigh(self.centres[ant], piece)
            draws = self.generators[ant].random(cumulative.shape[1], np.float32)
            points = (draws - Q0) * (cumulative[-1] / (1 - Q0))
            chosen = (cumulative[:-1] <= points).view(np.uint8).sum(0, np.uint8)
            greedy = np.flatnonzero(draws < Q0)
            chosen[greedy] = np.diff(cumulative[:, greedy], axis=0, prepend=0).argmax(0)
            labels[piece] = chosen
            sums += (chosen == self.clusters).astype(np.float32) @ self.columns[:-1, piece].T
        self.centres[ant] = centres = (sums[:, :-1] / np.maximum(sums[:, -1:], 1)).astype("f4")
        cost = 0.0
        for piece in self.pieces:
            gaps = centres.take(labels[piece], axis=0)
            gaps -= self.rows[piece]
            gaps *= gaps
            cost += float(np.sqrt(gaps @ np.ones(gaps.shape[1], np.float32)).sum())
        return cost, labels

    def iterate(self):
        with threadpool_limits(1):
            tables = self.shared and list(
                self.pool.map(partial(self.weigh, self.centres[0]), self.pieces)
            )
            ants = list(self.pool.map(partial(self.run_ant, tables), range(len(self.centres))))
        leader = min(range(len(ants)), key=lambda ant: ants[ant][0])
        cost, labels = ants[leader]
        self.best = min(self.best, cost)
        self.pheromone *= 1 - EVAPORATION
        self.pheromone += (labels == self.clusters) * np.float32(DEPOSIT * self.best / cost)
        if self.shared:
            self.centres[0] = self.centres[leader]


def label_ants(xp, rows, columns, clusters, pheromone, centres, draws):
    """Labels, means and costs of some ants, from (1 or ants, k, d) centres and (ants, n) draws."""
    norms = (centres * centres).sum(2)[:, :, None] + (columns * columns).sum(0)
    weights = pheromone / (norms - 2 * centres @ columns).clip(1e-12)
    cumulative = weights.cumsum(1)
    points = (draws - Q0) / (1 - Q0) * cumulative[:, -1]
    labels = xp.where(draws < Q0, weights.argmax(1), (cumulative[:, :-1] <= points[:, None]).sum(1))
    one = xp.ones_like(draws[:1, :1])
    members = xp.where(labels[:, None] == clusters, one, 0 * one)
    means = members @ rows / members.sum(2).clip(1)[:, :, None]
    squares = (means * means).sum(2)[:, :, None] + (columns * columns).sum(0) - 2 * means @ columns
    return labels, means, xp.sqrt((squares * members).sum(1).clip(0)).sum(1)


class CardColony:
    """As many ants at a time as fit, in "cupy", "jax" or "torch"; the last two are compiled."""

    def __init__(self, library, X, k, n_ants, shared):
        if library == "cupy":
            import cupy as xp

            upload, compiled = xp.asarray, lambda function: function
            generator = xp.random.default_rng(0)
            self.draw = lambda shape: upload(generator.random(shape, dtype=np.float32))
        elif library == "jax":
            import jax
            import jax.numpy as xp

            jax.devices("gpu")  # It raises if JAX would fall back to the CPU.
            upload, compiled, seeds = xp.asarray, jax.jit, iter(range(2**31))
            self.draw = lambda shape: jax.random.uniform(jax.random.key(next(seeds)), shape)
        else:
            import torch as xp

            upload, compiled = (
                partial(xp.as_tensor, device="cuda"),
                partial(xp.compile, dynamic=False),
            )
            self.draw = partial(xp.rand, device="cuda")
            xp.compiler.reset()
        X, rng = X.astype(np.float32), np.random.default_rng(0)
        self.xp, self.shared, self.n_ants, self.best = xp, shared, n_ants, np.inf
        self.fixed = upload(X), upload(X.T.copy()), upload(np.arange(k)[:, None])
        self.pheromone = upload(np.full((k, len(X)), 0.75, np.float32))
        self.centres = upload(np.array([rng.choice(X, k, replace=False) for _ in range(n_ants)]))
        self.label_ants = compiled(partial(label_ants, xp))
        self.at_once = min(n_ants, 2 ** int(np.log2(max(1, CELLS_ON_CARD // (k * len(X))))))

    def iterate(self):
        results = []
        for first in range(0, self.n_ants, self.at_once):
            centres = (
                self.centres[:1] if self.shared else self.centres[first : first + self.at_once]
            )
            draws = self.draw((self.at_once, self.pheromone.shape[1]))
            results.append(self.label_ants(*self.fixed, self.pheromone, centres, draws))
        labels, means, costs = zip(*results, strict=True)
        means, costs = self.xp.concatenate(means), self.xp.concatenate(costs)
        leader = int(costs.argmin())
        cost = float(costs[leader])
        self.best = min(self.best, cost)
        used = labels[leader // self.at_once][leader % self.at_once] == self.fixed[2]
        self.pheromone = (1 - EVAPORATION) * self.pheromone
        self.pheromone = self.xp.where(
            used, self.pheromone + DEPOSIT * self.best / cost, self.pheromone
        )
        self.centres = means[leader : leader + 1] if self.shared else means
