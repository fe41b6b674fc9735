from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.boundary cimport Entries, Entry
from birch._core.index.targets cimport Query
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.drafts cimport Draft
from birch._core.tree.tree cimport Tree


cdef Status insert_by_draft(
    Tree* tree, const Rows* rows, int32_t n_rows, Draft* draft, Workspace* work
) noexcept nogil
cdef Status absorb_entries(Tree* tree, Entries* entries, Workspace* work) noexcept nogil
cdef void copy_by_number(const Tree* tree, const Draft* draft, Entry* table) noexcept nogil
cdef Status search_by_number(
    Tree* tree, const Draft* draft, const Query* query, Py_ssize_t n_expected, int n_threads,
    Watch* watch,
) noexcept nogil
