"""Columns of text as numbers: missing marks, units, thousands and decimal marks."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DECIMALS = {"point": ".", "comma": ","}
_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "н/д", "缺失")
MISSING = frozenset(
    {"", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "…", "NaN", r"\N"}
    | {form for word in _MISSING_WORDS for form in (word, word.upper(), word.title())}
)
# These patterns mean the same to Python and to Arrow's RE2.
_CURRENCY = "[$€£¥₽₹₩₴]"
_DIGITS = r"(?:[0-9]+(?:[.,' ][0-9]+)*[.]?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_WRITTEN = (
    rf"^(?P<sign>[-+(]?)(?P<before>{_CURRENCY}?) ?(?P<late_sign>-?)(?P<digits>{_DIGITS})"
    r" ?(?P<after>(?:[^-+0-9.,:;/() ][^-+0-9() ]{0,7})?)\)?$"
)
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


@dataclass(frozen=True, eq=False)
class Numbers:
    values: np.ndarray
    """NaN where a cell is missing or is not a number."""
    missing: np.ndarray
    unit: str = ""
    ambiguous_at: int | None = None
    """A cell such as 1.234, where nothing says whether the mark is decimal or thousands."""

    @property
    def unreadable(self) -> np.ndarray:
        return np.isnan(self.values) & ~self.missing


def looks_numeric(cell: str) -> bool:
    return re.match(_WRITTEN, cell.strip().translate(_PLAIN_FORMS)) is not None


def unit_of(cell: str) -> str:
    """The letters after a number, as in 400nm or 1st; "" if there are none, or no number."""
    written = re.match(_WRITTEN, cell)
    return written["after"] if written and written["after"][:1].isalpha() else ""


def for_each_column(function: Callable, columns: Iterable) -> list:
    """Arrow and NumPy release the GIL, so columns can share the cores."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, columns))


def read_numbers(
    columns: list[pa.Array],
    decimal: str | None,
    na_values: Sequence[object],
    known_points: frozenset[int],
    comma_separated: bool,
) -> list[Numbers]:
    """Each column takes the decimal mark that its own cells prove, else the one the others do."""
    if decimal not in (None, *DECIMALS):
        raise ValueError(f"data.decimal must be point or comma; got {decimal!r}")
    marks_of_missing = pa.array([*MISSING, *map(str, na_values)], pa.large_string())
    drafts = for_each_column(lambda column: _Draft(column, marks_of_missing), columns)
    proven = [
        "." if index in known_points else DECIMALS[decimal] if decimal else draft.proven_mark()
        for index, draft in enumerate(drafts)
    ]
    # A stored number says nothing about how the text beside it was typed.
    in_file = {mark for index, mark in enumerate(proven) if mark and index not in known_points}
    shared = in_file.pop() if len(in_file) == 1 else ""
    codes = [value for value in na_values if isinstance(value, int | float)]
    results = []
    for draft, own in zip(drafts, proven, strict=True):
        values = draft.values(own or shared or ".")
        coded = np.isin(values, codes)
        values[coded] = np.nan
        doubt = None if own or shared else draft.ambiguous_at(comma_separated)
        results.append(Numbers(values, draft.missing | coded, draft.unit, doubt))
    return results


class _Draft:
    """A column reduced to signs, digits and marks; null where there is no number."""

    def __init__(self, column: pa.Array, marks_of_missing: pa.Array) -> None:
        trimmed = pc.utf8_trim_whitespace(column)
        missing = pc.is_in(trimmed, marks_of_missing)
        self.missing, self.unit = as_mask(missing), ""
        self.digits = pc.if_else(missing, None, trimmed) if self.missing.any() else trimmed
        self.plain: np.ndarray | None = None
        present = np.flatnonzero(~self.missing)
        sample = trimmed.take(present[:: 1 + len(present) // 50]).to_pylist()
        if 5 * sum(map(looks_numeric, sample)) <= len(sample):
            self.digits = pa.nulls(len(column), column.type)
        try:
            self.plain = _to_floats(self.digits)
        except pa.ArrowInvalid:
            if not pc.all(pc.match_substring_regex(self.digits, rf"^-?{_DIGITS}$")).as_py():
                self._strip_units()

    def _strip_units(self) -> None:
        cells = self.digits
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            forms = [cell and cell.translate(_PLAIN_FORMS) for cell in cells.to_pylist()]
            cells = pa.array(forms, cells.type)
        sign, before, late_sign, digits, after = pc.extract_regex(cells, _WRITTEN).flatten()
        nothing = pa.scalar("", cells.type)
        units = pc.binary_join_element_wise(before, after, nothing)
        counts = pc.value_counts(units.drop_null()).to_pylist()
        self.unit = max(counts, key=lambda entry: entry["counts"])["values"]
        negative = pc.or_(pc.is_in(sign, pa.array(["-", "("])), pc.equal(late_sign, "-"))
        signs = pc.if_else(negative, pa.scalar("-", cells.type), nothing)
        # 5 mi among kilometres is not a number that we can use, but a bare 0 is.
        usable = pc.or_(pc.equal(units, self.unit), pc.equal(cells, "0"))
        self.digits = pc.if_else(usable, pc.binary_join_element_wise(signs, digits, nothing), None)

    def proven_mark(self) -> str:
        """The mark that most cells need in order to be numbers at all; "" if none needs one."""
        for cells in (self.digits[:1000], self.digits):
            cells = cells.filter(
                pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
            )
            point, comma = (_matches(cells, _VALID[mark]) for mark in ".,")
            points, commas = (point & ~comma).sum(), (comma & ~point).sum()
            if points or commas:
                return "." if points >= commas else ","
        return ""

    def ambiguous_at(self, comma_separated: bool) -> int | None:
        either = _matches(self.digits, _EITHER)
        if not either.any():
            return None
        # Between commas a point is decimal, unless whole numbers stand beside it as 987 and 1.234.
        if comma_separated and self.plain is not None and (either | self.missing).all():
            return None
        return int(either.argmax())

    def values(self, mark: str) -> np.ndarray:
        if self.plain is not None and (mark == "." or not self.digits.drop_null()):
            return self.plain
        cells = pc.if_else(pc.match_substring_regex(self.digits, _VALID[mark]), self.digits, None)
        for grouping in ",' " if mark == "." else ".' ":
            cells = pc.replace_substring(cells, grouping, "")
        return _to_floats(pc.replace_substring(cells, ",", "."))


def as_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(cells, pattern))


def _to_floats(cells: pa.Array) -> np.ndarray:
    values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)
