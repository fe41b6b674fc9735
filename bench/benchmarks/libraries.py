"""Each library behind the same few calls."""

import warnings
from functools import partial

import betula_cluster
import betulars
import numpy as np
import sklearn.cluster
import sklearn.mixture

import birch
from birch import Birch, BirchGaussianMixture, BirchKMeans  # loaded before asv forks

warnings.simplefilter("ignore")
ENTRIES = 2000


def birch_tree(X, **options):
    """Return the subclusters: until someone reads them, the last rows only wait."""
    tree = birch.CFTree(X.shape[1], **options)
    tree.insert(X)
    return tree.subclusters()


def like_threshold(X):
    """Return the radius at which scikit-learn's Birch keeps about as many subclusters as we do."""
    tree = birch.CFTree(X.shape[1], max_subclusters=ENTRIES, absorption="radius")
    tree.insert(X)
    return tree.threshold or 1e-9


def near_copies():
    return Birch(n_clusters=None, metric="cosine", threshold=0.1)


def sklearn_birch(X, k, **options):
    return sklearn.cluster.Birch(n_clusters=k, threshold=like_threshold(X), **options)


def _betula_tree(X):
    return betula_cluster.Betula(2, "spherical", "kmeans", max_leaves=ENTRIES).partial_fit(X)


# name: (prepare(X) -> build(), the SSE within the subclusters of what build returned)
TREES = {
    "birch": (
        lambda X: partial(birch_tree, X, max_subclusters=ENTRIES),
        lambda found: found.sse.sum(),
    ),
    "betulars": (
        lambda X: partial(betulars.Betula, np.asarray(X, np.float64), maxleaves=ENTRIES),
        lambda tree: sum(entry.ssd for entry in tree.leaf_clusters),
    ),
    "betula-cluster": (
        lambda X: partial(_betula_tree, X),
        lambda tree: tree.microcluster_weights_ @ tree.microcluster_radii_**2,
    ),
}


def _estimator(make):
    return lambda X, k: partial(make(X, k).fit_predict, X)


def _betula(method, feature="spherical", n_shards=4):
    options = {"feature": feature, "method": method, "n_shards": n_shards}
    return lambda X, k: partial(betula_cluster.fit_predict, X, k, **options)


# name: prepare(X, k) -> a call that returns labels
CLUSTERERS = {
    "birch Birch": _estimator(lambda X, k: Birch(n_clusters=k)),
    "birch BirchKMeans": _estimator(lambda X, k: BirchKMeans(k, random_state=0)),
    "betula-cluster ward": _betula("ward"),
    "betula-cluster kmeans": _betula("kmeans"),
    "betula-cluster kmeans, 1 shard": _betula("kmeans", n_shards=1),
    "sklearn Birch": _estimator(sklearn_birch),
    "sklearn KMeans": _estimator(lambda X, k: sklearn.cluster.KMeans(k, n_init=1, random_state=0)),
    "sklearn MiniBatchKMeans": _estimator(
        lambda X, k: sklearn.cluster.MiniBatchKMeans(k, n_init=1, random_state=0)
    ),
}


def mixtures(kind):
    options = {"covariance_type": kind, "random_state": 0}
    return {
        "birch": _estimator(lambda X, k: BirchGaussianMixture(k, **options)),
        "betula-cluster": _betula("gmm", "diagonal")
        if kind == "diag"
        else _betula("gmm-full", "full"),
        "sklearn": _estimator(lambda X, k: sklearn.mixture.GaussianMixture(k, **options)),
    }
