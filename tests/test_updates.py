"""partial_fit is steady, follows the data, and gives the same model whoever looks."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import blobs, centres, estimator, separated
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

import birch


def in_order(model):
    return np.sort(centres(model), axis=0)


@pytest.mark.parametrize("half_life", [None, 3000])
def test_reading_labels_and_the_cut_never_change_the_clusters(name, half_life):
    X = np.random.default_rng(0).random((20_003, 3))
    watched, quiet = (
        estimator(name, 6, half_life=half_life, compute_labels=flag) for flag in (True, False)
    )
    for batch in np.split(X, [*range(500, 19_000, 1700), *range(19_990, 20_003)]):
        assert len(watched.partial_fit(batch).subclusters_)
    birch.save(quiet.partial_fit(X[:9000]), file := io.BytesIO(), resumable=True)
    for model in birch.load(io.BytesIO(file.getvalue())), copy.deepcopy(quiet), quiet:
        assert_allclose(in_order(model.partial_fit(X[9000:])), in_order(watched), rtol=1e-9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["Birch", "BirchKMeans", "BirchGaussianMixture", "BirchHDBSCAN"])
def test_a_small_batch_moves_few_labels(name, seed):
    is_density = name == "BirchHDBSCAN"
    X = blobs(18_000, 4, 10, seed, spread=10 if is_density else 3)[0]
    model = birch.BirchHDBSCAN() if is_density else estimator(name, 8)
    labels = model.partial_fit(X[:10_000]).labels_
    for batch in np.split(X[10_000:], 80):
        before, labels = labels, model.partial_fit(batch).predict(X[:10_000])
        assert np.mean(labels != before) < 0.01


@pytest.mark.parametrize("half_life", [None, 5000])
def test_single_rows_are_all_in_the_model(name, half_life):
    X, y = separated(9050, 2, 3)
    model = estimator(name, 3, half_life=half_life).partial_fit(X[:9000])
    for row in X[9000:, None]:
        model.partial_fit(row)
    weights = 0.5 ** (np.arange(len(X))[::-1] / (half_life or np.inf))
    expected = birch.ClusterFeatures.from_points(X, weights).grouped(y)
    assert_allclose(in_order(model), np.sort(expected.means, axis=0), atol=1e-9)
    for each in pickle.loads(pickle.dumps(model)), model:
        assert_allclose(each.subclusters_.weights.sum(), weights.sum())
    if name != "BirchGaussianMixture":
        assert_allclose(model.inertia_, expected.sse.sum())
        assert len(model.subcluster_labels_) == len(model.subcluster_centers_)


def test_a_few_far_rows_get_their_cluster_at_once(name):
    X = separated(65_536, 2, 2)[0]
    model = estimator(name, 3).partial_fit(X)
    model.partial_fit(X[:20] + 500)
    assert len(set(model.labels_)) == 1 and model.labels_[0] not in model.predict(X)


def test_single_rows_without_a_count_of_clusters():
    X = blobs(9100, 3, 5)[0]
    model = birch.Birch(n_clusters=None).fit(X[:9000])
    for row in X[9000:, None]:
        assert model.partial_fit(row).labels_ == model.predict(row)
    assert_allclose(model.clusters_.total()._table, model.tree_.subclusters().total()._table)


def test_a_failure_takes_a_single_row_back():
    model = birch.BirchKMeans(2).fit(blobs(100, 2, 2)[0])
    with pytest.raises(ValueError, match="init"):
        model.set_params(init=[[0, 0]]).partial_fit([[1, 1]])
    assert model.tree_.n_samples == model.tree_.subclusters().weights.sum() == 100


@pytest.mark.parametrize(
    "model",
    [
        birch.Birch(n_clusters=3),
        birch.BirchKMeans(3, random_state=0),
        birch.BirchGaussianMixture(3, random_state=0),
        birch.BirchHDBSCAN(100, max_subclusters=2000),
        birch.Birch(n_clusters=None, threshold=4),
    ],
    ids=repr,
)
def test_ids_show_births_and_deaths(model, rng):
    model, places = model.set_params(half_life=1000), np.array([[0.0, 0], [30, 0], [0, 30]])

    def ids_after(n_batches):
        nonlocal model
        for _ in range(n_batches):
            model.partial_fit(places[np.arange(1500) % 3] + rng.normal(size=(1500, 2)))
            model = pickle.loads(pickle.dumps(model))
        return model.cluster_ids_[model.predict(places)].tolist()

    first = ids_after(3)
    places[0] = 80
    second = ids_after(25)
    assert second[1:] == first[1:] and second[0] not in first
    assert first[0] not in model.cluster_ids_
    places[0] = 0
    assert ids_after(25)[0] not in first + second


def test_numbered_entries_keep_their_ids_when_they_start_to_fade():
    model = birch.Birch(n_clusters=None, threshold=1).fit([[0], [10], [20]])
    assert_array_equal(model.cluster_ids_, [0, 1, 2])
    model.fade(1e-9).partial_fit(np.tile([[20.0], [30]], (50, 1))).fade(0.5)
    assert model.n_clusters_ == 2
    assert model.cluster_ids_[model.predict([[20], [30]])].tolist() == [2, 3]


@pytest.mark.parametrize("seed", range(2))
def test_centres_keep_up_with_moving_groups(name, seed):
    rng, model = np.random.default_rng(seed), estimator(name, 4, half_life=1000)
    places, speeds = 20 * np.eye(4), rng.normal(0, 0.2, (4, 4))
    for step in range(60):
        y = rng.integers(4, size=1000)
        model.partial_fit((places + step * speeds)[y] + rng.normal(size=(1000, 4)))
    assert ari(y, model.labels_) > 0.99
    assert_array_equal(np.sort(model.cluster_ids_), range(4))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_describe(name, library):
    X, y = separated(900, 2, 3)

    def given(rows):
        return library(dict(zip("ab", rows.T, strict=True))) if library else rows

    model = estimator(name, 3).fit(given(X))
    table, labels = model.describe(given(X[y > 0])), model.labels_
    assert type(table) is (type(given(X)) if library else dict)
    names = ["size", "share", "radius", *(f"mean_{name}" for name in ("ab" if library else "01"))]
    values = np.column_stack([np.asarray(table[name]) for name in names])
    for group in 1, 2:
        rows = X[y == group]
        expected = [len(rows), len(rows) / np.sum(y > 0), rows.var(0).sum() ** 0.5, *rows.mean(0)]
        assert_allclose(values[labels[y == group][0]], expected)
    assert_array_equal(values[labels[y == 0][0]], [0, 0, np.nan, np.nan, np.nan])


def test_describe_speaks_in_the_metric_and_leaves_noise_out():
    X = [[0, 179], [0, -179], [0, 180], [9, 170], [9, 171], [9, 172], [-80, 90]]
    model = birch.BirchHDBSCAN(3, metric="geographic", min_samples=1).fit(X[:6])
    table, first = model.describe(X, [1, 1, 1, 1, 1, 1, 4]), model.labels_[0]
    assert_allclose([table["share"][first], abs(table["mean_1"][first])], [0.3, 180])
    assert table["radius"][first] == pytest.approx(111.2 * (2 / 3) ** 0.5, rel=1e-3)


def test_features_become_a_frame():
    features = birch.ClusterFeatures([2], [[1, 5]], [8])
    assert features.to_frame().to_dict("records") == [
        {"weight": 2, "radius": 2, "mean_0": 1, "mean_1": 5}
    ]
    assert features.to_frame("xy", "polars").columns == ["weight", "radius", "mean_x", "mean_y"]
    with pytest.raises(ValueError, match="2 distinct names"):
        features.to_dict(["x"])


def test_until_the_budget_is_full_each_distinct_row_founds_a_cluster(rng):
    X, model, ids = rng.normal(size=(300, 3)), birch.Birch(n_clusters=None, max_subclusters=400), []
    for row in np.r_[X, X[::4]][:, None]:
        ids.extend(model.partial_fit(row).cluster_ids_[model.labels_])
    assert ids == [*range(300), *range(0, 300, 4)]
    for row in rng.normal(size=(200, 1, 3)):
        assert model.partial_fit(row).n_clusters_ <= 400


@pytest.mark.parametrize("half_life", [500, 5000])
def test_a_centre_that_slides_over_to_a_new_group_gets_a_new_id(rng, half_life):
    model, places = birch.Birch(n_clusters=2, half_life=half_life), np.array([[0.0, 0], [90, 0]])
    for step in range(150):
        places[0, 1] = 0 if step < 50 else 15
        model.partial_fit(places[np.arange(300) % 2] + rng.normal(size=(300, 2)))
        if step == 49:
            before = model.cluster_ids_[model.predict(places)].tolist()
    assert model.cluster_ids_[model.predict(places)].tolist() == [2, before[1]]
