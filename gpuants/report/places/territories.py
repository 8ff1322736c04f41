"""Each cluster's site and load, and for places, their distances and a round trip from the site."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuants.data.globe import kilometres, unit_vectors
from gpuants.report.places.names import row_names
from gpuants.report.segments.profiles import Profiles
from gpuants.study.job import Run

# All routes together get about this many iterations times stops, and each a number in this range.
_ROUTE_BUDGET, _ROUTE_ITERATIONS = 200_000, (2, 200)
_ANTS_OF_A_SHORT_SEARCH, _MAX_STOPS_FOR_ALL_ANTS = 4, 10_000


class Route(NamedTuple):
    rows: np.ndarray  # From the site, to which it returns.
    km: float


class Territories:
    """Arrays and keys go by a cluster's position in `profiles.clusters`."""

    def __init__(self, run: Run, profiles: Profiles) -> None:
        self.profiles, self.wants_routes, self._seed = profiles, run.route, run.seed
        dataset = run.dataset
        self.places = dataset.original if dataset.has_places else None
        self.weight, self.load = dataset.weight, dataset.demand or dataset.weight
        self.row_loads = np.ones(len(profiles.labels)) if self.load is None else self.load.values
        medoids = getattr(run.estimator, "medoid_indices_", None)
        self.has_medoids = medoids is not None
        self.sites: np.ndarray | None = None
        if medoids is not None:
            self.sites = np.asarray(medoids)[profiles.clusters]
        elif self.places is not None:
            self.sites = self._most_central(unit_vectors(self.places))

    @cached_property
    def site_names(self) -> list[str] | None:
        return None if self.sites is None else row_names(self.profiles.source, self.sites)

    def cluster_names(self) -> dict[int, str]:
        """Territories are called after their sites, if the table names them all."""
        if self.places is None or not (names := self.site_names) or not all(names):
            return {}
        uses = Counter(names)
        return {
            cluster: name if uses[name] == 1 else f"{name} ({cluster})"
            for cluster, name in zip(self.profiles.clusters.tolist(), names, strict=True)
        }

    @cached_property
    def km(self) -> np.ndarray:
        """From each place to its site; NaN for noise."""
        assert self.places is not None
        assert self.sites is not None
        labels = self.profiles.labels
        sites = self.sites[self.profiles.clusters.searchsorted(labels)]
        return np.where(labels < 0, np.nan, kilometres(self.places, self.places[sites]))

    @cached_property
    def routes(self) -> dict[int, Route]:
        """Empty unless the run asks for them. A territory with too many places has none."""
        if not self.wants_routes:
            return {}
        from gpuants.engine.tours.problem import MAX_CITIES
        from gpuants.methods.tsp import AntTSP

        assert self.places is not None
        assert self.sites is not None
        max_iter = int(np.clip(_ROUTE_BUDGET // len(self.places), *_ROUTE_ITERATIONS))
        n_ants = None if len(self.places) <= _MAX_STOPS_FOR_ALL_ANTS else _ANTS_OF_A_SHORT_SEARCH
        routes = {}
        for position, (members, site) in enumerate(
            zip(self.profiles.members, self.sites, strict=True)
        ):
            rows = np.r_[site, members[members != site]]
            if len(rows) <= MAX_CITIES:
                tour = AntTSP(
                    metric="great_circle",
                    start=0,
                    n_ants=n_ants,
                    max_iter=max_iter,
                    device="cpu",  # A few ants cannot fill a card.
                    random_state=self._seed,
                ).fit(self.places[rows])
                routes[position] = Route(rows[tour.tour_], tour.length_)
        return routes

    def by_row(self) -> pd.DataFrame:
        """The columns that labels.csv gains."""
        if self.sites is None:
            return pd.DataFrame()
        n_rows = len(self.row_loads)
        table = pd.DataFrame({"is_site": np.isin(np.arange(n_rows), self.sites).astype(int)})
        if self.places is not None:
            table["site_km"] = self.km.round(3)
        if self.routes:
            stops = np.full(n_rows, -1)
            for route in self.routes.values():
                stops[route.rows] = np.arange(len(route.rows))
            table["route_stop"] = pd.Series(stops, dtype="Int64").mask(stops < 0)
        return table

    def by_cluster(self) -> pd.DataFrame:
        profiles, source, members = self.profiles, self.profiles.source, self.profiles.members
        table = pd.DataFrame(index=pd.Index(profiles.clusters, name="cluster"))
        if self.site_names is not None:
            table["site"] = self.site_names
        if self.sites is not None:
            table["site_row"] = source.numbers_of(self.sites)
        if self.places is not None:
            table[["latitude", "longitude"]] = self.places[self.sites]
        table["rows"] = profiles.sizes
        table["load"] = [self.row_loads[rows].sum() for rows in members]
        if self.places is not None:
            table["mean_km"] = [self.km[rows].mean() for rows in members]
            if self.weight is not None:
                table["weighted_mean_km"] = [self._weighted_mean(self.km, rows) for rows in members]
            table["longest_km"] = [self.km[rows].max() for rows in members]
        if self.routes:
            lengths = {profiles.clusters[at]: route.km for at, route in self.routes.items()}
            table["route_km"] = pd.Series(lengths)
        return table.round({name: 3 for name in table if name.endswith("_km")})

    def _weighted_mean(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = None if self.weight is None else self.weight.values[rows]
        return np.average(values[rows], 0, weights if np.any(weights) else None)

    def _most_central(self, points: np.ndarray) -> np.ndarray:
        def nearest_to_mean(rows: np.ndarray) -> int:
            offsets = points[rows] - self._weighted_mean(points, rows)
            return rows[np.square(offsets).sum(axis=1).argmin()]

        return np.array([nearest_to_mean(rows) for rows in self.profiles.members])
