"""`predict`, `transform` and `score` on blocks: the estimator's own method, on each in turn."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuants.engine.core.weights import ALL_ZERO
from gpuants.engine.streaming.blocks import Block, Blocks, MappedBlocks, is_dask, is_streamed

Method = TypeVar("Method", bound=Callable[..., Any])
# Workers need none of these, and most grow with the rows.
_LEFT_BEHIND = ("labels_", "pheromone_", "snapshots_", "feature_names_in_", "init")


class _Total(NamedTuple):
    score: float
    has_weight: bool

    def merged(self, later: Self) -> Self:
        return type(self)(self.score + later.score, self.has_weight or later.has_weight)


def blocks_of(X: Any, sample_weight: ArrayLike | None = None, counts_rows: bool = True) -> Blocks:
    if isinstance(X, Blocks):
        return X
    if not is_dask(X):
        return MappedBlocks(X, sample_weight)
    from gpuants.engine.streaming.on_dask import DaskBlocks

    return DaskBlocks(X, sample_weight, counts_rows)


def by_blocks(method: Method) -> Method:
    """Let an estimator's `predict`, `transform` or `score` take a table that is streamed."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_streamed(X):
            return method(model, X, *args, **kwargs)
        check_is_fitted(model)
        return _ON_BLOCKS[method.__name__](model, X, *args, **kwargs)

    return cast(Method, dispatch)


def labels_of(model: Any, attributes: dict[str, Any], blocks: Blocks) -> Any:
    """What `predict` gives once the model has these fitted attributes."""
    return blocks.per_row(partial(_apply, _lean(model, attributes), "predict"), np.int32)


def _predict(model: Any, X: Any) -> Any:
    return labels_of(model, {}, _checked(model, blocks_of(X, counts_rows=False)))


def _transform(model: Any, X: Any) -> Any:
    blocks = _checked(model, blocks_of(X, counts_rows=False))
    dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype]
    dtype = np.float32 if all(each == np.float32 for each in dtypes) else np.float64
    function = partial(_apply, _lean(model, {}), "transform")
    return blocks.per_row(function, dtype, model._n_features_out)


def _score(model: Any, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
    blocks = _checked(model, blocks_of(X, sample_weight))
    total = blocks.summarise(partial(_score_block, _lean(model, {})), lambda share: None)
    if not total.has_weight:
        raise ValueError(ALL_ZERO)
    return total.score


def _score_block(model: Any, block: Block) -> _Total:
    if block.weights is not None and not block.weights.any():
        return _Total(0.0, False)
    return _Total(model.score(block.X, sample_weight=block.weights), True)


def _apply(model: Any, method: str, X: Any) -> np.ndarray:
    return getattr(model, method)(X)


def _checked(model: Any, blocks: Blocks) -> Blocks:
    validate_data(model, blocks.header, reset=False, skip_check_array=True)
    return blocks


def _lean(model: Any, attributes: dict[str, Any]) -> Any:
    """A small copy, which a later fit of the model leaves alone."""
    lean = type(model)()
    state = vars(model) | attributes
    vars(lean).update({name: state[name] for name in state if name not in _LEFT_BEHIND})
    return lean


_ON_BLOCKS: dict[str, Callable[..., Any]] = {
    "predict": _predict,
    "transform": _transform,
    "score": _score,
}
