"""What runs and sweeps both print: the progress bar, and the line about the device."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from gpuants.backend.device import Device
from gpuants.backend.jit import LOGGER
from gpuants.engine.core.batch import Progress


@contextmanager
def progress_bar(total: float, label: str) -> Iterator[tqdm]:
    """A bar for `total` runs. A log gets a few lines of it, and none for one quick run."""
    is_live, is_sweep = sys.stderr.isatty(), total > 1
    counts = " {n:.0f}/{total} runs" if is_sweep else ""
    bar = tqdm(
        total=total,
        leave=is_sweep,
        delay=0 if is_live or is_sweep else 1,
        desc=label,
        bar_format="{desc} {percentage:3.0f}%|{bar:30}|" + counts + " {elapsed}<{remaining}",
        mininterval=0.1 if is_live else 5,
        miniters=0,
    )

    def above_the_bar(record: logging.LogRecord) -> bool:
        if is_live:
            tqdm.write(record.getMessage())
        else:  # `write` would draw a bar that still waits for its delay, and never erase it.
            bar.clear()
            print(record.getMessage(), flush=True)
        return False

    LOGGER.addFilter(above_the_bar)
    try:
        with bar:
            yield bar
    finally:
        LOGGER.removeFilter(above_the_bar)


@contextmanager
def progress_of(label: str) -> Iterator[Progress]:
    """A bar for one fit or pass, as a function that takes the share of it that is done."""
    with progress_bar(1, label) as bar:
        yield lambda share: bar.update(share - bar.n)


def device_line(device: Device) -> str:
    return f"Device: {device.description}, because {device.reason}."
