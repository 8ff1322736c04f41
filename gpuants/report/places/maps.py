"""Maps with north up, on which a kilometre east is as long as a kilometre north in the middle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gpuants.report.page import colour_of, is_drawable, new_figure, plain
from gpuants.report.places.lines import along_great_circles, on_map, pieces, west_edge
from gpuants.report.places.territories import Territories
from gpuants.report.run_figures import rows_of_every_cluster
from gpuants.report.segments.wording import shortened

_MARGIN = 0.05  # Of the longer side.
_MIN_DEGREES = 1e-3
_MAX_MIDDLE_LATITUDE = 80  # Nearer to a pole, true proportions would leave a sliver.
_MAX_DEGREES_OF_A_REGION = 180  # A wider map is true at the equator, as atlases are.
_MAX_ASPECT = 3
_MAX_INCHES = 10.0, 7.0
_FRAME_INCHES = 0.7, 0.4  # For the ticks.
_MAX_DOTS, _MAX_SPOKES, _MAX_NAMED_SITES, _MAX_NUMBERED_SITES = 20_000, 3000, 25, 100
_MAX_LETTERS, _MAX_TICKS = 24, 10
_DOT_AREA, _DOT_AREA_OF_MEAN_LOAD, _MAX_DOT_AREA = 7, 11, 500  # In square points.
_FONT_POINTS = 9
_LABEL_GAP = 11  # In points, from a site to its label.
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1))


class MapSheet(NamedTuple):
    """The same map in plain x and y, for drawing without axes."""

    west: float
    stretch: float

    @classmethod
    def around(cls, places: np.ndarray) -> "MapSheet":
        west = west_edge(places[:, 1])
        return cls(west, _extent(on_map(places, west))[2])

    def place(self, places: np.ndarray) -> np.ndarray:
        return on_map(places, self.west) * [1, self.stretch]


def new_map(places: np.ndarray) -> tuple[Figure, Axes]:
    """A figure in the shape of the places' region."""
    low, high, stretch = _extent(on_map(places, west_edge(places[:, 1])))
    size = (high - low) * [1, stretch]
    size = size * (_MAX_INCHES / size).min() + _FRAME_INCHES
    figure, [[axes]] = new_figure(size=(size[0], size[1]))
    return figure, axes


def frame_map(axes: Axes, places: np.ndarray) -> float:
    """Set the axes to the places' region, and return the `west` by which to draw on them."""
    west = west_edge(places[:, 1])
    low, high, stretch = _extent(on_map(places, west))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=stretch, axisbelow=True)
    widths = (high - low) * [1, stretch]
    for axis, letters, width in zip((axes.xaxis, axes.yaxis), ("EW", "NS"), widths, strict=True):
        n_ticks = max(3, round(_MAX_TICKS * width / widths.max()))
        axis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 3, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda at, _, own=letters: _degrees(at, own)))
    axes.grid(color="#e8eaee", linewidth=0.7)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=_FONT_POINTS, labelcolor="#596273")
    return west


def draw_route(axes: Axes, stops: np.ndarray, west: float, colour: str, width: float) -> None:
    lines = pieces(along_great_circles(stops), west)
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=width), autolim=False)


