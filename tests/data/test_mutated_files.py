"""A small valid file, changed at random, gives a result or one error that gpuants worded.

`python tests/data/test_mutated_files.py SECONDS` tries each format for that much CPU time.
"""

import gzip
import io
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuants
from gpuants.data.later import read_later_file
from gpuants.data.model import Model, Rule, read_model, summarise_columns
from gpuants.data.scaling import scale
from gpuants.data.sparse import read_sparse
from gpuants.data.table import read_table
from gpuants.data.tsplib import read_tsplib
from gpuants.study.store import Store

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "name": [f"shop {number}" for number in range(12)],
        "opened": pd.date_range("2024-01-13", periods=12),
        "plan": pd.Categorical(["free", "paid"] * 6),
        "sales": RNG.lognormal(7, 1, 12).round(2),
        "staff": RNG.integers(1, 30, 12),
    }
)
NUMBERS = TABLE[["sales", "staff"]].to_numpy()
WORDS = [
    *"\"',;\t\n\r \0{}%@#-.:?()\\\ufeffé",
    *'"" NA nan inf 1e308 -1e308 1e-320 1e999 -1 0 4000000000 99999999999999999999'.split(),
    *("Total", "\nMean,,,1,2\n", "1.234", "1,5", "12 km", "31/02/2024", "\n\n\n", "EOF"),
]
JSON_VALUES = [None, True, -1, 0, 2, 10**12, 10**30, 1e308, 0.5, "", "x", "\ud800", [], [[]], {}]


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def arff():
    head = "@relation shops\n@attribute plan {free,paid}\n@attribute 'all sales' numeric\n"
    rows = TABLE[["plan", "sales", "staff"]].to_csv(index=False, header=False)
    return f"{head}@attribute staff integer\n@data\n% a comment\n{rows}".encode()


def cities():
    rows = "".join(f"{n} {x} {y}\n" for n, (x, y) in enumerate(NUMBERS[:5], 1))
    return f"TYPE: TSP\nDIMENSION: 5\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n{rows}EOF\n"


def model():
    data = scale(read_table(TABLE, ["opened", "plan", "sales"], missing="impute"), "standard")
    source = data.source
    return Model(
        *("any", data.features, data.scaling, source.fill_values, 2, False),
        *(data.X[:2], np.arange(2), {"decimal": "point", "na_values": [-999]}),
        *(summarise_columns(source), source.categories, source.date_orders, {0: "a", 1: "b"}),
        *([6, 6], [Rule(0, "plan is free", 1.0, 1.0)], {"rows": [6, 6]}),
    ).to_json()


def batch():
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        store.folder.mkdir()
        store.save([{"key": "a", "source": ""}], labels=[np.arange(5)], history=[np.ones(2)])
        return next(store.folder.iterdir()).read_bytes()


def use_table(path):
    assert np.isfinite(scale(read_table(path), "auto").X).all()


def use_sparse(path):
    read_sparse(path).X.check_format()


def use_model(path):
    found = read_model(path)
    assert set(found.assign(read_later_file(found, {"path": TABLE}).X)) <= set(found.clusters)


def use_batch(path):
    store = Store(path.parent.parent)
    store.refresh()
    for key in store.records:
        assert store.array(key, "labels").ndim == 1


BATCH = f"batches/{'0' * 16}.npz"
FORMATS = {
    "a.csv": (lambda: TABLE.to_csv(index=False).encode(), use_table),
    "comma.csv": (lambda: TABLE.to_csv(sep=";", decimal=",").encode(), use_table),
    "spaces.txt": (lambda: written(lambda file: np.savetxt(file, NUMBERS, "%g")), use_table),
    "a.csv.gz": (lambda: gzip.compress(TABLE.to_csv().encode(), mtime=0), use_table),
    "a.xlsx": (lambda: written(TABLE.to_excel), use_table),
    "a.parquet": (lambda: TABLE.to_parquet(compression=None), use_table),
    "a.npy": (lambda: written(lambda file: np.save(file, NUMBERS)), use_table),
    "a.arff": (arff, use_table),
    "a.npz": (lambda: written(lambda f: sparse.save_npz(f, sparse.csr_array(NUMBERS))), use_sparse),
    "coo.npz": (
        lambda: written(lambda f: sparse.save_npz(f, sparse.eye_array(5).tocoo())),
        use_sparse,
    ),
    "cities.tsp": (lambda: cities().encode(), read_tsplib),
    "matrix.tsp": (
        lambda: (
            b"DIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\n"
            b"EDGE_WEIGHT_SECTION\n3 4\n5\n"
        ),
        read_tsplib,
    ),
    "model.json": (lambda: model().encode(), use_model),
    BATCH: (batch, use_batch),
}


