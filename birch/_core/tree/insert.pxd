from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Entry
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.tree cimport Tree


cdef inline bint may_add_entries(const Tree* tree) noexcept nogil:
    """Without delay-split a tree outgrows its entry budget first, and is rebuilt afterwards."""
    return tree.budget.max_delayed == 0 or tree.pages.n_entries < tree.budget.max_entries


cdef Status insert_entry(Tree* tree, const Entry* entry, Workspace* work) noexcept nogil
cdef Status end_scan(Tree* tree, Workspace* work) noexcept nogil
