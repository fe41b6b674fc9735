import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import blobs, centres, estimator, fingerprint, held, sse
from numpy.testing import assert_allclose, assert_array_equal

import birch

X = blobs(120_000, 4, 12, spread=4)[0]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def test_workers_give_the_sse_of_one_machine(client, name):
    rows = da.from_array(X, chunks=(11_000, 3))
    model = birch.dask.fit(estimator(name, 12), rows)
    labels = birch.dask.predict(model, rows)
    assert isinstance(labels, da.Array)
    assert not hasattr(model, "labels_")
    assert_array_equal(labels.compute(), model.predict(X))
    assert sse(X, model.predict(X)) <= 1.01 * sse(X, estimator(name, 12).fit_predict(X))


def test_frames_with_weights_passes_and_empty_partitions(client, rng):
    whole = pd.DataFrame(X, columns=list("abcd")).assign(weight=rng.random(len(X)))
    frame = dd.from_pandas(whole, npartitions=5)
    frame, whole = frame.map_partitions(lambda part: part.loc[50_000:]), whole[50_000:]
    rows, local = frame[list("abcd")], whole[list("abcd")]
    first, second = (
        birch.dask.fit(birch.Birch(n_clusters=12, refine_passes=n), rows, frame.weight)
        for n in (1, 2)
    )
    labels = birch.dask.predict(first, rows).compute()
    means = [np.average(local[labels == c], 0, whole.weight[labels == c]) for c in range(12)]
    assert_allclose(second.cluster_centers_, means)
    assert list(second.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        birch.dask.predict(first, frame[list("dcba")])


def test_each_row_counts_once_when_a_worker_dies(client, tmp_path):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    tree = birch.dask.build_tree(
        da.from_array(X, chunks=(6000, 4)).map_blocks(die_once, meta=X[:0])
    )
    assert marker.exists()
    tree.validate()
    assert tree.n_samples == held(tree).weights == len(X)
    assert_allclose(held(tree).sse, X.var(axis=0).sum() * len(X))


def test_bad_input_changes_nothing(client):
    model = birch.Birch().fit(X[:99])
    for rows, message in (X, "Dask"), (da.from_array(X * np.nan), r"Partition \d+ contains NaN"):
        with pytest.raises(ValueError, match=message):
            birch.dask.fit(model, rows)
    assert model.tree_.n_samples == 99


@pytest.mark.parametrize("n_parts", [1, 3, 20])
def test_the_scheduler_does_not_change_the_model(client, name, n_parts):
    rows = da.from_array(X[:30_000], chunks=(30_000 // n_parts, 4))
    options = {"max_subclusters": 100, "delay_split": True, "outlier_weight_ratio": 0.25}
    pickled = birch.dask.fit(estimator(name, 12, **options), rows)
    with dask.config.set(scheduler="synchronous"):
        local = birch.dask.fit(estimator(name, 12, **options), rows)
    assert_array_equal(centres(local), centres(pickled))
    for model in local, pickled:
        model.tree_.insert(X[:20_000])
    assert fingerprint(local.tree_) == fingerprint(pickled.tree_)


def test_weights_and_labels_stay_with_their_rows_after_a_merge(client, rng):
    side, key = rng.integers(2, size=5000), rng.integers(300, size=5000)
    frame = dd.from_pandas(pd.DataFrame({"x": 100.0 * side, "w": 1.0 * side, "key": key}), 6)
    joined = frame.merge(dd.from_pandas(pd.DataFrame({"key": range(300)}), 6), on="key")
    assert (
        birch.dask.fit(birch.Birch(n_clusters=1), joined[["x"]], joined.w).cluster_centers_ == 100
    )
    model = birch.dask.fit(birch.Birch(n_clusters=2), joined[["x"]])
    labelled = joined.assign(label=birch.dask.predict(model, joined[["x"]])).compute()
    assert_array_equal(model.cluster_centers_[labelled.label, 0], labelled.x)
