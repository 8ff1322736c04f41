"""Rows that summarise others are left out, and rows that are only named like them are not."""

import numpy as np
import pandas as pd
import pytest


def sales(seed=0):
    rng = np.random.default_rng(seed)
    levels = [["North", "South", "East"], ["shop", "web"], ["tea", "jam", "oil"]]
    table = pd.MultiIndex.from_product(levels, names=["area", "channel", "item"]).to_frame(False)
    return table.assign(
        units=rng.integers(1, 90, 18),
        revenue=rng.lognormal(6, 1, 18).round(2),
        profit=rng.normal(0, 99, 18).round(1),
    )


def with_totals(table, keys, name, on_top=False, grand="Grand Total"):
    """A pivot table's rows, with `name(group)` over or under each group of each key."""

    def total(rows, label):
        return rows.select_dtypes("number").sum().round(2).to_frame().T.assign(area=label)

    def nest(rows, keys):
        if not keys:
            return [rows]
        parts = []
        for key, group in rows.groupby(keys[0], sort=False):
            inner, own = nest(group, keys[1:]), [total(group, name(key))]
            parts += own + inner if on_top else inner + own
        return parts

    return pd.concat(nest(table, keys) + ([total(table, grand)] if grand else []))[table.columns]


PIVOTS = {
    "a total": ([], str, False, "Total"),
    "a total in any language": ([], str, False, "Yhteensä"),
    "a total without a name": ([], str, False, " "),
    "subtotals below": (["area"], "{} Total".format, False, "Grand Total"),
    "subtotals alone": (["area"], "Итого {}".format, False, None),
    "subtotals alone, on top": (["area"], "Total {}".format, True, None),
    "Excel's compact form": (["area"], str, True, "Grand Total"),
    "two levels on top": (["area", "channel"], str, True, "Kokku"),
    "two levels below": (["area", "channel"], "{} yht.".format, False, "Yhteensä"),
    "two named levels alone": (["area", "channel"], "{} Total".format, False, None),
}


@pytest.mark.parametrize("form", PIVOTS)
@pytest.mark.parametrize("seed", range(2))
def test_a_pivot_table_gives_its_own_rows(read, form, seed):
    table = sales(seed)
    pivot = with_totals(table, *PIVOTS[form])
    np.testing.assert_array_equal(read(pivot).X, table.select_dtypes("number"))
    assert len(read(pivot, totals="keep").X) == len(pivot)


def test_a_country_above_its_regions_is_a_total(read):
    rng = np.random.default_rng(0)
    people, rates = rng.integers(10**5, 10**7, 16), rng.random((17, 3)).round(2)
    table = pd.DataFrame(rates, columns=list("abc")).assign(people=[people.sum(), *people])
    assert read(table).source.used_rows.tolist() == list(range(1, 17))


def test_totals_of_rounded_values(read):
    exact = np.random.default_rng(0).uniform(10, 99, (12, 3))
    assert (
        len(read(pd.DataFrame([*exact, exact.sum(axis=0)], columns=list("abc")).round(1)).X) == 12
    )


@pytest.mark.parametrize(
    "names", [["Average"], ["Min", "Max"], ["Mittelwert", "SD"], ["Average", "Min", "Max"]]
)
def test_closing_statistics_must_be_true(read, names):
    table = sales()[["item", "units", "revenue"]]
    how = {"Average": "mean", "Mittelwert": "mean", "SD": "std", "Min": "min", "Max": "max"}
    closing = table[["units", "revenue"]].agg([how[name] for name in names]).round(1)
    assert len(read(pd.concat([table, closing.assign(item=names)])).X) == 18
    kept = read(pd.concat([table, (closing * 0.8).assign(item=names)]))
    assert len(kept.X) == 18 + len(names)
    assert "Named like a summary" in kept.notes[0]


def test_a_block_of_statistics_is_checked_under_a_few_rows(read):
    assert len(read("n,a,b\nx,1,8\ny,2,3\nz,6,4\nw,3,5\nMin,1,3\nMax,6,8\nMean,3,5\n").X) == 4


def test_a_summary_starts_where_the_numbers_show_it(read):
    table = sales()[["units", "revenue"]].set_axis([*"abcdefghijklmnopq", "Max"])
    for summary in (table.describe(), table.agg(["sum"]), table.agg(["mean"])):
        np.testing.assert_array_equal(read(pd.concat([table, summary]).to_csv()).X, table)


def test_a_short_table_needs_several_columns_to_add_up(read):
    table = pd.DataFrame([[1, 5, 2, 8], [2, 1, 4, 3], [4, 3, 6, 2], [7, 9, 12, 13]]).add_prefix("q")
    assert (len(read(table).X), len(read(table[["q0", "q1"]]).X)) == (3, 4)


def test_the_grand_total_of_averages(read):
    assert len(read("area,a,b\nN,1.5,2\nS,2.5,7\nE,4,3\nGrand Total,2.1,4.4\n").X) == 3


@pytest.mark.parametrize(
    "answers",
    [
        ["Good", "Average", "Poor"],
        ["Total knee replacement", "Hip", "Spine", "Cataract"],
        ["Total", "Partial"],
        ["Min", "Max", "Mean", "All", "Sum"],
    ],
)
def test_answers_are_never_totals(read, answers):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        count, width, lowest = [15, 40, 300][seed % 3], 1 + seed % 5, [1, 0, -2, 1][seed % 4]
        table = pd.DataFrame(rng.integers(lowest, lowest + 5, (count, width))).add_prefix("q")
        table = table.assign(answer=rng.choice(answers, count), city="Oslo")
        assert len(read(table.sort_values("answer") if seed % 2 else table).X) == count, seed


def test_rows_that_add_up_by_design_are_data(read):
    doses = pd.DataFrame({"dose": 2 ** np.arange(12), "effect": np.linspace(0.1, 0.9, 12) ** 2})
    assert len(read(doses).X) == 12
    assert len(read("dose,day\n" + "10,1\n20,2\n30,3\n" * 8).X) == 24


def test_typed_formats_keep_every_row(read):
    pivot = with_totals(sales(), [], str)
    rows = pivot[["area", "units"]].to_csv(index=False, header=False)
    arff = f"@relation r\n@attribute area string\n@attribute units real\n@data\n{rows}"
    assert len(read(pivot.to_parquet(index=False), "a.parquet").X) == 19
    assert len(read(arff, "a.arff").X) == 19
