"""What a single run leaves behind: its labels, profiles, model and page, and a few lines."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import gen_batches

from gpuants.data.dataset import Dataset, Scaling
from gpuants.data.features import CAUTIONS, listing
from gpuants.data.model import Model, Rule
from gpuants.data.reader import IMPUTE_HINT
from gpuants.data.scaling import CATEGORY_DISTANCES, DESCRIPTIONS, PLACE_DESCRIPTIONS
from gpuants.ops.costs.means import cluster_means
from gpuants.report.convergence import run_convergence_sections
from gpuants.report.page import Section, page_text, write_page
from gpuants.report.paper import write_figures
from gpuants.report.places.outputs import (
    GEOJSON,
    territory_lines,
    territory_sections,
    write_territories,
)
from gpuants.report.places.territories import Territories
from gpuants.report.run_figures import rows_of_every_cluster, scan_section, scatter_section
from gpuants.report.saved_model import SavedModel
from gpuants.report.segments import tables
from gpuants.report.segments.labels import about_labels, write_labels
from gpuants.report.segments.profiles import Profiles
from gpuants.report.segments.rules import find_rules
from gpuants.report.segments.tables import Names
from gpuants.report.segments.wording import percent
from gpuants.report.settings import FigureSettings
from gpuants.study.files import write_atomically, write_table
from gpuants.study.folder import Reword
from gpuants.study.job import Run
from gpuants.text import counted

_KMEANS_ROWS = 20_000
_CELLS_AT_ONCE = 2**17
_MIN_GAP = 5e-5  # A smaller one would print as 0.00%.
_MAX_KMEANS_CLUSTERS = 1000
_ROWS_WORTH_A_MESSAGE = 100_000
_TERMINAL_CLUSTERS = 12
_MIN_USED_SHARE = 0.9  # Of the rows. If more are left out, the summary says why.


class RunReport:
    """A fitted run in words, tables and figures. `sections` are the method's own."""

    def __init__(self, run: Run, sections: Sequence[Section]) -> None:
        self.run, self._own_sections = run, sections
        labels, outliers = (
            np.asarray(run.estimator.labels_),
            getattr(run.estimator, "outliers_", None),
        )
        self.profiles = Profiles(run.dataset, labels, outliers)
        self._territories = Territories(run, self.profiles)
        self.names = self._territories.cluster_names() or self.profiles.default_names()
        self._metric = getattr(run.estimator, "metric", "euclidean")

    @cached_property
    def rules(self) -> list[Rule]:
        return find_rules(self.profiles)

    @cached_property
    def _saved(self) -> SavedModel | None:
        is_possible = SavedModel.is_possible(self.run, self.profiles.source)
        return SavedModel(self.run, self.profiles, self.rules) if is_possible else None

    @property
    def model(self) -> Model | None:
        """None if model.json cannot hold the method's distance."""
        return self._saved.model if self._saved else None

    def write(self, folder: Path, names: Names, profile_table: pd.DataFrame, reword: Reword) -> str:
        """Write the files, and return the short version for the terminal."""
        profiles, more = self.profiles, {}
        if len(profiles.labels) > _ROWS_WORTH_A_MESSAGE:
            print(f"Writing {len(profiles.labels):,} labels and the report...", file=sys.stderr)
        if len(profiles.outliers):
            is_outlier = np.isin(np.arange(len(profiles.labels)), profiles.outliers)
            more["outlier"] = pa.array(is_outlier.astype(int))
        more |= {name: pa.array(cells) for name, cells in self._territories.by_row().items()}
        with ThreadPoolExecutor(1) as pool:
            path = folder / "labels.csv"
            writing = pool.submit(write_labels, path, profiles.source, profiles.labels, names, more)
            write_table(folder / "profiles.csv", profile_table.reset_index(allow_duplicates=True))
            files = [about_labels(profiles.source), *self._write_model(folder, names)]
            if self.run.dataset.has_places:
                write_territories(folder / GEOJSON, self._territories)
                files.append(f"{GEOJSON} has the places and their sites, for a GIS or a web map.")
            files = list(map(reword, files))
            sections = self._sections(names, files)
            write_run_page(self.run, folder, self._title(), sections, self._subtitle())
            writing.result()
        comparison = [section.text.split("\n\n")[0] for section in self._comparison]
        ending = reword("report.html has the profiles and figures.")
        return "\n".join([*self.lines(names), *comparison, *files, ending])

    def page(self, names: Names) -> str:
        """Return the report, without its lines about files."""
        return page_text(self._title(), self._sections(names, []), self._subtitle())

    def lines(self, names: Names) -> list[str]:
        """Return the findings, and a few lines for each of the largest clusters."""
        if self.run.dataset.has_places:
            return [*self._findings(), *territory_lines(self._territories)]
        profiles, rules = self.profiles, {rule.cluster: rule for rule in self.rules}
        largest = np.sort(np.argsort(-profiles.sizes, kind="stable")[:_TERMINAL_CLUSTERS])
        lines = [*self._findings(), "cluster      rows   share  name, traits (mean or share), rule"]
        for position in largest:
            cluster, size = profiles.clusters[position], profiles.sizes[position]
            start = f"{cluster:>7} {size:>9,} {profiles.share(position):>7}  "
            details = [profiles.description(position)]
            if rule := rules.get(cluster):
                shares = f"right for {percent(rule.precision)}, finds {percent(rule.recall)}"
                details.append(f"if {rule.text}: {shares}")
            if profiles.label:
                details.append(f"{profiles.label.title}: {profiles.label.headline(position)}")
            lines += [start + names[cluster], *(" " * len(start) + each for each in details)]
        if left := len(profiles.clusters) - len(largest):
            lines.append(f"    and {left:,} smaller clusters")
        return lines

    def _title(self) -> str:
        clusters = counted(len(self.profiles.clusters), "cluster")
        return f"{self.run.dataset.name}: {clusters} of {self._row_counts[0]:,} rows"

    @property
    def _row_counts(self) -> tuple[int, int]:
        """How many of the table's rows were used, and how many it has."""
        return len(self.profiles.labels), len(self.profiles.source.row_numbers)

    def _subtitle(self) -> str:
        return f"{type(self.run.estimator).__name__}, seed {self.run.seed}\n{self.run.command}"

    def _findings(self) -> list[str]:
        profiles, source = self.profiles, self.profiles.source
        choice = getattr(self.run.estimator, "k_choice_", None)
        findings = [] if choice is None else [str(choice)]
        if len(profiles.outliers):
            rows = source.numbers_of(profiles.outliers).astype(str).tolist()
            clusters = np.unique(profiles.labels[profiles.outliers]).astype(str).tolist()
            word = "rows" if len(rows) > 1 else "row"
            findings.append(f"Outliers: {word} {listing(rows)}, in cluster {listing(clusters)}.")
        return findings

    def _summary(self) -> list[str]:
        """Return the findings with their first sentence apart, and what the clusters rest on."""
        source, notes = self.profiles.source, self.run.dataset.notes
        columns = _part_of(len(self.profiles.features), len(source.columns))
        n_used, n_rows = self._row_counts
        rows = _part_of(n_used, n_rows)
        lines = [line.replace(". ", ".\n\n", 1) for line in self._findings()]
        lines += [note for note in notes if note.startswith(CAUTIONS)]
        lines.append(f'The clusters rest on {columns} columns and {rows} rows; see "Data" below.')
        if n_used < _MIN_USED_SHARE * n_rows:
            lines += [note for note in notes if note.endswith(IMPUTE_HINT)]
        return lines

    def _sections(self, names: Names, files: list[str]) -> list[Section]:
        run, profiles, dataset = self.run, self.profiles, self.run.dataset
        return [
            Section("Summary", "\n\n".join(self._summary() + files)),
            *(self._sites if dataset.has_places else []),
            tables.sizes_section(profiles, names),
            *([] if dataset.has_places else self._sites),
            *([tables.rules_section(self.rules, names)] if self.rules else []),
            tables.profile_section(profiles, names),
            tables.typical_section(profiles),
            *self._figures,
            *_scores(run),
            *self._comparison,
            Section("Data", "\n\n".join([*dataset.notes, dataset.credit]) or dataset.name),
            _scaling_section(dataset),
        ]

    @cached_property
    def _sites(self) -> list[Section]:
        return territory_sections(self._territories)

    @cached_property
    def _figures(self) -> list[Section]:
        estimator = self.run.estimator
        is_left_out = self._metric == "precomputed" or self.run.dataset.has_places
        found = [] if is_left_out else [scatter_section(self.profiles)]
        if (scan := getattr(estimator, "k_scan_", None)) is not None:
            found.append(scan_section(scan, estimator.k_choice_))
        return [*found, *self._own_sections, *run_convergence_sections(self.run)]

    @cached_property
    def _comparison(self) -> list[Section]:
        is_possible = 1 < len(self.profiles.clusters) <= _MAX_KMEANS_CLUSTERS
        is_possible &= self._metric != "precomputed"
        dataset = self.run.dataset  # Plain k-means knows neither the globe nor weights.
        is_possible &= not (dataset.has_places or dataset.weight)
        return [_beside_kmeans(self.run, self.profiles)] if is_possible else []

    def _write_model(self, folder: Path, names: Names) -> list[str]:
        """Write model.json if there is a model, and return a line about it."""
        if self._saved is None:
            return []
        text = replace(self._saved.model, names=dict(names)).to_json()
        write_atomically(folder / "model.json", text.encode())
        sites = " It names the sites." if self._territories.cluster_names() else ""
        return [self._saved.describe() + sites]


