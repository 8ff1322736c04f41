import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpuants.study.statistics import compare_across, holm, mean_curve, pairwise_tests


def test_holm_on_a_case_worked_by_hand():
    adjusted = holm(np.array([0.04, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(adjusted, [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_effect_size_is_the_share_of_pairs_won(lower_is_better):
    first, second = np.random.default_rng(0).integers(8, size=(2, 15)) + np.array([[2], [0]])
    (row,) = pairwise_tests({"a": first, "b": second}, lower_is_better).to_dict("records")
    leads = np.subtract.outer(first, second) * (-1 if lower_is_better else 1)
    assert row["effect size A"] == pytest.approx(np.mean(leads > 0) + np.mean(leads == 0) / 2)
    assert row["p"] == row["p (Holm)"] == stats.mannwhitneyu(first, second).pvalue


def test_identical_methods_do_not_differ():
    table = pairwise_tests({"a": np.ones(20), "b": np.ones(20)}, False)
    assert table[["effect size A", "p (Holm)"]].to_numpy().tolist() == [[0.5, 1]]
    assert compare_across(pd.DataFrame(np.full((4, 3), 2.0))) == ("Friedman test", 1)


def test_friedman_for_three_methods_and_the_sign_test_for_two():
    assert compare_across(pd.DataFrame([[1, 2, 3]] * 5))[1] == pytest.approx(stats.chi2.sf(10, 2))
    assert compare_across(pd.DataFrame([[1, 2]] * 5)) == ("sign test", 2 / 2**5)


def test_a_band_counts_seeds_and_not_runs():
    runs = pd.DataFrame(
        [(1, seed, seed + other) for seed in range(4) for other in (-9, 9)],
        columns=["alpha", "seed", "ari"],
    )
    curve = mean_curve(runs, "alpha", "ari", ["seed"])
    low, high = stats.ttest_1samp(range(4), 0).confidence_interval()
    assert curve.loc[1].tolist() == pytest.approx([1.5, (high - low) / 2])
