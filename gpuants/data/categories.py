"""Categories: reading a column's levels, and marking them in columns of 0 and 1."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gpuants.data.cells.numbers import MISSING

MAX_LEVELS = 100
MAX_INDICATORS = 25  # Rarer levels share the row of zeros, which bounds the width of X.
BLANK = "(blank)"
_FIRST_CELLS = 5000  # These show most text to be no category, which saves a pass over the rest.
# Among numbers these mean "missing", but among categories they are answers.
_GAPS = {mark.casefold() for mark in MISSING} - {"none", "-"} | {BLANK}
_YES_BY_NO = {"no": "yes", "false": "true", "0": "1", "n": "y", "f": "t"}


@dataclass(frozen=True)
class Category:
    """A column's levels, from the most common down, and the share of the rows that has each."""

    name: str
    levels: list[str]
    shares: list[float]

    @property
    def marked(self) -> range:
        """The levels that have an indicator. Of two, the rarer one says it all."""
        count = len(self.levels)
        return range(1, 2) if count == 2 else range(min(count, MAX_INDICATORS))

    @property
    def features(self) -> list[str]:
        return [f"{self.name}={self.levels[level]}" for level in self.marked]

    @property
    def span(self) -> float:
        """The distance between two levels' indicators."""
        return 1.0 if len(self.marked) == 1 else math.sqrt(2)

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        """Return a row for each code. An unknown level, coded -1, gets the average row."""
        return np.vstack([np.eye(len(self.levels)), self.shares])[:, self.marked][codes]


def level_key(text: str, na_values: Sequence[object] = ()) -> str:
    """Return what "Male" and " male." share. All marks for "missing" give ""."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if key in _GAPS or text.strip() in map(str, na_values):
        return ""
    return key.removesuffix(".0") if key[0].isdigit() else key.removesuffix(".")


def yes_level(levels: list[str]) -> int | None:
    """Return the position of yes, true or 1, if the only other answer is its opposite."""
    keys = [level_key(level) for level in levels]
    answers = set(keys) - {""}
    for no, yes in _YES_BY_NO.items():
        if answers == {no, yes}:
            return keys.index(yes)
    return None


def read_category(
    name: str, cells: pa.Array, na_values: Sequence[object], max_levels: int = MAX_LEVELS
) -> tuple[Category, np.ndarray] | None:
    """Return the levels and each cell's code; None if there are over `max_levels`.

    A gap is a level like any other, as NA can also be North America.
    """
    max_spellings = 4 * max_levels
    if len(cells[:_FIRST_CELLS].unique()) > max_spellings:
        return None
    coded = cells.dictionary_encode()
    if len(coded.dictionary) > max_spellings:
        return None
    spellings, indices = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    keys = [level_key(text, na_values) for text in spellings]
    counts: Counter[str] = Counter()
    usual_spelling: dict[str, str] = {}
    uses = np.bincount(indices)
    for index in np.argsort(-uses, kind="stable"):
        counts[keys[index]] += int(uses[index])
        usual_spelling.setdefault(keys[index], " ".join(spellings[index].split()) or BLANK)
    if len(counts) > max_levels:
        return None
    ordered = sorted(counts, key=lambda key: (-counts[key], key))
    levels = [usual_spelling[key] for key in ordered]
    category = Category(name, levels, [counts[key] / len(cells) for key in ordered])
    return category, np.array([ordered.index(key) for key in keys], np.int16)[indices]


def match_levels(
    category: Category, cells: pa.Array, na_values: Sequence[object]
) -> tuple[np.ndarray, list[str]]:
    """Return each cell's code among known levels or -1, and the texts that are not known."""
    known = {level_key(level, na_values): code for code, level in enumerate(category.levels)}
    if (yes := yes_level(category.levels)) is not None:  # Programs write flags in their own ways.
        no = next(code for key, code in known.items() if key and code != yes)
        known = dict.fromkeys(_YES_BY_NO, no) | dict.fromkeys(_YES_BY_NO.values(), yes) | known
    coded = cells.dictionary_encode()
    spellings = coded.dictionary.to_pylist()
    codes = np.array([known.get(level_key(text, na_values), -1) for text in spellings], np.int16)
    unknown = (spellings[index].strip() or BLANK for index in np.flatnonzero(codes < 0))
    return codes[coded.indices.to_numpy()], list(dict.fromkeys(unknown))


def is_flag(values: np.ndarray) -> bool:
    """Say whether numbers, gaps aside, are 0 and 1, or 1 and 2 as surveys code two answers."""
    if not len(values) or not (values[0] in (0, 1, 2) or math.isnan(values[0])):
        return False
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    return ends in ((0, 1), (1, 2)) and not ((ends[0] < values) & (values < ends[1])).any()
