"""The nearest of very many targets, or all that lie within a bound.

The answers are exact, so an index is only a cache: it may be built late, dropped or never saved,
and nothing but time will tell. It is built once searching without it has cost as much as that.

Cells never change. New and moved targets are filed in a new, small tier of cells, and tiers of like
size are then filed again as one. So a target is filed about log n times, and in any order.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.runtime cimport (
    NO_MEMORY, OK, allocate, available_threads, reallocate, release,
)
from birch._core.index.cells cimport Cells, Filing, fill_cells, release_cells
from birch._core.index.columns cimport release_columns, renew_columns, search_columns
from birch._core.index.exhaustive cimport try_every_target
from birch._core.index.frame cimport FEWEST_PROJECTED, fit_frame, release_frame
from birch._core.index.probe cimport probe_cells
from birch._core.index.sifting cimport repays_sifting, sift_targets


cdef enum:
    TIER_RATIO = 2
    FRAME_GROWTH = 4  # of the targets, or of the squared reach, after which a frame is fitted anew
    TRIAL_ROWS = 32  # whose nearest targets tell what reach a query needs

cdef double REACH_MARGIN = 1.2  # on the second farthest trial row; then few others lie beyond


cdef void drop_tiers(Index* index, Py_ssize_t n_kept) noexcept nogil:
    while index.n_tiers > n_kept:
        index.n_tiers -= 1
        release_cells(&index.tiers[index.n_tiers])


cdef void clear_index(Index* index) noexcept nogil:
    """Free all that it holds. It may then be used again, for any targets."""
    drop_tiers(index, 0)
    release_frame(&index.frame)
    release_columns(&index.columns)
    release(index.tier_of)
    release(index.moved)
    release(index.keys)
    memset(index, 0, sizeof(Index))


cdef double cycles_without(const Targets* targets, Py_ssize_t n_rows) noexcept nogil:
    """Each target is read and converted once, and then takes twenty multiply-adds a cycle."""
    return targets.count * (targets.n_features + 8.0) * (2 + n_rows / 20.0)


cdef double cycles_to_file(const Index* index, const Targets* targets) noexcept nogil:
    cdef double d = targets.n_features, n_unfiled = index.n_moved + targets.count - index.n_known
    cdef double n_axes = min(d, 256.0) if targets.count >= FEWEST_PROJECTED else 1
    cdef double for_frame = 0 if index.frame.origin != NULL else 1e3 * d * n_axes
    return for_frame + n_unfiled * (300 + 8 * d + sqrt(n_unfiled) * (min(d, 64.0) + 4) / 8)


cdef void expect_rows(Index* index, const Targets* targets, Py_ssize_t n_rows) noexcept nogil:
    """Announce searches to come, so that the first builds the index if they all repay it."""
    index.debt = max(index.debt, cycles_without(targets, n_rows))


cdef Status find_reach(
    const Targets* targets, const Query* query, double* reach, int n_threads, Watch* watch
) noexcept nogil:
    cdef int32_t items[TRIAL_ROWS]
    cdef double squares[TRIAL_ROWS]
    cdef Py_ssize_t n_items = min(query.count, TRIAL_ROWS), i
    for i in range(TRIAL_ROWS):
        items[i] = i * query.count // n_items
    cdef Status status = try_every_target(targets, query, items, n_items, n_threads, watch)
    for i in range(n_items):
        squares[i] = query.squares[items[i]]
    reach[0] = REACH_MARGIN * value_of_rank(squares, n_items, max(n_items - 2, 0))
    return status


cdef Status renew_frame(
    Index* index, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    """Fit a frame if there is none, or if the targets or the reach have outgrown it."""
    cdef Frame* frame = &index.frame
    cdef double reach = query.squared_bound if query.listener != NULL else index.squared_reach
    if frame.origin != NULL and targets.count < FRAME_GROWTH * frame.n_fitted and (
        reach <= frame.squared_cap
    ):
        return OK
    cdef double usual_reach = index.squared_reach
    clear_index(index)
    index.squared_reach = usual_reach
    cdef Status status = OK
    if reach == 0 and query.squared_bound > 0:
        status = find_reach(targets, query, &reach, n_threads, watch)
    return fit_frame(frame, targets, reach, n_threads) if status == OK else status


cdef bint resize(void* pointer, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    cdef void* memory = reallocate((<void**>pointer)[0], count, size)
    if memory != NULL:
        (<void**>pointer)[0] = memory
    return memory != NULL


cdef Status learn_of_new_targets(Index* index, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t capacity = count + index.capacity // 2, number
    cdef Py_ssize_t key_bytes = index.frame.stride * sizeof(float)
    cdef bint keeps_keys = index.keys != NULL or (
        index.capacity == 0 and index.frame.basis != NULL and index.squared_reach > 0
    )
    if count > index.capacity:
        if not (
            resize(&index.tier_of, capacity, 1) and resize(&index.moved, capacity, sizeof(int32_t))
            and (not keeps_keys or resize(&index.keys, capacity, key_bytes))
        ):
            return NO_MEMORY
        index.capacity = capacity
    for number in range(index.n_known, count):
        index.tier_of[number], index.moved[index.n_moved] = UNFILED, number
        index.n_moved += 1
    index.n_known = count
    return OK


cdef void forget_from(Index* index, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_left = 0, i
    for i in range(index.n_moved):
        index.moved[n_left] = index.moved[i]
        n_left += index.moved[i] < count
    index.n_known, index.n_moved = count, n_left


cdef Py_ssize_t list_members(const Index* index, Py_ssize_t tier, int32_t* out) noexcept nogil:
    cdef const Cells* cells = &index.tiers[tier]
    cdef Py_ssize_t count = 0, lane
    cdef int32_t number
    for lane in range(cells.n_lanes):
        number = cells.numbers[lane]
        if 0 <= number < index.n_known and index.tier_of[number] == tier:
            out[count], count = number, count + 1
    return count


cdef Status file_targets(
    Index* index, const Targets* targets, int n_threads, Watch* watch
) noexcept nogil:
    """Make one new tier of the unfiled targets, and of the youngest tiers unless much larger."""
    cdef Py_ssize_t tier = index.n_tiers, count = index.n_moved, i
    while tier and (tier == MOST_TIERS or index.sizes[tier - 1] <= TIER_RATIO * count):
        tier -= 1
        count += index.sizes[tier]
    cdef int32_t* numbers = <int32_t*>allocate(count, sizeof(int32_t))
    if numbers == NULL:
        return NO_MEMORY
    count = index.n_moved
    memcpy(numbers, index.moved, count * sizeof(int32_t))
    for i in range(tier, index.n_tiers):
        count += list_members(index, i, numbers + count)
    for i in range(count):
        index.tier_of[numbers[i]] = tier
    index.sizes[tier] = count
    drop_tiers(index, tier)
    cdef Filing filing = Filing(
        numbers, count, index.keys, index.n_moved if index.keys != NULL else count
    )
    cdef Status status = fill_cells(
        &index.tiers[tier], &index.frame, targets, filing, n_threads, watch
    )
    index.n_tiers += status == OK
    release(numbers)
    return status


cdef Status bring_up_to_date(
    Index* index, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    cdef Status status = renew_frame(index, targets, query, n_threads, watch)
    if status == OK:
        status = learn_of_new_targets(index, targets.count)
    if status == OK and index.n_moved:
        status = file_targets(index, targets, n_threads, watch)
    index.n_moved, index.debt = 0, 0
    if status != OK:
        clear_index(index)
    return status


cdef Status search_beyond(
    double squared_cap, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    """Try every target for the rows whose answer may lie beyond the cap."""
    cdef int32_t* items = <int32_t*>allocate(query.count, sizeof(int32_t))
    cdef Py_ssize_t n_items = 0, i
    if items == NULL:
        return NO_MEMORY
    for i in range(query.count):
        items[n_items] = i
        n_items += query.squares[i] > squared_cap
    cdef Status status = try_every_target(targets, query, items, n_items, n_threads, watch)
    release(items)
    return status


cdef Status search_bits(
    Index* index, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    cdef Status status = learn_of_new_targets(index, targets.count)
    if status == OK and index.n_moved:
        status = renew_columns(&index.columns, targets, index.tier_of, n_threads)
    if status != OK:
        return status
    index.n_moved = 0
    return search_columns(&index.columns, targets, query, n_threads, watch)


cdef Status search_index(
    Index* index, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    """Answer a query of under 2³¹ rows.

    Since the last call, targets may have been added or taken off at the end. Those that have moved
    must have been noted, and may then be heard of twice by a listener.
    """
    cdef Py_ssize_t i
    for i in range(query.count):
        query.found[i], query.squares[i] = -1, query.squared_bound
    if targets.count < index.n_known:
        forget_from(index, targets.count)
    if query.count == 0 or targets.count == 0:
        return OK
    n_threads = available_threads(n_threads)
    if targets.are_bits:
        return search_bits(index, targets, query, n_threads, watch)
    if query.listener == NULL and query.order == NULL and repays_sifting(
        query.count, targets.count, targets.n_features
    ):
        return sift_targets(targets, query, n_threads, watch)
    index.debt += cycles_without(targets, query.count)
    if query.listener == NULL and (
        targets.count < fewest_indexed(targets.n_features)
        or index.debt < cycles_to_file(index, targets)
    ):
        return search_beyond(-INFINITY, targets, query, n_threads, watch)
    cdef Status status = bring_up_to_date(index, targets, query, n_threads, watch)
    if status == OK:
        status = probe_cells(
            &index.frame, index.tiers, index.n_tiers, targets, query, n_threads, watch
        )
    if status == OK and query.listener == NULL and query.squared_bound > index.frame.squared_cap:
        status = search_beyond(index.frame.squared_cap, targets, query, n_threads, watch)
    return status
