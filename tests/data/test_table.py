"""Tables as people save them give the clean table's numbers, or a message that names the cause."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuants

ROUTES = pd.read_csv(Path(gpuants.__file__).parent / "data/sets/routes.csv").iloc[::40]
CLEAN = ROUTES.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
X = ROUTES.select_dtypes("number").to_numpy(float)
RUSSIAN = "откуда,куда,город,город прилёта,пассажиры,расстояние,время,в воздухе,рейсы,места"
CHINESE = "出发,到达,出发城市,到达城市,旅客人数,距离,时间,飞行时间,航班,座位"


def written(thousands, decimal, separator):
    def spell(value):
        marks = str.maketrans({",": thousands, ".": decimal})
        return value if isinstance(value, str) else f"{value:,}".translate(marks)

    return ROUTES.astype(object).map(spell).to_csv(index=False, sep=separator)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": ROUTES.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": written("", ",", ";"),
    "thousands points": written(".", ",", ";"),
    "thousands commas": written(",", ".", ","),
    "thousands spaces": written("\xa0", ",", ";"),
    "all quoted": ROUTES.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "title": "Routes, January 2024\n\n" + CLEAN,
    "padded title": "Routes,,,,,,,,,\nYear:,2024,,,,,,,,\n,,,,,,,,,\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "groups above the names": ",,,,traffic,,time,,,\n" + CLEAN,
    "units row": f"{HEADER}\n,,,,people,km,min,min,,\n{BODY}",
    "no header": BODY,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,,\n", 3) + ",,,,,,,,,\n",
    "totals": CLEAN + "Total,,,," + ",".join(map(str, X.sum(axis=0))) + "\n",
    "totals without a name": CLEAN + ",,,," + ",".join(map(str, X.sum(axis=0))) + "\n",
    "totals of more rows": CLEAN + "Total,,,," + ",".join(map(str, 3 * X.sum(axis=0))) + "\n",
    "statistics": CLEAN
    + "".join(
        f"{name},,,,{','.join(f'{value:.1f}' for value in statistic(X, axis=0))}\n"
        for name, statistic in (("Median", np.median), ("Std dev", np.std), ("Max", np.max))
    ),
    "two files joined": CLEAN.replace("\n", f"\n{HEADER}\n", 9).replace(f"{HEADER}\n", "", 1),
    "footnote": CLEAN + "\nSource: BTS\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas' index": ROUTES.reset_index(drop=True).to_csv(),
    "R's row names": ROUTES.set_axis(range(1, len(X) + 1)).to_csv(index_label=False),
    "units in cells": ROUTES.assign(distance_km=lambda t: t.distance_km.map("{} km".format)).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_clean_numbers(read, form):
    np.testing.assert_array_equal(read(SAVED[form]).X, X)


@pytest.mark.parametrize(("header", "encoding"), [(RUSSIAN, "cp1251"), (CHINESE, "gbk")])
def test_names_survive_a_legacy_encoding(read, header, encoding):
    assert read(f"{header}\n{BODY}".encode(encoding)).features == header.split(",")[4:]


def test_binary_formats_give_the_clean_numbers(read):
    workbook, array = io.BytesIO(), io.BytesIO()
    with pd.ExcelWriter(workbook) as book:
        pd.DataFrame({"About": ["routes"]}).to_excel(book, sheet_name="notes", index=False)
        ROUTES.to_excel(book, sheet_name="2024", index=False, startrow=2, startcol=1)
        ROUTES[:7].to_excel(book, sheet_name="few", index=False)
    np.save(array, np.asfortranarray(X))
    attributes = "".join(f"@attribute '{name}' numeric\n" for name in ROUTES)
    rows = ROUTES.to_csv(index=False, header=False, quotechar="'")
    files = {
        "a.XLSX": workbook.getvalue(),
        "a.parquet": ROUTES.to_parquet(),
        "a.npy": array.getvalue(),
        "a.tsv.gz": gzip.compress(ROUTES.to_csv(index=False, sep="\t").encode()),
        "a.arff": f"% it's routes\n@relation r\n{attributes}@DATA\n% don't\n{rows}",
        "a.txt": "\n".join("  ".join(map(str, row)) for row in X),
    }
    for name, content in files.items():
        np.testing.assert_array_equal(read(content, name).X, X, err_msg=name)
    assert len(read(files["a.XLSX"], "a.xlsx", sheet="few").X) == 7
    with pytest.raises(ValueError, match="the sheets are notes, 2024, few"):
        read(files["a.XLSX"], "a.xlsx", sheet="many")


@pytest.mark.parametrize("seed", range(12))
def test_random_numbers_are_read_exactly_in_any_convention(read, seed):
    generator = np.random.default_rng(seed)
    values = np.round(generator.normal(size=(30, 3)) * 10.0 ** generator.integers(0, 7, 3), 2)
    thousands, decimal = [("", "."), (",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")][
        seed % 6
    ]
    marks = str.maketrans({",": thousands, ".": decimal})
    cells = pd.DataFrame(values, columns=["a, kg", "b, m", "c, s"])
    text = cells.map(lambda v: f"{v:,.2f}".translate(marks)).to_csv(
        index=False, sep=",;\t|"[seed % 4]
    )
    np.testing.assert_array_equal(read(text).X, values)


def test_it_says_what_it_left_out_and_what_to_watch(read):
    count = len(ROUTES)
    extra = {
        "n": range(1, count + 1),
        "day": "2024-01-31",
        "one": 1,
        "office": ["007", "12"] * 21 + ["3"],
    }
    dataset = read(ROUTES.assign(**extra, cluster=np.arange(count) % 3).to_csv(index=False))
    np.testing.assert_array_equal(dataset.X, X)
    notes = "\n".join(dataset.notes)
    for part in ("(text): origin,", "(running IDs): n.", "(dates): day.", "(constant): one."):
        assert part in notes
    assert "air_time_min ~ distance_km" in notes
    assert "long tails): b." in read("a,b\n" + "1,1\n3,2\n" * 10 + "2,90\n").notes[-1]


def test_columns_and_label_are_found_by_name(read):
    dataset = read(CLEAN, columns=["seats", "Distance km"], label="dest")
    np.testing.assert_array_equal(dataset.X, ROUTES[["seats", "distance_km"]])
    np.testing.assert_array_equal(dataset.truth, pd.factorize(ROUTES["dest"])[0])


def test_years_and_positions_can_be_the_header(read):
    assert read("land,2019,2020\nA,1.5,2\nB,3,4\nC,5,7\n").features == ["2019", "2020"]
    assert read("0,1\n1.5,2\n3,4\n5,7\n").X.shape == (3, 2)
    assert read("0,1\n1,2\n3,4\n5,7\n").X.shape == (4, 2)


@pytest.mark.parametrize(
    ("top", "separator", "names"),
    [
        ("400nm,410nm,420nm", ",", "400nm 410nm 420nm"),
        ("5,10,20", ",", "5 10 20"),
        ("# a b c", " ", "a b c"),
        ("# made from u, v, w, x\na,b,c", ",", "a b c"),
        ("# of seats,b,c\nn,km,kg", ",", "#_of_seats b c"),
    ],
)
def test_unusual_headers_are_not_data(read, top, separator, names):
    values = np.random.default_rng(0).normal(size=(12, 3))
    dataset = read(
        f"{top}\n" + pd.DataFrame(values).to_csv(sep=separator, header=False, index=False)
    )
    assert dataset.features == [name.replace("_", " ") for name in names.split()]
    np.testing.assert_array_equal(dataset.X, values)


def test_a_first_row_without_numbers_is_not_the_header(read):
    dataset = read(",city,size\nw,Paris,NA\nx,Rome,2\ny,Oslo,7\nz,Bern,3\n")
    assert (dataset.features, dataset.source.used_rows.tolist()) == (["size"], [1, 2, 3])


def test_a_cover_sheet_is_passed_over(read):
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as book:
        pd.DataFrame({"year": [2023, 2024], "version": [1.1, 1.2]}).to_excel(book, sheet_name="a")
        ROUTES.to_excel(book, sheet_name="b", index=False)
    np.testing.assert_array_equal(read(workbook.getvalue(), "a.xlsx").X, X)


def test_dates_and_codes_stored_as_numbers_are_not_features(read):
    days = np.random.default_rng(0).integers(45_000, 46_000, 20)
    left_out = {
        "Date Egg": days,
        "created_at": days * 86_400,
        "cust_no": days,
        "Order Number": days,
    }
    kept = {"sales to date": days, "passenger number": days % 300, "days since date": days % 90}
    months = [f"{day % 12 + 1:02}.2024" for day in days]
    table = pd.DataFrame(left_out | kept | {"month": months})
    assert read(table.to_csv(index=False)).features == list(kept)


def test_a_likely_code_for_missing_is_flagged(read):
    notes = read("a,b\n" + "1,400\n3,999\n-999,20\n2,700\n" * 3).notes
    assert any("codes for missing: -999 in a." in note for note in notes)


def test_a_cell_of_several_lines_is_not_a_stray_quote(read):
    assert len(read('note,a,b\n"Main St, 12\nOslo",1,2\nx,3,5\ny,4,4\n').X) == 3


def test_a_company_called_total_is_data(read):
    assert len(read("firm,a,b\nShell,5,1\nBP,4,7\nEni,2,2\nTotal,3,4\n").X) == 4
    assert len(read("name,a,b\nAnn,5,1\nBo,4,7\nEd,2,2\nLi,1,3\nMax,3,4\n").X) == 5


def test_subtotals_are_not_data(read):
    rows = "a,1,2\nb,3,4\nSubtotal,4,6\nc,5,9\nd,2,2\nSubtotal,7,11\nGrand total,11,17\n"
    assert read(f"name,x,y\n{rows}").X.tolist() == [[1, 2], [3, 4], [5, 9], [2, 2]]


def test_rows_with_gaps_are_counted_or_filled(read):
    text = "name,a,b\nw,1,10\nx,NA,20\ny,3,-999\nz,8,40\n"
    dropped = read(text, na_values=[-999], missing="drop")
    assert dropped.source.used_rows.tolist() == [0, 3]
    assert "2 of 4 rows have missing values" in dropped.notes[-1]
    filled = read(text, na_values=[-999], missing="impute")
    assert filled.X.tolist() == [[1, 10], [3, 20], [3, 20], [8, 40]]


def test_an_ambiguous_number_needs_the_decimal_mark(read):
    text = "a;b\n1.234;7\n987;2\n12.500;5\n"
    with pytest.raises(ValueError, match=r"row 2, column 'a': '1.234' is ambiguous"):
        read(text)
    assert read(text, decimal="comma").X[:, 0].tolist() == [1234, 987, 12500]
    assert read(text, decimal="point").X[:, 0].tolist() == [1.234, 987, 12.5]


def test_text_columns_can_be_categories(read):
    dataset = read("a,b,c\n" + "x,o,1.5\no,o,2\nx,b,4\n" * 3, categorical=True)
    assert dataset.categories["b"].tolist() == ["o", "o", "b"] * 3
    assert dataset.features == ["c", "a_o", "a_x", "b_b", "b_o"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n\n3,about 4\n5,6\n", {}, "row 4, column 'b': 'about 4' is not a number"),
        ("a,b\n1,2\n3,inf\n5,6\n", {}, "row 3, column 'b': 'inf'"),
        ("a,b\n1,2 km\n3,4 mi\n5,6 km\n", {}, "'4 mi' is not a number in km"),
        ("a;b\n1,5;2\n3.5;4\n5,5;6\n", {}, "row 3, column 'a': '3.5'"),
        ('a,b\n"1,234",2\n"3,500",4\n', {}, "'1,234' is ambiguous"),
        ("a,b\n1,2\n1,234,5\n3,4\n", {}, "row 3 has more fields"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", {}, "row 302 has more fields"),
        ('a,b\n1,2\n"3,4\n5,6\n', {}, "stray quote"),
        ('a,b\n1,2\n3,"x\n5,6\n', {}, "stray quote"),
        ('n,a,b\nv,1,2\n"w,3,4\nx,5,6\n"y,7,8\nz,9,1\n', {}, "row 3 has a stray quote"),
        ("x\n1,5\n2,5\n3,1\n", {}, "one number or several"),
        ("1,x,3\n4,5,6\n7,8,9\n1,2,4\n", {}, "could be the header or data"),
        ("", {}, "the file is empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\nx,y\nz,w\n", {}, r"no numeric column.*\(text\): a, b"),
        ("a,b\n1,2\n3,4\n", {"columns": ["c"]}, "no column 'c'; the columns are a, b"),
        ("a,b\n1,2\n3,4\n", {"missing": "zero"}, "drop or similar or impute"),
        ("a,b\n1,2\n3,4\n", {"sheet": "one"}, "needs a workbook"),
        ("a,b\n1,2\n3,4\n", {"encoding": "latin-99"}, "unknown encoding"),
        *[
            ("a,b\n1,2\n", {"name": f"a.{end}"}, "cannot be read")
            for end in ("xlsx", "parquet", "npy", "gz")
        ],
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(("n_gaps", "n_used"), [(10, 90), (11, 100), (100, 100)])
def test_gaps_cost_at_most_a_tenth_of_the_rows(read, n_gaps, n_used):
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[np.arange(n_gaps), np.arange(n_gaps) % 3] = np.nan
    table = pd.DataFrame(X, columns=list("abc"))
    kept, found = X[len(X) - n_used :], read(table).X
    assert np.isfinite(found).all()
    np.testing.assert_allclose(np.where(np.isnan(kept), np.nan, found), kept)


def test_a_missing_place_is_never_filled(read):
    places = pd.DataFrame(np.random.default_rng(0).uniform(40, 50, (40, 2)), columns=["lat", "lon"])
    places.loc[:9, "lat"] = np.nan
    assert len(read(places.assign(town="Oslo")).X) == 30
