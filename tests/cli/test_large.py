import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuants import AntKMeans, Segmentation, segment
from gpuants.data.large import pieces, sample
from gpuants.engine.streaming import fit
from gpuants.report.large.report import LargeReport

N_ROWS = 6000


@pytest.fixture(autouse=True)
def _thousands_are_many(monkeypatch):
    monkeypatch.setattr(pieces, "PART_BYTES", 100_000)
    monkeypatch.setattr(pieces, "PART_CELLS", 8000)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 600)
    monkeypatch.setattr(fit, "MIN_SAMPLE_ROWS", 600)
    monkeypatch.setattr(fit, "_ROWS_PER_CLUSTER", 150)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(LargeReport, "_figures", [])


@pytest.fixture
def shops(command):
    """Sorted by their group, so that the first rows say nothing of the last."""
    generator, group = np.random.default_rng(0), np.arange(N_ROWS) * 3 // N_ROWS
    table = pd.DataFrame(
        {
            "n": np.arange(N_ROWS),
            "sales": (1000 * group + generator.normal(5000, 100, N_ROWS)).round(2),
            "staff": (3 * (group == 1) + generator.normal(9, 0.4, N_ROWS)).round(2),
            "plan": np.array(["free", "paid", "trial"])[group],
            "vip": generator.integers(2, size=N_ROWS),
            "note": [f'=shop {row}, "the\nbest"' for row in range(N_ROWS)],
        }
    )
    table.loc[[17, 5990], "staff"] = np.nan
    table.to_csv("shops.csv", index=False)
    return table


def check_profiles(folder, labelled):
    profiles, clusters = pd.read_csv(folder / "profiles.csv"), labelled.groupby("cluster")
    assert profiles["rows"].tolist() == clusters.size().tolist()
    for column in ("sales", "staff", "vip"):
        np.testing.assert_allclose(profiles[column], clusters[column].mean())
    is_paid = labelled["plan"] == "paid"
    np.testing.assert_allclose(profiles["plan=paid"], is_paid.groupby(labelled["cluster"]).mean())


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.usefixtures("shops")
def test_a_csv_file_that_would_not_fit_gives_the_run_in_memory(command, monkeypatch):
    whole = command("data.path=shops.csv data.n_clusters=3").folder
    monkeypatch.setattr("gpuants.cli.large.free_host_memory", lambda: 10**6)
    outcome = command("data.path=shops.csv data.n_clusters=3")
    folder, labels = outcome.folder, pd.read_csv(outcome.folder / "labels.csv")
    expected = pd.read_csv(whole / "labels.csv")
    pd.testing.assert_frame_equal(labels.iloc[:, :-2], expected.iloc[:, :-2])
    assert len(labels.assign(other=expected["cluster"]).groupby(["cluster", "other"])) == 3
    assert "With missing values, so not used: 2 of all rows (19, 5992)" in outcome.out
    check_profiles(folder, labels)
    ours, theirs = (read_json(each / "metrics.json") for each in (folder, whole))
    assert ({*ours["features"]}, ours["n_samples"]) == ({*theirs["features"]}, N_ROWS - 2)
    assert theirs["cost"] <= ours["cost"] * (1 + 1e-9) <= 1.001 * theirs["cost"]
    ours, theirs = (read_json(each / "model.json")["scaling"] for each in (folder, whole))
    np.testing.assert_allclose(ours["divisor"], theirs["divisor"])
    assigned = Segmentation.load(folder).assign("shops.csv").labels
    np.testing.assert_array_equal(assigned.astype(float), labels["cluster"])
    page = (folder / "report.html").read_text()
    assert "are from a sample of" in page
    assert "5,998 of the 6,000 rows; see" in page
    assert {path.name for path in folder.glob("[!.]*")} == {
        path.name for path in whole.glob("[!.]*")
    }


