import re
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from gpuants.data.large import outline, pieces, sample
from gpuants.data.reader import ReadOptions
from gpuants.data.table import read_table
from gpuants.study.large.passes import LargeTable, Reader
from gpuants.study.large.workers import Workers

A, B = np.random.default_rng(0).integers(10, 900, (2, 240))
ROWS = [f"{'xyz'[row % 3]},{a},{b}.5" for row, (a, b) in enumerate(zip(A, B, strict=True))]


def total(name, rows=slice(None)):
    return f"{name},{A[rows].sum()},{(B[rows] + 0.5).sum()}"


def with_subtotals(height):
    groups = [slice(first, first + height) for first in range(0, len(ROWS), height)]
    return [line for rows in groups for line in (*ROWS[rows], total("Subtotal", rows))]


def between(line):
    return [each for row in ROWS for each in (row, row, line)][:-1]


FILES = {
    "rows of one cell": between("y,,"),
    "rows named like statistics": [
        f"{['x', 'Min', 'Max', 'Count'][row % 4]}{' ' * (row // 4 % 20)}{line[1:]}"
        for row, line in enumerate([*ROWS, ROWS[0]])
    ],
    "a company named Total": [*between("Total,5,7.5")],
    "a column with a long gap": [
        *ROWS,
        *(line.rpartition(",")[0] + "," for line in ROWS[:90]),
        ",,3",
    ],
    "units and footnotes": [
        ",kg,cm",
        *ROWS,
        *(f"Note {number} on sources,," for number in range(9)),
    ],
    "a closing total": [*ROWS, total("Total")],
    "an opening total": [total("Total"), *ROWS],
    "a total without a name": [*ROWS, total("")],
    "short groups": [*with_subtotals(12), total("Total")],
    "long groups": with_subtotals(80),
}


def read_both_ways(folder, lines, **options):
    path = folder / "table.csv"
    path.write_text("\n".join(["kind,a,b", *lines, ""]))
    read = partial(read_table, missing="impute", **options)
    reader = Reader(path, ReadOptions(), read, seed=0)
    return read(path), LargeTable(reader, Workers(), folder, lambda name: nullcontext(float))


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(pieces, "PART_BYTES", 700)


@pytest.mark.parametrize("size", [650, 711])
@pytest.mark.parametrize("name", FILES)
def test_the_rows_and_features_are_those_of_the_whole_file(tmp_path, monkeypatch, name, size):
    monkeypatch.setattr(pieces, "PART_BYTES", size)
    whole, table = read_both_ways(tmp_path, FILES[name], columns=["kind", "a", "b"])
    assert len(table.stored) > 2
    numbers = np.concatenate([part.load("numbers") for part in table.used])
    np.testing.assert_array_equal(numbers, whole.source.numbers_of())
    X = np.vstack([table.recipe.features(part.load("values")) for part in table.used])
    assert table.sample.features == whole.features
    np.testing.assert_array_equal(X, whole.X)


def test_words_at_the_start_of_a_part_are_no_units(tmp_path):
    _, table = read_both_ways(tmp_path, ROWS)
    piece, lines = table.file.pieces[1], ROWS.copy()
    lines[piece.first_row - 2] = re.sub(r"\d", "n", lines[piece.first_row - 2])
    piece.path.write_text("\n".join(["kind,a,b", *lines, ""]))
    with pytest.raises(
        ValueError, match=f"row {piece.first_row}, column 'a': 'n+' is not a number"
    ):
        table.recipe.read(next(piece.parts()))


def test_a_value_that_the_sample_misses_makes_the_same_features(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 120)
    monkeypatch.setattr(pieces, "PART_BYTES", 9000)
    lines = [f"{'xxxyyz'[row % 6]},{1000 * (row % 6) + A[row % 240]},0.5" for row in range(3000)]
    lines[1234], lines[2345] = "rare,5,0.5", "x,5,8.5"
    whole, table = read_both_ways(tmp_path, lines)
    assert len(table.sample.X) < 300
    assert table.sample.features == whole.features
    assert {"b", "kind=rare"} < {*whole.features}


@pytest.mark.parametrize(
    ("lines", "row"),
    [([*ROWS, f"Average,{A.mean():.1f},{B.mean() + 0.5:.1f}"], 242), (with_subtotals(12), 14)],
)
def test_totals_that_cannot_be_checked_are_refused(tmp_path, monkeypatch, lines, row):
    monkeypatch.setattr(outline, "MAX_NAMED_ROWS", 8)
    with pytest.raises(ValueError, match=f"row {row} seems to be a total"):
        read_both_ways(tmp_path, lines)
