"""Hartigan's rule: move a feature if that lowers the cost once both centres have followed.

Lloyd's rule overlooks how far a feature drags its own centre along, which is far for a heavy
feature, and for any row of a small cluster in many dimensions.
"""

from birch._core.base.ranks cimport index_of_least
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.cluster.lloyd cimport feature_at, partition_cost, regroup
from birch._core.geometry.features cimport MEAN, WEIGHT, Shape, add_feature
from birch._core.geometry.kinds cimport D4
from birch._core.geometry.measures cimport measure
from birch._core.geometry.tables cimport Points, squares_between


cdef enum:
    BATCH = 64  # features that choose among the same centres, which is several times as fast
    MOST_SWEEPS = 5  # the gain about halves with each

cdef double LEAST_GAIN = 5e-4  # of the cost; a sweep that gains less is the last
cdef double LEAST_REST = 1e-3  # of a cluster's weight; the mean of a lighter rest would lose digits


cdef inline void try_move(Partition* partition, Py_ssize_t i, double* growths) noexcept nogil:
    """`growths` comes in as the feature's squared distances to the centres of a moment ago."""
    cdef const Shape* shape = &partition.shape
    cdef const double* feature = feature_at(partition, i)
    cdef Py_ssize_t source = partition.labels[i], d = shape.n_features, cluster, j
    cdef double* home = partition.clusters + source * shape.width
    cdef double weight, rest = home[WEIGHT] - feature[WEIGHT]
    if rest < LEAST_REST * home[WEIGHT]:
        return
    for cluster in range(partition.k):
        weight = partition.clusters[cluster * shape.width + WEIGHT]
        growths[cluster] *= weight / (weight + feature[WEIGHT])
    cdef double leaving = (home[WEIGHT] + feature[WEIGHT]) / rest  # turns D4² into the fall in S
    growths[source] *= leaving
    cluster = index_of_least(growths, partition.k)
    cdef double* target = partition.clusters + cluster * shape.width
    if cluster == source or (
        measure(D4, feature, target, d) >= leaving * measure(D4, feature, home, d)
    ):
        return
    for j in range(MEAN, MEAN + d):
        home[j] += (home[j] - feature[j]) * (feature[WEIGHT] / rest)
    home[WEIGHT], partition.labels[i] = rest, cluster
    add_feature(target, feature, shape)


cdef Status sweep(Partition* partition, double* table) noexcept nogil:
    cdef Py_ssize_t n = partition.features.count, k = partition.k, d = partition.shape.n_features
    cdef Points centres = Points(partition.clusters + MEAN, partition.shape.width, k), means
    cdef Py_ssize_t start = 0, i
    while start < n:
        means = Points(
            feature_at(partition, start) + MEAN, partition.features.stride, min(BATCH, n - start)
        )
        squares_between(means, centres, d, table, k)
        for i in range(means.count):
            try_move(partition, start + i, table + i * k)
        if interrupted(partition.watch, 4.0 * means.count * k * d):
            return INTERRUPTED
        start += BATCH
    regroup(partition)
    return OK


cdef Status polish_borders(Partition* partition) noexcept nogil:
    """Sweep over the features while that pays. Each sweep counts as one of Lloyd's steps."""
    cdef double* table = <double*>allocate(partition.k, BATCH * sizeof(double))
    cdef Status status = OK if table != NULL else NO_MEMORY
    cdef Py_ssize_t last = min(partition.n_iter + MOST_SWEEPS, partition.max_iter)
    cdef double cost
    while status == OK and partition.n_iter < last:
        cost = partition_cost(partition)
        status = sweep(partition, table)
        partition.n_iter += 1
        if partition_cost(partition) >= (1 - LEAST_GAIN) * cost:
            break
    release(table)
    return status
