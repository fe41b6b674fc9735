from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.geometry.features cimport Shape


cdef enum:
    MOST_FEATURES = 1 << 20  # the width that the limits below allow for


# Within these limits n · |x − μ|² cannot overflow, whatever the number and width of the rows.
cdef inline double largest_value() noexcept nogil:
    return 1e120


cdef inline double largest_weight() noexcept nogil:
    return 1e30


cdef inline double safe_square() noexcept nogil:
    """A row this near to a sound one is sound too, since the limit's rounding is far coarser."""
    return 1e200


cdef bint is_sound_row(const Rows* rows, Py_ssize_t row) noexcept nogil
cdef Py_ssize_t first_bad_row(const Rows* rows, Py_ssize_t n_rows, int n_threads) noexcept nogil
cdef Py_ssize_t first_bad_weight(const double* weights, Py_ssize_t n_rows) noexcept nogil
cdef Status check_rows(const Rows* rows, Py_ssize_t n_rows, int n_threads) noexcept nogil
cdef bint are_sound_features(
    const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil
