"""Each variant's published settings, which apply wherever the user gives none, and their costs."""

from typing import NamedTuple

import numpy as np

from gpuants.ops.tours.construct import building_nanoseconds
from gpuants.ops.tours.lengths import NANOSECONDS_PER_EDGE
from gpuants.ops.tours.local_search import first_search_nanoseconds, search_nanoseconds
from gpuants.ops.tours.pheromone import trails_nanoseconds
from gpuants.ops.tours.state import ACS, ANT_SYSTEM, MAX_MIN

VARIANTS = {"ant_system": ANT_SYSTEM, "max_min": MAX_MIN, "acs": ACS}
DEFAULT_ITERATIONS = 1000
_SETTLING_ITERATIONS, _SETTLING_ITERATIONS_OF_ACS = 50, 15
_MAX_CITIES_WITH_QUICK_TRAILS, _SECONDS_PER_TRAIL = 1000, 45e-9
# Without local search, MAX-MIN's lower limit lets a settled ant rebuild the best tour this often.
_CHANCE_OF_BEST_TOUR = 0.05
# MAX-MIN restarts after this many iterations without a gain, or as many as there are cities, or
# this number over its evaporation, whichever is most.
_MIN_PATIENCE, _PATIENCE_IN_EVAPORATIONS = 250, 10


class Recipe(NamedTuple):
    variant: int
    n_cities: int
    local_search: bool
    n_ants: int
    evaporation: float
    q0: float

    @property
    def iteration_nanoseconds(self) -> float:
        """Of one colony on one core."""
        variant, n_cities = self.variant, self.n_cities
        each_ant = building_nanoseconds(variant, n_cities) + NANOSECONDS_PER_EDGE * n_cities
        if self.local_search:
            each_ant += search_nanoseconds(n_cities)
        return self.n_ants * each_ant + trails_nanoseconds(variant, self.n_ants, n_cities)

    def settling_nanoseconds(self, n_iterations: float, n_columns: int) -> float:
        """What the first iterations take besides, while the search still changes whole tours."""
        if not self.local_search:
            return 0.0
        n_settling = _SETTLING_ITERATIONS_OF_ACS if self.variant == ACS else _SETTLING_ITERATIONS
        each_tour = first_search_nanoseconds(self.n_cities, n_columns)
        return min(n_iterations, n_settling) * self.n_ants * each_tour

    @property
    def trail_seconds(self) -> float:
        """To set up one colony's trails, or to report them. It counts only for a full matrix."""
        is_large = self.variant == ANT_SYSTEM and self.n_cities > _MAX_CITIES_WITH_QUICK_TRAILS
        return _SECONDS_PER_TRAIL * self.n_cities**2 if is_large else 0.0

    @property
    def restart_best_periods(self) -> list[int]:
        """MAX-MIN's schedule, as in `DepositRule.periods`."""
        return [25, 5, 5, 3, 3, 2, 2, 2, 2, 2, 1] if self.local_search else [25]

    def min_trail_share(self, n_candidates: int) -> float:
        """MAX-MIN's lower limit on a trail, over its upper one."""
        if self.local_search:
            return 1 / (2 * self.n_cities)
        stays, n_choices = _CHANCE_OF_BEST_TOUR ** (1 / self.n_cities), (n_candidates + 1) / 2
        return min(1.0, (1 - stays) / (stays * n_choices))

    def patience(self, evaporation: np.ndarray) -> np.ndarray:
        least = max(_MIN_PATIENCE, self.n_cities)
        return np.maximum(_PATIENCE_IN_EVAPORATIONS / evaporation, least)


def make_recipe(name: str, n_cities: int, local_search: bool | None, n_ants: int | None) -> Recipe:
    variant = VARIANTS[name]
    searches = variant != ANT_SYSTEM if local_search is None else bool(local_search)
    if variant == ACS:
        usual = Recipe(variant, n_cities, searches, n_ants=10, evaporation=0.1, q0=0.9)
    else:
        evaporation = 0.5 if variant == ANT_SYSTEM else 0.2 if searches else 0.02
        usual = Recipe(variant, n_cities, searches, 25 if searches else n_cities, evaporation, q0=0)
    return usual._replace(n_ants=int(n_ants or usual.n_ants))
