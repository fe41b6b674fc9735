from birch._core.base.rows cimport Rows
from birch._core.geometry.features cimport Shape


# A responsibility below this is lost in the rounding of the others, which add up to 1.
cdef inline double negligible_share() noexcept nogil:
    return 1e-16


cdef void share_out_rows(
    double* groups, Py_ssize_t k, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const double* responsibilities, int n_threads,
) noexcept nogil
