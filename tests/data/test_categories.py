"""Categories, flags and dates as features, and DataFrames as tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from gpuants.data.links import binned, independent
from gpuants.data.scaling import scale
from gpuants.data.table import read_table

RNG = np.random.default_rng(0)
GROUP = RNG.integers(3, size=600)
TABLE = pd.DataFrame(
    {
        "customer": [f"C{n}" for n in range(600)],
        "store_id": np.array(["a", "b", "c"])[GROUP],
        "spend": RNG.normal(20 + 10 * GROUP).round(2),
        "plan": np.array(["basic", "plus", "NA"])[GROUP],
        "partner": GROUP == 1,
        "late": (RNG.random(600) < 0.1 * (GROUP == 2)).astype(int),
        "gender": RNG.choice(["F", "M"], 600),
        "noise": (RNG.random(600) < 0.02).astype(int),
        "remark": [f"called about bill {n}" for n in RNG.integers(200, size=600)],
        "joined": pd.to_datetime(RNG.integers(19_000, 19_500, 600), unit="D"),
    }
)


def test_categories_and_flags_are_features_unless_they_are_independent(read):
    dataset = read(TABLE)
    assert sorted(dataset.features) == sorted(
        ["spend", "late", "plan=basic", "plan=plus", "plan=NA", "partner=True"]
    )
    np.testing.assert_array_equal(dataset.X[:, dataset.features.index("plan=NA")], GROUP == 2)
    assert "only described): gender, noise." in str(dataset.notes)
    unused = [each.name for each in dataset.source.described if each.role == "unused"]
    assert unused == ["gender", "noise", "joined"]


def test_the_options_change_the_choice(read):
    assert read(TABLE, categories=False).features == ["spend", "late", "noise"]
    assert read(TABLE, exclude=["Plan", "late"]).features == ["spend", "partner=True"]
    assert len(read(TABLE, columns=["spend", "gender"]).features) == 2
    coded = read(TABLE[["spend"]].assign(region=GROUP + 7), categories=["region"])
    assert sorted(coded.features) == ["region=7", "region=8", "region=9", "spend"]
    with pytest.raises(ValueError, match="'remark' has over 100 different values"):
        read(TABLE, columns=["remark"])
    with pytest.raises(ValueError, match="no column 'age'"):
        read(TABLE, exclude="age")


@pytest.mark.parametrize("kind", ["standard", "log"])
@pytest.mark.parametrize("column", ["plan", "partner", "noise"])
def test_any_two_answers_lie_equally_far_apart(read, column, kind):
    X = scale(read(TABLE, columns=column), kind).X
    np.testing.assert_allclose(pdist(np.unique(X, axis=0)), 2)


def test_spellings_of_one_answer_are_one_level_and_a_gap_keeps_its_row(read):
    dataset = read("a,n\n" + "Red,1\n red ,2\nRed,1\nblue,3\n,4\n?,5\n" * 2, columns=["a", "n"])
    assert dataset.features == ["n", "a=Red", "a=(blank)", "a=blue"]
    assert dataset.X[:, 1:].sum(axis=0).tolist() == [6, 4, 2]


@pytest.mark.parametrize("n_rows", [60, 3000])
def test_independent_columns_are_found_and_linked_ones_kept(n_rows):
    false_links = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=n_rows)
        columns = [binned(x), binned(rng.poisson(0.3, n_rows).astype(float))]
        columns.append((x + rng.normal(0, 0.3, n_rows) > 0).astype(int))
        columns += [rng.integers(6, size=n_rows), (rng.random(n_rows) < 0.02).astype(int)]
        found = independent(columns, [2, 3, 4])
        assert 2 not in found
        false_links += 2 - len(found)
    assert false_links <= 2


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y", "%m/%d/%y %I:%M %p", "%Y%m%d", "%b %d, %Y"],
)
def test_a_named_date_becomes_days(read, form):
    dataset = read(TABLE.assign(joined=TABLE.joined.dt.strftime(form)), columns=["joined", "spend"])
    np.testing.assert_array_equal(dataset.X[:, 0], (TABLE.joined - pd.Timestamp(0)).dt.days)


def test_a_doubtful_date_is_refused_by_name(read):
    text = "day,n\n02/01/1970,1\n03/01/1970,2\n"
    with pytest.raises(ValueError, match=r"row 2, column 'day'.*data\.date_order"):
        read(text, columns="day")
    assert read(text, columns="day", date_order="dmy").X.ravel().tolist() == [1, 2]
    assert read(text, columns="day", date_order="mdy").X.ravel().tolist() == [31, 59]
    with pytest.raises(ValueError, match="'soon' is not a date"):
        read(text + "13/01/1970,3\nsoon,4\n", columns="day")


@pytest.mark.parametrize("options", [{}, {"columns": ["joined", "plan", "mixed", "count"]}])
def test_a_dataframe_is_read_as_its_csv(read, options):
    frame = TABLE.assign(
        plan=TABLE.plan.astype("category"),
        mixed=np.array([1, "two", None], object)[GROUP],
        count=pd.array(np.where(TABLE.noise, None, GROUP * 7), "Int64"),
        token=[b"\xff%d" % n for n in range(600)],
        small=(TABLE.spend / 7).astype(np.float32),
        price=TABLE.spend.map("${:,.2f}".format),
    ).set_index("customer")
    total = frame[["spend", "late", "noise"]].sum().to_frame("Total").T
    frame = pd.concat([frame, total])
    ours, theirs = read_table(frame, **options), read(frame.to_csv(), **options)
    assert ours.features == theirs.features
    np.testing.assert_array_equal(ours.X, theirs.X)


def test_a_method_of_categories_can_have_them_as_typed(read):
    text = "a,class\n" + "Red,x\nred,y\nRed,x\n,y\n" * 3
    assert read(text, categorical=True).categories.to_dict("list") == {
        "a": ["Red", "Red", "Red", "(blank)"] * 3
    }
    typed = read(text, categorical=True, categories=False).categories
    assert typed[:4].to_dict("list") == {"a": ["Red", "red", "Red", ""], "class": list("xyxy")}


def test_one_attribute_in_two_columns_is_still_independent(read):
    titles = np.where(TABLE.gender == "M", "Mr", np.where(TABLE.index % 2, "Mrs", "Ms"))
    table = TABLE[["spend", "gender"]].assign(title=titles)
    assert read(table).features == ["spend"]


def test_a_full_stop_and_wide_letters_make_no_other_answer(read):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "free")
    data = read("plan\n" + f"free\nfree\nFree.\n{wide}\npaid\n" * 3)
    assert data.source.categories[0].levels == ["free", "paid"]
