"""Insert a block of rows, a round at a time.

A round routes many rows down the unchanged tree, lets each leaf absorb its share, and refreshes
the ancestors once. Rows that a full leaf defers open the next round, but for one per leaf, which
goes in as the paper says and splits it. Threads share out the work and never change its result.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from birch._core.base.runtime cimport BAD_VALUE, INTERRUPTED, OK, interrupted, threads_for
from birch._core.geometry.boundary cimport Entries, Geometry, nth_entry, work_per_entry
from birch._core.geometry.kinds cimport BALANCED, D0
from birch._core.nodes.leaves cimport Round, visit_leaf
from birch._core.nodes.options cimport MOST_BLOCK_ROWS
from birch._core.nodes.pages cimport (
    Pages, height_of, mark_stale, page_at, refresh_stale, reserve_pages, total_of_node,
)
from birch._core.nodes.routing cimport route_round, work_per_row
from birch._core.nodes.workspace cimport Visit
from birch._core.tree.budget cimport keep_to_budget
from birch._core.tree.insert cimport insert_entry, may_add_entries
from birch._core.tree.schedule cimport note_drift, plan_next_round
from birch._core.tree.threshold cimport bounds_for


cdef enum:
    FEWEST_CODED_ROWS = 256  # in a round; fewer do not repay the fitting of their codes
    STRIDE = 32  # only in a full block; in fewer rows, strides gain little and loosen the summary
    ORDER_TRIALS = 40
    SORTED_TRIALS = 35  # which shuffled rows reach less than once in a million blocks


cdef int32_t absorb_round(
    Tree* tree, Rows rows, int32_t start, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Take a stretch of the queue to the leaves; return the number of visits."""
    cdef Pages* pages = &tree.pages
    if pages.geometry.code_words and n_rows >= FEWEST_CODED_ROWS and pages.geometry.plan_codes(
        &work.codes, &rows, work.routes.order + start, n_rows, tree.threshold.squared_reach
    ):
        rows.codes = &work.codes
    cdef double round_work = n_rows * work_per_row(pages) * (height_of(pages) + 1) / 2
    cdef int n_threads = threads_for(round_work, work.n_threads)
    cdef Round round = Round(
        rows=&rows, visitors=work.visitors, bounds=bounds_for(&tree.threshold, pages),
        may_grow=may_add_entries(tree), planned_rows=tree.schedule.round_rows,
    )
    cdef int32_t n_visits = route_round(pages, &rows, start, n_rows, n_threads, work), index
    if n_threads == 1:  # as in route_round
        for index in range(n_visits):
            visit_leaf(pages, &round, work.visits + index, work.scratch)
    else:
        for index in prange(n_visits, num_threads=n_threads, schedule="dynamic"):
            visit_leaf(pages, &round, work.visits + index, work.scratch + threadid())
    for index in range(n_visits):
        pages.n_entries += work.visits[index].n_added
        mark_stale(pages, page_at(pages, work.visits[index].leaf).parent)
    refresh_stale(pages, n_threads if height_of(pages) > 3 else 1)  # the leaves are done
    return n_visits


cdef Status insert_row(Tree* tree, const Rows* rows, int32_t row, Workspace* work) noexcept nogil:
    if not tree.pages.geometry.is_sound_row(rows, row):
        return BAD_VALUE
    tree.pages.geometry.set_to_row(&tree.pages.geometry, work.entry, rows, row)
    return insert_entry(tree, work.entry, work)


cdef int compare_visits(const void* a, const void* b) noexcept nogil:
    return (<const Visit*>a).first_deferred - (<const Visit*>b).first_deferred


cdef int32_t list_deferring(int32_t n_visits, Workspace* work) noexcept nogil:
    """Keep the visits that deferred rows, in the order of those rows, and return their number."""
    cdef int32_t count = 0, index
    for index in range(n_visits):
        if work.visits[index].n_deferred:
            work.visits[count] = work.visits[index]
            count += 1
    qsort(work.visits, count, sizeof(Visit), compare_visits)
    return count


cdef Status requeue_deferred(
    Tree* tree, const Rows* rows, int32_t* done, int32_t n_visits, Workspace* work
) noexcept nogil:
    """Insert each visit's first deferred row, and put the others back before position `done`."""
    cdef const int32_t* deferred
    cdef int32_t index, n_back
    cdef Status status = OK
    for index in range(list_deferring(n_visits, work) - 1, -1, -1):
        deferred, n_back = work.visitors + work.visits[index].start, work.visits[index].n_deferred
        if status == OK:
            status = insert_row(tree, rows, deferred[0], work)
            if status == OK:
                deferred, n_back = deferred + 1, n_back - 1
        done[0] -= n_back
        memcpy(work.routes.order + done[0], deferred, n_back * sizeof(int32_t))
    return status


