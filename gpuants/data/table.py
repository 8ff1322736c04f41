"""Read a user's table as a data set, with an account of each row and column that was not used."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpuants.data.categories import MAX_LEVELS, is_flag
from gpuants.data.cells.sheet import CATEGORIES, TEXT
from gpuants.data.cells.spill import release_memory
from gpuants.data.dataset import Column, Dataset, Source
from gpuants.data.features import cautions
from gpuants.data.gaps import FILLING_CHOICES, MISSING_CHOICES
from gpuants.data.places import IF_ANY
from gpuants.data.reader import (
    Name,
    ReadOptions,
    Table,
    TableLike,
    as_list,
    check_choice,
    locate_table,
)
from gpuants.data.selection import Selection

MAX_DROPPED_SHARE = 0.1  # Of the rows, for their gaps, unless the user asks for it.
_MIN_ROWS_FOR_FLAGS = 10  # In fewer rows, a count can have just two values.


def read_table(
    path: TableLike,
    columns: Sequence[Name] | Name | None = None,
    label: Name | None = None,
    sheet: Name | None = None,
    missing: str | None = None,
    na_values: Sequence[object] | None = None,
    header: int | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    *,
    exclude: Sequence[Name] | Name | None = None,
    categories: bool | Sequence[Name] | None = True,
    date_order: str | None = None,
    totals: str = "drop",
    categorical: bool = False,
    weight: Name | None = None,
    demand: Name | None = None,
    places: bool | str | None = None,
) -> Dataset:
    """Read a table from a file or a DataFrame, and choose the rows and columns to cluster.

    Parameters
    ----------
    path : str, Path or DataFrame
        Delimited text (also gzipped), an Excel or OpenDocument workbook, Parquet, dense ARFF
        or ``.npy``. A DataFrame is read as its CSV file would be.
    columns : str or list of str, optional
        The features. By default they are the numbers and the categories, without identifiers,
        free text, dates, constants, columns that are over half missing, and categories that are
        linked to no other column. A date that is named here becomes days since 1970.
    label : str, optional
        A column of true classes, which is returned as ``truth`` and is not a feature.
    sheet : str, optional
        A workbook's sheet. By default it is the first with 10 rows of numbers, or the fullest.
    missing : {"drop", "similar", "impute"}, optional
        Whether to leave out the rows with gaps, fill each gap from similar rows, or fill it with
        its column's median. The default is "similar" if over a tenth of the rows have a gap, or
        with `categorical`, but a place or a weight is never filled by default.
    na_values : list, optional
        More cells that mean "missing", such as ``[-999, "unknown"]``.
    header : int, optional
        The number of the row of column names, from 1, or 0 for none. By default it is found.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default the numbers must show it.
    separator : {"comma", "semicolon", "tab", "pipe", "space"}, optional
        What separates the cells of a text file. By default it is detected.
    encoding : str, optional
        The encoding of a text file, such as ``"cp1251"``. By default it is detected.
    exclude : str or list of str, optional
        Columns that are not features.
    categories : bool or list of str, default=True
        Whether categories and yes/no columns can be features. A list names columns of numbers
        that are categories too. With False, a 0/1 column is a number like any other.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first, in dates that can be read both ways.
    totals : {"drop", "keep"}, default="drop"
        Whether to leave out totals, subtotals and closing statistics. Parquet, ARFF and ``.npy``
        files always keep them.
    categorical : bool, default=False
        Whether the method reads categories itself. Then all of them are features, and the result's
        ``categories`` is a DataFrame that has them as text. With ``categories=False`` they are all
        the text columns that repeat their values, each spelling apart.
    weight, demand : str, optional
        Columns of how much each row counts in the cost, and toward its cluster's size. They are no
        features, and the result's ``weight.values`` and ``demand.values`` hold them.
    places : bool or "if_any", optional
        Whether columns that are named and ranged like latitude and longitude become the only
        features, in that order; the result's ``has_places`` says if they did. By default they do
        if no other numbers are features. True requires them, and "if_any" takes them if they exist.

    Returns
    -------
    Dataset
        ``X`` is a float64 array of shape (n_rows, n_features), not scaled, and ``features`` names
        its columns: the numbers, and then the categories as columns of 0 and 1, such as
        ``"plan=basic"``. ``notes`` says what was used and left out, a line each.
        ``source.used_rows`` has the position under the header of each row of ``X``.

    Raises
    ------
    ValueError
        If the file cannot be read or has no features, or if a feature has a cell that is not a
        number or is ambiguous. The message names the row, the column and the option to set.

    See Also
    --------
    gpuants.data.tsplib.read_tsplib : Reads a travelling-salesman problem.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuants.data.table import read_table
    >>> lines = ["shop;sales;staff", "North;1.200,5;4", "South;980;7", "Total;2.180,5;11"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "shops.csv")
    ...     _ = path.write_text("\\n".join(lines))
    ...     data = read_table(path)
    >>> data.features, data.X.tolist()
    (['sales', 'staff'], [[1200.5, 4.0], [980.0, 7.0]])
    >>> print(*data.notes, sep="\\n")
    Not data, so not used: row 4 (totals; data.totals=keep uses them).
    Columns used: sales, staff.
    Left out (text): shop.
    """
    check_choice("missing", "drop" if missing is None else missing, MISSING_CHOICES)
    if places not in (None, True, False, IF_ANY):
        raise ValueError(f"data.places must be true, false, {IF_ANY} or null; got {places!r}")
    options = ReadOptions(
        sheet=sheet,
        na_values=as_list(na_values) or None,
        header=header,
        decimal=decimal,
        separator=separator,
        encoding=encoding,
        totals=totals,
        date_order=date_order,
    )
    origin, file, name = locate_table(path)
    coded = [] if categories is None or isinstance(categories, bool) else as_list(categories)
    with_categories = categorical or categories is not False
    try:
        table = Table(origin, options)
        truth_column = None if label is None else table.find(label)
        given = {"weight": weight, "demand": demand}
        roles = {role: table.find(name) for role, name in given.items() if name is not None}
        amounts = {
            index: table.amounts(index, impute=missing in FILLING_CHOICES)
            for index in dict.fromkeys(roles.values())
        }
        if as_typed := categorical and categories is False:
            coded = _repeating_text(table)
        chosen = Selection(table, truth_column, with_categories)
        chosen.set_apart(roles)
        chosen.choose(None if columns is None else as_list(columns), as_list(exclude), coded)
        chosen.leave_out_evenly_spread()
        if columns is None and with_categories and not categorical:
            chosen.leave_out_independent()
        if places is not False and not categorical:
            chosen.take_places(places, are_named=columns is not None)
        chosen.give_account()
        if missing is None:
            can_fill = not chosen.has_places and table.matrix_start is None
            share = 0 if categorical else MAX_DROPPED_SHARE
            is_filled = can_fill and table.share_with_gaps(chosen.numbers) > share
            missing = "similar" if is_filled else "drop"
        X, source = table.matrix(chosen.numbers, dict.fromkeys(chosen.categories), missing=missing)
        truth = None if truth_column is None else table.classes(truth_column, source.used_rows)
    except ValueError as error:
        raise ValueError(f"{file or name}: {error}") from error
    source = replace(source, described=source.described + chosen.other_columns(source))
    names = [table.names[index] for index in chosen.numbers]
    numbers = X[:, : len(names)]
    table.numbers.clear()  # X has them now.
    release_memory()
    dataset = Dataset(name, X, names, truth, source=source, path=file, notes=table.notes)
    counted: dict = {
        role: Column(table.names[index], index, "unused", amounts[index][source.used_rows])
        for role, index in roles.items()
    }
    dataset = replace(dataset, has_places=chosen.has_places, **counted)
    if chosen.has_places:
        return dataset
    if categorical and source.categories:
        frame = _as_frame(numbers, source, as_typed)
        one_hot = pd.get_dummies(frame, dtype=float)
        return replace(dataset, X=one_hot.to_numpy(), features=list(one_hot), categories=frame)
    spans = {}
    if with_categories and not categorical and len(X) >= _MIN_ROWS_FOR_FLAGS:
        flags = (is_flag(column.values) for column in source.features[: len(names)])
        spans = {place: 1.0 for place, is_one in enumerate(flags) if is_one}
    notes, features = table.notes + cautions(numbers, names, spans), list(names)
    for category in source.categories:
        indicators = range(len(features), len(features) + len(category.marked))
        spans |= dict.fromkeys(indicators, category.span)
        features += category.features
    return replace(dataset, features=features, notes=notes, spans=spans)


def _repeating_text(table: Table) -> list[Name]:
    """Name every text column that repeats its values, whatever its heading and its gaps."""
    names: list[Name] = []
    for index, name in enumerate(table.names):
        if table.reason_to_leave_out(index) in (TEXT, CATEGORIES):
            cells = pc.utf8_trim_whitespace(table.body.columns[index].take(table.rows))
            if 1 < len(cells.unique()) <= min(MAX_LEVELS, len(table.body.row_numbers) / 2):
                names.append(name)
    return names


def _as_frame(numbers: np.ndarray, source: Source, as_typed: bool) -> pd.DataFrame:
    """Return the features in the table's order, with the categories as text."""
    columns = {}
    for place, column in sorted(enumerate(source.features), key=lambda pair: pair[1].position):
        if column.levels is None:
            columns[column.name] = numbers[:, place]
        elif as_typed:
            cells = source.columns[column.position].take(source.used_rows)
            columns[column.name] = pc.utf8_trim_whitespace(cells).to_numpy(zero_copy_only=False)
        else:
            columns[column.name] = np.array(column.levels, object)[column.values]
    return pd.DataFrame(columns)
