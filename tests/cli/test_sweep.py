import json
from pathlib import Path

import pandas as pd
import pytest

from gpuants import ACOC
from gpuants.study import execute

SMALL = "data=iris method.max_iter=4 device=cpu"


def test_jobs_fuse_and_each_row_replays_alone(command, no_figures, monkeypatch):
    sizes = []
    search = ACOC._search
    monkeypatch.setattr(
        ACOC, "_search", staticmethod(lambda batch: sizes.append(len(batch)) or search(batch))
    )
    table = command(
        f"-m {SMALL} method=acoc method.alpha=0.5,2 method.beta=1,3 seed='range(3)'"
    ).table
    assert sizes[-1] == 12
    assert table[["method.alpha", "method.beta", "seed"]].to_numpy().tolist() == [
        [alpha, beta, seed] for alpha in (0.5, 2) for beta in (1, 3) for seed in range(3)
    ]
    assert table["cost"].nunique() > 6
    for row in table.iloc[::5].to_dict("records"):
        alone = json.loads((command(row["overrides"]).folder / "metrics.json").read_text())
        for name in ("cost", "ari", "nmi", "fmi", "f_measure", "silhouette", "device"):
            assert alone[name] == row[name]


def test_groups_sweep_and_the_report_compares_them(command):
    outcome = command(
        "-m data=iris,three_colour method=acoc,kmeans,kmedoids method.max_iter=4 seed=0,1,2"
    )
    assert len(outcome.table) == 18
    assert outcome.table.groupby("data")["ari"].count().tolist() == [9, 0]
    assert "iris, ranked by ARI" in outcome.out
    assert "three_colour, ranked by silhouette" in outcome.out
    page = (outcome.folder / "report.html").read_text(encoding="utf-8")
    for part in ("iris: Mann-Whitney", "p (Holm)", "Friedman test gives p =", "iris: convergence"):
        assert part in page


def test_scalings_count_as_one_data_set_and_a_swept_null_is_drawn(command):
    outcome = command(
        "-m data=iris,wine data.scale=none,standard method=kmeans,lumer_faieta "
        "method.max_iter=20 method.max_carry=null,5"
    )
    page = (outcome.folder / "report.html").read_text(encoding="utf-8")
    assert "ranked on each of the 2 data sets" in page
    assert "against method.max_carry" in page  # Without the null it would have one value.


def test_the_report_has_curves_and_a_heat_map_and_ranks_by_the_mean(command):
    outcome = command(f"-m {SMALL} method=acoc method.alpha=0,2 method.q0=0,0.5 seed=0,1")
    page = (outcome.folder / "report.html").read_text(encoding="utf-8")
    for part in ("against method.alpha", "against method.q0", "ARI for pairs of parameters"):
        assert part in page
    means = outcome.table.groupby(["method.alpha", "method.q0"])["ari"].mean()
    ranking = pd.read_csv(outcome.folder / "ranking.csv")
    assert ranking["ari"].tolist() == pytest.approx(sorted(means, reverse=True))


def test_costs_of_different_objectives_or_k_are_ranked_apart(command):
    outcome = command(
        f"-m {SMALL} method=acoc method.objective=wcss,total_distance method.n_clusters=2,3 "
        "method.beta=0,5 rank_by=cost study.standard_sections=false"
    )
    rankings = pd.read_csv(outcome.folder / "ranking.csv").groupby("data")
    assert len(rankings) == 4
    for _, ranking in rankings:
        assert ranking["rank"].tolist() == [1, 2]
        assert ranking["cost"].is_monotonic_increasing


def test_ranking_by_cost_names_the_chosen_k_and_keeps_methods_without_a_cost(command):
    outcome = command(
        f"-m {SMALL} method=acoc,spectral method.n_clusters=auto,4 method.k_range=[2,3] "
        "rank_by=cost study.standard_sections=false",
        status=1,
    )
    assert pd.read_csv(outcome.folder / "ranking.csv")["data"].tolist() == [
        f"iris: total_distance at k = {outcome.table['n_clusters'][0]:.0f}",
        "iris: total_distance at k = 4",
        "iris: methods without a cost",
    ]


def test_heat_maps_share_one_colour_scale(command, monkeypatch):
    pages = []
    monkeypatch.setattr("gpuants.report.sweep.parameter_sections", lambda *arguments: [])
    monkeypatch.setattr("gpuants.report.sweep.write_page", lambda *page: pages.append(page[2]))
    table = command(f"-m {SMALL} method=acoc,macoc method.alpha=1,2 method.beta=0,3").table
    figure = next(section.figure for section in pages[0] if "pairs" in section.title)
    limits = [panel.images[0].get_clim() for panel in figure.axes]
    assert limits == [pytest.approx((table["ari"].min(), table["ari"].max()))] * 2


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("sort(range(4,11,3),reverse=true)", [10, 7, 4]),
        ("sort(sweep=range(9,3,-4))", [5, 9]),
        ("int(sort(range(2.0,4.5,2),reverse=true))", [4, 2]),
    ],
)
def test_a_sorted_range_keeps_its_values(command, no_figures, sweep, values):
    table = command(f"-m data=iris method=kmeans method.n_clusters={sweep}").table
    assert table["method.n_clusters"].tolist() == values


