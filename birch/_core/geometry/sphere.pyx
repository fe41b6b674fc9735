"""Rows of the cosine and geographic metrics to points of the unit sphere, and back."""

from libc.math cimport M_PI, asin, atan2, cos, hypot, remainder, sin

from birch._core.base.rows cimport row_at
from birch._core.geometry.kinds cimport COSINE, TANIMOTO


cdef double EARTH_RADIUS = 6371.0088  # the mean radius, in kilometres
cdef double DEGREE = M_PI / 180


cdef inline bint row_to_sphere(
    Metric metric, const real* x, Py_ssize_t d, double* point
) noexcept nogil:
    if metric == COSINE:
        return to_unit_length(x, point, d)
    cdef double latitude = x[0], longitude = remainder(x[1], 360)
    # At a pole and on the date line, rounding would give one place several points.
    cdef double across = cos(latitude * DEGREE) if fabs(latitude) < 90 else 0
    longitude = (longitude if longitude > -180 else 180) * DEGREE
    point[0], point[1] = across * cos(longitude), across * sin(longitude)
    point[2] = sin(latitude * DEGREE)
    return fabs(latitude) <= 90


cdef Py_ssize_t to_sphere(
    Metric metric, const Rows* rows, Py_ssize_t n_rows, double* points, Py_ssize_t stride
) noexcept nogil:
    """Return the first row that is all zeros or whose latitude is out of range, or else −1."""
    cdef Py_ssize_t row, first_bad = -1, d = rows.n_features
    cdef bint is_valid
    for row in range(n_rows - 1, -1, -1):
        if rows.is_single:
            is_valid = row_to_sphere(
                metric, <const float*>row_at(rows, row), d, points + row * stride
            )
        else:
            is_valid = row_to_sphere(
                metric, <const double*>row_at(rows, row), d, points + row * stride
            )
        first_bad = first_bad if is_valid else row
    return first_bad


cdef void from_sphere(Metric metric, const double* point, Py_ssize_t d, double* row) noexcept nogil:
    """Write the row of d features that lies in the direction of a point."""
    if metric == COSINE:
        to_unit_length(point, row, d)
    else:
        row[0] = atan2(point[2], hypot(point[0], point[1])) / DEGREE
        row[1] = atan2(point[1], point[0]) / DEGREE


cdef double square_of_length(Metric metric, double length) noexcept nogil:
    """Return the squared distance between the points of two rows that lie this far apart."""
    if metric == GEOGRAPHIC:
        length /= EARTH_RADIUS
        length = 2 * sin(length / 2) if length < M_PI else length - M_PI + 2
    if metric == TANIMOTO:
        return length
    return 2 * length if metric == COSINE else length * length


cdef double length_of_square(Metric metric, double square) noexcept nogil:
    """The inverse. Sums and Ward's heights pass the sphere's diameter, so it goes on from there."""
    cdef double chord = sqrt(square)
    if metric == TANIMOTO:
        return square
    if metric == GEOGRAPHIC:
        return EARTH_RADIUS * (2 * asin(chord / 2) if chord < 2 else chord - 2 + M_PI)
    return square / 2 if metric == COSINE else chord
