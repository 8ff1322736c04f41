import copy
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from matplotlib.figure import Figure

from gpuants.cli.configs import Configs
from gpuants.cli.main import main

COMPOSED = {}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def folder(self):
        return Path(self.out.splitlines()[-1].removeprefix("Results: "))

    @property
    def table(self):
        return pd.read_csv(self.folder / "results.csv")


@pytest.fixture(autouse=True)
def _savings(monkeypatch):
    """Compose each shipped config once, and draw small with no layout pass."""
    compose, savefig = Configs.compose_files, Figure.savefig

    def compose_once(configs, name, arguments):
        if configs.user_folders or name != "gpuants":
            return compose(configs, name, arguments)
        if arguments not in COMPOSED:
            COMPOSED[arguments] = compose(configs, name, arguments)
        config = copy.deepcopy(COMPOSED[arguments])
        config.hydra.runtime.cwd = str(Path.cwd())
        return config

    def save_roughly(figure, *arguments, **options):
        savefig(figure, *arguments, **options | {"dpi": 40})

    monkeypatch.setattr(Configs, "compose_files", compose_once)
    monkeypatch.setattr(Figure, "get_layout_engine", lambda figure: None)
    monkeypatch.setattr(Figure, "savefig", save_roughly)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a small command's time."""
    monkeypatch.setattr("gpuants.report.run.RunReport.write", lambda *arguments: "")
    monkeypatch.setattr("gpuants.report.sweep.write_report", lambda *arguments: "")
