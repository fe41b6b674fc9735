from libc.stdint cimport int32_t

from birch._core.tree.pages cimport Page, PageId, Tree
from birch._core.geometry.partners cimport Partners
from birch._core.tree.workspace cimport Workspace


cdef int32_t pages_for_split(const Tree* tree, PageId leaf) noexcept nogil
cdef void split_leaf(Tree* tree, PageId leaf, const double* feature, Workspace* work) noexcept nogil
cdef void find_closest_siblings(
    Partners* closest, const Tree* tree, const Page* page, Workspace* work
) noexcept nogil
