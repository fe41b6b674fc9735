from birch._core.rows cimport Rows


cdef Rows view_rows(object X, const double[::1] weights) except *
