"""A small model of each kind with rows that suit it, for the tests that every kind must pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from helpers import blobs, families, texts

from birch import Birch, BirchGaussianMixture, BirchHDBSCAN, BirchKMeans, BirchTanimoto


class Kind(NamedTuple):
    make: Callable[[], Any]
    X: Any


def kind(model_type, X, **parameters):
    return Kind(lambda: model_type(n_threads=1, **parameters), X)


def flat(n, d):
    """Wide rows that lie near a few axes, so that an index projects them."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 6)) @ rng.normal(size=(6, d)) + rng.normal(0, 0.01, (n, d))


PLANE, BITS = blobs(900, 2, 4)[0], families(900, 100, 40, 0.2)[0]
SMALL, SEEDED = {"max_subclusters": 40}, {"n_init": 1, "random_state": 0}
KINDS = {
    "cosine": kind(BirchKMeans, blobs(900, 5, 4)[0], n_clusters=3, metric="cosine", **SEEDED),
    "geographic": kind(Birch, PLANE, metric="geographic", **SMALL),
    "outliers": kind(Birch, PLANE, outlier_weight_ratio=0.5, delay_split=True, **SMALL),
    "fading": kind(Birch, PLANE, half_life=60, **SMALL),
    "fading threshold": kind(Birch, PLANE, n_clusters=None, threshold=0.5, half_life=60),
    "mixture": kind(BirchGaussianMixture, PLANE, n_components=2, **SMALL, **SEEDED),
    "density": kind(BirchHDBSCAN, PLANE, min_cluster_size=20, **SMALL),
    "bits": kind(BirchTanimoto, BITS, min_similarity=0.5),
    "merged bits": kind(BirchTanimoto, BITS, min_similarity=0.7, n_clusters=5, **SMALL),
    "thin": kind(Birch, texts(300, 3)[0], max_subclusters=20),
    "narrow index": kind(Birch, blobs(4500, 3, 4)[0], n_clusters=None, threshold=0.05),
    "coded index": kind(Birch, blobs(2400, 64, 4)[0], n_clusters=None, threshold=4.5),
    "projected index": kind(Birch, flat(7500, 40), n_clusters=None, threshold=0.5),
    "many clusters": kind(BirchKMeans, blobs(1500, 8, 256, spread=1)[0], n_clusters=256, **SEEDED),
}
