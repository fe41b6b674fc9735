from birch._core.geometry.tables cimport Points
from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status


cdef Status assign_rows(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const double* safe_gaps,
    Py_ssize_t* labels, double* squared_gaps, int n_threads,
) noexcept nogil
