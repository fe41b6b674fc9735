import runpy
from itertools import pairwise

import numpy as np
import pytest
import sklearn.cluster
from helpers import ROOT, blobs, estimator, separated, sse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from birch import Birch, datasets

PAPER = runpy.run_path(str(ROOT / "docs/examples/paper_table.py"))


def test_the_papers_table():
    table = PAPER["main"]()
    assert max(table["ds1"][1:]) <= 1.885
    assert max(table["ds2"][1:]) <= 2.01
    assert max(table["ds3"][1:]) <= 1.02 * table["ds3"][0]


@pytest.mark.parametrize("ordered", [False, True])
def test_all_centres_of_ds2_are_found_among_noise(ordered):
    X, _, centres = datasets.ds2(noise=0.1, ordered=ordered, random_state=0)
    model = Birch(n_clusters=100, **PAPER["PAPER_SETTINGS"]).fit(X)
    assert cdist(centres, model.cluster_centers_).min(axis=1).max() < 2**0.5


def test_scikit_learns_results_with_its_threshold():
    X = separated(2000, 2, 4)[0]
    options = {"threshold": 0.5, "branching_factor": 50, "n_clusters": 4}
    ours, theirs = Birch(**options, refine_passes=0).fit(X), sklearn.cluster.Birch(**options).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert len(ours.subcluster_centers_) == pytest.approx(len(theirs.subcluster_centers_), rel=0.25)
    assert list(ours.get_feature_names_out()[:2]) == ["birch0", "birch1"]


@pytest.mark.parametrize("passes", [0, 1, 3])
def test_queries_equal_brute_force(passes):
    X = blobs(5000, 3, 6, spread=2)[0]
    model = Birch(n_clusters=6, refine_passes=passes).fit(X)
    to_subclusters, to_centres = (
        cdist(X, model.subcluster_centers_),
        cdist(X, model.cluster_centers_),
    )
    closest = to_subclusters.argmin(axis=1)
    labels = to_centres.argmin(axis=1) if passes else model.subcluster_labels_[closest]
    own = to_centres[np.arange(len(X)), labels]
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict_subcluster(X), closest)
    assert_array_equal(model.representatives(X), to_centres.argmin(axis=0))
    assert_allclose(model.transform(X), to_subclusters)
    assert_allclose(model.outlier_scores(X), own / model.clusters_.radii[labels])
    assert_allclose([model.inertia_, -model.score(X)], np.square(own).sum())


def test_each_further_pass_is_a_step_of_lloyd():
    X = blobs(9000, 2, 6, spread=2)[0]
    models = [Birch(n_clusters=6, max_subclusters=30, refine_passes=n).fit(X) for n in (1, 2, 3)]
    for before, after in pairwise(models):
        means = [X[before.labels_ == c].mean(axis=0) for c in range(6)]
        assert_allclose(after.cluster_centers_, means)
        assert after.inertia_ < before.inertia_


def test_far_rows_are_labelled_minus_one_and_move_no_centre():
    X = separated(60_000, 2, 3)[0]
    first, second = (Birch(outlier_radius_factor=2.0, refine_passes=n).fit(X) for n in (1, 2))
    assert np.mean(first.labels_ == -1) == pytest.approx(np.exp(-4), rel=0.1)
    assert_array_equal(first.labels_ == -1, first.outlier_scores(X) > 2)
    assert second.clusters_.weights.sum() == np.sum(first.labels_ >= 0)
    assert_array_equal(second.labels_, second.predict(X))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("place", [0, 0.5, 1])
@pytest.mark.parametrize(("d", "k"), [(2, 1), (8, 2), (40, 5)])
def test_a_far_rare_group_is_found_wherever_it_comes(name, d, k, place, seed):
    X, start = blobs(60_000, d, k, seed)[0], int(place * 59_980)
    X[start : start + 20] = blobs(20, d, 1, seed, spread=0)[0] + 300 * np.eye(d)[0]
    labels = estimator(name, k + 1).fit_predict(X)
    assert_array_equal(np.flatnonzero(labels == labels[start]), start + np.arange(20))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("passes", ["auto", 0])
def test_representatives_are_the_nearest_members(seed, passes):
    X = np.random.default_rng(seed).normal(size=(3000, 100)) * np.linspace(1.5, 0.5, 3000)[:, None]
    model = Birch(n_clusters=30, refine_passes=passes).fit(X)
    distances = cdist(X, model.cluster_centers_)
    of_members = np.where(model.labels_[:, None] == np.arange(30), distances, np.inf)
    assert_array_equal(model.representatives(X), of_members.argmin(axis=0))
    strangers = model.labels_ != 0
    assert model.representatives(X[strangers])[0] == distances[strangers, 0].argmin()


