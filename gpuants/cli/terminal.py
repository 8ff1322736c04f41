"""What runs and sweeps share: the progress bar, the line about the device, the output folder."""

import itertools
import os
import sys
from pathlib import Path

from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from gpuants.backend.device import Device


def progress_bar(total: float, label: str, initial: float = 0) -> tqdm:
    counts = " {n:.0f}/{total} runs" * (total > 1)
    return tqdm(
        total=total,
        initial=initial,
        desc=label,
        bar_format="{desc} {percentage:3.0f}%|{bar:30}|" + counts + " {elapsed}<{remaining}",
        mininterval=0.1 if sys.stderr.isatty() else 5,  # A log gets a few lines, not thousands.
        miniters=0,
    )


def device_line(device: Device) -> str:
    return f"Device: {device.description}, because {device.reason}."


def make_folder(node: DictConfig) -> Path:
    """Create `hydra.run.dir` or `hydra.sweep.dir`. Two timestamped commands never share one."""
    folder = Path(os.path.abspath(os.path.expanduser(str(node.dir))))
    is_timestamped = "${now:" in str(OmegaConf.to_container(node))
    for attempt in itertools.count(1):
        candidate = folder if attempt == 1 else folder.with_name(f"{folder.name}-{attempt}")
        try:
            candidate.mkdir(parents=True, exist_ok=not is_timestamped)
            return candidate
        except FileExistsError:
            if not is_timestamped:
                raise ValueError(f"the output folder {folder} is a file") from None
    raise AssertionError
