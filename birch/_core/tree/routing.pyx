"""Take many rows down the tree at once, partitioning them at each node."""

from libc.string cimport memset

from birch._core.tree.absorb cimport choose_entries
from birch._core.tree.options cimport MOST_ENTRIES
from birch._core.tree.pages cimport Page, children_of, height_of, page_at


cdef void route_from(
    const Tree* tree, PageId node, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil:
    cdef int32_t ends[MOST_ENTRIES]
    cdef const Page* page = page_at(tree, node)
    cdef const int32_t* order = routes.order + start
    cdef int32_t* choices = routes.lengths + start  # free until the rows reach a leaf
    cdef int32_t i, slot, at = start
    if page.level == 0:
        routes.leaves[start], routes.lengths[start] = node, n_rows
        return
    choose_entries(tree, page, rows, order, n_rows, choices, scratch)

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

    routes.order, routes.spare = routes.spare, routes.order
    for slot in range(page.count):
        if ends[slot] > start:
            route_from(
                tree, children_of(tree, page)[slot], rows, routes, start, ends[slot] - start,
                scratch,
            )
        start = ends[slot]


cdef const int32_t* route(
    const Tree* tree, const Rows* rows, Routes routes, int32_t start, int32_t n_rows,
    Scratch* scratch,
) noexcept nogil:
    """Route a stretch of routes.order. Return the array that ends up with the runs."""
    route_from(tree, tree.root, rows, routes, start, n_rows, scratch)
    return routes.order if height_of(tree) % 2 else routes.spare
