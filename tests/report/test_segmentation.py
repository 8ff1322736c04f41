"""`segment`: its labels, profiles, names and rules, and what it does with a later table."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import gpuants
from gpuants import AntKMedoids, Segmentation


def customers(n_rows, seed, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n_rows, p=shares)
    plans = np.array(["basic", "<b>plus", "pro"])
    return group, pd.DataFrame(
        {
            "spend": rng.normal(np.array([2000, 5000, 5000])[group], 300).round(2),
            "born": rng.normal(np.array([1990, 1990, 1960])[group], 4).round(),
            "plan": plans[np.where(rng.random(n_rows) < 0.9, group, rng.integers(3, size=n_rows))],
            "gender": rng.choice(["F", "M"], n_rows),
            "complained": (rng.random(n_rows) < 0.02).astype(int),
            "churn": np.where(rng.random(n_rows) < 0.05 + 0.2 * group, "Yes", "No"),
        },
        pd.Index([f"c{n}" for n in rng.permutation(n_rows)], name="customer"),
    )


GROUP, TABLE = customers(600, 0)
TABLE.iloc[5, 0] = np.nan


@pytest.fixture(scope="module")
def found():
    return gpuants.segment(TABLE, 3, label="churn", device="cpu")


@pytest.fixture(scope="module")
def folder(found, tmp_path_factory):
    return found.save(tmp_path_factory.mktemp("fit"))


def test_labels_are_on_the_index_and_noise_columns_split_nothing(found):
    assert found.labels.index.equals(TABLE.index)
    assert found.labels.isna().to_numpy().nonzero()[0].tolist() == [5]
    assert adjusted_rand_score(np.delete(GROUP, 5), found.labels.dropna()) > 0.9


def test_a_dataframe_and_its_csv_give_the_same_segments(found, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv")
    other = gpuants.segment(tmp_path / "table.csv", 3, label="churn", device="cpu")
    assert other.labels.set_axis(TABLE.index).equals(found.labels)
    pd.testing.assert_frame_equal(other.profiles, found.profiles)
    pd.testing.assert_frame_equal(other.rules, found.rules)


def test_profiles_cover_every_column_and_agree_with_pandas(found):
    numbers = pd.get_dummies(TABLE.assign(churn=TABLE.churn == "Yes"), prefix_sep="=")
    expected = numbers.groupby(found.labels).mean()
    np.testing.assert_allclose(found.profiles[list(expected)], expected)
    assert found.profiles["rows"].tolist() == found.labels.value_counts().sort_index().tolist()


def meeting(rule, table):
    """Follow a rule's words, as its reader would."""
    picked = pd.Series(True, table.index)
    for name, words in (part.split(" ", 1) for part in rule.split(" and ")):
        for phrase in words.split(" but "):
            pattern = "(over|after|at most|up to|is other than|is) (.*)"
            verb, value = re.fullmatch(pattern, phrase).groups()
            if verb.startswith("is"):
                picked &= table[name].isin(value.split(" or ")) == (verb == "is")
            else:
                picked &= (table[name] > float(value.replace(",", ""))) == (
                    verb in ("over", "after")
                )
    return picked


@pytest.mark.parametrize("n_clusters", [3, 7])
def test_a_rule_is_right_for_the_share_that_it_states(n_clusters):
    table = TABLE.dropna()
    found = gpuants.segment(table, n_clusters, exclude="churn", device="cpu")
    for cluster, (_, rule, precision, recall) in found.rules.iterrows():
        picked, own = meeting(rule, table), found.labels == cluster
        assert (precision, recall) == pytest.approx((own[picked].mean(), picked[own].mean()))
        assert len(re.findall(" and | but ", rule)) < 3
        assert min(precision, recall) > (0.95 if n_clusters == 3 else 0.6)
    assert len(set(found.names.values())) == n_clusters


def test_the_page_is_for_a_reader(found, folder):
    page = (folder / "report.html").read_text("utf-8")
    assert "<b>" not in page and "&lt;b&gt;plus" in page
    assert not re.search(r"1,9[5-9]\d[ <]", page.split(">born<")[1].split("</tr>")[0])
    for rate in found.profiles["churn"]:
        assert f">{rate:.0%}<" in page
    assert any(name.startswith("Early born") for name in found.names.values())
    framed = html.unescape(re.search('srcdoc="([^"]*)"', found._repr_html_())[1])
    assert "<h2>Rules</h2>" in framed and "3 of the 7 columns and 599 of the 600 rows" in framed


def test_a_saved_model_keeps_its_names_rules_and_labels(found, folder, tmp_path):
    loaded = Segmentation.load(folder)
    pd.testing.assert_frame_equal(loaded.profiles, found.profiles)
    pd.testing.assert_frame_equal(loaded.rules, found.rules)
    assert loaded.assign(TABLE).labels.equals(found.labels)
    loaded.rename({0: "First", found.names[1]: "=Second"}).save(tmp_path)
    again = Segmentation.load(tmp_path).rename({2: "Third"})
    (tmp_path / "labels.csv").write_text("mine")
    again.save(tmp_path)
    assert (tmp_path / "labels.csv").read_text() == "mine"
    names = json.loads((tmp_path / "model.json").read_text("utf-8"))["names"]
    assert names == {"0": "First", "1": "=Second", "2": "Third"}
    for wrong, message in [({9: "x"}, "no cluster 9"), (["x"], "3 clusters"), ({0: " "}, "empty")]:
        with pytest.raises(ValueError, match=message):
            loaded.rename(wrong)


