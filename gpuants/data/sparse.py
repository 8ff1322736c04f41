"""Reading a sparse matrix, such as TF-IDF rows, that `scipy.sparse.save_npz` wrote."""

import io
from pathlib import Path

from scipy.sparse import csr_array, load_npz, sparray

from gpuants.data.dataset import Dataset
from gpuants.data.limits import (
    LimitError,
    check_array_headers,
    check_free_memory,
    read_file,
    unzipped_size,
)

_BYTES_PER_LINE = 16  # The least that a row or a column takes in a fit, even if it is empty.


def read_sparse(path: str | Path) -> Dataset:
    """Return the matrix as CSR, in its own type. Its columns have numbers, and no names."""
    path = Path(path)
    try:
        stored = _load(read_file(path, is_text=False))
        check_free_memory(f"a matrix of shape {stored.shape}", _BYTES_PER_LINE * sum(stored.shape))
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', '') or error}") from error
    X = csr_array(stored)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{path.name} needs rows and columns, but has shape {X.shape}")
    note = f"The rows are sparse, with {X.nnz / X.shape[0]:,.1f} values each on average."
    return Dataset(path.name, X, features=[], path=path, notes=[note])


def _load(content: bytes) -> sparray:
    try:
        unzipped_size(content)
        check_array_headers(content)
        stored = load_npz(io.BytesIO(content))
        if stored.format in ("csr", "csc", "bsr"):
            stored.check_format()  # An index out of range would be read out of bounds.
        return stored
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and SciPy raise a dozen kinds.
        raise ValueError(
            f"it is damaged, or was not written by scipy.sparse.save_npz ({error}); "
            "save a dense matrix as .npy"
        ) from error
