"""A saved clustering: plain JSON that assigns the rows of a later file to the same clusters."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gpuants.data.categories import Category
from gpuants.data.cells.dates import ORDERS as DATE_ORDERS
from gpuants.data.dataset import Scaling, Source
from gpuants.data.globe import arcs, unit_vectors
from gpuants.data.limits import LimitError, read_file
from gpuants.data.scaling import DESCRIPTIONS, PLACE_DESCRIPTIONS

FORMAT = "gpuants model"
VERSION = 3  # Version 1 has the fields up to "clusters", and 2 lacks "auto" and donors.
ORDERS = {"euclidean": 2.0, "cosine": 2.0, "manhattan": 1.0, "chebyshev": np.inf}
_USUAL_QUANTILES = (0.1, 0.9)
_BAND_QUANTILES = (0.2, 0.4, 0.6, 0.8)
_MAX_SUMMARISED_ROWS = 20_000
_MEMORY_PER_BYTE = 4  # Each number becomes a Python object.
_OPTION_TYPES: dict[str, tuple[type, ...]] = {
    "sheet": (str, int),
    "na_values": (list,),
    "header": (int,),
    **dict.fromkeys(("decimal", "separator", "encoding", "totals", "date_order"), (str,)),
}


@dataclass(frozen=True)
class ColumnSummary:
    """How a feature was written at the fit, and how large its values were."""

    decimal: str
    unit: str
    low: float
    high: float
    """Most values that are not zero lie between `low` and `high`, whatever their sign."""
    share_of_zeros: float
    mean: float
    edges: list[float]
    """They cut the values into bands, each of about a fifth of the rows."""
    shares: list[float]
    """The share of the rows in each band."""


@dataclass(frozen=True)
class Rule:
    """A few conditions that pick out a cluster's rows, in words."""

    cluster: int
    text: str
    precision: float
    """The share of the rows that meet it which are in the cluster."""
    recall: float
    """The share of the cluster's rows that meet it."""


class Nearest(NamedTuple):
    """Each row's cluster and the next nearest one, which is -1 if there is no other."""

    clusters: np.ndarray
    distances: np.ndarray
    runners_up: np.ndarray
    runner_up_distances: np.ndarray


def summarise_columns(source: Source) -> list[ColumnSummary]:
    """Summarise each numeric feature."""
    numeric = [column for column in source.features if column.levels is None]
    decimals = source.decimals or [""] * len(numeric)
    rows: np.ndarray | slice = slice(None)
    if (n_rows := len(source.used_rows)) > _MAX_SUMMARISED_ROWS:
        rows = np.random.default_rng(0).choice(n_rows, _MAX_SUMMARISED_ROWS, replace=False)
    return [
        _summary(column.values[rows], decimal, column.unit)
        for column, decimal in zip(numeric, decimals, strict=True)
    ]


def _summary(values: np.ndarray, decimal: str, unit: str) -> ColumnSummary:
    values = np.sort(values[np.isfinite(values)])
    values = values if len(values) else np.zeros(1)
    sizes = np.sort(np.abs(values[values != 0]))
    usual = _quantiles(sizes, _USUAL_QUANTILES) if len(sizes) else (0, 0)
    # Two digits are enough to compare sizes, and do not give away a row's value.
    share_of_zeros = (len(values) - len(sizes)) / len(values)
    low, high, zeros = (float(f"{value:.2g}") for value in (*usual, share_of_zeros))
    quantiles = _quantiles(values, _BAND_QUANTILES)
    width = quantiles[-1] - quantiles[0] or values[-1] - values[0] or 1
    digits = 2 - math.floor(math.log10(width))
    edges = sorted({round(edge, digits) for edge in quantiles})
    shares = band_shares(values, edges).round(4).tolist()
    mean = round(float(values.sum()) / len(values), digits + 1)
    return ColumnSummary(decimal, unit, low, high, zeros, mean, edges, shares)


def _quantiles(ordered: np.ndarray, shares: tuple[float, ...]) -> list[float]:
    """As np.quantile, which takes ten times as long on the short columns of a wide table."""
    places = [share * (len(ordered) - 1) for share in shares]
    return np.interp(places, np.arange(len(ordered)), ordered).tolist()


def band_shares(values: np.ndarray, edges: list[float]) -> np.ndarray:
    """Return the share of the values up to the first edge, up to the next, and so on."""
    return np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1) / len(values)