@pytest.mark.usefixtures("quick")
def test_a_parquet_folder_gives_parquet_here_and_on_a_cluster(command, shops, cluster):
    shops.to_parquet("shops", partition_cols=["plan"], row_group_size=1500)
    line = "data.path=shops data.missing=impute data.n_clusters=3 method=ant_kmedoids"
    here = command(f"{line} method.max_sites=200 'report.names=[A,B,C]'").folder
    labels = pd.read_parquet(here / "labels.parquet")
    pd.testing.assert_frame_equal(labels[list(shops)], shops, check_dtype=False)
    assert len(labels.groupby(["plan", "cluster", "cluster_name"])) == 3
    assert labels["cluster_name"].isin(["A", "B", "C"]).all()
    check_profiles(here, labels)
    address = f"dask.address={cluster.scheduler_address}"
    there = command(f"{line} method.max_sites=200 'report.names=[A,B,C]' {address}").folder
    pd.testing.assert_frame_equal(pd.read_parquet(there / "labels.parquet"), labels)


@pytest.mark.usefixtures("quick")
def test_weights_count_here_and_on_a_cluster(command, shops, cluster):
    shops["visits"] = np.where(shops["plan"] == "free", 50.5, 1)
    shops.loc[[3, 4000], "visits"] = np.nan, 0
    shops.drop(columns="note").to_csv("shops.csv", index=False)
    line = "data.path=shops.csv data.weight=visits data.n_clusters=3 data.columns=[sales,staff]"
    for where in ("stream=true", f"dask.address={cluster.scheduler_address}"):
        folder = command(f"{line} data.scale=none {where}").folder
        labels = pd.read_csv(folder / "labels.csv")
        assert labels.index[labels["cluster"].isna()].tolist() == [3, 17, 5990]
        X, weights = labels.dropna()[["sales", "staff"]], labels.dropna()["visits"]
        best = AntKMeans(3, random_state=0).fit(X, sample_weight=weights).cost_
        assert read_json(folder / "metrics.json")["cost"] == pytest.approx(best, rel=1e-3)
    shops.loc[1::5, "staff"] = np.nan  # So many gaps are filled by default, but never a weight.
    shops.drop(columns="note").to_csv("shops.csv", index=False)
    for options, unused in (("", [3]), ("data.missing=impute", [])):
        labels = pd.read_csv(command(f"{line} stream=true {options}").folder / "labels.csv")
        assert labels.index[labels["cluster"].isna()].tolist() == unused
    shops.loc[5000, "visits"] = -1
    shops.to_csv("shops.csv", index=False)
    error = command(f"{line} stream=true", status=1).err
    assert "row 5002, column 'visits': '-1.0' is negative" in error


def test_a_saved_model_assigns_a_large_file_as_it_does_a_small_one(command, shops, cluster):
    segment(shops[::20], n_clusters=3).save("fit")
    shops.loc[5000, "plan"] = "gift"
    shops.to_csv("shops.csv", index=False)
    shops.to_parquet("shops.parquet", row_group_size=1500)
    line = "model=fit 'report.names=[A,B,C]'"
    whole, cut = (command(f"{line} data.path=shops.csv stream={is_on}") for is_on in (False, True))
    assert (cut.folder / "labels.csv").read_bytes() == (whole.folder / "labels.csv").read_bytes()
    assert whole.out[whole.out.index("shops.csv: 5,998 rows") :].split("labels.csv")[0] in cut.out
    assert "The model has not seen 'gift'" in cut.out
    address = f"dask.address={cluster.scheduler_address}"
    typed = command(f"{line} data.path=shops.parquet {address}").folder / "labels.parquet"
    expected = pd.read_csv(whole.folder / "labels.csv").assign(note=shops["note"])
    pd.testing.assert_frame_equal(pd.read_parquet(typed), expected, check_dtype=False)


