"""A large file in a saved model's clusters: shares of all rows, and the rest from its sample."""

from pathlib import Path

import numpy as np

from gpuants.data.model import Model
from gpuants.report.assignment import Assignment
from gpuants.report.large.labels import write_all_labels
from gpuants.study.large.passes import LargeTable


class LargeAssignment(Assignment):
    def __init__(self, model: Model, table: LargeTable, sizes: np.ndarray) -> None:
        super().__init__(model, table.sample)
        self._table, own = table, sizes[self.shares.index]
        self.shares = self.shares.assign(rows=own, share=own / own.sum())

    def _write_labels(self, folder: Path) -> str:
        usual = float(np.median(self._found.distances))
        return (
            f"{write_all_labels(self._table, folder, self._model.names, usual)} The file was read "
            "in blocks: the rows and shares are of all of it, and the drift, the usual distances "
            f"and the close calls are from a sample of {len(self._found.clusters):,}."
        )
