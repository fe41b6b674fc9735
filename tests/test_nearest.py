"""The float32 shortlist must never change which centre is the nearest."""

import numpy as np
import pytest
from helpers import assert_true_nearest, blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from birch import Birch
from birch._cluster.nearest import nearest
from birch._core.bindings.py_arrays import squared_distances


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 17, 127, 128, 203, 256, 257])
def test_all_sizes(rng, d, dtype):
    for n, k in [(1, 5), (5, 1), (15, 2), (37, 7), (300, 64), (530, 131), (99, 1023)]:
        assert_true_nearest(rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(k, d)))


@pytest.mark.parametrize("d", [2, 16, 150])
@pytest.mark.parametrize("closeness", [1e-3, 1e-5, 1e-7, 1e-10])
def test_rows_at_the_border_between_two_centres(rng, d, closeness):
    centres = rng.normal(size=(70, d))
    first = rng.integers(70, size=2000)
    second = np.argsort(cdist(centres, centres))[first, 1]
    shares = 0.5 + closeness * rng.normal(size=(2000, 1))
    assert_true_nearest(shares * centres[first] + (1 - shares) * centres[second], centres)


@pytest.mark.parametrize("d", [2, 9, 140])
@pytest.mark.parametrize("scale", [1e-100, 1e-30, 1e-19, 1, 1e19, 1e30, 1e100])
def test_any_scale_with_far_groups_and_sentinels(rng, d, scale):
    X = rng.normal(size=(600, d)) + rng.choice([0, 1e9], (600, 1))
    X[::50, 0] = 1e18
    centres = X[:40] + rng.normal(size=(40, d))
    assert_true_nearest(X * scale, centres * scale)
    assert_true_nearest(X.astype(np.float32), centres * scale)
    assert_true_nearest(X * scale, centres)


def test_ties_go_to_the_first_centre(rng):
    X, centres = rng.integers(5, size=(999, 2)) * 1.0, rng.integers(5, size=(200, 2)) * 1.0
    assert_array_equal(nearest(X, centres, 0), cdist(X, centres, "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 9, 3), (70, 33, 129), (33, 16, 300)])
def test_squared_distances(rng, shape):
    X, centres = 1e6 + rng.normal(size=shape[::2]), 1e6 + rng.normal(size=shape[1:])
    assert_allclose(squared_distances(X, centres, 0), cdist(X, centres, "sqeuclidean"), rtol=1e-12)


def test_pruning_by_the_triangle_inequality_changes_no_label(rng):
    X = blobs(6000, 40, 30)[0]
    X[:3000, :10] = 0  # the features that the first guess goes by tell these rows nothing
    model = Birch(n_clusters=60).fit(X)
    shares = rng.random((6000, 1))
    rows = np.vstack([X, shares * X + (1 - shares) * X[::-1]])
    assert model._model()._safe_squares(len(rows)) is not None
    squares = cdist(rows, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.predict(rows), squares.argmin(axis=1))
    assert_allclose(-model.score(rows), squares.min(axis=1).sum())
