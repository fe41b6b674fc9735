"""The most similar of very many centroids of bits, exactly.

A tile has one vector for each bit, which tells the centroids that have it. Adding up the vectors of
a row's set bits, in binary and lane by lane, counts the bits that it shares with each centroid. So
time follows the set bits, and only logic instructions are needed.

A centroid of b bits that shares c with a row of a is at least t similar if c ≥ τ(a + b), with
τ = t / (1 + t). A lane starts at −b/4, which takes up most of that dependence on b. Then one
comparison rules out nearly all the lanes.
"""

from cython.parallel cimport prange
from libc.math cimport ceil
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memchr, memset

from birch._core.base.runtime cimport (
    CACHE_LINE, INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, reallocate, release, threads_for,
)
from birch._core.base.vector cimport (
    FLOAT_LANES, any_bits, load_ints, lowest_bit, majority, prefetch, spread_int, store_ints, vint,
)
from birch._core.geometry.counts cimport WORD_BITS, count_common, group_of, tanimoto_distance
from birch._core.index.targets cimport consider, load_target, row_of


cdef enum:
    LANES = 32 * FLOAT_LANES
    DIGITS = 16  # of a lane's score, which is signed
    FEW_DIGITS = 8  # enough for sparse rows and centroids
    AT_ONCE = 8  # columns; a row's list is padded to this with a column of zeros
    # A task's rows share each tile while it is in cache, and their lists stay there too.
    TASK_ROWS = 2048
    TASK_COLUMNS = 1 << 16
    FEWEST_TO_FETCH = 64

cdef double STRETCH_WORK = 3e8  # columns added, between two looks for Ctrl-C

# The columns follow.
cdef struct Tile:
    int32_t starts[DIGITS][FLOAT_LANES]  # −b/4
    int32_t sizes[LANES]  # b
    int32_t least, most
    int32_t padding[14]  # to a whole cache line, so that the columns are aligned

# A row, as the list of its columns.
cdef struct Probe:
    const int32_t* places  # in a tile
    int32_t n_set
    double share  # τ, for the most similar centroid so far

cdef struct Task:
    Probe probes[TASK_ROWS]
    int32_t places[TASK_COLUMNS]


cdef inline Tile* tile_at(const Columns* columns, Py_ssize_t index) noexcept nogil:
    return <Tile*>(columns.tiles[index] + -<uintptr_t>columns.tiles[index] % <uintptr_t>CACHE_LINE)


cdef inline int32_t* columns_of(const Tile* tile) noexcept nogil:
    return <int32_t*>(tile + 1)


cdef inline const uint64_t* centroid_at(const Targets* targets, Py_ssize_t number) noexcept nogil:
    return <const uint64_t*>load_target(targets, number, NULL)


