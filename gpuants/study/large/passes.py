"""The first passes over a large file: sample it, and store its numbers.

The numbers go into a scratch folder, so that later passes do not parse the file again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from gpuants.data.cells.sheet import Sheet
from gpuants.data.dataset import Dataset
from gpuants.data.large.outline import Outline
from gpuants.data.large.pieces import Part, Piece, cut_file, reading, sheet_of
from gpuants.data.large.recipe import Recipe
from gpuants.data.large.sample import Drawn
from gpuants.data.large.totals import Moments, Remarks
from gpuants.data.reader import NAMED_LIKE_SUMMARY, NOT_DATA, ReadOptions
from gpuants.engine.core.batch import Progress
from gpuants.engine.streaming.blocks import Found, merge
from gpuants.study.large.workers import Answer, Item, Workers


class Reader(NamedTuple):
    """How a file is read. `read` gets the cells of its sample, which `seed` draws."""

    path: Path
    options: ReadOptions
    read: Callable[[Sheet], Dataset]
    seed: int
    fills_weights: bool = False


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
            labels[self.load("places")] = self.load("clusters")
        return labels


class _Survey(NamedTuple):
    moments: Moments | None
    outline: Outline | None
    remarks: Remarks

    def merged(self, later: Self) -> Self:
        moments, outline = (
            _merged(self.moments, later.moments),
            _merged(self.outline, later.outline),
        )
        return type(self)(moments, outline, self.remarks.merged(later.remarks))


def _merged(earlier: Found | None, later: Found | None) -> Found | None:
    return merge([earlier, later]) if earlier and later else earlier or later


class LargeTable:
    """A file, read twice as it is made. `stage` shows the progress of a step with that name."""

    def __init__(
        self,
        reader: Reader,
        workers: Workers,
        scratch: Path,
        stage: Callable[[str], AbstractContextManager[Progress]],
    ) -> None:
        self._reader, self.workers, self.stage, self.scratch = reader, workers, stage, scratch
        path = reader.path
        try:
            with reading():
                self.file = cut_file(path, reader.options, scratch)
                draw = partial(Drawn.of, self.file.shape, reader.seed)
                self.sampled = Drawn.joined(self.map("Sampling", draw, self.file.pieces)).sample()
                sample, survey = self._read(totals=np.empty(0, int))
                # Only all rows can show which of them are totals.
                if survey.outline and len(totals := survey.outline.totals()):
                    self.sampled = self.sampled.where(~np.isin(self.sampled.row_numbers, totals))
                    sample, survey = self._read(totals)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        assert survey.moments is not None  # The sample had rows.
        self.moments, self.used = survey.moments, [each for each in self.stored if each.n_used]
        self.n_rows, self.n_used = sum(each.n_rows for each in self.stored), self.moments.n_rows
        notes = [
            *self.file.notes,
            *survey.remarks.lines(),
            f"The next notes are from a sample of {len(self.sampled.row_numbers):,} rows.",
            *(note for note in sample.notes if not note.startswith((NOT_DATA, NAMED_LIKE_SUMMARY))),
        ]
        self.sample = replace(sample, name=path.name, path=path, notes=notes)

    def map(
        self, name: str, function: Callable[[Item], Answer], items: Sequence[Item]
    ) -> Iterator[Answer]:
        with self.stage(name) as progress:
            for done, result in enumerate(self.workers.map(function, items), 1):
                progress(done / len(items))
                yield result

    def sheet_of(self, part: Part) -> Sheet:
        return sheet_of(part, self.file.separator)

    def _read(self, totals: np.ndarray) -> tuple[Dataset, _Survey]:
        """Read the sample, and then all rows in the same way."""
        sample = self._reader.read(self.sheet_of(self.sampled))
        recipe = Recipe.of(sample, self._reader.options)
        self.recipe = replace(recipe, totals=totals, fills_weights=self._reader.fills_weights)
        store, self.stored = partial(_store, self.recipe, self.scratch), list[Stored]()
        survey = _Survey(None, None, Remarks({}))
        for stored, own in self.map("Reading", store, list(enumerate(self.file.pieces))):
            self.stored += stored
            survey = survey.merged(own)
        return sample, survey


def _store(
    recipe: Recipe, scratch: Path, numbered: tuple[int, Piece]
) -> tuple[list[Stored], _Survey]:
    (position, piece), stored, surveys = numbered, [], []
    for part in piece.parts():
        rows = recipe.read(part)
        first_row, n_rows = int(part.row_numbers[0]), len(part.row_numbers)
        own = Stored(scratch / f"{position}-{first_row}", position, n_rows, len(rows.places))
        own.save("values", rows.values)
        own.save("places", rows.places)
        own.save("numbers", part.row_numbers[rows.places])
        if rows.weights is not None:
            own.save("weights", rows.weights)
        stored.append(own)
        moments = Moments.of(recipe.features(rows.values)) if own.n_used else None
        surveys.append(_Survey(moments, rows.outline, Remarks.of(rows.remarks)))
    return stored, merge(surveys)
