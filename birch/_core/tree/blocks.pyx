"""Insert a block of rows, a round at a time.

A round routes many rows down the unchanged tree, lets each leaf absorb its share, and refreshes
the ancestors once. Rows that a full leaf defers open the next round, but for one per leaf, which
goes in as the paper says and splits it. Threads share out the work and never change its result.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.string cimport memcpy

from birch._core.tree.absorb cimport visit_leaf
from birch._core.tree.budget cimport insert_feature, keep_to_budget, may_add_entries
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, set_to_row, squared_gap
from birch._core.geometry.tables cimport total_of
from birch._core.tree.options cimport WIDE
from birch._core.tree.pages cimport (
    Page, entry_at, mark_stale, page_at, refresh_entry, refresh_stale, set_weight_cap,
)
from birch._core.tree.routing cimport Routes, route
from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.runtime cimport OK, threads_for
from birch._core.tree.workspace cimport Scratch, Visit


cdef enum:
    FEWEST_ROUND_ROWS = 32
    FEWEST_DRIFTING_ROWS = 256


cdef int32_t gather_visits(
    Tree* tree, const int32_t* routed, int32_t* order, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Join each leaf's runs into one visit, as a stretch of `order`; return their number."""
    cdef Page* leaf
    cdef Visit* visit
    cdef int32_t at = 0, n_visits = 0, index
    while at < n_rows:
        leaf = page_at(tree, work.leaves[at])
        if leaf.visit < 0:
            leaf.visit = n_visits
            work.visits[n_visits] = Visit(work.leaves[at], 0, 0, 0, 0)
            n_visits += 1
        work.visits[leaf.visit].count += work.lengths[at]
        at += work.lengths[at]
    at = 0
    for index in range(n_visits):
        visit = work.visits + index
        visit.start, visit.count, at = at, 0, at + visit.count
    at = 0
    while at < n_rows:
        visit = work.visits + page_at(tree, work.leaves[at]).visit
        memcpy(order + visit.start + visit.count, routed + at, work.lengths[at] * sizeof(int32_t))
        visit.count += work.lengths[at]
        at += work.lengths[at]
    return n_visits


