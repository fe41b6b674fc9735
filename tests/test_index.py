"""The index gives what brute force gives, however well or badly it can prune."""

import numpy as np
import pytest
from helpers import blobs, each_failure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from birch._core.bindings.py_index import PointIndex


def with_sentinels(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.random(n) < 0.02, 0] = 1e38
    return X


POINTS = {
    "gaussian": lambda rng, n, d: rng.normal(size=(n, d)),
    "sorted groups": lambda rng, n, d: blobs(n, d, 30, spread=300, ordered=True)[0],
    "a subspace": lambda rng, n, d: rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)),
    "far from zero": lambda rng, n, d: rng.normal(size=(n, d)) + 1e11,
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-100,
    "all scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-30, 30, (n, 1)),
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)) * (np.arange(d) < 6) * 1.0,
    "sentinels": with_sentinels,
}


@pytest.mark.parametrize("d", [1, 2, 7, 33, 200])
@pytest.mark.parametrize("kind", POINTS)
def test_near_and_far_rows_find_their_nearest_point(rng, kind, d):
    points, strangers = np.split(POINTS[kind](rng, 5100, d), [5000])
    near = points[rng.integers(5000, size=300)]
    near[100:] += 0.125 * np.diff(near, axis=0)[99:]
    index = PointIndex(points)
    for X in near, strangers, near[:1]:
        squares = cdist(X, points, "sqeuclidean")
        found, least = index.nearest(X, 2, n_expected=10**9)
        assert_allclose(least, squares.min(axis=1), rtol=1e-12)
        assert_allclose(squares[np.arange(len(X)), found], least, rtol=1e-12)
        assert_array_equal(found, PointIndex(points).nearest(X, 1)[0])
        if kind == "ties":
            assert_array_equal(found, squares.argmin(axis=1))


@pytest.mark.parametrize("d", [2, 100])
def test_float32_rows_find_what_their_float64_copies_do(rng, d):
    points = rng.normal(size=(6000, d))
    X = (points[:900] + rng.normal(0, 0.1, (900, d))).astype(np.float32)
    index = PointIndex(points)
    assert_array_equal(index.nearest(X, 0, 10**9), index.nearest(X.astype(np.float64), 0))


@pytest.mark.parametrize("d", [40, 300])
def test_points_and_rows_beyond_the_grid_of_codes_are_found(rng, d):
    points = rng.standard_t(1.5, size=(5000, d))
    X = points[:400] + rng.standard_t(1.5, size=(400, d)) * rng.choice([0.01, 1, 30], (400, 1))
    found, _ = PointIndex(points).nearest(X, 2, 10**9)
    assert_array_equal(found, cdist(X, points, "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kind", POINTS)
def test_many_narrow_rows_are_sifted_to_their_nearest_point(rng, kind, d):
    points, X = np.split(rng.permutation(POINTS[kind](rng, 12_600, d)), [600])
    squares = cdist(X, points, "sqeuclidean")
    found, least = PointIndex(points).nearest(X, 2)
    assert_allclose(least, squares.min(axis=1), rtol=1e-12)
    assert_allclose(squares[np.arange(len(X)), found], least, rtol=1e-12)
    few = np.concatenate([PointIndex(points).nearest(part, 1)[0] for part in np.split(X, 20)])
    assert_array_equal(found, few)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [0, 1e-9, 1e-3, 1, 1e6])
def test_sifting_where_all_points_are_about_as_far(rng, spread, dtype):
    angles = rng.uniform(0, 2 * np.pi, 700)
    points = np.c_[np.cos(angles), np.sin(angles)]
    X = (spread * rng.normal(size=(5000, 2))).astype(dtype)
    least = PointIndex(points).nearest(X, 2)[1]
    assert_allclose(least, cdist(X, points, "sqeuclidean").min(axis=1), rtol=1e-12)


def test_a_failed_allocation_in_sifting_is_a_memory_error(rng):
    points, X = np.split(rng.normal(size=(3000, 2)), [300])
    outcomes = each_failure(lambda: PointIndex(points), lambda index: index.nearest(X, 2))
    assert {has_raised for _, has_raised in outcomes} == {True}
