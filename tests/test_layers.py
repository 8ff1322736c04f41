import re
from pathlib import Path

import gpuants

LAYERS = ["backend", "ops", "methods", "study", "report", "cli"]
CONFINED = {"hydra": {"cli"}, "matplotlib": {"report"}, "cupy": set()}


def test_imports_point_one_way():
    root, faults = Path(gpuants.__file__).parent, []
    for path in root.glob("*/**/*.py"):
        layer = path.relative_to(root).parts[0]
        allowed = {"data", *(LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else [])}
        for package, part in re.findall(
            r"^ *(?:from|import) (\w+)\.?(\w*)", path.read_text("utf-8"), re.M
        ):
            points_up = package == "gpuants" and part in LAYERS and part not in allowed
            if points_up or layer not in CONFINED.get(package, {layer}):
                faults.append(f"{path.relative_to(root)} imports {package}.{part}")
    assert not faults
