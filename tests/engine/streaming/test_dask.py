import os
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

from gpuants import ACOC, AntKMeans, AntKMedoids, AutoAnts, simulate
from gpuants.backend import device as devices
from gpuants.backend import workload
from tests.conftest import EMULATED_GPU
from tests.emulator import cupy_on_cpu

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

UNEVEN = ((0, 5000, 1, 0, 2999, 4000, 0), (4, 6))


def make(method):
    return method(5, random_state=0, **({"max_sites": 300} if method is AntKMedoids else {}))


def fail_if_computed(block):
    raise AssertionError("the table was read")


def unreadable(X):
    return X.map_blocks(fail_if_computed, meta=X._meta)


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_a_cluster_gives_the_result_of_one_block(cluster, table, method):
    weights = np.random.default_rng(1).random(len(table))
    alone = make(method).fit(da.from_array(table, -1), sample_weight=weights)
    with cluster.get_client():
        X = da.from_array(table, UNEVEN).persist()
        model = make(method).fit(X, sample_weight=da.from_array(weights, 7000))
        results = model.labels_, model.predict(X), model.transform(X)
        assert all(isinstance(each, da.Array) for each in results)
        labels, predicted, distances = dask.compute(*results)
        assert model.score(X) == pytest.approx(model.score(table))
    np.testing.assert_allclose(model.cluster_centers_, alone.cluster_centers_)
    np.testing.assert_array_equal(labels, model.predict(table))
    np.testing.assert_array_equal(predicted, labels)
    np.testing.assert_allclose(distances, model.transform(table), atol=1e-9)
    assert model.cost_ == pytest.approx(-model.score(table, sample_weight=weights))


def test_a_worker_names_the_row_of_a_nan(cluster, table):
    table[11_990, 7] = np.nan
    with cluster.get_client(), pytest.raises(ValueError, match="NaN in row 11990, column 7"):
        make(AntKMeans).fit(da.from_array(table, UNEVEN))


def test_killing_a_worker_changes_nothing(cluster, table, tmp_path):
    def die_in_the_second_pass(block, block_id=None):
        if block_id[0] == 4:
            with (tmp_path / "reads").open("a") as reads:
                print(os.getpid(), file=reads)
            if len((tmp_path / "reads").read_text().split()) == 2:
                os._exit(1)
        return block

    X = da.from_array(table, (UNEVEN[0], -1))
    with cluster.get_client():
        calm = make(AntKMeans).fit(X)
        shaken = make(AntKMeans).fit(X.map_blocks(die_in_the_second_pass, meta=X._meta))
    readers = (tmp_path / "reads").read_text().split()
    assert readers[2] != readers[1]
    assert shaken.cost_ == calm.cost_
    np.testing.assert_array_equal(shaken.cluster_centers_, calm.cluster_centers_)


def lend_a_card():
    """Run on a worker. Until `take_the_card_back`, it has the emulated GPU."""
    worker, patch, card = distributed.get_worker(), pytest.MonkeyPatch(), EMULATED_GPU
    worker.patch, worker.uploads, upload = patch, [], card.upload
    patch.setattr(workload.Workload, "reason_for_cpu", lambda *arguments: "")
    patch.setattr(devices, "_load_cupy", lambda: cupy_on_cpu)
    patch.setattr(devices, "_find_gpu", cache(lambda: card))
    patch.setattr(card, "upload", lambda array: worker.uploads.append(array.shape) or upload(array))


def take_the_card_back():
    distributed.get_worker().patch.undo()
    return distributed.get_worker().uploads


@pytest.mark.usefixtures("gpu")
def test_a_worker_uses_its_own_card_beside_one_that_has_none(cluster, table, monkeypatch):
    monkeypatch.setattr(devices, "_find_gpu", cache(lambda: "this process has no card"))
    parts = np.split(table[:1500, :3], [800])
    with cluster.get_client() as client:
        client.wait_for_workers(2)  # One may be starting again.
        lucky, other = client.nthreads()
        held = client.scatter(parts[0], [lucky]), client.scatter(parts[1], [other])
        blocks = map(da.from_delayed, held, [part.shape for part in parts], [float, float])
        X, uploads = da.concatenate(list(blocks)).persist(), {}
        for device in ("cpu", "auto"):
            client.submit(lend_a_card, workers=lucky, pure=False).result()
            try:
                model = AntKMeans(2, device=device, random_state=0).fit(X)
            finally:
                uploads[device] = client.submit(
                    take_the_card_back, workers=lucky, pure=False
                ).result()
            assert model.cost_ == pytest.approx(-model.score(table[:1500, :3]))
    assert not uploads["cpu"]
    assert (800, 3) in uploads["auto"]


