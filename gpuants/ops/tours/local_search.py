"""2-opt and Or-opt on each ant's tour.

A queue holds the cities worth a look: at first those whose neighbours differ from the restart-best
tour's, which was itself searched, and then the ends of each changed edge. For each, the best move
is made among those that join it to a candidate nearer than the neighbour that it loses.

Every move is one, two or three exchanges of a pair of edges. It is written for a tour that reads
`before, head .. tail, after, ..., left, right`. The first exchange alone is a 2-opt move. Two lay
the segment, reversed, between `left` and `right`, and a third turns it back.

A search pauses, with a valid tour, when its budget of work is spent. Work is counted in swaps of
two cities, of which a reversal makes many.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuants.backend.device import Array, Device, Step
from gpuants.backend.jit import ceil_div, cpu_kernel, inline
from gpuants.backend.parallel import core_count, parallel_for
from gpuants.backend.simd import LANES
from gpuants.ops.core.colonies import RUNNING
from gpuants.ops.tours.cities import CITY, Cities, City, distance, pack_links, rough_points

MAX_SEGMENT = 3  # The twin's `_Arm` is written out for this many.
# A smaller gain, relative to the edges removed, may be rounding, and could be made for ever.
MIN_GAIN = 1e-14
SWAPS_PER_LOOK = 256  # A look at one city's moves takes about as long as so many swaps.
_ANTS_PER_BLOCK = 2

# On a card, a search of up to so many cities is one launch, which a CUDA graph can replay. Its
# budget is several times what even a random tour needs.
_MAX_CITIES_IN_ONE_LAUNCH, _WHOLE_BUDGET_ON_CARD = 2000, 2**25
_PART_BUDGET_ON_CARD = 2**21
_PART_BUDGET_PER_CORE = 2**25  # Shared by the ants. A swap takes about a nanosecond.
_NO_BUDGET = 2**62


class TourSearch(NamedTuple):
    """`start`, and then `resume` while `is_paused`, which waits for the device."""

    start: Step
    resume: Step
    is_paused: Callable[[], bool]


class _Queues(NamedTuple):
    """What a paused search keeps. The first axis is the tour, and all are of type CITY."""

    places: Array  # (tours, cities): where each city is in the tour.
    rings: Array  # (tours, cities): the waiting cities, from `fronts` on.
    is_queued: Array  # (tours, cities)
    fronts: Array
    n_waiting: Array


class _Part(NamedTuple):
    resumes: bool
    budget: int


class _Move(NamedTuple):
    gain: float
    n_exchanges: int
    before: City
    head: City
    tail: City
    after: City
    left: City
    right: City


class _Tour(NamedTuple):
    """A tour under search, and how to measure its edges."""

    order: np.ndarray
    places: np.ndarray
    table: np.ndarray
    rule: int


class _Arm(NamedTuple):
    """The tour from a city on in one direction: all that the moves of its segments share."""

    direction: int
    cities: tuple[City, City, City, City]  # That city, and the MAX_SEGMENT after it.
    edges: tuple[float, float, float]  # Between those.
    before: City  # Its neighbour on the other side,
    opening: float  # the edge to that,
    bridges: tuple[float, float, float]  # and from that to each of the later cities.


def search_nanoseconds(n_cities: int) -> float:
    """For one tour on one core, once the colony has settled. Reversals grow with the tour."""
    return n_cities * (40 + n_cities / 50)


def first_search_nanoseconds(n_cities: int, n_columns: int) -> float:
    """The same before it has settled. In more columns, fewer candidates are ruled out."""
    return n_cities * (400 + n_cities / 4) * min(max(1, n_columns / 8), 3)


def search_needs_parts(device: Device, n_cities: int) -> bool:
    """Whether a whole search would be too long a launch."""
    return device.is_gpu and n_cities > _MAX_CITIES_IN_ONE_LAUNCH


def plan_tour_search(
    device: Device,
    cities: Cities,
    colonies: Array,
    restart_best: Array,
    tours: Array,
    in_parts: bool = False,
) -> TourSearch:
    """Improve `tours` (colonies, ants, cities) in place. Unless `in_parts`, `start` does it all."""
    n_colonies, n_ants, n_cities = tours.shape
    xp, n_tours = device.xp, n_colonies * n_ants
    queues = _Queues(
        places=xp.empty((n_tours, n_cities), CITY),
        rings=xp.empty((n_tours, n_cities), CITY),
        is_queued=xp.empty((n_tours, n_cities), CITY),
        fronts=xp.zeros(n_tours, CITY),
        n_waiting=xp.zeros(n_tours, CITY),
    )
    if device.is_gpu:
        budget = _PART_BUDGET_ON_CARD if in_parts else _WHOLE_BUDGET_ON_CARD
        args = (
            *(budget, n_tours, n_ants, n_cities, cities.n_candidates),
            *(cities.table, *rough_points(device, cities)),
            *(cities.candidates, cities.candidate_distances, colonies, restart_best, tours),
            *(queues.places, queues.rings, queues.is_queued, queues.fronts, queues.n_waiting),
        )
        shape = ceil_div(n_tours, _ANTS_PER_BLOCK), LANES * _ANTS_PER_BLOCK
        start, resume = (
            device.bind(
                "tours/local_search", "tour_search", *shape, (resumes, *args), RULE=cities.rule
            )
            for resumes in (0, 1)
        )
    else:
        budget = ceil_div(_PART_BUDGET_PER_CORE * core_count(), n_tours) if in_parts else _NO_BUDGET
        nanoseconds = n_tours * min(budget, search_nanoseconds(n_cities))
        arrays = cities, colonies, restart_best, tours, queues
        start, resume = (
            parallel_for(_tour_search, n_tours, nanoseconds, (_Part(resumes, budget), *arrays))
            for resumes in (False, True)
        )
    return TourSearch(start, resume, lambda: bool(device.to_host(queues.n_waiting).any()))


@cpu_kernel(allocates=False)  # Counting references to the arrays would double the time.
def _tour_search(
    first: int,
    last: int,
    part: _Part,
    cities: Cities,
    colonies: np.ndarray,
    restart_best: np.ndarray,
    tours: np.ndarray,
    queues: _Queues,
) -> None:
    _, n_ants, n_cities = tours.shape
    for task in range(first, last):
        colony, ant = divmod(task, n_ants)
        if colonies[colony].status != RUNNING:
            continue
        row = first if part.budget == _NO_BUDGET else task  # One row for all stays in the cache.
        order, places = tours[colony, ant], queues.places[row]
        ring, is_queued = queues.rings[row], queues.is_queued[row]
        tour = _Tour(order, places, cities.table, cities.rule)
        front, n_waiting = np.int64(queues.fronts[task]), np.int64(queues.n_waiting[task])
        if not part.resumes:
            front, n_waiting = np.int64(0), np.int64(0)
            for place in range(n_cities):
                city = order[place]
                places[city] = place
                links = pack_links(order[place - 1], order[place + 1 - n_cities])
                differs = links != restart_best[colony, city]
                ring[np.uint64(n_waiting)], is_queued[city] = city, differs
                n_waiting += differs

        work = 0
        while n_waiting and work < part.budget:
            city = ring[front]
            is_queued[city] = False
            front, n_waiting = _wrapped(front + 1, n_cities), n_waiting - 1
            move = _best_move(cities, tour, city)
            work += SWAPS_PER_LOOK
            if move.n_exchanges == 0:
                continue
            work += _exchange(tour, move.before, move.head, move.left)
            if move.n_exchanges > 1:
                work += _exchange(tour, move.before, move.left, move.after)
            if move.n_exchanges > 2:
                work += _exchange(tour, move.left, move.tail, move.head)
            for end in (move.before, move.head, move.tail, move.after, move.left, move.right):
                if not is_queued[end]:
                    ring[_wrapped(front + n_waiting, n_cities)], is_queued[end] = end, True
                    n_waiting += 1
        queues.fronts[task], queues.n_waiting[task] = front, n_waiting


@inline
def _wrapped(place: int, n_cities: int) -> int:
    return place - n_cities if place >= n_cities else place + n_cities if place < 0 else place


@inline
def _beside(tour: _Tour, city: City, direction: int) -> City:
    place = _wrapped(np.int64(tour.places[city]) + direction, len(tour.order))
    return tour.order[np.uint64(place)]


@inline
def _edge(tour: _Tour, one: City, other: City) -> float:
    return distance(tour.table, tour.rule, one, other)


@inline
def _arms(tour: _Tour, city: City) -> tuple[_Arm, _Arm]:
    """The city's arms, forward and backward."""
    forward = np.int64(1)  # A literal would compile each helper for each direction.
    ahead, behind = _path(tour, city, forward), _path(tour, city, -forward)
    return _arm(tour, forward, ahead, behind[1]), _arm(tour, -forward, behind, ahead[1])


