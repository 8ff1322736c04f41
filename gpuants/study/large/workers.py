"""Who works on the pieces of a large file: this process, or the workers of a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpuants.engine.streaming.blocks import LoadedBlocks, joined

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Load = Callable[[Item], np.ndarray]


class Workers:
    """This process alone."""

    description = "this machine"

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
        """Yield the results in order. A call may be repeated, so it must be safe to repeat."""
        return map(function, items)

    def table(
        self, shapes: dict[Item, tuple[int, int]], load: Load[Item], load_weights: Load[Item] | None
    ) -> tuple[Any, Any]:
        """What an estimator takes as X and as sample_weight, for blocks that functions load."""
        n_rows = sum(height for height, _ in shapes.values())
        weights = joined(map(load_weights, shapes), (n_rows,), float) if load_weights else None
        blocks = LoadedBlocks({partial(load, item): own for item, own in shapes.items()}, weights)
        return blocks, None


class _Cluster(Workers):
    def __init__(self, client: Any) -> None:
        self._client = client
        self.description = f"the Dask cluster at {client.scheduler.address}"

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
        futures = deque(self._client.map(function, list(items), pure=False))
        while futures:
            yield futures.popleft().result()

    def table(
        self, shapes: dict[Item, tuple[int, int]], load: Load[Item], load_weights: Load[Item] | None
    ) -> tuple[Any, Any]:
        import dask
        import dask.array as da

        def array(load: Load[Item], n_axes: int) -> da.Array:
            return da.concatenate(
                [
                    da.from_delayed(dask.delayed(partial(load, item))(), shape[:n_axes], float)
                    for item, shape in shapes.items()
                ]
            )

        return array(load, 2), array(load_weights, 1) if load_weights else None


@contextmanager
def workers_at(address: str | None, shared: Sequence[Path]) -> Iterator[Workers]:
    """Connect to the scheduler at `address`, if there is one. Its workers must see `shared`."""
    if address is None:
        yield Workers()
        return
    if find_spec("distributed") is None:
        raise ValueError("dask.address needs the dask extra: install gpuants[dask]")
    from distributed import Client

    try:
        client = Client(str(address))
    except (OSError, ValueError) as error:
        raise ValueError(f"dask.address={address} cannot be reached: {error}") from error
    with client:
        for path in filter(Path.exists, shared):
            if not all(client.run(os.path.exists, path).values()):
                raise ValueError(f"some workers cannot see {path}; use a shared file system")
        yield _Cluster(client)
