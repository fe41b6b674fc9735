from birch._core.base.rows cimport Rows
from birch._core.geometry.features cimport Shape
from birch._core.geometry.tables cimport Points


cdef void squares_to_own_centres(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const Py_ssize_t* labels, double* out
) noexcept nogil
cdef void add_rows_to_groups(
    double* groups, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const Py_ssize_t* labels, int n_threads,
) noexcept nogil
cdef void add_features_to_groups(
    double* groups, const Shape* shape, Points features, const Py_ssize_t* labels, int n_threads
) noexcept nogil
