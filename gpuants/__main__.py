import gc
import sys

from gpuants.cli.main import main

if __name__ == "__main__":
    # The imports make a million lasting objects, which the collector would search over and over.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)
