import gc
import sys

from gpuants.cli.main import main


def run_and_exit() -> None:
    # The imports make a million lasting objects, which the collector would search over and over.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run_and_exit()
