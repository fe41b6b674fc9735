import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import blobs, tree_of
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
    assert_allclose([outline.min(axis=0), outline.max(axis=0)], [[8, 59], [12, 61]], atol=0.01)
    assert ax.get_xlabel() == "longitude"


def test_merges_that_were_not_measured_are_drawn_above_the_others(rng):
    model = birch.Birch(n_clusters=None, linkage="single", distance_threshold=0.005, threshold=0)
    assert np.isinf(model.fit(rng.random((5000, 2))).linkage_matrix_[-1, 2])
    assert 0.004 < birch.plot.dendrogram(model).get_ylim()[1] < 0.007


def test_clusters_have_their_numbers_and_the_dendrograms_colours():
    model = birch.Birch(n_clusters=4).fit(X)
    texts = birch.plot.clusters(model).texts
    assert [text.get_text() for text in texts] == list("0123")
    assert_allclose([text.get_position() for text in texts], model.cluster_centers_[:, :2])
    drawn = [lines.get_color()[0, :3] for lines in birch.plot.dendrogram(model).collections]
    expected = birch.plot.colours([-1, 0, 1, 2, 3])
    assert_allclose(np.sort(drawn, axis=0), np.sort(expected, axis=0), atol=0.01)


@pytest.mark.parametrize("kind", ["subclusters", "clusters", "ellipses"])
def test_wide_rows_are_shown_along_the_components_that_part_them(rng, kind):
    rows = rng.normal(size=(8000, 30))
    rows[::2, 20:] += 5
    model = birch.BirchGaussianMixture(2) if kind == "ellipses" else birch.Birch(n_clusters=2)
    ax = getattr(birch.plot, kind)(model.fit(rows), X=rows)
    first, second = (text.get_position()[0] for text in ax.texts)
    assert abs(first - second) > 12 and ax.get_xlabel() == "principal component 1"
    assert 4500 < len(ax.collections[-1].get_offsets()) <= 5000


def test_a_pipeline_gives_its_names_and_transforms_the_rows():
    frame = pd.DataFrame(1000 * X, columns=list("abc"))
    pipeline = make_pipeline(StandardScaler(), birch.Birch(n_clusters=4)).fit(frame)
    ax = birch.plot.subclusters(pipeline, ("c", "a"), X=frame)
    assert ax.get_xlabel() == "c"
    assert_allclose(ax.collections[-1].get_offsets(), pipeline[0].transform(frame)[:, [2, 0]])
    assert birch.plot.dendrogram(pipeline).collections and birch.plot.nodes(pipeline).patches
