from libc.stdint cimport int32_t, uint8_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.index.cells cimport Cells
from birch._core.index.columns cimport STALE, Columns
from birch._core.index.frame cimport Frame
from birch._core.index.targets cimport Query, Targets


cdef enum:
    MOST_TIERS = 32  # each is under half of the one before
    UNFILED = STALE  # so that for bits `tier_of` serves as the columns' flags

# What is known about some targets. All zeros is an index that knows nothing.
cdef struct Index:
    Columns columns  # for bits, in place of the frame and the tiers
    Frame frame
    Cells tiers[MOST_TIERS]  # from the oldest and largest on
    Py_ssize_t sizes[MOST_TIERS]  # of their targets that have not moved since, at most
    Py_ssize_t n_tiers
    uint8_t* tier_of  # for each target, where its current key is
    int32_t* moved  # the known targets that are UNFILED
    float* keys  # by number, if the targets will be filed again and projecting them is dear
    Py_ssize_t n_known  # targets from this number on are new
    Py_ssize_t n_moved
    Py_ssize_t capacity  # of those three arrays
    double debt  # cycles spent searching without an index since it was last brought up to date
    double squared_reach  # what most searches need, or 0 if the queries are to tell


cdef inline Py_ssize_t fewest_indexed(Py_ssize_t n_features) noexcept nogil:
    """Among fewer targets, finding a row's cells or its codes costs as much as trying them all."""
    return min(max(32768 // n_features, 64), 1024)


cdef inline void note_move(Index* index, Py_ssize_t target) noexcept nogil:
    if target < index.n_known and index.tier_of[target] != UNFILED:
        index.sizes[index.tier_of[target]] -= 1
        index.tier_of[target], index.moved[index.n_moved] = UNFILED, target
        index.n_moved += 1


cdef void clear_index(Index* index) noexcept nogil
cdef void expect_rows(Index* index, const Targets* targets, Py_ssize_t n_rows) noexcept nogil
cdef Status search_index(
    Index* index, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil
