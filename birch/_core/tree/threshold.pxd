from libc.stdint cimport int64_t

from birch._core.geometry.boundary cimport Bounds
from birch._core.nodes.pages cimport Pages
from birch._core.nodes.workspace cimport Scratch


cdef struct Threshold:
    double squared  # T²
    double squared_reach  # infinite until a rebuild sets it
    int64_t n_rebuilds
    double given  # the T² that the tree started with

# How far one rebuild raises T.
cdef struct Step:
    double share  # of the entries, which are to find a partner
    double least_growth  # of T²
    bint is_drifting  # new groups may be arriving

cdef Bounds bounds_for(const Threshold* threshold, const Pages* pages) noexcept nogil
cdef Step step_for_room(
    const Threshold* threshold, const Pages* pages, bint is_drifting
) noexcept nogil
cdef Step step_towards(int64_t max_entries, const Pages* pages, bint is_drifting) noexcept nogil
cdef Bounds raise_threshold(
    Threshold* threshold, const Pages* pages, Step step, int n_threads, Scratch* scratch
) noexcept nogil
