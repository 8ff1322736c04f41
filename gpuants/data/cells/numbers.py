"""Read columns of text as numbers: missing marks, signs, units, thousands and decimal marks."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuants.data.cells.sheet import as_mask, column_groups, end_to_end, sample_cells
from gpuants.data.cells.spill import release_memory

DECIMALS = {"point": ".", "comma": ","}
_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "н/д", "缺失")
MISSING = frozenset(
    {"", "?", ":", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "…", "NaN", r"\N"}
    | {form for word in _MISSING_WORDS for form in (word, word.upper(), word.title())}
)
# These patterns mean the same to Python and to Arrow's RE2.
_CURRENCY = "[$€£¥₽₹₩₴]"
_DIGITS = r"(?:[0-9]+(?:[.,' ][0-9]+)*[.]?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_WRITTEN = (
    rf"^(?P<sign>[-+(]?)(?P<before>{_CURRENCY}?) ?(?P<late_sign>-?)(?P<digits>{_DIGITS})"
    r" ?(?P<after>(?:[^-+0-9.,:;/() ][^-+0-9() ]{0,7})?)\)?$"
)
# Accounting systems write 12.50- for -12.50. The Swiss price 12.- is not negative.
_TRAILING_MINUS = r"^([^-+(]*[0-9]) ?-( ?[^-+0-9.,:;/() ]{0,3})$"
# Eurostat marks a value as provisional, estimated and so on by letters after it.
_FLAGGED = r"^\s*(:|-?[0-9][0-9., ]*?) *(?:\(?[bcdefimnprsuz]{1,4}\)?|@C)\s*$"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?$"
_VALID = {
    ".": r"^[-+]?(?:[0-9]*|[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*,[0-9]{3}|(?:[,' ][0-9]{3})+))"
    rf"(?:\.[0-9]*)?{_EXPONENT}",
    ",": rf"^[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[.' ][0-9]{{3}})+)(?:,[0-9]+)?{_EXPONENT}",
}
_EITHER = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_PLAIN_FORMS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | dict.fromkeys("\xa0\u2009\u202f\u3000", " ")
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFF5F)}
)
_MIN_NUMERIC_SHARE = 0.2  # A column with fewer numbers is text, and is not parsed.
# These usually prove the decimal mark, which saves a pass over the rest.
_FIRST_CELLS, _FIRST_PLAIN_CELLS = 1000, 20


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column read as numbers."""

    values: np.ndarray
    """NaN where a cell is missing or is not a number."""
    missing: np.ndarray
    unit: str = ""
    decimal: str = ""
    """The decimal mark of the typed cells; "" if nothing shows it."""
    ambiguous_at: int | None = None
    """A cell such as 1.234, where nothing says whether the mark is decimal or thousands."""

    @cached_property
    def unreadable(self) -> np.ndarray:
        """Mark the cells that are neither missing nor a number."""
        return np.isnan(self.values) & ~self.missing

    def values_in(self, rows: np.ndarray) -> np.ndarray:
        """Return the values in these ascending rows, without a copy if that is all of them."""
        return self.values if len(rows) == len(self.values) else self.values[rows]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers."""
        return 2 * int(np.count_nonzero(np.isfinite(self.values))) > len(self.values)


def looks_numeric(cell: str) -> bool:
    """Say whether a cell is a number in any convention, with or without a unit."""
    cell = cell.strip().translate(_PLAIN_FORMS)
    return re.match(_WRITTEN, re.sub(_TRAILING_MINUS, r"\1\2", cell)) is not None


def unit_of(cell: str) -> str:
    """Return the letters after a number, as in 400nm or 1st; "" if there are none, or no number."""
    written = re.match(_WRITTEN, cell)
    return written["after"] if written and written["after"][:1].isalpha() else ""


def without_flags(column: pa.Array) -> pa.Array:
    """Remove Eurostat's flag letters from the cells that have them."""
    return pc.replace_substring_regex(column, _FLAGGED, r"\1")


def read_numbers(
    columns: list[pa.Array],
    *,
    decimal: str | None,
    na_values: Sequence[object],
    stored_as_numbers: frozenset[int],
    expected_marks: Mapping[int, str],
    comma_separated: bool,
) -> list[Numbers]:
    """Read each column as numbers.

    Its decimal mark is `decimal`, else the one that its own cells prove, else the one that the
    other columns prove or `expected_marks` has, unless those two disagree.
    """
    if decimal not in (None, *DECIMALS):
        raise ValueError(f"data.decimal must be point or comma; got {decimal!r}")
    missing_marks = pa.array([*MISSING, *map(str, na_values)], pa.large_string())
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow and NumPy release the GIL.
        grouped = pool.map(partial(_drafts, missing_marks=missing_marks), column_groups(columns))
        parts = [(draft, place) for each in grouped for draft in each for place in draft.places]
    # A stored number says nothing about how the text beside it was typed.
    proven = {
        index: DECIMALS[decimal] if decimal else draft.proven_marks[place]
        for index, (draft, place) in enumerate(parts)
        if index not in stored_as_numbers
    }
    in_file = set(proven.values()) - {""}
    shared = in_file.pop() if len(in_file) == 1 else ""
    codes = [value for value in na_values if isinstance(value, int | float)]
    results = []
    for index, (draft, place) in enumerate(parts):
        hints = {shared, expected_marks.get(index, "")} - {""}
        mark = proven.get(index) or (hints.pop() if len(hints) == 1 else "")
        missing, ambiguous_at = draft.missing[place], None
        if index in proven and not mark and (either := draft.either[place]).any():
            # Between commas a point is decimal, unless whole numbers stand beside it: 987, 1.234.
            if comma_separated and not draft.commas[place].any() and (either | missing).all():
                mark = "."
            else:
                ambiguous_at = int(either.argmax())
        values = draft.values(mark if mark and index in proven else ".")[place]
        if codes:
            coded = np.isin(values, codes)
            values, missing = np.where(coded, np.nan, values), missing | coded
        results.append(Numbers(values, missing, draft.unit, mark, ambiguous_at))
        release_memory()
    return results


def _drafts(columns: list[pa.Array], missing_marks: pa.Array) -> list["_Draft"]:
    """Return one draft for all these columns if they hold bare numbers, or else one for each."""
    draft = _Draft(columns, missing_marks)
    if len(columns) > 1 and not draft.is_bare:
        return [_Draft([column], missing_marks) for column in columns]
    release_memory()
    return [draft]


class _Draft:
    """Columns end to end, reduced to signs, digits and marks; null where there is no number.

    Its NumPy arrays have a row for each column.
    """

    def __init__(self, columns: list[pa.Array], missing_marks: pa.Array) -> None:
        self.places, self._height = range(len(columns)), len(columns[0])
        self.digits, self.unit = end_to_end(columns), ""
        self.is_bare = self._is_plain = True
        self._values: dict[str, np.ndarray] = {}
        if self._is_all_numbers(missing_marks):
            self.missing = np.zeros((len(columns), self._height), bool)
            return
        trimmed = pc.utf8_trim_whitespace(self.digits)
        missing = pc.is_in(trimmed, missing_marks)
        self.missing = self._by_column(as_mask(missing))
        if self.missing.any() or not trimmed.equals(self.digits):
            self.digits = pc.if_else(missing, None, trimmed)
        sample = sample_cells(trimmed, np.flatnonzero(~self.missing))
        if sum(map(looks_numeric, sample)) <= _MIN_NUMERIC_SHARE * len(sample):
            self.digits, self.is_bare = pa.nulls(len(trimmed), trimmed.type), not sample
        if (plain := _plain_floats(self.digits)) is not None:
            self._values["."] = self._by_column(plain)
            return
        self._is_plain = False
        self.is_bare = pc.all(pc.match_substring_regex(self.digits, rf"^-?{_DIGITS}$")).as_py()
        if not self.is_bare and len(columns) == 1:
            self._strip_units()

    def _is_all_numbers(self, missing_marks: pa.Array) -> bool:
        """Read the usual column, which needs no copy of its text, and say whether it is one."""
        plain = _plain_floats(self.digits)
        if plain is None or np.isnan(plain).any():
            return False
        has_own_marks = len(missing_marks) > len(MISSING)
        if has_own_marks and pc.any(pc.is_in(self.digits, missing_marks)).as_py():
            return False
        self._values["."] = self._by_column(plain)
        return True

    def _strip_units(self) -> None:
        cells = self.digits
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            forms = [cell and cell.translate(_PLAIN_FORMS) for cell in cells.to_pylist()]
            cells = pa.array(forms, cells.type)
        if pc.any(pc.greater(pc.find_substring(cells, "-"), 0)).as_py():
            cells = pc.replace_substring_regex(cells, _TRAILING_MINUS, r"-\1\2")
        sign, before, late_sign, digits, after = pc.extract_regex(cells, _WRITTEN).flatten()
        nothing = pa.scalar("", cells.type)
        units = pc.binary_join_element_wise(before, after, nothing)
        counts = pc.value_counts(units.drop_null()).to_pylist()
        self.unit = max(counts, key=lambda entry: entry["counts"])["values"] if counts else ""
        negative = pc.or_(pc.is_in(sign, pa.array(["-", "("])), pc.equal(late_sign, "-"))
        signs = pc.if_else(negative, pa.scalar("-", cells.type), nothing)
        # 5 mi among kilometres is not a number that we can use, but a bare 0 is.
        usable = pc.or_(pc.equal(units, self.unit), pc.equal(cells, "0"))
        self.digits = pc.if_else(usable, pc.binary_join_element_wise(signs, digits, nothing), None)

    @cached_property
    def either(self) -> np.ndarray:
        """Mark the cells whose mark could be decimal or thousands."""
        return self._matches(self.digits, _EITHER)

    @cached_property
    def commas(self) -> np.ndarray:
        """Mark the cells that have a comma."""
        return self._matches(self.digits, ",")

    @cached_property
    def proven_marks(self) -> list[str]:
        """For each column, the mark that most cells need to be numbers at all; "" if none does."""
        # Without any comma, no later cell can outvote the first ones.
        marks = [""] * len(self.places)
        for n_rows in (_FIRST_PLAIN_CELLS if self._is_plain else _FIRST_CELLS, self._height):
            found = self._marks_in(min(n_rows, self._height))
            marks = [early or late for early, late in zip(marks, found, strict=True)]
            if all(marks) or n_rows >= self._height:
                break
        return marks

    def _marks_in(self, n_rows: int) -> list[str]:
        cells = end_to_end([self.digits.slice(at * self._height, n_rows) for at in self.places])
        if not pc.any(
            pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
        ).as_py():
            return [""] * len(self.places)
        point, comma = (self._matches(cells, _VALID[mark]) for mark in ".,")
        points, commas = (point & ~comma).sum(axis=1), (comma & ~point).sum(axis=1)
        return np.where(commas > points, ",", np.where(points > 0, ".", "")).tolist()

    def values(self, mark: str) -> np.ndarray:
        """Return the numbers, taking `mark` as the decimal mark."""
        if mark not in self._values:
            is_valid = pc.match_substring_regex(self.digits, _VALID[mark])
            cells = pc.if_else(is_valid, self.digits, None)
            for grouping in ",' " if mark == "." else ".' ":
                cells = pc.replace_substring(cells, grouping, "")
            self._values[mark] = self._by_column(_to_floats(pc.replace_substring(cells, ",", ".")))
        return self._values[mark]

    def _matches(self, cells: pa.Array, pattern: str) -> np.ndarray:
        return self._by_column(as_mask(pc.match_substring_regex(cells, pattern)))

    def _by_column(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self.places), -1)


def _plain_floats(cells: pa.Array) -> np.ndarray | None:
    """Return the numbers if all are written as a program would write them, and else None."""
    try:
        _to_floats(cells[:_FIRST_CELLS])  # Arrow goes on after a bad cell, and slowly.
        return _to_floats(cells)
    except pa.ArrowInvalid:
        return None


def _to_floats(cells: pa.Array) -> np.ndarray:
    values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values
