from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.drafts cimport Draft
from birch._core.tree.tree cimport Tree


cdef Status count_misled(
    int32_t* n_misled, Draft* draft, Tree* tree, const Rows* rows, Workspace* work
) noexcept nogil
