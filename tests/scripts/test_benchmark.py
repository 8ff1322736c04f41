import benchmark
import pytest
from benchmarks import features
from benchmarks.output import rounded

import gpuants


def test_every_estimator_is_a_feature():
    estimators = {name for name in gpuants.__all__ if hasattr(getattr(gpuants, name), "fit")}
    assert {feature.estimator for feature in features.FEATURES} == estimators


def test_a_part_prints_a_table_of_the_chosen_cases(capsys):
    assert benchmark.main(["acoc", "--quick", "--only", "per_ant"]) == 0
    titles, rule, cells = (line.split("|") for line in capsys.readouterr().out.splitlines()[2:])
    assert len(titles) == len(rule) == len(cells)
    # Both sides do the same work, so they reach about the same cost.
    assert float(cells[3].split("cost ratio")[1]) == pytest.approx(1, abs=0.3)


def test_a_part_without_its_files_is_skipped_by_name(tmp_path, capsys):
    assert benchmark.main(["text", "shapes", "--data", str(tmp_path)]) == 1
    text, shapes = capsys.readouterr().err.splitlines()
    assert text.startswith("Skipped text") and "banking77.csv.gz" in text
    assert shapes.startswith("Skipped shapes")


@pytest.mark.parametrize(("value", "text"), [(0.01234, "0.012"), (100, "100"), (12_345, "12,000")])
def test_figures_have_two_digits(value, text):
    assert rounded(value) == text
