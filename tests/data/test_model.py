"""model.json: what it stores, what it refuses, and how it reads a later file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuants.data.later import read_later_file
from gpuants.data.model import Model, read_model, summarise_columns
from gpuants.data.scaling import scale

RELEASED = Path(__file__).parent / "released"
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "income": RNG.lognormal(10.5, 0.8, 200).round(),
        "height": RNG.normal(170, 9, 200).round(1),
        "change": RNG.normal(0, 5, 200).round(2),
    }
)


@pytest.fixture
def fit(read, save):
    """Save and reopen a model whose points are the file's first rows."""

    def fit(content, kind="standard", **options):
        dataset = scale(read(content, **options), kind)
        source, points = dataset.source, dataset.X[:3]
        model = Model(
            "any",
            dataset.features,
            dataset.scaling,
            source.fill_values,
            order=2,
            by_angle=False,
            points=points,
            clusters=np.arange(len(points)),
            options=source.options,
            columns=summarise_columns(source),
            categories=source.categories,
            date_orders=source.date_orders,
        )
        return read_model(save(model.to_json(), "model.json"))

    return fit


@pytest.fixture
def later(save):
    return lambda model, content, **options: read_later_file(
        model, {"path": save(content), **options}
    )


@pytest.mark.parametrize("name", ["means", "path"])
def test_a_model_of_version_1_gives_its_labels(later, name):
    model = read_model(RELEASED / f"model_{name}.json")
    fitted = pd.read_csv(RELEASED / f"labels_{name}.csv")
    dataset = later(model, fitted)
    np.testing.assert_array_equal(model.assign(dataset.X), fitted["cluster"])
    assert "check" not in str(dataset.notes)
    column = model.features[2]
    shrunk = later(model, fitted.assign(**{column: fitted[column] / 1000}))
    assert shrunk.notes[-1].endswith(f"check the units: {column}.")


def test_a_model_of_version_2_opens_whole(later):
    model = read_model(RELEASED / "model_segments.json")
    fitted = pd.read_csv(RELEASED / "labels_segments.csv")
    np.testing.assert_array_equal(model.assign(later(model, fitted).X), fitted["cluster"])
    stored = json.loads((RELEASED / "model_segments.json").read_bytes())
    assert json.loads(model.to_json()) == stored | {"version": 3}


def test_the_logarithms_of_long_tails_carry_over(fit, later):
    model = fit(PEOPLE.assign(income=PEOPLE["income"] ** 2), "auto")
    assert (model.scaling.log_unit > 0).tolist() == [True, False, False]
    first_rows = later(model, PEOPLE.assign(income=PEOPLE["income"] ** 2)[:3])
    np.testing.assert_allclose(model.nearest(first_rows.X).distances, 0, atol=1e-12)


def test_codes_for_missing_carry_over(fit, later):
    model = fit("a,b\n1,2\n-999,3\n4,5\n6,1\n", na_values=[-999, "refused"], missing="drop")
    text = "b,a\n2,1\n3,-999.0\n5,refused\n-1,2\n7,8\n"
    assert later(model, text).X.tolist() == [[1, 2], [2, -1], [8, 7]]
    assert later(model, text, na_values=-1).X.tolist() == [[1, 2], [8, 7]]


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
def test_the_decimal_mark_carries_over(fit, later, options):
    model = fit("a;b\n1.234;2,5\n987;3\n12.500;7,25\n", **options)
    assert later(model, "a;b\n2.500;4\n").X.tolist() == [[2500, 4]]
    assert later(model, "a,b\n2.500,4\n").X.tolist() == [[2500, 4]]
    assert later(model, "a,b\n2.500,4\n", decimal="point").X.tolist() == [[2.5, 4]]


def test_a_later_file_can_prove_another_mark(fit, later):
    model = fit("a;b\n1,5;2,5\n9;3\n12;7,25\n")
    assert later(model, "a,b\n2.5,4.25\n").X.tolist() == [[2.5, 4.25]]
    with pytest.raises(ValueError, match="ambiguous"):
        later(model, "a;b\n2.500;4.25\n")


def test_layout_options_carry_over_and_are_named(fit, later):
    text = "10,20\n1,2\n3,7\n5,4\n"
    model = fit(text, header=1, separator="comma")
    assert later(model, text).X.tolist() == [[1, 2], [3, 7], [5, 4]]
    with pytest.raises(ValueError, match=r"data\.separator=comma.*no column '10'"):
        later(model, text.replace(",", ";"))
    assert len(later(model, text.replace(",", ";"), separator="semicolon").X) == 3


