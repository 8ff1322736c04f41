"""The data that a run or a study works on, with the record of how it was read and scaled."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpuants.data.globe import EARTH_RADIUS_KM, check_places, flat_map, unit_vectors

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from gpuants.data.categories import Category


@dataclass(frozen=True, eq=False)
class Column:
    """A table's column in the rows of X, as a report describes it."""

    name: str
    position: int
    """Among the table's columns."""
    role: str
    """ "feature", "label" or "unused"."""
    values: np.ndarray
    """Numbers or days since 1970, with NaN for gaps; or positions in `levels`, -1 if unknown."""
    levels: list[str] | None = None
    is_date: bool = False
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Source:
    """A table's cells as typed, and how they became X."""

    headings: list[str]
    columns: list[pa.Array]
    row_numbers: np.ndarray
    used_rows: np.ndarray
    """The position in `columns` of each row of X."""
    described: list[Column]
    """The features, with the numbers first, and then every other column that can be summarised."""
    separator: str
    fill_values: np.ndarray | None
    """What `fill_gaps` takes for the numeric features, if gaps are filled."""
    options: dict[str, object] = field(default_factory=dict)
    """The reading options that the user set, which a later file needs too."""
    decimals: list[str] = field(default_factory=list)
    """Each numeric feature's decimal mark; "" if nothing showed it."""
    categories: list[Category] = field(default_factory=list)
    """Their indicators follow the numbers in X."""
    date_orders: dict[str, str] = field(default_factory=dict)
    """For each feature that is a date, the order of its day and month; "" if it needs none."""

    @property
    def features(self) -> list[Column]:
        """The columns that X was made from."""
        return [column for column in self.described if column.role == "feature"]

    def numbers_of(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The numbers that these rows of X have in the file."""
        return self.row_numbers[self.used_rows[rows]]


@dataclass(frozen=True)
class TsplibSource:
    """What a TSPLIB file says of its cities, apart from their distances."""

    city_numbers: np.ndarray
    coordinates: np.ndarray | None
    """Where to draw the cities, if the file says."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (value - offset) / divisor, for each column; under "log", of the logarithm.

    Under "auto", only the columns that have a `log_unit` take their logarithm.
    Places stay as they are under "globe", lie on a flat map around `offset` under "map", and
    become points of three coordinates under "space".
    """

    kind: str
    offset: np.ndarray
    divisor: np.ndarray
    log_unit: np.ndarray
    """0 for log(x). A column with zeros or negatives takes sign(x) log(1 + |x| / log_unit)."""

    @classmethod
    def identity(cls, n_features: int) -> Scaling:
        """Return the scaling that changes nothing."""
        return cls("none", np.zeros(n_features), np.ones(n_features), np.zeros(n_features))

    def apply(self, X: np.ndarray, features: list[str]) -> np.ndarray:
        """Return X scaled. `features` names its columns in an error."""
        if self.kind in ("globe", "map", "space"):
            check_places(X)
            if self.kind == "space":
                return EARTH_RADIUS_KM * unit_vectors(X)
            return flat_map(X, self.offset) if self.kind == "map" else X
        if self.kind == "log":
            X = np.column_stack(list(map(self.logarithm, X.T, self.log_unit, features)))
        scaled = X - self.offset
        for index in np.flatnonzero(self.log_unit) if self.kind == "auto" else ():
            logged = self.logarithm(X[:, index], self.log_unit[index], features[index])
            scaled[:, index] = logged - self.offset[index]
        scaled /= self.divisor
        return scaled

    @staticmethod
    def logarithm(column: np.ndarray, unit: float, name: str) -> np.ndarray:
        """Return the logarithm of one column, whose `log_unit` is `unit`."""
        if unit:
            with np.errstate(over="ignore"):
                ratios = np.minimum(np.abs(column) / unit, np.finfo(float).max)
            return np.sign(column) * np.log1p(ratios)
        if (column <= 0).any():
            lowest = np.nanmin(column)
            raise ValueError(f"column {name!r} is scaled by its logarithm, but holds {lowest:g}")
        return np.log(column)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of features, with their names and whatever else is known of them."""

    name: str
    X: np.ndarray
    """(rows, features) float64: what a method sees, after scaling. Categories are one-hot.

    From a sparse file it is a SciPy CSR array."""
    features: list[str]
    truth: np.ndarray | None = None
    """The true class of each row of X. It scores a result and never reaches a method."""
    unscaled: np.ndarray | None = None
    """X in the original units; None while X is not scaled."""
    scaling: Scaling | None = None
    """How X was made from `unscaled`."""
    categories: pd.DataFrame | None = None
    """The features with their text columns intact, for methods that take categories."""
    source: Source | TsplibSource | None = None
    """What the reader kept of the file: its cells, and which rows and columns were used."""
    path: Path | None = None
    method_settings: dict[str, str] = field(default_factory=dict)
    """Estimator parameters that the file dictates, such as a TSPLIB file's distance."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the reading, a line each."""
    credit: str = ""
    spans: dict[int, float] = field(default_factory=dict)
    """For each column of X that marks a category or is a flag: how far apart two levels lie."""
    has_places: bool = False
    """Whether the features are latitude and longitude, in that order and in degrees."""
    weight: Column | None = None
    """How much each row counts in a method's cost."""
    demand: Column | None = None
    """What each row counts toward its cluster's size."""

    @property
    def is_sparse(self) -> bool:
        return getattr(self.X, "format", None) == "csr"

    @property
    def original(self) -> np.ndarray:
        """X in the original units."""
        return self.X if self.unscaled is None else self.unscaled
