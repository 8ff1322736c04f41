"""Groups of any shape: rows stay together unless the density between them dips beyond chance.

Each row joins its nearest denser neighbour, which makes small patches. Neighbouring patches then
merge, the densest link first, as in ToMATo (Chazal et al. 2013). Two groups stay apart if there is
a valley between their peaks, or a moat along their border. Both tests only count rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from gpuants.engine.select_k.dips import SHALLOW, SURE, shortfall, without_steps
from gpuants.ops.distances.distinct_rows import distinct_rows

MAX_ROWS = 10_000
LOW_DIMENSION = 3  # Beyond it, neighbours are slow to find and show only the widest gaps.
_MAX_ROWS_IN_MANY_COLUMNS = 3000
_MAX_COLUMNS = 20
_MIN_GROUP_ROWS, _MIN_GROUP_SHARE = 8, 0.005
_CLIMB_NEIGHBOURS = 4  # So few that a patch does not reach across a gap.
_DENSITY_NEIGHBOURS = 16
# A valley: a ball that holds so many rows at the lower peak holds fewer anywhere on the border.
_BALL_ROWS = np.array([8, 16, 32, 64, 128])
_MAX_VALLEY_DEPTH = 0.75
# A moat: of the links to so many neighbours, far fewer cross the border than those to four times as
# many imply. In an even sheet, the links that cross a line grow as the neighbours to the power 1.5.
_NEAR, _FAR = np.array([3, 6, 12]), np.array([12, 24, 48])
_NEAR_SHARE = (_NEAR / _FAR) ** 1.5
_MAX_MOAT_DEPTH = 0.2
_MIN_RADIUS_RATIO = 1.5  # Of the neighbourhoods in a sparse group and in a dense one.
_MAX_CURVE_DIMENSION = 1.5  # Along a curve, rows leave gaps by chance.


class DenseGroups(NamedTuple):
    n_sampled: int
    rows: np.ndarray  # Those of the sample that are no copies.
    labels: np.ndarray  # Theirs.
    points: np.ndarray  # Theirs, as they were seen: without flags and steps.
    depths: np.ndarray  # (groups, groups): 0 is a gap between two, and 1 no dip at all.
    dimension: float  # That of the rows' neighbourhoods, which is 1 on a curve.

    @property
    def n_groups(self) -> int:
        return len(self.depths)

    @property
    def largest_share(self) -> float:
        return np.bincount(self.labels).max() / len(self.labels)

    @property
    def have_gaps(self) -> bool:
        """Whether most rows are in groups with no shallow border. Lumps in a sheet are not."""
        return self.n_groups > 1 and np.median(self.depths.max(axis=1)[self.labels]) <= SHALLOW

    def joined(self) -> "DenseGroups":
        """The coarser groups that only gaps part."""
        count, merged = connected_components(self.depths > SHALLOW)
        depths = np.zeros((count, count))
        np.maximum.at(depths, np.ix_(merged, merged), self.depths)
        np.fill_diagonal(depths, 0)
        return self._replace(labels=merged[self.labels], depths=depths)

    def split(self, group: int, parts: np.ndarray, depth: float) -> "DenseGroups":
        """Divide a group's rows into parts, which keep its borders with the other groups."""
        n_new, labels = parts.max(), self.labels.copy()
        numbers = np.append(group, self.n_groups + np.arange(n_new))
        parents = np.append(np.arange(self.n_groups), np.full(n_new, group))
        labels[self.labels == group], depths = numbers[parts], self.depths[np.ix_(parents, parents)]
        depths[np.ix_(numbers, numbers)] = depth * (1 - np.eye(len(numbers)))
        return self._replace(labels=labels, depths=depths)


class _Links(NamedTuple):
    """An entry for each pair of neighbouring patches, the densest first."""

    patches: np.ndarray  # (2, links)
    radii: np.ndarray  # (links, neighbours): the distances around the link's emptiest place.
    near: np.ndarray  # (links, scales): the links between the patches' rows and _NEAR neighbours.
    far: np.ndarray


def is_flag(points: np.ndarray) -> np.ndarray:
    """The columns with at most two values."""
    return ((points == points.min(axis=0)) | (points == points.max(axis=0))).all(axis=0)


