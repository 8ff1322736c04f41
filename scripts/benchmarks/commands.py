"""Whole commands, each in a process of its own."""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_blobs

from benchmarks.clocks import time_command
from benchmarks.output import header, in_seconds, row

GPUANTS = "-m", "gpuants"
GRID = "method.alpha=0.5,1,1.5,2", "method.beta=0.5,1,1.2,2,3", "method.max_iter=100"
N_SETTINGS = 20
FIRST_FIT = """
import numpy as np
from gpuants import AntKMeans
AntKMeans(3, device={!r}, random_state=0).fit(np.random.default_rng(0).normal(size=(99, 4)))
"""
USUAL_SCRIPT = """
import sys, pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale
table = pd.read_csv(sys.argv[1])
table["cluster"] = KMeans(8, random_state=0).fit_predict(scale(table))
table.to_csv("labels.csv", index=False)
"""


def _warm(*arguments, n_runs=2, **environment):
    """The seconds and the peak memory of the quickest run, since the first may compile."""
    return min(time_command(*arguments, **environment) for _ in range(n_runs))


def _cells(seconds, megabytes):
    return in_seconds(seconds), f"{megabytes:,.0f} MB"


def startup(options):
    """Imports and first runs, with an empty compile cache and then warm."""
    device = f"device={options.device}"
    commands = {
        "`import gpuants`": ("-c", "import gpuants"),
        "`from gpuants import AntKMeans`": ("-c", "from gpuants import AntKMeans"),
        "A script that fits `AntKMeans` to 99 rows": ("-c", FIRST_FIT.format(options.device)),
        "`python -m gpuants --help`": (*GPUANTS, "--help"),
        "`python -m gpuants data=iris`": (*GPUANTS, "data=iris", device),
        "`python -m gpuants +experiment=moons`": (*GPUANTS, "+experiment=moons", device),
    }
    header("Whole process", "Empty cache", "Warm")
    for name in filter(options.picks, commands):
        with tempfile.TemporaryDirectory() as cache:
            folders = {"NUMBA_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache}
            cold, _ = time_command(*commands[name], **folders)
            warm, _ = _warm(*commands[name], **folders)
        row(name, in_seconds(cold), in_seconds(warm))


def sweep(options):
    """A sweep of 1,000 runs, fused and under Hydra's own launcher."""
    device, n_launched = f"device={options.device}", 3 * N_SETTINGS
    fused = *GPUANTS, "-m", "data=moons", "method=acoc", *GRID, "seed=range(50)", device
    header("1,000 runs", "Time", "Peak memory")
    row("Fused, with the report", *_cells(*_warm(*fused)))
    launcher = Path(__file__).resolve().with_name("job_by_job.py"), "-m", device
    one, _ = _warm(*launcher)
    seconds, megabytes = time_command(*launcher, *GRID, "seed=range(3)")
    scaled = one + 999 * (seconds - one) / (n_launched - 1)
    row(f"Job by job, without one, scaled from {n_launched} jobs", *_cells(scaled, megabytes))


def csv(options):
    """A whole run on a CSV file of a million rows, beside a script with pandas and KMeans."""
    import pyarrow.csv

    X, _ = make_blobs(
        10**4 if options.quick else 10**6, 8, centers=8, cluster_std=2, random_state=0
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        pyarrow.csv.write_csv(pyarrow.table(pd.DataFrame(X).add_prefix("x")), path)
        run = *GPUANTS, f"data.path={path}", f"device={options.device}"
        commands = {
            "gpuants, k = 8": (*run, "method.n_clusters=8"),
            "gpuants, k chosen": run,
            "pandas and `KMeans()`, k = 8, with labels but no report": ("-c", USUAL_SCRIPT, path),
        }
        header("Command", "Time", "Peak memory")
        for name in filter(options.picks, commands):
            row(name, *_cells(*_warm(*commands[name])))


def experiments(options):
    """The longer ready-made experiments."""
    header("`+experiment=`", "Time", "Peak memory")
    for name in filter(options.picks, ("routes", "territories", "tictactoe", "ga2c2a")):
        run = *GPUANTS, f"+experiment={name}", f"device={options.device}"
        row(f"`{name}`", *_cells(*_warm(*run)))
