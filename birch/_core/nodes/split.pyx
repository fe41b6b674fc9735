"""Split full nodes, and repair the worst of the split by merging refinement."""

from libc.string cimport memcpy

from birch._core.base.ranks cimport index_of_least, index_of_most, sort_indices
from birch._core.geometry.boundary cimport Entries, Geometry, copy_entries, just, nth_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, append_entry, capacity_of, children_of, entries_of, join_children, page_at,
    refresh_entry, relink_leaves, tags_of, take_page, total_of_node,
)


cdef enum:
    # Each side of a split gets this many entries, and one part in this many. That bounds the
    # height, whatever the order of the rows.
    FEWEST_IN_SIDE = 2
    LEAST_PART = 8

# Splits of wide entries are lopsided, and leave two thirds of each page empty. Where an index
# finds the entries, the paths matter less than that.
cdef double LEAST_INDEXED_SHARE = 0.45
# Among thousands of features one side gets the least each time, and a page takes megabytes.
cdef double LEAST_VAST_SHARE = 0.35
cdef Py_ssize_t VAST_ROW_BYTES = 1 << 14


cdef int32_t pages_for_split(const Pages* pages, PageId leaf) noexcept nogil:
    """Count one page for each full node on the way up, and one for a new root."""
    cdef const Page* page = page_at(pages, leaf)
    cdef int32_t n_pages = 0
    while page.count == capacity_of(pages, page):
        n_pages += 1
        if page.parent == NO_PAGE:
            return n_pages + 1
        page = page_at(pages, page.parent)
    return n_pages


cdef Entries pool_entries(
    Pages* pages, PageId node, int32_t n_pooled, Workspace* work
) noexcept nogil:
    """Empty a node into the pool, behind the n_pooled entries that are there. Return them all."""
    cdef Page* page = page_at(pages, node)
    cdef Entries pool = Entries(work.pool, n_pooled + page.count)
    copy_entries(&pages.geometry, nth_entry(&pages.geometry, pool, n_pooled), entries_of(page))
    if tags_of(pages, node) != NULL:
        memcpy(work.pool_tags + n_pooled, tags_of(pages, node), page.count * sizeof(int32_t))
    page.count = 0
    return pool


cdef void measure_from_seed(
    const Geometry* geometry, Entries pool, Py_ssize_t seed, double* distances
) noexcept nogil:
    geometry.measure(geometry, geometry.routing, nth_entry(geometry, pool, seed), pool, distances)
    distances[seed] = 0  # by D2 and D3 an entry is some way from itself


cdef const double* lean_to_seeds(const Pages* pages, Entries pool, Scratch* scratch) noexcept nogil:
    """Return each pooled entry's distance to the left seed, less that to the right one."""
    cdef const Geometry* geometry = &pages.geometry
    cdef double* leans = scratch.numbers
    cdef double* far = scratch.partners.costs
    cdef int32_t i
    if pages.layout.splits_exactly:
        geometry.find_partners(geometry, pool, True, scratch.partners, scratch.geometry)
    else:  # the entry farthest from any one is at least half as far from its own farthest
        geometry.measure(geometry, geometry.routing, pool.first, pool, far)
    measure_from_seed(geometry, pool, index_of_most(far, pool.count), leans)
    measure_from_seed(geometry, pool, index_of_most(leans, pool.count), far)
    for i in range(pool.count):
        leans[i] -= far[i]
    return leans


