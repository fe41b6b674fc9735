from birch._core.base.rows cimport Rows
from birch._core.geometry.tables cimport Points


cdef int require(bint holds) except -1
cdef Rows view_rows(object X, const double[::1] weights) except *
cdef Points view_points(const double[:, :] table, Py_ssize_t least_width) except *
