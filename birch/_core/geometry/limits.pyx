"""Find the values that the core cannot take. The searches return −1 if there is none."""

from cython.parallel cimport prange
from libc.float cimport FLT_MAX
from libc.math cimport fabs, fabsf

from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport BAD_VALUE, BAD_WEIGHT, OK, available_threads, threads_for
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT
from birch._core.geometry.kinds cimport FULL, SPHERICAL


cdef enum:
    VALUES_PER_TASK = 16384  # enough that handing out a task costs nothing

cdef double MOST_ROWS = 1e20  # more than an int64 counts
cdef double LARGEST_SSE = 1e300  # above what rows in range can give, and two still add up


cdef inline bint any_bad(const Rows* rows, Py_ssize_t start, Py_ssize_t n_values) noexcept nogil:
    cdef const float* singles = <const float*>row_at(rows, start)
    cdef const double* doubles = <const double*>row_at(rows, start)
    cdef int bad_single = 0
    cdef long long bad_double = 0
    cdef Py_ssize_t j
    # Accumulating in an integer of the values' own size lets the compiler vectorise these.
    if rows.is_single:
        for j in range(n_values):
            bad_single |= not fabsf(singles[j]) <= FLT_MAX
    else:
        for j in range(n_values):
            bad_double += not fabs(doubles[j]) <= largest_value()
    return bad_single or bad_double


cdef bint is_sound_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    return not any_bad(rows, row, rows.n_features)


cdef Py_ssize_t first_bad_row(const Rows* rows, Py_ssize_t n_rows, int n_threads) noexcept nogil:
    """The rows must be contiguous."""
    cdef Py_ssize_t d = rows.n_features, task, row, step, n_bad = 0
    if n_rows * d < VALUES_PER_TASK:
        n_bad = any_bad(rows, 0, n_rows * d)
    else:
        step = max(1, VALUES_PER_TASK // d)
        n_threads = threads_for(2.0 * n_rows * d, available_threads(n_threads))
        for task in prange((n_rows + step - 1) // step, num_threads=n_threads, schedule="static"):
            n_bad += any_bad(rows, task * step, min(step, n_rows - task * step) * d)
    if n_bad:
        for row in range(n_rows):
            if not is_sound_row(rows, row):
                return row
    return -1


cdef Py_ssize_t first_bad_weight(const double* weights, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_rows):
        if not 0 <= weights[row] <= largest_weight():
            return row
    return -1


cdef Status check_rows(const Rows* rows, Py_ssize_t n_rows, int n_threads) noexcept nogil:
    if rows.weights != NULL and first_bad_weight(rows.weights, n_rows) >= 0:
        return BAD_WEIGHT
    if n_rows == 1:  # callers who feed single rows feel every instruction
        return BAD_VALUE if any_bad(rows, 0, rows.n_features) else OK
    return BAD_VALUE if first_bad_row(rows, n_rows, n_threads) >= 0 else OK


cdef bint are_sound_features(
    const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil:
    """Whether features from outside are such as rows within the limits could have made."""
    cdef Py_ssize_t _, j, d = shape.n_features
    cdef Py_ssize_t diagonal_step = d + 1 if shape.covariance == FULL else 1
    cdef bint is_mean
    for _ in range(count):
        if not (0 < features[WEIGHT] <= MOST_ROWS * largest_weight() and features[SSE] >= 0):
            return False
        for j in range(SSE, shape.width):
            is_mean = MEAN <= j < MEAN + d
            if not fabs(features[j]) <= (2 * largest_value() if is_mean else LARGEST_SSE):
                return False
        for j in range(0 if shape.covariance == SPHERICAL else d):
            if features[MEAN + d + j * diagonal_step] < 0:
                return False
        features += shape.width
    return True
