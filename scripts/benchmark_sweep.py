"""Time whole commands: the moons experiment, and a sweep fused and launched job by job.

python scripts/benchmark_sweep.py [--device gpu] [--seeds 50 500] [--launched-seeds 5]

Job by job is Hydra's own launcher running the same fit, scored by scikit-learn, in one process.
It writes no report. It runs fewer seeds, and its time after start-up is scaled to 1,000 jobs.
"""

import argparse
import json
import sys
from pathlib import Path

from timing import timed

GRID = ["method.alpha=0.5,1,1.5,2", "method.beta=0.5,1,1.2,2,3", "method.max_iter=100"]
SETTINGS = 20


def launch_job_by_job():
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.hydra_config import HydraConfig
    from sklearn import metrics

    from gpuants import ACOC
    from gpuants.data.generated import moons

    method = {"alpha": 1.0, "beta": 2.0, "max_iter": 100}
    ConfigStore.instance().store("job", {"method": method, "seed": 0, "device": "auto"})
    data = moons()

    @hydra.main(config_name="job", version_base="1.3")
    def job(config):
        colony = ACOC(2, **config.method, random_state=config.seed, device=config.device)
        labels = colony.fit_predict(data.X)
        scores = {
            "ari": metrics.adjusted_rand_score(data.truth, labels),
            "nmi": metrics.normalized_mutual_info_score(data.truth, labels),
            "fmi": metrics.fowlkes_mallows_score(data.truth, labels),
            "silhouette": metrics.silhouette_score(data.X, labels),
        }
        Path(HydraConfig.get().runtime.output_dir, "metrics.json").write_text(json.dumps(scores))

    job()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--launched-seeds", type=int, default=5)
    options = parser.parse_args()
    device = f"device={options.device}"

    moons = ["-m", "gpuants", "+experiment=moons", device]
    timed(moons)  # Compiles whatever is not yet cached.
    print("moons experiment: {:.1f} s, {:.0f} MB".format(*timed(moons)))
    for n_seeds in options.seeds:
        sweep = ["-m", "data=moons", "method=acoc", *GRID, f"seed=range({n_seeds})", device]
        seconds, peak = timed(["-m", "gpuants", *sweep])
        print(f"fused, {SETTINGS * n_seeds:,} runs: {seconds:.1f} s, {peak:.0f} MB")

    launcher = [str(Path(__file__).resolve()), "-m", device]
    start_up, _ = timed(launcher)
    seconds, _ = timed([*launcher, *GRID, f"seed=range({options.launched_seeds})"])
    n_jobs = SETTINGS * options.launched_seeds
    a_job = (seconds - start_up) / (n_jobs - 1)
    print(
        f"job by job, {n_jobs} runs: {seconds:.1f} s; {1000 * a_job:.0f} ms a job, "
        f"so {start_up + 999 * a_job:.0f} s for 1,000"
    )


if __name__ == "__main__":
    launch_job_by_job() if "-m" in sys.argv else main()
