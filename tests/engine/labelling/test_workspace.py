"""Stepping the labelling ants, and what they ask of a device."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons

from gpuants import ACOC, MACOC, Shelokar
from gpuants.engine.labelling import medoids
from gpuants.engine.simulate import simulate
from tests.emulator.cupy_on_cpu import state as emulator
from tests.memory import traced_memory
from tests.references import reference_cost

METHODS = {
    "shared": ACOC,
    "online": partial(ACOC, update="online"),
    "macoc": MACOC,
    "shelokar": Shelokar,
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
X = 50 + 7 * make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)[0]


@pytest.fixture
def emulated(gpu):
    if gpu.xp.__name__ == "cupy":
        pytest.skip("only the emulator counts")
    return gpu


@every_method
def test_states_are_in_the_users_units_and_end_as_the_fit(method, device):
    settings = {"n_ants": 4, "max_iter": 3, "random_state": 0, "device": device.name}
    model = method(**settings)
    for state in simulate(model, X):
        ants = zip(state.ant_labels, state.ant_centres, strict=True)
        costs = [np.linalg.norm(X - centres[labels], axis=1).sum() for labels, centres in ants]
        np.testing.assert_allclose(state.ant_costs, costs, rtol=1e-5)
        cost = np.linalg.norm(X - state.centres[state.labels], axis=1).sum()
        assert state.cost == pytest.approx(cost, rel=1e-5)
        pheromone = state.pheromone
    np.testing.assert_array_equal(pheromone, model.pheromone_)
    fitted = method(**settings).fit(X)
    for name in ("labels_", "history_", "pheromone_", "n_evaluations_"):
        np.testing.assert_array_equal(getattr(model, name), getattr(fitted, name))


@pytest.mark.parametrize("method", [ACOC, METHODS["online"], Shelokar])
def test_ants_follow_a_pheromone_that_is_set(method, device):
    wanted = np.arange(60) % 3
    model = method(n_ants=4, max_iter=2, random_state=0, device=device.name)
    steps = simulate(model.set_params(mutation_rate=0), X)
    next(steps).pheromone = 1e9 * np.eye(3)[wanted]
    assert (next(steps).ant_labels == wanted).all()


def test_macocs_ants_follow_a_pheromone_that_is_set_and_it_evaporates(device):
    """With 4 rows and 3 medoids, some of the 12 ants draw the best medoids again."""
    rows = np.array([[0.0], [1], [5], [9]])
    model = MACOC(n_ants=12, max_iter=3, evaporation=0.5, random_state=0, device=device.name)
    steps = simulate(model, rows)
    state = next(steps)
    best = state.centres[:, 0]
    state.pheromone = np.where(best == 9, 1e9, 0)
    state = next(steps)
    free_row = np.flatnonzero(~np.isin(rows[:, 0], best))[0]
    again = [ant for ant in range(12) if set(state.ant_centres[ant, :, 0]) == set(best)]
    assert again
    assert all(state.ant_centres[ant, state.ant_labels[ant, free_row]] == 9 for ant in again)
    np.testing.assert_array_equal(state.centres[:, 0], best)
    np.testing.assert_allclose(state.pheromone[:, best == 9], 5e8)
    state.pheromone[:] = 8
    np.testing.assert_allclose(next(steps).pheromone, 4, atol=0.011)


def test_states_on_path_sites_have_all_rows_and_the_users_unit(monkeypatch):
    monkeypatch.setattr(medoids, "MAX_PATH_SITES", 200)
    moons = 100 * make_moons(300, noise=0.05, random_state=0)[0]
    model = MACOC(2, metric="path", max_iter=4, random_state=0, device="cpu")
    for state in simulate(model, moons):
        assert state.ant_labels.shape == (10, 300)
        state.pheromone = np.ones((300, 2))
        labels = state.labels
    assert (labels == model.labels_).mean() > 0.9
    assert 0.5 < model.history_[-1] / model.cost_ < 2
    assert model.pheromone_.shape == (300, 2)


def test_a_short_time_limit_lowers_the_number_of_path_sites():
    moons = make_moons(5100, noise=0.05, random_state=0)[0]
    model = MACOC(2, metric="path", time_limit=1e-6, random_state=0, device="cpu").fit(moons)
    assert 200 < len(np.unique(model.pheromone_, axis=0)) <= 256
    np.testing.assert_array_equal(model.predict(moons), model.labels_)


@pytest.mark.parametrize(
    ("method", "metric"), [(ACOC, "euclidean"), (MACOC, "cosine"), (MACOC, "precomputed")]
)
def test_a_table_on_the_card_stays_there(emulated, method, metric):
    rows = make_blobs(1000, 40, random_state=0)[0]
    table = cdist(rows[:300], rows[:300]) if metric == "precomputed" else rows
    settings = {"metric": metric, "objective": "calinski_harabasz", "n_ants": 2, "max_iter": 1}
    on_card, before = emulated.xp.asarray(table), emulator.fetched_bytes
    model = method(random_state=0, **settings).fit(on_card)
    predicted = model.predict(on_card)
    assert emulator.fetched_bytes - before < table.nbytes / 3
    expected = method(random_state=0, device="gpu", **settings).fit(table)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(predicted, expected.set_params(device="cpu").predict(table))
    assert model.cost_ == pytest.approx(expected.cost_)


def test_the_cpu_takes_a_table_from_the_card_if_asked(gpu):
    model = ACOC(max_iter=9, device="cpu").fit(gpu.xp.asarray(X))
    assert model.device_ == "cpu"
    assert model.cost_ == pytest.approx(reference_cost(X, model.labels_))


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (ACOC(n_ants=40), "sample"),
        (ACOC(update="per_ant", n_ants=3), "sample"),
        (ACOC(update="online", n_ants=3), "walk"),
        (ACOC(objective="silhouette", n_ants=4), "silhouettes"),
        (MACOC(n_ants=3), "sample"),
        (Shelokar(n_ants=4), "sample"),
    ],
    ids=repr,
)
def test_a_workload_has_the_blocks_of_its_launch(emulated, model, kernel):
    next(simulate(model.set_params(max_iter=2), make_blobs(300, random_state=0)[0], every=2))
    assert model._workload(300, 2).blocks == emulator.blocks[kernel]


@pytest.mark.parametrize(
    ("model", "n", "d"),
    [
        (ACOC(), 30_000, 2),
        (ACOC(20, update="online"), 10_000, 20),
        (ACOC(objective="silhouette"), 1500, 2),
        (MACOC(), 20_000, 8),
        (Shelokar(), 20_000, 3),
    ],
    ids=repr,
)
def test_the_memory_estimate_is_close_to_the_peak(cpu, model, n, d):
    rows = np.random.default_rng(0).normal(size=(n, d))
    model.set_params(max_iter=3, device="cpu").fit(rows[:300])  # It compiles.
    with traced_memory() as memory:
        model.fit(rows)
    estimate = model._host_bytes(n, d) + model._colony_bytes(model._prepare(rows), cpu)
    assert 0.9 < estimate / memory.peak < 1.6
