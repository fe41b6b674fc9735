"""A clustering is held while the rows look as they did, and no longer."""

import copy
import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score as ari

import birch

seeds = pytest.mark.parametrize("seed", range(2))
MODELS = {
    "ward": birch.Birch(n_clusters=4),
    "k-means": birch.BirchKMeans(4, random_state=0),
    "mixture": birch.BirchGaussianMixture(4, random_state=0),
    "average": birch.Birch(n_clusters=4, linkage="average"),
    "count": birch.Birch(n_clusters="auto", max_subclusters=1000),
    "density": birch.BirchHDBSCAN(max_subclusters=1000),
}
every_model = pytest.mark.parametrize("kind", MODELS)
pytestmark = pytest.mark.filterwarnings("ignore:The data shows no clear number")


def made(kind, **options):
    return clone(MODELS[kind]).set_params(compute_labels=False, **options)


def shapeless(shape, n, seed):
    """Rows with many clusterings that are about equally good."""
    rng = np.random.default_rng(seed)
    if shape == "clumps":  # of all sizes and widths, as towns are
        y = rng.choice(60, n, p=rng.dirichlet(np.ones(60)))
        places, widths = rng.random((60, 2)), rng.uniform(0.01, 0.06, (60, 1))
        return places[y] + widths[y] * rng.normal(size=(n, 2))
    return rng.random((n, 2)) if shape == "even" else rng.normal(size=(n, 3))


def around(places, n, rng):
    y = rng.integers(len(places), size=n)
    return np.array(places, dtype=float)[y] + rng.normal(size=(n, 2)), y


def fingerprints(n, seed):
    rng = np.random.default_rng(seed)
    return (rng.random((600, 128)) < 0.2)[rng.integers(600, size=n)] ^ (rng.random((n, 128)) < 0.02)


def moves(model, X):
    """Return the share that each batch relabels: after 10,000 rows, and across the next anchor."""
    shares, n_seen = [], 0
    for start in 10_000, 16_000:
        labels = model.partial_fit(X[n_seen:start]).predict(X[:10_000])
        for n_seen in range(start + 100, start + 900, 100):
            before, labels = labels, model.partial_fit(X[n_seen - 100 : n_seen]).predict(X[:10_000])
            shares.append(np.mean(labels != before))
    return shares


@seeds
@every_model
@pytest.mark.parametrize("half_life", [None, 5000])
@pytest.mark.parametrize("shape", ["even", "round", "clumps"])
def test_a_small_batch_moves_few_labels_where_no_clustering_is_best(kind, shape, half_life, seed):
    assert max(moves(made(kind, half_life=half_life), shapeless(shape, 17_000, seed))) < 0.01


@seeds
def test_joined_fingerprints_move_little_and_a_new_series_is_noticed(seed):
    model, rng = birch.BirchTanimoto(0.6, n_clusters=5), np.random.default_rng(seed + 9)
    X = fingerprints(17_000, seed)
    assert max(moves(model, X)) < 0.01
    series = (rng.random(128) < 0.7) ^ (rng.random((1000, 128)) < 0.02)
    before, labels = model.predict(X), model.partial_fit(series).predict(X)
    assert ari(before, labels) < 0.9
    assert_array_equal(labels, clone(model).fit(np.r_[X[:16_800], series]).predict(X))


@seeds
def test_rings_with_one_centre_keep_their_numbers(seed):
    X = make_circles(17_000, noise=0.02, factor=0.5, random_state=seed)[0]
    model = birch.Birch(n_clusters=2, linkage="single")
    labels = model.partial_fit(X[:1000]).labels_
    for batch in np.split(X[1000:], 16):
        assert_array_equal(model.partial_fit(batch).predict(X[:1000]), labels)


@seeds
@pytest.mark.parametrize("kind", ["ward", "k-means"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_held_centres_cost_little_more_than_fresh_ones(kind, metric, seed):
    X = shapeless("round", 70_000, seed)
    held, fresh = made(kind, metric=metric).partial_fit(X), made(kind, metric=metric).fit(X)
    assert held.score(X) / fresh.score(X) < 1.03
    assert held.inertia_ == pytest.approx(-held.score(X), rel=0.05)


@seeds
def test_one_far_row_takes_no_centre(seed):
    X = shapeless("round", 10_000, seed)
    model = made("k-means").partial_fit(X)
    before = model.predict(X)
    assert np.mean(model.partial_fit([[85, 0, 0]]).predict(X) != before) < 0.01
    assert made("k-means").fit_tree(model.tree_).clusters_.weights.min() == 1


@seeds
@every_model
@pytest.mark.parametrize("change", ["jump", "drift", "split"])
def test_a_held_clustering_follows_a_change_before_the_next_anchor(kind, change, seed):
    rng, model = np.random.default_rng(seed), made(kind, half_life=720)
    places = np.array([[0.0, 0], [30, 0], [0, 30], [30, 30]])
    model.partial_fit(around(places, 33_000, rng)[0])
    goals = {
        "jump": [[60, 15], *places[1:]],
        "drift": places + np.array([25, 0]),
        "split": [[-15, 0], [15, 0], [0, 30], [0, 30]],
    }[change]
    for part in np.linspace(0.1, 1, 10) if change == "drift" else [1]:
        model.partial_fit(around(places + part * (goals - places), 400, rng)[0])
    X, y = around(goals, 28_000, rng)
    labels = model.partial_fit(X).predict(X)
    if change == "split":  # the last two groups are one, which a count of 4 must cut
        labels, y = labels[y < 2], y[y < 2]
    assert ari(y, labels) > 0.99


@seeds
@pytest.mark.parametrize("kind", ["count", "density"])
def test_a_birth_is_noticed_as_soon_as_a_fresh_clustering_shows_it(kind, seed):
    rng, model = np.random.default_rng(seed), made(kind)
    model.partial_fit(around([[0, 0], [30, 0]], 20_000, rng)[0])
    assert model.n_clusters_ == 2
    for _ in range(20):
        model.partial_fit(around([[0, 0], [30, 0], [0, 60]], 200, rng)[0])
        assert model.n_clusters_ == made(kind).fit_tree(model.tree_).n_clusters_
    assert model.n_clusters_ == 3


@seeds
def test_a_stray_gives_up_its_cluster_once_it_has_faded(seed):
    rng, model = np.random.default_rng(seed), made("average", n_clusters=2, half_life=720)
    X, y = around([[0, 0], [20, 0]], 64_000, rng)
    X[8000] = 500
    assert ari(y, model.partial_fit(X[:9000]).predict(X)) < 0.01
    assert ari(y, model.partial_fit(X[9000:]).predict(X)) > 0.99


@seeds
def test_sizes_in_rows_find_more_clusters_as_the_rows_grow(seed):
    rng, model = np.random.default_rng(seed), birch.BirchHDBSCAN(300, min_samples=10)
    X = around([[0, 0], [30, 0]], 21_000, rng)[0]
    X[::60] = around([[0, 30]], 350, rng)[0]
    assert model.partial_fit(X[:12_000]).n_clusters_ == 2
    assert model.partial_fit(X[12_000:]).n_clusters_ == 3


@seeds
def test_a_wrong_map_gives_way_to_one_that_keeps_coming_back(seed):
    X, y = around([[0, 0], [12, 0], [60, 0]], 66_000, np.random.default_rng(seed))
    model = made("density").fit(X[:9000])
    wrong = made("density", cluster_selection_epsilon=20).fit(X[:9000])._fitted.anchor
    fit = model._fitted
    model._fitted = replace(fit, anchor=wrong._replace(method=fit.anchor.method))
    birch.save(model.partial_fit(X[9000:40_000]), file := io.BytesIO())
    assert model.n_clusters_ == 2
    for each in model, birch.load(io.BytesIO(file.getvalue())):
        assert ari(y, each.partial_fit(X[40_000:]).predict(X)) > 0.99


@pytest.mark.parametrize("kind", ["average", "density"])
def test_a_held_map_shows_all_the_rows_and_the_hierarchy_that_it_came_from(kind):
    X = shapeless("clumps", 15_000, 0)
    model = made(kind).set_params(compute_labels=True).fit(X[:9000])
    first, labels = copy.deepcopy(model), model.partial_fit(X[9000:]).labels_
    assert_array_equal(labels, first.predict(X[9000:]))
    assert_array_equal(model.linkage_matrix_, first.linkage_matrix_)
    assert model.linkage_features_.weights.sum() == 9000
    assert model.subclusters_.weights.sum() == 15_000
    grouped = model.subclusters_.grouped(model.subcluster_labels_)
    assert_allclose(model.clusters_.means, grouped.means)
    draw = birch.plot.dendrogram if kind == "average" else birch.plot.condensed_tree
    assert draw(model).collections
    model.partial_fit()
    assert model.linkage_features_.weights.sum() == 15_000


@pytest.mark.parametrize(
    "model",
    [
        made("average"),
        made("average", linkage="single", half_life=3000),
        made("average", metric="cosine"),
        made("count"),
        made("density"),
        made("density", min_cluster_size=200, metric="geographic", half_life=3000),
        birch.BirchTanimoto(0.6, n_clusters=5, compute_labels=False),
    ],
    ids=repr,
)
def test_reading_saving_and_the_cut_never_change_a_held_map(model):
    is_binary = isinstance(model, birch.BirchTanimoto)
    X = fingerprints(20_000, 0) if is_binary else blobs(20_000, 2, 30, spread=6)[0]
    watched, quiet = clone(model).set_params(compute_labels=True), clone(model)
    for batch in np.split(X, range(500, 20_000, 1700)):
        birch.save(watched.partial_fit(batch), file := io.BytesIO(), resumable=True)
        labels, watched = watched.predict(X), birch.load(io.BytesIO(file.getvalue()))
        assert_array_equal(watched.predict(X), labels)
    assert_array_equal(pickle.loads(pickle.dumps(watched)).predict(X), labels)
    for each in copy.deepcopy(quiet.partial_fit(X[:9000])), quiet:
        assert ari(each.partial_fit(X[9000:]).predict(X), labels) == 1
        assert ari(each.subcluster_labels_, watched.subcluster_labels_) == 1
