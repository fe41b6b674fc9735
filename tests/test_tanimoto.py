"""Groups of bits against their definitions on the raw rows."""

import copy
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from helpers import each_failure, families, isim, reloaded
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

import birch
from birch import BirchTanimoto, CFTree
from birch._cluster.updates import bits as held_bits
from birch._core.bindings import py_bits


def similarities(X, centroids):
    X, centroids = X.astype(float), np.unpackbits(centroids, axis=1, count=X.shape[1]).astype(float)
    common = X @ centroids.T
    return common / np.maximum(X.sum(axis=1)[:, None] + centroids.sum(axis=1) - common, 1)


def assert_clusters_are_their_rows(model, X):
    model.tree_.validate()
    members = [X[indices] for indices in model.members()]
    assert_array_equal(model.cluster_sizes_, list(map(len, members)))
    assert_allclose(model.cluster_similarities_, list(map(isim, members)))
    majorities = [2 * rows.sum(axis=0) >= len(rows) for rows in members]
    assert_array_equal(model.cluster_centers_, np.packbits(majorities, axis=1))


def seen(model):
    return model.cluster_centers_.tobytes(), model.cluster_sizes_.tolist()


X, Y = families(3000, 512, 60)
PACKED = np.packbits(X, axis=1)


@pytest.mark.parametrize("bound", [0.2, 0.55, 1])
@pytest.mark.parametrize(
    ("n_bits", "density"), [(5, 0.5), (64, 0.5), (166, 0.2), (2048, 0.02), (1024, 0.6)]
)
def test_clusters_keep_the_bound_and_predict_finds_the_most_similar(n_bits, density, bound):
    rows = families(2300, n_bits, 700, density)[0]
    rows[:, 0] = True
    model = BirchTanimoto(bound).fit(rows[:2000])
    assert_clusters_are_their_rows(model, rows[:2000])
    assert model.cluster_similarities_.min() >= bound - 1e-12 and model.min_similarity_ == bound
    expected = similarities(rows[1700:], model.cluster_centers_).argmax(axis=1)
    assert_array_equal(model.predict(rows[1700:]), expected)


def test_counts_go_past_65_535_rows():
    rows = families(140_000, 70, 1, 0.5)[0]
    model = BirchTanimoto(0.2).fit(rows)
    assert model.cluster_sizes_.max() > 2**17
    assert_clusters_are_their_rows(model, rows)
    tree = pickle.loads(pickle.dumps(model.tree_))
    tree.merge(model.tree_)
    assert_allclose(tree.condense(1).subclusters().similarities, isim(np.r_[rows, rows]))


@pytest.mark.parametrize("seed", range(3))
def test_families_are_found_in_any_order(seed):
    rows, y = families(6000, 1024, 200, seed=seed)
    for order in slice(None), np.argsort(y):
        assert ari(y[order], BirchTanimoto(0.35).fit_predict(rows[order])) > 0.97


@pytest.mark.parametrize("budget", [1, 40, 500])
def test_a_budget_lowers_the_bound_and_labels_follow_the_merges(budget):
    model = BirchTanimoto(0.9, max_subclusters=budget).fit(X)
    assert model.n_clusters_ <= budget
    assert model.cluster_similarities_.min() + 1e-9 >= model.min_similarity_
    assert model.min_similarity_ < 0.9
    assert_clusters_are_their_rows(model, X)


@pytest.mark.parametrize(("n", "bound"), [(3000, 0.6), (6000, 0.95)])
def test_agglomeration_finds_the_families(n, bound):
    rows, y = families(n, 256, 20, 0.1)
    model = BirchTanimoto(bound, n_clusters=20).fit(rows)
    assert ari(y, model.labels_) > 0.99 < ari(y, model.predict(rows))
    assert_clusters_are_their_rows(model, rows)


@pytest.mark.parametrize("bound", [0.01, 0.3, 1])
def test_rows_of_all_zeros_form_one_cluster(bound):
    rows = X.copy()
    rows[::7] = 0
    model = BirchTanimoto(bound).fit(rows)
    assert_array_equal(model.members()[model.labels_[0]], np.arange(0, len(X), 7))
    assert model.predict(rows[:1]) == model.labels_[0]


def test_the_same_bits_give_the_same_clusters_however_they_come(tmp_path):
    expected = seen(BirchTanimoto(0.6).fit(X))
    np.save(tmp_path / "rows.npy", PACKED)
    for rows in (
        *(X.astype(kind) for kind in (np.uint8, np.int64, np.float32)),
        *(kind(PACKED) for kind in (np.asfortranarray, list, pd.DataFrame, pl.Series)),
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        scipy.sparse.csr_array(X),
    ):
        assert seen(BirchTanimoto(0.6, n_threads=1).fit(rows)) == expected
    assert seen(BirchTanimoto(0.6, packed=True).fit(PACKED.tolist())) == expected
    assert seen(BirchTanimoto(0.6).fit_batches(iter(np.split(PACKED, 6)))) == expected
    model, labels = BirchTanimoto(0.6), []
    for batch in np.split(PACKED, [1, 2, 77, 1500]):
        labels.extend(model.partial_fit(batch).labels_)
        model.predict(batch)
    assert seen(model) == expected
    assert_array_equal(labels, BirchTanimoto(0.6).fit_predict(X))


