"""A whole run on a large CSV file, beside the usual pandas and scikit-learn script.

python scripts/benchmark_tables.py [--rows 1000000] [--device cpu]
"""

import argparse
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv
from sklearn.datasets import make_blobs
from timing import timed

# It writes no report, and no silhouette.
USUAL_SCRIPT = """
import sys, pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale
table = pd.read_csv(sys.argv[1])
table["cluster"] = KMeans(int(sys.argv[2]), n_init=10, random_state=0).fit_predict(scale(table))
table.to_csv(sys.argv[1] + ".labels", index=False)
"""


def measure(name: str, *arguments: str) -> None:
    seconds, megabytes = timed(arguments)
    print(f"{name:28} {seconds:6.1f} s {megabytes / 1000:6.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--clusters", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    X, _ = make_blobs(options.rows, 8, centers=options.clusters, cluster_std=2, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        csv.write_csv(pa.table({f"x{n}": column for n, column in enumerate(X.T)}), path)
        run = "-m", "gpuants", f"data.path={path}", f"device={options.device}"
        for k in (options.clusters, "auto"):
            measure(
                f"gpuants, k={k}", *run, f"method.n_clusters={k}", f"hydra.run.dir={folder}/{k}"
            )
        measure("pandas + KMeans(n_init=10)", "-c", USUAL_SCRIPT, str(path), str(options.clusters))


if __name__ == "__main__":
    main()