cdef inline int32_t task_rows(int32_t n_rows) noexcept nogil:
    """Tasks decide the order of the visits, so they are cut by row count alone."""
    return max(n_rows // 256 * 32, 256)


cdef const int32_t* route_task(
    const Tree* tree, const Rows* rows, Routes routes, int32_t n_rows, int32_t task,
    Scratch* scratch,
) noexcept nogil:
    cdef int32_t start = task * task_rows(n_rows)
    return route(tree, rows, routes, start, min(task_rows(n_rows), n_rows - start), scratch)


cdef void visit_task(
    Tree* tree, const Rows* rows, int32_t index, Workspace* work, Scratch* scratch
) noexcept nogil:
    visit_leaf(tree, work.visits + index, rows, work.order, may_add_entries(tree), scratch)
    refresh_entry(tree, work.visits[index].leaf)


cdef int32_t absorb_round(
    Tree* tree, const Rows* rows, int32_t* queue, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Take the queue's first rows to their leaves; return the number of visits in work.order."""
    cdef double search_work = tree.plan.leaf_capacity * (rows.n_features + 2.0) / 4
    cdef int n_threads = threads_for(n_rows * (search_work + tree.plan.shape.width), work.n_threads)
    cdef int32_t n_tasks = (n_rows - 1) // task_rows(n_rows) + 1, n_visits, index
    cdef Routes routes = Routes(queue, work.spare, work.lengths, work.leaves)
    cdef const int32_t* routed = NULL
    cdef Visit* visit
    set_weight_cap(tree)
    if n_threads == 1:  # even a team of one makes system calls, which short rounds feel
        for index in range(n_tasks):
            routed = route_task(tree, rows, routes, n_rows, index, work.scratch)
        n_visits = gather_visits(tree, routed, work.order, n_rows, work)
        for index in range(n_visits):
            visit_task(tree, rows, index, work, work.scratch)
    else:
        for index in prange(n_tasks, num_threads=n_threads, schedule="dynamic"):
            routed = route_task(tree, rows, routes, n_rows, index, work.scratch + threadid())
        n_visits = gather_visits(tree, routed, work.order, n_rows, work)
        for index in prange(n_visits, num_threads=n_threads, schedule="dynamic"):
            visit_task(tree, rows, index, work, work.scratch + threadid())
    for index in range(n_visits):
        visit = work.visits + index
        tree.n_entries += visit.n_added
        page_at(tree, visit.leaf).visit = -1
        mark_stale(tree, page_at(tree, visit.leaf).parent)
    refresh_stale(tree, tree.root)
    return n_visits


cdef Status insert_row(Tree* tree, const Rows* rows, int32_t row, Workspace* work) noexcept nogil:
    cdef double weight = weight_at(rows, row)
    if rows.is_single:
        set_to_row(work.feature, <const float*>row_at(rows, row), weight, &tree.plan.shape)
    else:
        set_to_row(work.feature, <const double*>row_at(rows, row), weight, &tree.plan.shape)
    return insert_feature(tree, work.feature, work)


cdef void total_of_root(const Tree* tree, double* total) noexcept nogil:
    cdef const Page* root = page_at(tree, tree.root)
    total_of(total, entry_at(tree, root, 0), root.count, &tree.plan.shape)


cdef double rows_without_drift(
    const Tree* tree, const double* before, double* after
) noexcept nogil:
    """Return how long a round could have been without moving the tree's mean beyond chance.

    In many dimensions a new group is about as far from every node. Routed all at once it scatters
    over the whole tree; in short rounds its first rows draw the others after them.
    """
    total_of_root(tree, after)
    cdef double added = after[WEIGHT] - before[WEIGHT]
    if not added > 1e-9 * after[WEIGHT]:
        return INFINITY
    cdef double shift = squared_gap(after + MEAN, before + MEAN, tree.plan.shape.n_features)
    # The squared distance of the round's mean from the tree's: by chance, the variance over n_rows.
    cdef double offset = shift * (after[WEIGHT] / added) ** 2
    return 16 * after[SSE] / after[WEIGHT] / offset if offset > 0 else INFINITY


cdef Status run_round(
    Tree* tree, const Rows* rows, int32_t* done, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Process n_rows from position `done` of the queue, and advance it past those inserted."""
    cdef bint is_wide = rows.n_features >= WIDE
    cdef double most_rows = INFINITY
    if is_wide:
        total_of_root(tree, work.feature)
    cdef int32_t n_visits = absorb_round(tree, rows, work.queue + done[0], n_rows, work)
    if is_wide:
        most_rows = rows_without_drift(tree, work.feature, work.pool)
        tree.is_drifting = most_rows < n_rows
        most_rows = max(most_rows, FEWEST_DRIFTING_ROWS)
    cdef int32_t index, n_back, n_deferred = 0
    cdef const Visit* visit
    cdef const int32_t* deferred
    cdef Status status = OK
    done[0] += n_rows
    if tree.plan.max_delayed == 0:
        keep_to_budget(tree, work)
    for index in range(n_visits - 1, -1, -1):
        visit = work.visits + index
        deferred, n_back = work.order + visit.start, visit.n_deferred
        if n_back and status == OK:
            status = insert_row(tree, rows, deferred[0], work)
            if status == OK:
                deferred, n_back = deferred + 1, n_back - 1
        done[0] -= n_back
        n_deferred += n_back
        memcpy(work.queue + done[0], deferred, n_back * sizeof(int32_t))

    # Deferred rows are routed twice: sorted input wants short rounds, shuffled input long ones.
    if n_deferred > n_rows // 3:
        tree.round_rows = max(tree.round_rows // 2, FEWEST_ROUND_ROWS)
    elif n_deferred <= n_rows // 8 and n_rows == tree.round_rows:
        tree.round_rows *= 2
    if most_rows < 2 * n_rows:
        tree.round_rows = min(tree.round_rows, <int32_t>most_rows)
    tree.round_rows = min(tree.round_rows, tree.plan.block_rows)
    return status


cdef Status insert_block(
    Tree* tree, const Rows* rows, int32_t* n_rows, Workspace* work
) noexcept nogil:
    """Insert up to block_rows rows of positive weight.

    On return n_rows counts the rows that are still out, which is none unless the status is an
    error. Their numbers are the last of the block's items in work.queue.
    """
    cdef int32_t count = n_rows[0], done = 0, row, n_round
    cdef Status status = OK
    tree.has_ended &= count == 0
    for row in range(count):
        work.queue[row] = row
    if count and tree.n_entries == 0:
        status = insert_row(tree, rows, 0, work)
        done = status == OK
    while done < count and status == OK:
        n_round = min(tree.round_rows, count - done)
        status = run_round(tree, rows, &done, n_round, work)
    n_rows[0] = count - done
    return status
