"""The last steps of k-means under a metric of the sphere, where a centre is a direction.

Plain k-means leaves the centres inside the sphere. One that lies deep inside draws all the points
that belong nowhere, though its direction is not the nearest to them.
"""

import numpy as np

from birch._cluster.nearest import nearest
from birch._core.bindings import py_arrays, py_clusters
from birch._summary.features import ClusterFeatures

_STEPS_AMONG_FEW, _STEPS_AMONG_MANY = 50, 3  # among many a step is dear, and the first do the most
_SETTLED_SHARE = 1e-3  # of the weight; a step that moves less is the last


def by_direction(labels: np.ndarray, features: ClusterFeatures, n_threads: int) -> np.ndarray:
    """Take Lloyd's steps with centres of unit length. No cluster is left empty."""
    k, points = labels.max() + 1, np.ascontiguousarray(features.means)
    has_many = k >= py_clusters.MANY
    for _ in range(_STEPS_AMONG_MANY if has_many else _STEPS_AMONG_FEW):
        centres = py_arrays.rows_at(features.grouped(labels).means, "cosine")
        if has_many:
            found = py_clusters.shortlists(points, centres, n_threads)[:, 0]
            gains = np.einsum("ij,ij->i", points, centres[found] - centres[labels])
            found = np.where(gains > 0, found, labels)
        else:
            found = nearest(points, centres, n_threads)
        while (is_lost := np.bincount(found, minlength=k)[labels] == 0).any():
            found[is_lost] = labels[is_lost]
        moved, labels = features.weights[found != labels].sum(), found
        if moved <= _SETTLED_SHARE * features.weights.sum():
            break
    return labels
