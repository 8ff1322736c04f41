import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpuants.data.large import pieces
from gpuants.data.large.recipe import Recipe
from gpuants.data.reader import ReadOptions
from gpuants.data.table import read_table

ROWS = range(1, 121)
FILES = {
    "plain": "a,b\n" + "".join(f"{row * 1.5},{row % 7}\n" for row in ROWS),
    "no last break": "a,b\r\n" + "\r\n".join(f"{row * 1.5},{row % 7}" for row in ROWS),
    "no header": "".join(f"{row * 1.5} {row % 7}\n" for row in ROWS),
    "empty lines": "a,b\n\n" + "".join(f"{row * 1.5},{row % 7}\n\n" for row in ROWS) + "\n" * 900,
    "breaks in cells": '\ufeff"a","b\nc","d"\n'
    + "".join(f'{row * 1.5},{row % 7},"x\n""{row}"",\ny"\n' for row in ROWS),
    "inches": "a,b,c\n" + "".join(f'{row * 1.5},{row % 7},{row}" of pipe\n' for row in ROWS),
    "inches and breaks": "a,b,c,d\n"
    + "".join(f'{row * 1.5},{row % 7},{row}" of pipe,"x\n{row}\ny"\n' for row in ROWS),
    "quotes in prose": "a;b;c\n" + "".join(f'{row * 1.5};{row % 7};{row},"\n' for row in ROWS),
    "spaces and breaks": "a b c\n"
    + "".join(f'{row * 1.5} {row % 7} "x\n{row}" \n' for row in ROWS),
    "carriage returns": "a,b\r" + "".join(f"{row * 1.5},{row % 7}\r" for row in ROWS),
    "joined": ("a;b\n" + "".join(f"{row},5 €;{row % 7 + 1}.000,1\n" for row in ROWS[:70])) * 2,
    "gaps": "a,b,c\n" + "".join(f"{row * 1.5},{row % 7 if row < 80 else 'NA'},x\n" for row in ROWS),
}


def read_in_parts(path, sample, options):
    file, recipe = pieces.cut_file(path, options, path.parent), Recipe.of(sample, options)
    parts = [part for piece in file.pieces for part in piece.parts()]
    assert len(parts) > 1
    rows = list(map(recipe.read, parts))
    numbers = [part.row_numbers[own.places] for part, own in zip(parts, rows, strict=True)]
    return np.vstack([recipe.features(own.values) for own in rows]), np.concatenate(numbers)


@pytest.mark.parametrize("size", [211, 350])
@pytest.mark.parametrize("name", FILES)
def test_parts_read_as_the_whole_file_does(tmp_path, monkeypatch, name, size):
    monkeypatch.setattr(pieces, "PART_BYTES", size)
    path = tmp_path / "table.csv"
    path.write_bytes(FILES[name].encode())
    whole = read_table(path)
    X, numbers = read_in_parts(path, whole, ReadOptions())
    np.testing.assert_array_equal(X, whole.X)
    np.testing.assert_array_equal(numbers, whole.source.row_numbers[whole.source.used_rows])


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_rows_of_empty_cells_stay_at_the_edge_of_a_part(tmp_path, monkeypatch, header):
    monkeypatch.setattr(pieces, "PART_BYTES", 211)
    path, rows = tmp_path / "table.csv", [f"{row * 1.5},{row % 7}\n,\n,\n" for row in ROWS]
    path.write_text(header + "".join([*rows[:60], ",\n" * 300, *rows[60:]]))
    file = pieces.cut_file(path, ReadOptions(), tmp_path)
    whole = pieces.Part.joined([part for piece in file.pieces for part in piece.parts()])
    expected = read_table(path).source
    np.testing.assert_array_equal(whole.row_numbers, expected.row_numbers)
    assert whole.cells.column(0).to_pylist() == expected.columns[0].to_pylist()


def test_typed_columns_read_as_the_whole_file_does(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PART_CELLS", 100)
    path, rows = tmp_path / "table.parquet", np.array(ROWS)
    columns = {
        "count": pd.array([None, -999, *rows[2:] % 9], "Int64"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows, "D"),
        "price": [f"{row},25" for row in rows],
        "is_new": rows > 70,
    }
    pd.DataFrame(columns).to_parquet(path, row_group_size=50)
    whole = read_table(path, list(columns), na_values=[-999], missing="impute")
    np.testing.assert_array_equal(
        read_in_parts(path, whole, ReadOptions(na_values=[-999]))[0], whole.X
    )


def test_a_large_row_group_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PART_CELLS", 20_000)
    X, path = np.random.default_rng(0).random((1_000_000, 2)), tmp_path / "table.parquet"
    pd.DataFrame(X, columns=["a", "b"]).to_parquet(path, use_dictionary=False)
    [piece], before = (
        pieces.cut_file(path, ReadOptions(), tmp_path).pieces,
        pa.total_allocated_bytes(),
    )
    assert max(pa.total_allocated_bytes() for _ in piece.parts()) - before < X.nbytes / 4


def test_the_files_of_a_folder_may_differ_in_their_columns(tmp_path):
    (tmp_path / "year=2024").mkdir()
    (tmp_path / "year=2025").mkdir()
    early = pd.DataFrame({"a": [1, 2], "b": pd.Categorical(["x", "y"])})
    early.to_parquet(tmp_path / "year=2024" / "0.parquet")
    pd.DataFrame({"c": ["z"], "a": [0.5]}).to_parquet(tmp_path / "year=2025" / "0.parquet")
    file = pieces.cut_file(tmp_path, ReadOptions(), tmp_path)
    whole = pieces.Part.joined([part for piece in file.pieces for part in piece.parts()])
    assert whole.cells.to_pydict() == {
        "a": [1, 2, 0.5],
        "b": ["x", "y", None],
        "year": [2024, 2024, 2025],
        "c": [None, None, "z"],
    }


def test_a_later_unit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PART_BYTES", 200)
    path, start = tmp_path / "table.csv", "a,b\n" + "".join(f"{n}.5 km,{n % 7}\n" for n in ROWS)
    path.write_text(start)
    sample = read_table(path)
    path.write_text(start + "".join(f"{n}.5 mi,{n % 7}\n" for n in ROWS))
    with pytest.raises(ValueError, match="is not a number like the others"):
        read_in_parts(path, sample, ReadOptions())


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float32()), pa.list_(pa.float16(), 3)]
)
def test_lists_of_numbers_are_features_whole_and_in_parts(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(pieces, "PART_CELLS", 100)
    X, path = np.random.default_rng(0).integers(-99, 99, (120, 3)) / 8, tmp_path / "table.parquet"
    rows = X.tolist() if pa.types.is_fixed_size_list(kind) else [*X.tolist(), None]
    ragged = [[1.5] * (row % 3) for row in range(len(rows))]
    parquet.write_table(pa.table({"ragged": ragged, "emb": pa.array(rows).cast(kind)}), path, 50)
    whole = read_table(path)
    assert whole.features == ["emb_1", "emb_2", "emb_3"]
    np.testing.assert_array_equal(whole.X, X)
    np.testing.assert_array_equal(read_in_parts(path, whole, ReadOptions())[0], X)
