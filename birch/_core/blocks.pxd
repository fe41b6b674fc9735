from libc.stdint cimport int32_t

from birch._core.pages cimport Tree
from birch._core.rows cimport Rows
from birch._core.runtime cimport Status
from birch._core.workspace cimport Workspace


cdef Status insert_block(
    Tree* tree, const Rows* rows, int32_t* n_rows, Workspace* work
) noexcept nogil
