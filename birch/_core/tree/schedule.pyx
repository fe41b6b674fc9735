"""The length of the rounds, and the rows that wait for their block to fill."""

from libc.math cimport exp2
from libc.string cimport memcpy, memmove, memset

from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, reallocate


cdef enum:
    FEWEST_ROUND_ROWS = 32  # a tile of the search
    FEWEST_DRIFTING_ROWS = 256  # wide rows in shorter rounds would leave each node's tiles empty
    # Deferred rows are routed twice: sorted input wants short rounds, shuffled input long ones.
    # Rounds halve if over one row in MANY is deferred, and double up to one in FEW.
    MANY = 3
    FEW = 8

    # New entries are compared with each other in a draft, so a round is to found few of them: one
    # for each SMALL_PART there are, up to USUAL_FOUNDED, or one for each LARGE_PART.
    SMALL_PART = 8
    USUAL_FOUNDED = 512
    LARGE_PART = 256
    # Readers draft the waiting rows again, so these are at most one in so many of all rows.
    WAITING_PART = 128
    # Rows are routed by the entries as they were before the round. If that misleads more than one
    # absorbable row in so many, rounds halve. Short ones see at most one such row, so they must
    # grow back slowly: e-fold in so many rows.
    MISLED_PART = 150
    REGROWTH_ROWS = 320

    EXACT_AGES = 16  # one growth in so many is computed outright, and the next ones from that

cdef double CHANCE = 16  # a squared drift within four standard errors may be chance


cdef Schedule first_schedule(
    Py_ssize_t n_features, int32_t block_rows, bint goes_by_drafts, double half_life
) noexcept nogil:
    return Schedule(
        block_rows=block_rows, round_rows=min(FEWEST_ROUND_ROWS, block_rows), is_drifting=False,
        goes_by_drafts=goes_by_drafts, decay=1 / half_life if half_life > 0 else 0, age=0,
        waiting=Waiting(data=NULL, weights=NULL, n_features=n_features, count=0, is_single=False),
    )


cdef double note_drift(Schedule* schedule, int32_t n_rows, double sample_rows) noexcept nogil:
    """Take in a round's drift_as_sample, and return how long it should have been at most.

    In many dimensions a new group is about as far from every node. Routed all at once it scatters
    over the whole tree; in short rounds its first rows draw the others after them.
    """
    schedule.is_drifting = CHANCE * sample_rows < n_rows
    return max(CHANCE * sample_rows, <double>FEWEST_DRIFTING_ROWS)


