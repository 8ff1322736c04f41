"""Objectives and deposit rules that users write."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuants import ACOC, MACOC, Shelokar, fit_many
from gpuants.backend.device import array_module, is_on_card
from tests.references import reference_cost

X, TRUTH = make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
X = 100 + 30 * X


def squares(X, labels):
    xp = array_module(X)
    members = (labels[:, :, None] == xp.arange(int(labels.max()) + 1)).astype(float)
    sums = members.transpose(0, 2, 1) @ X
    return (X**2).sum() - ((sums**2).sum(axis=2) / members.sum(axis=1)).sum(axis=1)


def below_zero(X, labels):
    return squares(X, labels) - 1e7


@pytest.mark.parametrize("method", [ACOC, partial(ACOC, update="online"), Shelokar])
def test_copies_of_the_built_in_rules_repeat_them(method, device):
    settings = {"n_ants": 4, "n_elite": 2, "mutation_rate": 0.1, "max_iter": 4, "random_state": 0}
    settings["device"] = device.name

    def inverse(costs):
        assert is_on_card(costs) == device.is_gpu
        assert len(costs) == 2 and costs[0] <= costs[1]
        return 1 / costs

    own = method(objective=squares, deposit=inverse, **settings).fit(X / 1000)
    for objective, deposit in [("wcss", "inverse"), ("wcss", inverse), (squares, "inverse")]:
        other = method(objective=objective, deposit=deposit, **settings).fit(X / 1000)
        np.testing.assert_array_equal(own.labels_, other.labels_)
        for name in ("cost_", "history_", "pheromone_", "cluster_centers_", "n_evaluations_"):
            np.testing.assert_allclose(getattr(own, name), getattr(other, name), rtol=1e-5)


@pytest.mark.parametrize("method", [ACOC, MACOC, partial(Shelokar, max_iter=400)])
def test_a_negative_objective_finds_the_groups_and_is_the_cost(method):
    target = reference_cost(X, TRUTH, "wcss") - 1e7 + 1
    model = method(objective=below_zero, target_cost=target, random_state=0, device="cpu").fit(X)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert model.cost_ == below_zero(X, model.labels_[None])[0] == model.history_[-1] < 0
    assert model.n_iter_ < model.max_iter


@pytest.mark.parametrize("method", [ACOC, MACOC])
def test_a_colony_is_the_same_alone_and_in_a_batch(method, device):
    shared = {"objective": below_zero, "deposit": lambda costs: costs / costs[0], "n_ants": 3}
    shared |= {"max_iter": 3, "device": device.name, "random_state": 0}
    variations = [{}, {"n_clusters": 5, "n_elite": 3}, {"max_iter": 1}]
    batch = fit_many([method(**shared | each) for each in variations], X)
    assert len({model.seconds_ for model in batch}) == 1
    for model, variation in zip(batch, variations, strict=True):
        alone = method(**shared | variation).fit(X)
        for name in ("labels_", "history_", "pheromone_"):
            np.testing.assert_array_equal(getattr(model, name), getattr(alone, name))


def test_an_objective_never_sees_an_empty_cluster_and_cannot_spoil_the_fit():
    def checking(X, labels):
        assert all(len(set(row)) == 6 for row in labels)
        assert not X.flags.writeable
        costs = squares(X, labels)
        labels[:] = 0
        return costs

    model = Shelokar(6, objective=checking, max_iter=5, random_state=0, device="cpu").fit(X[:8])
    assert model.cost_ == pytest.approx(reference_cost(X[:8], model.labels_, "wcss"))


def test_an_infinite_cost_forbids_a_solution():
    one, other = np.flatnonzero(TRUTH == 0)[:2]

    def apart(X, labels):
        return np.where(labels[:, one] == labels[:, other], np.inf, squares(X, labels))

    model = MACOC(objective=apart, max_iter=50, random_state=0, device="cpu").fit(X)
    assert model.labels_[one] != model.labels_[other]


def test_a_precomputed_matrix_arrives_in_its_own_unit():
    distances = 1e-9 * cdist(X, X)

    def within(table, labels):
        np.testing.assert_array_equal(table, distances)
        return ((labels[:, :, None] == labels[:, None]) * table).sum(axis=(1, 2))

    model = MACOC(objective=within, metric="precomputed", max_iter=20, random_state=0)
    assert adjusted_rand_score(TRUTH, model.fit(distances).labels_) == 1


def test_choosing_k_with_an_outlier_gives_the_own_cost():
    rows = np.r_[X, [[9e4, 9e4]]]
    model = ACOC("auto", objective=below_zero, k_range=(2, 4), max_iter=15, random_state=0)
    assert list(model.fit(rows).outliers_) == [60]
    assert adjusted_rand_score(np.r_[TRUTH, 3], model.labels_) == 1
    assert model.cost_ == below_zero(rows, model.labels_[None])[0]


def test_auto_gives_own_rules_no_card():
    large = partial(ACOC, 20, n_ants=256)
    assert not large()._workload(10**7, 8).reason_for_cpu(n_cores=8)
    assert large(objective=squares)._workload(10**7, 8).reason_for_cpu(n_cores=8)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"objective": lambda X, labels: 1.0}, r"each row of labels, in shape \(10,\), got \(\)"),
        ({"objective": lambda X, labels: labels}, r"got \(10, 60\)"),
        ({"objective": lambda X, labels: None}, "got NoneType"),
        ({"objective": lambda X, labels: [np.nan] * len(labels)}, "objective returned NaN"),
        ({"objective": lambda X, labels: [-np.inf] * len(labels)}, "-inf, which cannot be ranked"),
        ({"objective": lambda X, labels: [np.inf] * len(labels)}, "infinite cost for every"),
        ({"objective": below_zero, "deposit": "inverse"}, "needs costs of at least 0"),
        ({"objective": "no_such_module.cost"}, "cannot be imported"),
        ({"objective": "sqares"}, "or a function or its dotted name, got 'sqares'"),
        ({"objective": lambda X, labels: X[labels == 0]}, r"all ants at once.* and \(10, 60\)"),
        ({"deposit": lambda costs: 0.1}, r"one amount for each cost, in shape \(1,\), got \(\)"),
        ({"deposit": lambda costs: costs * np.nan}, "deposit returned NaN"),
        ({"deposit": "numpy.negative"}, "finite amounts of at least 0"),
    ],
)
def test_a_wrong_rule_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ACOC(max_iter=2, device="cpu", **settings).fit(X)


def test_weights_are_refused_beside_an_own_objective():
    with pytest.raises(ValueError, match="objective of your own"):
        ACOC(objective=squares).fit(X, sample_weight=np.ones(60))
