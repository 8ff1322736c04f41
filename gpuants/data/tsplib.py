"""Read a symmetric travelling-salesman problem in the TSPLIB 95 format."""

import io
import re
import zlib
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from gpuants.data.dataset import Dataset, TsplibSource
from gpuants.data.limits import read_file

# The length of a step of 1 in a coordinate. GEO is in kilometres, and 0.01 is a minute of arc.
COORDINATE_TYPES = {"EUC_2D": 1.0, "CEIL_2D": 1.0, "ATT": 10**-0.5, "GEO": 185.5}
_MAX_EXACT_INTEGER = 2**53  # In float64.
_MEMORY_PER_BYTE = 16  # Each number becomes a Python object.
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


def read_tsplib(path: str | Path) -> Dataset:
    """Read a symmetric travelling-salesman problem from a TSPLIB file.

    Parameters
    ----------
    path : str or Path
        A ``.tsp`` or ``.tsp.gz`` file. Its ``EDGE_WEIGHT_TYPE`` must be ``EUC_2D``, ``CEIL_2D``,
        ``ATT``, ``GEO`` or ``EXPLICIT``.

    Returns
    -------
    Dataset
        ``X`` holds the cities' coordinates, or the full matrix of an ``EXPLICIT`` file.
        ``method_settings`` names the file's metric, so that
        ``AntTSP(**data.method_settings).fit(data.X)`` measures tours as TSPLIB does.
        ``source.city_numbers`` has the file's number for each row.

    Raises
    ------
    ValueError
        If the file is missing, broken or of an unsupported kind, or if most cities are less than
        0.5 from their nearest neighbour, so that TSPLIB's rounding would erase their distances.

    See Also
    --------
    gpuants.AntTSP : Finds a short tour.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuants.data.tsplib import read_tsplib
    >>> lines = ["DIMENSION: 3", "EDGE_WEIGHT_TYPE: EUC_2D", "NODE_COORD_SECTION"]
    >>> lines += ["1 0 0", "2 30 0", "3 0 40"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "three.tsp")
    ...     _ = path.write_text("\\n".join(lines))
    ...     data = read_tsplib(path)
    >>> data.X.shape, data.method_settings
    ((3, 2), {'metric': 'euc_2d'})
    """
    path = Path(path).expanduser()
    try:
        # One line may hold all the weights of a matrix.
        content = read_file(path, is_text=False, memory_per_byte=_MEMORY_PER_BYTE)
        return _parse(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read(), path)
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
        _refuse_vanishing_edges(X, weight_type)
        source = TsplibSource(numbers, X)
        metric = weight_type.lower()
        features = ["latitude", "longitude"] if metric == "geo" else ["x", "y"]
    name = header.get("NAME") or path.stem
    return Dataset(name, X, features, source=source, path=path, method_settings={"metric": metric})


def _refuse_vanishing_edges(coordinates: np.ndarray, weight_type: str) -> None:
    """Raise if rounding to whole lengths would leave most short edges indistinguishable."""
    places = np.unique(coordinates, axis=0)
    if len(places) < 2:
        return
    nearest = KDTree(places).query(places, k=2)[0][:, 1]
    if (typical := np.median(nearest) * COORDINATE_TYPES[weight_type]) < 0.5:
        cure = "" if weight_type == "GEO" else "multiply the coordinates by 1,000 or more, or "
        raise ValueError(
            f"{weight_type} rounds each edge to a whole number, but neighbouring cities are only "
            f"about {typical:.2g} apart; {cure}give the coordinates as a CSV file"
        )


def _display(sections: dict[str, str], n_cities: int) -> np.ndarray | None:
    """Return where to draw a matrix's cities, if the file says."""
    for title in ("DISPLAY_DATA_SECTION", "NODE_COORD_SECTION"):
        if title in sections:
            numbers, coordinates = _cities(sections, title, n_cities)
            return coordinates[np.argsort(numbers)]
    return None


def _keyword(header: dict[str, str], key: str) -> str:
    """Return the first word of an entry: some published files add a remark after it."""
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
    """Return the cities' numbers and coordinates, in the file's order."""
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
    invalid = numbers[(numbers % 1 != 0) | (np.abs(numbers) > _MAX_EXACT_INTEGER)]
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
