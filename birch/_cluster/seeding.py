"""BETULA's three ways to draw k-means++ seeds from a tree."""

import numpy as np

from birch._core.bindings import py_arrays, py_clusters
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

SEEDINGS = ("k-means++", "trunk", "tree")
_BLOCK_SEEDS = 64  # drawn together among many clusters, whose swaps then even the blocks out


def draw_seeds(
    method: str, tree: CFTree, leaves: ClusterFeatures, k: int, rng: np.random.RandomState
) -> np.ndarray:
    if method == "tree":
        return _by_descent(tree, k, rng)
    return plus_plus(_trunk(tree, k) if method == "trunk" else leaves, k, rng)


def plus_plus(features: ClusterFeatures, k: int, rng: np.random.RandomState) -> np.ndarray:
    """Draw k seeds. Many are drawn from blocks of features, which a tree's order keeps together."""
    if k < py_clusters.MANY:
        return _plus_plus(features, k, rng)
    n_drawn = np.linspace(0, k, k // _BLOCK_SEEDS + 1).astype(np.intp)
    blocks = np.split(features._table, n_drawn[1:-1] * len(features) // k)
    counts = np.diff(n_drawn).tolist()
    return np.concatenate(
        [_plus_plus(features._like(block), n, rng) for block, n in zip(blocks, counts, strict=True)]
    )


def _plus_plus(features: ClusterFeatures, k: int, rng: np.random.RandomState) -> np.ndarray:
    n_trials = 2 + int(np.log(k))  # Arthur and Vassilvitskii's greedy variant
    uniforms = rng.random_sample((k, n_trials))
    return features.means[py_clusters.plus_plus(features._table, features.n_features, uniforms)]


def _trunk(tree: CFTree, k: int) -> ClusterFeatures:
    """Return the entries of the highest level that has at least k."""
    levels = ([node.features for node in level] for level in tree.levels())
    return ClusterFeatures.concatenate(next(parts for parts in levels if sum(map(len, parts)) >= k))


def _by_descent(tree: CFTree, k: int, rng: np.random.RandomState) -> np.ndarray:
    """Draw each seed by a descent that picks entries in proportion to S + n·min|μ − c|²."""
    root, seeds = tree.root, np.empty((k, tree.n_features))
    for n_drawn in range(k):
        node = root
        while True:
            entries = node.features
            chances = entries.weights
            if n_drawn:
                gaps = py_arrays.squared_distances(seeds[:n_drawn], entries.means, 1).min(axis=0)
                chances = entries.sse + entries.weights * gaps
            cumulative = np.cumsum(chances)
            slot = np.searchsorted(cumulative[:-1], rng.random_sample() * cumulative[-1], "right")
            if node.is_leaf:
                break
            node = node.children[slot]
        seeds[n_drawn] = entries.means[slot]
    return seeds
