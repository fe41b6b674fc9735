"""Free centres that stick because features change clusters only as a whole.

Rows would cross a border a few at a time, and so let the centres slide on. Here each feature stands
in for its rows by two points on each axis, which together have its mean and its S.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy

from birch._core.base.runtime cimport NO_MEMORY, allocate, release
from birch._core.cluster.lloyd cimport deal_features, load_feature, partition_cost, run_lloyd
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT
from birch._core.geometry.tables cimport Points


cdef enum:
    MOST_FEATURES = 4  # with more, the points are many and few of them cross a border
    MOST_STEPS = 16  # on photographs these gain nearly 1% of the SSE, and further ones little

cdef double COARSE_SHARE = 0.05  # of the cost; features that hide less are as good as rows
cdef double TOLERANCE_SHARE = 0.02  # of the usual one, since sliding is slow


cdef bint may_stick(const Partition* partition) noexcept nogil:
    cdef Points features = partition.features
    cdef double hidden = 0
    cdef Py_ssize_t i
    if features.first == NULL or partition.shape.n_features > MOST_FEATURES:
        return False
    for i in range(features.count):
        hidden += features.first[i * features.stride + SSE]
    return hidden > COARSE_SHARE * partition_cost(partition)


cdef void spread_out(const Partition* partition, double* point) noexcept nogil:
    """Each point gets its feature's whole weight, since only the shares count."""
    cdef Py_ssize_t width = partition.shape.width, i, side
    cdef const double* feature
    cdef double radius
    for i in range(partition.count):
        feature = load_feature(partition, i, NULL)
        radius = sqrt(feature[SSE] / feature[WEIGHT])
        for side in range(2 * partition.shape.n_features):
            memcpy(point, feature, width * sizeof(double))
            point[SSE] = 0
            point[MEAN + side // 2] += radius if side % 2 else -radius
            point += width


cdef Status slide_centres(Partition* partition) noexcept nogil:
    """Move the means of the clusters, as a start for run_lloyd, for which a step is left."""
    cdef Py_ssize_t count = 2 * partition.shape.n_features * partition.count
    cdef Py_ssize_t width = partition.shape.width
    cdef double* points = <double*>allocate(count, width * sizeof(double) + sizeof(Py_ssize_t))
    if points == NULL:
        return NO_MEMORY
    spread_out(partition, points)
    cdef Partition spread = partition[0]
    deal_features(&spread, Points(points, width, count))
    spread.labels = <Py_ssize_t*>(points + count * width)
    spread.tolerance *= TOLERANCE_SHARE
    spread.max_iter = min(partition.n_iter + MOST_STEPS, partition.max_iter - 1)
    cdef Status status = run_lloyd(&spread)
    partition.n_iter = spread.n_iter
    release(points)
    return status