@inline
def _path(tour: _Tour, city: City, direction: int) -> tuple[City, City, City, City]:
    return (
        city,
        _beside(tour, city, direction),
        _beside(tour, city, 2 * direction),
        _beside(tour, city, 3 * direction),
    )


@inline
def _arm(tour: _Tour, direction: int, path: tuple[City, City, City, City], before: City) -> _Arm:
    head, first, second, third = path
    edges = _edge(tour, head, first), _edge(tour, first, second), _edge(tour, second, third)
    bridges = _edge(tour, before, first), _edge(tour, before, second), _edge(tour, before, third)
    return _Arm(direction, path, edges, before, _edge(tour, head, before), bridges)


@inline
def _best_move(cities: Cities, tour: _Tour, city: City) -> _Move:
    """A tie goes to the move that cuts the edge ahead, and then to the nearest candidate."""
    cuts_ahead = cuts_behind = _Move(0.0, 0, city, city, city, city, city, city)
    ahead, behind = _arms(tour, city)
    for slot in range(cities.n_candidates):
        joined = cities.candidate_distances[city, slot]
        if joined >= ahead.opening and joined >= behind.opening:
            break
        near = _arms(tour, cities.candidates[city, slot])
        if joined < behind.opening:
            cuts_ahead = _best_join(tour, joined, (ahead, behind), near, cuts_ahead)
        if joined < ahead.opening:
            cuts_behind = _best_join(tour, joined, (behind, ahead), near, cuts_behind)
    return cuts_behind if cuts_behind.gain > cuts_ahead.gain else cuts_ahead


