"""The sums of EM's M-step: a feature per component, to which each row gives a share of itself."""

from cython.parallel cimport prange

from birch._core.base.rows cimport rows_from, weight_at
from birch._core.base.runtime cimport available_threads, threads_for
from birch._core.geometry.grouping cimport add_rows_to_groups


cdef void share_out_to(
    double* groups, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t k, const Shape* shape,
    const Rows* rows, Py_ssize_t n_rows, const double* responsibilities,
) noexcept nogil:
    cdef Py_ssize_t row, component, label
    cdef double weight
    cdef Rows share
    for row in range(n_rows):
        for component in range(first, stop):
            if responsibilities[row * k + component] > negligible_share():
                weight = responsibilities[row * k + component] * weight_at(rows, row)
                share, label = rows_from(rows, row), component
                share.weights = &weight
                add_rows_to_groups(groups, shape, &share, 1, &label, 1)


cdef void share_out_rows(
    double* groups, Py_ssize_t k, const Shape* shape, const Rows* rows, Py_ssize_t n_rows,
    const double* responsibilities, int n_threads,
) noexcept nogil:
    """Each thread has its own components and takes the rows in order, so no digit changes."""
    cdef Py_ssize_t task
    cdef double work = <double>n_rows * (k + shape.width)
    n_threads = threads_for(work, available_threads(n_threads))
    cdef Py_ssize_t n_tasks = min(n_threads, k)
    for task in prange(n_tasks, num_threads=n_threads, schedule="static"):
        share_out_to(
            groups, task * k // n_tasks, (task + 1) * k // n_tasks, k, shape, rows, n_rows,
            responsibilities,
        )
