"""A user's table as a data set, with an account of every row and column that was not used."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.dataset import Dataset
from gpuants.data.features import cautions, listing, reason_to_leave_out
from gpuants.data.files import Sheet, read_sheet
from gpuants.data.layout import Body, find_body, find_other_rows
from gpuants.data.numbers import Numbers, read_numbers

Name = str | int
_MOST_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Source:
    """What it takes to write the input back with a cluster beside each row."""

    headings: list[str]
    columns: list[pa.Array]
    row_numbers: np.ndarray
    used_rows: np.ndarray
    """The position in `columns` of each row of X."""
    feature_columns: list[int]
    separator: str
    fill_values: np.ndarray | None
    """What stands in for a missing value of each feature, if gaps are filled."""
    account: Sequence[str] = ()
    """Which rows and columns were used, and why not the others."""


def read_table(
    path: str | Path,
    columns: Sequence[Name] | Name | None = None,
    label: Name | None = None,
    sheet: Name | None = None,
    missing: str = "drop",
    na_values: Sequence[object] | None = None,
    header: int | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    fill_values: np.ndarray | None = None,
    categorical: bool = False,
) -> Dataset:
    """Read a CSV, TSV, XLSX, Parquet, ARFF or .npy file; conf/data/file.yaml has the options.

    `fill_values` replaces the columns' medians under missing="impute". With `categorical`, text
    columns that repeat their values are features too.
    """
    if missing not in ("drop", "impute"):
        raise ValueError(f"data.missing must be drop or impute; got {missing!r}")
    path = Path(str(path))
    try:
        table = _Table(
            read_sheet(path, sheet, separator, encoding), header, decimal, _as_list(na_values)
        )
        truth_column = None if label is None else table.find(label)
        if categorical:
            table.find_categories()
        chosen = table.choose(None if columns is None else _as_list(columns), truth_column)
        X, rows, fill_values = table.matrix(chosen, missing == "impute", fill_values)
        truth = None if truth_column is None else table.classes(truth_column, rows)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    features, body = [table.names[index] for index in chosen], table.body
    source = Source(
        body.headings,
        body.columns,
        body.row_numbers,
        rows,
        chosen,
        table.separator,
        fill_values,
        table.notes,
    )
    dataset = Dataset(path.name, X, features, truth, source=source, path=path, notes=table.notes)
    if not table.categories.keys() & chosen:
        return replace(dataset, notes=table.notes + cautions(X, features))
    frame = pd.DataFrame(X, columns=features)
    for index in table.categories.keys() & chosen:
        frame[table.names[index]] = table.categories[index][rows]
    one_hot = pd.get_dummies(frame, dtype=float)
    return replace(dataset, X=one_hot.to_numpy(), features=list(one_hot), categories=frame)


class _Table:
    def __init__(
        self, sheet: Sheet, header: int | None, decimal: str | None, na_values: list
    ) -> None:
        self.body: Body = find_body(sheet, header)
        self.separator = sheet.separator
        self.names = _distinct_names(self.body.headings)
        self.numbers: list[Numbers] = read_numbers(
            self.body.columns,
            decimal,
            na_values,
            self.body.stored_as_numbers,
            self.separator == ",",
        )
        self.categories: dict[int, np.ndarray] = {}
        self.notes = sheet.notes + self.body.notes
        is_data = np.ones(len(self.body.row_numbers), bool)
        for kind, rows in find_other_rows(self.body, self.numbers).items():
            is_data[rows] = False
            if len(rows):
                self.notes.append(f"Not data, so not used: {self._rows(rows)} ({kind}).")
        self.rows = np.flatnonzero(is_data)
        if not len(self.rows):
            raise ValueError("the table has no rows of data")

    def find(self, wanted: Name) -> int:
        if str(wanted) in self.names:
            return self.names.index(str(wanted))
        alike = [index for index, name in enumerate(self.names) if _key(name) == _key(wanted)]
        if len(alike) == 1:
            return alike[0]
        raise ValueError(f"no column {str(wanted)!r}; the columns are {listing(self.names, 40)}")

    def find_categories(self) -> None:
        for index, (name, cells) in enumerate(zip(self.names, self.body.columns, strict=True)):
            if reason_to_leave_out(name, cells, self.numbers[index], self.rows) == "text":
                texts = pc.utf8_trim_whitespace(cells).to_numpy(zero_copy_only=False)
                if 1 < len(pd.unique(texts[self.rows])) <= min(_MOST_CATEGORIES, len(texts) / 2):
                    self.categories[index] = texts
                    self.numbers[index] = Numbers(np.zeros(len(texts)), np.zeros(len(texts), bool))

    def choose(self, wanted: list[Name] | None, truth_column: int | None) -> list[int]:
        left_out = defaultdict(list)
        if wanted is None:
            chosen = []
            for index, name in enumerate(self.names):
                cells, numbers = self.body.columns[index], self.numbers[index]
                if index == truth_column:
                    left_out["the label"].append(name)
                elif index in self.categories:
                    chosen.append(index)
                elif reason := reason_to_leave_out(name, cells, numbers, self.rows):
                    left_out[reason].append(name)
                else:
                    chosen.append(index)
        else:
            chosen = list(dict.fromkeys(map(self.find, wanted)))
            if truth_column in chosen:
                raise ValueError(f"{self.names[truth_column]!r} is both the label and a feature")
            if others := [name for index, name in enumerate(self.names) if index not in chosen]:
                left_out["not asked for"] = others
        account = [f"Left out ({why}): {listing(names)}." for why, names in left_out.items()]
        if not chosen:
            raise ValueError(f"no numeric column to cluster on. {' '.join(account)}")
        units = [self.numbers[index].unit for index in chosen]
        used = [
            f"{self.names[index]} (in {unit})" if unit else self.names[index]
            for index, unit in zip(chosen, units, strict=True)
        ]
        self.notes += [f"Columns used: {listing(used, 40)}.", *account]
        return chosen

    def matrix(
        self, chosen: list[int], impute: bool, fill_values: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The features, the positions of their rows, and the values that filled any gaps."""
        for index in chosen:
            self._check(index)
        X = np.column_stack([self.numbers[index].values[self.rows] for index in chosen])
        gaps = np.isnan(X)
        counts = gaps.sum(axis=0)
        if (counts == len(X)).any() and not (impute and fill_values is not None):
            raise ValueError(f"column {self.names[chosen[counts.argmax()]]!r} has no values")
        worst = [i for i in np.argsort(-counts, kind="stable") if counts[i]]
        where = listing([f"{self.names[chosen[i]]}: {counts[i]:,}" for i in worst], 4)
        dropped = gaps.all(axis=1) if impute else gaps.any(axis=1)
        if dropped.all():
            raise ValueError(
                f"every row has a missing value ({where}); set data.missing=impute or data.columns"
            )
        if dropped.any():
            self.notes.append(
                f"{dropped.sum():,} of {len(X):,} rows have missing values ({where}) and are not "
                f"used: {self._rows(self.rows[dropped])}."
                + ("" if impute else " data.missing=impute fills the gaps.")
            )
            X, gaps = X[~dropped], gaps[~dropped]
        if not impute:
            return X, self.rows[~dropped], None
        whose = "the column's median" if fill_values is None else "the model's medians"
        fill_values = np.nanmedian(X, axis=0) if fill_values is None else fill_values
        if gaps.any():
            self.notes.append(
                f"Filled {gaps.sum():,} missing values in {gaps.any(axis=1).sum():,} rows "
                f"with {whose}."
            )
        return np.where(gaps, fill_values, X), self.rows[~dropped], fill_values

    def classes(self, index: int, rows: np.ndarray) -> np.ndarray:
        if len(gaps := rows[self.numbers[index].missing[rows]]):
            self.notes.append(f"No {self.names[index]} in {self._rows(gaps)}; scored as a class.")
        texts = pc.utf8_trim_whitespace(self.body.columns[index].take(rows))
        return pd.factorize(pc.utf8_normalize(texts, "NFC").to_pandas())[0]

    def _check(self, index: int) -> None:
        numbers = self.numbers[index]
        if len(bad := self.rows[numbers.unreadable[self.rows]]):
            like = f" in {numbers.unit}" if numbers.unit else " like the others"
            more = f" (nor are {len(bad) - 1:,} more cells)" if len(bad) > 1 else ""
            raise ValueError(
                f"{self._cell(index, bad[0])} is not a number{like}{more}. Correct it, declare it "
                "missing with data.na_values=[...], or leave the column out with data.columns=[...]"
            )
        if numbers.ambiguous_at is not None:
            raise ValueError(
                f"{self._cell(index, numbers.ambiguous_at)} is ambiguous: its mark could be "
                "decimal or thousands. "
                "Name the decimal mark with data.decimal=point or data.decimal=comma"
            )

    def _cell(self, index: int, row: int) -> str:
        text = self.body.columns[index][row].as_py()
        return f"row {self.body.row_numbers[row]}, column {self.names[index]!r}: {text[:80]!r}"

    def _rows(self, positions: np.ndarray) -> str:
        numbers = self.body.row_numbers[positions].astype(str).tolist()
        return f"row{'s' * (len(numbers) > 1)} {listing(numbers, 5)}"


def _as_list(value: object) -> list:
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _key(name: Name) -> str:
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return " ".join(words)


def _distinct_names(headings: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, 1):
        printable = "".join(letter if letter.isprintable() else " " for letter in heading)
        name = " ".join(printable.split()) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
