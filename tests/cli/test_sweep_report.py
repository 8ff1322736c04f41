"""What a sweep's report shows, from whole commands."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from gpuants import ACOC
from gpuants.data import bundled


@pytest.fixture
def sections(monkeypatch):
    """The sections of the next report, which is then not drawn."""
    found = []
    monkeypatch.setattr("gpuants.report.sweep.write_page", lambda *page: found.extend(page[2]))
    monkeypatch.setattr("gpuants.report.sweep.write_figures", lambda *arguments: None)
    return found


def colours_by_method(sections):
    found = defaultdict(set)
    for figure in filter(None, (section.figure for section in sections)):
        for line in (line for panel in figure.axes for line in panel.lines):
            if not line.get_label().startswith("_"):
                found[line.get_label().split(",")[0]].add(to_hex(line.get_color()))
    return found


@pytest.mark.parametrize(
    "line",
    [
        "-m data=iris,wine method=macoc,acoc method.beta=0,2 method.max_iter=4",
        "+experiment=moons method=acoc,kmeans method.max_iter=2,4 method.beta=0,2",
    ],
)
def test_a_method_has_one_colour_of_its_own(command, sections, line):
    command(f"{line} seed=0,1 study.standard_sections=true")
    colours = colours_by_method(sections)
    assert [len(each) for each in colours.values()] == [1, 1]
    assert len(set.union(*colours.values())) == 2


def test_costs_are_never_ranked_across_the_numbers_of_clusters_found(command, sections):
    outcome = command(
        "-m data=iris method=lumer_faieta method.max_iter=300,3000 seed=0,1,2 rank_by=cost"
    )
    ranking = pd.read_csv(outcome.folder / "ranking.csv")
    assert outcome.table["n_clusters"].nunique() > 2
    for row in ranking.to_dict("records"):
        k = int(row["data"].rpartition("k = ")[2])
        runs = outcome.table.query(
            f"n_clusters == {k} & `method.max_iter` == {row['method.max_iter']}"
        )
        assert (row["runs"], row["cost"]) == (len(runs), pytest.approx(runs["cost"].mean()))
    assert ranking["runs"].sum() == 6


def test_a_sweep_that_names_a_moved_section_resumes(command, sections):
    line = "+experiment=three_colour method=kmeans seed=0 hydra.sweep.dir=out"
    command(line)
    titles = [section.title for section in sections]
    outcome = command(f"{line} study.sections=gpuants.report.three_colour.sections")
    assert "1 already done" in outcome.out
    assert [section.title for section in sections] == titles * 2


def figure_of(sections, title):
    return next(section.figure for section in sections if title in section.title)


def test_tables_hold_each_methods_best_setting_and_the_diagram_its_mean_rank(command, sections):
    outcome = command(
        "-m data=iris,wine method=acoc,shelokar,kmeans method.max_iter=2,30 seed=0,1,2"
    )
    runs = outcome.table.fillna({"method.max_iter": 0})
    settings = runs.groupby(["data", "method", "method.max_iter"])["ari"].agg(["mean", "std"])
    best = settings.sort_values("mean").groupby(["data", "method"]).last()
    table = pd.read_csv(outcome.folder / "tables" / "mean_ari.csv", index_col="method").sort_index()
    for data in ("iris", "wine"):
        assert table[f"{data} mean"].tolist() == pytest.approx(best.loc[data, "mean"].tolist())
        assert table[f"{data} sd"].tolist() == pytest.approx(best.loc[data, "std"].tolist())
        assert table[f"{data} best"].idxmax() == best.loc[data, "mean"].idxmax()
    ranks = best["mean"].groupby("data").rank(ascending=False).groupby("method").mean()
    (panel,) = figure_of(sections, "critical difference").axes
    labels = {text.get_text() for text in panel.texts}
    assert labels >= {f"{name} ({rank:.2f})" for name, rank in ranks.items()}
    # Two data sets cannot show a difference, so one bar joins all three.
    (bar,) = [line for line in panel.lines if line.get_linewidth() > 2]
    assert bar.get_xdata().tolist() == [ranks.min(), ranks.max()]


def test_convergence_and_time_to_target_follow_the_runs(command, sections):
    line = "-m data=iris method=acoc method.max_iter=30 method.record_every=10 seed=0,1,2,3"
    command(f"{line} hydra.sweep.dir=out study.standard_sections=false")
    outcome = command(
        f"{line} hydra.sweep.dir=out report.convergence=evaluations report.target_gap=0.004"
    )
    assert "4 already done" in outcome.out
    X = bundled.iris().X
    fits = [ACOC(max_iter=30, record_every=10, random_state=seed).fit(X) for seed in range(4)]
    (best,) = figure_of(sections, "convergence").axes[0].lines
    assert best.get_xdata() == pytest.approx(10 * np.arange(1, 31))
    assert best.get_ydata() == pytest.approx(np.mean([fit.history_ for fit in fits], axis=0))
    names = "iteration_best", "iteration_mean", "entropy"
    for panel, name in zip(figure_of(sections, "pheromone").axes, names, strict=True):
        expected = np.mean([fit.trace_[name] for fit in fits], axis=0)
        assert panel.lines[0].get_ydata() == pytest.approx(expected)
    (shares,) = figure_of(sections, "time to target").axes[0].lines
    costs = outcome.table["cost"]
    assert shares.get_ydata()[-1] == np.mean(costs <= 1.004 * costs.min())
    assert shares.get_xdata()[-1] == pytest.approx(outcome.table["seconds"].max())


@pytest.mark.parametrize("flag", ["-m", ""])
def test_vector_figures_are_written_on_request_and_replaced_with_the_rest(command, flag):
    line = f"{flag} data=iris method=acoc method.max_iter=3 hydra.run.dir=out"
    figures = command(f"{line} report.formats=[pdf,svg]").folder / "figures"
    assert {path.suffix for path in figures.iterdir()} == {".pdf", ".svg"}
    command(line)
    assert {path.suffix for path in figures.glob("*")} == ({".png"} if flag else set())


@pytest.mark.parametrize("flag", ["-m", ""])
@pytest.mark.parametrize(
    "setting", ["formats=pdf", "formats=[doc]", "convergence=x", "target_gap=-1"]
)
def test_a_bad_report_setting_is_refused_before_any_run(command, flag, setting):
    outcome = command(f"{flag} data=iris method=kmeans report.{setting}", status=1)
    assert f"report.{setting.partition('=')[0]} must be" in outcome.err
    assert "iris" not in outcome.out


def test_a_setting_keeps_its_dashes_whatever_its_rank(command, sections):
    command("-m data=iris method=acoc method.max_iter=3 method.beta=0,4")
    (convergence,) = (each for each in sections if each.title.endswith("convergence"))
    dashes = {line.get_label(): line.get_linestyle() for line in convergence.figure.axes[0].lines}
    assert list(dashes.items()) == [("acoc, beta=4", "--"), ("acoc, beta=0", "-")]
