"""Read a dendrogram over n features, whose merge i makes cluster n + i."""

from birch._core.geometry.features cimport Shape, add_feature, copy_features, shape_of
from birch._core.geometry.kinds cimport SPHERICAL


cdef enum:
    SKIPPED = -1
    UNLABELLED = -2


cdef Py_ssize_t cut_dendrogram(
    const Merge* merges, Py_ssize_t n, Py_ssize_t fewest, const unsigned char* allowed,
    Py_ssize_t* labels,
) noexcept nogil:
    """Make each allowed merge whose parts were made, down to `fewest` clusters; return how many.

    Without `allowed`, all are.
    `labels` has 2n − 1 places. The first n receive the features' clusters, from 0 up.
    """
    cdef Py_ssize_t i, first, second, n_clusters = 0
    cdef bint is_allowed
    for i in range(n):
        labels[i] = UNLABELLED
    for i in range(n - 1):
        first, second = <Py_ssize_t>merges[i].first, <Py_ssize_t>merges[i].second
        is_allowed = i < n - fewest and (allowed == NULL or allowed[i])
        if is_allowed and labels[first] != SKIPPED and labels[second] != SKIPPED:
            labels[n + i] = UNLABELLED
        else:
            labels[n + i] = SKIPPED
    for i in range(2 * n - 2, -1, -1):
        if labels[i] == UNLABELLED:
            labels[i] = n_clusters
            n_clusters += 1
        if i >= n and labels[i] != SKIPPED:
            labels[<Py_ssize_t>merges[i - n].first] = labels[i]
            labels[<Py_ssize_t>merges[i - n].second] = labels[i]
    return n_clusters


cdef void merge_along(
    const Merge* merges, Py_ssize_t n, double* features, Py_ssize_t d
) noexcept nogil:
    """`features` holds n spherical features, and has room for the n − 1 that merges make."""
    cdef Shape shape = shape_of(d, SPHERICAL)
    cdef double* merged
    cdef Py_ssize_t i
    for i in range(n - 1):
        merged = features + (n + i) * shape.width
        copy_features(merged, features + <Py_ssize_t>merges[i].first * shape.width, 1, &shape)
        add_feature(merged, features + <Py_ssize_t>merges[i].second * shape.width, &shape)
