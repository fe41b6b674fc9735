# Scratch memory for one call into a tree. It carries nothing from one call to the next.
# Whatever grows with B is here, since a host's threads may have stacks of only 128 KiB.
from libc.stdint cimport int32_t, uintptr_t

from birch._core.base.rows cimport Codes
from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.boundary cimport Entry, Partners
from birch._core.nodes.pages cimport PageId, Pages


cdef enum:
    REHOMED_LEAVES = 32  # a rebuild routes the entries of this many leaves at once, for the threads
    SORTED_PARTS = 4  # counters for each entry, when rows are sorted by their choice

# Rows on their way down; each array has an item per row. Afterwards the row numbers lie in runs,
# one per leaf, and the item at the start of a run gives its leaf and its length.
cdef struct Routes:
    int32_t* order  # row numbers going in
    int32_t* spare
    int32_t* lengths
    PageId* nodes

# What each thread has to itself. Its arrays have an item per entry of a node, or of two nodes
# for the first thread, which alone splits.
cdef struct Scratch:
    void* geometry  # for the geometry's own use
    Partners partners
    double* numbers
    int32_t* slots  # SORTED_PARTS times as many
    Routes routes

# Rows bound for one leaf, as a stretch of an array of row numbers.
cdef struct Visit:
    PageId leaf
    int32_t start
    int32_t count
    int32_t n_deferred  # rows that the leaf had no room for, moved to the front of the stretch
    int32_t first_deferred  # its number orders the visits, whatever the threads have done
    int32_t n_added  # new entries

cdef struct Workspace:
    void* allocation
    int n_threads
    Scratch* scratch
    Watch* watch

    Entry* entry  # a row on its way in
    Entry* pool  # the entries of the nodes being split
    int32_t* pool_tags
    PageId* homes  # REHOMED_LEAVES × L

    # One item per row of a block.
    Routes routes  # its `order` is the queue of rows still to go in
    int32_t* visitors  # row numbers, visit by visit
    Visit* visits
    Codes codes

cdef void* carve(uintptr_t* position, Py_ssize_t count, Py_ssize_t size) noexcept nogil
cdef int32_t* carve_ints(uintptr_t* position, Py_ssize_t count) noexcept nogil
cdef Status open_workspace(
    Workspace* work, const Pages* pages, int32_t block_rows, int n_threads, Watch* watch
) noexcept nogil
cdef void close_workspace(Workspace* work) noexcept nogil
