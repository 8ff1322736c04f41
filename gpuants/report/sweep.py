"""A sweep's report.html, and the tables that end it in the terminal."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from gpuants.report.comparisons import comparison_sections
from gpuants.report.convergence import convergence_sections
from gpuants.report.curves import score_name
from gpuants.report.page import Section, table_text, write_page
from gpuants.report.paper import write_figures, write_tables
from gpuants.report.score_tables import score_tables
from gpuants.report.settings import FigureSettings
from gpuants.report.sweep_figures import heat_map_sections, parameter_sections
from gpuants.study.files import write_table
from gpuants.study.job import locate
from gpuants.study.plan import StudySettings
from gpuants.study.ranking import Ranking, rank_settings, setting_text
from gpuants.study.results import Results

_MAX_PROBLEMS_SHOWN = 12
_MAX_ROWS_ON_PAGE = 30
_MAX_ROWS_IN_TERMINAL = 10
_SECONDS_NOTE = (
    "Values are means over the runs. seconds is a run's equal share of its batch's fitting time, "
    "so it measures throughput, not the wait for one fit alone."
)


def write_report(
    results: Results,
    settings: StudySettings,
    rank_by: str | None,
    folder: Path,
    command: str,
    options: FigureSettings,
) -> str:
    """Write ranking.csv, report.html, figures/ and tables/. Return the text for the terminal."""
    rankings = rank_settings(results, rank_by)
    tables = {(each.problem, each.score): each.table for each in rankings}
    write_table(
        folder / "ranking.csv", pd.concat(tables, names=["data", "ranked_by"]).reset_index()
    )

    shown = rankings[:_MAX_PROBLEMS_SHOWN]
    own = list(locate(settings.sections)(results)) if settings.sections else []
    sections = [*own, *(_ranking_section(each, _MAX_ROWS_ON_PAGE) for each in shown)]
    scores = score_tables(results, rankings)
    if settings.standard_sections:
        ranked_by = {each.score for each in rankings}
        sections += [
            each.section() for each in scores if each.score in ranked_by and len(each.methods) > 1
        ]
        sections += parameter_sections(results, shown, settings.time_by)
        for ranking in shown:
            sections += heat_map_sections(ranking)
            sections += convergence_sections(results, ranking, options)
        sections += comparison_sections(results, rankings)
    sections += _closing_sections(results, len(rankings) - len(shown))
    devices = " and ".join(results.finished["device"].unique()).upper()
    subtitle = (
        f"{len(results.finished):,} of {len(results.table):,} runs finished, on the {devices}."
    )
    write_page(folder / "report.html", settings.title, sections, f"{subtitle}\n{command}")
    write_tables(folder, scores, sections)
    write_figures(folder, sections, options.formats)

    printed = [section for section in own if section.terminal]
    if rank_by or not printed:
        printed += [_ranking_section(each, _MAX_ROWS_IN_TERMINAL) for each in shown]
    return "\n".join(
        f"\n{section.title}\n{table_text(section.table)}"
        for section in printed
        if section.table is not None
    )


def _ranking_section(ranking: Ranking, max_rows: int) -> Section:
    title = f"{ranking.problem}, ranked by {score_name(ranking.score)}"
    if len(ranking.table) > max_rows:
        title += f" (the best {max_rows} of {len(ranking.table):,}; ranking.csv has all)"
    table = ranking.table.head(max_rows).dropna(axis="columns", how="all")
    table = table.assign(
        **{
            key: table[key].astype(object).map(setting_text)
            for key in ranking.setting_keys
            if key in table
        }
    )
    table = table.rename(columns={"n_clusters": "k found"})
    table = table.rename(columns=lambda name: name.removeprefix("method."))
    return Section(title, _SECONDS_NOTE, table=table, file_stem=f"{ranking.problem} ranking")


def _closing_sections(results: Results, n_hidden: int) -> Iterator[Section]:
    if n_hidden:
        yield Section("Further data sets", f"{n_hidden} more are in ranking.csv and results.csv.")
    failed = results.failed
    if len(failed):
        by_reason = failed.groupby("error", sort=False)["overrides"]
        table = by_reason.agg(runs="size", example="first").head(_MAX_ROWS_ON_PAGE).reset_index()
        yield Section("Failed runs", "results.csv names each one.", table=table)
    datasets = (results.dataset(row) for row in results.finished.drop_duplicates("data").index)
    if credits := [f"{each.name}: {each.credit}." for each in datasets if each.credit]:
        yield Section("Data", "\n\n".join(credits))
