"""Sum labelled rows or features into one feature per label. Negative labels are left out.

Updates are Welford's and in input order, so the cut into calls changes no digit.
"""

from cython.parallel cimport prange

from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.runtime cimport available_threads, threads_for
from birch._core.base.vector cimport real
from birch._core.geometry.features cimport (
    MEAN, WEIGHT, add_feature, add_row, set_to_row, shape_of, squared_distance,
)
from birch._core.geometry.kinds cimport SPHERICAL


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
        elif d == 3:
            out[row] = squared_distance(<const double*>row_at(rows, row), centre, 3)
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


cdef inline bint is_in_share(Py_ssize_t label, unsigned share, unsigned n_shares) noexcept nogil:
    return label >= 0 and (n_shares == 1 or <unsigned>label % n_shares == share)


cdef inline void add_share_of_rows(
    double* groups, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const Py_ssize_t* labels, unsigned share, unsigned n_shares,
) noexcept nogil:
    cdef double* group
    cdef Py_ssize_t row
    for row in range(n_rows):
        if not is_in_share(labels[row], share, n_shares):
            continue
        group = groups + labels[row] * shape.width
        if rows.is_single:
            add_to_group(group, <const float*>row_at(rows, row), weight_at(rows, row), shape)
        else:
            add_to_group(group, <const double*>row_at(rows, row), weight_at(rows, row), shape)


cdef int threads_for_groups(const Shape* shape, Py_ssize_t count, int n_threads) noexcept nogil:
    """Each thread takes some of the groups, and passes over what belongs to the others."""
    if n_threads == 1 or shape.width < SHARED_WIDTH:
        return 1
    return threads_for(2.0 * count * shape.width, available_threads(n_threads))


cdef void add_rows_to_groups(
    double* groups, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const Py_ssize_t* labels, int n_threads,
) noexcept nogil:
    cdef int share, n_shares = threads_for_groups(shape, n_rows, n_threads)
    cdef Shape plane = shape_of(2, SPHERICAL)
    if shape.width == plane.width and shape.n_features == 2:  # its loops cost more than arithmetic
        add_share_of_rows(groups, &plane, rows, n_rows, labels, 0, 1)
        return
    if n_shares == 1:
        add_share_of_rows(groups, shape, rows, n_rows, labels, 0, 1)
        return
    for share in prange(n_shares, num_threads=n_shares, schedule="static"):
        add_share_of_rows(groups, shape, rows, n_rows, labels, share, n_shares)


cdef inline void add_share_of_features(
    double* groups, Shape shape, Points features, const Py_ssize_t* labels, unsigned share,
    unsigned n_shares,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(features.count):
        if is_in_share(labels[i], share, n_shares):
            add_feature(
                groups + labels[i] * shape.width, features.first + i * features.stride, &shape
            )


cdef void add_features_to_groups(
    double* groups, const Shape* shape, Points features, const Py_ssize_t* labels, int n_threads
) noexcept nogil:
    """The features may carry more of S than `shape` asks for, if that is spherical."""
    cdef int share, n_shares = threads_for_groups(shape, features.count, n_threads)
    if n_shares == 1:
        add_share_of_features(groups, shape[0], features, labels, 0, 1)
        return
    for share in prange(n_shares, num_threads=n_shares, schedule="static"):
        add_share_of_features(groups, shape[0], features, labels, share, n_shares)