@dataclass(frozen=True, eq=False)
class Model:
    """A row joins the cluster of its nearest point: a centre, or an example of a cluster."""

    method: str
    features: list[str]
    """The columns of X: the numbers, and then the indicators of `categories`."""
    scaling: Scaling
    fill_values: np.ndarray | None
    """As `fill_gaps` takes them, if gaps are filled."""
    order: float
    """Of the Minkowski distance."""
    by_angle: bool
    points: np.ndarray
    clusters: np.ndarray
    options: dict[str, object] = field(default_factory=dict)
    """The reading options that the fit was given."""
    columns: list[ColumnSummary] = field(default_factory=list)
    """One for each numeric feature, or none."""
    categories: list[Category] = field(default_factory=list)
    date_orders: dict[str, str] = field(default_factory=dict)
    """For each feature that is a date, the order of its day and month."""
    names: dict[int, str] = field(default_factory=dict)
    """Each cluster's name."""
    sizes: list[int] = field(default_factory=list)
    """The rows that each cluster had at the fit, in the order of the clusters' numbers."""
    rules: list[Rule] = field(default_factory=list)
    profiles: dict[str, list] = field(default_factory=dict)
    """By column, a figure for each cluster."""

    @property
    def numeric_features(self) -> list[str]:
        n_indicators = sum(len(category.marked) for category in self.categories)
        return self.features[: len(self.features) - n_indicators]

    def assign(self, X: np.ndarray) -> np.ndarray:
        """Return the cluster of each row of X, which is in the original units."""
        return self.clusters[self._search(*self._scaled(X))[1]]

    def nearest(self, X: np.ndarray) -> Nearest:
        """Return what `assign` does, with the runners-up, and the distances after scaling."""
        rows, points = self._scaled(X)
        distances, nearest = self._search(rows, points)
        found = Nearest(
            self.clusters[nearest], distances, np.full(len(X), -1), np.full(len(X), np.inf)
        )
        for cluster in np.unique(found.clusters) if np.ptp(self.clusters) else ():
            own, others = found.clusters == cluster, self.clusters != cluster
            found.runner_up_distances[own], nearest = self._search(rows[own], points[others])
            found.runners_up[own] = self.clusters[others][nearest]
        return found

    def _scaled(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.scaling.apply(X, self.features)
        if self.scaling.kind == "globe":
            return unit_vectors(rows), unit_vectors(self.points)
        return (unit_rows(rows), unit_rows(self.points)) if self.by_angle else (rows, self.points)

    def _search(self, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance to each row's nearest point, and that point's position."""
        # High powers overflow or vanish, unless distances are near 1.
        unit = np.median(np.ptp(points, axis=0)) or np.ptp(points, axis=0).max() or 1.0
        tree = KDTree(points / unit)
        distances, nearest = tree.query(rows / unit, p=self.order, workers=-1)
        lost = ~np.isfinite(distances) | (distances == 0)
        distances[lost], nearest[lost] = tree.query(rows[lost] / unit, p=np.inf)
        distances *= unit
        return arcs(distances) if self.scaling.kind == "globe" else distances, nearest

    def to_json(self) -> str:
        """Return the text of model.json, with a line for each field."""
        fields = {"format": FORMAT, "version": VERSION} | vars(self)
        fields["order"] = str(self.order)  # JSON has no infinity.
        dump = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode
        lines = (f' "{name}": {dump(value)}' for name, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


def _as_json(part: object) -> list | dict:
    """Take an array, or one of the model's dataclasses."""
    return part.tolist() if isinstance(part, np.ndarray) else vars(part)


def unit_rows(X: np.ndarray) -> np.ndarray:
    """Scale each row to length 1; rows of zeros stay."""
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 0, lengths, 1)


def read_model(path: Path) -> Model:
    """Read and check a model.json. `path` is the file, or the folder of the run that wrote it."""
    path = path / "model.json" if path.is_dir() else path
    try:
        stored = json.loads(read_file(path, is_text=False, memory_per_byte=_MEMORY_PER_BYTE))
        json.dumps(stored, ensure_ascii=False).encode()  # JSON can spell what is no text.
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}")
        _require(type(stored["version"]) is int and stored["version"] >= 1, "version", "1 or more")
        if stored["version"] <= VERSION:
            return _checked(stored)
    except (OSError, LimitError) as error:
        reason = getattr(error, "strerror", "") or error
        raise ValueError(f"cannot read the model {path}: {reason}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a gpuants model, or is damaged: {reason}") from error
    raise ValueError(f"{path} has format version {stored['version']}; update gpuants to read it")


