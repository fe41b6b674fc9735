# When rows go in. They wait until they fill a block, and a block goes in by rounds. Both depend
# only on the rows, so neither the cut into calls nor the threads can change the tree.
from libc.stdint cimport int32_t, int64_t

from birch._core.base.rows cimport Rows, contiguous_rows
from birch._core.base.runtime cimport Status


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
    # Under a half-life, the entries fade only when a block goes in. Until then each waiting row's
    # weight is raised by as much as they will have faded at its turn.
    double decay  # 1 / half_life, or 0
    int32_t age  # the rows since they last faded, those of weight 0 included


cdef inline double least_weight() noexcept nogil:
    """Fading takes no weight below this, so that products of weights stay above 0."""
    return 1e-100


cdef inline Rows waiting_rows(const Schedule* schedule) noexcept nogil:
    cdef const Waiting* waiting = &schedule.waiting
    return contiguous_rows(waiting.data, waiting.n_features, waiting.is_single, waiting.weights)


cdef inline int32_t rows_due(const Schedule* schedule) noexcept nogil:
    """Return how many rows make up the next block."""
    return schedule.round_rows if schedule.goes_by_drafts else schedule.block_rows


cdef inline int32_t rows_to_come(const Schedule* schedule) noexcept nogil:
    """Return how many more the next block needs. Only a fading tree counts those of weight 0."""
    return max(rows_due(schedule) - max(schedule.age, schedule.waiting.count), 0)


cdef Schedule first_schedule(
    Py_ssize_t n_features, int32_t block_rows, bint goes_by_drafts, double half_life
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
cdef Status copy_waiting(Schedule* schedule, const Rows* rows, int32_t n_rows) noexcept nogil
cdef Status scale_waiting(Schedule* schedule, double factor) noexcept nogil
cdef void keep_waiting(
    Schedule* schedule, const int32_t* kept, int32_t n_kept, int32_t* flags
) noexcept nogil
