from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Bounds, Entry
from birch._core.nodes.pages cimport PageId, Pages
from birch._core.nodes.workspace cimport Scratch, Visit, Workspace


# What all the visits of a round have in common.
cdef struct Round:
    const Rows* rows
    int32_t* visitors  # row numbers; each visit has a stretch of them
    Bounds bounds
    bint may_grow
    int32_t planned_rows

cdef int32_t absorb_entry(
    Pages* pages, Bounds bounds, PageId leaf, const Entry* entry, Scratch* scratch
) noexcept nogil
cdef PageId add_entry(
    Pages* pages, PageId leaf, const Entry* entry, int32_t number, Workspace* work
) noexcept nogil
cdef Status place_entry(
    Pages* pages, Bounds bounds, const Entry* entry, bint may_grow, Workspace* work
) noexcept nogil
cdef void visit_leaf(
    Pages* pages, const Round* round, Visit* visit, Scratch* scratch
) noexcept nogil