def write_run_page(
    run: Run, folder: Path, title: str, sections: list[Section], subtitle: str
) -> None:
    """Write report.html, and figures/ if `report.formats` has a vector format."""
    write_page(folder / "report.html", title, sections, subtitle)
    write_figures(folder, sections, FigureSettings.from_config(run.options).vector_formats)


def _part_of(count: int, total: int) -> str:
    return f"all {total:,}" if count == total else f"{count:,} of the {total:,}"


def _scores(run: Run) -> list[Section]:
    known = [
        f"{name} {value:.3f}" for name, value in run.scores.items() if isinstance(value, float)
    ]
    text = (
        f"{', '.join(known)}.\n\nThe silhouette is near 1 for tight clusters that lie far apart, "
    )
    text += "and near 0 for clusters that touch."
    if run.dataset.truth is not None:
        text += " The others are 1 if the clusters are the label's classes. For an outcome, such "
        text += "as churn, compare its rates instead."
    return [Section("Scores", text)] if known else []


def _beside_kmeans(run: Run, profiles: Profiles) -> Section:
    from sklearn.cluster import KMeans

    X, k = run.dataset.X, len(profiles.clusters)
    baseline, name = KMeans(k, n_init=10, random_state=0), "k-means, best of 10 starts"
    with warnings.catch_warnings(action="ignore"):  # about having fewer distinct rows than k
        if len(X) > _KMEANS_ROWS:
            start = baseline.fit(X[rows_of_every_cluster(profiles.members, _KMEANS_ROWS)])
            name += f" on {_KMEANS_ROWS:,} rows, finished on all"
            theirs = _finished_on_all(X, start.cluster_centers_)
        else:
            theirs = baseline.fit_predict(X)
    costs = pd.DataFrame(
        [_costs(X, np.asarray(run.estimator.labels_)), _costs(X, theirs)],
        [type(run.estimator).__name__, name],
        ["sum of squares", "total distance"],
    )
    ours, other = costs["sum of squares"]
    gap = (ours - other) / other if other else float(ours > 0)
    if abs(gap) < _MIN_GAP:
        verdict = "equal to that of k-means, as it often is at small k"
    else:
        verdict = f"{abs(gap):.2%} {'above' if gap > 0 else 'below'} that of k-means ({other:.6g})"
    text = (
        f"The sum of squares, {ours:.6g}, is {verdict}.\n\nBoth partitions have {k} clusters and "
        "are measured to their means, on the scaled columns; lower is better. At small k, k-means "
        "usually finds the best partition too. A method that minimises another cost, or follows "
        "shapes, can score worse here and still be right."
    )
    return Section("Beside k-means", text, table=costs)


def _finished_on_all(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """k-means copies its rows, so it gets them in float32, which is exact enough once centred."""
    from sklearn.cluster import KMeans

    middle, unit = centres.mean(axis=0), np.ptp(X) or 1
    rows = np.empty(X.shape, np.float32)
    for block in _blocks(X):
        rows[block] = (X[block] - middle) / unit
    baseline = KMeans(len(centres), init=(centres - middle) / unit, n_init=1, copy_x=False)
    return baseline.fit_predict(rows)


def _costs(X: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    means, costs = cluster_means(X, labels.clip(0), weights=labels >= 0), np.zeros(2)
    for block in _blocks(X):
        offsets = means.take(labels[block], axis=0) - X[block]
        squares = np.einsum("ij,ij->i", offsets, offsets)[labels[block] >= 0]
        costs += squares.sum(), np.sqrt(squares).sum()
    return costs[0], costs[1]


def _blocks(X: np.ndarray) -> Iterator[slice]:
    return gen_batches(len(X), 1 + _CELLS_AT_ONCE // X.shape[1])


def _scaling_section(dataset: Dataset) -> Section:
    scaling = dataset.scaling or Scaling.identity(0)
    kind = scaling.kind
    if kind in PLACE_DESCRIPTIONS:
        return Section("Scaling", f"The method saw {PLACE_DESCRIPTIONS[kind]}.")
    text = f"data.scale={kind}: {DESCRIPTIONS[kind]}."
    if kind == "none":
        return Section("Scaling", text)
    if dataset.spans:
        text += " Categories and flags are marked by 0 and 1, and weighted alike: two different "
        text += f"answers lie {CATEGORY_DISTANCES[kind]:g} apart, however rare they are."
    table = pd.DataFrame({"minus": scaling.offset, "over": scaling.divisor}, dataset.features)
    if scaling.log_unit.any():
        text += " A column with a unit u becomes log(1 + x / u) first."
        table.insert(0, "unit", np.where(scaling.log_unit > 0, scaling.log_unit, np.nan))
    numbers = table[[place not in dataset.spans for place in range(len(table))]].head(100)
    return Section("Scaling", text, table=numbers if len(numbers) else None)
