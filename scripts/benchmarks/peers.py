"""Other libraries at their defaults. Each returns its cost, if that compares with ours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import cluster, metrics, preprocessing

EARTH_KM = 6371.0088


class Peer(NamedTuple):
    name: str
    module: str
    fit: Callable  # From the rows, our settings and what our `fit` gets beside the rows.
    growth: float = 1  # The exponent of the rows in its time.


def _kmeans(X, n_clusters, metric=None, sample_weight=None):
    rows = preprocessing.normalize(X) if metric == "cosine" else X
    model = cluster.KMeans(n_clusters, random_state=0).fit(rows, sample_weight=sample_weight)
    return None if metric else model.inertia_


def _constrained(X, n_clusters, balance):
    from k_means_constrained import KMeansConstrained

    mean = len(X) / n_clusters
    sizes = int(np.ceil(mean * (1 - balance))), int(mean * (1 + balance))
    return KMeansConstrained(n_clusters, *sizes, random_state=0).fit(X.astype(float)).inertia_


def _fasterpam(X, n_clusters, metric="euclidean"):
    from kmedoids import fasterpam

    if metric == "great_circle":
        table = EARTH_KM * metrics.pairwise.haversine_distances(np.radians(X))
    elif metric == "gower":
        from gower import gower_matrix

        is_text = [dtype.kind == "O" for dtype in X.dtypes]
        table = gower_matrix(X.fillna(0).to_numpy(), cat_features=is_text)
    else:
        table = metrics.pairwise_distances(X, metric=metric)
    loss = fasterpam(table, n_clusters, random_state=0).loss
    return None if metric == "gower" else loss  # That package knows no gaps.


def _spectral(X, n_clusters, metric):
    cluster.SpectralClustering(n_clusters, affinity="nearest_neighbors", random_state=0).fit(X)


def _hdbscan(X):
    cluster.HDBSCAN().fit(X)


def silhouette_scan(X, max_k=10, n_init="auto", sample_size=None):
    """The k from 2 whose KMeans has the best silhouette."""

    def silhouette(k):
        labels = cluster.KMeans(k, n_init=n_init, random_state=0).fit_predict(X)
        return metrics.silhouette_score(X, labels, sample_size=sample_size, random_state=0)

    return max(range(2, max_k + 1), key=silhouette)


def _scan(X, n_clusters):
    silhouette_scan(X, sample_size=min(len(X), 2000))


KMEANS = Peer("`KMeans`", "sklearn", _kmeans)
CONSTRAINED = Peer("k-means-constrained", "k_means_constrained", _constrained)
FASTERPAM = Peer("FasterPAM", "kmedoids", _fasterpam, growth=2)
GOWER = Peer("gower, FasterPAM", "gower", _fasterpam, growth=2)
SPECTRAL = Peer("spectral", "sklearn", _spectral, growth=2)
HDBSCAN = Peer("HDBSCAN", "sklearn", _hdbscan, growth=1.7)
SCAN = Peer("`KMeans`, silhouettes", "sklearn", _scan)
