"""Read a symmetric travelling-salesman problem in the TSPLIB 95 format."""

import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuants.data.dataset import Dataset

COORDINATE_TYPES = ("EUC_2D", "CEIL_2D", "ATT", "GEO")
# The triangle that each format lists row by row, as (NumPy function, offset from the diagonal).
# One triangle's columns are the other's rows.
_TRIANGLES = {
    "UPPER_ROW": (np.triu, 1),
    "LOWER_COL": (np.triu, 1),
    "UPPER_DIAG_ROW": (np.triu, 0),
    "LOWER_DIAG_COL": (np.triu, 0),
    "LOWER_ROW": (np.tril, -1),
    "UPPER_COL": (np.tril, -1),
    "LOWER_DIAG_ROW": (np.tril, 0),
    "UPPER_DIAG_COL": (np.tril, 0),
}
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")
_SECTION_START = re.compile(r"^[ \t]*(\w+_SECTION|EOF)\b[ \t]*:?", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class TsplibSource:
    """The `source` of a TSPLIB file's Dataset."""

    city_numbers: np.ndarray
    coordinates: np.ndarray | None  # Where to draw the cities, if the file says.


def read_tsplib(path: str | Path) -> Dataset:
    """Read a .tsp or .tsp.gz file, ready for `AntTSP(**data.method_settings).fit(data.X)`.

    Anything unsupported or broken raises ValueError.
    """
    path = Path(path).expanduser()
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return _parse(file.read(), path)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _parse(text: str, path: Path) -> Dataset:
    head, *parts = _SECTION_START.split(text)
    pairs = (line.partition(":") for line in head.splitlines())
    header = {key.strip().upper(): value.strip() for key, _, value in pairs}
    problem_type = _keyword(header, "TYPE") if "TYPE" in header else "TSP"
    if problem_type != "TSP":
        raise ValueError(f"TYPE is {problem_type}, but only the symmetric TSP is supported")
    dimension = _keyword(header, "DIMENSION")
    if not dimension.isdecimal() or int(dimension) < 1:
        raise ValueError(f"DIMENSION must be a positive whole number, not {dimension!r}")
    n_cities = int(dimension)
    weight_type = _keyword(header, "EDGE_WEIGHT_TYPE")
    if weight_type not in (*COORDINATE_TYPES, "EXPLICIT"):
        raise ValueError(
            f"EDGE_WEIGHT_TYPE {weight_type} is not supported; "
            f"use {', '.join(COORDINATE_TYPES)} or EXPLICIT"
        )
    sections = _sections(parts)

    if weight_type == "EXPLICIT":
        X = _matrix(sections, _keyword(header, "EDGE_WEIGHT_FORMAT"), n_cities)
        source = TsplibSource(np.arange(1, n_cities + 1), _display(sections, n_cities))
        metric, features = "precomputed", []
    else:
        numbers, X = _cities(sections, "NODE_COORD_SECTION", n_cities)
        source = TsplibSource(numbers, X)
        metric = weight_type.lower()
        features = ["latitude", "longitude"] if metric == "geo" else ["x", "y"]
    name = header.get("NAME") or path.stem
    return Dataset(name, X, features, source=source, path=path, method_settings={"metric": metric})


def _display(sections: dict[str, str], n_cities: int) -> np.ndarray | None:
    for title in ("DISPLAY_DATA_SECTION", "NODE_COORD_SECTION"):
        if title in sections:
            numbers, coordinates = _cities(sections, title, n_cities)
            return coordinates[np.argsort(numbers)]
    return None


def _keyword(header: dict[str, str], key: str) -> str:
    """The first word of an entry: some published files add a remark after it."""
    if not header.get(key):
        raise ValueError(f"the header has no '{key}: ...' line")
    return header[key].split()[0].upper()


def _sections(parts: list[str]) -> dict[str, str]:
    sections: dict[str, str] = {}
    for title, body in zip(map(str.upper, parts[::2]), parts[1::2], strict=True):
        if title == "EOF":
            break
        if title not in _SECTIONS:
            raise ValueError(f"{title} is not supported")
        if title in sections:
            raise ValueError(f"{title} appears twice")
        sections[title] = body
    return sections


def _numbers(sections: dict[str, str], title: str) -> np.ndarray:
    if title not in sections:
        raise ValueError(f"there is no {title}")
    try:
        numbers = np.array(sections[title].split(), dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"in {title}, {error}") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{title} holds {numbers[~np.isfinite(numbers)][0]}")
    return numbers


def _cities(sections: dict[str, str], title: str, n_cities: int) -> tuple[np.ndarray, np.ndarray]:
    """The cities' numbers and coordinates, in the file's order."""
    values = _numbers(sections, title)
    for line in sections[title].splitlines():
        if len(line.split()) not in (0, 3):
            raise ValueError(f"in {title}, {line.strip()[:60]!r} is not 'number x y'")
    rows = values.reshape(-1, 3)
    if len(rows) != n_cities:
        raise ValueError(f"DIMENSION is {n_cities}, but {title} lists {len(rows)} cities")
    numbers, counts = np.unique(rows[:, 0], return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"{title} lists city {numbers[counts.argmax()]:g} more than once")
    invalid = numbers[(numbers % 1 != 0) | (np.abs(numbers) > 2**53)]
    if invalid.size:
        raise ValueError(f"in {title}, {invalid[0]:g} is not a city's number")
    return rows[:, 0].astype(np.int64), np.ascontiguousarray(rows[:, 1:])


def _matrix(sections: dict[str, str], layout: str, n_cities: int) -> np.ndarray:
    if layout == "FULL_MATRIX":
        expected = n_cities**2
    elif layout in _TRIANGLES:
        expected = n_cities * (n_cities + (1 if "DIAG" in layout else -1)) // 2
    else:
        raise ValueError(
            f"EDGE_WEIGHT_FORMAT {layout} is not supported; use FULL_MATRIX, "
            + ", ".join(_TRIANGLES)
        )
    weights = _numbers(sections, "EDGE_WEIGHT_SECTION")
    if weights.size != expected:
        raise ValueError(
            f"{layout} for {n_cities} cities needs {expected} weights, "
            f"but EDGE_WEIGHT_SECTION has {weights.size}"
        )
    if layout == "FULL_MATRIX":
        distances = weights.reshape(n_cities, n_cities)
    else:
        triangle, offset = _TRIANGLES[layout]
        listed = triangle(np.ones((n_cities, n_cities), dtype=bool), offset)
        distances = np.zeros((n_cities, n_cities))
        distances[listed] = distances.T[listed] = weights
    np.fill_diagonal(distances, 0)  # Files often put a large number there, to forbid staying.
    return distances
