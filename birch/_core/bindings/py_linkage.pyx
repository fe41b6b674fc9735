"""Python's door to dendrograms. As in py_arrays.pyx, sizes are checked here."""

import numpy as np

from birch._core.base.runtime cimport BAD_ARGUMENT, Status, Watch, raise_for
from birch._core.bindings.py_arrays cimport require, view_points
from birch._core.geometry.features cimport MEAN
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.dendrogram cimport cut_dendrogram, merge_along
from birch._core.hierarchy.linkage cimport MOST_MATRIX_ENTRIES, Leeway, agglomerate
from birch._core.hierarchy.merges cimport (
    AVERAGE, CENTROID, COMPLETE, SINGLE, WARD, WEIGHTED, Linkage, Merge,
)

LINKAGES = {
    "ward": WARD, "average": AVERAGE, "weighted": WEIGHTED, "centroid": CENTROID, "single": SINGLE,
    "complete": COMPLETE,
}


def linkage(
    const double[:, ::1] table, Py_ssize_t d, str name, double bound, bint may_stop, bint is_start,
    int n_threads,
):
    """Return SciPy's linkage matrix. See Leeway in linkage.pxd."""
    cdef Points features = view_points(table, MEAN + d)
    cdef double[:, ::1] merges = np.empty((features.count - 1, 4))
    cdef Linkage method = LINKAGES[name]
    cdef Leeway leeway = Leeway(bound, may_stop, is_start)
    cdef Watch watch = Watch(0, False)
    cdef Status status
    with nogil:
        status = agglomerate(
            leeway, features, d, method, <Merge*>&merges[0, 0], n_threads, &watch
        )
    if status == BAD_ARGUMENT:
        raise ValueError(
            f"linkage={name!r} needs all distances between {features.count:,} subclusters, and the "
            f"limit is {<int>MOST_MATRIX_ENTRIES:,}. Raise threshold, set condense_to, or use "
            "'ward' or 'average'. With a distance_threshold, 'single' and 'complete' have no limit."
        )
    raise_for(status)
    return merges.base


def is_dendrogram(merges):
    """Whether each merge is of earlier clusters, as `cut` needs."""
    parts, n = merges[:, :2], len(merges) + 1
    return bool(np.all((parts >= 0) & (parts < n + np.arange(n - 1)[:, None])))


def cut(const double[:, ::1] merges, Py_ssize_t fewest, const unsigned char[::1] allowed=None):
    """Label the features of a dendrogram that `linkage` made."""
    cdef Py_ssize_t n = len(merges) + 1
    cdef Py_ssize_t[::1] labels = np.empty(2 * n - 1, dtype=np.intp)
    require(allowed is None or len(allowed) == n - 1)
    cdef const unsigned char* flags = NULL
    if allowed is not None:
        flags = &allowed[0]
    cut_dendrogram(<const Merge*>&merges[0, 0], n, fewest, flags, &labels[0])
    return labels.base[:n]


def merged_features(const double[:, ::1] merges, table, Py_ssize_t d):
    """Return the spherical features of the table, followed by those that the merges make."""
    cdef Py_ssize_t n = len(merges) + 1
    cdef double[:, ::1] features = np.empty((2 * n - 1, MEAN + d))
    features.base[:n] = table[:, :MEAN + d]
    merge_along(<const Merge*>&merges[0, 0], n, &features[0, 0], d)
    return features.base
