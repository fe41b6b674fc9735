from libc.stdint cimport int32_t

from birch._core.geometry.features cimport Line
from birch._core.base.rows cimport Rows


cdef struct Candidates:
    const double* means
    Py_ssize_t stride  # doubles from one mean to the next
    Py_ssize_t count
    const Line* lines  # a candidate scores gain · gap + offset; NULL for the plain gap
    bint is_manhattan


cdef inline Py_ssize_t key_floats(Py_ssize_t n_candidates, Py_ssize_t d) noexcept nogil:
    """Return the scratch that find_nearest needs at the widest vector level."""
    return (n_candidates + 4) * (d + 16 + 3 + 32) + 32 * (d + 16) + 16


cdef void find_nearest(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil
