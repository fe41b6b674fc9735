"""The way down the tree: for one entry, and for many rows that are partitioned at each node."""

from libc.string cimport memset

from birch._core.base.ranks cimport index_of_least
from birch._core.nodes.pages cimport children_of, entries_of, height_of, page_at, routing_at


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


cdef void split_run(
    const Pages* pages, const Rows* rows, Routes routes, int32_t start, Scratch* scratch
) noexcept nogil:
    """Turn an inner node's run of routes.order into its children's runs of routes.spare."""
    cdef const Page* page = page_at(pages, routes.nodes[start])
    cdef const int32_t* order = routes.order + start
    cdef int32_t* choices = routes.lengths + start  # free until the new runs are written
    cdef int32_t* ends = scratch.slots
    cdef int32_t n_rows = routes.lengths[start], i, slot, at = start
    pages.geometry.choose(
        &pages.geometry, pages.geometry.routing, entries_of(page), rows, order, n_rows, choices,
        scratch.geometry,
    )

    # A counting sort, which keeps each child's rows in order.
    memset(ends, 0, page.count * sizeof(int32_t))
    for i in range(n_rows):
        ends[choices[i]] += 1
    for slot in range(page.count):
        ends[slot], at = at, at + ends[slot]
    for i in range(n_rows):
        slot = choices[i]
        at = ends[slot]
        ends[slot] = at + 1
        routes.spare[at] = order[i]

    for slot in range(page.count):
        if ends[slot] > start:
            routes.nodes[start] = children_of(pages, page)[slot]
            routes.lengths[start], start = ends[slot] - start, ends[slot]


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
