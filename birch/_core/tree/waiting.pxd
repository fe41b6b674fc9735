from libc.stdint cimport int32_t

from birch._core.tree.pages cimport Tree, Waiting
from birch._core.base.rows cimport Rows, contiguous_rows


cdef inline Rows waiting_rows(const Tree* tree) noexcept nogil:
    cdef const Waiting* waiting = &tree.waiting
    return contiguous_rows(
        waiting.data, tree.plan.shape.n_features, waiting.is_single, waiting.weights
    )


cdef Py_ssize_t fill_waiting(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil
cdef void keep_waiting(
    Tree* tree, const int32_t* kept, int32_t n_kept, int32_t* flags
) noexcept nogil
