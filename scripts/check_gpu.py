"""Check every kernel against its CPU twin on a real card.

    python scripts/check_gpu.py [--sanitize] [pytest's arguments]

It runs the tests that are otherwise emulated. --sanitize repeats them under compute-sanitizer's
memcheck and racecheck, which come with the CUDA toolkit.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from gpuants.backend.device import select_device


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sanitize", action="store_true")
    arguments, for_pytest = parser.parse_known_args()
    try:
        print(select_device("gpu").description, flush=True)
    except ValueError as error:
        return str(error)
    tests = [sys.executable, "-m", "pytest", "--real-gpu", "-m", "gpu", *for_pytest]
    commands = [tests]
    if arguments.sanitize:
        for tool in ("memcheck", "racecheck"):
            commands.append(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *tests])
    return max(subprocess.call(command, cwd=Path(__file__).parents[1]) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
