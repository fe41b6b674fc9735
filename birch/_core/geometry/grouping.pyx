"""Sum labelled rows or features into one feature per label. Negative labels are left out.

Updates are Welford's and in input order, so the cut into calls changes no digit.
"""

from cython.parallel cimport prange

from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.runtime cimport available_threads, threads_for
from birch._core.base.vector cimport real
from birch._core.geometry.features cimport (
    MEAN, WEIGHT, add_feature, add_row, set_to_row, squared_distance,
)


cdef enum:
    SHARED_WIDTH = 64  # doubles; among narrower groups threads would fight over cache lines


cdef void squares_to_own_centres(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const Py_ssize_t* labels, double* out
) noexcept nogil:
    cdef const double* centre
    cdef Py_ssize_t row, d = rows.n_features
    for row in range(n_rows):
        if labels[row] < 0:
            continue
        centre = centres.first + labels[row] * centres.stride
        if rows.is_single:
            out[row] = squared_distance(<const float*>row_at(rows, row), centre, d)
        elif d == 2:
            out[row] = squared_distance(<const double*>row_at(rows, row), centre, 2)
        else:
            out[row] = squared_distance(<const double*>row_at(rows, row), centre, d)


cdef inline void add_to_group(
    double* group, const real* x, double weight, const Shape* shape
) noexcept nogil:
    cdef Py_ssize_t d = shape.n_features
    if group[WEIGHT] == 0:
        set_to_row(group, x, weight, shape)
    else:
        add_row(group, x, weight, squared_distance(x, group + MEAN, d), d, shape.covariance)


cdef void add_share_of_rows(
    double* groups, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const Py_ssize_t* labels, unsigned share, unsigned n_shares,
) noexcept nogil:
    cdef double* group
    cdef Py_ssize_t row
    for row in range(n_rows):
        if labels[row] < 0 or (n_shares > 1 and <unsigned>labels[row] % n_shares != share):
            continue
        group = groups + labels[row] * shape.width
        if rows.is_single:
            add_to_group(group, <const float*>row_at(rows, row), weight_at(rows, row), shape)
        else:
            add_to_group(group, <const double*>row_at(rows, row), weight_at(rows, row), shape)


cdef void add_rows_to_groups(
    double* groups, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const Py_ssize_t* labels, int n_threads,
) noexcept nogil:
    """Each thread takes some of the groups, and passes over the others' rows."""
    cdef int share
    if n_threads != 1 and shape.width >= SHARED_WIDTH:
        n_threads = threads_for(2.0 * n_rows * shape.width, available_threads(n_threads))
    if n_threads == 1 or shape.width < SHARED_WIDTH:
        add_share_of_rows(groups, shape, rows, n_rows, labels, 0, 1)
        return
    for share in prange(n_threads, num_threads=n_threads, schedule="static"):
        add_share_of_rows(groups, shape, rows, n_rows, labels, share, n_threads)


cdef void add_features_to_groups(
    double* groups, const Shape* shape, Points features, const Py_ssize_t* labels
) noexcept nogil:
    """The features may carry more of S than `shape` asks for, if that is spherical."""
    cdef Py_ssize_t i
    for i in range(features.count):
        if labels[i] >= 0:
            add_feature(
                groups + labels[i] * shape.width, features.first + i * features.stride, shape
            )
