from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.geometry.boundary cimport Entry
from birch._core.nodes.pages cimport Page, PageId, Pages
from birch._core.nodes.workspace cimport Routes, Scratch, Workspace


cdef Py_ssize_t closest_slot(
    const Pages* pages, const Page* page, const Entry* entry, Scratch* scratch
) noexcept nogil
cdef PageId closest_leaf(const Pages* pages, const Entry* entry, Scratch* scratch) noexcept nogil
cdef const int32_t* route(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil
cdef int32_t route_round(
    const Pages* pages, const Rows* rows, int32_t start, int32_t n_rows, int n_threads,
    Workspace* work,
) noexcept nogil
cdef int32_t gather_visits(
    const Pages* pages, const int32_t* routed, int32_t n_runs, Workspace* work
) noexcept nogil
cdef double work_per_row(const Pages* pages) noexcept nogil
