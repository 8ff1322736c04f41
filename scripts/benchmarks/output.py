"""Printing Markdown tables, and saying what is skipped."""

import sys
from functools import cache
from importlib.util import find_spec

import numpy as np


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def rounded(value, digits=2):
    """To significant digits, without an exponent."""
    return f"{float(f'{value:.{digits}g}'):,f}".rstrip("0").rstrip(".")


def in_seconds(seconds):
    return f"{rounded(seconds)} s"


def excess(cost, reference, decimals=1):
    """How much higher a cost is than another."""
    return f"{cost / reference - 1:+.{decimals}%}"


def mean_and_error(values):
    """The mean of percentages, with its standard error."""
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


@cache
def is_installed(module):
    """Whether a peer is there. If not, say so once, outside the tables."""
    if find_spec(module) is None:
        print(f"Skipped what needs {module}, which is not installed.", file=sys.stderr)
        return False
    return True
