"""`segment`: from a table to named segments, their report, and a model for later tables."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, clone

from gpuants.data.later import is_caution, read_later_file
from gpuants.data.model import Model, read_model
from gpuants.data.reader import TableLike
from gpuants.report.assignment import Assignment
from gpuants.report.page import Section, framed
from gpuants.report.run import RunReport
from gpuants.report.segments.labels import on_index, unused_name
from gpuants.study.files import write_atomically
from gpuants.study.fitting import fit_all, structure_left_to_report
from gpuants.study.folder import Reword, open_folder
from gpuants.study.job import (
    TABLE_LOADER,
    Job,
    Run,
    build_estimator,
    defaults_of,
    load_dataset,
    method_input,
    suits_auto,
    unknown_key,
)
from gpuants.study.scores import scored_run


def segment(
    table: TableLike,
    n_clusters: int | str = "auto",
    *,
    method: BaseEstimator | None = None,
    scale: str | None = None,
    device: str = "auto",
    random_state: int = 0,
    **options: Any,
) -> "Segmentation":
    """Find the groups in a table, and explain them.

    It gives the same result as `python -m gpuants data.path=FILE`, and a DataFrame gives the same
    as its CSV file.

    Parameters
    ----------
    table : DataFrame, str or Path
        The table, or any file that `read_table` reads.
    n_clusters : int or "auto", default="auto"
        The number of segments, which `AntKMeans` then finds. With "auto", `AutoAnts` chooses
        their number and their shape.
    method : estimator, default=None
        A clusterer to use instead, with all its own settings. A copy of it is fitted.
    scale : {"auto", "standard", "minmax", "robust", "log", "none"}, default=None
        How the numbers are scaled. None is "auto", which standardises them and takes the logarithm
        of those with a long tail. For the cosine metric it is "none".
    device : {"auto", "cpu", "gpu"}, default="auto"
        Where to run.
    random_state : int, default=0
        The seed.
    **options
        The options of `read_table`, such as `columns`, `exclude`, `label` and `missing`. Messages
        call them `data.columns` and so on.

    Returns
    -------
    Segmentation
        A notebook displays it as the report.

    Examples
    --------
    >>> import gpuants, pandas as pd
    >>> rows = [(10, "free"), (12, "free"), (9, "free"), (95, "paid"), (90, "paid")] * 10
    >>> customers = pd.DataFrame(rows, columns=["spend", "plan"])
    >>> segments = gpuants.segment(customers, n_clusters=2)
    >>> sorted(segments.rules["rule"])
    ['spend at most 50', 'spend over 50']
    """
    if not isinstance(table, pd.DataFrame | str | Path):
        library = type(table).__module__.partition(".")[0]  # Dask and Polars have DataFrames too.
        kind = f"{library}.{type(table).__name__}".removeprefix("builtins.")
        raise ValueError(f"table must be a pandas DataFrame or a path, got {kind}")
    _check_options(options, "segment")
    if method is not None and n_clusters != "auto":
        raise ValueError("with method=, give the number of clusters to the method itself")
    data = {
        "loader": TABLE_LOADER,
        "path": table,
        "n_clusters": n_clusters,
        "scale": scale,
    } | options
    name, settings = _method_config(method, data)
    job = Job("file", data, name, settings, random_state, device)
    dataset = load_dataset(job)
    if dataset.is_sparse:
        raise ValueError("sparse rows have no named columns to describe; fit AntKMeans to them")
    estimator = build_estimator(job, dataset) if method is None else clone(method)
    with structure_left_to_report():
        fit_all([estimator], method_input(job, dataset), dataset, lambda share: None)
    return Segmentation.from_run(scored_run(job, dataset, estimator), index=_index_of(table))


class Segmentation:
    """A table's segments, as `segment` finds them or `Segmentation.load` reads them.

    A notebook displays its report, and `print` gives the short version. Its methods are
    `assign(table)`, `rename(names)`, `save(folder)` and `Segmentation.load(path)`.

    Parameters
    ----------
    origin : RunReport or Model
        The fit or the saved model. `segment` and `load` supply it.
    index : Index, default=None
        The table's index. By default rows are counted from 0.

    Attributes
    ----------
    labels : Series
        Each row's cluster, on the table's index. It is missing for a row that was not used.
    names : dict
        Each cluster's name. `labels.map(names)` names the rows.
    profiles : DataFrame
        For each cluster: its name, rows and share, and for every column, used or not, a number's
        mean, a flag's rate, or the share of each category.
    rules : DataFrame
        For each of the 30 largest clusters: its `name` and `rule`. `precision` is the share of the
        rows that meet the rule which are in the cluster, and `recall` the share of the cluster's
        rows that meet it.
    notes : list of str
        Which rows and columns were used, and why others were not.
    estimator : estimator
        The fitted method. Like `labels` and `notes`, it is not part of a saved model.
    """

    def __init__(self, origin: RunReport | Model, index: pd.Index | None = None) -> None:
        self._origin, self._index = origin, index
        self._loaded_from: Path | None = None
        self.names = dict(origin.names)

    @classmethod
    def from_run(
        cls, run: Run, sections: Sequence[Section] = (), index: pd.Index | None = None
    ) -> Self:
        """Describe a finished run. `sections` are the method's own part of the report."""
        return cls(RunReport(run, sections), index)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model.json, or the folder that holds one."""
        path = Path(path).expanduser()
        loaded = cls(read_model(path))
        loaded._loaded_from = (path / "model.json" if path.is_dir() else path).resolve()
        return loaded

    @property
    def labels(self) -> pd.Series:
        profiles = self._report("labels").profiles
        return on_index(profiles.labels, profiles.source, self._index).rename("cluster")

    @property
    def notes(self) -> list[str]:
        return self._report("notes").run.dataset.notes

    @property
    def estimator(self) -> Any:
        return self._report("estimator").run.estimator

    @property
    def profiles(self) -> pd.DataFrame:
        if isinstance(self._origin, RunReport):
            return self._with_names(self._origin.profiles.table())
        clusters = pd.Index(sorted(self.names), name="cluster")
        return self._with_names(pd.DataFrame(self._origin.profiles, clusters))

    @property
    def rules(self) -> pd.DataFrame:
        columns = ["cluster", "rule", "precision", "recall"]
        rules = [
            (each.cluster, each.text, each.precision, each.recall) for each in self._origin.rules
        ]
        return self._with_names(pd.DataFrame(rules, columns=columns).set_index("cluster"))

    def rename(self, names: Mapping[int | str, str] | Sequence[str]) -> Self:
        """Rename segments in place, by number or present name, or all of them from a list."""
        if isinstance(names, str) or not isinstance(names, Mapping | Sequence):
            raise ValueError(f"names must be a list, or a dict such as {{0: 'New'}}; got {names!r}")
        if not isinstance(names, Mapping):
            if len(names) != len(self.names):
                raise ValueError(f"there are {len(self.names)} clusters, but {len(names)} names")
            names = dict(zip(sorted(self.names), names, strict=True))
        clusters = {name: cluster for cluster, name in self.names.items()}
        clusters |= {str(cluster): cluster for cluster in self.names}
        renamed = dict(self.names)
        for old, new in names.items():
            if str(old) not in clusters:
                raise ValueError(f"there is no cluster {old!r}; the clusters are {self.names}")
            if new is None or not str(new).strip():
                raise ValueError(f"the name of cluster {old!r} is empty")
            renamed[clusters[str(old)]] = str(new)
        self.names = renamed
        return self

    def assign(self, table: TableLike, **options: Any) -> Assignment:
        """Assign a later table's rows to the segments. `options` say how a file is written.

        It warns of categories that the fit did not have, and of columns in other units.
        """
        _check_options(options, "assign")
        model = self._model()
        dataset = read_later_file(model, options | {"path": table})
        for note in filter(is_caution, dataset.notes):
            warnings.warn(note, stacklevel=2)
        return Assignment(model, dataset, _index_of(table))

    def save(self, folder: str | Path) -> Path:
        """Write labels.csv, profiles.csv, model.json and report.html, and return the folder.

        They replace an earlier run's files, but never your own. A loaded model writes only
        model.json.
        """
        folder = Path(folder).expanduser()
        is_fit = isinstance(self._origin, RunReport)
        with open_folder(folder, "run") as output:
            if not is_fit and (folder / "model.json").resolve() == self._loaded_from:
                write_atomically(folder / "model.json", self._model().to_json().encode())
                return output.path
            if is_fit:
                output.inputs += filter(None, [self._report("files").run.dataset.path])
            self.write(output.staging, output.reword)
            output.publish_and_warn(keep_earlier=not is_fit)
        return output.path

    def write(self, folder: Path, reword: Reword | None = None) -> str:
        """Write the files of `save` straight into a folder, and return a few lines about them."""
        reword = reword or str
        if isinstance(self._origin, RunReport):
            return self._origin.write(folder, self.names, self.profiles, reword)
        write_atomically(folder / "model.json", self._model().to_json().encode())
        return "model.json has the model."

    def __repr__(self) -> str:
        if isinstance(self._origin, RunReport):
            return "\n".join(self._origin.lines(self.names))
        return "\n".join(f"{cluster:>7}  {name}" for cluster, name in sorted(self.names.items()))

    def _repr_html_(self) -> str:
        if isinstance(self._origin, RunReport):
            return framed(self._origin.page(self.names))
        return self.profiles.to_html() + self.rules.to_html()

    def _model(self) -> Model:
        model = self._origin.model if isinstance(self._origin, RunReport) else self._origin
        if model is None:
            raise ValueError("this method or metric gives no model, so it cannot assign new rows")
        return replace(model, names=self.names)

    def _report(self, wanted: str) -> RunReport:
        if not isinstance(self._origin, RunReport):
            raise AttributeError(f"a saved model has no {wanted}; assign(table) labels a table")
        return self._origin

    def _with_names(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(0, unused_name("name", list(table)), table.index.map(self.names))
        return table


def _method_config(
    method: BaseEstimator | None, data: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Return a name, and as much of a `method` config as decides how the table is read."""
    if method is None and suits_auto(data):
        return "auto", {"estimator": "gpuants.AutoAnts"}
    if method is None:
        return "ant_kmeans", {"estimator": "gpuants.AntKMeans"}
    if not isinstance(method, BaseEstimator) or not hasattr(method, "fit_predict"):
        raise ValueError(f"method must be a clusterer, such as AntKMedoids(4); got {method!r}")
    from gpuants import Deneubourg, EntropyAnts

    settings = {"categorical": isinstance(method, EntropyAnts | Deneubourg)}
    return type(method).__name__, settings | {"metric": method.get_params().get("metric")}


def _check_options(options: Mapping[str, Any], owner: str) -> None:
    known = set(defaults_of(TABLE_LOADER)) - {"path", "categorical"}
    for name in options.keys() - known:
        raise unknown_key("", name, known, owner)


def _index_of(table: TableLike) -> pd.Index | None:
    return table.index if isinstance(table, pd.DataFrame) else None
