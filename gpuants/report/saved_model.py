"""The model that a run saves, and what a user should know about it."""

from dataclasses import replace

import numpy as np

from gpuants.data.dataset import Scaling, Source
from gpuants.data.gaps import fill_gaps
from gpuants.data.model import ORDERS, Model, Rule, summarise_columns
from gpuants.report.run_figures import rows_of_every_cluster
from gpuants.report.segments.profiles import Profiles
from gpuants.study.job import Run

_EXAMPLE_ROWS = 2000
_ROWS_TO_CHECK = 20_000
_MIN_ROWS_IN_A_STORED_PROFILE = 5  # The means of fewer would give away rows' other columns.
_METRICS = (*ORDERS, "minkowski", "path", "great_circle", "gower")


class SavedModel:
    """A run's clusters as labelled points: their centres, or else examples of their rows."""

    def __init__(self, run: Run, profiles: Profiles, rules: list[Rule]) -> None:
        self._run, self._profiles = run, profiles
        dataset, estimator, source = run.dataset, run.estimator, profiles.source
        self._metric = getattr(estimator, "metric", "euclidean")
        self._rows, features = dataset.original, dataset.features
        scaling = dataset.scaling or Scaling.identity(len(features))
        order = ORDERS.get(self._metric) or float(getattr(estimator, "p", None) or 2)
        if dataset.categories is not None:
            self._rows, features = _with_indicators(source)
            scaling = Scaling.identity(len(features))
        if self._is_mixed:
            scaling, order = _as_gower(scaling, scaling.apply(self._rows, features), source), 1.0
        points, clusters = self._points(scaling, features)
        figures = profiles.table()
        hidden = np.zeros(figures.shape, bool)
        hidden[profiles.sizes < _MIN_ROWS_IN_A_STORED_PROFILE, 2:] = True  # After the two sizes.
        figures = figures.astype(object).mask(hidden | figures.isna(), None)
        self.model = Model(
            run.method,
            features,
            scaling,
            source.fill_values,
            order=order,
            by_angle=self._metric == "cosine",
            points=points,
            clusters=clusters,
            options=source.options,
            columns=summarise_columns(source),
            categories=source.categories,
            date_orders=source.date_orders,
            sizes=profiles.sizes.tolist(),
            rules=rules,
            profiles=dict(zip(figures, figures.to_numpy().T.tolist(), strict=True)),
        )

    @staticmethod
    def is_possible(run: Run, source: Source) -> bool:
        """Say whether model.json can hold the run's distance, and how its table was encoded."""
        is_encoded = run.dataset.categories is None or bool(source.categories)
        return is_encoded and getattr(run.estimator, "metric", "euclidean") in _METRICS

    def describe(self) -> str:
        """Say how it assigns rows, how often that differs from the fit, and what it gives away."""
        model, labels = self.model, self._profiles.labels
        checked = slice(None, None, 1 + len(labels) // _ROWS_TO_CHECK)
        agreement = np.mean(model.assign(self._rows[checked]) == labels[checked])
        kind = "centre" if self._has_centres else "example row"
        text = f"model.json assigns a later file to the same clusters, by the nearest {kind}."
        if agreement < 1:
            text += f" On this data that rule differs from the fit in {1 - agreement:.2%} of rows."
        # Medoids are rows, and so is the mean of a cluster of one.
        are_rows = self._medoids is not None or not self._has_centres
        if copied := len(model.points) if are_rows else self._rows_alone():
            text += f" It holds the features of {copied:,} of your rows, so share it as you would"
            text += " those."
        return text

    @property
    def _is_mixed(self) -> bool:
        return self._metric == "gower" or self._run.dataset.categories is not None

    @property
    def _medoids(self) -> np.ndarray | None:
        return getattr(self._run.estimator, "medoid_indices_", None)

    @property
    def _has_centres(self) -> bool:
        """Whether the model's points are centres, and not example rows."""
        estimator = self._run.estimator
        if self._is_mixed:
            return self._medoids is not None
        if getattr(estimator, "prototypes_", None) is not None:
            return estimator.k_choice_.shape == "round"
        return getattr(estimator, "cluster_centers_", None) is not None and self._metric != "path"

    def _points(self, scaling: Scaling, features: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled points, and the cluster of each."""
        estimator, profiles = self._run.estimator, self._profiles
        if (prototypes := getattr(estimator, "prototypes_", None)) is not None:
            has_rows = np.isin(estimator.prototype_labels_, profiles.clusters)
            return prototypes[has_rows], estimator.prototype_labels_[has_rows]
        clusters = profiles.clusters
        if self._is_mixed and self._medoids is not None:
            return scaling.apply(self._rows[self._medoids[clusters]], features), clusters
        if self._has_centres:
            return np.asarray(estimator.cluster_centers_, float)[clusters], clusters
        rows = rows_of_every_cluster(profiles.members, _EXAMPLE_ROWS)
        return scaling.apply(self._rows[rows], features), profiles.labels[rows]

    def _rows_alone(self) -> int:
        """Count the points of the clusters that have one for each of their rows."""
        counts = np.bincount(self.model.clusters)[self._profiles.clusters]
        return int(counts[counts == self._profiles.sizes].sum())


def _with_indicators(source: Source) -> tuple[np.ndarray, list[str]]:
    """Return the features as a later file is read, with the numbers first, and their names."""
    n_numbers = len(source.features) - len(source.categories)
    numbers, coded = source.features[:n_numbers], source.features[n_numbers:]
    blocks, names = [column.values for column in numbers], [column.name for column in numbers]
    if blocks and source.fill_values is not None:
        blocks = [fill_gaps(np.column_stack(blocks), source.fill_values)]
    for category, column in zip(source.categories, coded, strict=True):
        blocks.append(category.indicators(column.values))
        names += category.features
    return np.column_stack(blocks), names


def _as_gower(scaling: Scaling, scaled: np.ndarray, source: Source) -> Scaling:
    """Rescale so that the Manhattan distance is Gower's, times the number of columns.

    A number counts by its range. Two answers differ in two indicators, or in a flag's only one.
    """
    ranges = np.ptp(scaled, axis=0)
    ranges[ranges == 0] = 1
    steps = [min(2, len(each.marked)) for each in source.categories for _ in each.marked]
    ranges[len(ranges) - len(steps) :] = steps
    return replace(
        scaling,
        kind=scaling.kind if scaling.kind in ("auto", "log") else "minmax",
        offset=scaling.offset + scaling.divisor * scaled.min(axis=0),
        divisor=scaling.divisor * ranges,
    )
