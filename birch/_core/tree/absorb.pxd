from libc.stdint cimport int32_t

from birch._core.tree.pages cimport Page, Tree
from birch._core.base.rows cimport Rows
from birch._core.tree.workspace cimport Scratch, Visit


cdef void choose_entries(
    const Tree* tree, const Page* page, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, Scratch* scratch,
) noexcept nogil
cdef void visit_leaf(
    Tree* tree, Visit* visit, const Rows* rows, int32_t* order, bint may_grow, Scratch* scratch
) noexcept nogil