cdef inline void set_lane(int32_t* vector, Py_ssize_t lane) noexcept nogil:
    (<uint32_t*>vector)[lane // 32] |= 1U << lane % 32


cdef void release_columns(Columns* columns) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(columns.n_tiles):
        release(columns.tiles[index])
    release(columns.tiles)


cdef inline Py_ssize_t list_places(
    int32_t* places, const uint64_t* bits, Py_ssize_t n_words
) noexcept nogil:
    cdef Py_ssize_t count = 0, j
    cdef uint64_t word
    for j in range(n_words):
        word = bits[j]
        while word:
            places[count] = (j * WORD_BITS + lowest_bit(word)) * FLOAT_LANES
            count, word = count + 1, word & (word - 1)
    return count


cdef void write_lane(
    Tile* tile, Py_ssize_t lane, const uint64_t* bits, Py_ssize_t n_words
) noexcept nogil:
    cdef int32_t places[WORD_BITS]
    cdef int32_t size = group_of(bits).n_set
    cdef Py_ssize_t j, i
    for j in range(n_words):
        for i in range(list_places(places, bits + j, 1)):
            set_lane(columns_of(tile) + j * WORD_BITS * FLOAT_LANES + places[i], lane)
    for j in range(DIGITS):
        if -(size // 4) >> j & 1:
            set_lane(tile.starts[j], lane)
    tile.sizes[lane] = size


cdef void renew_tile(
    Tile* tile, const Targets* targets, Py_ssize_t first, unsigned char* is_stale
) noexcept nogil:
    cdef Py_ssize_t count = min(LANES, targets.count - first), lane, j
    cdef int32_t stale[FLOAT_LANES]
    if memchr(is_stale, STALE, count) == NULL:
        return
    memset(stale, 0, sizeof(stale))
    for lane in range(count):
        if is_stale[lane] == STALE:
            set_lane(stale, lane)
    cdef vint kept = ~load_ints(stale)
    cdef int32_t* column = columns_of(tile)
    for j in range(DIGITS):
        store_ints(tile.starts[j], load_ints(tile.starts[j]) & kept)
    for j in range(targets.n_features * WORD_BITS):
        store_ints(column + j * FLOAT_LANES, load_ints(column + j * FLOAT_LANES) & kept)
    tile.least, tile.most = 1 << DIGITS, 0
    for lane in range(count):
        if is_stale[lane] == STALE:
            write_lane(tile, lane, centroid_at(targets, first + lane), targets.n_features)
        tile.least, tile.most = min(tile.least, tile.sizes[lane]), max(tile.most, tile.sizes[lane])
    memset(is_stale, 0, count)


cdef Status renew_columns(
    Columns* columns, const Targets* targets, unsigned char* is_stale, int n_threads
) noexcept nogil:
    """Write the targets that are flagged as STALE, as all new ones must be, and clear the flags."""
    cdef Py_ssize_t n_tiles = (targets.count - 1) // LANES + 1, index
    cdef Py_ssize_t size = sizeof(Tile) + (targets.n_features * WORD_BITS + 1) * (LANES // 8)
    cdef void* memory
    if n_tiles > columns.capacity:
        memory = reallocate(columns.tiles, 2 * n_tiles, sizeof(char*))
        if memory == NULL:
            return NO_MEMORY
        columns.tiles, columns.capacity = <char**>memory, 2 * n_tiles
    while columns.n_tiles < n_tiles:
        memory = allocate(size + CACHE_LINE, 1)
        if memory == NULL:
            return NO_MEMORY
        columns.tiles[columns.n_tiles] = <char*>memset(memory, 0, size + CACHE_LINE)
        columns.n_tiles += 1
    n_threads = threads_for(<double>n_tiles * size / 4, n_threads)
    for index in prange(n_tiles, num_threads=n_threads, schedule="dynamic"):
        renew_tile(tile_at(columns, index), targets, index * LANES, is_stale + index * LANES)
    return OK


cdef inline vint add_three(vint* digit, vint a, vint b) noexcept nogil:
    """Add two vectors of bits to a digit, and return the carry."""
    cdef vint own = digit[0]
    digit[0] = own ^ a ^ b
    return majority(own, a, b)


cdef inline vint add_four(vint* digits, const int32_t* columns, const int32_t* at) noexcept nogil:
    cdef vint first = add_three(digits, load_ints(columns + at[0]), load_ints(columns + at[1]))
    cdef vint second = add_three(digits, load_ints(columns + at[2]), load_ints(columns + at[3]))
    return add_three(digits + 1, first, second)


cdef inline void score_lanes(
    vint* digits, const Tile* tile, const Probe* probe, Py_ssize_t n_digits
) noexcept nogil:
    """Harley and Seal's adder. The last digit is flipped, so that scores order as unsigned."""
    cdef const int32_t* places = probe.places
    cdef vint carry, second
    cdef Py_ssize_t p
    for p in range(n_digits):
        digits[p] = load_ints(tile.starts[p])
    while places < probe.places + probe.n_set:
        carry = add_four(digits, columns_of(tile), places)
        second = add_four(digits, columns_of(tile), places + 4)
        carry = add_three(digits + 2, carry, second)
        for p in range(3, n_digits):
            digits[p], carry = digits[p] ^ carry, digits[p] & carry
        places += <int>AT_ONCE
    digits[n_digits - 1] = ~digits[n_digits - 1]


cdef inline vint hopeful_lanes(
    const vint* digits, const Tile* tile, const Probe* probe, Py_ssize_t n_digits
) noexcept nogil:
    cdef double excess = probe.share - 0.25
    cdef int32_t size = tile.least if excess > 0 else tile.most
    cdef double least = probe.share * probe.n_set + excess * size
    cdef int32_t bar = <int32_t>ceil(least - 1e-9) + (1 << (n_digits - 1))
    cdef vint lanes = spread_int(-1), low_bits = spread_int(~bar)
    cdef Py_ssize_t p
    for p in range(n_digits):
        lanes = majority(lanes, digits[p], low_bits << <int>(31 - p) >> 31)
    return lanes if bar >> n_digits == 0 else spread_int(0)


cdef inline void try_lanes(
    const Query* query, Py_ssize_t i, Probe* probe, const Tile* tile, Py_ssize_t first,
    vint chosen, const vint* digits, Py_ssize_t n_digits,
) noexcept nogil:
    cdef int32_t words[DIGITS + 1][FLOAT_LANES]
    cdef uint32_t lanes
    cdef int32_t word, lane, score, size
    cdef Py_ssize_t p
    for p in range(n_digits):
        store_ints(words[p], digits[p])
    store_ints(words[DIGITS], chosen)
    for word in range(FLOAT_LANES):
        lanes = words[DIGITS][word]
        while lanes:
            lane, lanes, score = lowest_bit(lanes), lanes & (lanes - 1), -(1 << (n_digits - 1))
            for p in range(n_digits):
                score += (words[p][word] >> lane & 1) << p
            size = tile.sizes[32 * word + lane]
            consider(
                query, i, first + 32 * word + lane,
                tanimoto_distance(score + size // 4, probe.n_set, size),
            )
    probe.share = (1 - query.squares[i]) / (2 - query.squares[i])


cdef inline void search_tile(
    const Query* query, Py_ssize_t i, Probe* probe, const Tile* tile, Py_ssize_t first, vint live,
    Py_ssize_t n_digits,
) noexcept nogil:
    """The lanes of the highest score go first, since they may rule out the others."""
    cdef vint digits[DIGITS]
    cdef Py_ssize_t p
    score_lanes(digits, tile, probe, n_digits)
    cdef vint lanes = hopeful_lanes(digits, tile, probe, n_digits) & live, top = lanes
    if not any_bits(lanes):
        return
    for p in reversed(range(n_digits)):
        top = top & digits[p] if any_bits(top & digits[p]) else top
    try_lanes(query, i, probe, tile, first, top, digits, n_digits)
    lanes = lanes & ~top & hopeful_lanes(digits, tile, probe, n_digits)
    if any_bits(lanes):
        try_lanes(query, i, probe, tile, first, lanes, digits, n_digits)


cdef void search_tiles(
    const Columns* columns, const Targets* targets, const Query* query, Py_ssize_t start,
    Py_ssize_t n_rows, Probe* probes,
) noexcept nogil:
    cdef int32_t live[FLOAT_LANES]
    cdef const Tile* tile
    cdef const char* coming
    cdef Py_ssize_t index, first, i, line
    # The rows share out the fetching of the next tile, if they will read most of it.
    cdef Py_ssize_t n_lines = targets.n_features * WORD_BITS * (LANES // 8) // CACHE_LINE
    cdef Py_ssize_t share = n_lines // n_rows + 1 if n_rows >= FEWEST_TO_FETCH else 0
    for index in range((targets.count - 1) // LANES + 1):
        tile, first = tile_at(columns, index), index * LANES
        memset(live, 0 if targets.count - first < LANES else 255, sizeof(live))
        for i in range(targets.count - first if targets.count - first < LANES else 0):
            set_lane(live, i)
        coming = <const char*>tile_at(columns, min(index + 1, columns.n_tiles - 1))
        for i in range(n_rows):
            for line in range(i * share, min((i + 1) * share, n_lines)):
                prefetch(coming + line * CACHE_LINE)
            if query.squares[start + i] == 0 or (probes[i].n_set == 0 < tile.least):
                continue
            if max(probes[i].n_set, tile.most // 4) < 1 << (FEW_DIGITS - 1):
                search_tile(query, start + i, probes + i, tile, first, load_ints(live), FEW_DIGITS)
            else:
                search_tile(query, start + i, probes + i, tile, first, load_ints(live), DIGITS)


cdef void run_task(
    const Columns* columns, const Targets* targets, const Query* query, Py_ssize_t start,
    Py_ssize_t stop, Task* task,
) noexcept nogil:
    """Take as many rows at a time as their lists have room."""
    cdef Py_ssize_t n_bits = targets.n_features * WORD_BITS, n_rows, used, n_set
    cdef const uint64_t* row
    while start < stop:
        n_rows = used = 0
        while start + n_rows < stop and used + n_bits <= TASK_COLUMNS:
            row = <const uint64_t*>row_of(query, start + n_rows)
            n_set = list_places(task.places + used, row, targets.n_features)
            task.probes[n_rows] = Probe(&task.places[used], n_set, 0)
            query.found[start + n_rows], query.squares[start + n_rows] = 0, 1
            n_rows, used = n_rows + 1, used + n_set
            while used % AT_ONCE:
                task.places[used], used = n_bits * FLOAT_LANES, used + 1
        search_tiles(columns, targets, query, start, n_rows, task.probes)
        start += n_rows


cdef Status search_columns(
    const Columns* columns, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    """The query's bound and listener do not count: each row gets its most similar target."""
    cdef const uint64_t* row = <const uint64_t*>row_of(query, 0)
    cdef double row_work = columns.n_tiles * (count_common(row, row, targets.n_features) + 64.0)
    n_threads = threads_for(4 * query.count * row_work, n_threads)
    cdef Py_ssize_t most = min(<Py_ssize_t>(STRETCH_WORK / row_work) + 1, TASK_ROWS), start = 0
    cdef Py_ssize_t n_rows, thread
    cdef Task* tasks = <Task*>allocate(n_threads, sizeof(Task))
    if tasks == NULL:
        return NO_MEMORY
    while start < query.count and not interrupted(watch, (start > 0) * most * row_work):
        n_rows = min(most * n_threads, query.count - start)
        for thread in prange(n_threads, num_threads=n_threads, schedule="static"):
            run_task(
                columns, targets, query, start + thread * n_rows // n_threads,
                start + (thread + 1) * n_rows // n_threads, tasks + thread,
            )
        start += n_rows
    release(tasks)
    return OK if start == query.count else INTERRUPTED
