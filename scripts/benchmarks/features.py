"""Every feature through each interface, on real data that no constant was tuned to."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.cluster import KMeans

import gpuants
from benchmarks import data, peers
from benchmarks.clocks import fastest
from benchmarks.output import excess, header, is_installed, rounded, row

# A small size, a usual one and ten times that.
LONG, MEDIUM, SHORT = (200, 10_000, 100_000), (200, 1000, 10_000), (50, 200, 2000)
MANY_COLUMNS = 200, 2000, 20_000  # For sparse text, and for wide tables as files.
NARROW_AND_WIDE = data.flights, data.patches
MAX_PEER_SECONDS = 8  # A peer is not run where its last time foretells more.
N_SEEDS = 4  # For fit_many.
K = {"n_clusters": 10}
ITERATIONS = {"max_iter": 100}  # These methods never stop sooner than their budget.


class Feature(NamedTuple):
    name: str
    method: str  # As the command line calls it.
    estimator: str
    settings: dict
    sizes: tuple = MEDIUM
    peer: peers.Peer | None = None
    tables: tuple = NARROW_AND_WIDE
    column: str | None = None  # "sample_weight" or "demand", which gets numbers from 1 to 19.

    def make(self, options, seed=0):
        kind = getattr(gpuants, self.estimator)
        return kind(**self.settings, device=options.device, random_state=seed)

    def beside_rows(self, n):
        return {self.column: np.random.default_rng(0).integers(1, 20, n)} if self.column else {}


def first_column_spread(X, labels):
    """An objective of one's own, which is cheap, so that the time is the library's."""
    members = labels[:, :, None] == np.arange(labels.max() + 1)
    return np.square(X[:, 0]).sum() - (np.square(X[:, 0] @ members) / members.sum(1)).sum(1)


def _means(name, sizes=LONG, peer=peers.KMEANS, tables=NARROW_AND_WIDE, column=None, **settings):
    title = f"`AntKMeans`{name}"
    return Feature(title, "ant_kmeans", "AntKMeans", K | settings, sizes, peer, tables, column)


def _medoids(metric, peer=peers.FASTERPAM, tables=NARROW_AND_WIDE):
    title, settings = f"`AntKMedoids`, {metric}", K | {"metric": metric}
    return Feature(title, "ant_kmedoids", "AntKMedoids", settings, MEDIUM, peer, tables)


def _published(method, estimator, settings, sizes=MEDIUM, note="", **more):
    return Feature(f"`{estimator}`{note}", method, estimator, settings, sizes, **more)


FEATURES = [
    _means(""),
    _means(", cosine", metric="cosine", tables=(data.patches,)),
    _means(", sparse", MANY_COLUMNS, tables=(data.sentences,)),
    _means(", weights", column="sample_weight", tables=(data.flights,)),
    _means(", balanced", MEDIUM, peers.CONSTRAINED, balance=0.1),
    _means(", demands", MEDIUM, None, column="demand", balance=0.1),
    _means(', `"auto"`', peer=peers.SCAN, n_clusters="auto"),
    Feature("`AutoAnts`", "auto", "AutoAnts", {}, LONG, peers.HDBSCAN),
    _medoids("euclidean"),
    _medoids("manhattan"),
    _medoids("cosine", tables=(data.patches, data.sentences)),
    _medoids("great_circle", tables=(data.towns,)),
    _medoids("gower", peers.GOWER, (data.flight_table,)),
    _medoids("canberra", tables=(data.flights,)),
    _medoids("path", peers.SPECTRAL),
    _published(
        "ant_kmedoids", "AntKMedoids", K | {"balance": 0.1}, note=", demands", column="demand"
    ),
    _published("acoc", "ACOC", K | ITERATIONS),
    _published(
        "acoc",
        "ACOC",
        K | ITERATIONS | {"objective": f"{__name__}.first_column_spread"},
        note=", own objective",
        tables=(data.flights,),
    ),
    _published("macoc", "MACOC", K | ITERATIONS),
    _published("shelokar", "Shelokar", K | ITERATIONS),
    _published("deneubourg", "Deneubourg", {}, SHORT),
    _published("lumer_faieta", "LumerFaieta", {}, SHORT),
    _published(
        "lumer_faieta",
        "LumerFaieta",
        {"drop": "numpy.sqrt"},
        SHORT,
        note=", own curve",
        tables=(data.flights,),
    ),
    _published("atta", "ATTA", {}, SHORT),
    _published("entropy", "EntropyAnts", {}, SHORT),
    _published("heap", "HeapAnts", {}),
    _published("fuzzy", "FuzzyAnts", {}),
    _published("genetic", "GeneticClustering", K),
    _published("ga2c2a", "GA2C2A", K),
    _published(
        "tsp", "AntTSP", ITERATIONS | {"metric": "great_circle"}, SHORT, tables=(data.towns,)
    ),
]


def _chosen(options):
    """Yield each feature that --only picks, with each of its tables."""
    for feature in FEATURES:
        for table in feature.tables:
            if options.picks(f"{feature.name} {table.__name__}"):
                yield feature, table


def _sizes(options, sizes):
    return sizes[:1] if options.quick else sizes


def _joined(values, form=rounded):
    return " / ".join("-" if value is None else form(value) for value in values)


def _milliseconds(seconds):
    return rounded(1000 * seconds)


def features(options):
    """Each estimator at three sizes, narrow and wide, beside its peer's defaults."""
    header("Feature", "Data", "Rows", "ms", "Peer", "Its ms", "Its cost")
    for feature, table in _chosen(options):
        peer, sizes = feature.peer, _sizes(options, feature.sizes)
        ours, theirs, gaps = [], [], []
        has_peer = peer and is_installed(peer.module)
        pace = 0  # The peer's last seconds, over the rows to its exponent.
        for n in sizes:
            X, beside = table(n), feature.beside_rows(n)
            seconds, model = fastest(feature.make(options).fit, X, **beside)
            ours.append(seconds)
            seconds = cost = None
            if has_peer and pace * n**peer.growth < MAX_PEER_SECONDS:
                seconds, cost = fastest(peer.fit, X, **feature.settings, **beside)
                pace = seconds / n**peer.growth
            theirs.append(seconds)
            gaps.append(cost and excess(cost, model.cost_))
        versus = [peer.name, _joined(theirs, _milliseconds)] if peer else ["", ""]
        cells = _joined(sizes, "{:,}".format), _joined(ours, _milliseconds), *versus
        row(feature.name, table.__name__, *cells, _joined(gaps, str) if any(gaps) else "")


