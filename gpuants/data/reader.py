"""Choose a table's rows, and turn some of its columns into a matrix of numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpuants.data.categories import MAX_LEVELS, Category, match_levels, read_category
from gpuants.data.cells.dates import ORDERS, Dates, read_dates
from gpuants.data.cells.files import read_frame, read_sheet
from gpuants.data.cells.layout import find_body, find_other_rows
from gpuants.data.cells.numbers import Numbers, read_numbers, without_flags
from gpuants.data.cells.sheet import HEAD_ROWS, ROW_LABELS, Sheet, column_groups, end_to_end
from gpuants.data.cells.spill import release_memory
from gpuants.data.cells.totals import find_totals
from gpuants.data.dataset import Column, Source
from gpuants.data.features import FILLED, listing, reason_to_leave_out
from gpuants.data.gaps import fill_gaps, find_donors

Name = str | int
TableLike: TypeAlias = str | Path | pd.DataFrame | Sheet
MAX_LISTED_COLUMNS = 40
MAX_NUMBER = 1e150  # Sums of squares must not overflow.
IMPUTE_HINT = " data.missing=similar fills the gaps."
NOT_DATA, NAMED_LIKE_SUMMARY = "Not data, so not used", "Named like a summary"
UNSEEN = "The model has not seen"
_MAX_LISTED_ROWS, _MAX_LISTED_GAPS, _MAX_SHOWN_LETTERS = 5, 4, 80
_MIN_MATRIX_ROWS = 3


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table` that say how a file is written."""

    sheet: Name | None = None
    na_values: list[object] | None = None
    header: int | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    totals: str = "drop"
    date_order: str | None = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, object]) -> "ReadOptions":
        """Pick these options out of the arguments of `read_table`."""
        chosen: dict = {each.name: settings.get(each.name, each.default) for each in fields(cls)}
        chosen["na_values"] = as_list(chosen["na_values"]) or None
        return cls(**chosen)

    def given(self) -> dict[str, object]:
        """Return the options that differ from their defaults."""
        defaults = {option.name: option.default for option in fields(self)}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


