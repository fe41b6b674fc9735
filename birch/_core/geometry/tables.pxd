from birch._core.geometry.features cimport Shape
from birch._core.geometry.measures cimport Measure


# Vectors of doubles at a fixed distance from each other.
cdef struct Points:
    const double* first
    Py_ssize_t stride  # in doubles
    Py_ssize_t count


cdef void squares_between(
    Points a, Points b, Py_ssize_t d, double* out, Py_ssize_t out_stride
) noexcept nogil
cdef void squares_among(Points points, Py_ssize_t d, double* table) noexcept nogil
cdef void measure_from(
    Measure kind, const double* other, const double* features, Py_ssize_t count, const Shape* shape,
    double* out,
) noexcept nogil
cdef void merge_features(double* feature, const double* other, const Shape* shape) noexcept nogil
cdef void total_of(
    double* total, const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil
