import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuants.backend.jit import cpu_kernel
from gpuants.ops.core.torus import EMPTY
from gpuants.ops.distances import dissimilarity as measures
from gpuants.ops.distances.space import make_space
from gpuants.ops.sorting.survey import flip, look_around, make_survey, survey_of
from gpuants.ops.sorting.world import colony_of, make_world

SIDE = 21


@cpu_kernel
def look_after_a_pick(world, surveys, measure, cell, radius):
    colony, survey = colony_of(world, 0), survey_of(surveys, 0)
    if colony.cells[0] != EMPTY:
        flip(survey, colony.cells[0], colony.side)
        colony.grid[colony.cells[0]] = EMPTY
        colony.cells[0] = EMPTY
    seen = look_around(survey, colony, measure, 0, cell, radius)
    return seen.n_objects, seen.total, seen.largest


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize(
    ("metric", "d"),
    [
        *((metric, d) for metric in ("euclidean", "manhattan", "cosine") for d in (3, 20, 70)),
        ("chebyshev", 20),
        ("precomputed", 3),
    ],
)
def test_windows_match_brute_force(cpu, monkeypatch, metric, d, n):
    monkeypatch.setattr(measures, "MAX_TABLE_ROWS", n - 1)
    X = np.random.default_rng(0).normal(size=(n, d))
    gaps = cdist(X, X, {"manhattan": "cityblock", "precomputed": "euclidean"}.get(metric, metric))
    given = gaps + 1e-4 * np.eye(n) if metric == "precomputed" else X
    measure = measures.make_dissimilarity(make_space(given, metric), given)
    first = measures.dissimilarities(measure, np.arange(1), np.arange(1, 2)).item()
    gaps = np.minimum(gaps[0, 1:] * first / gaps[0, 1], 1)
    world = make_world(cpu, np.zeros(1, np.uint64), n, 1, SIDE)
    surveys, places = make_survey(world, measure), np.divmod(world.cells[0, 1:], SIDE)
    for cell in range(0, SIDE**2, 4):
        radius = 1 + cell % 5
        apart = np.abs(np.transpose(places) - divmod(cell, SIDE))
        reach = np.minimum(apart, SIDE - apart).max(axis=1)
        seen = gaps[(reach > 0) & (reach <= radius)]
        expected = len(seen), seen.sum(), seen.max(initial=0)
        found = look_after_a_pick(world, surveys, measure, cell, radius)
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)
