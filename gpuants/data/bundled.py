"""The real data sets that ship with the package; sets/README.md has their sources and terms."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpuants.data.dataset import Dataset

_SETS = Path(__file__).parent / "sets"
_ROUTE_FEATURES = ("passengers_per_month", "distance_km", "duration_min")


def iris() -> Dataset:
    """Fisher's irises: 150 rows, 4 features, 3 species."""
    return _read("iris", "R. A. Fisher, 1936")


def wine() -> Dataset:
    """Italian wines: 178 rows, 13 features, 3 cultivars."""
    from sklearn.datasets import load_wine

    found = load_wine()
    credit = "M. Forina and others, UCI Machine Learning Repository (CC BY 4.0)"
    return Dataset("wine", found.data, found.feature_names, found.target, credit=credit)


def glass() -> Dataset:
    """Glass fragments: 214 rows, 9 features, 6 types."""
    return _read("glass", "B. German, UCI Machine Learning Repository (CC BY 4.0)")


def three_colour() -> Dataset:
    """Zhou's colour table: 59 rows, 3 features, no true labels."""
    return _read("three_colour", "Zhou Runjing's lecture on clustering with ants (reconstructed)")


def tic_tac_toe() -> Dataset:
    """Tic-tac-toe endgames: 958 boards, 9 categorical features, 2 outcomes."""
    return _read("tic_tac_toe", "D. Aha, UCI Machine Learning Repository (CC BY 4.0)")


def routes(columns: list[str] | None = None) -> Dataset:
    """US international air routes: 1,709 rows, no true labels."""
    from gpuants.data.table import read_table

    dataset = read_table(_SETS / "routes.csv", columns=list(columns or _ROUTE_FEATURES))
    credit = "US Bureau of Transportation Statistics, T-100, January 2024 (public domain)"
    return replace(dataset, name="routes", credit=credit)


def towns(weight: str | None = None, demand: str | None = None) -> Dataset:
    """Towns of the contiguous United States: 679 places, with their populations."""
    from gpuants.data.table import read_table

    columns = ["latitude", "longitude"]
    dataset = read_table(_SETS / "towns.csv", columns, weight=weight, demand=demand)
    return replace(dataset, name="towns", credit="Made with Natural Earth (public domain)")


def _read(name: str, credit: str) -> Dataset:
    table = pd.read_csv(_SETS / f"{name}.csv")
    truth = table.pop("label").to_numpy() if "label" in table else None
    numbers = pd.get_dummies(table, prefix_sep="=")
    categories = None if numbers.shape == table.shape else table
    X = np.ascontiguousarray(numbers, float)
    return Dataset(name, X, list(numbers.columns), truth, categories=categories, credit=credit)
