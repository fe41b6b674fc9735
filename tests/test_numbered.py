"""Trees with a threshold: rows find their entry anywhere, and entries keep their numbers."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import blobs, fingerprint, held, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import birch


def with_copies(rng, n, d, distance):
    """Return rows far from each other, each with a copy at a distance, in any order."""
    rows, steps = rng.normal(size=(2, n, d))
    copies = rows + distance * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    order = rng.permutation(2 * n)
    return np.vstack([rows, copies])[order], order % n


@pytest.mark.parametrize(("d", "threshold"), [(3, 1e-3), (24, 1.5), (300, 8.0)])
@pytest.mark.parametrize("absorption", ["euclidean", "radius", "diameter"])
def test_near_copies_at_the_bound_all_meet(rng, d, threshold, absorption):
    X, pairs = with_copies(rng, 6000, d, 0.999 * threshold)
    threshold /= 2 if absorption == "radius" else 1
    model = birch.Birch(n_clusters=None, threshold=threshold, absorption=absorption).fit(X)
    model.tree_.validate()
    assert np.mean(np.diff(model.labels_[np.argsort(pairs)].reshape(-1, 2)) == 0) > 0.999


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("d", "threshold", "absorption"),
    [
        (2, 0.2, "radius"),
        (16, 2.8, "radius"),
        (16, 4.0, "euclidean"),
        (64, 9.5, "euclidean"),
        (64, 7.7, "radius"),
    ],
)
def test_a_row_that_its_nearest_entry_would_take_is_taken(ordered, d, threshold, absorption):
    X = blobs(21_500, d, 30, spread=1.5, ordered=ordered)[0]
    tree = tree_of(X[:20_000], threshold=threshold, absorption=absorption)
    outcomes = []
    for row in X[20_000:, None]:
        entries = tree._by_number()
        nearest = entries[cdist(row, entries.means).argmin()]
        union = entries.concatenate([nearest, entries.from_points(row)]).total()
        cost = union.radii[0] if absorption == "radius" else np.linalg.norm(row - nearest.means)
        tree.insert(row)
        if cost <= threshold:
            outcomes.append(tree.n_subclusters == len(entries))
    assert len(outcomes) > 100
    assert np.mean(outcomes) >= 0.99


@pytest.mark.parametrize(("d", "threshold"), [(8, 1.5), (16, 2.8), (64, 7.7)])
def test_shuffled_rows_go_in_by_long_rounds(d, threshold):
    tree, lengths = birch.CFTree(d, threshold=threshold), []
    for batch in np.split(blobs(40_000, d, 60, spread=1.5)[0], 20):
        tree.insert(batch)
        lengths.append(tree._handle.counters()["round_rows"])
    assert np.median(lengths) > 50


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_rows_that_are_alone_get_the_labels_that_a_search_gives(rng, metric):
    X = np.vstack([with_copies(rng, 1500, 40, 1.0)[0], rng.normal(size=(3000, 40))])
    X = X[rng.integers(len(X), size=7000)]
    options = {"metric": metric, "threshold": 0.6 if metric == "euclidean" else 0.03}
    model = birch.Birch(n_clusters=None, **options).fit(X)
    assert 0.1 < np.mean(model.clusters_.weights[model.labels_] == 1) < 0.9
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_, metric).argmin(axis=1))
    assert model.inertia_ == pytest.approx(-model.score(X))


@pytest.mark.parametrize("d", [3, 300])
@pytest.mark.parametrize("options", [{"threshold": 0}, {"threshold": 1e-6, "branching_factor": 3}])
def test_copies_always_share_an_entry_even_across_a_merge(rng, d, options):
    distinct = rng.normal(size=(2000, d))
    X = distinct[np.minimum(rng.zipf(1.2, 30_000), 2000) - 1]
    whole, merged = tree_of(X, **options), tree_of(X[:9000], **options)
    merged.merge(tree_of(X[9000:], **options))
    merged.validate()
    assert whole.n_subclusters == merged.n_subclusters == len(np.unique(X[:, 0]))


@pytest.mark.parametrize(("d", "threshold"), [(2, 0.1), (40, 4.0)])
@pytest.mark.parametrize("budget", [None, 1500])
def test_reading_searching_and_the_cut_into_calls_never_change_the_tree(rng, d, threshold, budget):
    X, options = (
        blobs(14_000, d, 9, spread=2)[0],
        {"threshold": threshold, "max_subclusters": budget},
    )
    model = birch.Birch(n_clusters=None, n_threads=1, **options)
    for batch in np.split(X, np.sort(rng.choice(len(X) - 1, 40, replace=False)) + 1):
        nearest = cdist(batch, model.partial_fit(batch).cluster_centers_).argmin(axis=1)
        assert_array_equal(model.labels_, nearest)
        assert model.tree_.n_subclusters == len(model.tree_.subclusters())
    model.tree_.validate()
    assert fingerprint(model.tree_) == fingerprint(tree_of(X, **options))


@pytest.mark.parametrize("ordered", [False, True])
def test_a_number_stays_with_its_entry_through_batches_and_pickles(ordered):
    X = blobs(20_000, 3, 40, ordered=ordered)[0]
    model, before = birch.Birch(n_clusters=None, threshold=0.5, absorption="euclidean"), None
    for index, batch in enumerate(np.array_split(X, 70)):
        now = model.partial_fit(batch).clusters_
        if before is not None:
            old = now[: len(before)]
            gained = old.weights - before.weights
            assert gained.min() >= 0
            assert np.all(np.linalg.norm(old.means - before.means, axis=1) <= 0.5 * gained)
        before, model = now, pickle.loads(pickle.dumps(model)) if index % 9 == 0 else model
    assert_allclose(held(model.tree_).sse, X.var(axis=0).sum() * len(X))


def test_under_a_budget_most_numbers_stay_too():
    X = blobs(40_100, 2, 9)[0]
    model = birch.Birch(n_clusters=None, max_subclusters=300).fit(X[:40_000])
    before = model.labels_
    after = model.partial_fit(X[40_000:]).predict(X[:40_000])
    assert np.mean(after != before) < 0.05
    assert_array_equal(after, model.predict_subcluster(X[:40_000]))


def test_a_small_batch_and_its_labels_copy_nothing_of_a_large_tree(rng):
    X = rng.normal(size=(50_300, 32))
    model = birch.Birch(n_clusters=None, threshold=0.5).fit(X[:50_000])
    tracemalloc.start()
    for batch in np.split(X[50_000:], 3):
        labels = model.partial_fit(batch).labels_
        assert f"{model.n_clusters_:,} subclusters" in repr(model.tree_)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(labels, np.arange(50_200, 50_300))
    assert peak < X.nbytes / 2  # room to file entries in the index, but not for a copy
    assert model.cluster_centers_ is model.subcluster_centers_
    assert len(pickle.dumps(model)) < 1.2 * X.nbytes


def test_the_model_follows_rows_that_go_straight_into_its_tree():
    model = birch.Birch(n_clusters=None, threshold=0.1).fit([[0.0], [1.0]])
    assert len(model.cluster_centers_) == 2
    model.tree_.insert([[5.0]])
    assert model.cluster_centers_[model.predict([[4.0]])].item() == 5
