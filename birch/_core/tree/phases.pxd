from libc.stdint cimport int32_t, int64_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.boundary cimport Entries
from birch._core.tree.drafts cimport Draft
from birch._core.tree.tree cimport Tree


# Row counts stay below this, so that two of them always add up in an int64.
cdef inline int64_t most_samples() noexcept nogil:
    return <int64_t>1 << 61


cdef Status insert_rows(
    Tree* tree, const Rows* rows, Py_ssize_t n_rows, Watch* watch
) noexcept nogil
cdef Status take_snapshot(
    Tree** snapshot, const Tree* tree, int64_t max_entries, Watch* watch
) noexcept nogil
cdef void take_back(Tree* tree, int32_t n_rows, int32_t n_kept) noexcept nogil
cdef Status fade_tree(Tree* tree, double factor) noexcept nogil
cdef Status draft_waiting(Draft* draft, Tree* tree, Watch* watch) noexcept nogil
cdef Status close_journal(Tree* tree, Draft* draft, Watch* watch) noexcept nogil
cdef Status insert_summary(
    Tree* tree, Entries entries, int64_t n_rows, Watch* watch
) noexcept nogil
cdef Status merge_trees(Tree* tree, const Tree* other, Watch* watch) noexcept nogil
