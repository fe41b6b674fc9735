from birch._core.base.rows cimport Rows, row_at, rows_of_doubles, weight_at
from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, Shape, add_row, set_to_row, shape_of
from birch._core.geometry.kinds cimport SPHERICAL
from birch._core.geometry.tables cimport Points


# Points dealt into k clusters, which are no more than the points. They are the means of features,
# or else rows of positive weight.
cdef struct Partition:
    Rows points
    Py_ssize_t count
    Points features  # whose `first` is NULL for rows
    Py_ssize_t* labels  # one per point
    double* clusters  # k spherical features, whose means are the centres
    Py_ssize_t k
    Shape shape  # of the clusters
    Py_ssize_t max_iter  # Lloyd's steps, over all runs
    double tolerance  # Lloyd stops once the centres' squared shifts add up to no more
    Py_ssize_t n_iter  # steps taken so far
    int n_threads
    Watch* watch


cdef inline Partition open_partition(
    Py_ssize_t* labels, double* clusters, Py_ssize_t k, Py_ssize_t d, int n_threads, Watch* watch
) noexcept nogil:
    """It has no points yet, and may take no step."""
    return Partition(
        points=rows_of_doubles(NULL, d, d), count=0, features=Points(NULL, 0, 0), labels=labels,
        clusters=clusters, k=k, shape=shape_of(d, SPHERICAL), max_iter=0, tolerance=0, n_iter=0,
        n_threads=n_threads, watch=watch,
    )


cdef inline void deal_features(Partition* partition, Points features) noexcept nogil:
    partition.features, partition.count = features, features.count
    partition.points = rows_of_doubles(
        features.first + MEAN, features.stride, partition.shape.n_features
    )


cdef inline double weight_of(const Partition* partition, Py_ssize_t i) noexcept nogil:
    if partition.features.first == NULL:
        return weight_at(&partition.points, i)
    return partition.features.first[i * partition.features.stride + WEIGHT]


cdef inline const double* load_feature(
    const Partition* partition, Py_ssize_t i, double* buffer
) noexcept nogil:
    """Return a point as a spherical feature, which may have been written to the buffer."""
    cdef const void* x = row_at(&partition.points, i)
    if partition.features.first != NULL:
        return partition.features.first + i * partition.features.stride
    if partition.points.is_single:
        set_to_row(buffer, <const float*>x, weight_of(partition, i), &partition.shape)
    else:
        set_to_row(buffer, <const double*>x, weight_of(partition, i), &partition.shape)
    return buffer


cdef inline double* cluster_at(const Partition* partition, Py_ssize_t cluster) noexcept nogil:
    return partition.clusters + cluster * partition.shape.width


cdef inline Points centres_of(const Partition* partition) noexcept nogil:
    return Points(partition.clusters + MEAN, partition.shape.width, partition.k)


cdef inline double work_per_step(const Partition* partition) noexcept nogil:
    """In multiply-adds. Loading a row costs about as much as 16 centres, or 4 more features."""
    return partition.count * (partition.k + 16.0) * (partition.shape.n_features + 4)


cdef inline double on_leaving(double weight, const double* home) noexcept nogil:
    """Return how S falls, per unit of a feature's weight and squared distance, or 0 if the feature
    must stay."""
    cdef double rest = home[WEIGHT] - weight
    cdef double least_rest = 1e-3  # of the cluster; the mean of less would lose digits
    return home[WEIGHT] / rest if rest >= least_rest * home[WEIGHT] else 0


cdef inline void move_feature(
    const double* feature, double* home, double* target, double fall, double square, Py_ssize_t d
) noexcept nogil:
    """`fall` is on_leaving times the squared distance to the home, and `square` is the target's."""
    cdef Py_ssize_t j
    home[WEIGHT] -= feature[WEIGHT]
    home[SSE] -= feature[SSE] + feature[WEIGHT] * fall
    cdef double share = feature[WEIGHT] / home[WEIGHT]
    for j in range(MEAN, MEAN + d):
        home[j] += (home[j] - feature[j]) * share
    add_row(target, feature + MEAN, feature[WEIGHT], square, d, SPHERICAL)
    target[SSE] += feature[SSE]


cdef void regroup(Partition* partition) noexcept nogil
cdef double partition_cost(const Partition* partition) noexcept nogil
cdef Status settle_labels(Partition* partition) noexcept nogil
cdef Status run_lloyd(Partition* partition) noexcept nogil
