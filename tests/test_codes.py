"""Wide rows are searched as bytes. That may change no label, and cost the summary nothing."""

import numpy as np
import pytest
from helpers import assert_true_nearest, blobs, fingerprint, tree_of
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from birch import Birch
from birch._cluster.nearest import nearest

BEYOND_FLOAT32 = 1e11  # rows with this offset cannot be coded


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [32, 33, 47, 64, 131, 260, 700])
@pytest.mark.parametrize("k", [24, 33, 64, 255])
def test_labels_at_any_distance_from_the_borders(rng, k, d, dtype):
    centres = rng.normal(size=(k, d))
    first, second = centres[rng.integers(k, size=(2, 777))]
    shares = 0.5 + 10 ** rng.uniform(-7, 0, (777, 1)) * rng.choice([-0.5, 0.5], (777, 1))
    assert_true_nearest((shares * first + (1 - shares) * second).astype(dtype), centres)


@pytest.mark.parametrize("d", [32, 100])
def test_labels_when_every_feature_is_rounded_the_same_way(rng, d):
    centres = np.sort(rng.random(24) ** 3)[:, None] * np.ones(d)
    assert_true_nearest(rng.random((20_000, 1)) * np.ones(d), centres)


@pytest.mark.parametrize("scale", [1e-100, 1e-31, 1e-29, 1, 1e28, 1e31, 1e100])
@pytest.mark.parametrize("offset", [0, 1e6, BEYOND_FLOAT32])
def test_labels_at_any_scale_with_rows_beyond_the_sample(rng, scale, offset):
    X = blobs(1000, 40, 30)[0]
    centres = X[:30].copy()
    X[1::50, 7], X[2::50, 39], X[3::100] = 300, -1e9, 1e4
    assert_true_nearest((X + offset) * scale, (centres + offset) * scale)


def test_ties_go_to_the_first_centre(rng):
    X, centres = rng.integers(2, size=(999, 32)) * 1.0, rng.integers(2, size=(200, 32)) * 1.0
    assert_array_equal(nearest(X, centres, 0), cdist(X, centres, "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize("d", [32, 50, 130])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_tree_depends_on_the_rows_alone(rng, d, is_weighted):
    X = blobs(20_000, d, 12, spread=2)[0].astype(np.float32)
    X[::997] *= 30
    weights = rng.uniform(0.1, 3, len(X)) if is_weighted else np.ones(len(X))
    whole = tree_of(X, weights, max_subclusters=500, n_threads=1)
    parts = tree_of(X[:777], weights[:777], max_subclusters=500, n_threads=2)
    parts.insert(X[777:].astype(np.float64), weights[777:])
    whole.validate()
    assert fingerprint(parts) == fingerprint(whole)


@pytest.mark.parametrize("core_width", [1, 1e-2, 1e-4])
def test_the_summary_is_as_tight_as_without_codes_even_in_a_dense_core(core_width):
    ratios = []  # one says little, since the last rebuild may have come at another time
    for seed in range(6):
        X, y = blobs(30_000, 48, 6, seed, spread=2)
        X[y < 3] *= core_width
        coded, plain = (tree_of(rows).subclusters() for rows in (X, X + BEYOND_FLOAT32))
        ratios.append(coded.sse.sum() / plain.sse.sum())
        assert coded.weights.max() < len(X) / 15
    assert np.mean(ratios) < 1.025


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize("row", [16_384, 20_001])
def test_a_bad_value_among_coded_rows_is_named(bad, row):
    X = blobs(40_000, 32, 5, spread=2)[0]
    X[row, 31] = bad
    with pytest.raises(ValueError, match=f"row {row}, column 31"):
        Birch().fit(X)
