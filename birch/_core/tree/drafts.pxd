from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Bounds, Entry
from birch._core.nodes.pages cimport Pages
from birch._core.nodes.workspace cimport Visit, Workspace
from birch._core.tree.tree cimport Tree


cdef enum:
    UNUSED = -1

# The entries that some rows would change or found. Each array has an item per row.
cdef struct Draft:
    void* allocation  # NULL until it is first made
    int32_t capacity  # in rows
    int32_t n_rows
    int32_t n_founded
    int32_t n_visits
    Visit* visits  # each has the items of its own rows, and uses the first n_added of them
    Entry* entries
    int32_t* numbers  # of each entry, or UNUSED; founded ones follow the tree's in the rows' order
    int32_t* joined  # for each row, the number of its entry

    # Scratch.
    int32_t* leaves
    int32_t* verdicts  # the slot that would take the row, REFUSED, or UNTRIED in that leaf
    double* nearest  # squared distances to the nearest entries; negative if nobody asked
    int32_t* listed
    int32_t* found
    int32_t* slots
    double* squares
    char* desks  # for each thread, room for a leaf with all the rows in it, and for searching that
    Py_ssize_t desk_bytes

# What all the steps of a draft have in common.
cdef struct Drafting:
    Draft* draft
    const Pages* pages
    Bounds bounds
    const Rows* rows
    bint asks_first  # the index, since most rows found entries and the leaves are dear to read


cdef inline void* scratch_on(const Drafting* job, char* desk) noexcept nogil:
    cdef Py_ssize_t most = job.draft.capacity + job.pages.layout.leaf_capacity
    return desk + most * job.pages.geometry.entry_bytes


cdef Drafting drafting(Draft* draft, const Tree* tree, const Rows* rows) noexcept nogil
cdef bint would_take(const Drafting* job, const Entry* entry, int32_t row) noexcept nogil
cdef double square_to(
    const Drafting* job, const Entry* entry, int32_t row, Entry* scratch
) noexcept nogil
cdef const Entry* note_nearest(
    const Drafting* job, const Tree* tree, int32_t row, Py_ssize_t answer
) noexcept nogil
cdef Status make_draft(
    Draft* draft, Tree* tree, const Rows* rows, int32_t n_rows, Workspace* work
) noexcept nogil
cdef void release_draft(Draft* draft) noexcept nogil
