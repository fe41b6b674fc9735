"""The way down the tree: for one entry, and for many rows that are partitioned at each node."""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset

from birch._core.base.ranks cimport index_of_least
from birch._core.geometry.boundary cimport work_per_entry
from birch._core.nodes.pages cimport children_of, entries_of, height_of, page_at, routing_at
from birch._core.nodes.workspace cimport SORTED_PARTS, Visit


cdef enum:
    TASKS_PER_THREAD = 2  # more would even the threads out, but each makes all the nodes' keys anew
    FEWEST_TASK_ROWS = 256
    TILE_ROWS = 32  # that the widest search takes at once
    RANKING_WORK = 2  # for each entry, on top of its distance
    SEARCH_SPEEDUP = 4  # of a float32 search in tiles over a pass in float64


cdef Py_ssize_t closest_slot(
    const Pages* pages, const Page* page, const Entry* entry, Scratch* scratch
) noexcept nogil:
    pages.geometry.measure(
        &pages.geometry, routing_at(pages, page), entry, entries_of(page), scratch.numbers
    )
    return index_of_least(scratch.numbers, page.count)


cdef PageId closest_leaf(const Pages* pages, const Entry* entry, Scratch* scratch) noexcept nogil:
    cdef PageId node = pages.root
    cdef const Page* page = page_at(pages, node)
    while page.level:
        node = children_of(pages, page)[closest_slot(pages, page, entry, scratch)]
        page = page_at(pages, node)
    return node


cdef inline void sort_by_choice(
    int32_t* out, const int32_t* order, const int32_t* choices, int32_t n_rows, int32_t* ends,
    int32_t n_slots, int32_t n_parts,
) noexcept nogil:
    """A stable counting sort, which leaves each slot's end as the last of its n_parts counters.

    Parts of the rows take turns, since a counter must wait for its own last step.
    """
    cdef int32_t size = n_rows // n_parts, last = n_parts - 1, at = 0, i, part
    cdef int32_t* end
    memset(ends, 0, n_slots * n_parts * sizeof(int32_t))
    for i in range(size):
        for part in range(n_parts):
            ends[choices[part * size + i] * n_parts + part] += 1
    for i in range(n_parts * size, n_rows):
        ends[choices[i] * n_parts + last] += 1
    for i in range(n_slots * n_parts):
        ends[i], at = at, at + ends[i]
    for i in range(size):
        for part in range(n_parts):
            end = ends + choices[part * size + i] * n_parts + part
            at = end[0]
            end[0], out[at] = at + 1, order[part * size + i]
    for i in range(n_parts * size, n_rows):
        end = ends + choices[i] * n_parts + last
        at = end[0]
        end[0], out[at] = at + 1, order[i]


cdef void split_run(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, Scratch* scratch
) noexcept nogil:
    """Turn an inner node's run of routes.order into its children's runs of routes.spare."""
    cdef const Page* page = page_at(pages, routes.nodes[start])
    cdef const int32_t* order = routes.order + start
    cdef int32_t* choices = routes.lengths + start  # free until the new runs are written
    cdef int32_t* out = routes.spare + start
    cdef int32_t n_rows = routes.lengths[start], n_parts = 1, slot, at = 0, end
    pages.geometry.choose(
        &pages.geometry, pages.geometry.routing, entries_of(page), rows, order, n_rows, choices,
        scratch.geometry,
    )
    if n_rows < SORTED_PARTS * page.count:
        sort_by_choice(out, order, choices, n_rows, scratch.slots, page.count, 1)
    else:
        n_parts = SORTED_PARTS
        sort_by_choice(out, order, choices, n_rows, scratch.slots, page.count, SORTED_PARTS)
    for slot in range(page.count):
        end = scratch.slots[(slot + 1) * n_parts - 1]
        if end > at:
            routes.nodes[start + at] = children_of(pages, page)[slot]
            routes.lengths[start + at], at = end - at, end


cdef void route_run(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, int32_t level,
    Scratch* scratch,
) noexcept nogil:
    """Go depth first, so that a child finds its rows still in cache."""
    cdef int32_t stop = start + routes.lengths[start], length
    split_run(pages, rows, routes, start, scratch)
    routes.order, routes.spare = routes.spare, routes.order
    while level > 1 and start < stop:
        length = routes.lengths[start]
        route_run(pages, rows, routes, start, level - 1, scratch)
        start += length


