"""The report on a large file: sizes and profiles of all rows, and the rest from its sample."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gpuants.data.large.totals import ClusterTotals
from gpuants.data.model import Rule
from gpuants.report.large.labels import write_all_labels
from gpuants.report.page import Section
from gpuants.report.run import RunReport, write_run_page
from gpuants.report.segments.labels import unused_name
from gpuants.report.segments.profiles import Profiles
from gpuants.report.segments.rules import find_rules
from gpuants.report.segments.summaries import NumberSummary
from gpuants.report.segments.tables import Names
from gpuants.study.files import write_table
from gpuants.study.folder import Reword
from gpuants.study.job import Run
from gpuants.study.large.passes import LargeTable


class _WholeProfiles(Profiles):
    """The sample's profiles, with the sizes, means and shares of all rows."""

    def __init__(self, sampled: Profiles, totals: ClusterTotals) -> None:
        super().__init__(sampled.dataset, sampled.labels)
        self.sizes = totals.sizes[self.clusters]
        sizes = np.append(self.sizes, self.sizes.sum())
        numeric = {each.position for each in self.source.described if each.levels is None}
        for summary in self.summaries:
            column, own = summary.column, totals.by_column[summary.column.position]
            own = np.vstack([own[self.clusters], own.sum(axis=0)])
            if isinstance(summary, NumberSummary):
                with np.errstate(invalid="ignore"):
                    summary.means = own[:, 0] / own[:, 1]
                continue
            assert column.levels is not None
            if column.position in numeric:  # A flag of numbers, whose sum counts the higher one.
                sums, counts = own.T
                higher = sums - int(column.levels[0]) * counts
                own = np.c_[counts - higher, higher, sizes - counts][:, : len(column.levels)]
            summary.shares = own / sizes[:, None]


class LargeReport(RunReport):
    def __init__(self, run: Run, table: LargeTable, totals: ClusterTotals) -> None:
        super().__init__(run, [])
        self._table, self._sampled = table, self.profiles
        self.profiles = _WholeProfiles(self._sampled, totals)
        self._sampled.shown = self.profiles.shown

    @cached_property
    def rules(self) -> list[Rule]:
        return find_rules(self._sampled)

    def write_all(self, folder: Path, names: Names, reword: Reword) -> str:
        """Write the files, and return the short version for the terminal."""
        profiles = self.profiles.table()
        profiles.insert(0, unused_name("name", list(profiles)), profiles.index.map(names))
        files = [write_all_labels(self._table, folder, names), *self._write_model(folder, names)]
        files = list(map(reword, files))
        write_table(folder / "profiles.csv", profiles.reset_index(allow_duplicates=True))
        sections = self._sections(names, files)
        write_run_page(self.run, folder, self._title(), sections, self._subtitle())
        return "\n".join(
            [*self.lines(names), *files, reword("report.html has the profiles and figures.")]
        )

    @property
    def _row_counts(self) -> tuple[int, int]:
        return self._table.n_used, self._table.n_rows

    def _findings(self) -> list[str]:
        return [
            *super()._findings(),
            "The file was read in blocks. The labels, cost, sizes, means and shares are of all "
            "rows. The choice of columns, names, rules, scores, ranges, typical rows and figures "
            f"are from a sample of {len(self.profiles.labels):,}.",
        ]

    @cached_property
    def _sites(self) -> list[Section]:
        if (medoids := getattr(self.run.estimator, "medoid_indices_", None)) is None:
            return []
        source, clusters = self.profiles.source, self.profiles.clusters
        rows = source.numbers_of(medoids[clusters])
        table = pd.DataFrame({"row": rows}, pd.Index(clusters, name="cluster"))
        return [Section("Sites", "Each cluster's medoid.", table=table, name="sites")]

    @cached_property
    def _comparison(self) -> list[Section]:
        return []  # On a sample, it would not be that of the run's cost.