def test_a_data_frame_with_empty_partitions_keeps_its_names(table):
    frame = pd.DataFrame(table, columns=list("abcdefghij")).assign(a=np.arange(len(table)) // 6000)
    frame["a"] = frame["a"].astype("Int64")
    lazy = dd.from_pandas(frame, npartitions=4)
    kept, X = frame[frame["a"] > 0], lazy[lazy["a"] > 0]
    model = make(AntKMeans).fit(X)
    assert list(model.feature_names_in_) == list(frame)
    np.testing.assert_array_equal(model.labels_.compute(), model.predict(kept))
    np.testing.assert_array_equal(model.predict(X).compute(), model.predict(kept))
    np.testing.assert_allclose(model.transform(X).compute(), model.transform(kept))
    assert model.score(X, sample_weight=2 * X["a"]) == pytest.approx(2 * model.score(kept))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X[list("jihgfedcba")])
    with pytest.raises(ValueError, match=r"column 'b' holds .*, not numbers"):
        model.fit(X.astype({"b": str}))
    frame.loc[9005, "a"] = pd.NA
    with pytest.raises(ValueError, match=r"NaN in row 5 of partition 3 \(index 9005\), column 0"):
        model.predict(dd.from_pandas(frame, npartitions=4)).compute()


def test_some_columns_of_a_parquet_folder_give_labels_that_line_up(table, tmp_path):
    frame = pd.DataFrame(table[:1200], 3 * np.arange(1200), list("abcdefghij")).abs()
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    lazy, columns = dd.read_parquet(tmp_path), ["a", "b"]
    model = make(AntKMeans).fit(lazy[columns], sample_weight=lazy["c"])
    assert model.cost_ == pytest.approx(-model.score(frame[columns], sample_weight=frame["c"]))
    expected = model.predict(frame[columns])
    labelled = lazy.assign(fitted=model.labels_, predicted=model.predict(lazy[columns]))
    pd.testing.assert_frame_equal(
        labelled.compute(), frame.assign(fitted=expected, predicted=expected)
    )


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_a_table_no_larger_than_the_sample_gives_the_fit_in_memory(table, method):
    model, in_memory = make(method).fit(da.from_array(table[:800], 300)), make(method)
    np.testing.assert_array_equal(model.labels_.compute(), in_memory.fit_predict(table[:800]))
    assert model.cost_ == in_memory.cost_


def test_predictions_are_lazy_and_outlast_a_refit(table):
    X = da.from_array(table, 5000)
    model = make(AntKMeans).fit(X)
    assert model.predict(unreadable(X)).shape == (len(table),)
    assert model.transform(unreadable(X)).shape == (len(table), 5)
    labels, expected = model.labels_, model.predict(table)
    model.set_params(n_clusters=2).fit(table[:100])
    np.testing.assert_array_equal(labels.compute(), expected)


@pytest.mark.parametrize("method", [AntKMeans, AntKMedoids])
def test_a_pickle_predicts_and_holds_neither_rows_nor_dask(table, method):
    model = make(method).fit(da.from_array(table, 5000))
    stored = pickle.dumps(model)
    assert len(stored) < table.nbytes / 100
    assert b"dask" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).predict(table), model.labels_.compute())


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (ACOC(3).fit, "ACOC"),
        (AutoAnts().fit, "AutoAnts"),
        (AntKMeans(3, balance=0.1).fit, "balance"),
        (AntKMeans(3, record_every=1).fit, "record_every"),
        (AntKMedoids(3, metric="path").fit, "metric='path'"),
        (lambda X: next(simulate(AntKMeans(3), X)), "simulate"),
    ],
)
def test_what_needs_all_rows_is_refused_unread(table, fit, cause):
    with pytest.raises(ValueError, match=f"{cause} needs all rows.*AntKMeans.*AntKMedoids"):
        fit(unreadable(da.from_array(table, 5000)))


def test_a_column_of_complex_numbers_is_refused():
    frame = dd.from_pandas(pd.DataFrame({"a": np.arange(9), "z": np.arange(9) * 1j}), npartitions=2)
    with pytest.raises(ValueError, match="'z' holds complex"):
        AntKMeans(2).fit(frame)


def test_wrong_shapes_are_refused_unread(table):
    X = unreadable(da.from_array(table, 5000))
    for wrong, message in ((X[:, 0], "rows and columns"), (X[:0], "no values"), (X[:3], "rows")):
        with pytest.raises(ValueError, match=message):
            make(AntKMeans).fit(wrong)
    with pytest.raises(ValueError, match="has 9 features"):
        make(AntKMeans).fit(table[:100]).predict(X[:, 1:])