def dense_groups(points: np.ndarray, generator: np.random.Generator) -> DenseGroups:
    """Group a random sample of the rows by their columns that are not flags."""
    rows = np.sort(generator.choice(len(points), min(len(points), MAX_ROWS), replace=False))
    seen, n_sampled = points[rows], len(rows)
    seen = seen[:, ~is_flag(seen)]
    if not seen.size:
        return DenseGroups(
            n_sampled, rows, np.zeros(len(rows), int), seen, np.zeros((1, 1)), np.inf
        )
    kept = _without_copies(seen)
    if seen.shape[1] > LOW_DIMENSION and len(kept) > _MAX_ROWS_IN_MANY_COLUMNS:
        n_sampled = _MAX_ROWS_IN_MANY_COLUMNS
        kept = generator.choice(kept, n_sampled, replace=False)
    rows, seen = rows[kept], without_steps(seen[kept], generator)
    if min(seen.shape) > _MAX_COLUMNS:
        seen = PCA(_MAX_COLUMNS, random_state=0).fit_transform(seen)
    # Along one column, rows leave gaps by chance, and groups can have no other shape than round.
    if seen.shape[1] == 1 or len(rows) <= 2 * _DENSITY_NEIGHBOURS:
        return DenseGroups(
            n_sampled, rows, np.zeros(len(rows), int), seen, np.zeros((1, 1)), seen.shape[1]
        )
    search = NearestNeighbors(n_neighbors=min(_BALL_ROWS[-1], len(rows) - 1)).fit(seen)
    distances, neighbours = search.kneighbors()
    sparseness = distances[:, :_DENSITY_NEIGHBOURS].mean(axis=1)
    patches = _patches(neighbours, sparseness)
    links = _links(seen, search, distances, neighbours, sparseness, patches)
    groups = _Groups(patches, distances, links)
    groups.merge()
    labels = np.unique(groups.of_patch[patches], return_inverse=True)[1]
    found = DenseGroups(n_sampled, rows, labels, seen, groups.depths(), _dimension(distances))
    return _split_into_islands(found, distances, neighbours)


def _split_into_islands(
    groups: DenseGroups, distances: np.ndarray, neighbours: np.ndarray
) -> DenseGroups:
    """Part a sparse group from a dense one if no two of their rows are each other's neighbours.

    The sparse group's links fill the moat between them, but those run only one way.
    """
    n, count = len(neighbours), _NEAR[-1]
    ends = neighbours[:, :count].ravel()
    graph = csr_matrix((np.ones(n * count), ends, count * np.arange(n + 1)), (n, n))
    islands = connected_components(graph.multiply(graph.T))[1]
    for group in range(groups.n_groups):
        rows = np.flatnonzero(groups.labels == group)
        large = np.flatnonzero(np.bincount(islands[rows]) >= max(_FAR[-1], _MIN_GROUP_SHARE * n))
        if len(large) < 2 or _dimension(distances[rows]) <= _MAX_CURVE_DIMENSION:
            continue
        radii = np.array([np.median(distances[islands == each, count - 1]) for each in large])
        # Islands of like density stay together, since their moat has been tested.
        ordered = np.sort(radii)
        steps = ordered[1:][ordered[1:] > _MIN_RADIUS_RATIO * ordered[:-1]]
        settled = rows[np.isin(islands[rows], large)]
        search = NearestNeighbors(n_neighbors=1).fit(groups.points[settled])
        nearest = settled[search.kneighbors(groups.points[rows])[1][:, 0]]
        parts = steps.searchsorted(radii, "right")[large.searchsorted(islands[nearest])]
        groups = groups.split(group, parts, 0)
    return groups


def _without_copies(points: np.ndarray) -> np.ndarray:
    """The rows that count. Among measurements, equal rows are copies, which would make peaks."""
    firsts = np.sort(distinct_rows(points).firsts)
    has_measurements = any(len(np.unique(column)) > len(firsts) / 2 for column in points.T)
    return firsts if has_measurements else np.arange(len(points))


