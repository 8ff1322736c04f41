"""Read each part of a large file as its sample was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpuants.data.categories import Category, match_levels
from gpuants.data.cells.dates import read_dates
from gpuants.data.cells.files import as_text
from gpuants.data.cells.layout import FOOTNOTES, UNITS, Body, find_other_rows
from gpuants.data.cells.numbers import Numbers, read_numbers
from gpuants.data.cells.sheet import is_blank
from gpuants.data.cells.totals import find_totals, named_like_totals
from gpuants.data.dataset import Column, Dataset, Source
from gpuants.data.gaps import fill_gaps
from gpuants.data.large.outline import Outline, unchecked_total
from gpuants.data.large.pieces import Part
from gpuants.data.reader import NOT_DATA, ReadOptions

_MAX_SHOWN_LETTERS = 80


class Rows(NamedTuple):
    """The rows of a part that get a cluster."""

    places: np.ndarray
    values: np.ndarray  # (described columns, rows), each as in `Column.values`.
    remarks: dict[str, np.ndarray]  # The numbers of the rows of which each is true.
    weights: np.ndarray | None
    outline: Outline | None  # If there may be totals among them.


@dataclass(frozen=True)
class Recipe:
    columns: list[Column]
    """The sample's described columns, without their values: the numeric features come first."""
    categories: list[Category]
    fill_values: np.ndarray | None
    marks: dict[int, str]
    """By position, a number's decimal mark or a date's order."""
    options: ReadOptions
    separator: str
    weight: Column | None
    """Its one value is the sample's median."""
    fills_weights: bool = False
    numeric: list[int] = field(default_factory=list)
    """In a text file, the positions of the columns that are mostly numbers."""
    totals: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The numbers of the rows that are known to be totals."""

    @classmethod
    def of(cls, sample: Dataset, options: ReadOptions) -> Self:
        source, weight = sample.source, sample.weight
        assert isinstance(source, Source)
        numeric = (column.position for column in source.features if column.levels is None)
        marks = dict(zip(numeric, source.decimals, strict=True))
        for column in (column for column in source.described if column.is_date):
            cells, order = source.columns[column.position], options.date_order or ""
            dates = read_dates(cells, is_blank(cells), order)
            marks[column.position] = dates.order if dates else order
        columns = [replace(column, values=np.empty(0)) for column in source.described]
        recipe = cls(
            columns, source.categories, source.fill_values, marks, options, source.separator, weight
        )
        if not (source.separator or weight):
            return recipe
        read = recipe._numbers(pa.table(source.columns, source.headings))
        if weight:  # It is read as strictly as a feature.
            own, median = read[weight.position], np.median(weight.values, keepdims=True)
            weight = replace(weight, role="feature", values=median, unit=own.unit)
            marks = {weight.position: own.decimal} | marks
        mostly_numbers = [position for position, own in read.items() if own.is_numeric]
        return replace(recipe, marks=marks, weight=weight, numeric=mostly_numbers)

    @property
    def n_numbers(self) -> int:
        return sum(each.role == "feature" and each.levels is None for each in self.columns)

    def read(self, part: Part) -> Rows:
        numbers, remarks = self._numbers(part.cells), {}
        is_used, outline = np.ones(len(part.row_numbers), bool), None
        if self.separator:
            others, outline = self._other_rows(part, numbers)
            for kind, places in others.items():
                remarks[f"{NOT_DATA} ({kind})"] = places
                is_used[places] = False
        weights = None
        if self.weight is not None:
            weights = self._weights(part, self.weight, numbers[self.weight.position], is_used)
            lacks_weight = is_used & np.isnan(weights)
            outcome = "which got the sample's median" if self.fills_weights else "so not used"
            remarks[f"With no {self.weight.name}, {outcome}"] = np.flatnonzero(lacks_weight)
            if not self.fills_weights:
                is_used &= ~lacks_weight
            weights = np.where(lacks_weight, self.weight.values, weights)
        values = np.empty((len(self.columns), len(is_used)))
        for place, column in enumerate(self.columns):
            if column.levels is None:
                values[place] = self._values(part, column, numbers[column.position], is_used)
                continue
            cells = as_text(part.cells.column(column.position))
            known = Category(column.name, column.levels, [])
            values[place] = match_levels(known, cells, self.options.na_values or [])[0]
            if column.role == "feature":
                remark = f"With a {column.name} that is not known, which is taken as average"
                remarks[remark] = np.flatnonzero(is_used & (values[place] < 0))
        gaps = np.isnan(values[: self.n_numbers])
        if self.fill_values is None:
            is_dropped = gaps.any(axis=0)
        else:
            is_dropped = gaps.all(axis=0) & (not self.categories)
            is_filled = is_used & gaps.any(axis=0) & ~is_dropped
            how = "got medians" if self.fill_values.ndim == 1 else "were filled from similar rows"
            remarks[f"With gaps, which {how}"] = np.flatnonzero(is_filled)
        remarks["With missing values, so not used"] = np.flatnonzero(is_used & is_dropped)
        places = np.flatnonzero(is_used & ~is_dropped)
        found = {text: part.row_numbers[rows] for text, rows in remarks.items() if len(rows)}
        values = values if len(places) == len(is_used) else values[:, places]
        return Rows(places, values, found, None if weights is None else weights[places], outline)

    def features(self, values: np.ndarray) -> np.ndarray:
        """Return X in the original units: the numbers, and then the categories' indicators."""
        X = values[: self.n_numbers].T
        if self.fill_values is not None:
            X = fill_gaps(X, self.fill_values)
        coded = zip(self.categories, values[self.n_numbers :], strict=False)
        indicators = [category.indicators(codes.astype(int)) for category, codes in coded]
        return np.ascontiguousarray(np.hstack([X, *indicators]) if indicators else X)

    def _numbers(self, cells: pa.Table) -> dict[int, Numbers]:
        """By position. Stored numbers are taken as they are, which is much quicker than as text."""
        wanted = {column.position for column in self.columns if column.levels is None}
        wanted |= {self.weight.position} if self.weight else set()
        na_values, types = self.options.na_values or [], cells.schema.types
        found, typed = {}, []
        for position in range(len(types)) if self.separator else sorted(wanted):
            if pa.types.is_integer(types[position]) or pa.types.is_floating(types[position]):
                found[position] = _stored_numbers(cells.column(position), na_values)
            else:
                typed.append(position)
        is_text = [types[position] in (pa.string(), pa.large_string()) for position in typed]
        marks = (self.marks.get(position, "") for position in typed)
        read = read_numbers(
            [as_text(cells.column(position)) for position in typed],
            decimal=self.options.decimal,
            na_values=na_values,
            stored_as_numbers=frozenset(np.flatnonzero(np.logical_not(is_text)).tolist()),
            expected_marks={place: mark for place, mark in enumerate(marks) if mark in ".,"},
            comma_separated=self.separator == ",",
        )
        return found | dict(zip(typed, read, strict=True))

    def _other_rows(
        self, part: Part, by_position: Mapping[int, Numbers]
    ) -> tuple[dict[str, np.ndarray], Outline | None]:
        """Return the places of the rows that are no data, by kind, and an outline of the rest."""
        cells, numbers = list(map(as_text, part.cells.columns)), list(by_position.values())
        body = Body(part.cells.column_names, cells, part.row_numbers, frozenset(), {}, [])
        numeric = [by_position[position] for position in self.numeric]
        is_possible = {UNITS: part.starts_table, FOOTNOTES: part.ends_table}
        found = find_other_rows(body, numeric)
        found = {kind: places for kind, places in found.items() if is_possible.get(kind, True)}
        if self.options.totals == "keep" or not numeric:
            return found, None
        amounts = np.array([column.values for column in numeric])
        is_term = np.isfinite(amounts).any(axis=0)
        is_term[np.concatenate([*found.values()])] = False
        totals = np.flatnonzero(np.isin(part.row_numbers, self.totals))
        if part.ends_table:
            closing = _closing_totals(part, cells, numbers, np.flatnonzero(is_term))
            totals = np.union1d(totals, closing)
        found["totals; data.totals=keep uses them"], is_term[totals] = totals, False
        if (part.starts_table and part.ends_table) or not is_term.any():
            return found, None
        is_named = named_like_totals(cells, numbers)[is_term]
        return found, Outline.of(amounts[:, is_term], part.row_numbers[is_term], is_named)

    def _weights(
        self, part: Part, column: Column, numbers: Numbers, is_used: np.ndarray
    ) -> np.ndarray:
        weights = self._values(part, column, numbers, is_used)
        if (is_negative := is_used & (weights < 0)).any():
            cell = _cell(part, column, is_negative.argmax())
            raise ValueError(f"{cell} is negative, so it is no amount")
        return weights

    def _values(
        self, part: Part, column: Column, numbers: Numbers, is_used: np.ndarray
    ) -> np.ndarray:
        cells, hint = part.cells.column(column.position), "data.decimal=point or data.decimal=comma"
        if column.is_date:
            dates = read_dates(as_text(cells), numbers.missing, self.marks[column.position])
            days = dates.days if dates else np.full(len(cells), np.nan)
            ambiguous_at = dates.ambiguous_at if dates else None
            numbers = Numbers(days, numbers.missing, ambiguous_at=ambiguous_at)
            hint = "data.date_order=dmy or data.date_order=mdy"
        elif numbers.unit != column.unit:
            numbers = replace(numbers, values=np.where(numbers.values == 0, 0, np.nan))
        if column.role != "feature":
            return numbers.values
        if (is_bad := numbers.unreadable & is_used).any():
            kind = "date" if column.is_date else "number"
            raise ValueError(
                f"{_cell(part, column, is_bad.argmax())} is not a {kind} like "
                "the others. Correct it, declare it missing with data.na_values=[...], or leave "
                "the column out with data.exclude=[...]"
            )
        if numbers.ambiguous_at is not None:
            cell = _cell(part, column, numbers.ambiguous_at)
            raise ValueError(f"{cell} is ambiguous; set {hint}")
        return numbers.values


