"""The passes over a large file: sample it, store its numbers, fit, and label and add up its rows.

The numbers go into a scratch folder, so that the fit's own passes do not parse the file again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gpuants.data.dataset import Dataset, Scaling, Source
from gpuants.data.large.pieces import Part, Piece, cut_file, reading, sheet_of
from gpuants.data.large.recipe import Recipe, unchecked_total
from gpuants.data.large.totals import ClusterTotals, Moments, Remarks, scaled_as_all_rows
from gpuants.data.reader import ReadOptions
from gpuants.engine.core.batch import Progress
from gpuants.engine.fit_many import fit_many
from gpuants.engine.streaming.blocks import merge
from gpuants.study.fitting import structure_left_to_report
from gpuants.study.job import Job, Run, load_dataset
from gpuants.study.large.workers import Found, Item, Workers
from gpuants.study.scores import scored_run

SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 100_000, 2000, 2**22
_RUN_LENGTH = 8  # Rows are sampled in short runs, in which a running ID still shows.
_MIN_ROWS_ABOVE_A_TOTAL, _TOTAL_TOLERANCE = 100, 0.1  # It also adds the rows that have gaps.


class Stored(NamedTuple):
    """A part's rows in the scratch folder."""

    stem: Path
    piece: int
    n_rows: int
    n_used: int

    def save(self, name: str, array: np.ndarray) -> None:
        np.save(f"{self.stem}.{name}.npy", array)

    def load(self, name: str) -> np.ndarray:
        return np.load(f"{self.stem}.{name}.npy")

    def labels(self) -> np.ndarray:
        """Each row's cluster, or -1 if it was not used."""
        labels = np.full(self.n_rows, -1, np.int32)
        if self.n_used:
            labels[self.load("places")] = self.load("labels")
        return labels


class _Survey(NamedTuple):
    moments: Moments | None
    remarks: Remarks

    def merged(self, later: Self) -> Self:
        known = [each for each in (self.moments, later.moments) if each]
        return type(self)(merge(known) if known else None, self.remarks.merged(later.remarks))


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

    def load(self, stem: str) -> np.ndarray:
        return self.of(np.load(f"{stem}.values.npy"))


