"""What all ants on a grid share: stepping, budgets, and the estimates of their work and memory."""

from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from gpuants import (
    ATTA,
    GA2C2A,
    Deneubourg,
    EntropyAnts,
    FuzzyAnts,
    GeneticClustering,
    HeapAnts,
    LumerFaieta,
    fit_many,
)
from gpuants.backend.workload import MIN_BLOCKS
from gpuants.engine.simulate import simulate
from tests.emulator.cupy_on_cpu import state as emulator
from tests.memory import traced_memory

X = make_blobs(60, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)[0]
ON_GRIDS = {
    "deneubourg": Deneubourg,
    "lumer_faieta": LumerFaieta,
    "atta": ATTA,
    "entropy": EntropyAnts,
    "heap": HeapAnts,
    "carried_heaps": partial(HeapAnts, merge="ants", merge_iter=20),
    "fuzzy": FuzzyAnts,
    "ga2c2a": partial(GA2C2A, population_size=6, max_generations=4),
}
WITH_GENETIC = ON_GRIDS | {"genetic": partial(GeneticClustering, population_size=6)}
every_grid = pytest.mark.parametrize("method", ON_GRIDS.values(), ids=ON_GRIDS)
with_genetic = pytest.mark.parametrize("method", WITH_GENETIC.values(), ids=WITH_GENETIC)


def small(method, **settings):
    return method(**{"max_iter": 30, "device": "cpu", "random_state": 0} | settings)


@pytest.mark.parametrize(
    ("device", "name"),
    [("cpu", name) for name in WITH_GENETIC] + [("gpu", "lumer_faieta"), ("gpu", "ga2c2a")],
    indirect=["device"],
)
def test_reading_every_state_changes_nothing(device, name):
    model = small(WITH_GENETIC[name], device=device.name)
    expected, seen = clone(model).fit(X), []
    for state in simulate(model, X, every=13):
        seen.append((state.iteration, state.evaluations, state.cost))
        labels, centres, positions, loads = (
            state.labels,
            state.centres,
            state.positions,
            state.ant_loads,
        )
        assert (centres is None) == (not hasattr(model, "predict"))
        if positions is not None:
            assert state.ant_positions.shape == (expected.n_ants_, 2)
            assert (positions[loads[loads >= 0]] == -1).all()
            assert 0 <= state.ant_positions.min() <= state.ant_positions.max() < expected.grid_size_
    assert (np.diff(np.array(seen)[:, :2], axis=0) > 0).all()
    assert seen[-1][1:] == (model.n_evaluations_, pytest.approx(model.cost_))
    np.testing.assert_array_equal(labels, model.labels_)
    for key in ("labels_", "cost_", "history_", "n_iter_"):
        np.testing.assert_array_equal(getattr(model, key), getattr(expected, key), key)


@pytest.mark.parametrize(
    "name", ["deneubourg", "lumer_faieta", "entropy", "heap", "carried_heaps", "fuzzy"]
)
def test_a_break_gives_the_clusters_of_a_run_that_short(name):
    model = small(ON_GRIDS[name], max_iter=1000)
    for state in simulate(model, X, every=200):
        shown = state.labels
        break
    short = small(ON_GRIDS["heap" if name == "carried_heaps" else name], max_iter=200).fit(X)
    assert (model.n_iter_, model.cost_) == (200, short.cost_)
    np.testing.assert_array_equal(model.positions_, short.positions_)
    np.testing.assert_array_equal(model.labels_, shown)


def test_a_generation_shows_each_chromosomes_clusters_and_cost():
    model, iterations = small(GeneticClustering, max_iter=100), []
    for state in simulate(model, X):
        iterations.append(state.iteration)
        ants = zip(state.ant_labels, state.ant_centres, state.ant_costs, strict=True)
        for labels, centres, cost in ants:
            assert cost == pytest.approx(np.square(X - centres[labels]).sum(), rel=1e-4)
    assert iterations == list(range(1, model.n_iter_ + 1))
    assert model.n_iter_ < 100


def test_ga2c2as_history_has_both_stages():
    rows = np.random.default_rng(0).random((150, 2))
    models = [GA2C2A(5, max_iter=n, record_every=250, random_state=n) for n in (1000, 600)]
    for model in fit_many(models, rows):
        of_ants = model.history_[model.n_generations_ :]
        shorter = [clone(model).set_params(max_iter=s.iteration) for s in model.snapshots_[1:]]
        np.testing.assert_allclose(of_ants, [each.cost_ for each in fit_many(shorter, rows)], 1e-5)
        assert len(set(of_ants)) > 1
        assert model.history_[-1] == model.cost_


@with_genetic
def test_a_budget_is_used_and_kept(method):
    for model in fit_many([small(method, max_evaluations=n) for n in (61, 89)], X):
        assert model.max_evaluations - 20 < model.n_evaluations_ <= model.max_evaluations
    with pytest.raises(ValueError, match="max_evaluations=5 is less than one iteration"):
        small(method, max_evaluations=5).fit(X)


@with_genetic
def test_a_workload_has_no_more_blocks_than_its_launches(gpu, method):
    if gpu.xp.__name__ == "cupy":
        pytest.skip("only the emulator counts")
    models = [small(method, max_iter=2, device="gpu") for _ in range(3)]
    emulator.blocks.clear()
    fit_many(models, X)
    is_genetic = isinstance(models[0], GeneticClustering)
    own = ["sum_members"] if is_genetic else ["walk", "grid_density", "grid_atta", "grid_entropy"]
    (launched,) = (emulator.blocks[name] for name in own if name in emulator.blocks)
    claimed = sum(model._workload(*X.shape).blocks for model in models)
    # The genetic algorithm's last launch labels the rows by its best chromosome alone.
    assert claimed == (launched * models[0].population_size if is_genetic else launched)


@every_grid
def test_one_long_walk_never_fills_a_card(method):
    assert method(n_ants=1000, max_iter=10**7)._workload(50_000, 2).blocks == 1 < MIN_BLOCKS


@pytest.mark.parametrize("name", WITH_GENETIC)
@pytest.mark.parametrize("shape", [(10_000, 2), (4000, 60)])
def test_the_memory_estimate_is_near_the_peak(cpu, name, shape):
    rows = make_blobs(*shape, random_state=0)[0]
    model = small(WITH_GENETIC[name], max_iter=8)
    model.fit(rows)  # Loads all the code that this shape needs.
    data = model._prepare(model._check_input(rows))
    estimate = model._host_bytes(*shape) + model._colony_bytes(data, cpu)
    with traced_memory() as memory:
        model.fit(rows)
    assert 0.25 * estimate < memory.peak < estimate
