"""A tour as a table and a picture, for one run and for a comparison of colonies."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.spatial.distance import cdist

from gpuants.data.dataset import Dataset, Source, TsplibSource
from gpuants.data.globe import kilometres
from gpuants.ops.distances.embedding import classical_scaling
from gpuants.report.convergence import run_convergence_sections
from gpuants.report.curves import method_colours
from gpuants.report.page import COLOURS, Section, new_figure, plain
from gpuants.report.places.geojson import point_features, route_feature, write_geojson
from gpuants.report.places.lines import on_map
from gpuants.report.places.maps import MapSheet, draw_route, frame_map, new_map
from gpuants.report.places.names import row_names
from gpuants.study.files import write_table
from gpuants.study.job import Run
from gpuants.study.results import Results

_LANDMARKS = 200


def write_outputs(run: Run, folder: Path) -> list[Section]:
    model = run.estimator
    write_table(folder / "tour.csv", _tour_table(run))
    stops = _stops(model.tour_, model.closed)
    if (places := _on_globe(run.dataset, model.metric)) is None:
        figure, [[map_axes]] = new_figure(size=(6.6, 5.5))
    else:
        figure, map_axes = new_map(places)
        _write_geojson(folder / "tour.geojson", run, places[stops])
    _draw_tour(map_axes, run.dataset, model.metric, stops)
    is_km = model.metric == "great_circle"
    length = f"{model.length_:,.6g} km" if is_km else f"length {model.length_:,.10g}"
    map_axes.set_title(plain(f"{run.dataset.name}: {length}"))
    text = f"{len(model.tour_):,} cities, listed in the order of the tour in tour.csv."
    convergence = run_convergence_sections(run, "shortest tour so far")
    return [Section("The tour", text, figure, name="tour"), *convergence]


def sections(results: Results) -> list[Section]:
    """Each arm's lengths, and its best tour, on the cities of the best run."""
    runs = results.finished
    if runs.empty:
        return []
    first = runs["cost"].idxmin()
    dataset, metric = results.dataset(first), results.parameters(first).get("metric", "euclidean")
    for key in [name for name in runs if name.startswith("data") or name == "method.metric"]:
        runs = runs[runs[key].astype(str) == str(runs.at[first, key])]
    arms = runs.groupby(results.contender, sort=False)
    table = arms.agg(
        runs=("cost", "size"),
        shortest=("cost", "min"),
        mean=("cost", "mean"),
        seconds=("seconds", "mean"),
    )
    table.insert(3, "% above the best", 100 * (table["mean"] / runs["cost"].min() - 1))
    figure, axes = new_figure(1, arms.ngroups, (3 * arms.ngroups, 3.4))
    for panel, (arm, row) in zip(axes.flat, arms["cost"].idxmin().items(), strict=True):
        stops = _stops(results.labels(row), results.parameters(row).get("closed", True))
        _draw_tour(panel, dataset, metric, stops, method_colours(results)[arm])
        panel.set_title(plain(f"{arm}\n{runs.at[row, 'cost']:,.6g}"))
        panel.set_axis_off()
    return [Section("The shortest tours", figure=figure, table=table, name="tours", terminal=True)]


def _tour_table(run: Run) -> pd.DataFrame:
    """A row for each city, in the tour's order, with whatever the input says about it."""
    dataset, tour = run.dataset, run.estimator.tour_
    source, numbers = dataset.source, tour
    columns: list[tuple[str, object]] = []
    if isinstance(source, TsplibSource):
        numbers = source.city_numbers[tour]
    is_matrix = run.estimator.metric == "precomputed"
    if isinstance(source, Source):
        numbers = source.used_rows[tour]
        features = {column.position for column in source.features}
        columns = [
            (heading, cells.take(numbers).to_pylist())
            for index, (heading, cells) in enumerate(
                zip(source.headings, source.columns, strict=True)
            )
            if not (is_matrix and index in features)
        ]
    elif not is_matrix:
        columns = list(zip(dataset.features, dataset.original[tour].T, strict=True))
    headings = [heading for heading, _ in columns]
    number_heading = "city_number" if "city" in map(str.lower, headings) else "city"
    values = [numbers, *(cells for _, cells in columns), run.estimator.edge_lengths_]
    table = pd.DataFrame(dict(enumerate(map(pd.Series, values))))  # An open route ends in a gap.
    return table.set_axis([number_heading, *headings, "distance_to_next"], axis=1)


def _write_geojson(path: Path, run: Run, stops: np.ndarray) -> None:
    tour, source = run.estimator.tour_, run.dataset.source
    table = pd.DataFrame({"kind": "place", "route_stop": range(len(tour))})
    if isinstance(source, Source):
        table["row"] = source.numbers_of(tour)
        if (names := row_names(source, tour)) is not None:
            table["name"] = names
    route = route_feature(stops, kind="route", km=round(kilometres(stops[:-1], stops[1:]).sum(), 3))
    write_geojson(path, [route, *point_features(stops[: len(tour)], table)])


def _stops(tour: np.ndarray, closed: bool) -> np.ndarray:
    return np.append(tour, tour[0]) if closed else tour


def _draw_tour(
    axes: Axes, dataset: Dataset, metric: str, stops: np.ndarray, ink: str = COLOURS[0]
) -> None:
    crowding = max(1.0, (len(stops) / 100) ** 0.35)  # Marks halve in size with 7 times the cities.
    if (places := _on_globe(dataset, metric)) is None:
        places, names = city_places(dataset, metric)
        x, y = places[stops].T
        axes.plot(x, y, linewidth=1.3 / crowding, color=ink)
        axes.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
        axes.set_aspect("equal", adjustable="datalim")
    else:
        west = frame_map(axes, places)
        x, y = on_map(places[stops], west).T
        draw_route(axes, places[stops], west, ink, 1.3 / crowding)
    axes.plot(x, y, "o", markersize=3.5 / crowding, color=ink)
    axes.plot(x[0], y[0], "s", color="black")


def _on_globe(dataset: Dataset, metric: str) -> np.ndarray | None:
    """The cities' latitudes and longitudes in decimal degrees, if they have any."""
    X = dataset.original
    if metric == "geo":
        return np.trunc(X) + (X - np.trunc(X)) * 100 / 60
    return X if dataset.has_places or metric == "great_circle" else None


def city_places(dataset: Dataset, metric: str) -> tuple[np.ndarray, list[str]]:
    """Where to draw the cities, and what the two axes are."""
    X, source = dataset.original, dataset.source
    if (places := _on_globe(dataset, metric)) is not None:
        return MapSheet.around(places).place(places), ["longitude", "latitude"]
    if isinstance(source, TsplibSource) and source.coordinates is not None:
        return source.coordinates, ["x", "y"]
    if metric != "precomputed" and X.shape[1] == 2:
        return X, dataset.features
    landmarks = np.linspace(0, len(X) - 1, min(len(X), _LANDMARKS)).astype(int)
    apart = X[:, landmarks] if metric == "precomputed" else cdist(X, X[landmarks])
    apart[landmarks, np.arange(len(landmarks))] = 0
    places = np.pad(classical_scaling(apart, landmarks, 2), [(0, 0), (0, 1)])
    return places[:, :2], ["laid out from the distances", ""]
