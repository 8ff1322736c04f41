"""AntKMeans on images, embeddings and text. Every time includes labelling all rows."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import data
from benchmarks.clocks import clocked
from benchmarks.output import excess, header, in_seconds, is_installed, row
from gpuants import AntKMeans
from gpuants.backend.parallel import core_count

CASES = [("fashion", 10), ("fashion", 256), ("bert", 1000), ("multi", 50), ("multi", 2000)]
CASES += [("pixels", 64)]
GENERATED_CASES = [("blobs", 256), ("blobs", 2000)]  # For a card on a server without the files.
MANY_CLUSTERS = 256  # Below this the peers take samples, and a time limit is all of their time.
BRIEF_SECONDS = 2  # A shorter fit is the median of several seeds.
N_SEEDS = 5
LIMIT_SHARE = 0.9  # Of a goal, since a fit can end a little after its time limit.
MAX_PRODUCTS_FOR_KMEANS = 5e10  # Beyond this it takes many minutes.


def by_estimator(kind, X, k, seed, **settings):
    model = kind(k, random_state=seed, **settings).fit(X)
    return model.cluster_centers_, model.labels_


def by_faiss(X, k, seed):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(X)
    return model.centroids, model.assign(X)[1]


def by_superkmeans(X, k, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X.shape[1], seed=seed, n_threads=core_count())
    centres = model.train(X)
    return centres, model.assign(X, centres)


def by_lloyd_on_a_card(X, k, seed, n_steps=25):
    import torch

    torch.manual_seed(seed)
    rows = torch.as_tensor(X, device="cuda")
    if find_spec("flash_kmeans"):
        from flash_kmeans import batch_kmeans_Euclid

        [labels], [centres], _ = batch_kmeans_Euclid(rows[None], k)
        return centres.cpu().numpy(), labels.cpu().numpy()
    centres = rows[torch.randperm(len(rows), device="cuda")[:k]]
    for step in range(n_steps + 1):
        norms = centres.square().sum(1)
        scores = (torch.addmm(norms, block, centres.T, alpha=-2) for block in rows.split(2**16))
        labels = torch.cat([each.argmin(1) for each in scores])
        if step < n_steps:
            sizes = torch.bincount(labels, minlength=k)[:, None]
            sums = torch.zeros_like(centres).index_add_(0, labels, rows)
            centres = torch.where(sizes > 0, sums / sizes, centres)
    return centres.cpu().numpy(), labels.cpu().numpy()


def cost_of(X, centres, labels):
    """The sum of squares, in float64 and by the same code for every method."""
    centres = np.asarray(centres, float)
    if not isinstance(X, np.ndarray):
        dots = (X @ centres.T)[np.arange(len(labels)), labels]
        return X.power(2).sum() - 2 * dots.sum() + np.square(centres).sum(axis=1)[labels].sum()
    spans = (slice(start, start + 1000) for start in range(0, len(X), 1000))
    return sum(np.square(X[span] - centres[labels[span]]).sum() for span in spans)


def measure(fit, X, k):
    """The median seconds and cost."""
    fit(X[:: max(1, X.shape[0] // 17_000)][:20_000], 2, 0)  # It compiles, and starts its threads.
    found = []
    while len(found) < N_SEEDS and not (found and found[0][0] > BRIEF_SECONDS):
        seconds, result = clocked(fit, X, k, len(found))
        found.append((seconds, cost_of(X, *result)))
    return tuple(np.median(found, axis=0))


def compare(name, runs):
    """Print a row of (seconds, cost), with each cost as its excess over the first."""
    (seconds, cost), *others = runs
    cells = (f"{in_seconds(run[0])}, {excess(run[1], cost)}" if run else "" for run in others)
    row(name, f"{in_seconds(seconds)}, {cost:.5g}", *cells)


def vectors(options):
    """AntKMeans beside KMeans, faiss and SuperKMeans, or on a card beside Lloyd's method."""
    ants = partial(by_estimator, AntKMeans, device=options.device)
    is_gpu = options.device == "gpu"
    peers = {
        "faiss": ("faiss", by_faiss, 1 / 5),
        "SuperKMeans": ("superkmeans", by_superkmeans, 1 / 2),
    }
    peers = {"Lloyd": ("torch", by_lloyd_on_a_card, 1 / 2)} if is_gpu else peers
    peers = {name: peer for name, peer in peers.items() if is_installed(peer[0])}
    titles = (title for name in peers for title in (name, f"`AntKMeans` against {name}"))
    header("Table, k", "`AntKMeans()`", "`KMeans()`", *titles)
    for name, k in CASES + GENERATED_CASES if is_gpu else CASES:
        if not options.picks(f"{name}, {k}") or (options.quick and k >= MANY_CLUSTERS):
            continue
        X = data.vectors(options.data, name)
        runs = [measure(ants, X, k), None]
        if not is_gpu and X.size * k < MAX_PRODUCTS_FOR_KMEANS:
            runs[1] = measure(partial(by_estimator, KMeans), X, k)
        for _, fit, share in peers.values():
            runs.append(measure(fit, X, k))
            limit = LIMIT_SHARE * runs[-1][0] * (share if k >= MANY_CLUSTERS else 1)
            runs.append(measure(partial(ants, time_limit=limit), X, k))
        compare(f"{name}, {k:,}", runs)


def text(options):
    """AntKMeans beside KMeans on a sparse TF-IDF matrix of words and pairs of words."""
    queries = pd.read_csv(options.data / "text/banking77.csv.gz")["text"]
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(queries)
    ants = partial(by_estimator, AntKMeans, device=options.device)
    header("k", "`AntKMeans()`", "`KMeans()`")
    for k in (20, 77):
        compare(k, [measure(fit, X, k) for fit in (ants, partial(by_estimator, KMeans))])
