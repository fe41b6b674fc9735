import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import blobs, tree_of
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import birch

X = blobs(3000, 3, 4)[0]


def test_circles_have_the_radius_within_the_plane():
    model = birch.Birch(n_clusters=4, covariance="diag").fit(X)
    outlines = birch.plot.clusters(model, (2, 0)).collections[0].get_segments()
    for outline, cluster in zip(outlines, model.clusters_, strict=True):
        radii = np.linalg.norm(outline - cluster.means[0, [2, 0]], axis=1)
        assert_allclose(radii, np.sqrt(cluster.covariances[0, [2, 0]].sum()))


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
def test_ellipses_lie_two_deviations_out(kind):
    model = birch.BirchGaussianMixture(1, covariance_type=kind).fit(X)
    spread = np.squeeze(model.covariances_)
    matrix = spread if spread.ndim == 2 else np.eye(3) * spread
    offsets = (
        birch.plot.ellipses(model, (1, 2)).collections[0].get_segments()[0] - model.means_[0, 1:]
    )
    assert_allclose(np.sum(offsets @ np.linalg.inv(matrix[1:, 1:]) * offsets, axis=1), 4)


def test_a_bare_tree_is_drawn_on_the_given_axes():
    tree, (_, axes) = tree_of(X, max_subclusters=200, outlier_weight_ratio=0.5), plt.subplots(2)
    assert birch.plot.subclusters(tree, ax=axes[0]) is axes[0]
    assert birch.plot.nodes(tree, ax=axes[1]) is axes[1]
    assert len(axes[0].collections[0].get_segments()) == tree.n_subclusters
    assert len(axes[0].collections[2].get_offsets()) == len(tree.outliers())
    assert len(axes[1].patches) == 2 * sum(map(len, tree.levels()))


def test_the_dendrogram_shows_weights():
    ticks = birch.plot.dendrogram(birch.Birch(n_clusters=4).fit(X), n_leaves=9).get_xticklabels()
    assert len(ticks) == 9
    assert sum(float(tick.get_text().replace(",", "")) for tick in ticks) == len(X)


def test_feature_names_stay_text():
    names = ["price in $ or \\euro{ $", "b", "_c"]
    model = birch.Birch().fit(pd.DataFrame(X, columns=names))
    ax = birch.plot.subclusters(model, (names[0], "_c"))
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (names[0], "_c")


def test_what_cannot_be_drawn_is_explained():
    model = birch.Birch(n_clusters=None).fit(X)
    with pytest.raises(ValueError, match="two of the 3 features"):
        birch.plot.clusters(model, (0, 3))
    with pytest.raises(ValueError, match="no dendrogram"):
        birch.plot.dendrogram(model)
    with pytest.raises(TypeError, match="cannot show a Birch"):
        birch.plot.ellipses(model)
    with pytest.raises(NotFittedError):
        birch.plot.clusters(birch.Birch())


def test_a_place_is_drawn_in_degrees():
    X = [[59, 10], [61, 10]]
    ax = birch.plot.clusters(birch.Birch(n_clusters=1, metric="geographic").fit(X))
    outline = ax.collections[0].get_segments()[0]
    assert_allclose([outline.min(axis=0), outline.max(axis=0)], [[59, 8], [61, 12]], atol=0.01)


def test_merges_that_were_not_measured_are_drawn_above_the_others(rng):
    model = birch.Birch(n_clusters=None, linkage="single", distance_threshold=0.005, threshold=0)
    assert np.isinf(model.fit(rng.random((5000, 2))).linkage_matrix_[-1, 2])
    assert 0.004 < birch.plot.dendrogram(model).get_ylim()[1] < 0.007