def _run_command(folder, options, *overrides):
    """The command line, in this process and so without its imports. Returns the output folder."""
    from gpuants.cli.main import main

    out = tempfile.mkdtemp(dir=folder)
    with redirect_stdout(io.StringIO()) as log, redirect_stderr(log):
        status = main([*overrides, f"device={options.device}", f"hydra.run.dir={out}"])
    if status:
        raise RuntimeError(log.getvalue())
    return out


def _as_frame(X, table):
    if isinstance(X, pd.DataFrame):
        return X
    if table is data.towns:
        return pd.DataFrame(X, columns=["latitude", "longitude"])
    return pd.DataFrame(X).add_prefix("x")


def _segment(*arguments, **keywords):
    """With its rules, which are only worked out when something first needs them."""
    segments = gpuants.segment(*arguments, **keywords)
    return segments, segments.rules


def _interfaces(feature, table, n, folder, options):
    """Yield the seconds of each interface that applies."""
    X, beside, model = table(n), feature.beside_rows(n), feature.make(options)
    yield fastest(model.fit, X, **beside)[0]
    batch = [feature.make(options, seed) for seed in range(N_SEEDS)]
    yield fastest(gpuants.fit_many, batch, X, **beside)[0] / N_SEEDS
    if feature.estimator == "AutoAnts":
        yield None
    else:
        every = max(1, model.n_iter_ // 100)
        states = partial(gpuants.simulate, model, X, every, **beside)
        yield fastest(lambda: [state.cost for state in states()])[0]
    if issparse(X):
        yield from (None, None)
        return
    frame = _as_frame(X, table).assign(**beside)
    reading = {name.removeprefix("sample_"): name for name in beside} | {"scale": "none"}
    is_tour = feature.estimator == "AntTSP"
    yield None if is_tour else fastest(_segment, frame, method=model, **reading)[0]
    frame.to_csv(path := Path(folder, "table.csv"), index=False)
    overrides = [f"method.{name}={value}" for name, value in feature.settings.items()]
    overrides += [f"data.{name}={value}" for name, value in (reading | {"path": path}).items()]
    yield fastest(_run_command, folder, options, f"method={feature.method}", *overrides)[0]


def interfaces(options):
    """The same fits through fit_many, simulate, segment and the command line, in milliseconds."""
    titles = "`fit`", f"`fit_many`, each of {N_SEEDS}", "`simulate`", "`segment`", "Command line"
    header("Feature", "Data", "Rows", *titles)
    for feature, table in _chosen(options):
        n = feature.sizes[0 if options.quick else options.size]
        with tempfile.TemporaryDirectory() as folder:
            times = _interfaces(feature, table, n, folder, options)
            cells = ["" if each is None else _milliseconds(each) for each in times]
        row(feature.name, table.__name__, f"{n:,}", *cells)


def _tasks(options, folder):
    """Yield each task's name, sizes and tables, and what makes our call and any peer's."""
    shared = {"device": options.device, "random_state": 0}
    command = partial(_run_command, folder, options)

    def saved(frame):
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        return f"data.path={path}"

    def apply(call, X):
        ours = gpuants.AntKMeans(**K, **shared).fit(X[:2000])
        theirs = KMeans(**K, init=ours.cluster_centers_, max_iter=1).fit(X[:2000])
        return [partial(getattr(model, call), X) for model in (ours, theirs)]

    def replay(X):
        model = gpuants.ACOC(**K, **ITERATIONS, **shared)
        return [lambda: gpuants.replay(model, X).save(Path(folder, "replay.html"))]

    def segment(X):
        return [partial(_segment, _as_frame(X, None), **shared)]

    def assign(X):
        frame = _as_frame(X, None)
        segments, _ = _segment(frame[:2000], 10, **shared)
        return [partial(segments.assign, frame)]

    def run(X):
        return [partial(command, saved(_as_frame(X, None)))]

    def run_model(X):
        fitted = command(saved(_as_frame(X, None)[:2000]), "method.n_clusters=10")
        return [partial(command, saved(_as_frame(X, None)), f"model={fitted}/model.json")]

    def territories(frame):
        method = "method=ant_kmedoids", "method.n_clusters=10", "method.balance=0.15"
        columns = "data.weight=population", "data.demand=population"
        return [partial(command, saved(frame), *method, *columns, "route=true")]

    on_tables = {
        "`segment`, k chosen": segment,
        "`assign`": assign,
        "Command, k chosen": run,
        "Command, `model=`": run_model,
    }
    yield "`predict`", LONG, NARROW_AND_WIDE, partial(apply, "predict")
    yield "`predict`", MANY_COLUMNS, [data.sentences], partial(apply, "predict")
    yield "`transform`", LONG, NARROW_AND_WIDE, partial(apply, "transform")
    yield "`replay` of `ACOC`", MEDIUM, NARROW_AND_WIDE, replay
    for name, prepare in on_tables.items():
        yield name, LONG, [data.flight_table], prepare
        yield name, MANY_COLUMNS, [data.patches], prepare
    yield "Command, territories with routes", MEDIUM, [data.town_table], territories


def tasks(options):
    """Predicting, replays, segments, saved models and territories, at three sizes."""
    header("Task", "Data", "Rows", "ms", "`KMeans`, ms")
    with tempfile.TemporaryDirectory() as folder:
        for name, all_sizes, tables, prepare in _tasks(options, folder):
            for table in (each for each in tables if options.picks(f"{name} {each.__name__}")):
                sizes = _sizes(options, all_sizes)
                times = [[fastest(call)[0] for call in prepare(table(n))] for n in sizes]
                ours, *theirs = (_joined(each, _milliseconds) for each in zip(*times, strict=True))
                row(name, table.__name__, _joined(sizes, "{:,}".format), ours, "".join(theirs))
