from birch._core.tree.pages cimport PageId, Tree
from birch._core.base.runtime cimport Status
from birch._core.tree.workspace cimport Workspace


cdef bint try_to_merge(const Tree* tree, double* entry, const double* feature) noexcept nogil
cdef bint absorb_feature(Tree* tree, PageId leaf, const double* feature) noexcept nogil
cdef Status place_feature(
    Tree* tree, const double* feature, bint may_grow, Workspace* work
) noexcept nogil