@pytest.mark.parametrize("n", [1, 7, 10**30])
@pytest.mark.parametrize("options", [{"outlier_radius_factor": 1.5}, {"refine_passes": 0}])
def test_members_and_the_nearest_of_them(options, n):
    X = blobs(300_000, 2, 5, spread=3)[0].round(2)
    model = Birch(n_clusters=5, **options).fit(X)
    X = X[model.labels_ != 2]
    labels, members = model.predict(X), model.members(X)
    for cluster, nearest in enumerate(model.representatives(X, n)):
        assert_array_equal(members[cluster], np.flatnonzero(labels == cluster))
        squares = np.square(X[members[cluster]] - model.cluster_centers_[cluster]).sum(axis=1)
        assert_array_equal(nearest, members[cluster][np.argsort(squares, kind="stable")[:n]])
    assert [len(indices) > 0 for indices in members] == [True, True, False, True, True]
    with pytest.raises(ValueError, match="n must be"):
        model.representatives(X, 0)


def test_without_n_clusters_each_subcluster_is_a_cluster():
    X = blobs(2000, 2, 4)[0]
    model = Birch(n_clusters=None, threshold=0.7).fit(X)
    assert_array_equal(model.labels_, model.predict_subcluster(X))
    assert model.linkage_matrix_ is None


def test_phase_2_condenses_only_a_copy():
    X, y = separated(20_000, 2, 5)
    model = Birch(n_clusters=5, condense_to=60, refine_passes=0).fit(X)
    assert len(model.linkage_matrix_) + 1 == len(model.linkage_features_) <= 60
    assert len(model.subcluster_labels_) == model.tree_.n_subclusters > 1000
    assert adjusted_rand_score(y, model.labels_) == 1


def test_a_clusterer_gets_the_weights_and_is_not_changed():
    X, y = separated(9000, 2, 3)
    strays = [[500.0, 500], [-300, 70]]
    # No neighbourhood has 1,000 subclusters, but each cluster has that many rows.
    clusterer = sklearn.cluster.DBSCAN(eps=3, min_samples=1000)
    model = Birch(n_clusters=clusterer, max_subclusters=200).fit(np.vstack([X, strays]))
    assert adjusted_rand_score(y, model.labels_[:-2]) == 1
    assert model.labels_[-2:].tolist() == [-1, -1]
    assert not hasattr(clusterer, "labels_")
    unweighted = Birch(n_clusters=sklearn.cluster.AgglomerativeClustering(3), max_subclusters=200)
    assert adjusted_rand_score(y, unweighted.fit_predict(X)) == 1


@pytest.mark.parametrize("passes", [0, 2])
def test_a_clusterer_may_call_everything_noise(passes):
    X = blobs(200, 2, 3)[0]
    model = Birch(n_clusters=sklearn.cluster.DBSCAN(eps=1e-9), refine_passes=passes).fit(X)
    assert (set(model.labels_), model.n_clusters_) == ({-1}, 0)


def test_light_entries_sit_out_so_that_single_linkage_keeps_shapes():
    X, y = make_moons(300_000, noise=0.06, random_state=0)
    labels = Birch(n_clusters=2, linkage="single", outlier_weight_ratio=0.25).fit_predict(X)
    assert adjusted_rand_score(y, labels) > 0.99


def test_refinement_improves_on_the_cut():
    X = blobs(30_000, 2, 40, spread=6)[0]
    refined, cut = (sse(X, Birch(n_clusters=40, refine_passes=n).fit_predict(X)) for n in (1, 0))
    assert refined < 0.97 * cut


def test_float32_in_gives_float32_out():
    X = blobs(500, 2, 3)[0].astype(np.float32)
    model = Birch().fit(X)
    outputs = model.cluster_centers_, model.subcluster_centers_, model.transform(X)
    assert {output.dtype for output in outputs} == {np.dtype(np.float32)}
    assert model.partial_fit(X.astype(np.float64) * 1e60).cluster_centers_.dtype == np.float64


def test_a_small_fit_shows_the_whole_dendrogram_though_it_did_not_need_it():
    X = blobs(900, 2, 2)[0]
    model = Birch(n_clusters=2).fit(X)
    assert model._model().hierarchy.is_put_off
    assert_array_equal(model.linkage_matrix_, Birch(refine_passes=0).fit(X).linkage_matrix_)
