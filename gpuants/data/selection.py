"""Choose the columns to cluster on, and gather every column that a report can describe."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from gpuants.data import links
from gpuants.data.categories import is_flag, level_key
from gpuants.data.cells.sheet import CATEGORIES, DATES, TEXT
from gpuants.data.dataset import Column, Source
from gpuants.data.features import CLASSES, UNLINKED, is_class_name, is_result_name, listing
from gpuants.data.globe import MAX_LATITUDE, MAX_LONGITUDE
from gpuants.data.identifiers import EVEN_SPREAD, IDS, NARROW_BAND, is_text_id
from gpuants.data.places import IF_ANY, named_pairs
from gpuants.data.reader import MAX_LISTED_COLUMNS, Name, Table

_INDEPENDENT = "no link to another column was found, so only described"
_EXCLUDED, _NOT_ASKED, _MOSTLY_MISSING = "data.exclude", "not asked for", "mostly missing"
_NO_PLACE = "not latitude or longitude; data.places=false uses them"
_MAX_TESTED_COLUMNS = 500  # Among more, no one column can split the groups.
_MIN_TESTED_ROWS = 10


class Selection:
    """The positions of a table's features, by kind. It adds its account to the table's notes."""

    def __init__(self, table: Table, label: int | None, with_categories: bool) -> None:
        self._table, self._label, self._with_categories = table, label, with_categories
        self.numbers: list[int] = []
        self.categories: list[int] = []
        self.has_places = False
        self._like_ids: dict[int, str] = {}
        self._apart: dict[int, str] = {}
        self._left_out: dict[str, list[int]] = defaultdict(list)

    def set_apart(self, roles: Mapping[str, int]) -> None:
        """Keep the columns of the weight and the demand from being features."""
        for index in dict.fromkeys(roles.values()):
            self._apart[index] = " and ".join(f"the {r}" for r in roles if roles[r] == index)

    def choose(
        self, wanted: Sequence[Name] | None, excluded: Sequence[Name], coded: Sequence[Name]
    ) -> None:
        """Take the columns `wanted`, or all that measure something. `coded` are categories."""
        table = self._table
        banned, codes = set(map(table.find, excluded)), set(map(table.find, coded))
        named = None if wanted is None else list(dict.fromkeys(map(table.find, wanted)))
        if self._label in (named or []):
            raise ValueError(f"{table.names[self._label or 0]!r} is both the label and a feature")
        for index in self._apart.keys() & set(named or []):
            raise ValueError(f"{table.names[index]!r} is both {self._apart[index]} and a feature")
        for index in codes:
            table.require_category(index, table.rows)
            table.body.declared[index] = CATEGORIES
        for index in named or []:
            if index not in banned:
                self._take_named(index, index in codes)
        asked = set(named or [])
        for index in range(len(table.names)):
            if index == self._label:
                self._left_out["the label"].append(index)
            elif index in self._apart:
                self._left_out[self._apart[index]].append(index)
            elif index in banned:
                self._left_out[_EXCLUDED].append(index)
            elif named is None:
                self._consider(index, index in codes)
            elif index not in asked:
                self._left_out[_NOT_ASKED].append(index)

    def _take_named(self, index: int, is_coded: bool) -> None:
        table = self._table
        reason = table.reason_to_leave_out(index)
        has_numbers = np.isfinite(table.numbers[index].values).any()
        is_date = reason in (DATES, TEXT) and (self._with_categories or not has_numbers)
        if not is_coded and is_date and table.read_as_days(index):
            self.numbers.append(index)
        elif self._with_categories and reason in (TEXT, CATEGORIES):
            self.categories.append(index)
        else:
            self.numbers.append(index)

    def _consider(self, index: int, is_coded: bool) -> None:
        reason = self._table.reason_to_leave_out(index)
        if is_result_name(self._table.names[index], self._table.names):
            reason = "results of an earlier run"
        elif reason in (TEXT, CATEGORIES) and self._with_categories:
            reason = "" if is_coded else self._reason_against_category(index)
            if not reason:
                self.categories.append(index)
                return
        elif reason in (NARROW_BAND, EVEN_SPREAD):
            if self._with_categories or reason == NARROW_BAND:  # Coordinates are evenly spread.
                self._like_ids[index] = reason
            reason = ""
        (self._left_out[reason] if reason else self.numbers).append(index)

    def _reason_against_category(self, index: int) -> str:
        table, name = self._table, self._table.names[index]
        # In a longer table each level must have more rows, so that names and remarks fail.
        n_rows = len(table.rows)
        found = table.category(index, table.rows, int(min(n_rows / 2, 2 * math.sqrt(n_rows))))
        if is_text_id(name):
            return IDS
        if found is None:
            return TEXT
        category, _ = found
        if len(category.levels) == 1:
            return "constant"
        if is_class_name(name):
            return CLASSES
        # A mark or nothing is a flag, however rare the mark is.
        is_first_a_gap = not level_key(category.levels[0], table.na_values)
        is_sparse = is_first_a_gap and category.shares[0] > 0.5 and len(category.levels) > 2
        return _MOSTLY_MISSING if is_sparse else ""

    def leave_out_evenly_spread(self) -> None:
        """Drop the numbers that could be IDs, if they go with no other feature.

        An amount that is left out in this way is even noise, which holds no groups.
        """
        unlinked = self._unlinked(list(self._like_ids))
        if len(unlinked) < len(self.numbers + self.categories):
            for index in unlinked:
                self._left_out[self._like_ids[index]].append(index)
                self.numbers.remove(index)

    def leave_out_independent(self) -> None:
        """Drop the categories and flags that go with no other feature, unless that is all."""
        table, count = self._table, len(self.numbers + self.categories)
        numbers = self.numbers if count <= _MAX_TESTED_COLUMNS else []
        flags = [index for index in numbers if is_flag(table.numbers[index].values_in(table.rows))]
        dropped = self._unlinked(flags + self.categories)
        if dropped and len(dropped) == count:
            table.notes.append(UNLINKED)
        elif dropped:
            self._left_out[_INDEPENDENT] = sorted(dropped)
            self.numbers = [index for index in self.numbers if index not in dropped]
            self.categories = [index for index in self.categories if index not in dropped]

    def _unlinked(self, candidates: list[int]) -> list[int]:
        """Return those of these features that are independent of all others, as far as tested."""
        table, chosen, rows = self._table, self.numbers + self.categories, self._table.rows
        is_testable = 1 < len(chosen) <= _MAX_TESTED_COLUMNS and len(rows) >= _MIN_TESTED_ROWS
        if not candidates or not is_testable or table.matrix_start is not None:
            return []
        if len(rows) > links.MAX_ROWS:
            rows = np.random.default_rng(0).choice(rows, links.MAX_ROWS, replace=False)
        coded = [links.binned(table.numbers[index].values[rows]) for index in self.numbers]
        coded += [table.require_category(index, rows)[1] for index in self.categories]
        places = list(map(chosen.index, candidates))
        return [chosen[place] for place in links.independent(coded, places)]

    def take_places(self, wanted: bool | str | None, are_named: bool) -> None:
        """Make latitude and longitude the only features, as the `places` of `read_table` says."""
        table = self._table
        barred = {self._label, *self._apart, *self._left_out.get(_EXCLUDED, ())}
        offered = self.numbers if are_named else set(range(len(table.names))) - barred
        pairs = named_pairs({index: table.names[index] for index in offered})
        pairs = [pair for pair in pairs if all(map(self._holds_numbers, pair))]
        if len(pairs) != 1 or self._fault_of_places(pairs[0]):
            if not pairs and wanted is not True:
                return
            doubt = "no two columns are named like latitude and longitude"
            if len(pairs) == 1:
                doubt = self._fault_of_places(pairs[0])
            elif pairs:
                doubt = f"there are {len(pairs)} pairs of latitude and longitude, of which "
                doubt += f"{self._columns_option(pairs[0])} picks one"
            if wanted is True or (wanted == IF_ANY and not are_named):
                raise ValueError(f"{doubt}; data.places=false reads ordinary numbers")
            table.notes.append(f"Not read as places: {doubt}.")
            return
        others = [index for index in self.numbers + self.categories if index not in pairs[0]]
        is_mixed = others and (are_named or (not wanted and set(others) & set(self.numbers)))
        if is_mixed and wanted is True:
            raise ValueError("data.places=true takes no other data.columns than the places")
        if is_mixed:
            table.notes.append(
                "Latitude and longitude count as ordinary numbers beside the other features. "
                f"{self._columns_option(pairs[0])} groups the places by their distance in km."
            )
            return
        kept = {why: [i for i in each if i not in pairs[0]] for why, each in self._left_out.items()}
        self._left_out = {why: each for why, each in (kept | {_NO_PLACE: others}).items() if each}
        self.numbers, self.categories, self.has_places = list(pairs[0]), [], True

    def _holds_numbers(self, index: int) -> bool:
        return bool(np.isfinite(self._table.numbers[index].values[self._table.rows]).any())

    def _fault_of_places(self, pair: tuple[int, int]) -> str:
        for index, most in zip(pair, (MAX_LATITUDE, MAX_LONGITUDE), strict=True):
            rows = self._table.rows
            if len(wrong := rows[np.abs(self._table.numbers[index].values[rows]) > most]):
                return f"{self._table.cell(index, wrong[0])} is not from -{most} to {most} degrees"
        return ""

    def _columns_option(self, pair: tuple[int, int]) -> str:
        return f"data.columns=[{','.join(self._table.names[index] for index in pair)}]"

    def give_account(self) -> None:
        """Note what is used and what is not, or raise if nothing is."""
        table = self._table
        account = [
            f"Left out ({why}): {listing([table.names[index] for index in indices])}."
            for why, indices in self._left_out.items()
        ]
        if not self.numbers and not self.categories:
            raise ValueError(
                f"no numeric column{' or category' if self._with_categories else ''} to cluster "
                f"on. {' '.join(account)} data.columns=[...] names the features"
            )
        units = [table.numbers[index].unit for index in self.numbers]
        used = [
            f"{table.names[index]} (in {unit})" if unit else table.names[index]
            for index, unit in zip(self.numbers, units, strict=True)
        ]
        categories = [table.names[index] for index in self.categories]
        for heading, names in (("Columns used", used), ("Categories used", categories)):
            if names:
                table.notes.append(f"{heading}: {listing(names, MAX_LISTED_COLUMNS)}.")
        table.notes += account

    def other_columns(self, source: Source) -> list[Column]:
        """Return the label, and the unused columns that are numbers, dates or categories."""
        unused = sorted(index for indices in self._left_out.values() for index in indices)
        found = (self._other_column(index, source.used_rows) for index in unused)
        return [column for column in found if column is not None]

    def _other_column(self, index: int, rows: np.ndarray) -> Column | None:
        table, name = self._table, self._table.names[index]
        role = "label" if index == self._label else "unused"
        reason = table.reason_to_leave_out(index)
        if reason in (NARROW_BAND, EVEN_SPREAD) and (role == "label" or index in self._apart):
            reason = ""  # Its role shows that it is an amount.
        if role == "label" or reason in (TEXT, CATEGORIES, CLASSES):
            is_free = reason == TEXT and self._reason_against_category(index) not in ("", CLASSES)
            found = None if is_free and role != "label" else table.category(index, rows)
            # A label of numbers is an amount, such as a price, unless it has few values.
            if found and (reason or len(found[0].levels) <= math.sqrt(len(rows))):
                return Column(name, index, role, found[1], levels=found[0].levels)
        if reason in (DATES, TEXT):
            dates = table.dates(index)
            if dates and dates.ambiguous_at is None:
                return Column(name, index, role, dates.days[rows], is_date=True)
        numbers = table.numbers[index]
        is_clear = numbers.ambiguous_at is None and np.isfinite(numbers.values[rows]).any()
        if reason in ("", _MOSTLY_MISSING) and is_clear:
            return Column(name, index, role, numbers.values_in(rows), unit=numbers.unit)
        return None
