import numpy as np

from gpuants.ops.core.colonies import STOPPED, make_colonies, read_colonies
from gpuants.ops.kmedoids.pheromone import (
    BASE_LEVEL,
    Patience,
    make_stalls,
    make_trail,
    plan_deposits,
    plan_selection_weights,
    plan_stall_test,
)


def test_agreement_and_early_success_each_shorten_the_wait(device):
    colonies = make_colonies(device, 3, n_clusters=1, best_cost=7.0, n_iter=[1, 9, 1])
    costs = device.xp.asarray([[7.0, 7.0], [7.0, 7.0], [7.0, 8.0]])
    step = plan_stall_test(
        device, colonies, costs, make_stalls(device, [(0, Patience(2, 1, 0))] * 3)
    )
    for n_stopped in (1, 2, 3):
        step()
        is_stopped = read_colonies(device, colonies)["status"] == STOPPED
        assert list(is_stopped) == [colony < n_stopped for colony in range(3)]


def test_the_trail_follows_the_ants_and_a_stall_stops_the_colony(device):
    fields = {"n_clusters": 2, "evaporation": 0.5, "alpha": [1, 2], "best_cost": 7.0}
    colonies, trail = make_colonies(device, 2, **fields), make_trail(device, 2, 4)
    medoids = device.xp.asarray([[[0, 1], [1, 3]]] * 2, np.int32)
    costs = device.xp.asarray([[7.0, 7.0], [7.0, 8.0]])
    steps = [
        plan_deposits(device, colonies, medoids, trail),
        plan_selection_weights(device, colonies, trail),
        plan_stall_test(device, colonies, costs, make_stalls(device, [(0, Patience(5, 5, 1))] * 2)),
    ]
    device.repeat(steps)(3)
    levels = np.outer([0.75, 0.875], [0.5, 1, 0, 0.5])  # The first agreed, and stopped after two.
    np.testing.assert_allclose(device.to_host(trail.levels), levels)
    shares = (levels + BASE_LEVEL / 2) / (1 + BASE_LEVEL / 2)
    np.testing.assert_allclose(device.to_host(trail.selection_weights), shares ** [[1], [2]])
    assert list(read_colonies(device, colonies)["status"] == STOPPED) == [True, False]
