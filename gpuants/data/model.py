"""A saved clustering: plain JSON that assigns the rows of a later file to the same clusters."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from gpuants.data.scaling import DESCRIPTIONS, Scaling

FORMAT = "gpuants model"
VERSION = 1
ORDERS = {"euclidean": 2.0, "cosine": 2.0, "manhattan": 1.0, "chebyshev": np.inf}


@dataclass(frozen=True, eq=False)
class Model:
    """A row joins the cluster of its nearest point: a centre, or an example of a cluster."""

    method: str
    features: list[str]
    scaling: Scaling
    fill_values: np.ndarray | None
    order: float
    """Of the Minkowski distance."""
    by_angle: bool
    points: np.ndarray
    clusters: np.ndarray

    def assign(self, X: np.ndarray) -> np.ndarray:
        """The cluster of each row of X, which is in the original units."""
        rows, points = self.scaling.apply(X, self.features), self.points
        if self.by_angle:
            rows, points = unit_rows(rows), unit_rows(points)
        # High powers overflow or vanish, unless distances are near 1.
        unit = np.median(np.ptp(points, axis=0)) or np.ptp(points, axis=0).max() or 1.0
        tree = KDTree(points / unit)
        distances, nearest = tree.query(rows / unit, p=self.order)
        lost = ~np.isfinite(distances) | (distances == 0)
        nearest[lost] = tree.query(rows[lost] / unit, p=np.inf)[1]
        return self.clusters[nearest]

    def to_json(self) -> str:
        scaling = {name: _plain(value) for name, value in vars(self.scaling).items()}
        fields = {name: _plain(value) for name, value in vars(self).items()}
        fields |= {"scaling": scaling, "order": str(self.order)}  # JSON has no infinity.
        fields = {"format": FORMAT, "version": VERSION} | fields
        lines = (f' "{k}": {json.dumps(v, ensure_ascii=False)}' for k, v in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


def unit_rows(X: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 0, lengths, 1)


def read_model(path: Path) -> Model:
    """`path` is a model.json, or the folder of the run that wrote one."""
    path = path / "model.json" if path.is_dir() else path
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}")
        if stored["version"] <= VERSION:
            return _checked(stored)
    except OSError as error:
        raise ValueError(f"cannot read the model {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a gpuants model, or is damaged: {reason}") from error
    raise ValueError(f"{path} has format version {stored['version']}; update gpuants to read it")


def _checked(stored: dict) -> Model:
    features = [str(name) for name in stored["features"]]

    def numbers(values: list, *shape: int) -> np.ndarray:
        array = np.array(values, float)
        if array.shape != (*shape, len(features)) or not np.isfinite(array).all():
            raise ValueError(f"it needs finite numbers for {len(features)} features")
        return array

    kind = stored["scaling"]["kind"]
    parts = [numbers(stored["scaling"][name]) for name in ("offset", "divisor", "log_unit")]
    if kind not in DESCRIPTIONS or not parts[1].all():
        raise ValueError(f"its scaling, {kind!r}, is not usable")
    clusters = np.array(stored["clusters"], np.int64)
    return Model(
        str(stored["method"]),
        features,
        Scaling(kind, *parts),
        None if stored["fill_values"] is None else numbers(stored["fill_values"]),
        float(stored["order"]),
        bool(stored["by_angle"]),
        numbers(stored["points"], len(clusters)),
        clusters,
    )


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else value