def territory_map(territories: Territories) -> Figure:
    profiles, places = territories.profiles, territories.places
    assert places is not None
    assert territories.sites is not None
    figure, axes = new_map(places)
    west = frame_map(axes, places)
    points = on_map(places, west)
    x, y = points.T
    crowding = max(1.0, (len(places) / 500) ** 0.35)
    colours = [colour_of(cluster) for cluster in profiles.clusters.tolist()]
    for position, (members, site) in enumerate(
        zip(profiles.members, territories.sites, strict=True)
    ):
        if (route := territories.routes.get(position)) is not None:
            stops = places[np.append(route.rows, site)]
            draw_route(axes, stops, west, colours[position], 1.2 / crowding)
        elif len(places) <= _MAX_SPOKES:
            spokes = (along_great_circles(places[[site, row]]) for row in members)
            lines = [piece for spoke in spokes for piece in pieces(spoke, west)]
            faint = LineCollection(lines, colors=colours[position], linewidths=0.6, alpha=0.25)
            axes.add_collection(faint, autolim=False)

    rows = rows_of_every_cluster(profiles.members, _MAX_DOTS)
    loads = territories.row_loads[rows]
    rows, loads = rows[np.argsort(-loads)], np.sort(loads)[::-1]  # Small dots lie on large ones.
    areas = _DOT_AREA + _DOT_AREA_OF_MEAN_LOAD * loads / (loads.mean() or 1)
    areas = np.minimum(areas, _MAX_DOT_AREA) / crowding**2
    inks = [colour_of(label) for label in profiles.labels[rows]]
    axes.scatter(x[rows], y[rows], s=areas, c=inks, linewidths=0, alpha=0.7, zorder=3)
    if len(noise := np.flatnonzero(profiles.labels < 0)[:_MAX_DOTS]):
        axes.scatter(x[noise], y[noise], s=_DOT_AREA / crowding**2, c="#aaaaaa", linewidths=0)
    sites = points[territories.sites]
    size = 200 if len(sites) <= _MAX_NAMED_SITES else 60
    axes.scatter(
        sites[:, 0], sites[:, 1], s=size, c="white", marker="*", edgecolors="#1c2430", zorder=4
    )
    if len(sites) <= _MAX_NUMBERED_SITES:
        _label_sites(axes, sites, _site_labels(territories), colours)
    return figure


def _extent(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The map's two corners, and how much longer a degree north is than a degree east."""
    low, high = points.min(axis=0), points.max(axis=0)
    middle = (low + high) / 2
    is_regional = high[0] - low[0] <= _MAX_DEGREES_OF_A_REGION or low[1] * high[1] > 0
    latitude = min(abs(middle[1]), _MAX_MIDDLE_LATITUDE) if is_regional else 0
    stretch = 1 / np.cos(np.radians(latitude))
    sides = (high - low) * [1, stretch]
    longest = max(sides.max(), _MIN_DEGREES)
    reach = (np.maximum(sides, longest / _MAX_ASPECT) / 2 + _MARGIN * longest) / [1, stretch]
    limit = np.array([np.inf, 90 + _MARGIN * longest / _MAX_ASPECT])  # Just past a pole.
    return np.maximum(middle - reach, -limit), np.minimum(middle + reach, limit), stretch


def _degrees(value: float, letters: str) -> str:
    if letters == "NS" and abs(value) > 90:
        return ""
    value = round((value + 180) % 360 - 180, 8)
    return f"{abs(value):.8g}°" + ("" if abs(value) in (0, 180) else letters[int(value < 0)])


def _site_labels(territories: Territories) -> list[str]:
    clusters = territories.profiles.clusters
    labels = [str(cluster) for cluster in clusters]
    for position, name in enumerate(territories.site_names or ()):
        if name and is_drawable(name) and len(clusters) <= _MAX_NAMED_SITES:
            labels[position] += f"  {shortened(name, _MAX_LETTERS)}"
    return labels


def _label_sites(axes: Axes, sites: np.ndarray, labels: list[str], colours: Sequence[str]) -> None:
    """Put each label on the side of its site where it hides least of the others."""
    low, high = np.array([axes.get_xlim(), axes.get_ylim()]).T
    page = 72 * (np.array(axes.figure.bbox.size) / axes.figure.dpi - _FRAME_INCHES)
    anchors = (sites - low) / (high - low) * page  # In points.
    middles, reaches = anchors.copy(), np.full(anchors.shape, _LABEL_GAP - 1.0)
    sides = np.array(_SIDES)
    for site, anchor, label, colour in zip(sites, anchors, labels, colours, strict=True):
        reach = _FONT_POINTS * np.array([0.3 * len(label) + 0.4, 0.8])
        offsets = sides * (reach + _LABEL_GAP)
        tried = anchor + offsets
        overlaps = (reach + reaches - np.abs(tried[:, None] - middles)).clip(0).prod(axis=2)
        outside = (reach - np.minimum(tried, page - tried)).clip(0) @ (2 * reach[::-1])
        best = (overlaps.sum(axis=1) + outside).argmin()
        middles, reaches = np.vstack([middles, tried[best]]), np.vstack([reaches, reach])
        box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": colour}
        axes.annotate(
            plain(label),
            site,
            offsets[best],
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=_FONT_POINTS,
            bbox=box | {"alpha": 0.92},
            zorder=5,
        ).set_in_layout(False)
