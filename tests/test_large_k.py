"""From 256 clusters on, features move among listed centres, and drawn rows stand in for passes."""

import dask.array as da
import numpy as np
import pytest
from helpers import blobs, each_failure, estimator, sse, tree_of
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari

import birch
from birch import BirchKMeans, ClusterFeatures
from birch._cluster import drawing, passes
from birch._cluster.numbering import _matching_numbers, _mutual_nearest
from birch._core.bindings.py_clusters import MANY, improve, shortlists
from birch._input.sources import Outlook

K = 300
X, Y = blobs(12_000, 32, K, spread=1.0)
both = pytest.mark.parametrize("name", ["Birch", "BirchKMeans"])


def model_of(name, k=K, **options):
    return estimator(name, k, **({} if name == "Birch" else {"n_init": 1}), **options)


@pytest.mark.parametrize("k", [2, 5, 300])
@pytest.mark.parametrize("d", [1, 7, 70])
def test_among_few_cells_the_lists_begin_with_the_nearest_centres(rng, d, k):
    points, centres = rng.normal(size=(401, d)), rng.normal(size=(k, d))
    lists, squares = shortlists(points, centres, 2), cdist(points, centres, "sqeuclidean")
    assert np.all(lists[:, k:] == -1)
    found = np.take_along_axis(squares, lists[:, :2], axis=1)
    assert found == pytest.approx(np.sort(squares)[:, :2], rel=0.02 if d > 32 else 1e-3, abs=1e-5)


@pytest.mark.parametrize(("d", "spread"), [(2, 10), (8, 1), (64, 0.3), (64, 10)])
@pytest.mark.parametrize("offset", [0, 1e5, 1e11])
def test_lists_begin_with_a_centre_nearly_as_near_as_any(rng, d, spread, offset):
    centres = rng.normal(0, spread, (2000, d)) + offset * rng.integers(3, size=(2000, 1))
    points = centres[rng.integers(2000, size=1000)] + rng.normal(size=(1000, d))
    lists, squares = shortlists(points, centres, 2), cdist(points, centres, "sqeuclidean")
    assert_array_equal(lists, shortlists(points, centres, 1))
    assert np.all(lists[:, :2] >= 0)
    assert np.all(lists[:, 0] != lists[:, 1])
    assert squares[np.arange(1000), lists[:, 0]].sum() < 1.1 * squares.min(axis=1).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [3, 40])
def test_swaps_find_every_clear_group_from_a_random_start(d, seed):
    rows, y = blobs(15_000, d, 1000, seed, spread=1000 / d)
    features = ClusterFeatures.from_points(rows)
    labels, clusters, _ = improve(features._table, features[:1000]._table, 2, 1000)
    assert ari(y, labels) > 0.995
    assert clusters[:, 1].sum() == pytest.approx(sse(rows, labels))


def test_overlapping_groups_are_found_as_kmeans_finds_them():
    scores = []
    for seed in range(3):
        rows, y = blobs(9000, 32, K, seed, spread=1.0)
        models = KMeans(K, random_state=seed), model_of("Birch"), model_of("BirchKMeans")
        scores.append([ari(y, model.fit_predict(rows)) for model in models])
    theirs, *ours = np.mean(scores, axis=0)
    assert min(ours) > theirs > 0.7


@pytest.mark.parametrize("seed", range(2))
def test_the_rounds_go_on_while_wide_groups_are_still_forming(seed):
    rows, y = blobs(40_000, 128, 1000, seed, spread=0.55)
    assert ari(y, model_of("Birch", 1000).fit_predict(rows)) > 0.87  # KMeans has about 0.82


@both
@pytest.mark.parametrize("seed", range(2))
def test_one_scan_keeps_overlapping_wide_groups_apart(name, seed):
    rows, y = blobs(50_000, 128, 500, seed, spread=0.5)
    model = model_of(name, 500).fit_batches(iter(np.split(rows, 10)))
    assert ari(y, model.predict(rows)) > 0.85  # narrow nodes give 0.25


@pytest.mark.parametrize("k", [500, 501])
def test_one_scan_leaves_enough_subclusters_just_after_a_rebuild(k):
    model = model_of("Birch", k, compute_labels=False)
    batches = np.split(blobs(3000, 64, k, spread=5)[0], range(1000, 3000, 50))
    assert min(model.partial_fit(batch).tree_.n_subclusters for batch in batches) >= k


@both
def test_the_model_is_the_same_however_the_rows_come(name):
    rows = X.astype(np.float32)
    expected = model_of(name).fit(rows.astype(np.float64))
    assert_array_equal(expected.labels_, cdist(rows, expected.cluster_centers_).argmin(axis=1))
    for model in (
        model_of(name, compute_labels=False, n_threads=1).fit(rows),
        model_of(name, n_threads=2).fit_batches(np.split(rows, [1, 700, 700, 9000])),
    ):
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_.astype(np.float32))
    distributed = birch.dask.fit(model_of(name), da.from_array(rows, chunks=(2500, 32)))
    assert ari(Y, distributed.predict(rows)) > ari(Y, expected.labels_) - 0.03


@both
def test_a_bounded_draw_keeps_a_rare_far_group(name, monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_VALUES", X.size // 3)
    far = 100 * np.eye(32)[:10]
    rows = np.vstack([X, far])
    model = model_of(name, K + 10).fit(rows)
    assert np.all(np.bincount(model.labels_)[model.labels_[-10:]] == 1)
    assert ari(Y, model.labels_[:-10]) > 0.85
    batched = model_of(name, K + 10).fit_batches(np.split(rows, [5, 7000]))
    assert_array_equal(batched.cluster_centers_, model.cluster_centers_)


@both
def test_rows_of_no_weight_are_not_drawn(name):
    junk = np.vstack([X, X[::2] + 50])
    model = model_of(name).fit(junk, sample_weight=np.arange(len(junk)) < len(X))
    assert np.abs(model.cluster_centers_).max() < 10


@pytest.mark.parametrize("max_iter", [1, 2, 6, 9])
def test_max_iter_stops_everything(max_iter):
    assert model_of("BirchKMeans", max_iter=max_iter).fit(X).n_iter_ <= max_iter


def test_more_runs_never_end_worse():
    tree = tree_of(X)
    models = [BirchKMeans(K, n_init=n, random_state=0).fit_tree(tree) for n in (1, 2, 5)]
    assert np.all(np.diff([model.inertia_ for model in models]) <= 0)


@pytest.mark.parametrize(("k", "n_init"), [(MANY - 1, 10), (MANY, 1)])
def test_auto_restarts_only_among_few_clusters(k, n_init):
    tree = tree_of(X[:, :3])
    auto, fixed = (
        BirchKMeans(k, n_init=n, random_state=0).fit_tree(tree) for n in ("auto", n_init)
    )
    assert_array_equal(auto.cluster_centers_, fixed.cluster_centers_)


@both
def test_too_few_distinct_rows_are_each_a_cluster(name):
    with pytest.warns(ConvergenceWarning, match="280"):
        model = model_of(name).fit(np.tile(X[:280], (20, 1)))
    assert model.inertia_ == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize(("k", "spread"), [(20, 0), (20, 1), (K, 0)])
def test_any_failed_allocation_is_a_memory_error(k, spread):
    rows = X[:1000, :4]
    table = ClusterFeatures(np.ones(1000), rows, np.full(1000, spread * rows.var()))._table
    failures = each_failure(lambda: None, lambda _: improve(table, table[:k], 1, 1000))
    assert all(has_raised for _, has_raised in failures)


def test_the_budget_grows_with_the_clusters_but_ever_more_slowly():
    budgets = [passes.budget_for(k, Outlook(2))["max_subclusters"] for k in (150, 500, 65_536)]
    assert budgets == [3000, 4096, 4 * 65_536]


@pytest.mark.parametrize("n_previous", [0, 700, 3000, 4000])
def test_many_numbers_are_matched_without_a_table(rng, n_previous):
    previous, centres = rng.normal(size=(n_previous, 4)), rng.normal(size=(3000, 4))
    stayed = rng.permutation(min(n_previous, 3000))[:500]
    centres[: len(stayed)] = previous[stayed]
    numbers = _matching_numbers(centres, previous, _mutual_nearest(centres, previous, 1), 1)
    assert_array_equal(np.sort(numbers), np.arange(3000))
    assert_array_equal(numbers[: len(stayed)], stayed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [20, K])
def test_rows_are_improved_as_their_features_would_be(rng, dtype, k):
    rows, weights = X[:3000].astype(dtype), rng.uniform(0.5, 2, 3000)
    table = ClusterFeatures.from_points(rows, weights)._table
    of_rows, of_features = (improve(given, table[:k], 2, 50) for given in ((rows, weights), table))
    assert_array_equal(of_rows[0], of_features[0])
    assert of_rows[1] == pytest.approx(of_features[1])


@pytest.mark.parametrize("max_iter", [1, 3])
def test_max_iter_bounds_the_steps_on_the_sphere(max_iter):
    assert model_of("BirchKMeans", metric="cosine", max_iter=max_iter).fit(X).n_iter_ <= max_iter