class Table:
    """A file's rows of data, with each column read as numbers. `notes` collects each decision.

    `expected_marks` has, by column name, the decimal mark to take where the file shows none.
    """

    def __init__(
        self,
        origin: Path | pd.DataFrame | Sheet,
        options: ReadOptions,
        expected_marks: Mapping[str, str] | None = None,
    ) -> None:
        check_choice("totals", options.totals, ("drop", "keep"))
        check_choice("date_order", options.date_order or ORDERS[0], ORDERS)
        if isinstance(origin, Sheet):
            sheet = origin
        elif isinstance(origin, pd.DataFrame):
            sheet = read_frame(origin)
        else:
            sheet = read_sheet(origin, options.sheet, options.separator, options.encoding)
        self.na_values = options.na_values or []
        self._date_orders: dict[int, str] = {}
        self._reasons: dict[int, str] = {}
        self.options, self.separator = options, sheet.separator
        self.body = find_body(sheet, options.header)
        self.names = _distinct_names(self.body.headings)
        self._positions = {name: index for index, name in enumerate(self.names)}
        self.notes = sheet.notes + self.body.notes
        self.numbers = self._read_numbers(expected_marks or {})
        self.rows = np.arange(len(self.body.row_numbers))
        is_typed = sheet.names is not None and not sheet.separator
        if not is_typed:
            numeric = [column for column in self.numbers if column.is_numeric]
            self._leave_out_rows(find_other_rows(self.body, numeric))
        self.matrix_start = self._find_distance_matrix()
        if options.totals == "drop" and not is_typed and self.matrix_start is None:
            self._leave_out_totals()

    def _read_numbers(self, expected_marks: Mapping[str, str]) -> list[Numbers]:
        columns = self.body.columns
        by_key = {_key(name): mark for name, mark in expected_marks.items()}
        marks = {index: by_key.get(_key(name), "") for index, name in enumerate(self.names)}
        # Eurostat heads its first column geo\time, and writes a colon for a missing value.
        is_eurostat = re.search(r"(?i)\\(time|geo)", self.names[0]) is not None
        groups = column_groups([column[:HEAD_ROWS] for column in columns])
        heads = (pc.utf8_trim_whitespace(end_to_end(group)) for group in groups)
        if is_eurostat or any(pc.index(cells, ":").as_py() >= 0 for cells in heads):
            columns = [without_flags(column) for column in columns]
        if is_eurostat and self.separator == "\t":
            marks = dict.fromkeys(marks, ".")
        return read_numbers(
            columns,
            decimal=self.options.decimal,
            na_values=self.na_values,
            stored_as_numbers=self.body.stored_as_numbers,
            expected_marks=marks,
            comma_separated=self.separator == ",",
        )

    def _leave_out_rows(self, by_kind: dict[str, np.ndarray]) -> None:
        for kind, rows in by_kind.items():
            if len(rows):
                self.rows = np.setdiff1d(self.rows, rows, assume_unique=True)
                self.notes.append(f"{NOT_DATA}: {self._rows(rows)} ({kind}).")
        if not len(self.rows):
            raise ValueError("the table has no rows of data")

    def _leave_out_totals(self) -> None:
        totals, doubtful = find_totals(self.body.columns, self.numbers, self.rows)
        self._leave_out_rows({"totals; data.totals=keep uses them": totals})
        if len(doubtful):
            self.notes.append(
                f"{NAMED_LIKE_SUMMARY}, but used, as the numbers do not bear that out: "
                f"{self._rows(doubtful)}."
            )

    def _find_distance_matrix(self) -> int | None:
        """Return the column at which a square matrix of distances starts, if one does."""
        start, count = len(self.names) - len(self.rows), len(self.rows)
        if start not in (0, 1) or count < _MIN_MATRIX_ROWS:
            return None
        if start and self.body.columns[0].take(self.rows).to_pylist() == self.body.headings[1:]:
            return start
        columns = [column.values[self.rows] for column in self.numbers[start:]]
        has_zero_diagonal = all(column[place] == 0 for place, column in enumerate(columns))
        is_dense = 2 * sum(np.sum(column > 0) for column in columns) > count * count
        return start if has_zero_diagonal and is_dense else None

    def find(self, wanted: Name) -> int:
        """Return the position of a column, whatever the case and spacing of its name."""
        if str(wanted) in self._positions:
            return self._positions[str(wanted)]
        if len(alike := self._positions_by_key.get(_key(wanted), [])) == 1:
            return alike[0]
        names = listing(self.names, MAX_LISTED_COLUMNS)
        raise ValueError(f"no column {str(wanted)!r}; the columns are {names}")

    @cached_property
    def _positions_by_key(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, name in enumerate(self.names):
            found[_key(name)].append(index)
        return found

    def reason_to_leave_out(self, index: int) -> str:
        """Say what a column is instead of a measurement; "" if it is one."""
        if index not in self._reasons:
            self._reasons[index] = self.body.declared.get(index) or self._find_reason(index)
            release_memory()
        return self._reasons[index]

    def _find_reason(self, index: int) -> str:
        if self.matrix_start is not None:
            return ROW_LABELS if index < self.matrix_start else ""
        cells, numbers = self.body.columns[index], self.numbers[index]
        # pandas and R write no heading over a saved index.
        headings = self.body.headings
        is_index = not any(map(str.strip, islice(headings, index + 1))) and any(headings)
        if is_index and (numbers.values[self.rows] % 1 == 0).all():
            return ROW_LABELS
        return reason_to_leave_out(self.names[index], cells, numbers, self.rows)

    def category(
        self, index: int, rows: np.ndarray, max_levels: int = MAX_LEVELS
    ) -> tuple[Category, np.ndarray] | None:
        """Read a column as levels and their codes in these rows; None if it has too many."""
        cells = self.body.columns[index].take(rows)
        return read_category(self.names[index], cells, self.na_values, min(max_levels, MAX_LEVELS))

    def require_category(self, index: int, rows: np.ndarray) -> tuple[Category, np.ndarray]:
        """Do the same, but raise if it has too many."""
        if found := self.category(index, rows):
            return found
        raise ValueError(
            f"column {self.names[index]!r} has over {MAX_LEVELS} different values, which is too "
            "many for a category; group them, or leave the column out"
        )

    def dates(self, index: int, expected_order: str = "") -> Dates | None:
        """Read a column as dates; None if it holds none."""
        ignored = np.ones(len(self.body.row_numbers), bool)
        ignored[self.rows] = self.numbers[index].missing[self.rows]
        order = self.options.date_order or expected_order
        return read_dates(self.body.columns[index], ignored, order)

    def read_as_days(self, index: int, expected_order: str = "") -> bool:
        """Make a column's numbers its days since 1970, if it holds dates. Say whether it does."""
        if (dates := self.dates(index, expected_order)) is None:
            return False
        if dates.ambiguous_at is not None:
            raise ValueError(
                f"{self.cell(index, dates.ambiguous_at)} is ambiguous: either number could be "
                "the month. Name the order with data.date_order=dmy or data.date_order=mdy"
            )
        self.numbers[index] = Numbers(dates.days, self.numbers[index].missing, "days")
        self._date_orders[index] = dates.order
        return True

    def share_with_gaps(self, numeric: list[int]) -> float:
        """Return the share of the rows that lack one of these numbers."""
        has_gap = np.zeros(len(self.body.row_numbers), bool)
        for index in numeric:
            has_gap |= self.numbers[index].missing
        return float(has_gap[self.rows].mean())

    def matrix(
        self,
        numeric: list[int],
        categorical: Mapping[int, Category | None],
        *,
        missing: str,
        fill_values: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Source]:
        """Return X, of numbers and then indicators, and the record of how it was made.

        `categorical` has each column's levels, if a model knows them. Rows with gaps in their
        numbers are left out or filled, as `missing` says. `fill_values` are a model's.
        """
        X, rows, fill_values = self._numbers_of(numeric, missing, fill_values, bool(categorical))
        described = [
            Column(
                self.names[index],
                index,
                "feature",
                self.numbers[index].values_in(rows) if missing != "drop" else X[:, place],
                is_date=index in self._date_orders,
                unit=self.numbers[index].unit,
            )
            for place, index in enumerate(numeric)
        ]
        blocks, categories = [X], []
        for index, known in categorical.items():
            category, codes = self._coded(index, rows, known)
            categories.append(category)
            blocks.append(category.indicators(codes))
            described.append(Column(category.name, index, "feature", codes, category.levels))
        return np.hstack(blocks) if categories else X, Source(
            headings=self.body.headings,
            columns=self.body.columns,
            row_numbers=self.body.row_numbers,
            used_rows=rows,
            described=described,
            separator=self.separator,
            fill_values=fill_values,
            options=self.options.given(),
            decimals=[self.numbers[index].decimal for index in numeric],
            categories=categories,
            date_orders={self.names[index]: order for index, order in self._date_orders.items()},
        )

    def _coded(
        self, index: int, rows: np.ndarray, known: Category | None
    ) -> tuple[Category, np.ndarray]:
        if known is None:
            return self.require_category(index, rows)
        codes, unknown = match_levels(known, self.body.columns[index].take(rows), self.na_values)
        if unknown:
            texts = listing([repr(text[:_MAX_SHOWN_LETTERS]) for text in unknown], _MAX_LISTED_ROWS)
            self.notes.append(
                f"{UNSEEN} {texts} in {known.name} ({self._rows(rows[codes < 0])}). "
                "There it takes that column as average, so the other columns decide."
            )
        return known, codes

    def _numbers_of(
        self, chosen: list[int], missing: str, fill_values: np.ndarray | None, has_more: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the numbers, the rows that they come from, and the values that filled gaps."""
        impute = missing != "drop"
        if not chosen:
            return np.empty((len(self.rows), 0)), self.rows, np.empty(0) if impute else None
        for index in chosen:
            self._check(index)
        X = np.column_stack([self.numbers[index].values_in(self.rows) for index in chosen])
        if max(np.fmax.reduce(X, None), -np.fmin.reduce(X, None)) > MAX_NUMBER:
            row, place = np.argwhere(np.abs(X) > MAX_NUMBER)[0]
            raise ValueError(
                f"{self.cell(chosen[place], self.rows[row])} is beyond the limit {MAX_NUMBER:g}. "
                "If it stands for a missing value, list it in data.na_values=[...]"
            )
        gaps = np.isnan(X)
        counts = gaps.sum(axis=0)
        if (counts == len(X)).any() and not (impute and fill_values is not None):
            raise ValueError(f"column {self.names[chosen[counts.argmax()]]!r} has no values")
        worst = [i for i in np.argsort(-counts, kind="stable") if counts[i]]
        where = listing(
            [f"{self.names[chosen[i]]}: {counts[i]:,}" for i in worst], _MAX_LISTED_GAPS
        )
        dropped = gaps.all(axis=1) & (not has_more) if impute else gaps.any(axis=1)
        if dropped.all():
            raise ValueError(
                f"every row has a missing value ({where}); set data.missing=similar or data.columns"
            )
        if dropped.any():
            hint = "" if impute else IMPUTE_HINT
            self.notes.append(
                f"{dropped.sum():,} of {len(X):,} rows have missing values ({where}) and are not "
                f"used: {self._rows(self.rows[dropped])}." + hint
            )
            X, gaps = X[~dropped], gaps[~dropped]
        if impute:
            whose = "the column's median" if fill_values is None else "the model's medians"
            if fill_values is None:
                fill_values = find_donors(X) if missing == "similar" else np.nanmedian(X, axis=0)
            if gaps.any():
                how = f"with {whose}" if fill_values.ndim == 1 else "from similar rows"
                self.notes.append(
                    f"{FILLED} {gaps.sum():,} missing values in {gaps.any(axis=1).sum():,} rows "
                    f"{how} ({where})."
                )
            X = fill_gaps(X, fill_values)
        return X, self.rows[~dropped], fill_values

    def amounts(self, index: int, *, impute: bool) -> np.ndarray:
        """Read a column of weights. Rows with gaps are left out, or with `impute` filled."""
        self._check(index)
        values, name = self.numbers[index].values, self.names[index]
        if len(negative := self.rows[values[self.rows] < 0]):
            raise ValueError(f"{self.cell(index, negative[0])} is negative, so it is no amount")
        if not (values[self.rows] > 0).any():
            raise ValueError(f"column {name!r} has no value above 0")
        if not len(gaps := self.rows[np.isnan(values[self.rows])]):
            return values
        if impute:
            self.notes.append(f"No {name} in {self._rows(gaps)}; filled with the column's median.")
            return np.where(np.isnan(values), np.nanmedian(values[self.rows]), values)
        self.notes.append(
            f"No {name}, so not used: {self._rows(gaps)}. data.missing=impute fills the gaps."
        )
        self.rows = np.setdiff1d(self.rows, gaps, assume_unique=True)
        return values

    def classes(self, index: int, rows: np.ndarray) -> np.ndarray:
        """Number the distinct values of a column in these rows."""
        if len(gaps := rows[self.numbers[index].missing[rows]]):
            self.notes.append(f"No {self.names[index]} in {self._rows(gaps)}; scored as a class.")
        texts = pc.utf8_trim_whitespace(self.body.columns[index].take(rows))
        return pd.factorize(pc.utf8_normalize(texts, "NFC").to_pandas())[0]

    def _check(self, index: int) -> None:
        """Raise if a feature has a cell that is not a number, or could be two."""
        numbers = self.numbers[index]
        if numbers.unreadable.any() and len(bad := self.rows[numbers.unreadable[self.rows]]):
            like = f" in {numbers.unit}" if numbers.unit else " like the others"
            kind = "a date like the others" if index in self._date_orders else f"a number{like}"
            more = f" (nor are {len(bad) - 1:,} more cells)" if len(bad) > 1 else ""
            raise ValueError(
                f"{self.cell(index, bad[0])} is not {kind}{more}. Correct it, declare it "
                "missing with data.na_values=[...], or leave the column out with data.exclude=[...]"
            )
        if numbers.ambiguous_at is not None:
            raise ValueError(
                f"{self.cell(index, numbers.ambiguous_at)} is ambiguous: its mark could be "
                "decimal or thousands. "
                "Name the decimal mark with data.decimal=point or data.decimal=comma"
            )

    def cell(self, index: int, row: int) -> str:
        """Name a cell, and quote it."""
        text = self.body.columns[index][row].as_py()[:_MAX_SHOWN_LETTERS]
        return f"row {self.body.row_numbers[row]}, column {self.names[index]!r}: {text!r}"

    def _rows(self, positions: np.ndarray) -> str:
        numbers = self.body.row_numbers[positions].astype(str).tolist()
        return f"{'rows' if len(numbers) > 1 else 'row'} {listing(numbers, _MAX_LISTED_ROWS)}"


def locate_table(table: TableLike) -> tuple[Path | pd.DataFrame | Sheet, Path | None, str]:
    """Return a table as `Table` takes it, its path if it has one, and its name in a report."""
    if isinstance(table, Sheet):
        return table, None, "in a sample of its rows"
    if isinstance(table, pd.DataFrame):
        return table, None, "DataFrame"
    path = Path(str(table))
    return path, path, path.name


def check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise unless an option has one of its values."""
    if value not in choices:
        raise ValueError(f"data.{option} must be {' or '.join(choices)}; got {value!r}")


def as_list(value: object) -> list:
    """Return an option's values: none, the one given, or each of several."""
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _key(name: Name) -> str:
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return " ".join(words)


def _distinct_names(headings: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, 1):
        if not heading.isprintable():
            heading = "".join(letter if letter.isprintable() else " " for letter in heading)
        name = " ".join(heading.split()) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
