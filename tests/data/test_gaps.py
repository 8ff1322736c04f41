import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gpuants
from gpuants.data.gaps import fill_gaps, find_donors


def with_gaps(share, columns=1):
    centres = [[0, 0, 0, 0], [10, 30, 10, 20], [20, 10, 30, 10], [30, 20, 20, 30]]
    X, truth = make_blobs(400, centers=centres, random_state=0)
    holed = X.copy()
    holed[:, :columns][np.random.default_rng(0).random((400, columns)) < share] = np.nan
    return X, pd.DataFrame(holed, columns=list("abcd")), truth


def test_rows_with_gaps_join_their_groups_and_a_saved_model_agrees(tmp_path):
    _, table, truth = with_gaps(0.25)
    found = gpuants.segment(table)
    assert adjusted_rand_score(truth, found.labels) == 1
    saved = gpuants.Segmentation.load(found.save(tmp_path))
    assert saved.assign(table).labels.equals(found.labels)
    assert saved.assign(table, missing="drop").labels.isna().equals(table["a"].isna())


def test_gower_gives_a_cluster_to_a_few_rows_with_gaps():
    _, table, truth = with_gaps(0.03)
    table["plan"] = np.array(list("xxyy"))[truth]
    found = gpuants.segment(table, method=gpuants.AntKMedoids(4, metric="gower", random_state=0))
    assert adjusted_rand_score(truth, found.labels) == 1
    assert found.assign(table).labels.equals(found.labels)


@pytest.mark.parametrize("has_complete_rows", [True, False])
def test_a_row_is_filled_near_its_true_values_alone_as_among_others(has_complete_rows):
    X, table, _ = with_gaps(0.05, columns=4)
    holed = table.to_numpy(copy=True)
    if not has_complete_rows:
        holed[np.arange(400), np.arange(400) % 4] = np.nan
    gaps, donors = np.isnan(holed), find_donors(holed)
    filled = fill_gaps(holed, donors)
    assert np.array_equal(filled[~gaps], X[~gaps])
    by_medians = np.abs(np.nanmedian(holed, axis=0) - X)[gaps].mean()
    assert np.abs(filled - X)[gaps].mean() < by_medians / 2
    assert np.array_equal(
        np.vstack([fill_gaps(row[None], donors) for row in holed[:50]]), filled[:50]
    )


def test_a_group_that_always_lacks_a_column_stays_whole():
    X, truth = make_blobs(150, centers=[[0, 0, 0], [10, 10, 0], [20, -10, 0]], random_state=0)
    X[truth == 0, 0] = np.nan
    filled = fill_gaps(X, find_donors(X))[truth == 0, 0]
    assert np.mean(filled == np.median(filled)) > 0.9
