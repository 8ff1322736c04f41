"""AntTSP under a time limit, and its estimates of work and memory."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

from gpuants import AntTSP, fit_many
from gpuants.engine.core.batch import Control
from gpuants.engine.tours import colonies
from gpuants.ops.tours import candidates, construct, local_search
from tests.emulator.cupy_on_cpu import state as emulator
from tests.memory import traced_memory
from tests.methods.tours import VARIANTS, assert_same, assert_sound, fitted, scattered


def tick_on_each_look(monkeypatch):
    """Make a fit's clock count how often it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(Control, "now", lambda self: next(ticks))


def test_a_time_limit_alone_lifts_the_limit_on_iterations():
    X = scattered(12)
    assert fitted(X, max_iter=None).n_iter_ == 1000
    model = fitted(X, max_iter=None, time_limit=1000, n_ants=2, max_evaluations=2201)
    assert (model.n_iter_, model.n_evaluations_) == (1100, 2200)
    assert_sound(model, cdist(X, X))


@pytest.fixture
def small_parts(monkeypatch):
    """Make a hundred cities run in as many parts as thousands do."""
    monkeypatch.setattr(candidates, "_NANOSECONDS_BETWEEN_CHECKS", 100_000)
    monkeypatch.setattr(colonies, "_PART_NANOSECONDS", 1)
    monkeypatch.setattr(construct, "_MIN_STEPS_PER_PART", 20)
    monkeypatch.setattr(local_search, "_PART_BUDGET_PER_CORE", 10_000)
    monkeypatch.setattr(local_search, "_PART_BUDGET_ON_CARD", 10_000)
    for module in (candidates, local_search):
        monkeypatch.setattr(module, "core_count", lambda: 1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_limit_that_is_not_reached_changes_nothing(variant, small_parts):
    X = scattered(100)
    assert_same(fitted(X, variant, max_iter=3), fitted(X, variant, max_iter=3, time_limit=1000))


@pytest.mark.parametrize("variant", VARIANTS)
def test_wherever_the_time_ends_there_is_a_good_tour(variant, small_parts, monkeypatch):
    monkeypatch.setattr(colonies, "MAX_CITIES_WITHOUT_GREEDY_ANT", 50)
    tick_on_each_look(monkeypatch)
    X = scattered(100)
    distances, greedy = cdist(X, X), [0]
    while len(greedy) < len(X):
        greedy.append(min(set(range(100)) - set(greedy), key=distances[greedy[-1]].__getitem__))
    settings = {"max_iter": None, "n_ants": 3, "local_search": True}
    models = [fitted(X, variant, time_limit=limit, **settings) for limit in range(1, 120, 3)]
    for limit, model in zip(range(1, 120, 3), models, strict=True):
        assert_sound(model, distances)
        assert model.seconds_ < limit + 10
    lengths = [model.length_ for model in models]
    assert lengths[0] == pytest.approx(distances[greedy, np.roll(greedy, 1)].sum())
    assert lengths == sorted(lengths, reverse=True)
    assert lengths[-1] < 0.9 * lengths[0]


def test_a_card_searches_a_long_tour_in_several_launches(gpu, small_parts, monkeypatch):
    monkeypatch.setattr(local_search, "_MAX_CITIES_IN_ONE_LAUNCH", 10)
    X, settings = scattered(41), {"metric": "euc_2d", "n_ants": 2, "max_iter": 2}
    wanted = fitted(X, **settings).tour_
    np.testing.assert_array_equal(fitted(X, device="gpu", **settings).tour_, wanted)
    monkeypatch.setattr(colonies, "MAX_CITIES_WITHOUT_GREEDY_ANT", 10)
    late = fitted(X, device="gpu", time_limit=1e-9, n_candidates=2, **settings)
    assert_sound(late, np.floor(cdist(X, X) + 0.5))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_workload_claims_no_more_blocks_than_are_launched(gpu, variant):
    if gpu.xp.__name__ == "cupy":
        pytest.skip("only the emulator counts")
    model = AntTSP(variant, metric="euc_2d", n_ants=5, max_iter=1, device="gpu")
    fit_many([clone(model) for _ in range(3)], scattered(6))
    assert 0 <= emulator.blocks["tour_building"] - 3 * model._workload(6, 2).blocks < 1


@pytest.mark.parametrize(
    ("variant", "n_cities", "n_ants"),
    [("max_min", 8000, 2), ("acs", 500, 500), ("ant_system", 700, 99)],
)
def test_the_memory_estimate_is_close_to_the_peak(variant, n_cities, n_ants):
    X, settings = scattered(n_cities), {"max_iter": 1, "n_ants": n_ants, "local_search": False}
    fitted(X[:20], variant, **settings)  # It compiles.
    with traced_memory() as memory:
        model = fitted(X, variant, **settings)
    recipe = model._recipe(n_cities)
    estimate = colonies.shared_bytes(recipe) + colonies.colony_bytes(recipe, n_cities)
    assert 0.8 * memory.peak < estimate < 1.3 * memory.peak


def test_ant_system_sets_up_no_trails_that_it_has_no_time_for(monkeypatch):
    monkeypatch.setattr("gpuants.engine.tours.recipe._MAX_CITIES_WITH_QUICK_TRAILS", 10)
    monkeypatch.setattr("gpuants.engine.tours.recipe._SECONDS_PER_TRAIL", 1.0)
    X = np.random.default_rng(0).random((30, 2))
    short, ample = (fitted(X, "ant_system", time_limit=limit, max_iter=2) for limit in (1e3, 1e4))
    assert (short.n_evaluations_, short.pheromone_.nnz) == (1, 0)
    assert (ample.n_evaluations_, ample.pheromone_.nnz) == (60, 30 * 29)
