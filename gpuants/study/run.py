"""One finished run, as the functions that write its outputs get it."""

from dataclasses import dataclass, field
from typing import Any

from gpuants.data.dataset import Dataset


@dataclass(frozen=True)
class Run:
    dataset: Dataset
    estimator: Any
    method: str
    seed: int | None = 0
    scores: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """The `report` part of the config."""
    command: str = ""
