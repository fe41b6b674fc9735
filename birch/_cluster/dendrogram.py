"""Agglomerate features into a dendrogram, and cut it."""

import numpy as np

from birch._core.bindings import py_linkage
from birch._summary.features import ClusterFeatures

LINKAGES = py_linkage.LINKAGES


def linkage_matrix(
    features: ClusterFeatures,
    linkage: str,
    n_threads: int,
    *,
    bound: float = 0.0,
    may_stop: bool = False,
    is_start: bool = False,
) -> np.ndarray:
    """Return SciPy's matrix. The options count only among thousands of features.

    Merges up to `bound` are exact, and with `may_stop` those above it may get an infinite height.
    A dendrogram that `is_start` for a refinement may be rough.
    """
    table, d = features._table, features.n_features
    return py_linkage.linkage(table, d, linkage, bound, may_stop, is_start, n_threads)


def cut_at_count(merges: np.ndarray, k: int) -> np.ndarray:
    return py_linkage.cut(merges, k)


def cut_at_height(merges: np.ndarray, height: float) -> np.ndarray:
    return py_linkage.cut(merges, 1, merges[:, 2] < height)


def cut_at_diameter(merges: np.ndarray, features: ClusterFeatures, diameter: float) -> np.ndarray:
    diameters = all_nodes(merges, features).diameters[len(features) :]
    return py_linkage.cut(merges, 1, (diameters <= diameter) & np.isfinite(merges[:, 2]))


def all_nodes(merges: np.ndarray, features: ClusterFeatures) -> ClusterFeatures:
    """Return the spherical feature of each node of a dendrogram, as SciPy numbers them."""
    table = py_linkage.merged_features(merges, features._table, features.n_features)
    return ClusterFeatures._of_spherical(table)