def _checked(stored: dict) -> Model:
    """Build a model from its JSON, and raise on any field that a run could not have written."""
    features, clusters = stored["features"], stored["clusters"]
    _require(_is_list_of(str, features), "features", "a list of names")
    _require(_is_list_of(int, clusters) and min(clusters) >= 0, "clusters", "whole numbers from 0")
    _require(type(stored["by_angle"]) is bool, "by_angle", "true or false")
    _require(float(stored["order"]) >= 1, "order", "1 or more")

    added = {} if stored["version"] == 1 else _checked_additions(stored)
    n_numbers = len(features) - sum(len(each.marked) for each in added.get("categories", []))
    indicators = [name for each in added.get("categories", []) for name in each.features]
    _require(features[n_numbers:] == indicators, "features", "numbers, then the categories")
    _require(len(set(features[:n_numbers])) == n_numbers, "features", "distinct")
    _require(len(added.get("columns", [])) in (0, n_numbers), "columns", "one for each number")
    if added.get("sizes"):
        _require(len(added["columns"]) == n_numbers, "columns", "one for each number")
    _require(added.get("date_orders", {}).keys() <= {*features}, "date_orders", "of features")
    added["names"] = {each: f"Cluster {each}" for each in sorted({*clusters})} | added.get(
        "names", {}
    )

    def numbers(owner: dict, name: str, *rows: int, width: int = len(features)) -> np.ndarray:
        array, shape = np.array(owner[name], float), (*rows, width)
        wanted = f"{' x '.join(map(str, shape))} finite numbers"
        _require(array.shape == shape and bool(np.isfinite(array).all()), name, wanted)
        return array

    parts = (numbers(stored["scaling"], name) for name in ("offset", "divisor", "log_unit"))
    scaling = Scaling(stored["scaling"]["kind"], *parts)
    kinds = DESCRIPTIONS | (PLACE_DESCRIPTIONS if len(features) == 2 else {})
    _require(scaling.kind in kinds, "scaling", f"one of {', '.join(kinds)}")
    _require(scaling.divisor.min() > 0, "divisor", "positive")
    _require(scaling.log_unit.min() >= 0, "log_unit", "0 or more")

    width = 3 if scaling.kind == "space" else len(features)
    fill_values = None
    if stored["fill_values"] is not None:
        n_donors = np.shape(stored["fill_values"])[:-1][:1]
        fill_values = numbers(stored, "fill_values", *n_donors, width=n_numbers)
    return Model(
        method=str(stored["method"]),
        features=features,
        scaling=scaling,
        fill_values=fill_values,
        order=float(stored["order"]),
        by_angle=stored["by_angle"],
        points=numbers(stored, "points", len(clusters), width=width),
        clusters=np.array(clusters, np.int64),
        **added,
    )


def _checked_additions(stored: dict) -> dict:
    """Return the fields that version 2 added."""
    options, clusters = dict(stored["options"]), set(stored["clusters"])
    for name, value in options.items():
        _require(type(value) in _OPTION_TYPES.get(name, ()), name, "a reading option's value")
    columns = [ColumnSummary(**each) for each in stored["columns"]]
    for each in columns:
        is_valid = each.decimal in ("", ".", ",") and 0 <= each.low <= each.high
        _require(is_valid and 0 <= each.share_of_zeros <= 1, "columns", "marks and sizes")
        is_ordered = math.isfinite(each.mean) and bool(np.all(np.diff([-np.inf, *each.edges]) > 0))
        _require(is_ordered and _are_shares(each.shares, len(each.edges) + 1), "columns", "bands")
    categories = [Category(**each) for each in stored["categories"]]
    for category in categories:
        is_named = _is_list_of(str, [category.name]) and _is_list_of(str, category.levels)
        is_valid = is_named and _are_shares(category.shares, len(category.levels))
        _require(is_valid, "categories", "levels, each with a share")
    date_orders = dict(stored["date_orders"])
    _require({*date_orders.values()} <= {"", *DATE_ORDERS}, "date_orders", "dmy, mdy or empty")
    names = {int(cluster): name for cluster, name in dict(stored["names"]).items()}
    is_valid = names.keys() <= clusters and all(type(name) is str for name in names.values())
    _require(is_valid, "names", "a text for each cluster's number")
    sizes, profiles = stored["sizes"], dict(stored["profiles"])
    are_counts = _is_list_of(int, sizes) and len(sizes) == len(clusters) and min(sizes) > 0
    _require(sizes == [] or are_counts, "sizes", "a count for each cluster")
    rules = [Rule(**each) for each in stored["rules"]]
    for rule in rules:
        is_valid = rule.cluster in clusters and _are_shares([rule.precision, rule.recall], 2)
        _require(is_valid, "rules", "of clusters, with two shares each")
    is_table = all(type(row) is list and len(row) == len(clusters) for row in profiles.values())
    _require(is_table, "profiles", "a figure for each cluster")
    return {
        "options": options,
        "columns": columns,
        "categories": categories,
        "date_orders": date_orders,
        "names": names,
        "sizes": sizes,
        "rules": rules,
        "profiles": profiles,
    }


def _are_shares(shares: list[float], count: int) -> bool:
    return len(shares) == count and all(0 <= share <= 1 for share in shares)


def _is_list_of(kind: type, items: object) -> bool:
    return isinstance(items, list) and {type(item) for item in items} == {kind}


def _require(is_valid: bool, name: str, wanted: str) -> None:
    if not is_valid:
        raise ValueError(f"its {name!r} must be {wanted}")