@pytest.mark.parametrize("kind", ["standard", "minmax", "log", "none"])
def test_only_a_column_that_changed_is_named(fit, later, kind):
    model = fit(PEOPLE, kind)
    for rows in (PEOPLE, PEOPLE[:30], PEOPLE[:1], PEOPLE.nlargest(60, "income")):
        assert "check" not in str(later(model, rows).notes)
    changes = [
        ("income", 1e-3),
        ("income", 1e3),
        ("height", 1 / 2.54),
        ("change", 0.01),
        ("change", 0),
    ]
    for name, factor in changes:
        notes = later(model, PEOPLE.assign(**{name: PEOPLE[name] * factor})).notes
        assert notes[-1].endswith(f"check the units: {name}.")
    assert "units: income." in later(model, PEOPLE[:1].assign(income=52)).notes[-1]


def test_another_unit_is_named(fit, later):
    model = fit("trip,b\n5 km,1\n7 km,2\n9 km,4\n")
    assert "units: trip." in later(model, "trip,b\n6 mi,2\n7 mi,1\n").notes[-1]


def test_a_blank_column_is_named(fit, later):
    blank = PEOPLE.assign(income=np.nan)
    assert later(fit(PEOPLE, missing="impute"), blank).notes[-1].endswith("the file: income.")
    with pytest.raises(ValueError, match="'income' has no values"):
        later(fit(PEOPLE), blank)


def test_categories_are_matched_by_name_and_a_new_one_is_average(fit, later):
    text = "size,plan,paid\n" + "1,basic,no\n" * 10 + "5,plus,yes\n" * 6 + "9,pro,yes\n" * 4
    model = fit(text, columns=["size", "plan", "paid"])
    dataset = later(model, "paid,plan,size\nTRUE, PRO ,1\n0,gold,2\n")
    assert dataset.X.tolist() == [[1, 0, 0, 1, 1], [2, 0.5, 0.3, 0.2, 0]]
    assert "The model has not seen 'gold' in plan (row 3)." in dataset.notes[-1]


def test_the_order_of_a_date_carries_over(fit, later):
    model = fit("day,n\n01/31/2024,1\n02/01/2024,5\n03/05/2024,2\n", columns=["day", "n"])
    for cell in ("02/01/1970", "1970-02-01"):
        assert later(model, f"day,n\n{cell},2\n").X.tolist() == [[31, 2]]
    with pytest.raises(ValueError, match="held dates at the fit"):
        later(model, "day,n\n45000,2\n")


@pytest.mark.parametrize(
    "change",
    [
        *[{"version": value} for value in (0, "2", 1.5, None)],
        *[{"order": value} for value in ("nan", "0.5", "-2", "far", None)],
        *[{"clusters": value} for value in ([0, 1], [0, 1, -1], [0, 1, 1.5], [0, 1, 10**30], 3)],
        *[{"features": value} for value in ("abc", ["a", "a", "b"], ["a", "b", None], [])],
        *[{"options": value} for value in ({"path": "x"}, {"header": "1"}, 5)],
        *[{"columns": value} for value in ([{}], None, "abc")],
        *[{"names": value} for value in ({"7": "a"}, {"0": 1}, {"x": "a"}, 3)],
        *[{"sizes": value} for value in ([1], [1, 1, 0], "abc")],
        {"categories": [{"name": "a", "levels": ["x", "y"], "shares": [0.5, 0.5]}]},
        {"date_orders": {"income": "ymd"}},
        {"rules": [{"cluster": 9, "text": "", "precision": 1, "recall": 1}]},
        {"profiles": {"a": [1]}},
        {"points": [], "clusters": []},
        {"points": [[0, 0, None]] * 3},
        {"by_angle": "false"},
        {"fill_values": [1]},
        {"scaling": None},
        {"scaling": {"kind": "log", "offset": [0] * 3, "divisor": [1] * 3, "log_unit": [-1] * 3}},
    ],
    ids=str,
)
def test_a_malformed_model_is_refused(fit, save, tmp_path, change):
    fit(PEOPLE[:9])
    stored = json.loads((tmp_path / "model.json").read_text())
    with pytest.raises(ValueError, match=r"model\.json is not a gpuants model, or is damaged"):
        read_model(save(json.dumps(stored | change), "model.json"))
