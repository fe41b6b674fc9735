"""Linkage of more features than are merged one by one."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from birch import Birch, ClusterFeatures
from birch._cluster.dendrogram import cut_at_count, cut_at_height, linkage_matrix
from birch._core.base import runtime

MANY = 4200  # just enough for stages
TOO_MANY = 17_000  # for a matrix


def points(X):
    return ClusterFeatures.from_points(X)


def uneven(rng, n, d):
    """Half of the rows lie in a speck, where every list of pairs overflows."""
    return rng.normal(size=(n, d)) * rng.choice([1, 1e-3], (n, 1))


def assert_agrees_up_to(bound, merges, expected):
    count = np.sum(expected[:, 2] <= bound)
    assert hierarchy.is_valid_linkage(merges)
    assert_allclose(merges[:count], expected[:count], rtol=1e-8)
    assert (merges[count:, 2] > bound).all()
    assert merges[-1, 3] == len(merges) + 1


@pytest.mark.parametrize(("d", "bound"), [(1, 0.01), (3, 0.5), (3, 100), (40, 7.5)])
@pytest.mark.parametrize("linkage", ["single", "complete", "ward"])
def test_merges_within_a_bound_are_scipys(rng, linkage, d, bound):
    X = uneven(rng, MANY, d)
    merges = linkage_matrix(points(X), linkage, 0, bound=bound, may_stop=True)
    assert_agrees_up_to(bound, merges, hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_weights_and_spreads_count_as_they_do_one_by_one(rng, linkage, d):
    rows = ClusterFeatures(rng.lognormal(0, 2, 6000), rng.normal(size=(6000, d)))
    rows = ClusterFeatures.concatenate([rows, points(rows.means + rng.normal(0, 0.02, (6000, d)))])
    few = rows.grouped(np.tile(np.arange(6000), 2))[:4000]
    far = points(1e4 + rng.normal(size=(400, d)) * 1e3)  # they bring on the stages, and stay apart
    merges = linkage_matrix(ClusterFeatures.concatenate([few, far]), linkage, 0)
    expected = linkage_matrix(few, linkage, 0)[:, 2]
    heights = np.sort(np.r_[expected, linkage_matrix(far, linkage, 0)[:, 2]])
    assert_allclose(merges[:4000, 2], heights[:4000], rtol=1e-8)


@pytest.mark.parametrize("linkage", ["single", "complete", "ward", "average", "centroid"])
def test_ties_and_copies_give_a_valid_dendrogram(linkage):
    X = np.r_[np.indices((60, 60)).reshape(2, -1).T, np.full((1500, 2), 0.5)]
    merges = linkage_matrix(points(X), linkage, 0, bound=3, may_stop=True, is_start=True)
    assert hierarchy.is_valid_linkage(merges)
    assert np.sum(merges[:, 2] == 0) == 1499


def test_single_linkage_joins_what_the_pairs_within_the_bound_join(rng):
    X = rng.uniform(0, 100, (TOO_MANY, 2)) + 1e7
    merges = linkage_matrix(points(X), "single", 0, bound=0.9, may_stop=True)
    expected = connected_components(KDTree(X).sparse_distance_matrix(KDTree(X), 0.9).tocsr())[1]
    assert adjusted_rand_score(expected, cut_at_height(merges, 0.9)) == 1
    assert np.isinf(merges[-1, 2])


def test_a_rough_start_is_nearly_as_good(rng):
    features = points(rng.normal(size=(6000, 6)) @ rng.normal(size=(6, 24)))
    rough, exact = (linkage_matrix(features, "ward", 0, is_start=flag) for flag in (True, False))
    costs = [features.grouped(cut_at_count(merges, 500)).sse.sum() for merges in (rough, exact)]
    assert hierarchy.is_valid_linkage(rough)
    assert hierarchy.is_monotonic(rough)
    assert costs[0] < 1.03 * costs[1]


@pytest.mark.parametrize("linkage", ["ward", "average", "centroid", "single", "complete"])
def test_near_copies_among_many_wide_rows_are_all_found(rng, linkage):
    y = rng.permutation(np.r_[:TOO_MANY, :2000])
    X = rng.normal(size=(TOO_MANY, 16))[y] + rng.normal(0, 0.04, (len(y), 16))
    model = Birch(n_clusters=None, max_diameter=0.45, linkage=linkage, threshold=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1


@pytest.mark.parametrize("linkage", ["ward", "single", "complete"])
def test_threads_change_nothing(rng, linkage):
    features = points(rng.integers(0, 3, (5000, 12)).astype(float))
    options = {"bound": 3, "may_stop": linkage != "ward", "is_start": True}
    assert_array_equal(*(linkage_matrix(features, linkage, n, **options) for n in (1, 4)))


def test_any_allocation_may_fail(rng):
    features = points(rng.normal(size=(MANY, 9)))
    for nth in range(1, 10_000, 3):
        runtime.fail_allocation(nth)
        try:
            linkage_matrix(features, "ward", 1, bound=0.5, is_start=True)
        except MemoryError:
            continue
        finally:
            left = runtime.fail_allocation(0)
        assert left > 0
        break


def test_weighted_linkage_is_refused_even_under_a_bound(rng):
    with pytest.raises(ValueError, match="16,384"):
        linkage_matrix(
            points(rng.normal(size=(TOO_MANY, 2))), "weighted", 0, bound=1, may_stop=True
        )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("nth", [1, 4, 12])
@pytest.mark.parametrize("linkage", ["ward", "single", "complete"])
def test_a_signal_ends_the_stages(rng, linkage, nth):
    features, looks = points(rng.normal(size=(40_000, 24))), iter(range(nth))

    def interrupt(*_):
        if next(looks, None) == nth - 1:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        with pytest.raises(KeyboardInterrupt):
            linkage_matrix(features, linkage, 2, bound=6, may_stop=linkage != "ward")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
