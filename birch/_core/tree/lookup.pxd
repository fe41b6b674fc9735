from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Entry
from birch._core.index.targets cimport Targets
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.tree cimport Tree


cdef Targets entries_as_targets(Tree* tree, Py_ssize_t count) noexcept nogil
cdef void note_change(Tree* tree, int32_t number, const Entry* entry) noexcept nogil
cdef void forget_lookups(Tree* tree) noexcept nogil
cdef double range_for(const Tree* tree, double entry_weight, double row_weight) noexcept nogil
cdef Status find_takers(
    Tree* tree, const Rows* rows, const int32_t* order, Py_ssize_t count, int32_t* found,
    double* squares, Workspace* work,
) noexcept nogil
