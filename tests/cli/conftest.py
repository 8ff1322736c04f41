import shlex
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from gpuants.cli.main import main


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


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a small command's time."""
    monkeypatch.setattr("gpuants.report.run.write_run", lambda *arguments: "")
    monkeypatch.setattr("gpuants.report.sweep.write_report", lambda *arguments: "")