@inline
def _best_join(
    tour: _Tour, joined: float, own: tuple[_Arm, _Arm], near: tuple[_Arm, _Arm], best: _Move
) -> _Move:
    """Try the moves that join a city to a candidate, and cut the first edge of its first arm."""
    cut, kept = own
    parallel = near[0] if cut.direction > 0 else near[1]
    city, lost, other, beyond = cut.cities[0], cut.cities[1], parallel.cities[0], parallel.cities[1]
    removed = cut.edges[0] + parallel.edges[0]
    gain = removed - (joined + _edge(tour, lost, beyond))
    if gain > best.gain and gain > MIN_GAIN * removed:
        best = _Move(gain, 1, city, lost, lost, lost, other, beyond)
    # Lay the segment that ends in this city beside the candidate, or the reverse.
    best = _best_segment(tour, joined, kept, near[0], np.True_, best)
    best = _best_segment(tour, joined, near[0], cut, np.False_, best)
    best = _best_segment(tour, joined, kept, near[1], np.True_, best)
    return _best_segment(tour, joined, near[1], cut, np.False_, best)


@inline
def _best_segment(
    tour: _Tour, joined: float, arm: _Arm, gap: _Arm, is_own: bool, best: _Move
) -> _Move:
    """Try the segments at the start of one arm, in place of the first edge of another.

    `is_own` says that the segments start at the city in hand, which otherwise is beside the gap.
    Of a matrix, the rows of that city and its neighbours are in the cache, so they are read.
    """
    head, near, far = arm.cities[0], gap.cities[0], gap.cities[1]
    opened = arm.opening + gap.edges[0]
    for size in range(MAX_SEGMENT):
        tail, after = arm.cities[size], arm.cities[size + 1]
        if tail == near or tail == far:  # noqa: SIM109 (numba would loop over a tuple)
            break
        removed = opened + arm.edges[size]
        row, column = (tail, far) if is_own else (far, tail)
        gain = removed - (joined + _edge(tour, row, column) + arm.bridges[size])
        if gain > best.gain and gain > MIN_GAIN * removed:
            if gap.direction == arm.direction:
                best = _Move(gain, 3, arm.before, head, tail, after, near, far)
            else:
                best = _Move(gain, 2, arm.before, head, tail, after, far, near)
    return best


@inline
def _exchange(tour: _Tour, outside: City, start: City, end: City) -> int:
    """Reverse the path from `start` to `end`, which leads away from `outside`, or all the rest.

    Returns the number of swaps.
    """
    order, places, n_cities = tour.order, tour.places, len(tour.order)
    low, high = int(np.int64(places[start])), int(np.int64(places[end]))
    if _beside(tour, outside, 1) != start:
        low, high = high, low
    size = _wrapped(high - low, n_cities) + 1
    if 2 * size > n_cities:
        low, high, size = high + 1, low - 1, n_cities - size
    n_swaps = size // 2
    while n_swaps:  # In runs that do not cross the array's ends.
        low, high = _wrapped(low, n_cities), _wrapped(high, n_cities)
        run = min(n_swaps, n_cities - low, high + 1)
        for swap in range(run):
            here, there = np.uint64(low + swap), np.uint64(high - swap)
            one, other = order[here], order[there]
            order[here], order[there] = other, one
            places[other], places[one] = here, there
        low, high, n_swaps = low + run, high - run, n_swaps - run
    return size // 2
