from libc.stdint cimport int64_t

from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Entries, Entry, Span
from birch._core.index.index cimport Index
from birch._core.nodes.options cimport Budget, Options
from birch._core.nodes.pages cimport Pages
from birch._core.tree.schedule cimport Schedule
from birch._core.tree.threshold cimport Threshold


# Where the caller wants to be told which entry each of some rows ends up in, by its number.
cdef struct Journal:
    int64_t* numbers  # NULL if nobody asks; −1 for a row that is not in yet
    int64_t first_row  # among all that the tree has had
    int64_t count

cdef struct Tree:
    Options options  # with the defaults spelled out
    Budget budget

    Pages pages  # the nodes
    Threshold threshold  # what may merge
    Schedule schedule  # when rows go in

    Entries delayed  # what delay-split holds back
    Tree* outliers  # NULL without outlier_weight_ratio

    # What a numbered tree has learnt about its entries. It may be dropped at any time.
    Index index
    Span weights  # wide enough for all of them; `most` is 0 if they are unknown

    Journal journal
    int64_t n_samples
    bint has_faded  # then T may have fallen, and no longer bounds the older entries
    bint has_ended  # nothing has come in since the scan was ended
    int64_t revision  # counts changes, so that a reader knows when its snapshot is old

cdef Status create_tree(Tree** created, const Options* options, char* message) noexcept nogil
cdef void destroy_tree(Tree* tree) noexcept nogil
cdef Status hand_over(Tree** result, Tree* tree, Status status) noexcept nogil
cdef Status copy_without_waiting(Tree** copy, const Tree* tree) noexcept nogil
cdef Status copy_tree(Tree** copy, const Tree* tree) noexcept nogil
cdef void swap_trees(Tree* tree, Tree* other) noexcept nogil
cdef Status hold_back(Tree* tree, Entries entries) noexcept nogil
cdef int64_t tree_bytes(const Tree* tree) noexcept nogil
cdef const char* first_broken_invariant(const Tree* tree, Entry* scratch) noexcept nogil
