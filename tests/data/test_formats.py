"""The conventions of ARFF, Parquet, Eurostat, accounting systems and distance matrices."""

import decimal
import io
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.spatial.distance import cdist

ARFF = """% A comment.
@RELATION cars
@attribute 'engine size' numeric % in litres
@attribute doors {2, 4}
@attribute\t"it's"\tstring
@attribute price REAL
@data % four columns
"""
ARFF_ROWS = {
    "commas": "1.5,2,a,10\n2,4,b,30\n3,4,c,20\n1,2,d,?\n",
    "tabs and comments": "1.5\t2\ta b\t10 % cheap\n% none\n\n2\t4\tb\t30\n3,\t4,c\t20\n1\t2\td\t?",
    "spaces": "1.5 2 'a b' 10\n2 4 b 30\n3  4 c 20\n1 2 d ?\n",
    "quotes": """1.5, '2', '5%, \\'a\\'', 10\r\n2,4,"{b}",30\r\n3,4,c,20\r\n1,2,d,,\r\n""",
    "weights": "1.5,2,a,10,{5}\n2,4,b,30 {0.5} % half\n3,4,c,20\n1,2,d,?, {2}\n",
}


@pytest.mark.parametrize("form", ARFF_ROWS)
def test_arff_as_its_specification_allows(read, form):
    dataset = read(ARFF + ARFF_ROWS[form], "a.arff", categories=False, missing="drop")
    assert dataset.features == ["engine size", "price"]
    assert dataset.X.tolist() == [[1.5, 10], [2, 30], [3, 20]]
    assert any("row weights" in note for note in dataset.notes) == (form == "weights")


def test_arff_with_any_line_ends(read):
    text = ARFF + ARFF_ROWS["commas"]
    for end in ("\r", "\r\n"):
        assert read(text.replace("\n", end), "a.arff").X.tolist() == read(text, "a.arff").X.tolist()


def test_nominal_attributes_are_categories_unless_they_list_a_measurement(read):
    dataset = read(ARFF + ARFF_ROWS["commas"], "a.arff", categorical=True, missing="drop")
    assert dataset.categories["doors"].tolist() == ["2", "4", "4"]
    assert (
        read(ARFF + ARFF_ROWS["commas"], "a.arff", columns="doors", categories=False).X.sum() == 12
    )
    flows = [str(n * n) for n in range(30)]
    text = f"@attribute flow {{{','.join(flows)}}}\n@data\n" + "\n".join(flows)
    assert read(text, "a.arff").features == ["flow"]


@pytest.mark.parametrize(
    ("rows", "message"), [("1,2,a,3\n1,2,a", "row 9 has 3 values, not 4"), ("{0 1, 3 2}", "sparse")]
)
def test_a_broken_arff_row_is_named(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(ARFF + rows, "a.arff")


def test_parquet_types_are_heeded(read):
    table = pd.DataFrame(
        {
            "spend": [decimal.Decimal(text) for text in ("1.250", "7.500", "3.125", "2.000")],
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "band": pd.interval_range(0, 4),
            "store": pd.Categorical([7, 3, 7, 3]),
            "token": [b"\xff\x00", b"12", b"34", None],
        },
        pd.Index([40.5, 9, 71, 13], name="customer"),
    )
    stored = pa.Table.from_pandas(table)
    keys = pa.array([uuid.UUID(int=2**127 + n).bytes for n in range(4)], pa.binary(16))
    file = io.BytesIO()
    parquet.write_table(stored.append_column("hash", keys), file)
    dataset = read(file.getvalue(), "a.parquet", categories=False)
    assert dataset.X.tolist() == [[1.25], [7.5], [3.125], [2]]
    assert dataset.source.columns[1][0].as_py() == "2024-01"
    assert dataset.source.columns[4].to_pylist() == ["ff00", "12", "34", ""]


def test_eurostat_marks(read):
    rows = "PC,AT\t1.250 \t7 p\nPC,BE\t: \t8 \nPC,CZ\t2.500 bep\t9e\nPC,DE\t3.125 \t: c\n"
    dataset = read(f"unit,geo\\TIME_PERIOD\t2020 \t2021 \n{rows}", "a.tsv", missing="drop")
    assert (dataset.features, dataset.X.tolist()) == (["2020", "2021"], [[1.25, 7], [2.5, 9]])
    with pytest.raises(ValueError, match="'7 d' is not a number"):
        read("a,b\n1,5\n2,6\n3,7 d\n")


def test_a_trailing_minus_is_a_sign(read):
    dataset = read("a;b;c\n1.234,50-;7-;2,5- €\n12,00;8 -;3 €\n0,25-;9;4- €\n")
    assert dataset.X.tolist() == [[-1234.5, -7, -2.5], [12, -8, 3], [-0.25, 9, -4]]
    for cell in ("12.-", "-5-", "5-7"):
        with pytest.raises(ValueError, match="is not a number"):
            read(f"a,b\n1,2\n3,{cell}\n5,6\n")


@pytest.mark.parametrize("corner", ["", "from\\to", False, None])
@pytest.mark.parametrize("count", [4, 110])
def test_a_distance_matrix_is_read_whole(read, corner, count):
    rng = np.random.default_rng(0)
    line = np.append(0, rng.permutation(count - 1) + 1)[:, None]  # Column 1 counts like an ID.
    distances, names = cdist(line, line).astype(int), 1000 + rng.choice(9000, count, replace=False)
    labelled = corner is not None
    text = pd.DataFrame(distances, names, names).to_csv(
        index_label=corner, index=labelled, header=labelled
    )
    np.testing.assert_array_equal(read(text).X, distances)


def test_a_labelled_matrix_can_have_any_diagonal(read):
    dataset = read("stop,70,12,45\n70,999,3,4\n12,3,999,5\n45,4,5,999\n")
    assert dataset.X.tolist() == [[999, 3, 4], [3, 999, 5], [4, 5, 999]]


def test_a_crosstab_labelled_by_numbers(read):
    dataset = read(",310,105,207\n52,1,0,4\n17,3,3,0\n90,2,8,1\n33,0,1,1\n")
    assert (dataset.features, dataset.X.shape) == (["310", "105", "207"], (4, 3))