cdef Status run_round(
    Tree* tree, const Rows* rows, int32_t* done, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Process n_rows from position `done` of the queue, and advance it past those inserted."""
    cdef Pages* pages = &tree.pages
    cdef const Geometry* geometry = &pages.geometry
    cdef int32_t stop = done[0] + n_rows
    cdef double most_rows = INFINITY
    if geometry.is_wide:
        total_of_node(pages, pages.root, work.entry)
    cdef int32_t n_visits = absorb_round(tree, rows[0], done[0], n_rows, work)
    if geometry.is_wide:
        total_of_node(pages, pages.root, work.pool)
        most_rows = note_drift(
            &tree.schedule, n_rows, geometry.drift_as_sample(geometry, work.entry, work.pool)
        )
    if tree.budget.max_delayed == 0:
        keep_to_budget(tree, work)
    done[0] = stop
    cdef Status status = requeue_deferred(tree, rows, done, n_visits, work)
    plan_next_round(&tree.schedule, n_rows, stop - done[0], most_rows)

    cdef double refreshing = n_visits * work_per_entry(geometry) * pages.layout.leaf_capacity
    if interrupted(work.watch, n_rows * work_per_row(pages) * height_of(pages) + refreshing):
        return INTERRUPTED
    return status


cdef bint looks_sorted(
    const Geometry* geometry, const Rows* rows, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Whether rows lie nearer to the next row than to one half a block on, far beyond chance."""
    cdef Entries others = Entries(work.pool, 2)
    cdef double squares[2]
    cdef int32_t half = n_rows // 2, n_nearer = 0, trial, row
    for trial in range(ORDER_TRIALS):
        row = trial * half // ORDER_TRIALS
        geometry.set_to_row(geometry, work.entry, rows, row)
        geometry.set_to_row(geometry, others.first, rows, row + 1)
        geometry.set_to_row(geometry, nth_entry(geometry, others, 1), rows, row + half)
        geometry.measure(geometry, D0, work.entry, others, squares)
        n_nearer += squares[0] < squares[1]
    return n_nearer >= SORTED_TRIALS


cdef void line_up(Tree* tree, const Rows* rows, int32_t n_rows, Workspace* work) noexcept nogil:
    """Queue a block's rows: in their order or, if that is sorted, in strides.

    Sorted rows all crowd into a few leaves, and most are deferred. In strides the first rows make
    room for the rest. Wide rows gain nothing by that.
    """
    cdef const Geometry* geometry = &tree.pages.geometry
    cdef int32_t* order = work.routes.order
    cdef int32_t n_strides = MOST_BLOCK_ROWS // STRIDE, first, i
    cdef bint may_stride = geometry.absorption == BALANCED and not geometry.is_wide
    if may_stride and n_rows == MOST_BLOCK_ROWS and looks_sorted(geometry, rows, n_rows, work):
        for first in range(STRIDE):
            for i in range(n_strides):
                order[first * n_strides + i] = first + i * STRIDE
    else:
        for i in range(n_rows):
            order[i] = i


cdef Status insert_block(
    Tree* tree, const Rows* rows, int32_t* n_rows, Workspace* work
) noexcept nogil:
    """Insert up to block_rows rows of positive weight. One that is not sound gives BAD_VALUE.

    On return n_rows counts the rows that are still out, which is none unless the status is an
    error. Their numbers are the last of the block's items in work.routes.order.
    """
    cdef int32_t count = n_rows[0], done = 0, n_round
    cdef Status status = OK
    tree.has_ended &= count == 0
    line_up(tree, rows, count, work)
    if count and tree.pages.n_entries == 0:
        if count >= tree.budget.max_entries:  # an arena that grows step by step gets no huge pages
            status = reserve_pages(&tree.pages, tree.pages.layout.usual_pages)
        if status == OK:
            status = insert_row(tree, rows, work.routes.order[0], work)
        done = status == OK
    while done < count and status == OK:
        n_round = min(tree.schedule.round_rows, count - done)
        status = run_round(tree, rows, &done, n_round, work)
    n_rows[0] = count - done
    return status
