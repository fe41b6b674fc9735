from libc.stdint cimport int32_t

from birch._core.geometry.boundary cimport Entry, Partners
from birch._core.nodes.pages cimport Page, PageId, Pages
from birch._core.nodes.workspace cimport Scratch, Workspace


cdef int32_t pages_for_split(const Pages* pages, PageId leaf) noexcept nogil
cdef PageId split_leaf(
    Pages* pages, PageId leaf, const Entry* entry, int32_t number, Workspace* work
) noexcept nogil
cdef Partners closest_siblings(
    const Pages* pages, const Page* page, Scratch* scratch
) noexcept nogil
