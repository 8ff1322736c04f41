"""Cities, fits and checks that the tests of AntTSP share."""

import math

import numpy as np

from gpuants import AntTSP

VARIANTS = ["ant_system", "max_min", "acs"]


def scattered(n_cities, n_columns=2, seed=0):
    return np.random.default_rng(seed).uniform(0, 1000, (n_cities, n_columns))


def fitted(X, variant="max_min", **settings):
    return AntTSP(variant, **{"device": "cpu", "random_state": 0, "max_iter": 50} | settings).fit(X)


def assert_sound(model, distances):
    tour = model.tour_
    assert sorted(tour) == list(range(len(distances)))
    assert tour[0] == 0
    np.testing.assert_allclose(model.edge_lengths_, distances[tour, np.roll(tour, -1)], rtol=1e-14)
    assert model.length_ == model.cost_ == model.history_[-1] == math.fsum(model.edge_lengths_)
    assert len(model.history_) == model.n_iter_
    assert (np.diff(model.history_) <= 0).all()


def assert_same(one, other):
    np.testing.assert_array_equal(one.tour_, other.tour_)
    np.testing.assert_array_equal(one.history_, other.history_)
    np.testing.assert_array_equal(one.pheromone_.data, other.pheromone_.data)
