"""Read a later file as a model's own file was read, and name the columns that have changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np

from gpuants.data.cells.files import is_workbook
from gpuants.data.dataset import Dataset, Source
from gpuants.data.features import listing
from gpuants.data.gaps import FILLING_CHOICES, MISSING_CHOICES
from gpuants.data.model import ColumnSummary, Model
from gpuants.data.reader import (
    IMPUTE_HINT,
    MAX_LISTED_COLUMNS,
    UNSEEN,
    ReadOptions,
    Table,
    TableLike,
    as_list,
    check_choice,
    locate_table,
)
from gpuants.data.scaling import PLACE_DESCRIPTIONS

_MAX_COMPARED_ROWS = 20_000
_MIN_ROWS = 10  # Fewer rows can all be unusual, so they must lie much farther out.
_MARGIN, _MARGIN_FOR_FEW_ROWS = 1.25, 10  # Factors beyond the fit's usual sizes.
_MAX_SCALED_DISTANCE = 3  # From the model's points.
_MIN_SCALED_RANGE = 0.05
_BLANK = "Blank in most rows, so check the file"
_REFIT_HINT = " A model that is fitted with data.missing=similar fills the gaps."
_FAR = "Far from the model's data, so check the units"


def read_later_file(model: Model, settings: Mapping[str, object]) -> Dataset:
    """Read the model's features from a file. `settings` are the arguments of `read_table`.

    The options that the fit was given apply, unless `settings` has others.
    """
    names = model.numeric_features + [category.name for category in model.categories]
    for option in ("columns", "exclude"):
        if settings.get(option) is not None:
            raise ValueError(f"data.{option} cannot change a model's columns: {listing(names)}")
    check_choice("missing", settings.get("missing") or "drop", MISSING_CHOICES)
    if model.fill_values is None and settings.get("missing") in FILLING_CHOICES:
        raise ValueError(
            f"the model has no fill values; make it with data.missing={settings['missing']}"
        )
    fill_values = None if settings.get("missing") == "drop" else model.fill_values
    missing = "drop" if fill_values is None else "impute"
    origin, path, name = locate_table(cast(TableLike, settings["path"]))
    options, kept = later_options(model, settings, path)
    as_fit = ", ".join(f"data.{option}={value}" for option, value in kept.items())
    marks = {
        feature: each.decimal for feature, each in zip(model.features, model.columns, strict=False)
    }
    try:
        table = Table(origin, options, marks)
        numeric = [table.find(feature) for feature in model.numeric_features]
        for feature, order in model.date_orders.items():
            index = table.find(feature)
            if not table.read_as_days(index, order) and not table.numbers[index].missing.all():
                raise ValueError(f"column {feature!r} held dates at the fit, but does not here")
        categorical = {table.find(category.name): category for category in model.categories}
        X, source = table.matrix(numeric, categorical, missing=missing, fill_values=fill_values)
    except ValueError as error:
        how = f" (read as the model's file was, with {as_fit})" if kept else ""
        raise ValueError(f"{path or name}{how}: {error}") from error
    notes = [f"Read as the model's file was, with {as_fit}."] if kept else []
    notes += [
        f"Columns used: {listing(names, MAX_LISTED_COLUMNS)}.",
        *(note.replace(IMPUTE_HINT, _REFIT_HINT) for note in table.notes),
        *_changes(model, X, source),
    ]
    return Dataset(name, X, model.features, source=source, path=path, notes=notes)


def later_options(
    model: Model, settings: Mapping[str, object], path: Path | None
) -> tuple[ReadOptions, dict[str, object]]:
    """Return how to read a later file, and which of those options are the fit's."""
    given = ReadOptions.from_settings(settings).given()
    kept = {option: value for option, value in model.options.items() if option not in given}
    if path is None or not is_workbook(path):
        kept.pop("sheet", None)
    codes = as_list(model.options.get("na_values")) + as_list(given.get("na_values"))
    return ReadOptions.from_settings(kept | given | {"na_values": codes}), kept


def is_caution(note: str) -> bool:
    """Say whether a note puts the labels of a later file in doubt."""
    return note.startswith((_BLANK, _FAR, UNSEEN))


def _changes(model: Model, X: np.ndarray, source: Source) -> list[str]:
    """Return lines that name the numbers that are blank, or seem to be in other units."""
    rows = slice(None, None, 1 + len(X) // _MAX_COMPARED_ROWS)
    scaled = model.scaling.apply(X[rows], model.features)
    blank, changed = [], []
    are_places = model.scaling.kind in PLACE_DESCRIPTIONS  # Degrees have no other unit.
    for place, column in enumerate(source.features[: len(model.numeric_features)]):
        values = column.values[rows]
        present = np.isfinite(values)
        if 2 * present.sum() < len(values):
            blank.append(column.name)
        if not present.any() or column.is_date or are_places:
            continue
        is_changed = _is_far(model, place, scaled[present, place])
        if model.columns:
            is_changed |= _is_resized(model.columns[place], values[present], column.unit)
        if is_changed:
            changed.append(column.name)
    return [
        f"{what}: {listing(names)}." for what, names in ((_BLANK, blank), (_FAR, changed)) if names
    ]


def _is_far(model: Model, place: int, scaled: np.ndarray) -> bool:
    """Say whether a scaled column lies far from the model's points."""
    if model.scaling.kind == "none":
        return False
    points, middle = model.points[:, place], np.median(scaled)
    if max(points.min() - middle, middle - points.max()) > _MAX_SCALED_DISTANCE:
        return True
    # Format 1 has no summaries, but a column that shrank also hardly varies.
    can_tell = not model.columns and len(scaled) >= _MIN_ROWS
    return can_tell and 0 < np.ptp(scaled) < _MIN_SCALED_RANGE


def _is_resized(summary: ColumnSummary, values: np.ndarray, unit: str) -> bool:
    """Say whether a column has another unit than at the fit, or much larger or smaller values."""
    if unit and summary.unit and unit != summary.unit:
        return True
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return len(values) >= _MIN_ROWS and 2 * summary.share_of_zeros < 1
    margin = _MARGIN if len(sizes) >= _MIN_ROWS else _MARGIN_FOR_FEW_ROWS
    return not summary.low / margin <= np.median(sizes) <= summary.high * margin
