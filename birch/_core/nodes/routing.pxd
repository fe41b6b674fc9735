from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.geometry.boundary cimport Entry
from birch._core.nodes.pages cimport Page, PageId, Pages
from birch._core.nodes.workspace cimport Routes, Scratch


cdef Py_ssize_t closest_slot(
    const Pages* pages, const Page* page, const Entry* entry, Scratch* scratch
) noexcept nogil
cdef PageId closest_leaf(const Pages* pages, const Entry* entry, Scratch* scratch) noexcept nogil
cdef const int32_t* route(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil
