"""Split full nodes, and repair the worst of the split by merging refinement."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from birch._core.base.ranks cimport index_of_least, index_of_most, sort_indices
from birch._core.geometry.boundary cimport Entries, Geometry, copy_entries, just, nth_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, append_entry, capacity_of, children_of, entries_of, join_children, page_at,
    refresh_entry, relink_leaves, slot_in_parent, tags_of, take_page, total_of_node,
)


cdef enum:
    FEWEST_IN_SIDE = 2  # entries, whatever the layout's least share comes to

cdef double CLEARLY_CLOSER = 0.5  # of a squared distance; dealing such a pair anew gains little

cdef struct Slots:
    int32_t first
    int32_t second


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
    cdef int32_t fewest = max(<int32_t>(pages.layout.least_share * count), FEWEST_IN_SIDE, overflow)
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


cdef Slots closest_pair(const Pages* pages, const Page* page, Scratch* scratch) noexcept nogil:
    cdef Partners closest = closest_siblings(pages, page, scratch)
    cdef int32_t slot = index_of_least(closest.costs, page.count)
    return Slots(slot, closest.slots[slot])


cdef Slots closest_to_halves(
    const Pages* pages, const Page* page, Slots halves, Scratch* scratch
) noexcept nogil:
    """Return one of the halves with a sibling that is clearly closer to it, or else the two."""
    cdef const Geometry* geometry = &pages.geometry
    cdef Entries siblings = entries_of(page)
    cdef double* distances = scratch.numbers
    cdef int32_t count = page.count
    measure_from_seed(geometry, siblings, halves.first, distances)
    measure_from_seed(geometry, siblings, halves.second, distances + count)
    distances[halves.first] = distances[count + halves.second] = INFINITY
    distances[halves.second] *= CLEARLY_CLOSER
    cdef int32_t at = index_of_least(distances, 2 * count)
    return Slots(halves.first, at) if at < count else Slots(halves.second, at - count)


cdef void merging_refinement(
    Pages* pages, PageId node, Slots halves, Workspace* work
) noexcept nogil:
    """Pool the closest two children, unless they are the halves that a split has just made."""
    cdef const Page* page = page_at(pages, node)
    cdef Slots pair = (
        closest_pair(pages, page, work.scratch) if pages.layout.splits_exactly
        else closest_to_halves(pages, page, halves, work.scratch)
    )
    cdef int32_t first = min(pair.first, pair.second), second = max(pair.first, pair.second)
    cdef PageId left = children_of(pages, page)[first], right = children_of(pages, page)[second]
    if first == second or (first == halves.first and second == halves.second):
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
    cdef Slots halves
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
        halves = Slots(slot_in_parent(pages, node), slot_in_parent(pages, sibling))
        merging_refinement(pages, parent, halves, work)
    relink_leaves(pages, parent)
    return parent
