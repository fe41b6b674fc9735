"""Answer a query of many narrow rows by cutting them into ever smaller boxes.

No row of a box is nearer to a target than the box is, and each is within some distance of one
target. So a box passes on to its parts only the targets within that distance (the filtering of
Kanungo and others, 2002). Nothing is built beforehand, and empty space costs nothing.
"""

from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from birch._core.base.ranks cimport index_of_least
from birch._core.base.rows cimport Rows, row_at
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.base.vector cimport real
from birch._core.index.exhaustive cimport try_group
from birch._core.index.targets cimport load_target
from birch._core.search.keys cimport Candidates
from birch._core.search.nearest cimport key_floats


cdef enum:
    TASK_ROWS = 65536  # at most; they share the cost of sifting
    MOST_PARTS = 27  # of a box
    PART_ROWS = 48  # on average, at least: a tile or two of the search
    FEW_TARGETS = 48  # trying so many costs a row less than another cut
    MOST_DEPTH = 24  # only rows of ever greater magnitudes go deeper
    GROUP = 256  # targets that are tried together
    LISTS = 5  # the room for a task's lists, in whole ones; each is at most 3/4 of the one before
    WORK_PER_ROW = 200

cdef double MARGIN = 1 + 1e-9  # a bound is rounded otherwise than the distance that it bounds

# Targets in the order of their numbers. Their values come axis by axis, and then the numbers.
cdef struct Shortlist:
    double* values
    Py_ssize_t count

cdef struct Box:
    double low[MOST_SIFTED_FEATURES]
    double high[MOST_SIFTED_FEATURES]

# Items of the query, and as many places to sort them into.
cdef struct Items:
    int32_t* first
    int32_t* spare
    Py_ssize_t count

# A thread's own.
cdef struct Sieve:
    const Query* query
    Rows rows
    uint8_t* parts  # one for each item
    double* squares  # one for each target
    double* group
    float* keys


cdef inline Box box_around(
    const Sieve* sieve, Items items, const real* x, Py_ssize_t d
) noexcept nogil:
    """`x` comes in only to select the rows' type."""
    cdef Box box
    cdef Py_ssize_t i, j
    for j in range(d):
        box.low[j], box.high[j] = INFINITY, -INFINITY
    for i in range(items.count):
        x = <const real*>row_at(&sieve.rows, items.first[i])
        for j in range(d):
            box.low[j], box.high[j] = min(box.low[j], x[j]), max(box.high[j], x[j])
    return box


cdef inline Shortlist within_reach(
    Shortlist given, Box box, double* squares, double* memory, Py_ssize_t d
) noexcept nogil:
    """Write the targets that may be the nearest to some point of a box."""
    cdef double square, value
    cdef Py_ssize_t i, j, count = 0
    for i in range(given.count):
        square = 0
        for j in range(d):
            value = given.values[j * given.count + i]
            value = max(value - box.low[j], box.high[j] - value)
            square += value * value
        squares[i] = square
    cdef double reach = squares[index_of_least(squares, given.count)] * MARGIN + DBL_MIN
    for i in range(given.count):
        square = 0
        for j in range(d):
            value = given.values[j * given.count + i]
            value = max(box.low[j] - value, value - box.high[j], 0.0)
            square += value * value
        squares[i] = square
    cdef int32_t* places = <int32_t*>squares  # written behind where those are read
    for i in range(given.count):
        square = squares[i]
        places[count] = i
        count += square <= reach
    for j in range(d + 1):
        for i in range(count):
            memory[j * count + i] = given.values[j * given.count + places[i]]
    return Shortlist(memory, count)


cdef inline void sort_into_parts(
    const Sieve* sieve, Items items, Box box, int n_cuts, int32_t* ends, const real* x, Py_ssize_t d
) noexcept nogil:
    """Move the items to their spare places, part by part, and write where each part ends."""
    cdef uint8_t* parts = sieve.parts
    cdef double extent = DBL_MIN * MOST_PARTS
    cdef Py_ssize_t i, j
    cdef int32_t part, at = 0
    for j in range(d):
        extent = max(extent, box.high[j] - box.low[j])
    cdef double scale = n_cuts / MARGIN / extent
    memset(ends, 0, MOST_PARTS * sizeof(int32_t))
    for i in range(items.count):
        x, part = <const real*>row_at(&sieve.rows, items.first[i]), 0
        for j in range(d):
            part = part * n_cuts + <int32_t>((x[j] - box.low[j]) * scale)
        parts[i] = part
        ends[part] += 1
    for i in range(MOST_PARTS):
        ends[i], at = at, at + ends[i]
    for i in range(items.count):
        at = ends[parts[i]]
        items.spare[at], ends[parts[i]] = items.first[i], at + 1


cdef void try_shortlist(const Sieve* sieve, Items items, Shortlist targets) noexcept nogil:
    cdef int32_t numbers[GROUP]
    cdef Py_ssize_t d = sieve.rows.n_features, start = 0, i, j
    cdef Candidates group = Candidates(sieve.group, d, 0, NULL, False)
    while start < targets.count:
        group.count = min(GROUP, targets.count - start)
        for i in range(group.count):
            numbers[i] = <int32_t>targets.values[d * targets.count + start + i]
            for j in range(d):
                sieve.group[i * d + j] = targets.values[j * targets.count + start + i]
        try_group(&group, numbers, sieve.query, items.first, items.count, sieve.keys)
        start += GROUP


