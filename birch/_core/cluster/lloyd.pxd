from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.features cimport MEAN, Shape
from birch._core.geometry.tables cimport Points


# Features dealt into k clusters, which are no more than the features.
cdef struct Partition:
    Points features
    Py_ssize_t* labels  # one per feature
    double* clusters  # k spherical features, whose means are the centres
    Py_ssize_t k
    Shape shape  # of the clusters
    Py_ssize_t max_iter  # Lloyd's steps, over all runs
    double tolerance  # Lloyd stops once the centres' squared shifts add up to no more
    Py_ssize_t n_iter  # steps taken so far
    int n_threads
    Watch* watch


cdef inline const double* feature_at(const Partition* partition, Py_ssize_t i) noexcept nogil:
    return partition.features.first + i * partition.features.stride


cdef inline double* cluster_at(const Partition* partition, Py_ssize_t cluster) noexcept nogil:
    return partition.clusters + cluster * partition.shape.width


cdef inline Points means_of(const Partition* partition) noexcept nogil:
    cdef Points features = partition.features
    return Points(features.first + MEAN, features.stride, features.count)


cdef inline Points centres_of(const Partition* partition) noexcept nogil:
    return Points(partition.clusters + MEAN, partition.shape.width, partition.k)


cdef inline double work_per_step(const Partition* partition) noexcept nogil:
    """In multiply-adds. Loading a row costs about as much as 16 centres, or 4 more features."""
    return partition.features.count * (partition.k + 16.0) * (partition.shape.n_features + 4)


cdef void regroup(Partition* partition) noexcept nogil
cdef double partition_cost(const Partition* partition) noexcept nogil
cdef Status settle_labels(Partition* partition) noexcept nogil
cdef Status run_lloyd(Partition* partition) noexcept nogil
