from birch._core.geometry.features cimport Measure, Shape


# Vectors of doubles at a fixed distance from each other.
cdef struct Points:
    const double* first
    Py_ssize_t stride  # in doubles
    Py_ssize_t count


cdef void squared_gaps(
    Points a, Points b, Py_ssize_t d, double* out, Py_ssize_t out_stride
) noexcept nogil
cdef void gaps_among(Points points, Py_ssize_t d, double* table) noexcept nogil
cdef Py_ssize_t index_of_least(const double* values, Py_ssize_t count) noexcept nogil
cdef Py_ssize_t index_of_most(const double* values, Py_ssize_t count) noexcept nogil
cdef void measure_from(
    Measure kind, const double* other, const double* features, Py_ssize_t count, const Shape* shape,
    double* out,
) noexcept nogil
cdef void merge_features(double* feature, const double* other, const Shape* shape) noexcept nogil
cdef void total_of(
    double* total, const double* features, Py_ssize_t count, const Shape* shape
) noexcept nogil
