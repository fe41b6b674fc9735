from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status


cdef enum:
    COLUMNS = 4  # of U at once

# Component c scores a row as constants[c] − ½·|Uᵀ(x − means[c])|², where UUᵀ is its precision.
cdef struct Mixture:
    Py_ssize_t k
    const double* means  # k × d
    const double* factors  # U: k × d if diagonal, else upper triangular, k × d × padded_width(d)
    const double* constants
    bint is_diagonal


cdef inline Py_ssize_t padded_width(Py_ssize_t d) noexcept nogil:
    return (d + COLUMNS - 1) // COLUMNS * COLUMNS


cdef Status score_rows(
    const Mixture* mixture, const Rows* rows, Py_ssize_t n_rows, double* scores, Py_ssize_t* labels,
    int n_threads,
) noexcept nogil
