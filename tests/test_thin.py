"""Wide sparse rows, which stay sparse."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from helpers import TEXT_WIDTH as WIDTH
from helpers import fingerprint, texts, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score

import birch
from birch._summary import thin


def with_offset_column(X):
    return scipy.sparse.hstack([X, 1e9 + X[:, :1].toarray()], format="csr")


@pytest.mark.parametrize("change", [lambda X: X, with_offset_column])
def test_features_are_those_of_the_dense_rows(rng, change):
    X = change(texts(300, 4)[0]).tocoo().tocsr()
    weights, labels = rng.integers(4, size=300) / 2, rng.integers(-1, 5, 300)
    found = thin.grouped(X, weights, labels, 6)
    expected = birch.ClusterFeatures.from_points(X.toarray(), weights).grouped(labels[weights > 0])
    assert_allclose(found._table[:5], expected._table, rtol=1e-7, atol=1e-12)
    assert not found._table[5].any()


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"refine_passes": 0}])
@pytest.mark.parametrize("change", [lambda X: X, with_offset_column])
def test_labels_and_costs_are_those_of_the_dense_rows(options, change):
    X = change(texts(900, 5)[0])
    model = birch.Birch(n_clusters=7, **options).fit(X)
    assert model.n_clusters_ == 7
    assert_array_equal(model.labels_, model.predict(X.toarray()))
    assert_allclose(model.score(X), model.score(X.toarray()), rtol=1e-6)


def test_ties_go_as_they_do_for_dense_rows():
    X = texts(40, 40)[0]
    model = birch.Birch(n_clusters=None).fit(X[:20])
    assert_array_equal(model.predict(X), model.predict(X.toarray()))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_pools_keep_the_weight_the_mean_and_the_spread(rng, metric):
    X, weights = texts(1200, 6)[0], rng.integers(3, size=1200)
    before, tree = X.copy(), birch.CFTree(WIDTH, max_subclusters=100, metric=metric)
    for part in slice(700), slice(700, 720), slice(720, None):
        tree.insert(X[part], weights[part])
    tree.validate()
    dense = tree_of(X.toarray(), weights, max_subclusters=100, metric=metric)
    assert tree.n_samples == 1200
    assert_allclose(tree.subclusters().total()._table, dense.subclusters().total()._table)
    assert_array_equal(X.indices, before.indices)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["Birch", "BirchKMeans"])
def test_topics_are_found_as_well_as_by_kmeans(name, seed):
    X, y = texts(3000, 15, seed)
    model = getattr(birch, name)(n_clusters=15).fit(X)
    theirs = KMeans(15, n_init=3, random_state=0).fit_predict(X.tocoo().tocsr())
    assert adjusted_rand_score(y, model.labels_) >= max(adjusted_rand_score(y, theirs) - 0.01, 0.9)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_steps_on_the_rows_until_that_gains_little(seed):
    X = texts(3000, 200, seed=seed)[0]  # many more topics than clusters
    auto, brief, long = (
        birch.Birch(n_clusters=10, metric="cosine", refine_passes=passes).fit(X).inertia_
        for passes in ("auto", 1, 30)
    )
    assert auto - long < 0.2 * (brief - long)


def test_a_few_far_rows_get_a_cluster():
    X, y = texts(3000, 3)
    X.data[-5 * 16 :], X.indices[-5 * 16 :], y[-5:] = 20, 7, 3
    assert adjusted_rand_score(y, birch.Birch(n_clusters=4).fit_predict(X)) > 0.99


def test_batches_passes_and_pickles():
    X, y = texts(6000, 6)
    batches = [X[start : start + 1500] for start in range(0, 6000, 1500)]
    model = birch.Birch(n_clusters=6)
    for batch in batches:
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    stepped = birch.BirchKMeans(6, refine_passes=3, random_state=0).fit_batches(batches)
    for fitted in model, stepped:
        assert adjusted_rand_score(y, fitted.predict(X)) > 0.98
        assert fitted.clusters_.weights.sum() == pytest.approx(6000)


def test_copies_of_few_rows_make_few_pools():
    X = texts(5, 5)[0][np.arange(1000) % 5]
    assert sorted(tree_of(X, max_subclusters=50).subclusters().weights) == [200] * 5


@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 650, column 9"), (0, "Row 650")])
def test_a_bad_row_is_named_and_changes_nothing(value, message):
    X = texts(700, 3)[0]
    tree = tree_of(X, max_subclusters=50, metric="cosine")
    X.data[650 * 16 : 651 * 16], X.indices[650 * 16 : 651 * 16] = value, 9
    with pytest.raises(ValueError, match=message):
        tree.insert(X)
    assert tree.n_samples == 700


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_partition_may_have_no_rows(metric):
    X = texts(600, 3)[0]
    rows = da.from_array(scipy.sparse.csr_matrix(X), chunks=((400, 0, 200), WIDTH), asarray=False)
    model = birch.dask.fit(birch.Birch(metric=metric, refine_passes=2), rows)
    assert_array_equal(birch.dask.predict(model, rows).compute(), model.predict(X))


def test_no_rows_are_made_dense(monkeypatch):
    X = texts(20_000, 4)[0]
    monkeypatch.setattr("birch._input.arrays.Sparse.reader", None)
    birch.Birch()
    tracemalloc.start()
    birch.Birch(n_clusters=4, refine_passes=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 5


def test_a_batch_that_fails_after_it_was_pooled_changes_nothing(monkeypatch):
    X = texts(600, 3)[0]
    model = birch.Birch(max_subclusters=50).partial_fit(X[:300])
    before = fingerprint(model.tree_)
    monkeypatch.setattr("birch._estimators.base.updated", None)
    with pytest.raises(TypeError):
        model.partial_fit(X[300:])
    assert fingerprint(model.tree_) == before


def test_rows_may_all_be_noise():
    X, clusterer = texts(600, 3)[0], DBSCAN(eps=1e-3, min_samples=50)
    model = birch.Birch(n_clusters=clusterer, threshold=0, refine_passes=1).fit(X)
    assert_array_equal(model.labels_, -1)


def test_rows_of_nothing_but_zeros():
    tree = tree_of(scipy.sparse.csr_array((500, WIDTH)), max_subclusters=50)
    assert tree.subclusters().weights.tolist() == [500]


def test_the_pages_of_very_wide_entries_are_not_mostly_empty():
    tree = tree_of(texts(3000, 300)[0], max_subclusters=256)
    assert tree.nbytes < 4 * tree.n_subclusters * WIDTH * 8
