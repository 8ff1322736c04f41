import importlib
import pkgutil

import pytest

import gpuants.ops
from gpuants import compile as command
from gpuants.backend.jit import _Twin


def test_the_jobs_call_every_twin():
    for job in command.JOBS:
        command.run(job)
    names = [module.name for module in pkgutil.walk_packages(gpuants.ops.__path__, "gpuants.ops.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    twins = {each for each in values if isinstance(each, _Twin)}
    called = {twin for twin in twins if twin.overloads or twin.targetoptions.get("inline")}
    assert len(twins) > 50 and twins == called


def test_an_unwritable_cache_is_refused_before_any_work(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr("sys.argv", ["compile"])
    with pytest.raises(SystemExit, match="cannot be written"):
        command.main()