def _dimension(distances: np.ndarray) -> float:
    """A ball of twice the rows has 2^(1/d) times the radius."""
    outer, inner = distances[:, _DENSITY_NEIGHBOURS - 1], distances[:, _DENSITY_NEIGHBOURS // 2 - 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(1 / np.log2(np.median(outer / inner)))


def _patches(neighbours: np.ndarray, sparseness: np.ndarray) -> np.ndarray:
    """Number the rows by the peak that they reach through their nearest denser neighbours."""
    rows, ranks = np.arange(len(neighbours)), sparseness.argsort(kind="stable").argsort()
    is_denser = ranks[neighbours[:, :_CLIMB_NEIGHBOURS]] < ranks[:, None]
    peaks = np.where(is_denser.any(axis=1), neighbours[rows, is_denser.argmax(axis=1)], rows)
    while (peaks != peaks[peaks]).any():
        peaks = peaks[peaks]
    return np.unique(peaks, return_inverse=True)[1]


def _links(
    points: np.ndarray,
    search: NearestNeighbors,
    distances: np.ndarray,
    neighbours: np.ndarray,
    sparseness: np.ndarray,
    patches: np.ndarray,
) -> _Links:
    starts, places = np.nonzero(patches[neighbours[:, : _FAR[-1]]] != patches[:, None])
    ends = neighbours[starts, places]
    # Length counts double, so that a curve's own links come before those to the next curve.
    heights = np.maximum(sparseness[starts], sparseness[ends]) + 2 * distances[starts, places]
    order = heights.argsort(kind="stable")
    starts, ends, places = starts[order], ends[order], places[order]
    low, high = np.sort([patches[starts], patches[ends]], axis=0)
    _, firsts, pairs = np.unique(low * len(points) + high, return_index=True, return_inverse=True)
    order = firsts.argsort()
    near, far = (
        np.transpose([np.bincount(pairs, places < count)[order] for count in counts])
        for counts in (_NEAR, _FAR)
    )
    starts, ends = starts[firsts[order]], ends[firsts[order]]
    radii = np.maximum(distances[starts], distances[ends])
    if len(radii):
        middles = search.kneighbors((points[starts] + points[ends]) / 2)[0]
        # In many dimensions, any row but the most central has few others near it.
        radii = middles if _dimension(distances) > LOW_DIMENSION else np.maximum(radii, middles)
    return _Links(np.array([patches[starts], patches[ends]]), radii, near, far)


class _Groups:
    """Patches as they merge. A group has the number of one of its patches."""

    def __init__(self, patches: np.ndarray, distances: np.ndarray, links: _Links) -> None:
        self.patches, self.links, self.sizes = patches, links, np.bincount(patches)
        self.of_patch = np.arange(len(self.sizes))
        self.min_rows = max(_MIN_GROUP_ROWS, _MIN_GROUP_SHARE * len(patches))
        self.ball_rows = _BALL_ROWS[distances.shape[1] >= _BALL_ROWS]
        self.radii = distances[:, self.ball_rows - 1]
        self.peak_radii = np.full((len(self.sizes), len(self.ball_rows)), np.inf)
        np.minimum.at(self.peak_radii, patches, self.radii)

    def merge(self) -> None:
        apart = set()
        for link in self.links.patches.T:
            a, b = sorted(self.of_patch[link].tolist())
            state = a, b, self.sizes[a] + self.sizes[b]  # Groups that have grown are tested again.
            if a == b or state in apart:
                continue
            if self._are_apart(a, b):
                apart.add(state)
                continue
            self.of_patch[self.of_patch == b] = a
            self.sizes[a] += self.sizes[b]
            self.peak_radii[a] = np.minimum(self.peak_radii[a], self.peak_radii[b])

    def depths(self) -> np.ndarray:
        """For each two groups, the density on their border as a share of that at a usual row."""
        of_row, groups = self.of_patch[self.patches], np.unique(self.of_patch).tolist()
        usual = {group: np.median(self.radii[of_row == group], axis=0) for group in groups}
        depths = np.zeros((len(groups), len(groups)))
        pairs = np.unique(np.sort(self.of_patch[self.links.patches], axis=0), axis=1)
        for a, b in pairs[:, pairs[0] != pairs[1]].T.tolist():
            border, size = self._border(a, b), min(self.sizes[a], self.sizes[b])
            if self._has_moat(border, size) or not self.links.near[border, 1].any():
                continue
            shares = self._rows_on(border, np.maximum(usual[a], usual[b])) / self.ball_rows
            # The smallest ball is too noisy, unless the group fills no other.
            depth = min(shares[1:][self.ball_rows[1:] <= size], default=shares[0])
            depths[groups.index(a), groups.index(b)] = depth
        return depths + depths.T

    def _are_apart(self, a: int, b: int) -> bool:
        size, full = min(self.sizes[a], self.sizes[b]), self.ball_rows
        if size < self.min_rows:
            return False
        border = self._border(a, b)
        found = self._rows_on(border, np.maximum(self.peak_radii[a], self.peak_radii[b]))
        # The fullest of a group's many balls is fuller than its density, by chance alone.
        luck = np.sqrt(np.log(np.maximum(size / full, 1)) / 2)
        is_valley = (shortfall(found, full) > SURE + luck) & (found < _MAX_VALLEY_DEPTH * full)
        return (is_valley & (size >= full)).any() or self._has_moat(border, size)

    def _border(self, a: int, b: int) -> np.ndarray:
        starts, ends = self.of_patch[self.links.patches]
        return np.flatnonzero((starts == a) & (ends == b) | (starts == b) & (ends == a))

    def _rows_on(self, border: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The most rows that a ball of each radius holds anywhere on the border."""
        return self.links.radii[border].min(axis=0).searchsorted(radii, "right")

    def _has_moat(self, border: np.ndarray, size: int) -> bool:
        # Divided by the links of a row, since only rows are independent.
        near = self.links.near[border].sum(axis=0) / _NEAR
        implied = self.links.far[border].sum(axis=0) * _NEAR_SHARE / _NEAR
        is_moat = (shortfall(near, implied) > SURE) & (near < _MAX_MOAT_DEPTH * implied)
        return bool((is_moat & (size >= _FAR)).any())
