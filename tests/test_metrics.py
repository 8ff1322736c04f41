import numpy as np
import pytest
from sklearn import metrics as reference

from gpuants.metrics import agreement, f_measure, label_codes


def f_measure_by_definition(classes, clusters):
    total = 0
    for name in set(classes):
        members = classes == name
        scores = (
            2 * np.sum(members & (clusters == j)) / (members.sum() + np.sum(clusters == j))
            for j in set(clusters)
        )
        total += members.mean() * max(scores)
    return total


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "n_clusters"),
    [(1, 1, 1), (2, 9, 9), (30, 1, 1), (30, 1, 4), (30, 4, 1), (200, 3, 5), (60, 500, 500)],
)
def test_agreement_matches_scikit_learn(n_rows, n_classes, n_clusters):
    generator = np.random.default_rng(n_rows)
    classes, clusters = (generator.integers(k, size=n_rows) for k in (n_classes, n_clusters))
    assert agreement(label_codes(classes), label_codes(clusters)) == pytest.approx(
        {
            "ari": reference.adjusted_rand_score(classes, clusters),
            "nmi": reference.normalized_mutual_info_score(classes, clusters),
            "fmi": reference.fowlkes_mallows_score(classes, clusters),
            "f_measure": f_measure_by_definition(classes, clusters),
        },
        abs=1e-12,
    )


def test_pair_counts_do_not_overflow():
    classes = np.arange(400_000) % 2
    assert agreement(classes, 1 - classes) == {"ari": 1, "nmi": 1, "fmi": 1, "f_measure": 1}


def test_f_measure_of_a_case_worked_by_hand():
    # Class a: 2 * 2 / (3 + 2). Class b: 2 * 1 / (1 + 2).
    assert f_measure(list("aaab"), [7, 7, -1, -1]) == pytest.approx(0.75 * 0.8 + 0.25 * 2 / 3)


@pytest.mark.parametrize(("classes", "clusters"), [([], []), ([0, 1], [0]), ([[0]], [[0]])])
def test_f_measure_refuses_bad_shapes(classes, clusters):
    with pytest.raises(ValueError, match="got shapes"):
        f_measure(classes, clusters)
