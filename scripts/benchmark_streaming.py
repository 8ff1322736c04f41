"""Data that is read in blocks: under a memory cap, as it grows, and beside its peers on Dask.

    python scripts/benchmark_streaming.py FOLDER PART ... [--rows N] [--like digits] [--device gpu]

cap      a memory map under a cap on private memory, and the same rows in memory
growth   a memory map at a tenth, a third and all of the rows
workers  the same sizes on two Dask workers, which read the file in each pass
parquet  the same sizes on the command line, from a Parquet file
csv      the same from a CSV file
peers    two Dask workers that hold the rows, beside MiniBatchKMeans.partial_fit
dask_ml  the same beside dask-ml's KMeans, which is slow: try --rows 250000

FOLDER gets a generated table of 32 float32 columns, which later commands reuse. It takes 128 bytes
a row, and is yours to delete. Private memory is measured as on Linux.
"""

import argparse
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import gpuants

N_FEATURES, BLOCK_ROWS, BATCH_ROWS = 32, 250_000, 10_000
CAP = 1_500_000_000
WARM_UP_ROWS = 300_000
JITTER = 0.1  # Of each column's deviation.
METHODS = {"AntKMeans": "ant_kmeans", "AntKMedoids": "ant_kmedoids"}


def patterns(options, generator):
    """Rows to draw from, and the deviation of the noise that is added to them."""
    if options.like == "blobs":  # Their centres lie as `make_blobs` has them.
        return generator.uniform(-10, 10, (options.k, N_FEATURES)), options.spread
    from sklearn.datasets import load_digits
    from sklearn.decomposition import PCA

    real = load_digits().data if options.like == "digits" else np.load(options.like)
    components = PCA(N_FEATURES, random_state=0).fit_transform(real)
    return components, JITTER * components.std(axis=0)


def table(options):
    """Any prefix of it is an even sample."""
    name = f"blobs_{options.k}_{options.spread:g}" if options.like == "blobs" else options.like
    path = options.folder / f"{Path(name).name.removesuffix('.npy')}.rows.npy"
    if not path.exists() or len(np.load(path, mmap_mode="r")) < options.rows:
        generator = np.random.default_rng(0)
        rows, deviation = (np.float32(each) for each in patterns(options, generator))
        partial = path.with_suffix(".partial")
        X = np.lib.format.open_memmap(partial, "w+", np.float32, (options.rows, N_FEATURES))
        for span in blocks_of(len(X)):
            noise = generator.standard_normal(X[span].shape, np.float32) * deviation
            X[span] = noise + rows[generator.integers(len(rows), size=len(noise))]
        partial.replace(path)
    return np.load(path, mmap_mode="r")[: options.rows]


def blocks_of(n_rows, height=BLOCK_ROWS):
    return [slice(first, min(first + height, n_rows)) for first in range(0, n_rows, height)]


def growing_sizes(options):
    return options.rows // 10, options.rows // 3, options.rows


def estimator(options):
    return getattr(gpuants, options.method)(options.k, device=options.device, random_state=0)


@contextmanager
def measured(name):
    """Print the wall time, all processes' CPU time, and the highest private memory of any one."""
    process, peak, is_done = psutil.Process(), [0], threading.Event()

    def cpu_seconds():  # With the children that have ended.
        return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(True)))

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
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield
    is_done.set()
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    print(f"{name:34} {wall:7.1f} s {cpu:7.1f} CPU s {peak[0] / 1e6:7,.0f} MB", end=" ", flush=True)


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        child.submit(function, *arguments).result()


def fit_once(options, n_rows, is_streamed):
    if is_streamed:  # This counts private memory, and not the pages of a file.
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    X = table(options)[:n_rows]
    estimator(options).fit(np.array(X[:WARM_UP_ROWS]))
    X = X if is_streamed else np.array(X)
    with measured(f"{len(X):,} rows, {'in blocks' if is_streamed else 'in memory'}"):
        model = estimator(options).fit(X)
    print(f"cost {model.cost_:.7g}", flush=True)


def cap(options):
    for is_streamed in (True, False):
        in_a_new_process(fit_once, options, options.rows, is_streamed)


def growth(options):
    for n_rows in growing_sizes(options):
        in_a_new_process(fit_once, options, n_rows, True)


