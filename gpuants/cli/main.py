"""The entry point: flags, help, and errors as one line."""

import argparse
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt as interrupt:
        print(f"\nInterrupted. {interrupt}".rstrip(), file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"Error: {_one_line(error)}", file=sys.stderr)
        return 1


def _run(arguments: list[str]) -> int:
    # Imports wait until they are needed, so that help and mistakes come back at once.
    from gpuants.cli.configs import Configs, find_user_folders
    from gpuants.cli.request import read_request

    flags = _parse_flags(arguments)
    if hasattr(sys.stdout, "reconfigure"):  # A name that the terminal cannot show is no failure.
        sys.stdout.reconfigure(errors="replace")
    if flags.version:
        from importlib.metadata import version

        print(f"gpuants {version('gpuants')}")
        return 0
    configs = Configs(find_user_folders(flags.config_dir, flags.overrides))
    # An experiment may name the user's own functions. They come last, so they shadow nothing.
    folders = [os.getcwd(), *map(str, configs.user_folders)]
    sys.path += [folder for folder in folders if folder not in sys.path]
    if flags.help:
        from gpuants.cli.help import help_text

        print(help_text(configs, flags.overrides))
        return 0
    request = read_request(configs, flags.overrides, flags.multirun)
    if flags.cfg:
        from gpuants.cli.help import config_text

        print(config_text(request.config, flags.cfg, flags.resolve), end="")
        return 0
    command = shlex.join(["python", "-m", "gpuants", *arguments])
    if request.is_sweep:
        from gpuants.cli.sweep import run_sweep

        return run_sweep(request, command)
    from gpuants.cli.single import run_single

    run_single(request, command)
    return 0


def _parse_flags(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="store_true")
    return parser.parse_intermixed_args(arguments)


def _show_warning(message: Warning | str, *where: object, **how: object) -> None:
    from tqdm import tqdm

    tqdm.write(f"Warning: {message}", sys.stderr)  # Above any progress bar.


def _one_line(error: BaseException) -> str:
    from gpuants.study.job import describe_error

    if not type(error).__module__.startswith(("hydra", "omegaconf")):
        return describe_error(error)
    # These carry the useful part in their first line, or in their cause's.
    causes = [each for each in (error, error.__cause__) if each is not None and str(each).strip()]
    return ": ".join(dict.fromkeys(str(each).strip().splitlines()[0] for each in causes))