cdef inline void sift_box(
    const Sieve* sieve, Items items, Shortlist given, double* memory, int depth, const real* x,
    Py_ssize_t d,
) noexcept nogil:
    cdef int32_t ends[MOST_PARTS]
    cdef Box box = box_around(sieve, items, x, d)
    cdef Shortlist kept = within_reach(given, box, sieve.squares, memory, d)
    cdef int32_t start = 0, part
    if kept.count <= FEW_TARGETS or items.count < 4 * PART_ROWS or depth == MOST_DEPTH:
        try_shortlist(sieve, items, kept)
        return
    # Each part costs a pass over the targets, and each level one over the rows.
    cdef Py_ssize_t n_parts = min(items.count // max(PART_ROWS, kept.count // 2), MOST_PARTS)
    cdef int n_cuts = 2
    while (n_cuts + 1.0) ** d <= n_parts:
        n_cuts += 1
    if 4 * kept.count > 3 * given.count:
        kept = given
    else:
        memory += (d + 1) * kept.count
    sort_into_parts(sieve, items, box, n_cuts, ends, x, d)
    for part in range(MOST_PARTS):
        if ends[part] > start:
            sift(
                sieve, Items(items.spare + start, items.first + start, ends[part] - start), kept,
                memory, depth + 1,
            )
        start = ends[part]


cdef inline void sift_by_width(
    const Sieve* sieve, Items items, Shortlist given, double* memory, int depth, const real* x
) noexcept nogil:
    if sieve.rows.n_features == 1:
        sift_box(sieve, items, given, memory, depth, x, 1)
    elif sieve.rows.n_features == 2:
        sift_box(sieve, items, given, memory, depth, x, 2)
    else:
        sift_box(sieve, items, given, memory, depth, x, 3)


cdef void sift(
    const Sieve* sieve, Items items, Shortlist given, double* memory, int depth
) noexcept nogil:
    """Answer some items. `memory` is for the lists of their box and of its parts."""
    if sieve.rows.is_single:
        sift_by_width(sieve, items, given, memory, depth, <const float*>NULL)
    else:
        sift_by_width(sieve, items, given, memory, depth, <const double*>NULL)


cdef inline Py_ssize_t task_doubles(
    Py_ssize_t n_rows, Py_ssize_t n_targets, Py_ssize_t d
) noexcept nogil:
    return (LISTS * (d + 1) + 1) * n_targets + GROUP * d + key_floats(GROUP, d) + 2 * n_rows


cdef void run_task(
    const Query* query, Shortlist targets, Py_ssize_t start, Py_ssize_t count, double* memory
) noexcept nogil:
    cdef Py_ssize_t d = query.rows.n_features, i
    cdef double* squares = memory + LISTS * (d + 1) * targets.count
    cdef double* group = squares + targets.count
    cdef float* keys = <float*>(group + GROUP * d)
    cdef int32_t* items = <int32_t*>keys + key_floats(GROUP, d)
    cdef uint8_t* parts = <uint8_t*>(items + 2 * count)
    cdef Sieve sieve = Sieve(query, query.rows[0], parts, squares, group, keys)
    for i in range(count):
        items[i] = start + i
    sift(&sieve, Items(items, items + count, count), targets, memory, 0)


cdef Status sift_targets(
    const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil:
    """Improve on the answers of a query that has neither an order nor a listener."""
    cdef Py_ssize_t d = targets.n_features, k = targets.count, first = 0, stop, task, i, j
    n_threads = threads_for(<double>query.count * WORK_PER_ROW, n_threads)
    cdef Py_ssize_t n_tasks = ((query.count - 1) // (TASK_ROWS * n_threads) + 1) * n_threads
    cdef Py_ssize_t n_rows = (query.count - 1) // n_tasks + 1, n_own = task_doubles(n_rows, k, d)
    cdef double* memory = <double*>allocate((d + 1) * k + n_threads * n_own, sizeof(double))
    cdef const double* point
    if memory == NULL:
        return NO_MEMORY
    cdef double* own = memory + (d + 1) * k
    for i in range(k):
        point, memory[d * k + i] = load_target(targets, i, own), i
        for j in range(d):
            memory[j * k + i] = point[j]
    n_tasks = (query.count - 1) // n_rows + 1
    while first < n_tasks and not interrupted(watch, <double>n_rows * WORK_PER_ROW * (first > 0)):
        stop = min(first + n_threads, n_tasks)
        for task in prange(first, stop, num_threads=n_threads, schedule="static"):
            run_task(
                query, Shortlist(memory, k), task * n_rows,
                min(n_rows, query.count - task * n_rows), own + threadid() * n_own,
            )
        first = stop
    release(memory)
    return OK if first == n_tasks else INTERRUPTED
