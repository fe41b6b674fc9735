"""Phase 4's step: give each row its true nearest centre."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from birch._core.base.rows cimport rows_from
from birch._core.base.runtime cimport (
    NO_MEMORY, OK, allocate, available_threads, release, threads_for,
)
from birch._core.geometry.grouping cimport squares_to_own_centres
from birch._core.search.index cimport Index, clear_index, expect_rows, fewest_indexed, search_index
from birch._core.search.keys cimport Candidates
from birch._core.search.nearest cimport find_nearest, key_floats
from birch._core.search.targets cimport Query, Targets, targets_of


cdef enum:
    # Short tasks keep wide rows in cache for their distances; long ones share the cost of keys.
    TASK_ROWS = 2048  # at most
    FEWEST_TASK_ROWS = 256
    TASK_VALUES = 32768
    QUERY_ROWS = 65536  # put to an index at once
    GUESSING_PART = 4  # a guess looks at one feature in this many


cdef void search(
    const Rows* rows, const int32_t* order, int32_t n_rows, Points centres, Py_ssize_t* labels,
    float* keys,
) noexcept nogil:
    cdef Candidates candidates = Candidates(
        centres.first, centres.stride, centres.count, NULL, False
    )
    cdef int32_t choices[TASK_ROWS]
    cdef int32_t i
    find_nearest(&candidates, rows, order, n_rows, choices, keys)
    if order[n_rows - 1] == n_rows - 1:  # then all rows are listed, and this vectorises
        for i in range(n_rows):
            labels[i] = choices[i]
    else:
        for i in range(n_rows):
            labels[order[i]] = choices[i]


cdef void assign_task(
    Rows rows, int32_t n_rows, Points centres, const double* safe_squares, Py_ssize_t* labels,
    double* squares, float* keys,
) noexcept nogil:
    cdef int32_t order[TASK_ROWS]
    cdef double own_squares[TASK_ROWS]
    cdef Rows part = rows
    cdef int32_t row, i, n_doubtful = 0
    for row in range(n_rows):
        order[row] = row
    if safe_squares != NULL:
        part.n_features = (rows.n_features - 1) // GUESSING_PART + 1
        squares = squares if squares != NULL else &own_squares[0]
    search(&part, order, n_rows, centres, labels, keys)
    if squares != NULL:
        squares_to_own_centres(&rows, n_rows, centres, labels, squares)
    if safe_squares == NULL:
        return

    for row in range(n_rows):
        order[n_doubtful] = row
        n_doubtful += not squares[row] < safe_squares[labels[row]]
    if n_doubtful:
        search(&rows, order, n_doubtful, centres, labels, keys)
    for i in range(n_doubtful):
        part = rows_from(&rows, order[i])
        squares_to_own_centres(&part, 1, centres, labels + order[i], squares + order[i])


cdef Status assign_by_index(
    const Rows* rows, Py_ssize_t n_rows, Points centres, Py_ssize_t* labels, double* squares,
    int n_threads,
) noexcept nogil:
    cdef Targets targets = targets_of(centres, rows.n_features)
    cdef Py_ssize_t size = min(n_rows, QUERY_ROWS), start = 0, i
    cdef double* answers = <double*>allocate(size + 1, sizeof(double) + sizeof(int32_t))
    cdef Status status = OK if answers != NULL else NO_MEMORY
    cdef Rows rest
    cdef Query query = Query(&rest, NULL, 0, INFINITY, <int32_t*>(answers + size), NULL, NULL, NULL)
    cdef Index index
    memset(&index, 0, sizeof(Index))
    expect_rows(&index, &targets, n_rows)
    while start < n_rows and status == OK:
        rest, query.count = rows_from(rows, start), min(size, n_rows - start)
        query.squares = squares + start if squares != NULL else answers
        status = search_index(&index, &targets, &query, n_threads, NULL)
        for i in range(query.count):
            labels[start + i] = query.found[i]
        start += size
    clear_index(&index)
    release(answers)
    return status


cdef Status assign_rows(
    const Rows* rows, Py_ssize_t n_rows, Points centres, const double* safe_squares,
    Py_ssize_t* labels, double* squares, int n_threads,
) noexcept nogil:
    """`squares`, unless NULL, receives each row's squared distance to its centre.

    `safe_squares`, unless NULL, gives for each centre a squared distance within which no other can
    be nearer. Then a quarter of the features makes a guess, which that confirms for most rows.
    """
    if centres.count >= fewest_indexed(rows.n_features) and safe_squares == NULL:
        return assign_by_index(rows, n_rows, centres, labels, squares, n_threads)
    cdef Py_ssize_t d = rows.n_features, n_keys = key_floats(centres.count, d), task, start
    cdef double work_per_row = centres.count * (d + 4.0) / 8 + d
    n_threads = threads_for(n_rows * work_per_row, available_threads(n_threads))
    cdef Py_ssize_t most_rows = min(max(TASK_VALUES // d, FEWEST_TASK_ROWS), TASK_ROWS)
    cdef Py_ssize_t n_tasks = (n_rows // most_rows // n_threads + 1) * n_threads
    cdef Py_ssize_t task_rows = n_rows // n_tasks + 1
    cdef float* keys = <float*>allocate(n_keys, n_threads * sizeof(float))
    if keys == NULL:
        return NO_MEMORY
    n_tasks = (n_rows + task_rows - 1) // task_rows
    for task in prange(n_tasks, num_threads=n_threads, schedule="dynamic"):
        start = task * task_rows
        assign_task(
            rows_from(rows, start), min(task_rows, n_rows - start), centres, safe_squares,
            labels + start, squares + start if squares != NULL else NULL,
            keys + threadid() * n_keys,
        )
    release(keys)
    return OK
