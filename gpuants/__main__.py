import gc
import os
import sys

from gpuants.cli.main import INTERRUPTED, main


def run_and_exit() -> None:
    # The imports make a million lasting objects, which the collector would search over and over.
    gc.set_threshold(1_000_000)
    status = main()
    if status == INTERRUPTED:  # A normal exit would wait for the ants that threads still run.
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run_and_exit()