class LargeTable:
    """A file, read twice as it is made. `stage` shows the progress of a step with that name."""

    def __init__(
        self,
        job: Job,
        workers: Workers,
        scratch: Path,
        stage: Callable[[str], AbstractContextManager[Progress]],
    ) -> None:
        self._job, self._workers, self._stage, self.scratch = job, workers, stage, scratch
        self.path = Path(str(job.data["path"])).absolute()
        options = ReadOptions.from_settings(job.loader_arguments)
        try:
            with reading():
                self.file = cut_file(self.path, options, scratch)
                self._part, sample = self._read_sample()
                assert isinstance(sample.source, Source)
                self._recipe = Recipe.of(sample.source, options)
                moments, remarks = self._store()
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error
        self.n_rows, self.n_used = sum(each.n_rows for each in self.stored), moments.n_rows
        of_sample = f"The next notes are from a sample of {len(self._part.row_numbers):,} rows."
        notes = [*self.file.notes, *remarks.lines(), of_sample, *sample.notes]
        sample = replace(sample, name=self.path.name, path=self.path, notes=notes)
        self.sample = scaled_as_all_rows(sample, moments)
        self._features = _Features(self._recipe, self.sample.scaling, sample.features)

    def map(
        self, name: str, function: Callable[[Item], Found], items: Sequence[Item]
    ) -> Iterator[Found]:
        with self._stage(name) as progress:
            for done, result in enumerate(self._workers.map(function, items), 1):
                progress(done / len(items))
                yield result

    def fit(self, estimator: Any) -> tuple[Run, ClusterTotals]:
        """Fit and label all rows. The run's data set and labels are those of the sample."""
        used, d = [each for each in self.stored if each.n_used], len(self.sample.features)
        shapes = {str(each.stem): (each.n_used, d) for each in used}
        with self._stage(self._job.method_name) as progress, structure_left_to_report():
            table = self._workers.table(self._features.load, shapes)
            fit_many([estimator], table, progress=progress)
        estimator.labels_ = estimator.outliers_ = None  # They count the rows of `table`.
        label = partial(_label, self._features, copy(estimator))
        totals, examples = merge(self.map("Labelling", label, used))
        sampled = set(estimator.predict(self.sample.X).tolist())
        medoids = [_row_at(used, index) for index in getattr(estimator, "medoid_indices_", [])]
        dataset = self._sample_with(medoids or [examples[c] for c in examples.keys() - sampled])
        if medoids:
            numbers = _used_numbers(dataset).tolist()
            estimator.medoid_indices_ = np.array([numbers.index(row) for _, row in medoids])
        estimator.labels_ = estimator.predict(dataset.X)
        return scored_run(self._job, dataset, estimator), totals

    def _read_sample(self) -> tuple[Part, Dataset]:
        n_rows, width = self.file.shape
        wanted = min(SAMPLE_ROWS, max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // width))
        draw = partial(_draw, wanted / n_rows, self._job.seed)
        part = Part.joined(list(self.map("Sampling", draw, self.file.pieces)))
        sheet = sheet_of(part, self.file.separator)
        sample = load_dataset(replace(self._job, data=self._job.data | {"path": sheet}))
        if sample.has_places:
            raise ValueError(
                "distances over the globe need all rows at once; data.places=false takes "
                "latitude and longitude as ordinary numbers"
            )
        return part, sample

    def _store(self) -> tuple[Moments, Remarks]:
        store, self.stored = partial(_store, self._recipe, self.scratch), list[Stored]()
        survey = _Survey(None, Remarks({}))
        for stored, own in self.map("Reading", store, list(enumerate(self.file.pieces))):
            self.stored += stored
            survey = survey.merged(own)
        assert survey.moments is not None  # The sample had rows.
        if self.file.separator and self._recipe.options.totals == "drop":
            self._refuse_grand_total(survey.moments)
        return survey.moments, survey.remarks

    def _refuse_grand_total(self, moments: Moments) -> None:
        last, count = [each for each in self.stored if each.n_used][-1], self._recipe.n_numbers
        claimed = last.load("values")[:count, -1]
        sums = moments.means[:count] * moments.n_rows - claimed
        adds_up = np.isclose(claimed, sums, rtol=_TOTAL_TOLERANCE, atol=0) & (claimed != 0)
        if moments.n_rows > _MIN_ROWS_ABOVE_A_TOTAL and 2 * adds_up.sum() > count:
            raise unchecked_total(last.load("numbers")[-1])

    def _sample_with(self, rows: list[tuple[int, int]]) -> Dataset:
        """The sample and these rows, so that the report can describe the smallest clusters too."""
        sample, present = self.sample, set(_used_numbers(self.sample).tolist())
        if not (rows := [(piece, number) for piece, number in rows if number not in present]):
            return sample
        assert isinstance(sample.source, Source)
        take = partial(_take, [number for _, number in rows])
        pieces = [self.file.pieces[piece] for piece in sorted({piece for piece, _ in rows})]
        added = list(self._workers.map(take, pieces))
        part = Part.joined([self._part.take(sample.source.used_rows), *added])
        places, values, _ = self._recipe.read(part)
        described = [
            replace(column, values=own if column.levels is None else own.clip(0).astype(np.int16))
            for column, own in zip(self._recipe.columns, values, strict=True)
        ]
        source = replace(
            sample.source,
            columns=sheet_of(part, self.file.separator).columns,
            row_numbers=part.row_numbers,
            used_rows=places,
            described=described,
        )
        unknown = np.full(len(part.row_numbers) - len(sample.X), np.nan)
        return replace(
            sample,
            X=self._features.of(values),
            unscaled=self._recipe.features(values),
            truth=None if sample.truth is None else np.r_[sample.truth, unknown][places],
            source=source,
        )


def _used_numbers(dataset: Dataset) -> np.ndarray:
    assert isinstance(dataset.source, Source)
    return dataset.source.row_numbers[dataset.source.used_rows]


def _row_at(parts: list[Stored], index: int) -> tuple[int, int]:
    """The piece and the number of a row, from its place among the used ones."""
    starts = np.cumsum([0, *(part.n_used for part in parts)])
    at = int(starts.searchsorted(index, "right")) - 1
    return parts[at].piece, int(parts[at].load("numbers")[index - starts[at]])


def _draw(share: float, seed: int, piece: Piece) -> Part:
    generator, drawn = np.random.default_rng([seed, piece.first_row]), []
    for part in piece.parts():
        n_rows = len(part.row_numbers)
        is_drawn = generator.random(math.ceil(n_rows / _RUN_LENGTH)) < share
        drawn.append(part.take(np.flatnonzero(is_drawn.repeat(_RUN_LENGTH)[:n_rows])))
    return Part.joined(drawn)


def _take(numbers: list[int], piece: Piece) -> Part:
    parts = piece.parts()
    return Part.joined(
        [each.take(np.flatnonzero(np.isin(each.row_numbers, numbers))) for each in parts]
    )


def _store(
    recipe: Recipe, scratch: Path, numbered: tuple[int, Piece]
) -> tuple[list[Stored], _Survey]:
    (position, piece), stored, surveys = numbered, [], []
    for part in piece.parts():
        places, values, remarks = recipe.read(part)
        first_row, n_rows = int(part.row_numbers[0]), len(part.row_numbers)
        own = Stored(scratch / f"{position}-{first_row}", position, n_rows, len(places))
        own.save("values", values)
        own.save("places", places)
        own.save("numbers", part.row_numbers[places])
        stored.append(own)
        moments = Moments.of(recipe.features(values)) if len(places) else None
        surveys.append(_Survey(moments, Remarks.of(remarks)))
    return stored, merge(surveys)


def _label(features: _Features, estimator: Any, stored: Stored) -> _Labelled:
    values, k = stored.load("values"), len(estimator.cluster_centers_)
    labels = estimator.predict(features.of(values))
    stored.save("labels", labels)
    clusters, places = np.unique(labels, return_index=True)
    numbers = stored.load("numbers")[places].tolist()
    examples = {int(c): (stored.piece, row) for c, row in zip(clusters, numbers, strict=True)}
    return _Labelled(ClusterTotals.of(features.recipe.columns, values, labels, k), examples)
