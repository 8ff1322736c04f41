"""Checking a user's table, and taking rows from it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpuants.backend.device import Array, is_on_card, on_card, on_host
from gpuants.backend.jit import ceil_div
from gpuants.backend.memory_checks import check_memory_for_copy

if TYPE_CHECKING:
    from gpuants.engine.base import AntEstimator

_FLOATS: list[type] = [np.float64, np.float32]
# File formats mark gaps by 1e20, 1e30, 9.97e36 or the largest float32. Beside a value so many
# times larger than they are, the other values of a column are lost in rounding.
_MIN_FILL_VALUE, _MIN_FILL_RATIO = 1e19, 1e12
_HALF_INFINITY, _HALF_MINUS_INFINITY = 0x7C00, 0xFC00


def check_table(X: ArrayLike, stays_on_card: bool = False) -> Array:
    """`X` as a table of finite floats. It may be the user's own array, so never write to it.

    A CuPy or torch CUDA array comes back as CuPy's if `stays_on_card`, and else as NumPy's.
    """
    return check_values(as_table(X, stays_on_card))


def as_table(X: ArrayLike, stays_on_card: bool = False, types: list[type] = _FLOATS) -> Array:
    """`X` as a table of one of the `types`, or else of float64. Its values are not checked yet."""
    if stays_on_card and is_on_card(X) and len(shape_of(X)) == 2 and all(shape_of(X)):
        table = on_card(X)
        if table.dtype.kind in "biuf":
            return table if table.dtype in types else table.astype(np.float64)
    X = check_unmasked(on_host(X))
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in types:
        return X
    if isinstance(X, np.ndarray) and X.dtype not in types:
        check_memory_for_copy(X)
    return check_array(X, dtype=types, ensure_all_finite=False, input_name="X")


def check_sparse_table(X: Any) -> csr_array:
    """A SciPy sparse table as CSR of finite floats, sorted and without repeated entries.

    It may share the user's own arrays, so never write to it.
    """
    table = csr_array(check_array(X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False))
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    if not np.isfinite(table.data).all():
        entry = np.isfinite(table.data).argmin()
        row, column = np.searchsorted(table.indptr, entry, "right") - 1, table.indices[entry]
        found = "NaN" if np.isnan(table.data[entry]) else "infinity"
        raise ValueError(f"the data contains {found} in row {row}, column {column}")
    for column in np.unique(table.indices[np.abs(table.data) >= _MIN_FILL_VALUE]):
        _refuse_fill_value(table[:, [column]].toarray()[:, 0], column)
    return table


def dense_rows(X: Any, rows: np.ndarray | list[int]) -> np.ndarray:
    """Some rows of a checked table, as a float64 array."""
    taken = X[rows]
    return (taken.toarray() if issparse(taken) else taken).astype(np.float64, copy=False)


def take_rows(X: Any, rows: np.ndarray, pairwise: bool) -> Any:
    """Some rows of a checked table, in its own form; of `pairwise` distances, those among them."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[np.ix_(rows, rows)] if pairwise else X[rows]


def check_new_rows(
    estimator: "AntEstimator", X: ArrayLike, read: Callable[[Any], Any] | None = None
) -> Any:
    """Check rows as `fit` does, and that they have the columns that the estimator was fitted to.

    `read` takes the place of the estimator's `_check_input`.
    """
    check_is_fitted(estimator)
    read = read or estimator._check_input
    if hasattr(X, "columns"):  # Wrong names explain more than the NaN that they may have caused.
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return read(X)
    table = read(X)
    validate_data(estimator, _of_width(table.shape[1]), reset=False, skip_check_array=True)
    return table


def check_unmasked(X: Any, name: str = "the data") -> Any:
    """Refuse masked values, which NumPy would unmask without a word."""
    if np.ma.is_masked(X):
        place = np.argwhere(np.ma.getmaskarray(X))[0]
        where = ", column ".join(map(str, place[:2]))
        raise ValueError(f"{name} has a masked value in row {where}; fill it in or drop the row")
    return X


def check_values(X: Array) -> Array:
    """Refuse NaN, infinity and fill values."""
    if is_moderate(X):
        return X
    largest = max(float(X.max()), -float(X.min()))  # NaN if there is one.
    if not np.isfinite(largest):
        values = on_host(X)
        row, column = np.argwhere(~np.isfinite(values))[0]
        found = "NaN" if np.isnan(values[row, column]) else "infinity"
        raise ValueError(f"the data contains {found} in row {row}, column {column}")
    if largest >= _MIN_FILL_VALUE:
        _refuse_fill_values(on_host(X))
    return X


def is_moderate(X: Array) -> bool:
    """A quick proof, which nearly always works, that all values are finite and not huge."""
    if X.dtype.kind in "iu":
        return True
    if X.dtype == np.float16:  # NumPy is slow with these. Their bits sort as their sizes do.
        return bool(
            X.view(np.int16).max() < _HALF_INFINITY
            and X.view(np.uint16).max() < _HALF_MINUS_INFINITY
        )
    if is_on_card(X) or not (X.flags.c_contiguous or X.flags.f_contiguous):
        return False
    values = X.ravel("K")
    with np.errstate(all="ignore"):
        return bool(values @ values < _MIN_FILL_VALUE**2 / 2)


def _refuse_fill_values(X: np.ndarray) -> None:
    for column in np.flatnonzero(np.maximum(X.max(axis=0), -X.min(axis=0)) >= _MIN_FILL_VALUE):
        _refuse_fill_value(X[:, column], int(column))


def _refuse_fill_value(values: np.ndarray, column: int) -> None:
    sizes = np.abs(values)
    row = sizes.argmax()
    rest = values[sizes < sizes[row]]
    if len(rest) and np.ptp(rest) and np.abs(rest).max() < sizes[row] / _MIN_FILL_RATIO:
        raise ValueError(
            f"row {row}, column {column} holds {values[row]:g}, beside which the column's "
            "other values are lost in rounding; if it marks a gap, fill it in or drop the row"
        )


def shape_of(X: Any) -> tuple[int, ...]:
    return tuple(X.shape if hasattr(X, "shape") else np.asarray(X).shape)


def stored_shape(X: Any) -> tuple[int, ...]:
    """The shape by which work and memory are estimated: a sparse row counts its stored values."""
    shape = shape_of(X)
    if issparse(X) and len(shape) == 2 and shape[0]:
        return shape[0], max(1, ceil_div(X.nnz, shape[0]))
    return shape


def input_attributes(X: ArrayLike) -> dict[str, Any]:
    """`n_features_in_` and, if `X` names its columns, `feature_names_in_`."""
    if not hasattr(X, "columns"):
        return {"n_features_in_": shape_of(X)[1]}
    blank = BaseEstimator()
    validate_data(blank, X, skip_check_array=True)
    return dict(vars(blank))


def _of_width(n_features: int) -> np.ndarray:
    """All that scikit-learn needs to see of a table without names, wherever that lies."""
    return np.empty((1, n_features))
