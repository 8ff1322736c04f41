"""The cheapest assignment of rows to given centres under bounds on the clusters' loads.

Each cluster has a price, and a row goes where its cost plus the price is least. Surplus load then
follows shortest paths in the graph of clusters, where an edge moves one row, and the prices rise
along the way. One more node, the slack, takes and gives what the bounds leave free. This is
sequential, so it runs on the host.

A row may end split between clusters, but not if all demands are 1 and the bounds are whole.
"""

from typing import NamedTuple

import numpy as np

from gpuants.backend.jit import cpu_kernel, inline

_CHUNK = 32
_TIE = 1e-12
_SLIVER = 1e-12  # Of a row's demand: a smaller piece is what rounding left.
_LOAD_ROUNDING = 1e-13  # Of the total demand.
# Among tied rows a sliver of one can go to and fro. A new start makes the rows whole again.
_MAX_PATHS_PER_SLOT, _MAX_STARTS = 4, 24
_SOLVED, _IMPOSSIBLE, _OUT_OF_SLOTS, _STALLED = range(4)


class Transport(NamedTuple):
    costs: np.ndarray  # (k, rows): of a unit of demand. Infinity forbids a cluster.
    demand: np.ndarray  # (rows,)
    units: np.ndarray  # (rows,): what the costs were divided by. It is the demand, but never 0.
    lower: np.ndarray  # (k,)
    upper: np.ndarray  # (k,) finite.


class _Pieces(NamedTuple):
    """The rows' shares in clusters. They fill chunks of slots, and a chunk has one cluster."""

    rows: np.ndarray  # (slots,)
    amounts: np.ndarray  # (slots,): 0 once the piece has left.
    siblings: np.ndarray  # (slots,): the row's slot before this one, or -1.
    newest: np.ndarray  # (rows,): the row's last slot.
    owners: np.ndarray  # (chunks,)
    earlier: np.ndarray  # (chunks,): the cluster's chunk before this one, or -1.
    last_slots: np.ndarray  # (k,)
    n_chunks: np.ndarray  # (1,)


class _Edges(NamedTuple):
    """The least rise in cost from moving a piece. Each is a lower bound until it is needed."""

    of_chunks: np.ndarray  # (chunks, k)
    rises: np.ndarray  # (k, k)
    slots: np.ndarray  # (k, k): the piece that has the rise, if it is known and still there.


class _Paths(NamedTuple):
    """One value for each cluster, and a last one for the slack."""

    prices: np.ndarray
    surplus: np.ndarray
    targets: np.ndarray  # The load that a cluster is to have.
    lengths: np.ndarray
    before: np.ndarray
    is_reached: np.ndarray


