"""BirchHDBSCAN: exact with a row in each subcluster, and as good on a summary."""

import io
import pickle

import dask.array as da
import numpy as np
import pytest
from helpers import blobs, each_failure, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import birch
from birch import BirchHDBSCAN

seeds = pytest.mark.parametrize("seed", range(3))


def with_noise(X, y, share, seed):
    rng = np.random.default_rng(seed)
    noise = rng.uniform(X.min(axis=0) - 1, X.max(axis=0) + 1, (int(share * len(X)), X.shape[1]))
    order = rng.permutation(len(X) + len(noise))
    return np.vstack([X, noise])[order], np.r_[y, np.full(len(noise), -1)][order]


def small(seed, d=3):
    return with_noise(*blobs(700, d, 7, seed, spread=4), 0.15, seed)[0]


def shapes(n, seed):
    moons, moon = make_moons(n // 2, noise=0.05, random_state=seed)
    rings, ring = make_circles(n // 2, noise=0.04, factor=0.5, random_state=seed)
    return with_noise(
        np.vstack([moons, rings + np.array([4, 0])]), np.r_[moon, ring + 2], 0.05, seed
    )


def scikit_learn(X, **options):
    return HDBSCAN(**options, copy=True).fit(X)


def assert_finds(y, labels):
    assert ari(y[y >= 0], labels[y >= 0]) > 0.98


@pytest.mark.parametrize("min_samples", [1, 4, 40])
@pytest.mark.parametrize("kind", ["line", "narrow", "wide", "grid"])
def test_the_heights_are_those_of_mutual_reachability(kind, min_samples):
    X = small(0, {"line": 1, "narrow": 3, "wide": 40, "grid": 2}[kind])
    X = np.unique(X.round(), axis=0) if kind == "grid" else X
    distances = cdist(X, X)
    cores = np.sort(distances)[:, min_samples - 1]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    merges = BirchHDBSCAN(5, min_samples=min_samples).fit(X).linkage_matrix_
    assert is_valid_linkage(merges)
    assert_allclose(merges[:, 2], linkage(squareform(reach, checks=False), "single")[:, 2])


@seeds
@pytest.mark.parametrize(
    "options",
    [
        {"min_cluster_size": 5},
        {"min_cluster_size": 30},
        {"min_cluster_size": 8, "cluster_selection_method": "leaf"},
        {"min_cluster_size": 400, "allow_single_cluster": True},
        {"min_cluster_size": 10, "metric": "cosine"},
    ],
    ids=str,
)
def test_without_ties_it_is_scikit_learns_hdbscan(options, seed):
    X = small(seed)
    ours = BirchHDBSCAN(min_samples=1, **options).fit(X)
    theirs = scikit_learn(X, min_samples=1, **options)
    assert ari(ours.labels_, theirs.labels_) == 1
    assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
    assert np.isclose(ours.probabilities_, theirs.probabilities_).mean() > 0.7


@seeds
def test_with_core_distances_only_ties_differ(seed):
    X = small(seed)
    ours, theirs = BirchHDBSCAN(20).fit(X), scikit_learn(X, min_cluster_size=20)
    assert ari(ours.labels_, theirs.labels_) > 0.98


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(("epsilon", "single", "k"), [(0, 0, 4), (3, 0, 3), (9, 0, 2), (99, 1, 1)])
def test_epsilon_keeps_near_clusters_together(method, epsilon, single, k):
    X = (np.array([0, 2, 50, 57])[:, None] + np.arange(20) ** 0.9 / 100).reshape(-1, 1)
    model = BirchHDBSCAN(
        15,
        min_samples=2,
        cluster_selection_method=method,
        cluster_selection_epsilon=epsilon,
        allow_single_cluster=bool(single),
    )
    assert set(model.fit_predict(X)) == set(range(k))


def test_dbscan_clustering_labels_dbscans_core_rows():
    X = small(0)
    model, theirs = BirchHDBSCAN(8).fit(X), DBSCAN(1.0, min_samples=8).fit(X)
    labels, cores = model.dbscan_clustering(1.0, 1), theirs.core_sample_indices_
    assert_array_equal(np.flatnonzero(labels >= 0), cores)
    assert ari(labels[cores], theirs.labels_[cores]) == 1
    assert_array_equal(model.dbscan_clustering(1.0, 1, X), labels)
    assert np.bincount(model.dbscan_clustering(1.0, 60) + 1)[1:].min() >= 60


def test_weights_count_as_rows_and_auto_is_a_share_of_them(rng):
    X = small(1)
    counts = rng.integers(0, 4, len(X))
    weighted = BirchHDBSCAN(40).fit(X, sample_weight=counts)
    assert ari(weighted.predict(X), BirchHDBSCAN(40).fit(X.repeat(counts, 0)).predict(X)) == 1
    plain, light = (BirchHDBSCAN().fit(X, sample_weight=weight) for weight in (1, 2.0**-20))
    assert_array_equal(plain.labels_, light.labels_)
    assert plain.min_cluster_size_ == pytest.approx(len(X) / 100)


@seeds
@pytest.mark.parametrize("order", ["shuffled", "by group", "by column", "repeated"])
def test_shapes_are_found_in_a_summary(order, seed):
    X, y = shapes(100_000, seed)
    places = {
        "by group": np.argsort(y, kind="stable"),
        "by column": np.argsort(X[:, 0]),
        "repeated": np.tile(np.arange(20_000), 5),
    }.get(order, slice(None))
    X, y = X[places], y[places]
    model = BirchHDBSCAN(1000, min_samples=20).fit(X)
    assert model.tree_.n_subclusters <= 4096
    assert_finds(y, model.labels_)
    assert np.mean(model.labels_[y < 0] < 0) > 0.5


@seeds
def test_densities_a_hundred_times_apart(seed):
    rng, y = np.random.default_rng(seed), np.arange(90_000) % 3
    X = (
        np.array([[0, 0], [1.2, 0], [9, 0]])[y]
        + rng.normal(size=(len(y), 2)) * np.c_[[0.1, 0.1, 1]][y]
    )
    X, y = with_noise(X, y, 0.03, seed)
    assert_finds(y, BirchHDBSCAN(1000, min_samples=20).fit_predict(X))


@seeds
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_cluster_of_one_row_in_two_thousand(is_stream, seed):
    X, y = shapes(200_000, seed)
    rare = np.random.default_rng(seed).choice(len(X), 105, replace=False)
    X[rare], y[rare] = np.random.default_rng(seed).normal([2.4, 1.5], 0.01, (105, 2)), 4
    model = BirchHDBSCAN(80, min_samples=20)
    labels = (model.fit_batches(iter(np.split(X, 10))) if is_stream else model.fit(X)).predict(X)
    assert_finds(y, labels)
    assert len(set(labels[rare])) == 1 and labels[rare[0]] >= 0
    assert np.all(np.isin(y[labels == labels[rare[0]]], [-1, 4]))


@seeds
@pytest.mark.parametrize(("d", "spread"), [(5, 8), (20, 2.5), (50, 1.5)])
def test_wider_rows(d, spread, seed):
    X, y = with_noise(*blobs(40_000, d, 8, seed, spread), 0.05, seed)
    labels = BirchHDBSCAN(500, min_samples=20).fit_predict(X)
    assert_finds(y, labels)
    assert np.mean(labels[y < 0] < 0) > 0.5


def test_places_across_the_date_line(rng):
    y = np.arange(30_000) % 3
    X = np.array([[10, 180], [10, 170], [89.9, 0]])[y] + rng.normal(0, 0.5, (len(y), 2))
    X = np.c_[np.minimum(X[:, 0], 90), (X[:, 1] + 180) % 360 - 180]
    model = BirchHDBSCAN(3000, min_samples=50, metric="geographic").fit(X)
    assert_finds(y, model.labels_)
    assert model.set_params(cluster_selection_epsilon=1500).partial_fit().n_clusters_ == 2  # km


def test_a_far_row_is_noise_and_the_strangest():
    X = shapes(30_000, 0)[0]
    model, far = BirchHDBSCAN().fit(X), np.array([[40.0, 40]])
    assert_array_equal(model.predict(X), model.labels_)
    assert model.predict(far) == -1 and model.membership_strengths(far) == 0
    assert (
        0 <= model.outlier_scores_.min() < model.outlier_scores_.max() < model.outlier_scores(far)
    )
    assert_array_equal(model.probabilities_ > 0, model.labels_ >= 0)
    assert model.probabilities_.max() == 1


def test_the_condensed_tree_accounts_for_all_the_weight():
    model = BirchHDBSCAN(300, min_samples=5).fit(shapes(20_000, 0)[0])
    edges, n = model.condensed_tree_, len(model.subclusters_)
    held = np.bincount(edges["parent"] - n, edges["child_size"])
    inner = edges[edges["child"] >= n]
    assert held[0] == 21_000 and inner["child_size"].min() >= 300
    assert_allclose(held[inner["child"] - n], inner["child_size"])
    assert {text.get_text() for text in birch.plot.condensed_tree(model).texts} == set("0123")


@pytest.mark.parametrize("X", [[[1.0, 2]], [[1.0, 2]] * 50, [[0.0, 0], [1, 1]]], ids=len)
def test_too_little_data_is_all_noise(X):
    model = BirchHDBSCAN(5).fit(X)
    assert model.n_clusters_ == 0 and np.all(model.labels_ == -1)
    assert np.all(model.probabilities_ == 0) and np.isfinite(model.outlier_scores_).all()
    assert model.partial_fit(small(0, 2)).n_clusters_ > 0
    birch.plot.condensed_tree(BirchHDBSCAN(5).fit(X))


def test_rings_keep_their_numbers_and_a_newcomer_takes_the_next(rng):
    X = make_circles(30_000, noise=0.03, factor=0.5, random_state=0)[0]
    model = BirchHDBSCAN(500, min_samples=20).partial_fit(X[:10_000])
    before = model.labels_
    for batch in [*np.split(X[10_000:], 8), rng.normal(5, 0.1, (1000, 2))]:
        assert np.mean(model.partial_fit(batch).predict(X[:10_000]) == before) > 0.99
    assert set(model.labels_) == {2}


def test_every_way_in_and_out():
    X, y = shapes(40_000, 0)
    model = BirchHDBSCAN().fit(X)
    for other in (
        BirchHDBSCAN(n_threads=1).fit_batches(iter(np.split(X, 7))),
        BirchHDBSCAN().fit_tree(tree_of(X, max_subclusters=4096)),
    ):
        assert_array_equal(other.linkage_matrix_, model.linkage_matrix_)
        assert not hasattr(other, "probabilities_")
    rows = da.from_array(X, chunks=(9000, 2))
    assert_finds(y, birch.dask.predict(birch.dask.fit(BirchHDBSCAN(), rows), rows).compute())
    birch.save(model, file := io.BytesIO())
    for loaded in birch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.probabilities_, model.probabilities_)
        assert_array_equal(loaded.condensed_tree_, model.condensed_tree_)
        assert np.mean(loaded.partial_fit(X[:99]).predict(X) == model.labels_) > 0.99


@pytest.mark.parametrize(
    "bad",
    [
        {"min_cluster_size": 0},
        {"min_samples": "auto"},
        {"cluster_selection_method": "best"},
        {"cluster_selection_epsilon": -1},
        {"allow_single_cluster": "yes"},
        {"refine_passes": -1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        BirchHDBSCAN(**bad).fit(small(0))


def test_any_failed_allocation_is_a_memory_error():
    tree = tree_of(small(0))
    failures = each_failure(BirchHDBSCAN, lambda model: model.fit_tree(tree))
    raised = [has_raised for _, has_raised in failures]
    assert len(raised) >= 5
    assert all(raised)


def test_a_clusterer_that_cannot_count_rows_points_here():
    with pytest.warns(UserWarning, match="BirchHDBSCAN"):
        birch.Birch(n_clusters=HDBSCAN(copy=True)).fit(shapes(9000, 0)[0])


@pytest.mark.parametrize("seed", range(3))
def test_a_short_stream_is_clustered_from_no_more_subclusters_than_it_needs(seed):
    X, y = make_moons(40_000, noise=0.05, random_state=seed)
    model = birch.BirchHDBSCAN(5000, min_samples=2000).fit_batches(np.array_split(X, 4))
    assert model.tree_.n_subclusters == len(X)
    assert 2048 < len(model.subclusters_) <= 4096
    assert model.subclusters_.weights.sum() == len(X)
    whole = birch.BirchHDBSCAN(5000, min_samples=2000).fit_predict(X)
    assert ari(y, model.predict(X)) > max(ari(y, whole) - 0.01, 0.95)
    exact = birch.BirchHDBSCAN(500, max_subclusters=5000).fit_batches([X[:5000]])
    assert len(exact.subclusters_) == 5000


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_outgrows_the_noise_of_its_first_rows(seed):
    X, y = make_moons(70_000, noise=0.05, random_state=seed)
    assert ari(y, birch.BirchHDBSCAN(500).partial_fit(X).labels_) > 0.99


@pytest.mark.parametrize("is_weighted", [False, True])
def test_small_cores_are_judged_by_the_rows_nearest_to_each_subcluster(rng, is_weighted):
    X, y = shapes(40_000, 0)
    weights = rng.uniform(0.5, 2, len(X)) if is_weighted else np.ones(len(X))
    model = BirchHDBSCAN(500, min_samples=10).fit(X, sample_weight=weights)
    owners = KDTree(model.tree_.subclusters().means).query(X)[1]
    owners = np.unique(owners, return_inverse=True)[1]
    expected = birch.ClusterFeatures.from_points(X, weights).grouped(owners)
    for name in "weights", "means", "sse":
        assert_allclose(getattr(model.subclusters_, name), getattr(expected, name), atol=1e-9)
    assert_array_equal(model.labels_, model.predict(X))
    assert_finds(y, model.labels_)


def test_rows_are_read_again_only_if_they_can_be():
    X = shapes(40_000, 1)[0]

    def merges(batches, **options):
        return (
            BirchHDBSCAN(500, min_samples=10, max_subclusters=4096, **options)
            .fit_batches(batches)
            .linkage_matrix_
        )

    assert_array_equal(merges(iter([X])), merges([X], refine_passes=1))
    assert_array_equal(merges(np.split(X, 7)), merges([X], refine_passes=2))
    assert not np.array_equal(merges([X]), merges([X], refine_passes=1))
    for options in {"half_life": 30_000}, {"outlier_weight_ratio": 0.2}:
        assert_array_equal(merges([X], **options), merges(iter([X]), **options))


@pytest.mark.parametrize("metric", ["euclidean", "geographic"])
def test_a_stream_goes_on_from_recounted_subclusters(metric):
    X = shapes(60_000, 2)[0]
    model = BirchHDBSCAN(500, min_samples=10, metric=metric).fit(X[:50_000])
    before = model.predict(X)
    for batch in np.split(X[50_000:55_000], 10):
        assert np.mean(model.partial_fit(batch).predict(X) != before) < 0.01