@contextmanager
def two_workers(options):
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
        yield client, estimator(options).fit(on_dask(table(options)[:WARM_UP_ROWS]))


def on_dask(X):
    """Each block is read by its worker. Even a small table gives both workers several."""
    import dask
    import dask.array as da

    load = dask.delayed(lambda path, span: np.array(np.load(path, mmap_mode="r")[span]))
    spans = blocks_of(len(X), min(BLOCK_ROWS, len(X) // 4))
    blocks = [da.from_delayed(load(X.filename, at), X[at].shape, X.dtype) for at in spans]
    return da.concatenate(blocks)


def workers(options):
    with two_workers(options):
        for n_rows in growing_sizes(options):
            with measured(f"{n_rows:,} rows, on two workers"):
                model = estimator(options).fit(on_dask(table(options)[:n_rows]))
            print(f"cost {model.cost_:.7g}", flush=True)


def beside(options, name, fit_peer, peer_module):
    """Both costs are measured by our estimator, on the rows that the workers hold."""
    from distributed import wait

    with two_workers(options) as (client, judge):
        wait(X := on_dask(table(options)).persist())
        import_module(peer_module)
        client.run(lambda: import_module(peer_module).__name__)
        for label, fit in {options.method: estimator(options).fit, name: fit_peer}.items():
            with measured(label):
                model = fit(X)
            judge.cluster_centers_ = np.asarray(model.cluster_centers_, float)
            steps = f", {model.n_iter_} iterations" if peer_module == "dask_ml.cluster" else ""
            print(f"cost {-judge.score(X):.7g}{steps if label == name else ''}", flush=True)


def peers(options):
    def one_epoch(on_workers):
        from sklearn.cluster import MiniBatchKMeans

        X, model = table(options), MiniBatchKMeans(options.k, random_state=0)
        for span in blocks_of(len(X), BATCH_ROWS):
            model.partial_fit(np.array(X[span]))
        return model

    beside(options, "MiniBatchKMeans.partial_fit", one_epoch, "sklearn.cluster")


def dask_ml(options):
    def fit(X):
        return import_module("dask_ml.cluster").KMeans(options.k, random_state=0).fit(X)

    if find_spec("dask_ml"):
        beside(options, "dask-ml's KMeans", fit, "dask_ml.cluster")
    else:
        print("dask-ml is not installed, so it is skipped.")


def write_file(options, path, n_rows):
    import pyarrow as pa

    X, names = table(options), [f"x{number}" for number in range(N_FEATURES)]
    schema = pa.schema((name, pa.float32()) for name in names)
    is_text = path.suffix == ".csv"
    module = import_module(f"pyarrow{path.suffix}")
    with (module.CSVWriter if is_text else module.ParquetWriter)(path, schema) as writer:
        for span in blocks_of(n_rows):
            rows = X[span].round(3) if is_text else X[span]
            writer.write_table(pa.table(list(rows.T.copy()), schema=schema))


def command_line(options, ending):
    """The whole run, with its labels and its report."""
    for n_rows in growing_sizes(options):
        with TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, f"rows.{ending}")
            write_file(options, path, n_rows)
            settings = {
                "data.path": path,
                "data.n_clusters": options.k,
                "method": METHODS[options.method],
                "device": options.device,
                "stream": "true",
                "hydra.run.dir": Path(folder, "run"),
            }
            command = [sys.executable, "-m", "gpuants", *(f"{k}={v}" for k, v in settings.items())]
            with measured(f"{n_rows:,} rows, {ending}"):
                run = subprocess.run(command, capture_output=True, text=True, check=False)
            print(run.stderr if run.returncode else f"of {path.stat().st_size / 1e6:,.0f} MB")


PARTS = {
    "cap": cap,
    "growth": growth,
    "workers": workers,
    "parquet": lambda options: command_line(options, "parquet"),
    "csv": lambda options: command_line(options, "csv"),
    "peers": peers,
    "dask_ml": dask_ml,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--rows", type=int, default=32_000_000)
    parser.add_argument("--k", type=int, default=50)
    parser.add_argument(
        "--like",
        default="blobs",
        help="blobs, or real rows that are repeated with a little noise: digits, or a .npy file "
        "of at least 32 columns",
    )
    parser.add_argument("--spread", type=float, default=4, help="each blob's deviation")
    parser.add_argument("--method", choices=METHODS, default="AntKMeans")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    table(options)
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