cdef void deal_pool(
    Pages* pages, PageId left, PageId right, Entries pool, Workspace* work
) noexcept nogil:
    """The farthest pair are the seeds, and the other entries join the closer one.

    Ties are shared out and each side gets a minimum, or the tree could grow into a chain.
    """
    cdef const double* leans = lean_to_seeds(pages, pool, work.scratch)
    cdef int32_t* order = work.scratch.slots
    cdef int32_t count = pool.count, i, n_closer = 0, n_tied = 0
    for i in range(count):
        n_closer += leans[i] < 0
        n_tied += leans[i] == 0
        order[i] = i

    cdef int32_t overflow = count - capacity_of(pages, page_at(pages, left))
    cdef int32_t fewest = max(<int32_t>FEWEST_IN_SIDE, count // LEAST_PART, overflow)
    if pages.layout.is_numbered and pages.geometry.is_wide:
        fewest = max(fewest, <int32_t>(LEAST_INDEXED_SHARE * count))
    elif pages.geometry.row_bytes >= VAST_ROW_BYTES:
        fewest = max(fewest, <int32_t>(LEAST_VAST_SHARE * count))
    cdef int32_t n_left = min(max(count // 2, n_closer), n_closer + n_tied)
    n_left = min(max(n_left, fewest), count - fewest)
    cdef bint is_by_sign = n_left == n_closer
    if not is_by_sign:
        sort_indices(order, leans, count)
    for i in range(count):
        append_entry(
            pages, left if (leans[i] < 0 if is_by_sign else i < n_left) else right,
            nth_entry(&pages.geometry, pool, order[i]), work.pool_tags[order[i]],
        )


cdef Partners closest_siblings(
    const Pages* pages, const Page* page, Scratch* scratch
) noexcept nogil:
    pages.geometry.find_partners(
        &pages.geometry, entries_of(page), False, scratch.partners, scratch.geometry
    )
    return scratch.partners


cdef void merging_refinement(
    Pages* pages, PageId node, PageId split_left, PageId split_right, Workspace* work
) noexcept nogil:
    """Pool the closest two children, unless the split just made them."""
    cdef const Page* page = page_at(pages, node)
    cdef Partners closest = closest_siblings(pages, page, work.scratch)
    cdef int32_t first = index_of_least(closest.costs, page.count), second = closest.slots[first]
    first, second = min(first, second), max(first, second)
    cdef PageId left = children_of(pages, page)[first], right = children_of(pages, page)[second]
    if first == second or (left == split_left and right == split_right):
        return
    cdef const Page* left_page = page_at(pages, left)
    if left_page.count + page_at(pages, right).count <= capacity_of(pages, left_page):
        join_children(pages, node, first, second)
        return
    cdef Entries pool = pool_entries(pages, right, pool_entries(pages, left, 0, work).count, work)
    deal_pool(pages, left, right, pool, work)
    refresh_entry(pages, left)
    refresh_entry(pages, right)


cdef PageId split_leaf(
    Pages* pages, PageId leaf, const Entry* entry, int32_t number, Workspace* work
) noexcept nogil:
    """Add an entry to a full leaf, and return the node where the splits stopped, whose ancestors
    are left as they were. The caller has reserved pages_for_split pages."""
    cdef PageId node = leaf, sibling = NO_PAGE, parent
    cdef Entries pool
    cdef Entry* extra
    while True:
        pool = pool_entries(pages, node, 0, work)
        extra = nth_entry(&pages.geometry, pool, pool.count)
        if sibling == NO_PAGE:
            copy_entries(&pages.geometry, extra, just(entry))
        else:
            total_of_node(pages, sibling, extra)
        work.pool_tags[pool.count] = number if sibling == NO_PAGE else sibling
        pool.count += 1
        sibling = take_page(pages, page_at(pages, node).level)
        deal_pool(pages, node, sibling, pool, work)

        if node == pages.root:
            pages.root = take_page(pages, page_at(pages, node).level + 1)
            append_entry(pages, pages.root, NULL, node)
        refresh_entry(pages, node)
        parent = page_at(pages, node).parent
        if page_at(pages, parent).count < pages.layout.branching_factor:
            break
        node = parent

    append_entry(pages, parent, NULL, sibling)
    refresh_entry(pages, sibling)
    if pages.layout.merge_refinement:
        merging_refinement(pages, parent, node, sibling, work)
    relink_leaves(pages, parent)
    return parent
