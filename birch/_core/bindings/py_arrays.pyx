"""Python's door to the array algorithms of the core.

A `table` has one feature per row (see features.pxd). Sizes are checked here, so that no caller
can make the core read or write out of bounds; the meaning of the values is the caller's concern.
"""

import numpy as np

from cpython.pyport cimport PY_SSIZE_T_MAX
from cython.parallel cimport prange
from libc.math cimport sqrt

from birch._core.base.rows cimport contiguous_rows, rows_from
from birch._core.base.runtime cimport Status, available_threads, raise_for, threads_for
from birch._core.cluster.assign cimport assign_rows
from birch._core.geometry.features cimport MEAN, Shape, shape_of, squared_diameter
from birch._core.geometry.grouping cimport (
    add_features_to_groups, add_rows_to_groups, squares_to_own_centres,
)
from birch._core.geometry.kinds cimport (
    BALANCED, BY_D0, BY_D2, BY_D4, COSINE, D0, D1, D2, D3, D4, DIAG, DIAMETER, EUCLIDEAN, FULL,
    GEOGRAPHIC, RADIUS, SPHERICAL, TANIMOTO, Covariance, Distance, Metric,
)
from birch._core.geometry.limits cimport (
    are_sound_features, first_bad_row, first_bad_weight, largest_value, largest_weight,
)
from birch._core.geometry.measures cimport measure
from birch._core.geometry.sphere cimport (
    from_sphere, length_of_square, point_width, square_of_length, to_sphere,
)
from birch._core.geometry.tables cimport Points, squares_between


cdef enum:
    TASK_ROWS = 32  # of a table of distances; they stay in cache while the centres pass

LARGEST_VALUE = largest_value()
LARGEST_WEIGHT = largest_weight()

# Python's names for the members of the core's enums.
METRIC_CODES = {
    "euclidean": EUCLIDEAN, "cosine": COSINE, "geographic": GEOGRAPHIC, "tanimoto": TANIMOTO
}
COVARIANCE_CODES = {"spherical": SPHERICAL, "diag": DIAG, "full": FULL}
DISTANCE_CODES = {
    "euclidean": D0, "manhattan": D1, "intercluster": D2, "intracluster": D3, "variance": D4
}
ABSORPTION_CODES = {
    "euclidean": BY_D0, "intercluster": BY_D2, "diameter": DIAMETER, "variance": BY_D4,
    "radius": RADIUS, "balanced": BALANCED,
}


cdef int require(bint holds) except -1:
    if not holds:
        raise ValueError("The arrays given to birch's core do not fit together.")
    return 0


cdef Rows view_rows(object X, const double[::1] weights) except *:
    """View a C-ordered float32 or float64 array, which the caller keeps alive."""
    cdef const float[:, ::1] singles
    cdef const double[:, ::1] doubles
    cdef Rows rows
    if X.itemsize == sizeof(float):
        singles = X
        rows = contiguous_rows(&singles[0, 0], singles.shape[1], True, NULL)
    else:
        doubles = X
        rows = contiguous_rows(&doubles[0, 0], doubles.shape[1], False, NULL)
    if weights is not None:
        require(len(weights) == len(X))
        rows.weights = &weights[0]
    return rows


