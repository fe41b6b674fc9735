from birch._core.cluster.linkage cimport Merge


cdef Py_ssize_t cut_dendrogram(
    const Merge* merges, Py_ssize_t n, const unsigned char* allowed, Py_ssize_t* labels
) noexcept nogil
cdef void merged_diameters(
    const Merge* merges, Py_ssize_t n, double* features, Py_ssize_t d, double* diameters
) noexcept nogil
