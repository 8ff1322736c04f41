"""What a replay holds, against the states of the same run."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gpuants
from gpuants import ACOC, AntKMedoids, AntTSP, Deneubourg, LumerFaieta, replay, simulate
from gpuants.methods.baselines import KMeansBaseline
from gpuants.report.page import COLOURS
from gpuants.report.replay import page, scenes
from gpuants.report.replay.frames import STAGE_STEPS, rgba

X, Y = make_blobs(60, random_state=1)
NAMES = [name for name in gpuants.__all__ if hasattr(getattr(gpuants, name), "fit")]
NAMES.remove("AutoAnts")  # It has no colony of its own.


def seeded(kind, **settings):
    model = kind(device="cpu", random_state=0)
    return model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})


def layer(frame, name):
    """The topmost layer of this name."""
    return [each for each in frame.layers if each.name == name][-1]


def groups(colours):
    return np.unique(colours[:, :3], axis=0, return_inverse=True)[1].ravel()


def stored(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def test_a_replay_balances_the_demands_that_it_is_given():
    model = seeded(gpuants.AntKMeans, n_clusters=3, balance=0.05, max_iter=5)
    demand = np.linspace(1, 9, len(X))
    replay(model, X, demand=demand)
    assert np.bincount(model.labels_, demand) == pytest.approx(demand.sum() / 3, rel=0.05)


@pytest.mark.parametrize("name", NAMES)
def test_every_colony_is_replayed_and_ends_as_its_fit(name, tmp_path):
    model = seeded(getattr(gpuants, name), n_clusters=3, max_iter=70)
    plain, recorded = clone(model).fit(X), replay(model, X)
    for attribute in ("tour_" if name == "AntTSP" else "labels_", "cost_", "history_"):
        np.testing.assert_array_equal(getattr(model, attribute), getattr(plain, attribute))
    recorded.save(tmp_path / "replay.html")
    *steps, result = stored(tmp_path / "replay.html")["frames"]
    assert (result["cost"], result["evaluations"]) == (model.cost_, model.n_evaluations_)
    assert steps[0]["iteration"] == 1
    assert (np.diff([frame["iteration"] for frame in steps]) > 0).all()


def test_points_show_the_best_labels_the_pheromone_and_the_ants_centres():
    model, rows = seeded(ACOC, n_clusters=3, max_iter=8), scenes._sample(len(X), len(X))
    frames = replay(clone(model), X).film.frames
    for state, frame in zip(simulate(model, X), frames, strict=False):
        points = layer(frame, "Points")
        assert adjusted_rand_score(groups(points.colours), state.labels[rows]) == 1
        shares = (state.pheromone / state.pheromone.sum(1)[:, None])[rows, state.labels[rows]]
        assert (np.diff(points.colours[shares.argsort(), 3].astype(int)) >= 0).all()
        assert frame.ant_mean == pytest.approx(state.ant_costs.mean())
    assert np.ptp(points.colours[:, 3]) > 0
    scale = np.ptp(points.points[:, 0]) / np.ptp(X[:, 0])
    np.testing.assert_allclose(pdist(points.points), scale * pdist(X[rows]), atol=3)
    assert np.corrcoef(points.points[:, 1], X[rows, 1])[0, 1] < 0  # Up is up.
    model = seeded(ACOC, n_clusters=3, max_iter=1)
    shown = layer(replay(clone(model), X).film.frames[0], "Ants' centres").points
    centres = next(iter(state.ant_centres for state in simulate(model, X))).reshape(-1, 2)
    np.testing.assert_allclose(np.sort(pdist(shown)), scale * np.sort(pdist(centres)), atol=3)


def test_clusters_keep_their_colours_however_they_are_numbered():
    later = np.array([2, 2, 2, 0, 0, 1])
    assert scenes._numbered_like(np.array([0, 0, 3, 1, 1, 2]), later).tolist()[:3] == [2, 0, 1]
    model = seeded(AntKMedoids, n_clusters=3)
    result = layer(replay(model, X).film.frames[-1], "Points")
    in_report = rgba(COLOURS)[model.labels_[scenes._sample(len(X), len(X))]]
    np.testing.assert_array_equal(result.colours, in_report)


def test_a_grid_shows_its_objects_and_the_ants_with_their_loads():
    model, rows = seeded(LumerFaieta, max_iter=40), scenes._sample(len(X), len(X))
    film = replay(fitted := clone(model), X, Y).film
    assert film.classes == list(zip("012", COLOURS, strict=False))
    for state, frame in zip(simulate(model, X), film.frames, strict=False):
        objects, ants = layer(frame, "Objects"), layer(frame, "Ants")
        cells, ant_cells = (
            (each.points[:, ::-1] / STAGE_STEPS * fitted.grid_size_).astype(int)
            for each in (objects, ants)
        )
        is_laid, is_laden = objects.colours[:, 3] > 0, state.ant_loads >= 0
        np.testing.assert_array_equal(cells[is_laid], state.positions[rows][is_laid])
        np.testing.assert_array_equal(ant_cells, state.ant_positions)
        assert sorted(rows[~is_laid]) == sorted(state.ant_loads[is_laden])
        loads = rgba(COLOURS)[Y[state.ant_loads[is_laden]]]
        np.testing.assert_array_equal(ants.colours[is_laden], loads)
    assert is_laden.any()


def test_a_tour_lies_over_its_strongest_trails():
    model = seeded(AntTSP, variant="ant_system", max_iter=5)
    frames = replay(clone(model), X).film.frames
    for state, frame in zip(simulate(model, X), frames, strict=False):
        np.testing.assert_array_equal(layer(frame, "Best tour").joins, state.tour)
        trails, levels = layer(frame, "Trails"), state.pheromone.toarray()
        levels = np.maximum(levels, levels.T)
        shown = levels[tuple(trails.joins.T)]
        assert shown[trails.colours[:, 3].argmax()] == levels.max()
        assert np.triu(levels >= shown.min()).sum() == len(shown)


def test_a_long_run_needs_few_frames():
    iterations = [f.iteration for f in replay(seeded(Deneubourg, max_iter=20_000), X).film.frames]
    assert iterations[:64] == list(range(1, 65))
    assert iterations[-1] == 20_000
    assert len(iterations) < 350


def test_a_page_is_thinned_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 150_000)
    recorded = replay(seeded(ACOC, max_iter=30), np.random.default_rng(0).random((5000, 2)))
    recorded.save(path := tmp_path / "replay.html")
    data = stored(path)
    assert 100_000 < path.stat().st_size < 170_000
    assert [data["frames"][at]["iteration"] for at in (0, -2)] == [1, 30]
    assert len(data["frames"]) < len(data["curve"]) == 31
    points = base64.b64decode(data["arrays"][data["frames"][0]["layers"][0]["points"]])
    assert len(points) == 4 * scenes.MAX_POINTS
    assert "3,000 of the 5,000 rows" in data["captions"][0]


@pytest.mark.parametrize(
    ("kind", "table", "settings"),
    [
        (ACOC, X[:, :1], {}),
        (AntKMedoids, np.c_[X, X**2], {"metric": "cosine"}),
        (AntKMedoids, csr_matrix(np.c_[X, X**2].clip(0)), {"metric": "cosine"}),
        (ACOC, X.astype(np.float32) + 1e3, {}),
        (ACOC, X * [1e-3, 1e9], {}),
        (AntKMedoids, np.vstack([X, [1e7, 1e7]]), {"n_clusters": "auto"}),
        (AntKMedoids, cdist(X, X), {"metric": "precomputed"}),
        (AntKMedoids, X.tolist(), {"n_clusters": 1}),
        (AntTSP, cdist(X, X) + np.diag(np.full(60, np.inf)), {"metric": "precomputed"}),
        (AntTSP, X[:, :1], {}),
        (AntTSP, X[:3], {}),
        (Deneubourg, pd.DataFrame({"a": [*"xyz"] * 20, "b": [1.5, 7] * 30}), {}),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_table_that_a_method_takes_fills_the_stage(kind, table, settings):
    frames = replay(seeded(kind, max_iter=3, **settings), table).film.frames
    places = max((each.points for each in frames[-1].layers), key=len)
    assert np.ptp(np.percentile(places, [10, 90], axis=0), axis=0).max() > 0.2 * STAGE_STEPS


def test_a_gif_ends_on_the_result(tmp_path):
    model = seeded(ACOC, n_clusters=3, max_iter=4)
    recorded = replay(model, X)
    recorded.save(tmp_path / "run.GIF")
    points = layer(recorded.film.frames[-1], "Points")
    with Image.open(tmp_path / "run.GIF") as gif:
        assert gif.n_frames == 5
        gif.seek(4)
        pixels = np.asarray(gif.convert("RGB"), float).reshape(-1, 3)
    inks = np.unique(points.colours[:, :3], axis=0)
    assert len(inks) == 3
    assert ((cdist(inks, pixels[::7]) < 20).sum(axis=1) > 20).all()


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(ValueError, match="only a colony can be replayed"):
        replay(KMeansBaseline(), X)
    with pytest.raises(ValueError, match="one class for each row"):
        replay(ACOC(), X, Y[1:])
    with pytest.raises(ValueError, match="NaN in row 0"):
        replay(ACOC(), X * np.nan)
    with pytest.raises(ValueError, match=r"\.html or \.gif, got 'run.mp4'"):
        replay(seeded(ACOC, max_iter=1), X).save(tmp_path / "run.mp4")
