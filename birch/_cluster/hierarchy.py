"""Phase 3: cluster the entries of a tree, by a linkage or by another clusterer."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from birch._cluster.nearest import nearest
from birch._core.bindings import py_clusters
from birch._summary.features import ClusterFeatures

LINKAGES = ("ward", "average", "weighted", "centroid", "single", "complete")  # the core's order
MOST_MATRIX_ENTRIES = 16_384  # 2 GiB of distances


def cap_at_subclusters(k: int, n_subclusters: int) -> int:
    if n_subclusters < k:
        warnings.warn(
            f"Number of subclusters found ({n_subclusters}) by BIRCH is less than ({k}), so each "
            "is a cluster. Unless the data has too few distinct rows, decrease the threshold or "
            "raise the budget.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return min(k, n_subclusters)


def heavy_entries(features: ClusterFeatures, ratio: float | None, fewest: int) -> ClusterFeatures:
    """Leave out the entries lighter than a share of the mean weight, unless too few would stay."""
    if ratio is None:
        return features
    heavy = features[features.weights >= ratio * features.weights.mean()]
    return heavy if len(heavy) >= fewest else features


def linkage_matrix(features: ClusterFeatures, linkage: str, n_threads: int) -> np.ndarray:
    method = LINKAGES.index(linkage)
    if py_clusters.linkage_needs_matrix(method) and len(features) > MOST_MATRIX_ENTRIES:
        raise ValueError(
            f"linkage={linkage!r} needs all distances between {len(features):,} subclusters, and "
            f"the limit is {MOST_MATRIX_ENTRIES:,}. Set condense_to, or use 'ward' or 'average'."
        )
    return py_clusters.linkage(features._table, features.n_features, method, n_threads)


def cut_at_count(merges: np.ndarray, k: int) -> np.ndarray:
    return py_clusters.cut(merges, np.arange(len(merges)) < len(merges) + 1 - k)


def cut_at_height(merges: np.ndarray, height: float) -> np.ndarray:
    return py_clusters.cut(merges, merges[:, 2] < height)


def cut_at_diameter(merges: np.ndarray, features: ClusterFeatures, diameter: float) -> np.ndarray:
    diameters = py_clusters.diameters_of_merges(merges, features._table, features.n_features)
    return py_clusters.cut(merges, diameters <= diameter)


def count_at_largest_jump(merges: np.ndarray) -> int:
    """Return the number of clusters at the largest ratio of successive heights.

    The lower half of the merges is ignored: between neighbouring entries, ratios are noise.
    """
    heights = np.maximum.accumulate(merges[:, 2])[::-1][: max(len(merges) // 2 + 1, 3)]
    heights = heights[heights > 0]
    if len(heights) < 2:
        return len(heights) + 1
    return int(np.argmax(heights[:-1] / heights[1:])) + 2


def labels_from_clusterer(clusterer: Any, features: ClusterFeatures) -> tuple[Any, np.ndarray]:
    """Return a fitted copy of the clusterer, and its labels: from 0 up, or -1 for noise."""
    clusterer = clone(clusterer)
    takes_weights = has_fit_parameter(clusterer, "sample_weight")
    weights = {"sample_weight": features.weights.copy()} if takes_weights else {}
    return clusterer, close_gaps(
        np.asarray(clusterer.fit_predict(features.means.copy(), **weights))
    )


def close_gaps(labels: np.ndarray) -> np.ndarray:
    closed = np.full(len(labels), -1, dtype=np.intp)
    closed[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return closed


def extend_labels(
    labels: np.ndarray, labelled: np.ndarray, points: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give each point the label of the nearest labelled point, and keep every cluster alive."""
    extended = labels[nearest(points, labelled, n_threads)]
    lost = np.flatnonzero(~np.isin(labels, extended))
    extended[nearest(labelled[lost], points, n_threads)] = labels[lost]
    return close_gaps(extended)


def refine(features: ClusterFeatures, start: ClusterFeatures, n_threads: int) -> np.ndarray:
    """Label the features by Lloyd's steps and swaps, starting from the given clusters."""
    return py_clusters.improve(features._table, start._spherical_table(), n_threads)[0]
