import numpy as np
import pytest
from helpers import blobs, separated, sse, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from birch import BirchKMeans, ClusterFeatures
from birch._core.bindings.py_clusters import improve, plus_plus


@pytest.mark.parametrize("max_iter", [1, 3, 300])
def test_one_row_per_entry_gives_scikit_learns_result(rng, max_iter):
    X, weights = blobs(900, 4, 6, spread=1.5)[0], rng.uniform(0.5, 2, 900)
    options = {"init": X[:6], "n_init": 1, "max_iter": max_iter, "tol": 0}
    ours = BirchKMeans(6, threshold=0, **options).fit(X, sample_weight=weights)
    theirs = KMeans(6, **options).fit(X, sample_weight=weights)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-7)
    assert_allclose([ours.inertia_, ours.score(X)], [theirs.inertia_, theirs.score(X)])
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("init", ["k-means++", "trunk", "tree"])
def test_each_seeding_is_as_good_as_kmeans(init):
    X = blobs(30_000, 5, 25, spread=5)[0]
    model = BirchKMeans(25, init=init, random_state=0).fit(X)
    assert sse(X, model.labels_) <= 1.01 * KMeans(25, n_init=1, random_state=0).fit(X).inertia_
    again = BirchKMeans(25, init=init, random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_, again.cluster_centers_)


def test_seeds_are_drawn_by_s_plus_weighted_squared_distance():
    features = ClusterFeatures([1, 2, 1], [[0], [1], [2]], [0, 6, 0])  # chances of 0, 8 and 4
    draws = (np.arange(300) + 0.5) / 300
    seconds = [plus_plus(features._table, 1, np.array([[0.0], [u]]))[1] for u in draws]
    assert np.bincount(seconds).tolist() == [0, 200, 100]


def test_empty_clusters_are_reseeded():
    X = separated(3000, 2, 3)[0]
    model = BirchKMeans(3, init=[[0, 0], [1e6, 1e6], [1e6, 1e6]]).fit(X)
    assert np.bincount(model.labels_, minlength=3).min() > 0


def test_inertia_from_the_features_is_that_of_the_rows():
    X = separated(20_000, 3, 4)[0]
    model = BirchKMeans(4, random_state=0).fit_tree(tree_of(X, outlier_weight_ratio=0.25))
    assert_allclose(model.inertia_, -model.score(X))


def test_passes_over_the_rows_lower_the_inertia():
    X = blobs(9000, 2, 6, spread=2)[0]
    one, three = (
        BirchKMeans(6, max_subclusters=20, refine_passes=n, random_state=0).fit(X) for n in (1, 3)
    )
    assert three.inertia_ < one.inertia_


@pytest.mark.parametrize("seed", range(6))
def test_more_runs_never_end_worse(seed):
    tree = tree_of(blobs(20_000, 3, 40, seed, spread=3)[0])
    models = [BirchKMeans(25, n_init=n, random_state=seed).fit_tree(tree) for n in (1, 2, 5, 10)]
    assert np.all(np.diff([model.inertia_ for model in models]) <= 0)


def test_one_iteration_is_one_step_from_the_seeds():
    X = blobs(900, 2, 9, spread=2)[0]
    one, more = (BirchKMeans(9, n_init=1, max_iter=n, random_state=0).fit(X) for n in (1, 300))
    assert one.n_iter_ == 1 < more.n_iter_
    assert one.inertia_ > 1.01 * more.inertia_


@pytest.mark.parametrize(("n", "d", "k"), [(300, 20, 10), (2000, 128, 150)])
def test_hartigans_moves_beat_a_fixed_point_of_lloyd_at_any_size(rng, n, d, k):
    X = rng.normal(size=(n, d))
    fixed = KMeans(k, n_init=1, tol=0, random_state=0).fit(X)
    start = ClusterFeatures.from_points(X).grouped(fixed.labels_)
    labels, clusters, _ = improve(ClusterFeatures.from_points(X)._table, start._table, 1, 1000)
    cost = clusters[:, 1].sum()
    assert cost == pytest.approx(sse(X, labels))
    assert cost < 0.995 * fixed.inertia_


def improved(X, start):
    features = ClusterFeatures.from_points(X)
    return improve(features._table, features.grouped(start)._table, 1, 1000)[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_wide_group_takes_the_centre_that_halved_a_gaussian(seed):
    y = np.repeat([0, 1, 2], [2000, 1960, 40])
    X = np.random.default_rng(seed).normal(size=(4000, 128))
    X[y > 0, 0] += 20
    X[y == 2, 1] += 6
    start = np.where(y > 0, 2, X[:, 2] > 0)
    assert adjusted_rand_score(y, improved(X, start)) > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_two_merged_groups_are_parted_in_many_dimensions(seed):
    y = np.repeat([0, 1, 2], 1000)
    X = np.random.default_rng(seed).normal(size=(3000, 512))
    X[:, :2] += np.array([[20, 0], [0, 0], [0, 4.5]])[y]
    start = np.where(y > 0, 2, X[:, 2] > 0)
    assert adjusted_rand_score(y, improved(X, start)) > 0.9