@cpu_kernel
def solve_flow(
    problem: Transport, prices: np.ndarray, labels: np.ndarray, is_split: np.ndarray
) -> float:
    """Return the least cost, or infinity if the bounds cannot hold, and set the other arguments.

    Any `prices` and `labels` will do as a start, and those of a similar problem save most of the
    work. A split row gets the label of its largest piece.
    """
    k, n = problem.costs.shape
    n_chunks = 2 * (n // _CHUNK + k + 1)
    paths = _Paths(
        np.zeros(k + 1),
        np.zeros(k + 1),
        np.zeros(k + 1),
        np.zeros(k + 1),
        np.zeros(k + 1, np.int32),
        np.zeros(k + 1, np.bool_),
    )
    for _ in range(_MAX_STARTS):
        pieces = _Pieces(
            np.empty(n_chunks * _CHUNK, np.int32),
            np.zeros(n_chunks * _CHUNK),
            np.empty(n_chunks * _CHUNK, np.int32),
            np.full(n, -1, np.int32),
            np.empty(n_chunks, np.int32),
            np.empty(n_chunks, np.int32),
            np.full(k, -1, np.int32),
            np.zeros(1, np.int32),
        )
        edges = _Edges(
            np.full((n_chunks, k), -np.inf), np.full((k, k), -np.inf), np.full((k, k), -1, np.int32)
        )
        _take_cheapest(problem.costs, prices, labels)
        status = _balance(problem, pieces, edges, paths, prices, labels)
        cost = _read_out(problem, pieces, labels, is_split)
        if status == _SOLVED:
            return cost
        if status == _IMPOSSIBLE:
            break
        if status == _OUT_OF_SLOTS:
            n_chunks *= 2
    return np.inf


@cpu_kernel(is_internal=True)
def _take_cheapest(costs: np.ndarray, prices: np.ndarray, labels: np.ndarray) -> None:
    """A row keeps its label in a tie."""
    k, n = costs.shape
    least = np.empty(n)
    for row in range(n):
        own, price = costs[labels[row], row], prices[labels[row]]
        least[row] = own * (1 - _TIE) + price - _TIE * abs(price)
    for cluster in range(k):
        column, price = costs[cluster], prices[cluster]
        for row in range(n):
            priced = column[row] + price
            labels[row] = np.int32(cluster) if priced < least[row] else labels[row]
            least[row] = priced if priced < least[row] else least[row]


@cpu_kernel(is_internal=True, allocates=False)
def _balance(
    problem: Transport,
    pieces: _Pieces,
    edges: _Edges,
    paths: _Paths,
    prices: np.ndarray,
    labels: np.ndarray,
) -> int:
    k, surplus, total = len(prices), paths.surplus, 0.0
    for node in range(k + 1):
        surplus[node], paths.prices[node] = 0, prices[node] if node < k else 0
    for row in range(len(labels)):
        pieces.amounts[_new_slot(pieces, row, labels[row])] = problem.demand[row]
        surplus[labels[row]] += problem.demand[row]
        total += problem.demand[row]
    for cluster in range(k):
        # Only a full cluster may charge for entry, and only one at its least may pay for it.
        low = problem.upper[cluster] if prices[cluster] > 0 else problem.lower[cluster]
        high = problem.lower[cluster] if prices[cluster] < 0 else problem.upper[cluster]
        paths.targets[cluster] = min(max(surplus[cluster], low), high)
        surplus[cluster] -= paths.targets[cluster]
        surplus[k] -= surplus[cluster]
    status, rounding = _STALLED, _LOAD_ROUNDING * total
    for _ in range(_MAX_PATHS_PER_SLOT * len(pieces.rows)):
        source = np.int64(0)
        for node in range(k + 1):
            if surplus[node] > surplus[source]:
                source = np.int64(node)
        if surplus[source] <= (k + 1) * rounding:
            status = _SOLVED
            break
        if pieces.n_chunks[0] + k > len(pieces.owners):
            status = _OUT_OF_SLOTS
            break
        sink = _shortest_path(problem, pieces, edges, paths, source, rounding)
        if sink < 0:
            status = _IMPOSSIBLE
            break
        _push(problem, pieces, edges, paths, source, sink)
    for cluster in range(k):
        prices[cluster] = paths.prices[cluster] - paths.prices[k]
    return status


@inline
def _new_slot(pieces: _Pieces, row: int, cluster: int) -> int:
    last = pieces.last_slots[cluster]
    slot = last + 1
    if slot % _CHUNK == 0:
        chunk = pieces.n_chunks[0]
        pieces.owners[chunk], pieces.earlier[chunk] = cluster, last // _CHUNK
        pieces.n_chunks[0], slot = chunk + 1, chunk * _CHUNK
    pieces.rows[slot], pieces.siblings[slot] = row, pieces.newest[row]
    pieces.last_slots[cluster] = pieces.newest[row] = slot
    return slot


@inline
def _room(problem: Transport, paths: _Paths, start: int, end: int) -> float:
    """The load that an edge to or from the slack can carry."""
    if end == len(problem.upper):
        return problem.upper[start] - paths.targets[start]
    return paths.targets[end] - problem.lower[end]


@cpu_kernel(is_internal=True, allocates=False)
def _shortest_path(
    problem: Transport, pieces: _Pieces, edges: _Edges, paths: _Paths, source: int, rounding: float
) -> int:
    """Dijkstra's method. Return the nearest node that lacks load, or -1, and raise the prices."""
    k, prices, lengths = len(problem.upper), paths.prices, paths.lengths
    for node in range(k + 1):
        lengths[node], paths.is_reached[node] = np.inf, False
    start, lengths[source], to_a_sink = source, 0, np.inf
    while paths.surplus[start] >= -rounding:
        paths.is_reached[start] = True
        base, nearest, least = lengths[start] - prices[start], -1, np.inf
        for end in range(k + 1):
            if paths.is_reached[end]:
                continue
            limit = min(lengths[end], to_a_sink)
            if start == k or end == k:
                rise = 0.0 if _room(problem, paths, start, end) > rounding else np.inf
            else:
                rise, slot = edges.rises[start, end], edges.slots[start, end]
                if base + rise + prices[end] < limit and (slot < 0 or pieces.amounts[slot] == 0):
                    rise = _find_edge(problem.costs, pieces, edges, start, end)
            if base + rise + prices[end] < limit:
                lengths[end], paths.before[end] = base + rise + prices[end], start
                if paths.surplus[end] < -rounding:
                    to_a_sink = lengths[end]
            if lengths[end] < least:
                nearest, least = end, lengths[end]
        if nearest < 0:
            return -1
        start = nearest
    for node in range(k + 1):
        if paths.is_reached[node]:
            prices[node] += lengths[start] - lengths[node]
    return start


@cpu_kernel(is_internal=True, allocates=False)
def _find_edge(costs: np.ndarray, pieces: _Pieces, edges: _Edges, start: int, end: int) -> float:
    """Search only the chunks whose lower bound is under the least rise so far."""
    last, lowest = pieces.last_slots[start] // _CHUNK, -1
    chunk = last
    while chunk >= 0:
        if lowest < 0 or edges.of_chunks[chunk, end] < edges.of_chunks[lowest, end]:
            lowest = chunk
        chunk = pieces.earlier[chunk]
    least, found, here, there = np.inf, np.int64(-1), costs[start], costs[end]
    chunk, following = lowest, last
    while chunk >= 0:
        if edges.of_chunks[chunk, end] < least:
            in_chunk, best_slot = np.inf, np.int64(-1)
            stop = pieces.last_slots[start] + 1 if chunk == last else (chunk + 1) * _CHUNK
            for slot in range(np.uint64(chunk * _CHUNK), np.uint64(stop)):
                row = np.uint32(pieces.rows[slot])  # Unsigned indices need no test of their sign.
                rise = there[row] - here[row] if pieces.amounts[slot] > 0 else np.inf
                if rise < in_chunk:
                    in_chunk, best_slot = rise, np.int64(slot)
            edges.of_chunks[chunk, end] = in_chunk
            if in_chunk < least:
                least, found = in_chunk, best_slot
        chunk, following = following, pieces.earlier[following] if following >= 0 else -1
    edges.rises[start, end], edges.slots[start, end] = least, found
    return least


@cpu_kernel(is_internal=True, allocates=False)
def _push(
    problem: Transport, pieces: _Pieces, edges: _Edges, paths: _Paths, source: int, sink: int
) -> None:
    """Send as much load along the path as it can carry."""
    k, costs = len(problem.upper), problem.costs
    amount, end = min(paths.surplus[source], -paths.surplus[sink]), sink
    while end != source:
        start = paths.before[end]
        if start == k or end == k:
            amount = min(amount, _room(problem, paths, start, end))
        else:
            amount = min(amount, pieces.amounts[edges.slots[start, end]])
        end = start
    paths.surplus[source] -= amount
    paths.surplus[sink] += amount
    end = sink
    while end != source:
        start = paths.before[end]
        if end == k:
            paths.targets[start] += amount
        elif start == k:
            paths.targets[end] -= amount
        else:
            slot = edges.slots[start, end]
            row, left = pieces.rows[slot], pieces.amounts[slot] - amount
            pieces.amounts[slot] = left if left > _SLIVER * problem.demand[row] else 0
            slot = pieces.newest[row]
            while slot >= 0 and pieces.owners[slot // _CHUNK] != end:
                slot = pieces.siblings[slot]
            slot = _new_slot(pieces, row, end) if slot < 0 else slot
            pieces.amounts[slot] += amount
            of_chunk = edges.of_chunks[slot // _CHUNK]
            for other in range(k):
                rise = costs[other, row] - costs[end, row]
                of_chunk[other] = min(of_chunk[other], rise)
                if rise < edges.rises[end, other]:
                    edges.rises[end, other], edges.slots[end, other] = rise, slot
        end = start


@cpu_kernel(is_internal=True, allocates=False)
def _read_out(
    problem: Transport, pieces: _Pieces, labels: np.ndarray, is_split: np.ndarray
) -> float:
    cost = 0.0
    for row in range(len(labels)):
        slot, largest, is_split[row] = pieces.newest[row], 0.0, False
        if pieces.siblings[slot] < 0:
            cost += problem.units[row] * problem.costs[labels[row], row]
            continue
        while slot >= 0:
            amount, cluster = pieces.amounts[slot], pieces.owners[slot // _CHUNK]
            cost += amount * problem.costs[cluster, row]
            is_split[row] |= min(amount, largest) > 0
            if amount > largest:
                largest, labels[row] = amount, cluster
            slot = pieces.siblings[slot]
    return cost