@pytest.mark.parametrize("options", [{}, {"n_clusters": 9}, {"max_subclusters": 200}], ids=str)
def test_files_pickles_and_copies(options):
    model = BirchTanimoto(0.6, **options).fit(PACKED[:2001])
    twins = [reloaded(model, resumable=True), copy.deepcopy(model)]
    for loaded in [*twins, pickle.loads(pickle.dumps(model))]:
        assert seen(loaded) == seen(model)
        assert_array_equal(loaded.predict(PACKED), model.predict(PACKED))
    model.partial_fit(PACKED[2001:])
    assert [seen(twin.partial_fit(PACKED[2001:])) for twin in twins] == [seen(model)] * 2


def test_merged_trees_and_dask_keep_the_bound_and_the_families():
    left, right = (CFTree(512, metric="tanimoto", threshold=0.65) for _ in range(2))
    left.insert(X[:1500])
    right.insert(PACKED[1500:])
    left.merge(right)
    del right
    rows = da.from_array(PACKED, chunks=(700, 64))
    for model in BirchTanimoto().fit_tree(left), birch.dask.fit(BirchTanimoto(0.35), rows):
        model.tree_.validate()
        assert model.cluster_sizes_.sum() == len(X) and model.cluster_similarities_.min() >= 0.35
        assert ari(Y, birch.dask.predict(model, rows).compute()) > 0.95


@pytest.mark.parametrize("packed", [False, np.False_, True, "auto"])
def test_packed_says_how_wide_the_rows_of_a_given_tree_are(packed):
    model = BirchTanimoto(packed=packed).fit_tree(BirchTanimoto().fit(X[:50]).tree_)
    assert model.n_features_in_ == (64 if packed else 512)


def test_representatives_and_describe():
    model = BirchTanimoto(0.35).fit(X)
    table, labels = similarities(X, model.cluster_centers_), model.predict(X)
    best = [table[labels == c, c].max() for c in range(model.n_clusters_)]
    assert_allclose(table[model.representatives(X), np.arange(len(best))], best)
    assert_allclose(model.describe(X)["similarity"][0], table[labels == 0, 0].mean())
    assert_array_equal(model.representatives(X[:2])[labels[2]], table[:2, labels[2]].argmax())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.partial_fit(np.r_[X, 2 * X[:1]]), "2 at row 3000"),
        (lambda model: model.partial_fit(X * np.nan), "nan at row 0"),
        (lambda model: model.partial_fit(PACKED), "64 features"),
        (lambda model: model.partial_fit(X, sample_weight=2), "sample_weight"),
        (lambda model: model.fade(0.5), "fade"),
        (lambda model: model.set_params(min_similarity=0).fit(X), "min_similarity"),
        (lambda model: model.fit(np.ones((2, 20_000))), "16,384"),
        (lambda model: model.fit_tree(CFTree(2)), "tanimoto"),
        (lambda model: birch.Birch().fit_tree(model.tree_), "tanimoto"),
        (lambda model: birch.Birch(metric="tanimoto").fit(X), "metric"),
    ],
)
def test_what_is_refused_is_named_and_changes_nothing(call, message):
    model = BirchTanimoto().fit(X[:500])
    before = seen(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert seen(model) == before and model.tree_.n_samples == 500


@pytest.mark.parametrize(
    "option",
    [
        {"half_life": 9},
        {"covariance": "diag"},
        {"distance": "manhattan"},
        {"absorption": "radius"},
        {"memory_limit": 10**8},
        {"delay_split": True},
        {"threshold": 2},
    ],
    ids=str,
)
def test_options_that_mean_nothing_for_bits(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        CFTree(64, metric="tanimoto", **option)


def test_counts_that_rows_cannot_have_are_refused():
    tree = BirchTanimoto(0.1).fit([[1, 1], [1, 0]]).tree_
    state = tree.__getstate__()
    state["nodes"]["entries"]["planes"][:] = 128
    with pytest.raises(ValueError, match="more rows"):
        tree.__setstate__(state)


def test_any_failed_allocation_leaves_a_valid_tree():
    def prepare():
        return CFTree(512, metric="tanimoto", threshold=0.4, max_subclusters=40, n_threads=1)

    def act(tree):
        tree.insert(PACKED[:100])
        tree.merge(other)

    other = BirchTanimoto(0.6, n_threads=1).fit(X[:60]).tree_
    for tree, _ in each_failure(prepare, act):
        tree.insert(PACKED[100:140])
        assert tree.subclusters().weights.sum() == tree.n_samples
        tree.validate()


def test_a_single_row_costs_little_more_than_its_bits():
    rows = np.random.default_rng(0).integers(256, size=(20_000, 256), dtype=np.uint8)
    assert BirchTanimoto(0.9).fit(rows & np.roll(rows, 1, 0)).tree_.nbytes < 20_000 * 900


def test_a_held_clustering_is_judged_by_the_sse_of_its_rows():
    X = families(2000, 256, 12)[0]
    fitted = birch.BirchTanimoto(n_clusters=4).fit(X)
    model, rows = fitted._model(), birch.ClusterFeatures.from_points(X)
    assert_allclose(held_bits._sse(model), rows.grouped(fitted.labels_).sse.sum())
    with pytest.raises(ValueError, match="do not fit"):  # its counts have stayed in the tree
        py_bits.bit_shares(model.subclusters._table, model.merged)
