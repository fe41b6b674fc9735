from libc.stdint cimport int32_t

from birch._core.pages cimport PageId, Tree
from birch._core.workspace cimport Workspace


cdef int32_t pages_for_split(const Tree* tree, PageId leaf) noexcept nogil
cdef void split_leaf(Tree* tree, PageId leaf, const double* feature, Workspace* work) noexcept nogil
cdef double* measure_siblings(const Tree* tree, PageId node, Workspace* work) noexcept nogil