def test_its_own_results_are_no_features(found, folder):
    again = gpuants.segment(folder / "labels.csv", 3, label="churn", device="cpu")
    assert again.labels.set_axis(TABLE.index).equals(found.labels)


def test_only_a_table_that_changed_has_drifted(found):
    for n_rows, seed in [(1, 1), (25, 2), (60, 3), (5000, 4)]:
        assert not found.assign(customers(n_rows, seed)[1]).drift["drifted"].any()
    later = customers(400, 5)[1]
    drift = found.assign(later.assign(spend=later.spend * 1.15)).drift
    assert drift.index[drift["drifted"]].tolist() == ["spend"]


def test_an_assignment_has_shares_distances_and_a_report(found, tmp_path):
    later = customers(300, 6, shares=(0.1, 0.2, 0.7))[1]
    later.iloc[:3, 2] = "gold"
    with pytest.warns(UserWarning, match="has not seen 'gold' in plan"):
        assignment = found.assign(later)
    rows = assignment.rows
    assert rows.index.equals(later.index) and rows["cluster"].notna().all()
    assert (rows["distance"] <= rows["runner_up_distance"]).all()
    assert (rows["cluster"] != rows["runner_up"]).all()
    np.testing.assert_allclose(assignment.shares["fit_share"], found.profiles["share"])
    assert assignment.shares["share"].max() == pytest.approx(0.7, abs=0.06)
    saved = pd.read_csv(assignment.save(tmp_path) / "labels.csv")
    np.testing.assert_allclose(saved["cluster_distance"], rows["distance"], atol=1e-3)
    assert saved["cluster_name"].tolist() == rows["name"].tolist()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Drifted since the fit" in page and "gold" in page and "<b>" not in page


def test_another_method_is_copied_and_used():
    method = AntKMedoids(3, metric="manhattan", random_state=0, device="cpu")
    found = gpuants.segment(TABLE, method=method, missing="impute")
    assert len(found.estimator.medoid_indices_) == 3 and not hasattr(method, "labels_")
    assert found.assign(TABLE).labels.equals(found.labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": [[1, 2]]}, "pandas DataFrame or a path, got list"),
        ({"table": TABLE.to_numpy()}, "got numpy.ndarray"),
        ({"table": TABLE[:0]}, "no rows"),
        ({"table": TABLE, "exclud": "plan"}, "did you mean exclude"),
        ({"table": TABLE, "method": "kmeans"}, "must be a clusterer"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gpuants.segment(**arguments)


def test_the_default_follows_shapes_and_its_model_keeps_them(tmp_path):
    X, truth = make_moons(800, noise=0.05, random_state=0)
    table = pd.DataFrame(X, columns=["x", "y"])
    found = gpuants.segment(table[:500], device="cpu")
    later = Segmentation.load(found.save(tmp_path)).assign(table).labels
    assert later[:500].equals(found.labels)
    assert adjusted_rand_score(truth, later) > 0.98


def test_groups_among_amounts_with_long_tails_are_found():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=500)
    amounts = np.exp(rng.normal(size=(500, 4)) + 3 * group[:, None] * [1, 1, -1, 0])
    segments = gpuants.segment(pd.DataFrame(amounts, columns=list("abcd")))
    assert segments.estimator.k_choice_.structure != "none"
    assert adjusted_rand_score(group, segments.labels) > 0.9


@pytest.mark.parametrize("with_categories", [True, False])
def test_a_gower_model_measures_as_the_fit_did(with_categories, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"spend": rng.lognormal(size=120), "age": rng.normal(40, 9, 120)})
    table.loc[:4, "age"] = np.nan
    if with_categories:
        table = table.assign(plan=rng.choice([*"abc"], 120), paid=rng.choice(["yes", "no"], 120))
    segments = gpuants.segment(table, method=AntKMedoids(4, metric="gower"), missing="impute")
    saved = Segmentation.load(segments.save(tmp_path))
    rows = saved.assign(table).rows
    assert rows["cluster"].tolist() == segments.labels.tolist()
    assert rows["distance"].sum() / table.shape[1] == pytest.approx(segments.estimator.cost_)


def test_one_cluster_has_no_rule():
    segments = gpuants.segment(pd.DataFrame({"spend": np.sqrt(np.arange(30))}), n_clusters=1)
    assert segments.rules.empty
    assert " if " not in str(segments)


@pytest.mark.parametrize(("metric", "is_suggested"), [("euclidean", True), ("cosine", False)])
def test_logarithms_are_not_suggested_for_directions(metric, is_suggested):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(200, 2)), columns=["a", "b"])
    found = gpuants.segment(table, method=AntKMedoids(2, metric=metric), scale="none")
    (note,) = (note for note in found.notes if note.startswith("Heavily skewed"))
    assert ("data.scale=auto" in note) == is_suggested
