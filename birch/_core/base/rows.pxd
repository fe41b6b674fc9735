from libc.stdint cimport int32_t


# Rows rounded to a byte for each feature. See search/codes.pyx.
cdef struct Codes:
    Py_ssize_t n_features  # the first so many are coded
    double* origin  # then the same in float32, which holds it exactly
    float scale  # steps in a unit of the rows
    int32_t* words  # those of each row in turn

# A view of the caller's rows, which the core reads in their own precision.
cdef struct Rows:
    const char* data
    Py_ssize_t stride  # bytes from one row to the next
    Py_ssize_t n_features
    bint is_single  # float32, not float64
    const double* weights  # NULL if all are 1
    const Codes* codes  # if not NULL, the tree's searches may make do with these


cdef inline const void* row_at(const Rows* rows, Py_ssize_t index) noexcept nogil:
    return rows.data + index * rows.stride


cdef inline double weight_at(const Rows* rows, Py_ssize_t index) noexcept nogil:
    return rows.weights[index] if rows.weights != NULL else 1.0


cdef inline Rows rows_from(const Rows* rows, Py_ssize_t start) noexcept nogil:
    cdef Rows rest = rows[0]
    rest.data += start * rows.stride
    if rest.weights != NULL:
        rest.weights += start
    return rest


cdef inline Rows contiguous_rows(
    const void* data, Py_ssize_t n_features, bint is_single, const double* weights
) noexcept nogil:
    cdef size_t stride = n_features * (sizeof(float) if is_single else sizeof(double))
    return Rows(<const char*>data, stride, n_features, is_single, weights, NULL)


cdef inline Rows rows_of_doubles(
    const double* values, Py_ssize_t width, Py_ssize_t n_features
) noexcept nogil:
    return Rows(<const char*>values, width * sizeof(double), n_features, False, NULL, NULL)
