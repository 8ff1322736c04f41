"""What sets each cluster apart, in the original units, and a short name for it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from gpuants.data.dataset import Dataset
from gpuants.report.segments.labels import source_of, unused_name
from gpuants.report.segments.summaries import Groups, Summary, Trait, summarise
from gpuants.report.segments.wording import size_share

_MAX_CLUSTERS = 30
_MAX_TRAITS, _TRAITS_IN_A_NAME = 3, 2
_MIN_CONTRAST = 0.5  # In standard deviations.


class Profiles(Groups):
    """A summary of every column, used or not. Methods take a cluster's position in `clusters`."""

    def __init__(
        self, dataset: Dataset, labels: np.ndarray, outliers: np.ndarray | None = None
    ) -> None:
        super().__init__(labels)
        self.dataset, self.labels, self.source = dataset, labels, source_of(dataset)
        self.outliers = np.empty(0, int) if outliers is None else outliers
        # Any other scaling is linear, and changes no contrast.
        is_logged = dataset.scaling is not None and dataset.scaling.kind in ("auto", "log")
        scaled = dict(zip(dataset.features, dataset.X.T, strict=True)) if is_logged else {}
        self.summaries = [
            summarise(column, self, scaled.get(column.name))
            for column in sorted(self.source.described, key=lambda column: column.position)
        ]
        self.features = [each for each in self.summaries if each.column.role == "feature"]
        self.label = next((each for each in self.summaries if each.column.role == "label"), None)
        self._strengths = np.abs([each.contrasts for each in self.features]) / self.others_shares

    @cached_property
    def shown(self) -> np.ndarray:
        """The positions of the largest clusters, which a report describes."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:_MAX_CLUSTERS])

    def share(self, position: int) -> str:
        return size_share(self.sizes[position] / self.sizes.sum())

    def description(self, position: int) -> str:
        """Name the features that set a cluster apart most clearly, with their figures."""
        found = ", ".join(trait.full for trait in self._traits[position])
        return found or "no column is clearly high or low"

    def most_telling(self, summaries: list[Summary], count: int) -> list[Summary]:
        """Return the `count` columns in which the clusters differ most, in the table's order."""
        spreads = [self.sizes @ each.contrasts**2 for each in summaries]
        chosen = np.argsort(np.negative(spreads), kind="stable")[:count]
        return [summaries[place] for place in np.sort(chosen)]

    def default_names(self) -> dict[int, str]:
        """Name each cluster by its two strongest traits, or by more if another has the same."""
        names = [self._name(position, _TRAITS_IN_A_NAME) for position in range(len(self.clusters))]
        uses = Counter(frozenset(name.lower().split(", ")) for name in names)
        names = [
            name if uses[frozenset(name.lower().split(", "))] == 1 else self._name(at, _MAX_TRAITS)
            for at, name in enumerate(names)
        ]
        repeats = Counter(names)
        return {
            cluster: name if repeats[name] == 1 else f"{name} ({cluster})"
            for cluster, name in zip(self.clusters.tolist(), names, strict=True)
        }

    def table(self) -> pd.DataFrame:
        """Return a row for each cluster: its size, each number's mean and each category's share."""
        figures = {name: row for each in self.summaries for name, row in each.figures().items()}
        sizes = {"rows": self.sizes, "share": self.sizes / self.sizes.sum()}
        sizes = {unused_name(name, list(figures)): values for name, values in sizes.items()}
        return pd.DataFrame(sizes | figures, pd.Index(self.clusters, name="cluster"))

    def _name(self, position: int, n_traits: int) -> str:
        traits = [trait.short for trait in self._traits[position][:n_traits]]
        if np.isin(self.members[position][0], self.outliers):
            return f"Outlier: {traits[0]}" if traits else "Outlier"
        name = ", ".join(traits) or "near the average"
        is_our_word = name.split()[0] in ("high", "low", "early", "late", "no", "often", "near")
        return name[0].upper() + name[1:] if is_our_word else name

    @cached_property
    def _traits(self) -> list[list[Trait]]:
        return [
            list(islice(self._strongest(position), _MAX_TRAITS))
            for position in range(len(self.clusters))
        ]

    def _strongest(self, position: int) -> Iterator[Trait]:
        strengths, seen = self._strengths[:, position], set()
        for place in np.argsort(-strengths, kind="stable")[: np.sum(strengths >= _MIN_CONTRAST)]:
            if (trait := self.features[place].trait(position)) and trait.signature not in seen:
                seen.add(trait.signature)
                yield trait
