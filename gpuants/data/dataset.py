"""The data that a run or a study works on."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    X: np.ndarray
    """(rows, features) float64: what a method sees, after scaling. Categories are one-hot."""
    features: list[str]
    truth: np.ndarray | None = None
    """The true class of each row of X. It scores a result and never reaches a method."""
    unscaled: np.ndarray | None = None
    """X in the original units; None while X is not scaled."""
    scaling: Any = None
    """How X was made from `unscaled`."""
    categories: pd.DataFrame | None = None
    """The features with their text columns intact, for methods that take categories."""
    source: Any = None
    """What the reader kept of the file: its cells, and which rows and columns were used."""
    path: Path | None = None
    method_settings: dict[str, Any] = field(default_factory=dict)
    """Estimator parameters that the file dictates, such as a TSPLIB file's distance."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the reading, a line each."""
    credit: str = ""

    @property
    def original(self) -> np.ndarray:
        return self.X if self.unscaled is None else self.unscaled
