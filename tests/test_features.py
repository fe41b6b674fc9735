from itertools import permutations

import numpy as np
import pytest
import reference
from helpers import COVARIANCES, DISTANCES
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from birch import ClusterFeatures


@pytest.mark.parametrize("d", [1, 2, 3, 7, 40])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_total_equals_brute_force(rng, d, covariance):
    X, counts = rng.normal(5, 2, (30, d)), rng.integers(0, 4, 30)
    total = (
        ClusterFeatures.from_points(X, counts, covariance)
        .grouped(np.arange(np.count_nonzero(counts)) % 4)
        .total()
    )
    rows = np.repeat(X, counts, axis=0)
    matrix = np.atleast_2d(np.cov(rows.T, bias=True))
    expected = {"spherical": matrix.trace() / d, "diag": matrix.diagonal(), "full": matrix}
    assert total.weights == len(rows)
    assert_allclose(total.means[0], rows.mean(axis=0))
    assert_allclose(total.sse, reference.scatter(rows))
    assert_allclose(total.radii**2, reference.scatter(rows) / len(rows))
    assert_allclose(total.diameters**2, pdist(rows, "sqeuclidean").mean())
    assert_allclose(total.covariances[0], expected[covariance], atol=1e-12)
    assert_allclose(total.linear_sums[0], rows.sum(axis=0))
    assert_allclose(total.square_sums, np.square(rows).sum())


@pytest.mark.parametrize("d", [1, 2, 19])
@pytest.mark.parametrize("kind", DISTANCES)
def test_distances_equal_their_definitions(rng, d, kind):
    X, labels = rng.normal(size=(21, d)), np.repeat(np.arange(4), [1, 2, 7, 11])
    features = ClusterFeatures.from_points(X).grouped(labels)
    expected = [
        [reference.distance(kind, X[labels == a], X[labels == b]) for b in (2, 3)] for a in (0, 1)
    ]
    assert_allclose(features[:2].distances(features[2:], kind), expected)


def test_spread_survives_a_large_offset(rng):
    X = rng.normal(size=(1000, 3))
    total = ClusterFeatures.from_points(X + 1e9, covariance="full").total()
    assert_allclose(total.covariances[0], np.cov(X.T, bias=True), atol=1e-6)


def test_diameter_of_light_features_is_twice_the_radius():
    features = ClusterFeatures([0.01, 1, 2], np.zeros((3, 1)), [1, 1, 1])
    assert_allclose(features.diameters, 2 * features.radii)


def test_indexing_copies():
    features = ClusterFeatures([1, 2, 3], [[0], [1], [2]], [[0], [4], [9]])
    assert features.covariance == "diag"
    assert [len(features[key]) for key in (-1, slice(2), [0, 2], features.weights > 5)] == [
        1,
        2,
        2,
        0,
    ]
    assert [entry.sse[0] for entry in features] == [0, 4, 9]
    features[:].means[:] = 7
    assert features.means.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "parts",
    [([0], [[1]]), ([1], [[np.nan]]), ([1], [[1]], [-1]), ([1, 1], [[1]]), ([1], [[1]], [[1, 1]])],
)
def test_unsound_features_are_refused(parts):
    with pytest.raises(ValueError, match=r"weights|NaN"):
        ClusterFeatures(*parts)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("d", [1, 3, 19])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_heavy_mean_keeps_its_digits_in_any_order(seed, d, covariance):
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(1, 2, (3, d)) * [[1e18], [-1e15], [1]], np.array([1e-20, 1e-19, 1])
    for order in map(list, permutations(range(3))):
        features = ClusterFeatures.from_points(X[order], weights[order], covariance)
        summed = ClusterFeatures._zeros(1, d, covariance)
        summed._add_rows(X[order], weights[order], np.zeros(3, np.intp))
        for total in features.total(), summed:
            assert_allclose(total.means[0], weights @ X, rtol=1e-14)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e9, 1, 1e-9)])
@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        ([[5, 0, 0], [0, 5, 0], [0, 0, -1]], "negative"),
        ([[1, 0, 0], [0, 1, 0.5], [0, 0.1, 1]], "symmetric"),
        ([[1, 0, 0], [0, 1, 0.1], [0, 0.1, 0]], "semi-definite"),
        ([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]], "semi-definite"),
    ],
)
def test_a_matrix_that_no_rows_could_give_is_refused(units, matrix, reason):
    with pytest.raises(ValueError, match=reason):
        ClusterFeatures([2], np.zeros((1, 3)), [np.outer(units, units) * matrix])


def test_a_negative_variance_cannot_hide_in_the_sum():
    with pytest.raises(ValueError, match="negative"):
        ClusterFeatures([2], [[0, 0]], [[5, -1]])


@pytest.mark.parametrize("seed", range(5))
def test_a_singular_matrix_passes_with_its_rounding(seed):
    X = np.random.default_rng(seed).normal(size=(3, 200)).astype(np.float32)
    X[:, 0] = 0
    features = ClusterFeatures([3], np.zeros((1, 200)), [X.T @ X])
    assert_allclose(features.covariances[0], X.T @ X / 3, atol=1e-5)
