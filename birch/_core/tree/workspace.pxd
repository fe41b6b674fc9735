# Scratch memory for one call into a tree. It carries nothing from one call to the next.
from libc.stdint cimport int32_t

from birch._core.geometry.features cimport Line
from birch._core.tree.options cimport Plan
from birch._core.tree.pages cimport PageId
from birch._core.base.runtime cimport Status, Watch


cdef enum:
    REHOMED_LEAVES = 32  # a rebuild routes the entries of this many leaves at once

# What each thread has to itself.
cdef struct Scratch:
    float* keys
    Line* lines
    double* pairs  # a table of measures among the entries of two nodes

# Rows bound for one leaf, as a stretch of an array of row numbers.
cdef struct Visit:
    PageId leaf
    int32_t start
    int32_t count
    int32_t n_deferred  # rows that the leaf had no room for, moved to the front of the stretch
    int32_t n_added  # new entries

cdef struct Workspace:
    void* allocation
    int n_threads
    Scratch* scratch
    Watch* watch

    double* feature  # a row on its way in
    double* pool  # the entries of the nodes being split
    PageId* pool_children
    PageId* homes  # REHOMED_LEAVES × L

    # One item per row of a block.
    int32_t* queue
    int32_t* order
    int32_t* spare
    int32_t* lengths
    PageId* leaves
    Visit* visits

cdef Status open_workspace(Workspace* work, const Plan* plan, Watch* watch) noexcept nogil
cdef void close_workspace(Workspace* work) noexcept nogil
