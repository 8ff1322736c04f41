"""Ant System, MAX-MIN Ant System and Ant Colony System for the travelling salesman."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from gpuants.backend.device import Device, on_host
from gpuants.backend.memory_checks import check_memory
from gpuants.backend.simd import LANES
from gpuants.backend.workload import Workload
from gpuants.engine.base import AntEstimator
from gpuants.engine.core.batch import Batch
from gpuants.engine.core.parameters import (
    FLAG,
    FRACTION,
    NONE,
    RandomState,
    Rule,
    between,
    integer,
    one_of,
)
from gpuants.engine.core.state import Search
from gpuants.engine.core.validation import check_table, check_unmasked
from gpuants.engine.tours.colonies import TourColonies, colony_bytes, shared_bytes
from gpuants.engine.tours.problem import METRICS, Problem, make_problem, takes_matrix
from gpuants.engine.tours.recipe import DEFAULT_ITERATIONS, VARIANTS, Recipe, make_recipe
from gpuants.engine.tours.result import TourResult, greedy_ant_alone
from gpuants.ops.distances.precomputed import check_square
from gpuants.ops.tours.construct import building_blocks

MAX_CITIES_FOR_ANT_SYSTEM = 5_000
_MAX_CITIES_WITH_ONE_TOUR = 3
# Of a card's arithmetic, by a rough count: the exact lengths, and the moves that float32 cannot
# rule out. A matrix is never rounded to float32, but its distances need no square root.
_FLOAT64_SHARE = 0.1


@dataclass(eq=False, repr=False)
class AntTSP(AntEstimator):
    """A short round trip or open route through the rows of X, found by an ant colony.

    In each iteration every ant builds a tour, choosing short edges with much pheromone more often.
    A local search shortens the tours, and the best of them lay pheromone on their edges.
    Parameters left at None take the variant's published value.

    Parameters
    ----------
    variant : {"max_min", "acs", "ant_system"}, default="max_min"
        MAX-MIN Ant System finds the shortest tours, Ant Colony System gets close sooner, and Ant
        System is the original.
    metric : str, default="euclidean"
        "euclidean", "manhattan" or "chebyshev" for coordinates; "great_circle" for kilometres
        between rows of latitude and longitude in degrees; "precomputed" for a symmetric matrix; or
        a TSPLIB rule: "euc_2d", "ceil_2d", "att" or "geo" (degrees.minutes).
    start : int, default=None
        The row that is visited first. By default a round trip starts at row 0, and an open route
        wherever makes it shortest.
    closed : bool, default=True
        Whether to return to the start. An open route ends wherever makes it shortest.
    local_search : bool, default=None
        Whether 2-opt and Or-opt shorten every tour. By default they do, except in Ant System.
    n_ants : int, default=None
        By default 10 for ACS; otherwise 25 with local search, and one for each city without.
    n_candidates : int, default=20
        How many cities MAX-MIN, ACS and the local search consider from each; at most 32.
    max_iter : int, default=None
        The most iterations. By default 1,000, or as many as `time_limit` allows if that is given.
    max_evaluations : int, default=None
        The most tours that the ants build and measure. Only whole iterations are run.
    time_limit : float, default=None
        Seconds from the start of the fit, without compiling. With a limit and over 3,000 cities,
        the first ant takes the nearest-neighbour tour, so that a good tour is at hand early.
    target_cost : float, default=None
        Stop at a tour this short.
    alpha : float, default=1.0
        An edge is chosen in proportion to pheromone ** alpha / distance ** beta.
    beta : float, default=2.0
        The weight of the distance in that choice.
    q0 : float, default=None
        The chance of taking the best edge outright. By default 0.9 for ACS, and otherwise 0.
    evaporation : float, default=None
        The share of its pheromone that an edge loses in an iteration. By default 0.5 for Ant
        System, 0.1 for ACS, and for MAX-MIN 0.2 with local search and 0.02 without.
    local_evaporation : float, default=0.1
        In ACS, the share of its extra pheromone that an edge loses when an ant takes it.
    record_every : int, default=None
        Keep the best tour in `snapshots_`, and a row in `trace_`, every so many iterations.
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where the colony runs. "auto" takes a GPU if there is one and the job can fill it.
    random_state : int, RandomState or Generator, default=None
        An integer gives the same tour each time on one device, unless `time_limit` is given.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    tour_ : ndarray of shape (n_samples,)
        The rows of X in the order of the visit, from the start.
    length_ : float
        The tour's length, with the way home if it is closed.
    cost_ : float
        The same as `length_`.
    edge_lengths_ : ndarray of shape (n_samples,)
        The distance from each city of `tour_` to the next. An open route has one fewer.
    pheromone_ : scipy.sparse.csr_array of shape (n_samples, n_samples)
        The trails at the end, on the edges that the variant considers.
    history_ : ndarray of shape (n_iter_,)
        The shortest length after each iteration.
    n_iter_ : int
        The iterations that were run.
    n_evaluations_ : int
        The tours that were built and measured. The local search's trial moves do not count.
    snapshots_ : list of (iteration, seconds, tour)
        What `record_every` kept.
    trace_ : ndarray of records
        Only with `record_every`: the iteration, evaluations, seconds, best cost, the iteration's
        best and mean costs, and the pheromone's entropy.
    device_ : str
        "cpu" or "gpu".
    seconds_ : float
        The time that the search took, without compiling.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.

    References
    ----------
    M. Dorigo, V. Maniezzo and A. Colorni, "Ant system: optimization by a colony of cooperating
    agents", IEEE Transactions on Systems, Man, and Cybernetics B 26(1), 1996.

    M. Dorigo and L. M. Gambardella, "Ant colony system: a cooperative learning approach to the
    traveling salesman problem", IEEE Transactions on Evolutionary Computation 1(1), 1997.

    T. Stützle and H. H. Hoos, "MAX-MIN Ant System", Future Generation Computer Systems 16(8), 2000.

    Examples
    --------
    >>> from gpuants import AntTSP
    >>> model = AntTSP(random_state=0).fit([[0, 0], [1, 1], [0, 1], [1, 0]])
    >>> model.tour_.tolist(), model.length_
    ([0, 2, 1, 3], 4.0)
    """

    variant: str = "max_min"
    _: KW_ONLY
    metric: str = "euclidean"
    start: int | None = None
    closed: bool = True
    local_search: bool | None = None
    n_ants: int | None = None
    n_candidates: int = 20
    max_iter: int | None = None
    max_evaluations: int | None = None
    time_limit: float | None = None
    target_cost: float | None = None
    alpha: float = 1.0
    beta: float = 2.0
    q0: float | None = None
    evaporation: float | None = None
    local_evaporation: float = 0.1
    record_every: int | None = None
    device: str = "auto"
    random_state: RandomState = None
    verbose: bool = False

    cost_name = "tour_length"
    _per_colony = frozenset(
        {"max_iter", "max_evaluations", "target_cost"}
        | {"alpha", "beta", "q0", "evaporation", "local_evaporation"}
    )
    _prepared_by = ("metric", "start", "closed")
    _rules: ClassVar[dict[str, Rule]] = {
        "variant": one_of(*VARIANTS),
        "metric": one_of(*METRICS),
        "start": integer(0) | NONE,
        "closed": FLAG,
        "local_search": FLAG | NONE,
        "n_ants": integer(1, 100_000) | NONE,
        "n_candidates": integer(2, LANES),
        "max_iter": integer(1) | NONE,
        "q0": FRACTION | NONE,
        "evaporation": between(1e-6, 1) | NONE,  # The first trails are 1 / evaporation.
        "local_evaporation": FRACTION,
    }

    @classmethod
    def _search(cls, batch: Batch[Self, Problem]) -> Search[list[TourResult]]:
        settings, problem, cities = batch.settings, batch.data, None
        recipe = settings._recipe(problem.n_unique)
        trail_seconds = len(batch) * recipe.trail_seconds
        has_time_for_trails = batch.seconds_left >= 2 * trail_seconds
        if problem.n_unique > _MAX_CITIES_WITH_ONE_TOUR and has_time_for_trails:
            cities = problem.cities(settings.n_candidates, lambda: batch.seconds_left > 0)
        if cities is None:
            return (yield from greedy_ant_alone(batch, settings.record_every))

        searching = replace(batch, deadline=batch.deadline - trail_seconds)
        colonies = TourColonies(searching, recipe, cities)
        iteration = [colonies.plan_building()]
        if recipe.local_search:
            iteration.append(colonies.plan_local_search())
        iteration += [
            colonies.plan_ranking(),
            colonies.plan_choice_of_depositor(),
            colonies.plan_trail_update(),
        ]
        return (yield from colonies.run(iteration))

    def check_params(self) -> None:
        super().check_params()
        if self.variant == "ant_system" and self.q0:
            raise ValueError(f"variant='ant_system' has no greedy choice, but q0 is {self.q0}")

    def _recipe(self, n_cities: int) -> Recipe:
        return make_recipe(self.variant, n_cities, self.local_search, self.n_ants)

    def _check_input(self, X: ArrayLike) -> np.ndarray:
        if self.metric != "precomputed":
            return check_table(X)
        matrix = check_array(check_unmasked(on_host(X)), ensure_all_finite=False, input_name="X")
        if matrix.shape[0] != matrix.shape[1]:
            check_square(check_table(matrix))  # scikit-learn expects a NaN to be named first.
        return matrix  # Its values are checked later, without its diagonal.

    def _prepare(self, X: np.ndarray) -> Problem:
        return make_problem(X, self.metric, self.start, bool(self.closed))

    def _check_data(self, data: Problem) -> None:
        n_cities = data.n_unique if self.closed else data.n_unique - 1  # Without the gate.
        if self.variant == "ant_system" and n_cities > MAX_CITIES_FOR_ANT_SYSTEM:
            raise ValueError(
                f"variant='ant_system' takes at most {MAX_CITIES_FOR_ANT_SYSTEM:,} cities, "
                f"got {n_cities:,}; use 'max_min' or 'acs'"
            )
        # Not in `_host_bytes`, which cannot know how many rows are equal.
        recipe = self._recipe(data.n_unique)
        check_memory("AntTSP", shared_bytes(recipe) + colony_bytes(recipe, data.n_rows))

    def _card_bytes(self, n: int, d: int) -> float:
        table = 8 * n * n if takes_matrix(self.metric, d, self.closed) else (8 + 4) * 3 * n
        return table + shared_bytes(self._recipe(n))

    def _colony_bytes(self, data: Problem, device: Device) -> int:
        return colony_bytes(self._recipe(data.n_unique), data.n_rows)

    def _workload(self, n: int, d: int) -> Workload:
        recipe = self._recipe(max(n, 1))
        n_iter = float(self.max_iter or (np.inf if self.time_limit else DEFAULT_ITERATIONS))
        n_iter = min(n_iter, (self.max_evaluations or np.inf) / recipe.n_ants)
        blocks = building_blocks(recipe.variant, recipe.n_ants)
        nanoseconds = n_iter * recipe.iteration_nanoseconds + recipe.settling_nanoseconds(n_iter, d)
        return Workload(nanoseconds, blocks, _FLOAT64_SHARE)
