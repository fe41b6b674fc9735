from birch._core.base.runtime cimport Status
from birch._core.cluster.merges cimport Merge


cdef Status put_in_order(Merge* merges, Py_ssize_t n, bint by_height) noexcept nogil
cdef Py_ssize_t cut_dendrogram(
    const Merge* merges, Py_ssize_t n, Py_ssize_t fewest, const unsigned char* allowed,
    Py_ssize_t* labels,
) noexcept nogil
cdef void merge_along(
    const Merge* merges, Py_ssize_t n, double* features, Py_ssize_t d
) noexcept nogil