cdef Points view_points(const double[:, :] table, Py_ssize_t least_width) except *:
    cdef Py_ssize_t size = sizeof(double)
    require(table.shape[1] >= least_width)
    require(table.shape[0] == 0 or table.shape[1] == 1 or table.strides[1] == size)
    return Points(&table[0, 0], table.strides[0] // size, table.shape[0])


cdef Py_ssize_t count_labels(const Py_ssize_t[::1] labels) noexcept:
    cdef Py_ssize_t most = -1, i
    for i in range(labels.shape[0]):
        most = max(most, labels[i])
    return min(most, PY_SSIZE_T_MAX - 1) + 1


cdef int require_labels(const Py_ssize_t[::1] labels, Py_ssize_t count, Py_ssize_t k) except -1:
    return require(len(labels) == count and count_labels(labels) <= k)


def find_bad_row(X, int n_threads):
    cdef Rows rows = view_rows(X, None)
    cdef Py_ssize_t n_rows = len(X), row
    with nogil:
        row = first_bad_row(&rows, n_rows, n_threads)
    return row


def find_bad_weight(const double[::1] weights):
    return first_bad_weight(&weights[0], len(weights))


def points_of(X, str name, int n_threads):
    """Return the rows' points on the sphere, and the first row that has none or else −1."""
    cdef Metric metric = METRIC_CODES[name]
    cdef Rows rows = view_rows(X, None)
    cdef Py_ssize_t n = len(X), width = point_width(metric, rows.n_features), start, n_bad = 0
    cdef double[:, ::1] out = np.empty((n, width))
    require(metric == COSINE or (metric == GEOGRAPHIC and rows.n_features == 2))
    n_threads = threads_for(n * (4.0 * width + 64), available_threads(n_threads))
    for start in prange(0, n, TASK_ROWS, nogil=True, num_threads=n_threads, schedule="static"):
        n_bad += convert_task(metric, &rows, start, n, &out[start, 0], width) >= 0
    return out.base, to_sphere(metric, &rows, n, &out[0, 0], width) if n_bad else -1


cdef Py_ssize_t convert_task(
    Metric metric, const Rows* rows, Py_ssize_t start, Py_ssize_t n, double* out, Py_ssize_t width
) noexcept nogil:
    cdef Rows rest = rows_from(rows, start)
    return to_sphere(metric, &rest, min(TASK_ROWS, n - start), out, width)


def rows_at(points, str name):
    """Return the rows that lie in the directions of some points."""
    cdef Metric metric = METRIC_CODES[name]
    cdef Py_ssize_t d = 2 if metric == GEOGRAPHIC else points.shape[1], i
    cdef Points source = view_points(points, point_width(metric, d))
    cdef double[:, ::1] out = np.empty((source.count, d))
    for i in range(source.count):
        from_sphere(metric, source.first + i * source.stride, d, &out[i, 0])
    return out.base


def lengths_of(squares, str name):
    """Turn squared distances between points into the metric's lengths."""
    cdef Metric metric = METRIC_CODES[name]
    out = np.array(squares, dtype=np.float64, order="C")
    cdef double[::1] flat = out.reshape(-1)
    cdef Py_ssize_t i
    for i in range(len(flat)):
        flat[i] = length_of_square(metric, flat[i])
    return out


def square_of(double length, str name):
    return square_of_length(METRIC_CODES[name], length)


def is_sound(const double[:, ::1] table, Py_ssize_t d, int covariance):
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    return table.shape[1] == shape.width and are_sound_features(&table[0, 0], len(table), &shape)


def diameters(const double[:] weights, const double[:] sse):
    cdef double[::1] out = np.zeros(len(weights))
    for i in range(len(out)):
        if weights[i] > 0:
            out[i] = sqrt(squared_diameter(weights[i], sse[i]))
    return out.base


def measure_tables(const double[:, ::1] a, const double[:, ::1] b, Py_ssize_t d, int kind):
    """Return a measure between each feature of a and each of b, in the data's units."""
    require(min(a.shape[1], b.shape[1]) >= MEAN + d)
    cdef double[:, ::1] out = np.empty((len(a), len(b)))
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(a.shape[0]):
            for j in range(b.shape[0]):
                out[i, j] = measure(<Distance>kind, &a[i, 0], &b[j, 0], d)
    return out.base if kind == D1 else np.sqrt(out.base)


def squared_distances(const double[:, ::1] X, centres, int n_threads):
    cdef Py_ssize_t n = len(X), d = X.shape[1], k = len(centres), start
    cdef Points columns = view_points(centres, d)
    cdef double[:, ::1] out = np.empty((n, k))
    n_threads = threads_for(n * (d + 4.0) * k / 4, available_threads(n_threads))
    for start in prange(0, n, TASK_ROWS, nogil=True, num_threads=n_threads, schedule="static"):
        squares_between(
            Points(&X[start, 0], d, min(TASK_ROWS, n - start)), columns, d, &out[start, 0], k
        )
    return out.base


def assign(
    X, centres, Py_ssize_t[::1] labels, double[::1] squares, int n_threads,
    double[::1] safe_squares=None,
):
    """Write each row's nearest centre and, unless `squares` is None, its squared distance."""
    cdef Rows rows = view_rows(X, None)
    cdef Points points = view_points(centres, rows.n_features)
    require(points.count and len(labels) == len(X) and (squares is None or len(squares) == len(X)))
    require(safe_squares is None or len(safe_squares) == points.count)
    cdef const double* safe = NULL if safe_squares is None else &safe_squares[0]
    cdef double* out = NULL if squares is None else &squares[0]
    cdef Status status
    with nogil:
        status = assign_rows(&rows, labels.shape[0], points, safe, &labels[0], out, n_threads)
    raise_for(status)


def own_squares(X, centres, const Py_ssize_t[::1] labels, double[::1] squares):
    """Write each row's squared distance to the centre of its label, unless that is negative."""
    cdef Rows rows = view_rows(X, None)
    cdef Points points = view_points(centres, rows.n_features)
    require(len(squares) == len(X))
    require_labels(labels, len(X), points.count)
    with nogil:
        squares_to_own_centres(&rows, labels.shape[0], points, &labels[0], &squares[0])


def group_rows(
    double[:, ::1] groups, int covariance, X, weights, const Py_ssize_t[::1] labels, int n_threads
):
    cdef Rows rows = view_rows(X, weights)
    cdef Shape shape = shape_of(rows.n_features, <Covariance>covariance)
    require(groups.shape[1] == shape.width)
    require_labels(labels, len(X), len(groups))
    with nogil:
        add_rows_to_groups(&groups[0, 0], &shape, &rows, labels.shape[0], &labels[0], n_threads)


def group_features(
    const double[:, ::1] table, Py_ssize_t d, int covariance, const Py_ssize_t[::1] labels
):
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    cdef double[:, ::1] groups = np.zeros((count_labels(labels), shape.width))
    require(len(labels) == len(table))
    add_features_to_groups(&groups[0, 0], &shape, view_points(table, shape.width), &labels[0], 1)
    return groups.base
