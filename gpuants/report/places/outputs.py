"""Territories as a part of the report, as lines for the terminal, and as a GeoJSON file."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpuants.report.page import Section, table_text
from gpuants.report.places.geojson import (
    cloud_feature,
    point_features,
    route_feature,
    write_geojson,
)
from gpuants.report.places.maps import territory_map
from gpuants.report.places.names import row_names
from gpuants.report.places.territories import Territories

GEOJSON = "territories.geojson"
_MAX_PLACES_WITH_PROPERTIES = 50_000
_TERMINAL_CLUSTERS = 12


def territory_sections(territories: Territories) -> list[Section]:
    """The map and the table for places, and else the table, if it has anything to add."""
    if territories.sites is None and territories.load is None:
        return []
    table, text = territories.by_cluster(), _explanation(territories)
    if territories.places is None:
        title, name = ("Loads", "loads") if territories.sites is None else ("Sites", "sites")
        return [Section(title, text, table=table, name=name)]
    legend = "North is up, and stars are the sites. "
    if territories.load is not None:
        legend += f"A dot grows with its {territories.load.name}. "
    if territories.routes:
        legend += "Lines are the routes."
    return [
        Section("Map", legend.strip(), territory_map(territories), name="clusters"),
        Section("Territories", text, table=table, name="territories"),
    ]


def territory_lines(territories: Territories) -> list[str]:
    table = territories.by_cluster()
    shown = table.nlargest(_TERMINAL_CLUSTERS, "load").sort_index()
    for name in shown.columns[shown.columns.str.endswith("_km")]:
        shown[name] = shown[name].map(_kilometres)
    shown["load"] = shown["load"].map("{:,.10g}".format)
    shown = shown.drop(
        columns=["latitude", "longitude", *(["site_row"] if "site" in shown else [])]
    )
    left = len(table) - len(shown)
    more = [f"    and {left:,} smaller clusters"] if left else []
    return [table_text(shown), *more, _totals(territories, table)]


def write_territories(path: Path, territories: Territories) -> None:
    profiles, places, sites = territories.profiles, territories.places, territories.sites
    assert places is not None
    assert sites is not None
    features = [
        route_feature(
            places[np.append(route.rows, route.rows[0])],
            kind="route",
            cluster=int(profiles.clusters[position]),
            km=round(route.km, 3),
        )
        for position, route in territories.routes.items()
    ]
    if len(places) > _MAX_PLACES_WITH_PROPERTIES:
        features += [
            cloud_feature(places[rows], kind="place", cluster=int(cluster))
            for cluster, rows in zip(profiles.clusters, profiles.members, strict=True)
        ]
    else:
        source, rows = profiles.source, np.arange(len(places))
        table = pd.DataFrame({"kind": "place", "cluster": profiles.labels})
        table["row"] = source.numbers_of()
        if (names := row_names(source, rows)) is not None:
            table["name"] = names
        features += point_features(places, table.join(territories.by_row()))
    table = territories.by_cluster().reset_index()
    table.insert(0, "kind", "site")
    write_geojson(path, features + point_features(places[sites], table))


def _kilometres(km: float) -> str:
    return "" if np.isnan(km) else f"{km:,.0f}" if km >= 100 else f"{km:.3g}"


def _totals(territories: Territories, table: pd.DataFrame) -> str:
    counted = "rows" if territories.load is None else territories.load.name
    low, high = table["load"].agg(["min", "max"]) / (table["load"].mean() or 1) - 1
    text = f"The loads, in {counted}, lie from {abs(low):.1%} below to {high:.1%} above their mean."
    if territories.routes:
        text += f" The round trips add up to {_kilometres(table['route_km'].sum())} km."
    if territories.wants_routes and len(territories.routes) < len(table):
        from gpuants.engine.tours.problem import MAX_CITIES

        text += f" A territory of over {MAX_CITIES:,} places has no route."
    return text


def _explanation(territories: Territories) -> str:
    lines = [_totals(territories, territories.by_cluster())]
    if territories.sites is not None:
        site = "medoid" if territories.has_medoids else "place nearest to its centre"
        lines.append(
            f"A cluster's site is its {site}. site_row is that row's number in the file, and "
            "labels.csv marks it in the column is_site."
        )
    if territories.places is not None:
        lines.append("Distances run to the site over the globe, not along roads.")
        if territories.weight is not None:
            lines.append(f"The weighted mean counts each place by its {territories.weight.name}.")
    if territories.routes:
        lines.append("In labels.csv, route_stop counts a route's stops from 0 at the site.")
    return " ".join(lines)
