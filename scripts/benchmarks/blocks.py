"""Data that is read in blocks. Each case has a process of its own, for the sake of its memory."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA

from benchmarks import data
from benchmarks.output import excess, header, in_seconds, is_installed, row
from gpuants import AntKMeans

K, N_FEATURES = 50, 32
BLOCK_ROWS, BATCH_ROWS, WARM_UP_ROWS = 250_000, 10_000, 300_000
MEMORY_CAP = 1_500_000_000
BLOB_DEVIATION, JITTER = 4, 0.1  # The second is a share of each column's deviation.


def _spans(n_rows, height=BLOCK_ROWS):
    return [slice(first, min(first + height, n_rows)) for first in range(0, n_rows, height)]


def _table(folder, name, n_rows):
    """A memory map of noisy copies of some patterns. Any prefix of it is an even sample."""
    path = folder / f"{name}.rows.npy"
    if not path.exists() or len(np.load(path, mmap_mode="r")) < n_rows:
        generator, draft = np.random.default_rng(0), path.with_suffix(".partial")
        if name == "blobs":
            patterns, deviation = generator.uniform(-10, 10, (K, N_FEATURES)), BLOB_DEVIATION
        else:
            patterns = PCA(N_FEATURES, random_state=0).fit_transform(data.vectors(folder, name))
            deviation = JITTER * patterns.std(axis=0)
        folder.mkdir(parents=True, exist_ok=True)
        X = np.lib.format.open_memmap(draft, "w+", np.float32, (n_rows, N_FEATURES))
        for span in _spans(n_rows):
            noise = generator.standard_normal(X[span].shape, np.float32) * deviation
            X[span] = (
                noise + np.float32(patterns)[generator.integers(len(patterns), size=len(noise))]
            )
        draft.replace(path)
    return np.load(path, mmap_mode="r")[:n_rows]


def _measured(function, *arguments):
    """The result, and cells for the time, all processes' CPU time and the most memory of one."""
    import psutil

    process, peak, is_done = psutil.Process(), [0], threading.Event()

    def clocks():  # With the children that have ended.
        family = process, *process.children(True)
        return np.array([time.perf_counter(), sum(sum(p.cpu_times()[:4]) for p in family)])

    def watch():
        for tick in count():
            if is_done.wait(0.05):
                return
            if tick % 20 == 0:  # Finding the children is slow.
                watched = [process, *process.children(True)]
            for each in watched:
                with suppress(psutil.NoSuchProcess):
                    memory = each.memory_info()
                    peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    started, result = clocks(), function(*arguments)
    is_done.set()
    return result, [*map(in_seconds, clocks() - started), f"{peak[0] / 1e6:,.0f} MB"]


def _model(options):
    return AntKMeans(K, device=options.device, random_state=0)


def _on_dask(X):
    """Each block is read by its worker. Even a small table gives both workers several."""
    import dask
    import dask.array as da

    load = dask.delayed(lambda path, span: np.array(np.load(path, mmap_mode="r")[span]))
    spans = _spans(len(X), min(BLOCK_ROWS, len(X) // 4))
    return da.concatenate(
        [da.from_delayed(load(X.filename, s), X[s].shape, X.dtype) for s in spans]
    )


@contextmanager
def _two_workers(options, X):
    """Yield a client whose workers have loaded their code, and an estimator that they fitted."""
    from distributed import LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, cluster.get_client() as client:
        yield client, _model(options).fit(_on_dask(X[:WARM_UP_ROWS]))


def _fit_file(options, X, ending):
    import pyarrow as pa

    schema, is_text = pa.schema((f"x{n}", pa.float32()) for n in range(N_FEATURES)), ending == "csv"
    module = import_module(f"pyarrow.{ending}")
    with TemporaryDirectory(dir=options.data) as folder:
        path = Path(folder, f"rows.{ending}").resolve()
        with (module.CSVWriter if is_text else module.ParquetWriter)(path, schema) as writer:
            for span in _spans(len(X)):
                rows = X[span].round(3) if is_text else X[span]
                writer.write_table(pa.table(list(rows.T.copy()), schema=schema))
        run = f"data.path={path}", "method=ant_kmeans", f"method.n_clusters={K}", "stream=true"
        command = [sys.executable, "-m", "gpuants", *run, f"device={options.device}"]
        return _measured(
            lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True)
        )


def _fit_source(options, source, n_rows):
    import resource

    X, model = _table(options.data, "blobs", n_rows), _model(options)
    if source.endswith(" file"):
        return [*_fit_file(options, X, source.split()[0].lower())[1], ""]
    if source == "Two Dask workers":
        with _two_workers(options, X):
            cells = _measured(model.fit, _on_dask(X))[1]
    else:
        if source == "Memory map":  # This counts private memory, and not the pages of a file.
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        model.fit(np.array(X[:WARM_UP_ROWS]))
        cells = _measured(model.fit, X if source == "Memory map" else np.array(X))[1]
    return [*cells, f"{model.cost_:.6g}"]


def _in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def blocks(options):
    """AntKMeans on a memory map, on Dask and on large files, as the rows grow."""
    sources = {
        "Memory map": (3, 10, 30),
        "Array in memory": (10,),
        "Two Dask workers": (10,),
        "Parquet file": (3,),
        "CSV file": (1,),
    }
    header("Source", "Million rows", "Time", "CPU time", "Private memory", "Cost")
    for source in filter(options.picks, sources):
        sizes = (0.4,) if options.quick else sources[source]
        _table(options.data, "blobs", round(max(sizes) * 10**6))  # Outside the measured process.
        if source.endswith(" file"):
            _fit_source(options, source, WARM_UP_ROWS)  # It compiles.
        for millions in sizes:
            cells = _in_a_new_process(_fit_source, options, source, round(millions * 10**6))
            row(source, millions, *cells)


def _one_epoch(X):
    model = MiniBatchKMeans(K, random_state=0)
    for span in _spans(len(X), BATCH_ROWS):
        model.partial_fit(np.array(X[span]))
    return model


def block_peers(options):
    """AntKMeans on two Dask workers, beside MiniBatchKMeans and dask-ml's KMeans."""
    from distributed import wait

    cases = [
        (name, 1 if options.quick else 10, "`MiniBatchKMeans`") for name in ("blobs", "fashion")
    ]
    cases += [("blobs", 0.25, "dask-ml")] if is_installed("dask_ml") else []
    header("Table, million rows", "`AntKMeans`", "Its CPU time", "Peer", "Time", "CPU time", "Cost")
    for name, millions, peer in (case for case in cases if options.picks(str(case))):
        X = _table(options.data, name, round(millions * 10**6))
        with _two_workers(options, X) as (client, judge):
            wait(held := _on_dask(X).persist())
            ours, our_cells = _measured(_model(options).fit, held)
            if peer == "dask-ml":
                client.run(lambda: import_module("dask_ml.cluster").__name__)
                kind = import_module("dask_ml.cluster").KMeans
                theirs, cells = _measured(kind(K, random_state=0).fit, held)
            else:
                theirs, cells = _measured(_one_epoch, X)
            judge.cluster_centers_ = np.asarray(theirs.cluster_centers_, float)
            cost = excess(-judge.score(held), ours.cost_)
        row(f"{name}, {millions}", *our_cells[:2], peer, *cells[:2], cost)
