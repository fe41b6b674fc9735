"""Answer a query without an index: for few targets or rows, and for rows far from all targets."""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.geometry.features cimport square_to_row
from birch._core.index.targets cimport consider, load_target
from birch._core.search.nearest cimport find_nearest, key_floats


cdef enum:
    TASK_ROWS = 1024  # at most; they share the cost of reading the targets
    FEWEST_TASK_ROWS = 64
    GROUP_VALUES = 32768  # of the targets that are searched together, which stay in cache
    FEWEST_IN_GROUP = 32
    MOST_IN_GROUP = 2048

cdef double STRETCH_WORK = 4e9  # multiply-adds for a thread between two looks for Ctrl-C


cdef Candidates load_group(
    const Targets* targets, Py_ssize_t first, Py_ssize_t count, double* buffer
) noexcept nogil:
    cdef Py_ssize_t d = targets.n_features, i
    cdef const double* point
    if targets.offsets == NULL and not targets.on_sphere:
        point = load_target(targets, first, NULL)
        return Candidates(point, targets.stride // <Py_ssize_t>sizeof(double), count, NULL, False)
    for i in range(count):
        point = load_target(targets, first + i, buffer + i * d)
        if point != buffer + i * d:
            memcpy(buffer + i * d, point, d * sizeof(double))
    return Candidates(buffer, d, count, NULL, False)


cdef inline void consider_choices(
    const Candidates* group, const int32_t* numbers, Query query, const int32_t* items,
    const int32_t* order, const int32_t* choices, Py_ssize_t count, Py_ssize_t d,
) noexcept nogil:
    cdef Rows rows = query.rows[0]  # copies that no store can alias
    cdef Py_ssize_t i
    cdef double square
    rows.n_features = d
    for i in range(count):
        square = square_to_row(group.means + choices[i] * group.stride, &rows, order[i])
        consider(&query, items[i], numbers[choices[i]], square)


cdef void try_group(
    const Candidates* group, const int32_t* numbers, const Query* query, const int32_t* items,
    Py_ssize_t n_items, float* keys,
) noexcept nogil:
    """Improve on some items' answers by some targets, whose numbers rise."""
    cdef int32_t order[TASK_ROWS]
    cdef int32_t choices[TASK_ROWS]
    cdef Py_ssize_t d = query.rows.n_features, count, i
    while n_items:
        count = min(n_items, TASK_ROWS)
        for i in range(count):
            order[i] = query.order[items[i]] if query.order else items[i]
        find_nearest(group, query.rows, order, count, choices, keys)
        if d == 2:  # on the narrowest rows loops cost more than arithmetic
            consider_choices(group, numbers, query[0], items, order, choices, count, 2)
        else:
            consider_choices(group, numbers, query[0], items, order, choices, count, d)
        items, n_items = items + count, n_items - count


cdef void run_task(
    const Targets* targets, const Query* query, const int32_t* items, Py_ssize_t n_items,
    Py_ssize_t group_size, double* buffer,
) noexcept nogil:
    cdef int32_t numbers[MOST_IN_GROUP]
    cdef float* keys = <float*>(buffer + group_size * targets.n_features)
    cdef Candidates group
    cdef Py_ssize_t first = 0, i
    while first < targets.count:
        group = load_group(targets, first, min(group_size, targets.count - first), buffer)
        for i in range(group.count):
            numbers[i] = first + i
        try_group(&group, numbers, query, items, n_items, keys)
        first += group_size


cdef Status try_every_target(
    const Targets* targets, const Query* query, const int32_t* items, Py_ssize_t n_items,
    int n_threads, Watch* watch,
) noexcept nogil:
    """Improve on the answers for the listed items of a query that has no listener."""
    if n_items == 0 or targets.count == 0:
        return OK
    cdef Py_ssize_t d = targets.n_features, first = 0, stop, task
    cdef Py_ssize_t group_size = min(max(GROUP_VALUES // d, FEWEST_IN_GROUP), MOST_IN_GROUP)
    cdef double row_work = targets.count * (d + 4.0)
    group_size = min(group_size, targets.count)
    n_threads = threads_for(n_items * row_work / 8, n_threads)
    cdef Py_ssize_t n_rows = <Py_ssize_t>(STRETCH_WORK / row_work)
    n_rows = min(max(n_rows, FEWEST_TASK_ROWS), TASK_ROWS)
    cdef Py_ssize_t n_tasks = ((n_items - 1) // (n_rows * n_threads) + 1) * n_threads
    n_rows = (n_items - 1) // n_tasks + 1
    n_tasks = (n_items - 1) // n_rows + 1
    cdef Py_ssize_t stretch = (<Py_ssize_t>(STRETCH_WORK / n_rows / row_work) + 1) * n_threads
    cdef Py_ssize_t own_doubles = group_size * d + key_floats(group_size, d) // 2 + 1
    cdef double* buffers = <double*>allocate(n_threads, own_doubles * sizeof(double))
    if buffers == NULL:
        return NO_MEMORY
    while first < n_tasks and not interrupted(watch, n_rows * row_work * (first > 0) * stretch):
        stop = min(first + stretch, n_tasks)
        for task in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            run_task(
                targets, query, items + task * n_rows, min(n_rows, n_items - task * n_rows),
                group_size, buffers + threadid() * own_doubles,
            )
        first = stop
    release(buffers)
    return OK if first == n_tasks else INTERRUPTED
