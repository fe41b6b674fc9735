from libc.stdint cimport int64_t

from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Entry
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.tree cimport Tree


cdef Status try_to_place(
    Tree* tree, const Entry* entry, bint may_grow, Workspace* work
) noexcept nogil
cdef Status place_within_budget(Tree* tree, const Entry* entry, Workspace* work) noexcept nogil
cdef void offer_outliers_back(Tree* tree, Workspace* work) noexcept nogil
cdef void make_room(Tree* tree, Workspace* work) noexcept nogil
cdef void keep_to_budget(Tree* tree, Workspace* work) noexcept nogil
cdef void condense(Tree* tree, int64_t max_entries, Workspace* work) noexcept nogil
