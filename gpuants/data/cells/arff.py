"""Read Weka's dense ARFF format. SciPy's reader refuses strings, comments and weights."""

import re

import numpy as np
import pyarrow as pa

from gpuants.data.cells.numbers import looks_numeric
from gpuants.data.cells.sheet import CATEGORIES, DATES, TEXT, Sheet
from gpuants.data.limits import check_free_memory

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?im)^[^\S\n]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{[^}}]*|\w*)")
# A quoted value, a comment, a weight, a bare value, or the nothing between two commas.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|\{{[^{{}}]*\}}|[^\s,%][^\t,%{{]*|(?<=,)(?=\s*,)")
_SPECIAL = re.compile(r"""['"%{\t]""")
# Converters often declare a measurement as nominal, and list every value that it takes.
_MAX_NUMBERED_CATEGORIES = 20
_BYTES_PER_LETTER = 16  # Each value becomes a Python object.


def read_arff(text: str) -> Sheet:
    """Parse an ARFF file. Row weights, if there are any, become a last column."""
    text = re.sub(r"\r\n?", "\n", text)
    start = re.search(r"(?im)^[^\S\n]*@data\b", text)
    if not start:
        raise ValueError("an ARFF file needs an @data line")
    attributes = _ATTRIBUTE.findall(text, 0, start.start())
    names = [_unquote(name) for name, _ in attributes]
    declared = {i: kind for i, (_, spec) in enumerate(attributes) if (kind := _declared(spec))}
    check_free_memory("parsing it", _BYTES_PER_LETTER * len(text))
    rows, numbers = [], []
    lines = text[start.end() :].split("\n")
    for number, line in enumerate(lines, text.count("\n", 0, start.end()) + 1):
        cells, weight = _split(line, len(names))
        if weight and not cells:
            raise ValueError("sparse ARFF is not supported; save the data in the dense form")
        if cells:
            if len(cells) != len(names):
                raise ValueError(f"row {number} has {len(cells)} values, not {len(names)}")
            rows.append((*cells, weight or "1"))
            numbers.append(number)
    if not rows:
        raise ValueError("the table has no rows")
    *columns, weights = zip(*rows, strict=True)
    if set(weights) != {"1"}:
        declared[len(names)] = "row weights, which data.weight=row_weight applies"
        names, columns = [*names, "row_weight"], [*columns, weights]
    return Sheet(
        [pa.array(cells, pa.large_string()) for cells in columns],
        np.array(numbers),
        names,
        stored_as_numbers=frozenset(range(len(names))),
        declared=declared,
    )


def _declared(spec: str) -> str:
    """Say what an attribute of this type is; "" for a measurement."""
    if not spec.startswith("{"):
        return {"string": TEXT, "date": DATES}.get(spec.lower(), "")
    levels = [_unquote(token) for token in _TOKEN.findall(spec[1:])]
    is_measurement = len(levels) > _MAX_NUMBERED_CATEGORIES and all(map(looks_numeric, levels))
    return "" if is_measurement else CATEGORIES


def _split(line: str, width: int) -> tuple[list[str], str]:
    """Return a line's values, and its weight or ""."""
    if line.count(",") == width - 1 > 0 and not _SPECIAL.search(line):
        return line.split(","), ""
    tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    weight = tokens.pop().strip("{} ") if tokens and tokens[-1].startswith("{") else ""
    if len(tokens) < width:  # Spaces separate values too.
        tokens = re.findall(rf"{_QUOTED}|\S+", " ".join(tokens))
    return [_unquote(token) for token in tokens], weight


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token.strip()
    return re.sub(r"""\\([\\'"%])""", r"\1", token[1:].removesuffix(token[0]))
