from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status
from birch._core.hierarchy.merges cimport Merge


cdef inline int32_t root_of(int32_t* parents, int32_t cluster) noexcept nogil:
    while parents[cluster] != cluster:
        parents[cluster] = parents[parents[cluster]]
        cluster = parents[cluster]
    return cluster


cdef Status put_in_order(Merge* merges, Py_ssize_t n, bint by_height) noexcept nogil
cdef Py_ssize_t cut_dendrogram(
    const Merge* merges, Py_ssize_t n, Py_ssize_t fewest, const unsigned char* allowed,
    Py_ssize_t* labels,
) noexcept nogil
cdef void merge_along(
    const Merge* merges, Py_ssize_t n, double* features, Py_ssize_t d
) noexcept nogil
