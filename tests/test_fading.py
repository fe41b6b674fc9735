"""A fading tree holds what explicitly weighted rows would give it."""

import copy
import io
import pickle

import dask.array as da
import numpy as np
import pytest
from helpers import COVARIANCES, blobs, centres, estimator, fingerprint, held, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

import birch
from birch import CFTree, ClusterFeatures

X = blobs(20_000, 3, 6)[0]
OPTIONS = [
    {},
    {"threshold": 1.0},
    {"max_subclusters": 60, "absorption": "diameter"},
    {"max_subclusters": 100, "delay_split": True, "outlier_weight_ratio": 0.3},
    {"memory_limit": 60_000},
]


def faded(n_rows, half_life):
    return 0.5 ** (np.arange(n_rows)[::-1] / half_life)


def assert_holds(tree, rows, weights, rtol=1e-9):
    tree.validate()
    expected = ClusterFeatures.from_points(rows, weights, tree.covariance).total()
    assert_allclose(held(tree)._table, expected._table, rtol=rtol)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    ("half_life", "rtol"), [(1, 1e-4), (37.5, 1e-5), (3000, 1e-9), (1e9, 1e-9)]
)
def test_fading_is_exact_by_row_whatever_the_weights_and_the_cut(rng, options, half_life, rtol):
    weights = rng.choice([0, 0.5, 3], len(X))
    whole = tree_of(X, weights, half_life=half_life, **options)
    assert_holds(whole, X, weights * faded(len(X), half_life), rtol)
    cut = CFTree(3, half_life=half_life, n_threads=1, **options)
    for part in np.split(np.arange(len(X)), [1, 2, 50, 7001, 7002, 19_990]):
        cut.insert(X[part], weights[part])
        cut.subclusters()
    assert fingerprint(cut) == fingerprint(whole)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_each_subcluster_is_its_weighted_rows(covariance):
    rows, y = separated(30_000, 2, 3)
    entries = tree_of(rows, half_life=4000, threshold=5, covariance=covariance).subclusters()
    expected = ClusterFeatures.from_points(rows, faded(30_000, 4000), covariance).grouped(y)
    assert_allclose(entries[np.argsort(entries.means[:, 0])]._table, expected._table, rtol=1e-8)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("half_life", [None, 9000])
def test_fade_and_merge_take_the_weights_as_they_are_today(options, half_life):
    tree, other = (tree_of(part, half_life=half_life, **options) for part in (X[:17_000], X[:500]))
    tree.fade(0.25)
    tree.insert(X[17_000:])
    weights = faded(len(X), half_life or np.inf) * np.repeat([0.25, 1], [17_000, 3000])
    assert_holds(tree, X, weights)
    tree.merge(other)
    assert_holds(tree, np.r_[X, X[:500]], np.r_[weights, faded(500, half_life or np.inf)])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_files_and_copies_go_on_fading(options):
    tree = tree_of(X[:9001], half_life=2000, **options)
    birch.save(tree, file := io.BytesIO(), resumable=True)
    resumed, ended = birch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(tree))
    for each in (twin := copy.copy(tree)), tree, resumed, ended:
        each.insert(X[9001:])
        assert_holds(each, X, faded(len(X), 2000))
    assert fingerprint(resumed) == fingerprint(twin) == fingerprint(tree)


@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}], ids=str)
def test_a_hundred_thousand_half_lives_take_flat_memory(rng, options):
    tree, sizes = CFTree(2, half_life=5, **options), []
    for step in range(50):
        rows = rng.normal(size=(10_000, 2)) + np.arange(10_000)[:, None] / 100 + 100 * step
        tree.insert(rows)
        sizes.append(tree.nbytes)
    assert_holds(tree, rows, faded(len(rows), 5), 1e-4)
    assert max(sizes) <= 2 * sizes[0] and tree.n_subclusters < 200


def test_a_tree_can_fade_to_nothing_and_start_again():
    tree = tree_of(X, half_life=1000)
    for _ in range(4):
        tree.fade(1e-300)
        tree.validate()
    tree.insert(X)
    assert_holds(tree, X, faded(len(X), 1000), 1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("absorption", ["auto", "radius"])
def test_the_threshold_follows_a_stream_that_shrinks_a_thousandfold(absorption, seed):
    rows, y = separated(100_000, 2, 5, seed)
    model = birch.Birch(n_clusters=5, half_life=2000, absorption=absorption).fit(rows[:40_000])
    before = model.tree_.threshold
    model.partial_fit(rows[40_000:] / 1000)
    assert ari(y[40_000:], model.labels_) > 0.99
    assert model.tree_.threshold < before / 100


@pytest.mark.parametrize("bad", [0, -1, 0.5, np.nan, np.inf, "1", True])
def test_a_half_life_out_of_range_is_refused(bad):
    with pytest.raises(ValueError, match="half_life"):
        birch.Birch(half_life=bad).fit(X)


@pytest.mark.parametrize("bad", [0, -0.5, 1.5, np.nan, None, True])
def test_a_factor_out_of_range_changes_nothing(bad):
    model = birch.Birch().fit(X)
    before = fingerprint(model.tree_)
    for owner in model, model.tree_:
        with pytest.raises(ValueError, match="factor"):
            owner.fade(bad)
    assert fingerprint(model.tree_) == before and len(model.labels_) == len(X)


def test_every_way_in_forgets_the_same_group(name):
    rows, y = separated(60_000, 2, 3)
    rows[:20_000] += 1000
    model = estimator(name, 3, half_life=1000)
    for fit in (
        lambda: model.fit(rows),
        lambda: model.fit_batches(np.split(rows, 6)),
        lambda: birch.dask.fit(model, da.from_array(rows, chunks=(7000, 2))),
    ):
        assert ari(y[20_000:], fit().predict(rows[20_000:])) == 1
        assert_allclose(model.subclusters_.weights.sum(), faded(60_000, 1000).sum(), rtol=1e-6)
    with pytest.raises(ValueError, match="half_life"):
        model.set_params(refine_passes=2).fit(rows)


def test_a_model_that_fades_by_the_clock(name):
    model = estimator(name, 1).fit(X)
    model.fade(0.5).partial_fit(X + 3)
    assert_allclose(centres(model)[0], X.mean(axis=0) + 2)
    assert_array_equal(model.cluster_ids_, [0])
