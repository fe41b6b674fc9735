from itertools import permutations

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from birch import Birch, ClusterFeatures
from birch._cluster.dendrogram import LINKAGES, linkage_matrix


@pytest.mark.parametrize("d", [1, 2, 30])  # wide rows go through a matrix
@pytest.mark.parametrize("linkage", ["ward", "centroid", "single", "complete"])
def test_single_rows_give_scipys_dendrogram(rng, d, linkage):
    X = rng.normal(size=(300, d))
    model = Birch(n_clusters=4, threshold=0, linkage=linkage, refine_passes=0).fit(X)
    expected = hierarchy.linkage(model.linkage_features_.means, linkage)
    assert_allclose(model.linkage_matrix_, expected, rtol=1e-9)


@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("linkage", LINKAGES)
def test_features_merge_as_their_rows_would(rng, d, linkage):
    groups = [rng.normal(rng.normal(0, 2, d), 1, (size, d)) for size in rng.integers(1, 9, 11)]
    features = ClusterFeatures.concatenate([ClusterFeatures.from_points(g).total() for g in groups])
    merges, members = linkage_matrix(features, linkage, 0), [{i} for i in range(11)]
    for merge, (expected, height) in zip(
        merges, reference.agglomerate(groups, linkage), strict=True
    ):
        members.append(members[int(merge[0])] | members[int(merge[1])])
        assert members[-1] == expected
        assert_allclose(merge[2:], [height, len(expected)])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_ties_give_a_valid_dendrogram(linkage):
    for X in np.eye(40), np.indices((9, 9)).reshape(2, -1).T:
        merges = Birch(threshold=0, linkage=linkage).fit(X).linkage_matrix_
        assert hierarchy.is_valid_linkage(merges)
        assert linkage == "centroid" or hierarchy.is_monotonic(merges)


def test_cuts_agree_with_fcluster(rng):
    X = rng.normal(size=(400, 2))
    by_count = Birch(n_clusters=7, threshold=0.1, refine_passes=0).fit(X)
    by_height = Birch(n_clusters=None, threshold=0.1, distance_threshold=5).fit(X)
    for model, cut in (by_count, (7, "maxclust")), (by_height, (5, "distance")):
        expected = hierarchy.fcluster(model.linkage_matrix_, *cut)
        assert adjusted_rand_score(model.subcluster_labels_, expected) == 1


def test_max_diameter_bounds_every_cluster(rng):
    model = Birch(n_clusters=None, max_diameter=0.3).fit(rng.uniform(0, 4, (30_000, 2)))
    assert 0.25 < model.clusters_.diameters.max() <= 0.3
    assert model.n_clusters_ < model.tree_.n_subclusters / 4


def test_a_matrix_of_gigabytes_is_refused(rng):
    with pytest.raises(ValueError, match="condense_to"):
        Birch(threshold=0, linkage="single", condense_to=None).fit(rng.normal(size=(17_000, 2)))


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_a_light_far_feature_leaves_a_heavy_mean_its_digits(rng, order):
    weights, means = np.array([1e-40, 1, 1]), rng.uniform(1, 2, (3, 2)) * [[1e18], [1], [5]]
    last_height = linkage_matrix(ClusterFeatures(weights, means)[list(order)], "ward", 1)[-1, 2]
    assert_allclose(last_height, np.linalg.norm(means[1] - means[2]), rtol=1e-14)
