"""Reading a table for AntKMeans, and measuring its rows against fitted centres."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from gpuants.backend.device import Array, Device, is_on_card, on_host, select_device
from gpuants.backend.workload import Workload
from gpuants.data.globe import EARTH_RADIUS_KM, check_places, unit_vectors
from gpuants.engine.core.predict import FittedCentres, device_for_new_rows
from gpuants.engine.core.validation import (
    as_table,
    check_sparse_table,
    check_table,
    check_values,
    is_moderate,
)
from gpuants.ops.distances.assignment import all_distances, assign, squared_lengths
from gpuants.ops.distances.nearest_few import pass_nanoseconds
from gpuants.ops.distances.space import check_magnitude
from gpuants.ops.distances.table import MIN_SQUARE, check_directions

_TYPES: list[type] = [np.float64, np.float32, np.float16, np.uint8, np.int8]
_MAX_VALUES_TO_DENSIFY = 2**15  # A smaller sparse table gains more from the search for dense ones.


def as_rows(X: ArrayLike) -> Array | csr_array:
    """The table in its own type and place. `check_rows` has yet to see its values."""
    if not issparse(X):
        return as_table(X, stays_on_card=True, types=_TYPES)
    table = check_sparse_table(X)
    return table.toarray() if math.prod(table.shape) <= _MAX_VALUES_TO_DENSIFY else table


def check_rows(X: Array | csr_array, metric: str) -> Array | csr_array:
    if metric == "great_circle":
        check_places(places := check_table(X))
        return places
    if not issparse(X):
        if not is_moderate(X):
            check_magnitude(check_values(X))
        if metric == "cosine":
            check_directions(select_device("gpu" if is_on_card(X) else "cpu"), X)
        return X
    if X.nnz:
        check_magnitude(X.data)
    if metric == "cosine" and len(zeros := np.flatnonzero(squared_lengths(X) <= MIN_SQUARE)):
        fault = "too close to zero" if X[zeros[:1]].count_nonzero() else "all zeros"
        raise ValueError(f"row {zeros[0]} is {fault}, so it has no cosine distance")
    return X


def label_rows(model: Any, X: Array | csr_array, measures: bool) -> tuple[np.ndarray, np.ndarray]:
    """The nearest centres of what `as_rows` returned, and if it `measures`, each row's cost."""
    if model.metric == "great_circle":
        points = EARTH_RADIUS_KM * unit_vectors(check_rows(X, model.metric))
        centres = EARTH_RADIUS_KM * unit_vectors(model.cluster_centers_)
        labels, squares = assign(_device_for(model, points), points, centres, measures=measures)
        return on_host(labels), on_host(squares)
    check = cache(lambda: check_rows(X, model.metric))
    if issparse(X) or X.dtype == np.float16:  # The pass would not notice what is wrong with these.
        check()
    device, is_unit = _device_for(model, X), model.metric == "cosine"
    found = assign(device, X, model.cluster_centers_, is_unit, measures=measures, check=check)
    labels, squares = map(on_host, found)
    return labels, squares / 2 if is_unit and measures else squares


def centre_distances(model: Any, X: Array | csr_array) -> np.ndarray:
    """The distances from the rows of a checked table to all the centres."""
    if model.metric == "great_circle":
        centres = FittedCentres(model.cluster_centers_, model.device, model.metric)
        return centres.distances(X)
    is_unit = model.metric == "cosine"
    return all_distances(_device_for(model, X), X, model.cluster_centers_, is_unit)


def _device_for(model: Any, X: Array | csr_array) -> Device:
    (n, d), k = X.shape, len(model.cluster_centers_)
    return device_for_new_rows(model.device, X, Workload(pass_nanoseconds(n, k, d)))
