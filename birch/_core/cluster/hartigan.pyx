"""Hartigan's rule: move a feature if that lowers the cost once both centres have followed.

Lloyd's rule overlooks how far a feature drags its own centre along, which is far for a heavy
feature, and for any row of a small cluster in many dimensions.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from birch._core.base.ranks cimport index_of_least
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, available_threads, interrupted, release, threads_for,
)
from birch._core.cluster.lloyd cimport (
    centres_of, cluster_at, load_feature, move_feature, on_leaving, partition_cost, weight_of,
)
from birch._core.cluster.shortlists cimport LISTED
from birch._core.geometry.features cimport MEAN, WEIGHT, square_to_row, squared_distance
from birch._core.geometry.tables cimport Points, squares_between


cdef enum:
    BATCH = 64  # features that choose among the same centres, which is several times as fast
    LISTED_BATCH = 1024  # the same among many clusters, where it is shared out among the threads
    MOST_SWEEPS = 5  # the gain about halves with each

# Of the cost: a sweep that gains less is the last. Lists go stale, so they are given up sooner.
cdef double LEAST_GAIN = 5e-4, LEAST_LISTED_GAIN = 8e-3


cdef inline double on_joining(double weight, double cluster_weight) noexcept nogil:
    """Return how S grows, per unit of the feature's weight and of its squared distance."""
    return cluster_weight / (cluster_weight + weight)


cdef inline void try_move(
    Partition* partition, Py_ssize_t i, Py_ssize_t cluster, double* buffer
) noexcept nogil:
    """Move a feature to the cluster that it chose a moment ago, if that still pays."""
    if cluster == partition.labels[i]:
        return
    cdef const double* feature = load_feature(partition, i, buffer)
    cdef double weight = feature[WEIGHT]
    cdef double* home = cluster_at(partition, partition.labels[i])
    cdef double* target = cluster_at(partition, cluster)
    cdef Py_ssize_t d = partition.shape.n_features
    cdef double square = squared_distance(feature + MEAN, target + MEAN, d)
    cdef double fall = on_leaving(weight, home) * squared_distance(feature + MEAN, home + MEAN, d)
    if on_joining(weight, target[WEIGHT]) * square >= fall:
        return
    move_feature(feature, home, target, fall, square, d)
    partition.labels[i] = cluster


cdef inline Py_ssize_t choose_among_all(
    const Partition* partition, Py_ssize_t i, double* squares, const double* weights
) noexcept nogil:
    """The feature's squared distances to the centres are overwritten. `weights` are theirs."""
    cdef double weight = weight_of(partition, i)
    cdef Py_ssize_t home = partition.labels[i], k = partition.k, cluster
    cdef double fall = squares[home] * on_leaving(weight, cluster_at(partition, home))
    for cluster in range(k):
        squares[cluster] *= on_joining(weight, weights[cluster])
    squares[home] = fall
    return index_of_least(squares, partition.k)


cdef int32_t choose_among_listed(
    const Partition* partition, Py_ssize_t i, const int32_t* listed
) noexcept nogil:
    cdef double weight = weight_of(partition, i)
    cdef Py_ssize_t home = partition.labels[i], best = home, at
    cdef const double* cluster = cluster_at(partition, home)
    cdef double least = on_leaving(weight, cluster), growth
    least *= square_to_row(cluster + MEAN, &partition.points, i)
    for at in range(LISTED):
        if listed[at] < 0:
            break
        if listed[at] != home:
            cluster = cluster_at(partition, listed[at])
            growth = square_to_row(cluster + MEAN, &partition.points, i)
            growth *= on_joining(weight, cluster[WEIGHT])
            if growth < least:
                best, least = listed[at], growth
    return best


cdef Status sweep(Partition* partition, double* buffers) noexcept nogil:
    cdef Py_ssize_t n = partition.count, k = partition.k, d = partition.shape.n_features
    cdef Py_ssize_t start = 0, i, choice
    cdef Py_ssize_t width = partition.shape.width
    cdef double* table = buffers + BATCH * width
    cdef double* weights = table + BATCH * k  # side by side, so that the divisions vectorise
    cdef Points means = Points(NULL, partition.features.stride or width, 0)
    while start < n and not interrupted(partition.watch, 4.0 * BATCH * k * d):
        means.count = min(BATCH, n - start)
        for i in reversed(range(means.count)):
            means.first = load_feature(partition, start + i, buffers + i * width) + MEAN
        squares_between(means, centres_of(partition), d, table, k)
        for i in range(k):
            weights[i] = cluster_at(partition, i)[WEIGHT]
        for i in range(means.count):
            choice = choose_among_all(partition, start + i, table + i * k, weights)
            try_move(partition, start + i, choice, buffers)
        start += BATCH
    return OK if start >= n else INTERRUPTED


cdef Status sweep_by_lists(
    Partition* partition, const int32_t* lists, double* buffer
) noexcept nogil:
    cdef int32_t choices[LISTED_BATCH]
    cdef Py_ssize_t n = partition.count, start = 0, stop, i
    cdef double work = <double>LISTED_BATCH * LISTED * (partition.shape.n_features + 16)
    cdef int n_threads = threads_for(work, available_threads(partition.n_threads))
    while start < n and not interrupted(partition.watch, work):
        stop = min(start + LISTED_BATCH, n)
        for i in prange(start, stop, num_threads=n_threads, schedule="static"):
            choices[i - start] = choose_among_listed(partition, i, lists + i * LISTED)
        for i in range(start, stop):
            try_move(partition, i, choices[i - start], buffer)
        start = stop
    return OK if start == n else INTERRUPTED


cdef Status polish_borders(Partition* partition, const int32_t* lists) noexcept nogil:
    """Sweep over the features while that pays. Each sweep counts as one of Lloyd's steps.

    Unless `lists` is NULL, a feature may move only to one of its LISTED clusters. Taking features
    out of clusters costs digits, so regroup them in the end.
    """
    cdef Py_ssize_t last = min(partition.n_iter + MOST_SWEEPS, partition.max_iter)
    cdef double cost, least_gain = LEAST_GAIN if lists == NULL else LEAST_LISTED_GAIN
    cdef Py_ssize_t width = partition.shape.width
    cdef double* buffers = <double*>allocate(
        (BATCH + 1) * (width + partition.k) if lists == NULL else width, sizeof(double)
    )
    cdef Status status = OK if buffers != NULL else NO_MEMORY
    while status == OK and partition.n_iter < last:
        cost = partition_cost(partition)
        if lists == NULL:
            status = sweep(partition, buffers)
        else:
            status = sweep_by_lists(partition, lists, buffers)
        partition.n_iter += 1
        if partition_cost(partition) >= (1 - least_gain) * cost:
            break
    release(buffers)
    return status
