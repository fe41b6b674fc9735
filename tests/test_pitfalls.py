"""Inputs on which BIRCH implementations are known to go wrong, under defaults."""

import copy
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from helpers import blobs, centres, estimator, fingerprint, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

import birch


def gps(rng):
    y = rng.integers(5, size=6000)
    places = [
        [48.8566, 2.3522],
        [48.8606, 2.3376],
        [48.853, 2.3499],
        [48.8584, 2.2945],
        [48.8738, 2.295],
    ]
    return np.array(places)[y] + rng.normal(0, 1e-4, (6000, 2)), y


def unit_vectors(rng):
    X, y = blobs(6000, 24, 5)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


@pytest.mark.parametrize("make", [gps, unit_vectors])
def test_small_groups_at_any_scale(name, make, rng):
    X, y = make(rng)
    labels = estimator(name, 5).fit_predict(X)
    assert ari(y, labels) == 1
    for scale in 2.0**100, 2.0**-100, 2.0**330, 2.0**-330:
        assert_array_equal(estimator(name, 5).fit_predict(X * scale), labels)


def test_a_small_threshold_on_spread_out_rows_stays_small(name, rng):
    X = rng.uniform(0, 1000, (25_000, 2))
    model = estimator(name, 3, threshold=0.01)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.tree_.n_subclusters > 24_000
    assert peak < 30e6


def test_strays_do_not_get_a_cluster_of_their_own(name, rng):
    y = np.repeat([0, 1], 2000)
    X = np.vstack([rng.normal(size=(4000, 2)) + 10 * y[:, None], rng.uniform(-60, 60, (20, 2))])
    options = {"covariance_type": "tied"} if "Mixture" in name else {}
    assert ari(y, estimator(name, 2, **options).fit_predict(X)[:4000]) == 1


def test_timestamps(name):
    X = separated(20_000, 2, 4)[0]
    assert ari(estimator(name, 4).fit_predict(X), estimator(name, 4).fit_predict(X + 1.7e9)) == 1


def test_float32_coordinates(name, rng):
    X, y = gps(rng)
    X = X.astype(np.float32)
    single, double = estimator(name, 5).fit(X), estimator(name, 5).fit(X.astype(np.float64))
    assert fingerprint(single.tree_) == fingerprint(double.tree_)
    assert_array_equal(single.labels_, double.labels_)
    assert ari(y, single.labels_) == 1
    assert estimator(name, 5, threshold=1e-3).fit(X).tree_.n_subclusters == 5


@pytest.mark.parametrize("threshold", [1e-7, None])
def test_three_distinct_rows(name, rng, threshold):
    X = rng.normal(1000, 1, (3, 4))[rng.integers(3, size=50_000)]
    assert estimator(name, 3, threshold=threshold).fit(X).tree_.n_subclusters == 3


@pytest.mark.parametrize(
    "X", [np.eye(200), 0.5 ** np.arange(200)[:, None], 2.0 ** np.arange(200)[:, None]]
)
def test_height_stays_logarithmic(X):
    assert tree_of(X, threshold=0, branching_factor=3).height <= np.log2(200) + 1


@pytest.mark.parametrize("d", [2, 8])
@pytest.mark.parametrize("tails", [30, 1e4])
def test_no_entry_swallows_a_dense_core(name, rng, d, tails):
    X = rng.normal(size=(100_000, d)) * np.where(rng.random((100_000, 1)) < 0.87, 1, tails)
    assert estimator(name, 3).fit(X).subclusters_.weights.max() <= 10_000


def test_a_sorted_grid_is_as_good_as_a_shuffled_one(name):
    scores = []
    for ordered in False, True:
        X, y, _ = birch.datasets.ds1(spacing=4 * 2**0.5, ordered=ordered, random_state=0)
        scores.append(ari(y, estimator(name, 100).fit_predict(X)))
    assert scores[1] > scores[0] - 0.003 > 0.97


def test_ordered_groups_among_junk(name, rng):
    X, y = blobs(500_000, 16, 50, spread=5, ordered=True)
    is_junk = rng.random(len(X)) < 0.01
    X[is_junk] = rng.uniform(X.min(axis=0), X.max(axis=0), (is_junk.sum(), 16))
    assert ari(y[~is_junk], estimator(name, 50).fit_predict(X)[~is_junk]) >= 0.97


def test_ordered_overlapping_groups(name):
    X, y = blobs(500_000, 32, 100, spread=1, ordered=True)
    options = {"covariance_type": "diag"} if "Mixture" in name else {}
    assert ari(y, estimator(name, 100, **options).fit_predict(X)) >= 0.95


def test_a_refilled_buffer(name):
    X, buffer = blobs(3000, 2, 4)[0], np.empty((100, 2))
    model = estimator(name, 4, compute_labels=False)
    for batch in np.split(X, 30):
        buffer[:] = batch
        model.partial_fit(buffer)
    buffer[:] = np.nan
    assert fingerprint(model.tree_) == fingerprint(estimator(name, 4).fit(X).tree_)


def test_a_large_model_pickles_and_goes_on(name, rng, tmp_path):
    X = rng.random((40_000, 2))
    model = estimator(name, 3, threshold=0.002, compute_labels=False).fit(X[:30_000])
    assert model.tree_.n_subclusters > 16_000
    joblib.dump(model, tmp_path / "model")
    twins = [pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")]
    assert_array_equal(twins[1].predict(X), model.predict(X))
    exact = copy.deepcopy(model)
    for one in model, exact, *twins:
        one.partial_fit(X[30_000:]).tree_.validate()
    for first, second in (model, exact), twins:
        assert fingerprint(first.tree_) == fingerprint(second.tree_)
        assert_array_equal(centres(first), centres(second))


def test_cluster_numbers_stay_put_between_batches(name):
    X = separated(40_000, 2, 8)[0]
    model = estimator(name, 8)
    seen = [model.partial_fit(batch).predict(X[:500]) for batch in np.split(X, 10)]
    assert all(np.array_equal(labels, seen[0]) for labels in seen)
    assert fingerprint(model.tree_) == fingerprint(estimator(name, 8).fit(X).tree_)


def test_a_new_cluster_takes_the_number_that_came_free(name, rng):
    old, model = np.array([[0.0, 0], [1, 0], [100, 0], [200, 0], [300, 0]]), estimator(name, 5)
    before = model.partial_fit(old.repeat(99, axis=0) + rng.normal(0, 0.1, (495, 2))).predict(old)
    after = model.partial_fit(rng.normal([400, 0], 0.1, (99, 2))).predict([*old, [400, 0]])
    assert_array_equal(after[2:5], before[2:])
    assert {after[0], after[5]} == set(before[:2])


def test_another_number_of_clusters_needs_no_rows(name):
    X = blobs(9000, 2, 6)[0]
    model = estimator(name, 3).fit(X)
    model.set_params(**{"n_components" if "Mixture" in name else "n_clusters": 6}).partial_fit()
    assert_allclose(centres(model), centres(estimator(name, 6).fit(X)))
    assert not hasattr(model, "labels_")