def test_a_deleted_key_stays_deleted_in_the_replay(command, no_figures):
    (row,) = command(f"-m {SMALL} method=zhou_basic ~method.n_ants").table.itertuples()
    assert command(f"-m {row.overrides}").table["cost"].tolist() == [row.cost]
    assert "~method.n_ants" in row.overrides


def test_deleting_a_parameter_that_no_file_sets_leaves_its_default(command):
    assert "alpha: 1.0" in command("method=acoc ~method.alpha --cfg job").out
    assert "alpah" in command("method=acoc ~method.alpah", 1).err


def test_a_data_set_that_cannot_load_fails_alone(command, no_figures):
    table = command("-m data=iris,file method=kmeans", status=1).table
    assert table["error"].fillna("").tolist() == ["", "data=file needs a value for data.path"]


def test_a_user_s_method_and_measures_work_from_their_folder(command, no_figures):
    Path("mine/method").mkdir(parents=True)
    Path("mine/method/brief.yaml").write_text("estimator: gpuants.ACOC\nmax_iter: 2\n")
    Path("mine/own_measures.py").write_text(
        "double = lambda fit, data: {'double': 2 * fit.cost_}\nclash = lambda *_: {'seed': 1}\n"
    )
    line = "-m --config-dir mine data=iris method=brief study.measures=[own_measures.{}]"
    (row,) = command(line.format("double")).table.itertuples()
    assert row.double == pytest.approx(2 * row.cost)
    assert command(f"-m {row.overrides}").table["cost"].tolist() == [row.cost]
    assert "'seed', which is already a column" in command(line.format("clash"), 1).err


def test_an_experiment_without_its_package_line_is_explained(command):
    Path("experiment").mkdir()
    Path("experiment/mine.yaml").write_text("seed: 3")
    assert "# @package _global_" in command("+experiment=mine", 1).err


def test_a_setting_is_left_out_for_the_methods_that_lack_it(command, no_figures):
    outcome = command(f"-m {SMALL} method=acoc,kmeans method.alpha=1,2")
    assert outcome.table["method"].tolist() == ["acoc", "acoc", "kmeans"]
    assert "method.alpha does not apply to kmeans" in outcome.out


def test_invalid_and_failing_jobs_are_named_and_the_others_finish(command):
    outcome = command(
        f"-m {SMALL} method=acoc method.evaporation=0.1,7 method.n_clusters=3,200 "
        "study.time_by=[] study.standard_sections=false",
        status=1,
    )
    errors = outcome.table["error"].fillna("").tolist()
    assert errors[0] == ""
    assert "200" in errors[1]
    assert errors[2] == errors[3] == "evaporation must be a number from 0 to 1, got 7"
    assert outcome.table["cost"].notna().tolist() == [True, False, False, False]
    assert "3 of 4 runs failed" in outcome.err
    assert "method.n_clusters=200" in outcome.err


def test_a_batch_is_halved_when_memory_runs_out(command, no_figures, monkeypatch):
    line = f"-m {SMALL} method=acoc seed='range(7)'"
    whole = command(line).table
    score_fits = execute.score_fits

    def cramped(jobs, *arguments):
        if len(jobs) > 2:
            raise MemoryError
        return score_fits(jobs, *arguments)

    monkeypatch.setattr(execute, "score_fits", cramped)
    assert command(line).table.drop(columns="seconds").equals(whole.drop(columns="seconds"))


def test_a_sweep_on_the_gpu_records_it(command, no_figures, gpu):
    table = command("-m data=three_colour method=acoc,kmeans method.max_iter=2 device=gpu").table
    assert table["device"].tolist() == ["gpu", "cpu"]
    assert table["silhouette"].notna().all()


@pytest.mark.parametrize(
    ("folder", "flag"), [(".", ""), ("conf", ""), ("mine", "--config-dir mine")]
)
def test_a_user_s_experiment_beats_a_shipped_one(command, no_figures, folder, flag):
    Path(folder, "experiment").mkdir(parents=True)
    Path(folder, "config.yaml").write_text("another: program")
    Path(folder, "experiment", "moons.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /data: iris, override /method: acoc]\n"
        "method: {max_iter: 3, n_elite: '${method.n_ants}', n_ants: 1}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {method.n_ants: '2,3', seed: '5,6'}}}\n"
    )
    assert command(f"+experiment=moons seed=7 {flag}").table["overrides"].str.rsplit(n=1).str[
        0
    ].tolist() == [
        f"data=iris method=acoc method.max_iter=3 method.n_elite={n} method.n_ants={n} seed=7"
        for n in (2, 3)
    ]
