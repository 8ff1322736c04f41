"""Wide and sparse rows, through AntKMedoids."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuants import AntKMedoids, fit_many
from gpuants.engine.distances import rows as rows_module
from gpuants.engine.distances.rows import row_distances
from tests.memory import traced_memory


def model(k, **settings):
    return AntKMedoids(k, **{"metric": "cosine", "device": "cpu", "random_state": 0} | settings)


def documents(n=150, n_words=90, n_topics=3):
    """Counts of 12 words, nearly all from the row's own topic."""
    generator, topics = np.random.default_rng(0), np.arange(n) % n_topics
    words = 5 * topics[:, None] + generator.integers(5, size=(n, 12))
    words[:, 0] = generator.integers(n_words, size=n)
    entries = np.ones(words.size), (np.arange(n).repeat(12), words.ravel())
    return sparse.coo_array(entries, (n, n_words)), topics


def assert_exact(fitted, X, dense, metric):
    to_medoids = cdist(dense, dense[fitted.medoid_indices_], metric)
    np.testing.assert_allclose(fitted.transform(X), to_medoids, rtol=1e-11, atol=1e-14)
    assert fitted.cost_ == pytest.approx(to_medoids.min(axis=1).sum(), rel=1e-11)
    assert fitted.score(X) == pytest.approx(-fitted.cost_, rel=1e-14)
    np.testing.assert_array_equal(fitted.cluster_centers_, dense[fitted.medoid_indices_])
    np.testing.assert_array_equal(fitted.predict(X), fitted.labels_)


@pytest.mark.parametrize("kind", ["euclidean", "cosine", "sparse"])
def test_a_table_is_symmetric_and_zero_between_copies(device, kind, monkeypatch):
    monkeypatch.setattr(rows_module, "_ROWS_PER_PRODUCT", 16)
    X, metric = documents(40)[0].toarray(), "cosine" if kind == "sparse" else kind
    X[7] = X[30]
    data = row_distances(sparse.csr_array(X) if kind == "sparse" else X, metric, None)
    table, order = data.ordered_table(device, np.arange(40))
    table = device.to_host(table)
    np.testing.assert_array_equal(table, table.T)
    assert table[7, 30] == 0 == table.diagonal().max()
    expected = cdist(X[order], X[order], metric)
    np.testing.assert_allclose(table[:40, :40] * data.unit, expected, rtol=2e-5, atol=1e-14)
    _, distances = data.nearest(device, np.arange(3))
    np.testing.assert_allclose(distances * data.unit, expected[:3].min(0), rtol=2e-5, atol=1e-14)


@pytest.mark.parametrize("max_sites", ["auto", 40])
@pytest.mark.parametrize(("metric", "offset"), [("euclidean", 1e9), ("cosine", 0)])
def test_wide_rows_have_exact_costs_alone_and_in_a_batch(metric, offset, max_sites):
    X = make_blobs(300, 100, centers=5, random_state=0)[0] + offset
    fitted, _ = fit_many([model(k, metric=metric, max_sites=max_sites) for k in (5, 9)], X)
    assert_exact(fitted, X, X, metric)
    assert fitted.cost_ == model(5, metric=metric, max_sites=max_sites).fit(X).cost_
    best = model(5, metric="precomputed").fit(cdist(X, X, metric)).cost_
    assert fitted.cost_ == pytest.approx(best, rel=1e-9 if max_sites == "auto" else 0.01)


def test_wide_rows_that_tie_take_the_first_medoid(device):
    X = np.random.default_rng(0).integers(2, size=(60, 70)) / 10
    fitted = model(6, metric="euclidean").fit(X).set_params(device=device.name)
    counts = cdist(X, fitted.cluster_centers_, "hamming")
    assert ((counts == counts.min(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    np.testing.assert_array_equal(fitted.predict(X), counts.argmin(axis=1))
    np.testing.assert_array_equal(fitted.labels_, counts.argmin(axis=1))


@pytest.mark.parametrize("max_sites", ["auto", 40])
@pytest.mark.parametrize(
    "convert", [sparse.coo_array, sparse.csc_matrix, lambda X: X.tocsr().astype(int) * 10**9]
)
def test_sparse_rows_give_what_dense_ones_do(convert, max_sites):
    X, topics = documents()
    X = convert(X)
    dense, stored = X.toarray(), X.data.copy()
    fitted = model(3, max_sites=max_sites).fit(X)
    np.testing.assert_array_equal(X.data, stored)
    assert_exact(fitted, X, dense, "cosine")
    assert adjusted_rand_score(topics, fitted.labels_) == 1
    other = model(3).fit(dense)
    assert fitted.cost_ == pytest.approx(other.cost_, rel=1e-9 if max_sites == "auto" else 0.01)
    np.testing.assert_array_equal(other.predict(X), other.labels_)
    np.testing.assert_array_equal(fitted.predict(dense), fitted.labels_)


def test_sparse_rows_stay_sparse():
    X, topics = documents(2000, 100_000)  # Dense, they would take 1.6 GB.
    model(3).fit(documents()[0])  # It compiles.
    with traced_memory() as memory:
        labels = model(3, max_iter=1).fit(X).predict(X)
    assert memory.peak < 60e6
    assert adjusted_rand_score(topics, labels) == 1


def test_k_is_chosen_for_sparse_rows():
    X, topics = documents()
    fitted = model("auto", k_range=(2, 5)).fit(X)
    assert adjusted_rand_score(topics, fitted.labels_) == 1
    assert_exact(fitted, X, X.toarray(), "cosine")


def test_a_sparse_outlier_gets_a_medoid_when_k_is_chosen():
    dense = np.zeros((101, 9))
    dense[:100, :2] = make_blobs(100, centers=[[99, 0], [99, 1]], cluster_std=0.02, random_state=0)[
        0
    ]
    dense[100, 8] = 1
    fitted = model("auto", k_range=(2, 4)).fit(sparse.csr_array(dense))
    assert fitted.outliers_.tolist() == [100]
    assert fitted.medoid_indices_[-1] == 100
    np.testing.assert_array_equal(fitted.predict(sparse.csr_array(dense)), fitted.labels_)


@pytest.mark.parametrize(
    ("value", "message"),
    [(0, "row 77 is all zeros"), (np.nan, "NaN in row 77"), (1e37, "row 77, column .* holds")],
)
def test_a_bad_sparse_row_is_refused_by_its_number(value, message, monkeypatch):
    monkeypatch.setattr("gpuants.engine.core.predict._VALUES_PER_CHUNK", 100)
    X = documents()[0].tocsr()
    fitted = model(3).fit(X)
    X.data[X.indptr[77] : X.indptr[78]] = value  # Zeros stay stored.
    for use in (fitted.predict, fitted.transform, fitted.score, fitted.fit):
        with pytest.raises(ValueError, match=message):
            use(X)


def test_sparse_rows_need_the_cosine_metric_and_enough_directions():
    with pytest.raises(ValueError, match="sparse rows need metric='cosine'"):
        model(3, metric="euclidean").fit(documents()[0])
    with pytest.raises(ValueError, match="2 distinct points"):
        model(3).fit(sparse.csr_array(np.outer([1, 3, 7], [1, 2, 0, 0, 5, 7]).reshape(6, 3)))
