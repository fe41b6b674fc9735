"""Agglomerate features into a dendrogram, and cut it."""

import numpy as np

from birch._core.bindings import py_clusters
from birch._summary.features import ClusterFeatures

LINKAGES = py_clusters.LINKAGES


def linkage_matrix(features: ClusterFeatures, linkage: str, n_threads: int) -> np.ndarray:
    return py_clusters.linkage(features._table, features.n_features, linkage, n_threads)


def cut_at_count(merges: np.ndarray, k: int) -> np.ndarray:
    return py_clusters.cut(merges, k)


def cut_at_height(merges: np.ndarray, height: float) -> np.ndarray:
    return py_clusters.cut(merges, 1, merges[:, 2] < height)


def cut_at_diameter(merges: np.ndarray, features: ClusterFeatures, diameter: float) -> np.ndarray:
    diameters = all_nodes(merges, features).diameters[len(features) :]
    return py_clusters.cut(merges, 1, diameters <= diameter)


def all_nodes(merges: np.ndarray, features: ClusterFeatures) -> ClusterFeatures:
    """Return the spherical feature of each node of a dendrogram, as SciPy numbers them."""
    table = py_clusters.merged_features(merges, features._table, features.n_features)
    return ClusterFeatures._wrap(table, features.n_features, "spherical")
