"""Input past a limit is refused under a memory cap, and large input within them is read right."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from gpuants.data.table import read_table
from gpuants.report.segments.labels import write_labels
from gpuants.study.store import Store

UNDER_A_CAP = """
import pathlib, resource, sys, psutil, pyarrow.parquet
from gpuants.data import limits, model, sparse, table, tsplib
limits.ANY_EXPANSION_BYTES = 2**22  # So that the files are quick to make.
table.read_table("small.parquet")  # Arrow reserves address space for its threads.
cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
readers = {".npz": sparse.read_sparse, ".tsp": tsplib.read_tsplib, ".json": model.read_model}
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        print(readers.get(path.suffixes[0], table.read_table)(path).name)
    except ValueError as error:
        print(error)
"""
BILLIONS = 4 * 10**9


def array_claiming(*shape):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(64)


def archive(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(f"{name}.npy", content)


def with_a_far_cell(path, cell):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, 5]):
        book.active.append(row)
    book.active[cell] = "stray"
    book.save(path)


def of_size(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def with_one_long_text(path):
    texts = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    parquet.write_table(pa.table({"a": texts}), path, store_schema=False, write_statistics=False)


def of_empty_cells(path):
    parquet.write_table(pa.table({f"x{n}": pa.nulls(10**6) for n in range(30)}), path)


ZEROS = gzip.compress(b"0,0\n" * 2**19) * 2000  # 4 GB
TSPLIB = f"DIMENSION: {BILLIONS}\nEDGE_WEIGHT_TYPE: "
PAST_A_LIMIT = {
    "zeros.csv.gz": (gzip.compress(b"0,0\n" * 2**19) * 20, "over 200 times"),
    "gigabytes.csv.gz": (ZEROS, "GiB of memory are free"),
    "gigabytes.tsp.gz": (ZEROS, "GiB of memory are free"),
    "line.csv": (lambda path: of_size(path, 2**26), "a line of over 32 MiB"),
    "long.csv": (lambda path: of_size(path, 2**32), "would take 8.00 GiB"),
    "model.json": (lambda path: of_size(path, 2**32), "would take 16.00 GiB"),
    "columns.csv": (b"," * 10**6 + b"\n1\n", "1,000,001 columns, and the limit"),
    "ragged.csv": (b"a," * 50_000 + b"\n" + b"1\n" * 50_000, "50,001 rows of 50,001 columns"),
    "corner.xlsx": (lambda path: with_a_far_cell(path, "XFD1048576"), "a cell far from the table"),
    "far.xlsx": (lambda path: with_a_far_cell(path, "AB100000"), "reaches AB100000"),
    "zeros.xlsx": (lambda path: archive(path, sheet=bytes(2**23)), "over 200 times"),
    "zeros.npz": (lambda path: archive(path, data=bytes(2**23)), "over 200 times"),
    "claim.npz": (lambda path: archive(path, data=array_claiming(BILLIONS)), "header claims"),
    "rows.npz": (
        lambda path: sparse.save_npz(path, sparse.coo_array(([1.0], ([0], [0])), (BILLIONS, 3))),
        "would take 59.60 GiB",
    ),
    "claim.npy": (array_claiming(BILLIONS, 9), "header claims"),
    "cells.parquet": (of_empty_cells, "1,000,000 rows of 30 columns"),
    "text.parquet": (with_one_long_text, "would take 4.66 GiB"),
    "index.arff": (f"@attribute a real\n@data\n{{{BILLIONS} 1}}\n".encode(), "sparse ARFF"),
    "cities.tsp": (f"{TSPLIB}EUC_2D\nNODE_COORD_SECTION\n1 0 0\n".encode(), "lists 1 cities"),
    "matrix.tsp": (
        f"{TSPLIB}EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\nEDGE_WEIGHT_SECTION\n1\n".encode(),
        "EDGE_WEIGHT_SECTION has 1",
    ),
    "number.csv": (b"a,b\n1,2\n1.7e308,3\n2,5\n", "row 3, column 'a': '1.7e308' is beyond"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    pd.DataFrame({"a": [1.5, 2, 7]}).to_parquet(tmp_path / "small.parquet")
    for name, (content, _) in PAST_A_LIMIT.items():
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", UNDER_A_CAP, *PAST_A_LIMIT]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, (name, (_, cause)) in zip(lines, PAST_A_LIMIT.items(), strict=True):
        assert (name in line, cause in line) == (True, True), line


def test_a_batch_that_claims_billions_is_damaged(tmp_path):
    store = Store(tmp_path)
    store.folder.mkdir()
    archive(
        path := store.folder / f"{'0' * 16}.npz", header=array_claiming(BILLIONS, BILLIONS // 10**3)
    )
    store.refresh()
    assert store.damaged == [path]


@pytest.mark.parametrize("decimal", ".,")
def test_a_table_with_very_long_lines(read, decimal):
    X = np.random.default_rng(0).normal(size=(4, 1500)).round(2)
    names = [f"{'long name ' * 10}{number}" for number in range(X.shape[1])]
    rows = [names, *([str(value).replace(".", decimal) for value in row] for row in X)]
    np.testing.assert_array_equal(read("\n".join(map(";".join, rows))).X, X)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_text_in_a_temporary_file_gives_the_same_rows_and_labels(save, monkeypatch, name):
    table = pd.DataFrame({"a": [1.5, None, 3, 4] * 3, "b": ["=x", "é;", "y", "é;"] * 3})
    path, results = save(table if name == "a.csv" else table.to_parquet(), name), []
    for min_bytes in (2**25, 1):
        monkeypatch.setattr("gpuants.data.cells.spill.MIN_BYTES", min_bytes)
        data = read_table(path, missing="drop")
        write_labels(path.with_name("out"), data.source, np.arange(9) % 2, {0: "p", 1: "q"}, {})
        results.append((data.X.tolist(), data.notes, path.with_name("out").read_bytes()))
    assert not data.source.columns[0].buffers()[2].is_mutable  # It lies in the map.
    assert results[0] == results[1]
