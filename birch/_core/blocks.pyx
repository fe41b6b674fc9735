"""Insert a block of rows, a round at a time.

A round routes many rows down the unchanged tree, lets each leaf absorb its share, and refreshes
the ancestors once. Rows that a full leaf defers open the next round, but for one per leaf, which
goes in as the paper says and splits it. Threads share out the work and never change its result.
"""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset

from birch._core.absorb cimport choose_entries, visit_leaf
from birch._core.budget cimport insert_feature, keep_to_budget, may_add_entries
from birch._core.features cimport set_to_row
from birch._core.options cimport MOST_ENTRIES
from birch._core.pages cimport (
    Page, PageId, children_of, height_of, mark_stale, page_at, refresh_entry, refresh_stale,
)
from birch._core.rows cimport row_at, weight_at
from birch._core.runtime cimport OK, threads_for
from birch._core.workspace cimport Scratch, Visit


cdef enum:
    FEWEST_ROUND_ROWS = 32


cdef void route(
    const Tree* tree, PageId node, const Rows* rows, int32_t* order, int32_t* spare,
    int32_t start, int32_t n_rows, Workspace* work, Scratch* scratch,
) noexcept nogil:
    """Sort a stretch of `order` by leaf, swapping it with `spare` at each level.

    At the start of each leaf's run, note the leaf in `destinations` and the length in `choices`.
    """
    cdef int32_t ends[MOST_ENTRIES]
    cdef const Page* page = page_at(tree, node)
    cdef int32_t* choices = work.choices + start
    cdef int32_t i, slot, at = start
    if page.level == 0:
        work.destinations[start], choices[0] = node, n_rows
        return
    choose_entries(tree, page, rows, order + start, n_rows, choices, scratch)
    memset(ends, 0, page.count * sizeof(int32_t))
    for i in range(n_rows):
        ends[choices[i]] += 1
    for slot in range(page.count):
        ends[slot], at = at, at + ends[slot]
    for i in range(n_rows):
        slot = choices[i]
        at = ends[slot]
        ends[slot] = at + 1
        spare[at] = order[start + i]
    for slot in range(page.count):
        if ends[slot] > start:
            route(
                tree, children_of(tree, page)[slot], rows, spare, order, start, ends[slot] - start,
                work, scratch,
            )
        start = ends[slot]


cdef int32_t gather_visits(
    Tree* tree, const int32_t* routed, int32_t* order, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Join each leaf's runs into one visit, as a stretch of `order`; return their number."""
    cdef Page* leaf
    cdef Visit* visit
    cdef int32_t at = 0, n_visits = 0, index
    while at < n_rows:
        leaf = page_at(tree, work.destinations[at])
        if leaf.visit < 0:
            leaf.visit = n_visits
            work.visits[n_visits] = Visit(work.destinations[at], 0, 0, 0, 0)
            n_visits += 1
        work.visits[leaf.visit].count += work.choices[at]
        at += work.choices[at]
    at = 0
    for index in range(n_visits):
        visit = work.visits + index
        visit.start, visit.count, at = at, 0, at + visit.count
    at = 0
    while at < n_rows:
        visit = work.visits + page_at(tree, work.destinations[at]).visit
        memcpy(order + visit.start + visit.count, routed + at, work.choices[at] * sizeof(int32_t))
        visit.count += work.choices[at]
        at += work.choices[at]
    return n_visits


cdef inline double work_per_row(const Tree* tree) noexcept nogil:
    return tree.plan.leaf_capacity * (tree.plan.shape.n_features + 8.0) / 4 + tree.plan.shape.width


cdef int32_t absorb_round(
    Tree* tree, const Rows* rows, int32_t* queue, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Take the queue's first rows to their leaves; return the number of visits in work.order."""
    # Tasks are cut by row count alone, since they decide the order of the visits.
    cdef int32_t task_rows = max(tree.plan.block_rows // 8, 256), task, index
    cdef int n_threads = threads_for(n_rows * work_per_row(tree), work.n_threads)
    cdef bint may_grow = may_add_entries(tree)
    cdef Visit* visit
    for task in prange((n_rows - 1) // task_rows + 1, num_threads=n_threads, schedule="dynamic"):
        route(
            tree, tree.root, rows, queue, work.spare, task * task_rows,
            min(task_rows, n_rows - task * task_rows), work, work.scratch + threadid(),
        )
    cdef int32_t n_visits = gather_visits(
        tree, queue if height_of(tree) % 2 else work.spare, work.order, n_rows, work
    )
    for index in prange(n_visits, num_threads=n_threads, schedule="dynamic"):
        visit_leaf(tree, work.visits + index, rows, work.order, may_grow, work.scratch + threadid())
        refresh_entry(tree, work.visits[index].leaf)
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


cdef Status run_round(
    Tree* tree, const Rows* rows, int32_t* done, int32_t n_rows, Workspace* work
) noexcept nogil:
    """Process n_rows from position `done` of the queue, and advance it past those inserted."""
    cdef int32_t n_visits = absorb_round(tree, rows, work.queue + done[0], n_rows, work)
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
    tree.round_rows = min(tree.round_rows, tree.plan.block_rows)
    return status


cdef Status insert_block(Tree* tree, const Rows* rows, int32_t* n_rows, Workspace* work) noexcept nogil:
    """Insert up to block_rows rows of positive weight.

    On return n_rows counts the rows that are still out, which is none unless the status is an
    error. Their numbers are the last of the block's items in work.queue.
    """
    cdef int32_t count = n_rows[0], done = 0, row, n_round
    cdef Status status = OK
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
