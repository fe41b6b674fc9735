# Directions and places as points of the unit sphere, where Euclidean distance orders them rightly.
from libc.math cimport fabs, sqrt

from birch._core.base.rows cimport Rows
from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, real, spread_double, sum_doubles, vdouble,
)
from birch._core.geometry.kinds cimport GEOGRAPHIC, Metric


cdef inline double dot_product(const double* x, const double* y, Py_ssize_t d) noexcept nogil:
    cdef vdouble sums = spread_double(0)
    cdef Py_ssize_t j = 0
    while j + DOUBLE_LANES <= d:
        sums = fma_doubles(load_doubles(x + j), load_doubles(y + j), sums)
        j += DOUBLE_LANES
    cdef double total = sum_doubles(sums)
    while j < d:
        total += x[j] * y[j]
        j += 1
    return total


cdef inline bint to_unit_length(const real* x, double* out, Py_ssize_t d) noexcept nogil:
    """Return whether x has a direction. If not, `out` is the first axis."""
    cdef double largest = 0, scale
    cdef Py_ssize_t j
    for j in range(d):
        out[j] = x[j]
    cdef double square = dot_product(out, out, d)
    if square < 1e-280:  # the squares have lost digits, or vanished
        for j in range(d):
            largest = max(largest, fabs(out[j]))
        for j in range(d):
            out[j] = out[j] / largest if largest else j == 0
        square = dot_product(out, out, d)
    else:
        largest = 1
    scale = 1 / sqrt(square)
    for j in range(d):
        out[j] *= scale
    return largest > 0


cdef inline Py_ssize_t point_width(Metric metric, Py_ssize_t n_features) noexcept nogil:
    return 3 if metric == GEOGRAPHIC else n_features


cdef Py_ssize_t to_sphere(
    Metric metric, const Rows* rows, Py_ssize_t n_rows, double* points, Py_ssize_t stride
) noexcept nogil
cdef void from_sphere(Metric metric, const double* point, Py_ssize_t d, double* row) noexcept nogil
cdef double square_of_length(Metric metric, double length) noexcept nogil
cdef double length_of_square(Metric metric, double square) noexcept nogil
