from libc.stdint cimport int32_t, int64_t

from birch._core.pages cimport Tree, Waiting
from birch._core.rows cimport Rows
from birch._core.runtime cimport Status


cdef inline Rows waiting_rows(const Tree* tree) noexcept nogil:
    cdef const Waiting* waiting = &tree.waiting
    cdef Py_ssize_t d = tree.plan.shape.n_features
    cdef Py_ssize_t stride = d * (sizeof(float) if waiting.is_single else sizeof(double))
    return Rows(waiting.data, stride, d, waiting.is_single, waiting.weights)


cdef Status prepare_waiting(Tree* tree, const Rows* rows) noexcept nogil
cdef Py_ssize_t fill_waiting(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil
cdef void keep_waiting(Tree* tree, const int32_t* kept, int32_t n_kept, int32_t* flags) noexcept nogil
