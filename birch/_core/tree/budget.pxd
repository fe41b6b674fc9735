from libc.stdint cimport int64_t

from birch._core.tree.pages cimport Tree
from birch._core.base.runtime cimport Status
from birch._core.tree.workspace cimport Workspace


cdef inline bint may_add_entries(const Tree* tree) noexcept nogil:
    """Without delay-split a tree outgrows its entry budget first, and is rebuilt afterwards."""
    return tree.plan.max_delayed == 0 or tree.n_entries < tree.plan.max_entries


cdef Status insert_feature(Tree* tree, const double* feature, Workspace* work) noexcept nogil
cdef void keep_to_budget(Tree* tree, Workspace* work) noexcept nogil
cdef Status finish_scan(Tree* tree, Workspace* work) noexcept nogil
cdef Status condense(Tree* tree, int64_t max_entries, Workspace* work) noexcept nogil
