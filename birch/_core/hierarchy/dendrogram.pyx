"""Read a dendrogram over n features, whose merge i makes cluster n + i."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, release
from birch._core.geometry.features cimport Shape, add_feature, copy_features, shape_of
from birch._core.geometry.kinds cimport SPHERICAL
from birch._core.hierarchy.regions cimport Ranked, sort_ranked


cdef enum:
    SKIPPED = -1
    UNLABELLED = -2


cdef Status put_in_order(Merge* merges, Py_ssize_t n, bint by_height) noexcept nogil:
    """Fill in the sizes. If by height, raise each merge to its parts' heights and sort them."""
    cdef Merge* given = <Merge*>allocate(n, sizeof(Merge) + sizeof(Ranked) + 2 * sizeof(int32_t))
    if given == NULL:
        return NO_MEMORY
    cdef Ranked* ranked = <Ranked*>(given + n)
    cdef int32_t* new_ids = <int32_t*>(ranked + n)
    cdef Py_ssize_t i, side, part, first, second
    cdef Merge* merge
    memcpy(given, merges, (n - 1) * sizeof(Merge))
    for i in range(n - 1):
        merge = given + i
        merge.size = 0
        for side in range(2):
            part = <Py_ssize_t>(merge.second if side else merge.first) - n
            merge.size += given[part].size if part >= 0 else 1
            if by_height and part >= 0:
                merge.height = max(merge.height, given[part].height)
        ranked[i] = Ranked(merge.height, i)
    if by_height:
        sort_ranked(ranked, n - 1)
    for i in range(n):
        new_ids[i] = i
    for i in range(n - 1):
        merge = given + ranked[i].number
        first, second = new_ids[<Py_ssize_t>merge.first], new_ids[<Py_ssize_t>merge.second]
        merges[i] = Merge(min(first, second), max(first, second), merge.height, merge.size)
        new_ids[n + ranked[i].number] = n + i
    release(given)
    return OK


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
