# When rows go in. They wait until they fill a block, and a block goes in by rounds. Both depend
# only on the rows, so neither the cut into calls nor the threads can change the tree.
from libc.stdint cimport int32_t, int64_t

from birch._core.base.rows cimport Rows, contiguous_rows


# The rows of an unfinished block, in the narrowest type that holds them all.
cdef struct Waiting:
    char* data
    double* weights  # NULL while all are 1
    Py_ssize_t n_features
    int32_t count
    bint is_single

cdef struct Schedule:
    int32_t block_rows
    int32_t round_rows  # how many rows are routed together; shrinks while leaves overflow
    bint goes_by_drafts  # then each round is a block of its own
    bint is_drifting  # the last round moved the centre of all rows beyond chance
    Waiting waiting


cdef inline Rows waiting_rows(const Schedule* schedule) noexcept nogil:
    cdef const Waiting* waiting = &schedule.waiting
    return contiguous_rows(waiting.data, waiting.n_features, waiting.is_single, waiting.weights)


cdef inline int32_t rows_due(const Schedule* schedule) noexcept nogil:
    """Return how many rows make up the next block."""
    return schedule.round_rows if schedule.goes_by_drafts else schedule.block_rows


cdef Schedule first_schedule(
    Py_ssize_t n_features, int32_t block_rows, bint goes_by_drafts
) noexcept nogil
cdef double note_drift(Schedule* schedule, int32_t n_rows, double sample_rows) noexcept nogil
cdef void plan_next_round(
    Schedule* schedule, int32_t n_rows, int32_t n_deferred, double most_rows
) noexcept nogil
cdef void plan_next_draft(
    Schedule* schedule, int32_t n_founded, int32_t n_misled, int64_t n_entries, int64_t n_samples
) noexcept nogil

cdef int64_t waiting_bytes(const Schedule* schedule) noexcept nogil
cdef Py_ssize_t fill_waiting(Schedule* schedule, const Rows* rows, Py_ssize_t n_rows) noexcept nogil
cdef void keep_waiting(
    Schedule* schedule, const int32_t* kept, int32_t n_kept, int32_t* flags
) noexcept nogil
