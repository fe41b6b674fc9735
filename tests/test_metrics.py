"""The cosine and geographic metrics, against their definitions."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import blobs, estimator, fingerprint, reloaded, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics.pairwise import haversine_distances

import birch

EARTH_RADIUS = 6371.0088
# Groups at a pole, on the date line and on the meridian, which raw degrees would tear apart.
PLACES = np.array([[90, 0], [10, 180], [51.5, 0], [-34, 151], [-33, 151]])
THRESHOLDS = {"cosine": 0.02, "geographic": 15}


def directions(n=6000, seed=0):
    X, y = blobs(n, 12, 5, seed, spread=6)
    return X * np.random.default_rng(seed).lognormal(0, 5, (n, 1)), y


def places(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(len(PLACES), size=n)
    X = PLACES[y] + rng.normal(0, 0.08, (n, 2))
    X[y == 0] = np.column_stack([90 - np.abs(X[:, 0] - 90), rng.uniform(-180, 180, n)])[y == 0]
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    return X, y


def lengths(A, B, metric):
    if metric == "cosine":
        return cdist(A, B, "cosine")
    return EARTH_RADIUS * haversine_distances(np.radians(A), np.radians(B))


MAKE = {"cosine": directions, "geographic": places}
each_metric = pytest.mark.parametrize("metric", MAKE)
each_estimator = pytest.mark.parametrize("name", ["Birch", "BirchKMeans"])


@each_metric
@each_estimator
@pytest.mark.parametrize("seed", range(2))
def test_groups_are_found_from_every_source(name, metric, seed):
    X, y = MAKE[metric](seed=seed)
    options = {"metric": metric, "refine_passes": 2}
    rows = da.from_array(X, chunks=(2500, -1))
    labellings = [
        estimator(name, 5, metric=metric).fit_predict(X),
        estimator(name, 5, metric=metric).partial_fit(X[:99]).partial_fit(X[99:]).predict(X),
        estimator(name, 5).fit_tree(tree_of(X, metric=metric)).predict(X),
        reloaded(estimator(name, 5, **options).fit_batches(np.split(X, 3))).predict(X),
        birch.dask.predict(birch.dask.fit(estimator(name, 5, **options), rows), rows).compute(),
    ]
    assert [ari(y, labels) for labels in labellings] == [1] * 5


@each_metric
@pytest.mark.parametrize("k", [40, None])
def test_queries_equal_brute_force(metric, k):
    X = MAKE[metric](3000)[0]
    model = birch.Birch(n_clusters=k, metric=metric, threshold=THRESHOLDS[metric] / 2).fit(X)
    to_centres = lengths(X, model.cluster_centers_, metric)
    to_subclusters = lengths(X, model.subcluster_centers_, metric)
    assert_array_equal(model.labels_, to_centres.argmin(axis=1))
    assert_array_equal(model.predict_subcluster(X), to_subclusters.argmin(axis=1))
    assert_allclose(model.transform(X), to_subclusters, atol=1e-7)
    cost = np.sum(to_centres.min(axis=1) ** (1 if metric == "cosine" else 2))
    assert_allclose([model.inertia_, -model.score(X)], cost)
    assert_array_equal(model.clusters_.means, model.cluster_centers_)
    assert metric != "cosine" or np.allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


@each_metric
def test_features_speak_in_the_metrics_lengths(metric):
    X, y = MAKE[metric](2000)
    X, power = X[y == 1], 1 if metric == "cosine" else 2
    entries = tree_of(X, metric=metric, threshold=THRESHOLDS[metric]).subclusters()
    total = entries.total()
    costs, pairs = lengths(X, total.means, metric) ** power, lengths(X, X, metric) ** power
    assert (total.metric, total.n_features) == (metric, X.shape[1])
    assert_allclose([total.sse[0], total.radii[0] ** power], [costs.sum(), costs.mean()], rtol=1e-5)
    assert_allclose(total.diameters**power, pairs.sum() / len(X) / (len(X) - 1), rtol=1e-5)
    assert_allclose(entries.distances(total), lengths(entries.means, total.means, metric))


@pytest.mark.parametrize(
    ("metric", "rows", "length"),
    [
        ("cosine", [[2, 0], [3, 4]], 0.4),
        ("cosine", [[1e-200, 0], [-3e100, 4e100]], 1.6),
        ("geographic", [[0, 179.5], [0, -179.5]], EARTH_RADIUS * np.pi / 180),
        ("geographic", [[45, 0], [45, 540]], EARTH_RADIUS * np.pi / 2),
    ],
)
def test_the_threshold_is_a_length(metric, rows, length):
    for factor, n_entries in (1.0001, 1), (0.9999, 2):
        tree = tree_of(np.array(rows), metric=metric, threshold=factor * length)
        assert (tree.n_subclusters, tree.threshold) == (n_entries, factor * length)


@pytest.mark.parametrize("degrees", [44, 46])
def test_the_bound_is_on_the_distance_to_the_centre_on_the_sphere(degrees):
    angles = np.radians([20, -20, degrees])
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    tree = tree_of(rows, metric="cosine", threshold=1 - np.cos(np.radians(45)))
    assert tree.n_subclusters == (1 if degrees < 45 else 2)


def test_one_place_under_many_names_is_one_row():
    X = np.array([[90, 0], [90, 77], [5, 180], [5, -180], [5, 540]])
    assert tree_of(X, metric="geographic", threshold=0).subclusters().weights.tolist() == [2, 3]


@each_metric
def test_dtype_and_cut_do_not_matter(metric):
    X = MAKE[metric]()[0].astype(np.float32)
    tree = tree_of(X[:7], metric=metric)
    tree.insert(X[7:].astype(np.float64))
    assert fingerprint(tree) == fingerprint(tree_of(X, metric=metric))


@each_metric
def test_named_lengths_are_in_the_metrics_unit(metric):
    X, bound = MAKE[metric](1500)[0], THRESHOLDS[metric] / 2
    options = {"n_clusters": None, "metric": metric}
    assert birch.Birch(max_diameter=bound, **options).fit(X).clusters_.diameters.max() <= bound
    model = birch.Birch(linkage="complete", distance_threshold=bound, **options).fit(X)
    between = lengths(X, X, metric)
    assert 0.8 * bound < between[model.labels_[:, None] == model.labels_].max() < 1.15 * bound
    assert np.sum(model.linkage_matrix_[:, 2] >= bound) == model.n_clusters_ - 1
    clusterer = DBSCAN(eps=3 * bound)
    expected = DBSCAN(eps=3 * bound, metric="precomputed").fit_predict(between)
    assert ari(expected, birch.Birch(n_clusters=clusterer, metric=metric).fit_predict(X)) > 0.98


@pytest.mark.parametrize(
    ("metric", "bad_row", "message"),
    [
        ("cosine", [0, 0], "Row 199999 of X is all zeros"),
        ("geographic", [151.2, -33.9], r"latitude 151.2 at row 199999.*'north'.*swapped"),
    ],
)
def test_a_row_that_is_none_of_the_metric_is_named_and_changes_nothing(metric, bad_row, message):
    frame = pd.DataFrame(places(200_000)[0], columns=["north", "east"])
    model = birch.Birch(metric=metric, compute_labels=False).fit(frame[:99])
    frame.iloc[-1] = bad_row
    for call in model.fit, model.partial_fit, model.predict, model.tree_.insert:
        with pytest.raises(ValueError, match=message):
            call(frame)
    assert model.tree_.n_samples == 99


def test_what_does_not_go_together_is_refused():
    tree = tree_of(places(99)[0], metric="geographic")
    calls = {
        "latitude and longitude": lambda: birch.CFTree(3, metric="geographic"),
        "metric must be": lambda: birch.Birch(metric="manhattan").fit([[1.0]]),
        "only if metric": lambda: tree.merge(birch.CFTree(3, metric="cosine")),
        "metric is euclidean": lambda: birch.BirchGaussianMixture().fit_tree(tree),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


@each_estimator
@pytest.mark.parametrize("seed", range(3))
def test_rows_that_belong_nowhere_are_counted_where_they_are_labelled(name, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 40))
    X[:600] += 30 * np.eye(40)[rng.integers(3, size=600)]
    model = estimator(name, 4, metric="cosine").fit(X)
    assert_allclose(model.clusters_.weights, np.bincount(model.labels_), atol=3)


def test_given_centres_are_rows_of_the_metric():
    X, y = places()
    model = birch.BirchKMeans(5, init=PLACES, metric="geographic").fit(X)
    assert_array_equal(model.labels_, y)
    X, y = directions()
    model = birch.BirchKMeans(5, init=X[np.unique(y, return_index=True)[1]], metric="cosine")
    assert_array_equal(model.fit_predict(X), y)


@pytest.mark.parametrize("absorption", ["auto", "radius", "diameter", "intercluster", "variance"])
@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 0.01), ("geographic", 500)])
def test_heavy_entries_on_the_sphere_can_be_condensed_to_one(rng, metric, threshold, absorption):
    tree = birch.CFTree(2, metric=metric, threshold=threshold, absorption=absorption)
    tree.insert(rng.normal(20, 6, (3000, 2)))
    assert tree.condense(1).subclusters().weights == 3000
