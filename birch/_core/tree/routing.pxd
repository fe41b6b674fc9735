from libc.stdint cimport int32_t

from birch._core.tree.pages cimport PageId, Tree
from birch._core.base.rows cimport Rows
from birch._core.tree.workspace cimport Scratch


# Rows on their way down; each array has an item per row. Afterwards the row numbers lie in runs,
# one per leaf, and the item at the start of a run gives its leaf and its length.
cdef struct Routes:
    int32_t* order  # row numbers going in
    int32_t* spare
    int32_t* lengths
    PageId* leaves


cdef const int32_t* route(
    const Tree* tree, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil
