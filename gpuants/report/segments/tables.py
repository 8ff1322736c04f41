"""The tables of a report on clusters: their sizes, rules, profiles and typical rows."""

import re
from collections.abc import Iterable, Mapping
from html import escape

import numpy as np

from gpuants.data.cells.spill import release_memory
from gpuants.data.model import Rule
from gpuants.report.page import Section, colour_of
from gpuants.report.segments.profiles import Profiles
from gpuants.report.segments.summaries import Summary
from gpuants.report.segments.wording import percent, readable

Names = Mapping[int, str]
_MAX_COLUMNS = 100
_TYPICAL_ROWS, _TYPICAL_FEATURES, _TYPICAL_OTHERS = 3, 10, 4
_MAX_CELL_CHARACTERS = 80
_STYLE = """<style>.own td,.own th{white-space:normal;overflow-wrap:normal;vertical-align:top}
.own td.words,.own th.words{text-align:left;min-width:9rem}.own small{display:block;color:#596273;
font-weight:normal}.own td.number{white-space:nowrap}.own td.level{min-width:6.5rem}
.own tbody tr{background:none!important;border-top:1px solid #e3e7ec}
.own td.part{text-align:left;font-weight:bold;background:#fff;padding-top:.8rem}
.dot{display:inline-block;width:.7em;height:.7em;border-radius:50%;margin-right:.35em}</style>"""


def badge(cluster: int) -> str:
    return f'<span class="dot" style="background:{colour_of(cluster)}"></span>{cluster}'


def sizes_section(profiles: Profiles, names: Names, title: str = "Clusters") -> Section:
    """Each cluster's name, size and traits, and its rate of the label if there is one."""
    label, rows = profiles.label, []
    for position in profiles.shown:
        row = named(profiles.clusters[position], names)
        row += cells([f"{profiles.sizes[position]:,}", escape(profiles.share(position))], "number")
        row += _summary_cell(label, position) if label else ""
        rows.append(row + cells([escape(profiles.description(position))], "words"))
    head = named_head() + cells(["rows", "share"], tag="th")
    head += cells([escape(label.title)], tag="th") if label else ""
    head += cells(["what sets it apart (mean or share)"], "words", "th")
    lines = []
    if len(profiles.shown) < len(profiles.clusters):
        lines.append(f"The {len(profiles.shown)} largest of {len(profiles.clusters)} clusters.")
    if label:
        lines.append(f"{label.title} was not used. Among all rows it is {label.headline(-1)}.")
    return Section(title, " ".join(lines), html=table(head, rows))


def rules_section(rules: list[Rule], names: Names) -> Section:
    rows = [
        named(rule.cluster, names)
        + cells([escape(rule.text)], "words")
        + cells([escape(percent(rule.precision)), escape(percent(rule.recall))], "number")
        for rule in rules
    ]
    head = named_head() + cells(["rule"], "words", "th") + cells(["right for", "finds"], tag="th")
    text = (
        'A rule of thumb for each cluster. Of the rows that meet it, the share under "right for" '
        'is in the cluster. Of the cluster\'s rows, it picks out the share under "finds".'
    )
    return Section("Rules", text, html=table(head, rows))


def profile_section(profiles: Profiles, names: Names) -> Section:
    unused = [each for each in profiles.summaries if each.column.role != "feature"]
    unused.sort(key=lambda each: each is not profiles.label)
    rows, n_shown = [], 0
    for heading, summaries in (("", profiles.features), ("Not used for clustering", unused)):
        if heading and summaries:
            rows.append(f'<td class="part" colspan="{len(profiles.shown) + 2}">{heading}</td>')
        for summary in profiles.most_telling(summaries, _MAX_COLUMNS):
            own = (_summary_cell(summary, position) for position in (*profiles.shown, -1))
            rows.append(cells([escape(summary.title)], "words") + "".join(own))
            n_shown += 1
    text = (
        "A number has its mean, and under it the middle half of the rows. A flag has its rate, "
        "and a category its leading answers. Orange marks what is high or common beside the other "
        "clusters, and blue what is low."
    )
    if n_shown < len(profiles.summaries):
        text += f" These are the {n_shown} columns that differ most; profiles.csv has all."
    clusters = profiles.clusters[profiles.shown]
    headings = [f"{badge(cluster)}<small>{escape(names[cluster])}</small>" for cluster in clusters]
    head = cells(["column", *headings, "all rows"], tag="th")
    return Section("Profiles", text, html=table(head, rows))


def typical_section(profiles: Profiles) -> Section:
    source, X = profiles.source, profiles.dataset.X
    features = profiles.most_telling(profiles.features, _TYPICAL_FEATURES)
    used = {each.column.position for each in profiles.features}
    others = [index for index in range(len(source.columns)) if index not in used]
    shown = sorted(others[:_TYPICAL_OTHERS] + [each.column.position for each in features])
    rows = []
    for position in profiles.shown:
        members = profiles.samples[position]
        offsets = X[members] - X[members].mean(axis=0)
        nearest = np.argsort(np.einsum("ij,ij->i", offsets, offsets), kind="stable")
        for row in source.used_rows[members[nearest[:_TYPICAL_ROWS]]]:
            texts = [escape(_shortened(source.columns[index][row].as_py())) for index in shown]
            cluster = badge(profiles.clusters[position])
            rows.append(cells([cluster, source.row_numbers[row], *texts], "number"))
            release_memory()
    headings = [escape(source.headings[index]) for index in shown]
    head = cells(["cluster", "row", *headings], tag="th")
    return Section("Typical rows", "Rows near each cluster's mean.", html=table(head, rows))


def _shortened(cell: str) -> str:
    """A computed cell has 17 digits, which would push the other columns off the page."""
    if re.fullmatch(r"-?\d+\.\d{9,}", cell):
        return readable(float(cell))
    return cell[:_MAX_CELL_CHARACTERS]


def _summary_cell(summary: Summary, position: int) -> str:
    """A cell with a cluster's figures, tinted by its contrast. The position -1 is all rows."""
    contrast = summary.tint(position) if position >= 0 else 0
    tint = f"rgba({'230,159,0' if contrast > 0 else '0,114,178'},{min(abs(contrast), 2) / 5:.2f})"
    headline = summary.headline(position)
    return (
        f'<td class="{"level" if " " in headline else "number"}" style="background:{tint}">'
        f"{escape(headline)}<small>{summary.detail(position)}</small></td>"
    )


def named(cluster: int, names: Names) -> str:
    """The cells with which a cluster's row begins."""
    return cells([badge(cluster)], "number") + cells([escape(names[cluster])], "words")


def named_head() -> str:
    return cells(["cluster"], tag="th") + cells(["name"], "words", "th")


def cells(contents: Iterable[object], style: str = "", tag: str = "td") -> str:
    """`contents` are markup."""
    return "".join(f'<{tag} class="{style}">{content}</{tag}>' for content in contents)


def table(head: str, rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'{_STYLE}<div class="scroll"><table class="own"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )
