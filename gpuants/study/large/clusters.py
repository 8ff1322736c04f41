"""Give each stored row of a large file its cluster: by a new fit, or by a saved model."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuants.data.cells.sheet import Sheet
from gpuants.data.dataset import Dataset, Scaling, Source
from gpuants.data.large.pieces import Part
from gpuants.data.large.recipe import Recipe
from gpuants.data.large.sample import rows_numbered
from gpuants.data.large.totals import ClusterTotals
from gpuants.data.model import Model
from gpuants.engine.fit_many import fit_many
from gpuants.engine.streaming.blocks import merge
from gpuants.study.fitting import structure_left_to_report
from gpuants.study.job import Job, Run, load_dataset
from gpuants.study.large.passes import LargeTable, Stored
from gpuants.study.scores import scored_run


class _Labelled(NamedTuple):
    totals: ClusterTotals
    examples: dict[int, tuple[int, int]]  # For each cluster, a row's piece and number.

    def merged(self, later: Self) -> Self:
        return type(self)(self.totals.merged(later.totals), later.examples | self.examples)


@dataclass(frozen=True)
class _Features:
    recipe: Recipe
    scaling: Scaling | None
    names: list[str]

    def of(self, values: np.ndarray) -> np.ndarray:
        X = self.recipe.features(values)
        return X if self.scaling is None else self.scaling.apply(X, self.names)

    def load(self, stored: Stored) -> np.ndarray:
        return self.of(stored.load("values"))


def read_for_fit(job: Job, sheet: Sheet) -> Dataset:
    sample = load_dataset(replace(job, data=job.data | {"path": sheet}))
    if sample.has_places:
        raise ValueError(
            "distances over the globe need all rows at once; data.places=false takes "
            "latitude and longitude as ordinary numbers"
        )
    return sample


def fit_rows(
    table: LargeTable, sample: Dataset, job: Job, estimator: Any
) -> tuple[Run, ClusterTotals]:
    """Fit and label all rows, scaled as `sample` is. The run's data and labels are the sample's."""
    features, used = _Features(table.recipe, sample.scaling, sample.features), table.used
    shapes = {each: (each.n_used, len(sample.features)) for each in used}
    with table.stage(job.method_name) as progress, structure_left_to_report():
        load_weights = None if sample.weight is None else partial(Stored.load, name="weights")
        X, weights = table.workers.table(shapes, features.load, load_weights)
        fit_many([estimator], X, weights, progress)
    estimator.labels_ = estimator.outliers_ = None  # They count the rows of `X`.
    label = partial(_label, features, copy(estimator))
    totals, examples = merge(table.map("Labelling", label, used))
    sampled = set(estimator.predict(sample.X).tolist())
    medoids = [_row_at(used, index) for index in getattr(estimator, "medoid_indices_", [])]
    wanted = medoids or [examples[c] for c in examples.keys() - sampled]
    dataset = _sample_with(table, sample, features, wanted)
    if medoids:
        numbers = _source(dataset).numbers_of().tolist()
        estimator.medoid_indices_ = np.array([numbers.index(row) for _, row in medoids])
    estimator.labels_ = estimator.predict(dataset.X)
    return scored_run(job, dataset, estimator), totals


def assign_rows(table: LargeTable, model: Model) -> np.ndarray:
    """Store each field of `model.nearest` for all rows, and return the clusters' sizes."""
    assign = partial(_assign, table.recipe, model)
    return sum(table.map("Assigning", assign, table.used), np.zeros(1, int))


def _sample_with(
    table: LargeTable, sample: Dataset, features: _Features, rows: list[tuple[int, int]]
) -> Dataset:
    """The sample and these rows, so that the report can describe the smallest clusters too."""
    source, recipe = _source(sample), table.recipe
    present = set(source.numbers_of().tolist())
    if not (rows := [(piece, number) for piece, number in rows if number not in present]):
        return sample
    take = partial(rows_numbered, [number for _, number in rows])
    pieces = [table.file.pieces[piece] for piece in sorted({piece for piece, _ in rows})]
    part = Part.joined([table.sampled.take(source.used_rows), *table.workers.map(take, pieces)])
    read = recipe.read(part)
    described = [
        replace(column, values=own if column.levels is None else own.clip(0).astype(np.int16))
        for column, own in zip(recipe.columns, read.values, strict=True)
    ]
    source = replace(
        source,
        columns=table.sheet_of(part).columns,
        row_numbers=part.row_numbers,
        used_rows=read.places,
        described=described,
    )
    unknown = np.full(len(part.row_numbers) - len(sample.X), np.nan)
    if sample.weight is not None and read.weights is not None:
        sample = replace(sample, weight=replace(sample.weight, values=read.weights))
    return replace(
        sample,
        X=features.of(read.values),
        unscaled=recipe.features(read.values),
        truth=None if sample.truth is None else np.r_[sample.truth, unknown][read.places],
        source=source,
    )


def _source(dataset: Dataset) -> Source:
    assert isinstance(dataset.source, Source)
    return dataset.source


def _row_at(parts: list[Stored], index: int) -> tuple[int, int]:
    """The piece and the number of a row, from its place among the used ones."""
    starts = np.cumsum([0, *(part.n_used for part in parts)])
    at = int(starts.searchsorted(index, "right")) - 1
    return parts[at].piece, int(parts[at].load("numbers")[index - starts[at]])


def _label(features: _Features, estimator: Any, stored: Stored) -> _Labelled:
    values, k = stored.load("values"), len(estimator.cluster_centers_)
    labels = estimator.predict(features.of(values))
    stored.save("clusters", labels)
    clusters, places = np.unique(labels, return_index=True)
    numbers = stored.load("numbers")[places].tolist()
    examples = {int(c): (stored.piece, row) for c, row in zip(clusters, numbers, strict=True)}
    return _Labelled(ClusterTotals.of(features.recipe.columns, values, labels, k), examples)


def _assign(recipe: Recipe, model: Model, stored: Stored) -> np.ndarray:
    found = model.nearest(recipe.features(stored.load("values")))
    for name, array in found._asdict().items():
        stored.save(name, array)
    return np.bincount(found.clusters, minlength=model.clusters.max() + 1)