cdef void plan_next_round(
    Schedule* schedule, int32_t n_rows, int32_t n_deferred, double most_rows
) noexcept nogil:
    if n_deferred > n_rows // MANY:
        schedule.round_rows = max(schedule.round_rows // 2, FEWEST_ROUND_ROWS)
    elif n_deferred <= n_rows // FEW and n_rows == schedule.round_rows:
        schedule.round_rows *= 2
    if most_rows < 2 * n_rows:  # a short round says little about much longer ones
        schedule.round_rows = min(schedule.round_rows, <int32_t>most_rows)
    schedule.round_rows = min(schedule.round_rows, schedule.block_rows)


cdef void plan_next_draft(
    Schedule* schedule, int32_t n_founded, int32_t n_misled, int64_t n_entries, int64_t n_samples
) noexcept nogil:
    cdef int64_t wanted = max(min(n_entries // SMALL_PART, USUAL_FOUNDED), n_entries // LARGE_PART)
    wanted = max(wanted, FEWEST_ROUND_ROWS)
    cdef int64_t n_rows = schedule.round_rows, growth
    if n_misled * MISLED_PART > n_rows - n_founded + n_misled:
        n_rows //= 2
    else:  # the row count serves as a die that rounds the growth
        growth = (n_rows * n_rows + n_samples % REGROWTH_ROWS) // REGROWTH_ROWS
        n_rows += min(growth, n_rows // 4 + 1)
    n_rows = min(n_rows, schedule.round_rows * wanted // max(n_founded, 1))
    n_rows = min(n_rows, max(n_samples // WAITING_PART, FEWEST_ROUND_ROWS))
    schedule.round_rows = min(max(n_rows, 1), schedule.block_rows)


cdef int64_t waiting_bytes(const Schedule* schedule) noexcept nogil:
    cdef int64_t row_bytes = waiting_rows(schedule).stride if schedule.waiting.data != NULL else 0
    if schedule.waiting.weights != NULL:
        row_bytes += sizeof(double)
    return schedule.block_rows * row_bytes


cdef inline Status prepare_weights(Schedule* schedule) noexcept nogil:
    cdef Waiting* waiting = &schedule.waiting
    cdef int32_t row
    if waiting.weights == NULL:
        waiting.weights = <double*>allocate(schedule.block_rows, sizeof(double))
        if waiting.weights == NULL:
            return NO_MEMORY
        for row in range(waiting.count):
            waiting.weights[row] = 1
    return OK


cdef inline Status prepare_waiting(Schedule* schedule, const Rows* rows) noexcept nogil:
    """Make the buffer able to hold rows of this kind, exactly."""
    cdef Waiting* waiting = &schedule.waiting
    cdef Py_ssize_t d = rows.n_features, i
    cdef void* memory
    if waiting.data == NULL or (waiting.is_single and not rows.is_single):
        memory = reallocate(waiting.data, schedule.block_rows, rows.stride)
        if memory == NULL:
            return NO_MEMORY
        for i in range(waiting.count * d - 1, -1, -1):
            (<double*>memory)[i] = (<float*>memory)[i]
        waiting.data, waiting.is_single = <char*>memory, rows.is_single
    return prepare_weights(schedule) if rows.weights != NULL or schedule.decay else OK


cdef inline void append_rows(
    Schedule* schedule, const Rows* rows, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Waiting* waiting = &schedule.waiting
    cdef Py_ssize_t d = rows.n_features, i
    if waiting.is_single == rows.is_single:
        memcpy(waiting.data + waiting.count * rows.stride, row_at(rows, start), count * rows.stride)
    else:
        for i in range(count * d):
            (<double*>waiting.data)[waiting.count * d + i] = (<const float*>row_at(rows, start))[i]
    if waiting.weights != NULL:
        for i in range(count):
            waiting.weights[waiting.count + i] = weight_at(rows, start + i)
    waiting.count += count


cdef inline void count_age(Schedule* schedule, int32_t n_rows, bint are_kept) noexcept nogil:
    """Raise the weights of the last rows, by a growth that depends on their age alone."""
    cdef double* weights = schedule.waiting.weights + schedule.waiting.count - n_rows
    cdef double step = exp2(schedule.decay), growth = 0
    cdef int32_t stop = schedule.age + n_rows, age
    for age in range(schedule.age // EXACT_AGES * EXACT_AGES, stop if are_kept else 0):
        growth = growth * step if age % EXACT_AGES else exp2((age + 1) * schedule.decay)
        if age >= schedule.age:
            weights[age - schedule.age] *= growth
    schedule.age = stop


cdef Py_ssize_t fill_waiting(
    Schedule* schedule, const Rows* rows, Py_ssize_t n_rows
) noexcept nogil:
    """Copy contiguous rows until the block is full, less those of weight 0; return how many
    were read, or −1 for want of memory."""
    cdef Py_ssize_t row = 0, count, most
    cdef bint are_kept
    if prepare_waiting(schedule, rows) != OK:
        return -1
    while row < n_rows and rows_to_come(schedule):
        most, are_kept = min(n_rows - row, rows_to_come(schedule)), weight_at(rows, row) > 0
        count = most if rows.weights == NULL else 1
        while count < most and are_kept == (rows.weights[row + count] > 0):
            count += 1
        if are_kept:
            append_rows(schedule, rows, row, count)
        if schedule.decay:
            count_age(schedule, count, are_kept)
        row += count
    return row


cdef Status copy_waiting(Schedule* schedule, const Rows* rows, int32_t n_rows) noexcept nogil:
    """Add rows that waited elsewhere, just as they are. The block has room for them."""
    if n_rows and prepare_waiting(schedule, rows) != OK:
        return NO_MEMORY
    if n_rows:
        append_rows(schedule, rows, 0, n_rows)
    return OK


cdef Status scale_waiting(Schedule* schedule, double factor) noexcept nogil:
    cdef int32_t row
    if schedule.waiting.count and prepare_weights(schedule) != OK:
        return NO_MEMORY
    for row in range(schedule.waiting.count):
        schedule.waiting.weights[row] = max(factor * schedule.waiting.weights[row], least_weight())
    return OK


cdef void keep_waiting(
    Schedule* schedule, const int32_t* kept, int32_t n_kept, int32_t* flags
) noexcept nogil:
    """Drop all waiting rows but the listed ones. `flags` is scratch, one per waiting row."""
    cdef Waiting* waiting = &schedule.waiting
    cdef Rows rows = waiting_rows(schedule)
    cdef int32_t row, count = waiting.count
    waiting.count = 0
    if n_kept == 0:
        return
    memset(flags, 0, count * sizeof(int32_t))
    for row in range(n_kept):
        flags[kept[row]] = True
    for row in range(count):
        if flags[row]:
            memmove(waiting.data + waiting.count * rows.stride, row_at(&rows, row), rows.stride)
            if waiting.weights != NULL:
                waiting.weights[waiting.count] = waiting.weights[row]
            waiting.count += 1
