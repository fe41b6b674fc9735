import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from birch import Birch


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [3, 8, 20, 40])
def test_anomalies_rank_first_even_in_clusters_of_their_own(k, seed):
    ordinary = blobs(20_000, 6, 3, seed, spread=4)[0]
    strange = blobs(300, 6, 6, seed + 9, spread=40)[0]
    X = np.vstack([ordinary, strange])
    scores = Birch(n_clusters=k).fit(X).outlier_scores(X)
    assert roc_auc_score(np.arange(len(X)) >= len(ordinary), scores) > 0.999


def test_among_clusters_of_like_weight_a_score_is_in_radii_of_the_own():
    X = blobs(50_000, 8, 50)[0]
    model = Birch(n_clusters=50).fit(X)
    distances = np.linalg.norm(X - model.cluster_centers_[model.labels_], axis=1)
    assert_allclose(model.outlier_scores(X), distances / model.clusters_.radii[model.labels_])
    assert np.mean(model.outlier_scores(X) > 2) < 0.001


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "X", [[[0], [1], [2], [3], [90]], [[0], [90]], [[0], [0], [90], [90]], [[0], [1e-30], [90]]]
)
def test_scores_are_finite_beside_clusters_of_no_extent(X, dtype):
    probes = np.array([[90.5], [200], [1e37]], dtype)
    scores = Birch(n_clusters=2).fit(np.array(X, dtype)).outlier_scores(probes)
    assert np.isfinite(scores).all()
    assert 0 < scores[0] < scores[1] < scores[2]


def test_the_radius_factor_still_goes_by_the_own_cluster():
    X = np.vstack([blobs(5000, 2, 1)[0], blobs(50, 2, 1)[0] + 100])
    model = Birch(n_clusters=2, outlier_radius_factor=4.0).fit(X)
    assert model.labels_[-50:].min() >= 0
    assert model.outlier_scores(X)[-50:].min() > 50


@pytest.mark.parametrize("seed", range(3))
def test_a_far_group_stays_strange_when_the_ordinary_one_is_cut_into_pieces(seed):
    X = np.random.default_rng(seed).normal(size=(20_000, 2))
    X[:700] = X[:700] / 2 + 30
    scores = Birch(n_clusters=12).fit(X).outlier_scores(X)
    assert scores[:700].min() > scores[700:].max()
