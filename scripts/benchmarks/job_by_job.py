"""The baseline of a sweep: a plain Hydra application that fits and scores one colony a job."""

import json
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from sklearn import metrics

from gpuants import ACOC
from gpuants.data.generated import moons

METHOD = {"alpha": 1.0, "beta": 2.0, "max_iter": 100}
DATA = moons()


@hydra.main(config_name="job", version_base="1.3")
def job(config):
    colony = ACOC(2, **config.method, random_state=config.seed, device=config.device)
    labels = colony.fit_predict(DATA.X)
    scores = {
        "ari": metrics.adjusted_rand_score(DATA.truth, labels),
        "nmi": metrics.normalized_mutual_info_score(DATA.truth, labels),
        "fmi": metrics.fowlkes_mallows_score(DATA.truth, labels),
        "silhouette": metrics.silhouette_score(DATA.X, labels),
    }
    Path(HydraConfig.get().runtime.output_dir, "metrics.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    ConfigStore.instance().store("job", {"method": METHOD, "seed": 0, "device": "auto"})
    job()