def _cell(part: Part, column: Column, place: int | np.integer) -> str:
    text = str(part.cells.column(column.position)[int(place)].as_py())[:_MAX_SHOWN_LETTERS]
    return f"row {part.row_numbers[place]}, column {column.name!r}: {text!r}"


def _closing_totals(
    part: Part, cells: list[pa.Array], numbers: list[Numbers], rows: np.ndarray
) -> np.ndarray:
    """The summaries that end the table. Those further up need the sums of all its rows."""
    totals, doubtful = find_totals(cells, numbers, rows)
    if part.starts_table:
        return totals
    others = np.setdiff1d(rows, totals, assume_unique=True)
    last = others[-1] if len(others) else -1
    if last in doubtful:  # Such as an Average, which the rows of one part cannot bear out.
        raise unchecked_total(part.row_numbers[last])
    return totals[totals > last]


def _stored_numbers(column: pa.ChunkedArray, na_values: list[object]) -> Numbers:
    stored = column.to_numpy()
    codes = [code for code in na_values if isinstance(code, int | float)]
    # In the column's own type, since a float32 -999.9 is not the float64 one.
    is_coded = np.isin(stored, np.array(codes, stored.dtype if stored.dtype.kind == "f" else float))
    missing = np.isnan(stored) | is_coded
    return Numbers(np.where(missing | np.isinf(stored), np.nan, stored), missing)