@cache
def valid(name):
    return FORMATS[name][0]()


def with_other_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(content) + 1)
        span, word = slice(start, start + rng.choice([1, 1, 4, 40])), rng.choice(WORDS).encode()
        match rng.randrange(8):
            case 0 | 1:
                content[span] = rng.randbytes(len(content[span]))
            case 2:
                content[span] = content[span] * rng.choice([0, 2, 30])
            case 3:
                content[start : start + len(word)] = word
            case 4:
                content[start:start] = word
            case 5:
                del content[start:]
            case _:
                if numbers := list(re.finditer(rb"[\d.]+", bytes(content))):
                    content[slice(*rng.choice(numbers).span())] = word
    return bytes(content)


def with_another_member(content, rng):
    """Change an archive's member under a right checksum, so that its parser meets the change."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        names = old.namelist()
        chosen = rng.choice([name for name in names if "theme" not in name and "Props" not in name])
        for name in names:
            member = old.read(name)
            new.writestr(name, with_other_bytes(member, rng) if name == chosen else member)
    return file.getvalue()


def with_another_value(node, rng):
    if not node or not isinstance(node, dict | list) or rng.random() < 0.15:
        return rng.choice(JSON_VALUES)
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = with_another_value(node[key], rng)
    return node


def mutated(name, seed):
    rng, content = random.Random(seed), valid(name)
    if content.startswith(b"PK") and seed % 3:
        return with_another_member(content, rng)
    if name.endswith(".json") and seed % 4:
        return json.dumps(with_another_value(json.loads(content), rng)).encode()
    return with_other_bytes(content, rng)


def is_ours(error):
    """Whether a `raise` of gpuants made it, and did more than add the file's name to another."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    if not (Path(last.filename).is_relative_to(gpuants.__path__[0]) and "raise" in last.line):
        return False
    only_names_the_file = last.name in ("read_table", "read_later_file", "read_tsplib")
    return not only_names_the_file or is_ours(error.__context__)


def try_seed(name, seed, folder):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(mutated(name, seed))
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            warnings.filterwarnings("ignore", ".*created on Python 2")
            FORMATS[name][1](path)
    except ValueError as error:
        if not is_ours(error):
            raise
        return False
    return True


@pytest.mark.parametrize("name", FORMATS)
def test_a_changed_file_gives_a_result_or_a_clear_error(name, tmp_path):
    outcomes = [try_seed(name, seed, tmp_path) for seed in range(6 if "xlsx" in name else 25)]
    (tmp_path / name).write_bytes(valid(name))
    FORMATS[name][1](tmp_path / name)
    assert name == BATCH or not all(outcomes)  # A damaged batch is set aside, and is no error.


def explore(name, seconds, folder):
    """Print each kind of fault once, with its seed."""
    seen, end = set(), time.process_time() + seconds
    for seed in count():
        started = time.monotonic()
        try:
            try_seed(name, seed, folder)
        except Exception as error:
            cause = error.__context__ or error
            place = traceback.extract_tb(cause.__traceback__)[-1][:2]
            if place not in seen:
                print(name, seed, *place, repr(error)[:200], flush=True)
            seen.add(place)
        if time.monotonic() > started + 5:
            print(name, seed, "is slow", flush=True)
        if time.process_time() > end:
            return seed + 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for each in sys.argv[2:] or FORMATS:
            print(f"{each}: {explore(each, float(sys.argv[1]), Path(scratch)):,} files", flush=True)