@pytest.mark.usefixtures("quick", "shops")
def test_the_largest_clusters_of_all_rows_get_the_rules(command, monkeypatch):
    monkeypatch.setattr("gpuants.report.segments.profiles._MAX_CLUSTERS", 3)
    folder = command("data.path=shops.csv stream=true data.n_clusters=12").folder
    largest = pd.read_csv(folder / "profiles.csv").nlargest(3, "rows")["cluster"]
    assert Segmentation.load(folder).rules.index.tolist() == sorted(largest)


@pytest.mark.usefixtures("quick")
def test_an_array_gives_an_array_and_a_tiny_cluster_is_described(command, shops):
    X = shops[["sales", "staff"]].to_numpy(np.float32, copy=True)
    X[4321] = 1e7
    np.save("X.npy", X)
    folder = command("data.path=X.npy stream=true data.n_clusters=4 data.scale=none").folder
    labels = np.load(folder / "labels.npy")
    assert np.flatnonzero(labels < 0).tolist() == [17, 5990]
    assert np.flatnonzero(labels == labels[4321]).tolist() == [4321]
    profiles = pd.read_csv(folder / "profiles.csv")
    assert profiles["rows"].tolist() == np.bincount(labels[labels >= 0]).tolist()


@pytest.mark.usefixtures("quick")
def test_k_is_chosen_in_a_packed_european_file_with_a_title(command, shops):
    table = shops.drop(columns="note").assign(kind=shops["plan"].replace("trial", "éssai prolongé"))
    text = "Shops\n\n" + table.to_csv(index=False, sep=";", decimal=",")
    Path("shops.csv.gz").write_bytes(gzip.compress(text.encode()))
    options = "data.label=kind data.scale=minmax method.k_range=[2,4]"
    folder = command(f"data.path=shops.csv.gz stream=true {options}").folder
    labels = pd.read_csv(folder / "labels.csv", sep=";", decimal=",")
    pd.testing.assert_frame_equal(labels[list(table)], table)
    assert read_json(folder / "metrics.json")["ari"] == 1
    lowest = read_json(folder / "model.json")["scaling"]["offset"][:2]
    assert lowest == shops.dropna()[["sales", "staff"]].min().tolist()


@pytest.mark.usefixtures("quick")
def test_a_late_fault_leaves_the_earlier_results(command, shops, monkeypatch):
    line = "data.path=shops.csv stream=true data.n_clusters=3 hydra.run.dir=out"

    def files():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    command(line)
    before = files()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfileobj", lambda *arguments: open("no/such/folder"))  # noqa: SIM115
        command(line, status=1)
    wrong = shops.astype({"sales": object})
    wrong.loc[5900, "sales"] = "lots"
    wrong.to_csv("shops.csv", index=False)
    assert "row 5902, column 'sales': 'lots' is not a number" in command(line, status=1).err
    assert files() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("method=acoc", "method=acoc"),
        ("method=kmeans data.n_clusters=3", "method=kmeans"),
        ("method=ant_kmedoids method.metric=path", "metric='path'"),
        ("data.n_clusters=3 method.balance=0", "balance"),
        ("data.demand=sales", "data.demand="),
        ("report.replay=true", "report.replay="),
    ],
)
def test_what_needs_all_rows_is_refused_unread(command, monkeypatch, options, cause):
    Path("huge.csv").write_bytes(b"\0" * 1000)
    monkeypatch.setattr("gpuants.cli.large.free_host_memory", lambda: 1000)
    error = command(f"data.path=huge.csv {options}", status=1).err
    assert f"{cause} needs all rows at once, but reading huge.csv whole" in error
    assert "method=ant_kmeans" in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data=iris stream=true", "needs a data.path of CSV"),
        ("data.path=no.csv stream=true", "no such file"),
        ("data=iris stream=maybe", "stream must be"),
        ("-m data=iris seed=0,1 stream=true", "for one run"),
        ("data=iris dask.adress=x", "did you mean dask.address"),
    ],
)
def test_wrong_settings_are_named(command, line, message):
    assert message in command(line, status=1).err
