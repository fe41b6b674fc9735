from birch._core.pages cimport PageId, Tree
from birch._core.runtime cimport Status
from birch._core.workspace cimport Workspace


cdef PageId closest_leaf(const Tree* tree, const double* feature) noexcept nogil
cdef bint absorb_feature(Tree* tree, PageId leaf, const double* feature) noexcept nogil
cdef Status place_feature(Tree* tree, const double* feature, bint may_grow, Workspace* work) noexcept nogil
