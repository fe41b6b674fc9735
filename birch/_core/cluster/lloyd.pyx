"""Lloyd's k-means on weighted features. The cost is Σ S + n·|μ − c|²."""

from libc.string cimport memcpy, memset

from birch._core.base.ranks cimport index_of_most
from birch._core.base.rows cimport rows_from
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.cluster.assign cimport assign_rows
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, copy_features, squared_distance
from birch._core.geometry.grouping cimport (
    add_features_to_groups, add_rows_to_groups, squares_to_own_centres,
)


cdef enum:
    CHANGED_PART = 10  # of the points; to move more one by one costs as much as regrouping all

cdef double STRETCH_WORK = 1e9  # multiply-adds, some tens of milliseconds


cdef void regroup(Partition* partition) noexcept nogil:
    """Recompute the clusters from the labels."""
    memset(partition.clusters, 0, partition.k * partition.shape.width * sizeof(double))
    if partition.features.first != NULL:
        add_features_to_groups(
            partition.clusters, &partition.shape, partition.features, partition.labels,
            partition.n_threads,
        )
    else:
        add_rows_to_groups(
            partition.clusters, &partition.shape, &partition.points, partition.count,
            partition.labels, partition.n_threads,
        )


cdef double partition_cost(const Partition* partition) noexcept nogil:
    cdef double cost = 0
    cdef Py_ssize_t cluster
    for cluster in range(partition.k):
        cost += cluster_at(partition, cluster)[SSE]
    return cost


cdef Status fill_empty_clusters(Partition* partition, double* costs) noexcept nogil:
    """Give each empty cluster the feature that costs most where it is, and is not alone there.

    `costs` is scratch for one number per feature and one per cluster.
    """
    cdef Py_ssize_t n = partition.count, i, cluster
    cdef Py_ssize_t* labels = partition.labels
    cdef double* sizes = costs + n
    cdef bint has_costs = False
    memset(sizes, 0, partition.k * sizeof(double))
    for i in range(n):
        sizes[labels[i]] += 1
    for cluster in range(partition.k):
        if sizes[cluster] == 0 and not has_costs:
            squares_to_own_centres(&partition.points, n, centres_of(partition), labels, costs)
            for i in range(n):
                costs[i] *= weight_of(partition, i)
            has_costs = True
        while sizes[cluster] == 0:
            i = index_of_most(costs, n)
            costs[i] = -1
            if sizes[labels[i]] > 1:
                sizes[labels[i]] -= 1
                labels[i], sizes[cluster] = cluster, 1
            if interrupted(partition.watch, n):
                return INTERRUPTED
    return OK


cdef Status settle_labels(Partition* partition) noexcept nogil:
    """End one of Lloyd's steps: from new labels, make clusters of which none is empty."""
    cdef double* costs = <double*>allocate(partition.count + partition.k, sizeof(double))
    cdef Status status = fill_empty_clusters(partition, costs) if costs != NULL else NO_MEMORY
    release(costs)
    regroup(partition)
    partition.n_iter += 1
    return status


cdef Status label_features(Partition* partition) noexcept nogil:
    """Go in stretches, so that Ctrl-C is noticed even among very many centres."""
    cdef double work_per_row = work_per_step(partition) / partition.count
    cdef Py_ssize_t start = 0, n_rows, stretch = <Py_ssize_t>(STRETCH_WORK / work_per_row) + 256
    cdef Py_ssize_t* labels
    cdef Points centres = centres_of(partition)
    cdef Rows rest
    while start < partition.count:
        rest, n_rows = rows_from(&partition.points, start), min(stretch, partition.count - start)
        labels = partition.labels + start
        if assign_rows(&rest, n_rows, centres, NULL, labels, NULL, partition.n_threads) != OK:
            return NO_MEMORY
        if interrupted(partition.watch, n_rows * work_per_row):
            return INTERRUPTED
        start += n_rows
    return OK


cdef bint move_changed(
    Partition* partition, const Py_ssize_t* before, double* buffer
) noexcept nogil:
    """Bring the clusters up to the labels, if few have changed. If not, they must be regrouped."""
    cdef Py_ssize_t d = partition.shape.n_features, n_changed = 0, i
    cdef const double* feature
    cdef double* home
    cdef double* target
    for i in range(partition.count):
        n_changed += partition.labels[i] != before[i]
    if n_changed > partition.count // CHANGED_PART:
        return False
    for i in range(partition.count):
        if partition.labels[i] == before[i]:
            continue
        feature = load_feature(partition, i, buffer)
        home, target = cluster_at(partition, before[i]), cluster_at(partition, partition.labels[i])
        if not on_leaving(feature[WEIGHT], home):
            return False
        move_feature(feature, home, target, 0, 0, d)  # S waits for the last regrouping
    return True


cdef Status run_lloyd(Partition* partition) noexcept nogil:
    """Start from the clusters' means. End with none empty, and each the sum of its features."""
    cdef Py_ssize_t k = partition.k, cluster
    cdef Py_ssize_t d = partition.shape.n_features, width = partition.shape.width
    cdef double* previous = <double*>allocate((k + 1) * width + partition.count, sizeof(double))
    cdef Py_ssize_t* before = <Py_ssize_t*>(previous + (k + 1) * width)
    cdef Py_ssize_t first_step = partition.n_iter
    cdef bint are_moved = False
    cdef double shift
    if previous == NULL:
        return NO_MEMORY
    cdef Status status = OK
    while partition.n_iter < partition.max_iter:
        copy_features(previous, partition.clusters, k, &partition.shape)
        memcpy(before, partition.labels, partition.count * sizeof(Py_ssize_t))
        status = label_features(partition)
        are_moved = status == OK and partition.n_iter > first_step and move_changed(
            partition, before, previous + k * width
        )
        partition.n_iter += are_moved
        if status == OK and not are_moved:
            status = settle_labels(partition)
        if status != OK:
            break
        shift = 0
        for cluster in range(k):
            shift += squared_distance(
                partition.clusters + cluster * width + MEAN, previous + cluster * width + MEAN, d
            )
        if shift <= partition.tolerance:
            break
    if are_moved:
        regroup(partition)
    release(previous)
    return status
