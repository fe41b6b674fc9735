from libc.stdint cimport int32_t

from birch._core.tree.pages cimport PageId, Tree
from birch._core.base.runtime cimport Status


cdef void list_nodes(const Tree* tree, PageId* nodes) noexcept nogil
cdef Status restore_nodes(
    Tree* tree, int32_t height, const int32_t* counts, int32_t n_nodes, const double* entries
) noexcept nogil
cdef const char* first_broken_invariant(const Tree* tree, double* scratch) noexcept nogil
