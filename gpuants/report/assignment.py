"""A later table's rows, assigned to a model's clusters and compared with those of the fit."""

from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuants.data.dataset import Dataset
from gpuants.data.features import listing
from gpuants.data.later import is_caution
from gpuants.data.model import Model, Nearest
from gpuants.report.page import Section, framed, page_text, write_page
from gpuants.report.segments import tables
from gpuants.report.segments.drift import MIN_SHIFT, compare_columns
from gpuants.report.segments.labels import about_labels, on_index, source_of, write_labels
from gpuants.report.segments.wording import percent, readable, size_share
from gpuants.study.folder import Reword, open_folder
from gpuants.text import counted

_CLOSE_CALL = 1.1  # The runner-up's distance over the cluster's own.
_MAX_LISTED_CLUSTERS, _MAX_SHOWN_CLUSTERS, _MAX_SHOWN_COLUMNS = 12, 100, 40
_DISTANCE_DIGITS = 4


class Assignment:
    """The rows of a later table in a segmentation's clusters, as `Segmentation.assign` gives them.

    A notebook displays its report, and `print` gives the short version.

    Parameters
    ----------
    model : Model
        The segments' model. `Segmentation.assign` supplies it.
    dataset : Dataset
        The later table, read as the model's was.
    index : Index, default=None
        The table's index. By default rows are counted from 0.

    Attributes
    ----------
    labels : Series
        Each row's cluster, on the table's index. It is missing for a row that could not be used.
    rows : DataFrame
        For each row: `cluster`, `name`, its `distance` from the cluster in the scaled columns, the
        next nearest cluster as `runner_up`, and `runner_up_distance`.
    shares : DataFrame
        For each cluster: its `name`, `rows` and `share`, and its `fit_share`.
    drift : DataFrame
        For each feature: what it was at the fit and is now, its `shift`, and whether it `drifted`.
    notes : list of str
        How the table was read, and which categories the model has not seen.
    """

    def __init__(self, model: Model, dataset: Dataset, index: pd.Index | None = None) -> None:
        self._model, self._dataset, self._source = model, dataset, source_of(dataset)
        self._index, self._found = index, model.nearest(dataset.X)
        self.notes = dataset.notes
        self.drift = compare_columns(model, self._source.features)
        clusters = np.unique(model.clusters)
        counts = np.bincount(clusters.searchsorted(self._found.clusters), minlength=len(clusters))
        self.shares = pd.DataFrame(
            {
                "name": [model.names[cluster] for cluster in clusters],
                "rows": counts,
                "share": counts / counts.sum(),
                "fit_share": np.divide(model.sizes, sum(model.sizes)) if model.sizes else np.nan,
            },
            pd.Index(clusters, name="cluster"),
        )

    @property
    def labels(self) -> pd.Series:
        return on_index(self._found.clusters, self._source, self._index).rename("cluster")

    @property
    def rows(self) -> pd.DataFrame:
        names = ("cluster", "distance", "runner_up", "runner_up_distance")
        columns = (on_index(each, self._source, self._index) for each in self._found)
        rows = pd.DataFrame({name: each.array for name, each in zip(names, columns, strict=True)})
        rows.insert(1, "name", rows["cluster"].map(self._model.names))
        return rows.set_axis(self.labels.index)

    def save(self, folder: str | Path) -> Path:
        """Write labels.csv and report.html, and return the folder."""
        with open_folder(Path(folder).expanduser(), "assignment") as output:
            output.inputs += filter(None, [self._dataset.path])
            self.write(output.staging, output.reword)
            output.publish_and_warn()
        return output.path

    def write(self, folder: Path, reword: Reword | None = None) -> str:
        """Write the files of `save` straight into a folder, and return a few lines about them."""
        reword = reword or str
        files = reword(self._write_labels(folder))
        write_page(folder / "report.html", self._title(), self._sections([files]))
        return f"{self}\n{files}\n{reword('report.html')} compares these rows with the fit's."

    def __repr__(self) -> str:
        lines = [*self.notes, f"{self._title()}.", "cluster      rows   share  at fit  name"]
        lines += [
            f"{row.Index:>7} {row.rows:>9,} {size_share(row.share):>7} "
            f"{_fit_share(row.fit_share):>7}  {row.name}"
            for row in self._largest(_MAX_LISTED_CLUSTERS).itertuples()
        ]
        if (left := len(self.shares) - _MAX_LISTED_CLUSTERS) > 0:
            lines.append(f"    and {left:,} smaller clusters")
        return "\n".join([*lines, self._about_drift()])

    def _repr_html_(self) -> str:
        return framed(page_text(self._title(), self._sections([])))

    def _write_labels(self, folder: Path) -> str:
        found = self._found
        more = distance_columns(found, float(np.median(found.distances)))
        write_labels(folder / "labels.csv", self._source, found.clusters, self._model.names, more)
        return f"{about_labels(self._source)} It also has each row's distance and runner-up."

    def _title(self) -> str:
        rows = counted(int(self.shares["rows"].sum()), "row")
        return f"{self._dataset.name}: {rows} assigned to {len(self.shares)} clusters"

    def _largest(self, count: int) -> pd.DataFrame:
        return self.shares.nlargest(count, "rows").sort_index()

    def _about_drift(self) -> str:
        if not self._model.sizes:
            return "This model has no record of its fit to compare with; a new fit makes one."
        drifted = self.drift.index[self.drift["drifted"]].tolist()
        return (
            f"Drifted since the fit: {listing(drifted)}." if drifted else "No column has drifted."
        )

    def _sections(self, files: list[str]) -> list[Section]:
        cautions = [note for note in self.notes if is_caution(note)]
        summary = [self._about_drift(), *cautions, *files]
        return [
            Section("Summary", "\n\n".join(summary)),
            self._shares_section(),
            *([self._drift_section()] if len(self.drift) else []),
            Section("Data", "\n\n".join(note for note in self.notes if note not in cautions)),
        ]

    def _shares_section(self) -> Section:
        found, rows = self._found, []
        is_close = found.runner_up_distances < _CLOSE_CALL * found.distances
        for row in self._largest(_MAX_SHOWN_CLUSTERS).itertuples():
            own = found.clusters == row.Index
            change = "" if np.isnan(row.fit_share) else f"{100 * (row.share - row.fit_share):+.1f}"
            texts = [f"{row.rows:,}", size_share(row.share), _fit_share(row.fit_share), change]
            if own.any():
                texts += [readable(np.median(found.distances[own])), percent(is_close[own].mean())]
            cells = tables.cells(map(escape, texts), "number")
            rows.append(tables.named(row.Index, self._model.names) + cells)
        headings = "rows", "share", "at the fit", "change in points", "distance", "close calls"
        text = (
            "The distance is the median from a row to its cluster, in the scaled columns. A row is "
            f"a close call if its runner-up is under {_CLOSE_CALL - 1:.0%} farther."
        )
        head = tables.named_head() + tables.cells(headings, tag="th")
        return Section("Clusters", text, html=tables.table(head, rows))

    def _drift_section(self) -> Section:
        shown = self.drift.head(_MAX_SHOWN_COLUMNS)
        rows = [
            tables.cells(map(escape, (str(name), before, now)), "words")
            + tables.cells([escape(percent(shift)), "drifted" if drifted else ""], "number")
            for name, before, now, shift, drifted in shown.itertuples()
        ]
        text = (
            "The shift is the share of rows that would have to change their category, or their "
            "fifth of the fit's rows, to restore the fit's mix. A column has drifted if that is "
            f"{MIN_SHIFT:.0%} or more, and too much to be chance."
        )
        head = tables.cells(["column", "at the fit", "now"], "words", "th")
        head += tables.cells(["shift", ""], tag="th")
        return Section("Drift", text, html=tables.table(head, rows))


def distance_columns(found: Nearest, usual_distance: float) -> dict[str, pa.Array]:
    """What the labels' file has after each row's cluster."""
    return {
        "cluster_distance": _rounded(found.distances, usual_distance),
        "runner_up": pa.array(found.runners_up, mask=found.runners_up < 0),
        "runner_up_distance": _rounded(found.runner_up_distances, usual_distance),
    }


def _fit_share(share: float) -> str:
    return "" if np.isnan(share) else size_share(share)


def _rounded(distances: np.ndarray, usual: float) -> pa.Array:
    """Round to a few digits of the usual distance. A row without a runner-up gets null."""
    digits = _DISTANCE_DIGITS - (int(np.floor(np.log10(usual))) if 0 < usual < np.inf else 0)
    return pa.array(distances.round(digits), mask=~np.isfinite(distances))