cdef const int32_t* route(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil:
    """Route a stretch of routes.order. Return the array that ends up with the runs."""
    cdef int32_t height = height_of(pages)
    if n_rows:
        routes.nodes[start], routes.lengths[start] = pages.root, n_rows
    if n_rows and height > 1:
        route_run(pages, rows, routes, start, height - 1, scratch)
    return routes.order if height % 2 else routes.spare


cdef const int32_t* route_task(
    const Pages* pages, const Rows* rows, Routes routes, int32_t n_rows, int32_t size, int32_t task,
    Scratch* scratch,
) noexcept nogil:
    """Leave the runs' leaves and lengths side by side, since another thread will read them."""
    cdef int32_t at = task * size, stop = min(at + size, n_rows), run = at
    if rows.codes != NULL:
        pages.geometry.encode(rows, routes.order + at, stop - at)
    cdef const int32_t* routed = route(pages, rows, routes, at, stop - at, scratch)
    while at < stop:
        routes.nodes[run], routes.lengths[run] = routes.nodes[at], routes.lengths[at]
        at, run = at + routes.lengths[run], run + 1
    return routed


cdef int32_t join_runs(Routes routes, int32_t n_rows, int32_t size) noexcept nogil:
    """Close the gaps between the tasks' runs, and return how many there are."""
    cdef int32_t at = 0, n_runs = 0, run, stop
    while at < n_rows:
        run, stop = at, min(at + size, n_rows)
        while at < stop:
            routes.nodes[n_runs], routes.lengths[n_runs] = routes.nodes[run], routes.lengths[run]
            at, run, n_runs = at + routes.lengths[n_runs], run + 1, n_runs + 1
    return n_runs


cdef int32_t gather_visits(
    const Pages* pages, const int32_t* routed, int32_t n_runs, Workspace* work
) noexcept nogil:
    """Join each leaf's runs into one visit, as a stretch of work.visitors; return their number."""
    cdef const PageId* nodes = work.routes.nodes
    cdef const int32_t* lengths = work.routes.lengths
    cdef Page* leaf
    cdef Visit* visit
    cdef int32_t at = 0, n_visits = 0, index, run
    for run in range(n_runs):
        leaf = page_at(pages, nodes[run])
        if leaf.visit < 0:
            leaf.visit = n_visits
            work.visits[n_visits] = Visit(nodes[run], 0, 0, 0, 0, 0)
            n_visits += 1
        work.visits[leaf.visit].count += lengths[run]
    for index in range(n_visits):
        visit = work.visits + index
        visit.start, visit.count, at = at, 0, at + visit.count
    for run in range(n_runs):
        visit = work.visits + page_at(pages, nodes[run]).visit
        memcpy(work.visitors + visit.start + visit.count, routed, lengths[run] * sizeof(int32_t))
        visit.count += lengths[run]
        routed += lengths[run]
    for index in range(n_visits):
        page_at(pages, work.visits[index].leaf).visit = -1
    return n_visits


cdef double work_per_row(const Pages* pages) noexcept nogil:
    """The multiply-adds of a search in one node, and of an absorption."""
    cdef double comparison = pages.geometry.row_bytes // sizeof(double) + RANKING_WORK
    cdef double search = pages.layout.leaf_capacity * comparison / SEARCH_SPEEDUP
    return search + work_per_entry(&pages.geometry)


cdef int32_t route_round(
    const Pages* pages, const Rows* rows, int32_t start, int32_t n_rows, int n_threads,
    Workspace* work,
) noexcept nogil:
    """Turn a stretch of the workspace's queue into its visits, and return their number.

    The rows of each keep their order. That of the visits depends on the threads.
    """
    cdef int32_t n_tiles = (n_rows - 1) // (TASKS_PER_THREAD * n_threads * TILE_ROWS) + 1
    cdef int32_t size = max(n_tiles * TILE_ROWS, FEWEST_TASK_ROWS)
    cdef int32_t n_tasks = (n_rows - 1) // size + 1, task
    cdef Routes routes = work.routes
    cdef const int32_t* routed = NULL
    routes.order += start
    if n_threads == 1:  # even a team of one makes system calls, which short rounds feel
        for task in range(n_tasks):
            routed = route_task(pages, rows, routes, n_rows, size, task, work.scratch)
    else:
        for task in prange(n_tasks, num_threads=n_threads, schedule="dynamic"):
            routed = route_task(pages, rows, routes, n_rows, size, task, work.scratch + threadid())
    return gather_visits(pages, routed, join_runs(routes, n_rows, size), work)
