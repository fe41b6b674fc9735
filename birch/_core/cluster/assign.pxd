from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.geometry.tables cimport Points


cdef bint goes_by_index(Py_ssize_t n_rows, Py_ssize_t k, Py_ssize_t d) noexcept nogil
cdef Status assign_rows(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const double* safe_squares,
    Py_ssize_t* labels, double* squares, int n_threads,
) noexcept nogil
