"""What runs and sweeps share: the progress bar, the line about the device, the output folder."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from numba.core import event
from omegaconf import OmegaConf
from tqdm import tqdm

from gpuants.backend.device import Device
from gpuants.cli.request import Request

_MARKS = {"run": "metrics.json", "sweep": "multirun.yaml"}  # Files that only that kind writes.


class _CompilationNotice(event.Listener):
    """Explains the one long wait, when numba finds nothing in its cache."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            tqdm.write("Compiling for this machine; later runs skip this.")

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def progress_bar(total: float, label: str) -> Iterator[tqdm]:
    """A bar for `total` runs. A log gets a few lines of it, and none for one quick run."""
    is_live, is_sweep = sys.stderr.isatty(), total > 1
    counts = " {n:.0f}/{total} runs" * is_sweep
    bar = tqdm(
        total=total,
        leave=is_sweep,
        delay=0 if is_live or is_sweep else 1,
        desc=label,
        bar_format="{desc} {percentage:3.0f}%|{bar:30}|" + counts + " {elapsed}<{remaining}",
        mininterval=0.1 if is_live else 5,
        miniters=0,
    )
    with bar, event.install_listener("numba:compile", _CompilationNotice()):
        yield bar


def device_line(device: Device) -> str:
    return f"Device: {device.description}, because {device.reason}."


def plan_folder(request: Request) -> Callable[[], Path]:
    """Check the output folder now, and return the function that creates it."""
    own, other = ("sweep", "run") if request.is_sweep else ("run", "sweep")
    typed = {each.key_or_group for each in request.configs.parse(request.arguments)}
    # Nothing in `+experiment=moons` shows that it is a sweep, so either key is honoured.
    is_other = f"hydra.{other}.dir" in typed and f"hydra.{own}.dir" not in typed
    node = request.config.hydra[other if is_other else own]
    folder = Path(os.path.abspath(os.path.expanduser(str(node.dir))))
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ValueError(f"cannot write the results to {folder}: {existing} is no writable folder")
    is_timestamped = "${now:" in str(OmegaConf.to_container(node))
    # Both kinds write a report.html.
    if not is_timestamped and (folder / _MARKS[other]).exists():
        raise ValueError(
            f"{folder} holds the results of a {other}, which this {own} would overwrite: "
            "choose another folder" + ", or add -m to resume" * (other == "sweep")
        )

    def create() -> Path:
        candidate, attempts = folder, itertools.count(2)
        while True:
            try:
                candidate.mkdir(parents=True, exist_ok=not is_timestamped)
                return candidate
            except FileExistsError:  # Another command started in the same second.
                candidate = folder.with_name(f"{folder.name}-{next(attempts)}")

    return create
