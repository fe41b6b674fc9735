"""The rebuild: raise T, and fold the leaf entries into a smaller tree without the rows.

As in the paper, the tree keeps its paths and no node splits. Here it is done in place, so it
needs no extra page and cannot fail. Ctrl-C cuts it short, and leaves a valid tree.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport interrupted, threads_for
from birch._core.geometry.boundary cimport Bounds, Entry, Geometry, Partners, work_per_entry
from birch._core.nodes.leaves cimport absorb_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, append_entry, capacity_of, children_of, entries_of, entry_at, first_leaf,
    free_page, height_of, join_children, note_absorbed, page_at, refresh_entry, relink_leaves,
    remove_entry, slot_in_parent, tag_at,
)
from birch._core.nodes.routing cimport route
from birch._core.nodes.split cimport closest_siblings
from birch._core.nodes.workspace cimport REHOMED_LEAVES, Routes
from birch._core.tree.threshold cimport raise_threshold


cdef enum:
    NARROW_REHOMING = 3  # narrow rows are rarely misrouted, so one rebuild in this many is enough

cdef double STRETCH_WORK = 2e8  # multiply-adds between two looks for Ctrl-C
# A child lies remote if its closest sibling has another ten times as close (distances are squared).
# Joined, it would drag that sibling's centre away from the sibling's rows.
cdef double REMOTE = 100


cdef double pairing_work(const Pages* pages) noexcept nogil:
    """The multiply-adds that one entry takes, to be compared with its fellows."""
    return pages.layout.leaf_capacity * work_per_entry(&pages.geometry) / 2


cdef int32_t merge_partners(
    Pages* pages, Bounds bounds, PageId leaf, Scratch* scratch
) noexcept nogil:
    """Merge each entry of a leaf with its cheapest partner, if T allows; return how many did."""
    cdef const Geometry* geometry = &pages.geometry
    cdef Page* page = page_at(pages, leaf)
    cdef Partners partners = scratch.partners
    cdef int32_t* merged_into = scratch.slots
    cdef int32_t count = page.count, slot, a, b
    if page.level != 0 or count < 2:
        return 0
    geometry.find_mergers(geometry, entries_of(page), bounds.weight_cap, partners, scratch.geometry)
    for slot in range(count):
        merged_into[slot] = slot
    for slot in range(count):
        if partners.costs[slot] > bounds.squared_threshold:
            continue
        a, b = slot, partners.slots[slot]
        while merged_into[a] != a:
            a = merged_into[a]
        while merged_into[b] != b:
            b = merged_into[b]
        if a != b and geometry.absorb(
            geometry, bounds, entry_at(pages, page, b), entry_at(pages, page, a)
        ):
            merged_into[a] = b
            note_absorbed(pages, tag_at(pages, leaf, a), tag_at(pages, leaf, b))
    for slot in range(count - 1, -1, -1):
        if merged_into[slot] != slot:
            remove_entry(pages, leaf, slot)
            page.is_stale = True
    return count - page.count


cdef void merge_within_leaves(
    Pages* pages, Bounds bounds, int n_threads, Workspace* work
) noexcept nogil:
    cdef double page_work = pages.layout.leaf_capacity * pairing_work(pages)
    cdef int64_t stretch = <int64_t>(STRETCH_WORK / page_work) + n_threads, n_saved = 0
    cdef PageId start = 0, stop, node
    bounds.squared_reach = INFINITY  # T was chosen so that these merges happen
    while start < pages.n_touched:
        stop = min(start + stretch, pages.n_touched)
        for node in prange(start, stop, num_threads=n_threads, schedule="guided"):
            n_saved += merge_partners(pages, bounds, node, work.scratch + threadid())
        if interrupted(work.watch, (stop - start) * page_work):
            break
        start = stop
    pages.n_entries -= n_saved


cdef void find_homes(
    const Pages* pages, const Page* leaf, PageId* homes, Scratch* scratch
) noexcept nogil:
    """Route a leaf's entries from the root, as if they were rows."""
    cdef Rows centres = pages.geometry.as_rows(&pages.geometry, entries_of(leaf), scratch.numbers)
    cdef Routes routes = scratch.routes
    cdef int32_t slot, at = 0
    for slot in range(leaf.count):
        routes.order[slot] = slot
    cdef const int32_t* routed = route(pages, &centres, routes, 0, leaf.count, scratch)
    while at < leaf.count:
        for slot in range(at, at + routes.lengths[at]):
            homes[routed[slot]] = routes.nodes[at]
        at += routes.lengths[at]


cdef void send_home(
    Pages* pages, Bounds bounds, PageId leaf, int32_t count, const PageId* homes, Scratch* scratch
) noexcept nogil:
    """Move each of a leaf's first entries to its home, if it is absorbed there or fits."""
    cdef Page* page = page_at(pages, leaf)
    cdef const Entry* entry
    cdef int32_t slot, taker
    for slot in range(count - 1, -1, -1):
        entry = entry_at(pages, page, slot)
        if homes[slot] == leaf:
            continue
        taker = absorb_entry(pages, bounds, homes[slot], entry, scratch)
        if taker >= 0:
            note_absorbed(pages, tag_at(pages, leaf, slot), tag_at(pages, homes[slot], taker))
            pages.n_entries -= 1
        elif page_at(pages, homes[slot]).count < pages.layout.leaf_capacity:
            append_entry(pages, homes[slot], entry, tag_at(pages, leaf, slot))
        else:
            continue
        remove_entry(pages, leaf, slot)
        page.is_stale = page_at(pages, homes[slot]).is_stale = True


cdef void rehome_entries(
    Pages* pages, Bounds bounds, int n_threads, Workspace* work
) noexcept nogil:
    """Path by path, move each entry to the leaf that it now descends to. Centres drift, so without
    this, entries that belong together would never meet."""
    cdef PageId leaves[REHOMED_LEAVES]
    cdef int32_t counts[REHOMED_LEAVES]
    cdef PageId leaf = first_leaf(pages)
    cdef int32_t i, n_leaves, capacity = pages.layout.leaf_capacity
    cdef double entry_work = height_of(pages) * pairing_work(pages)
    while leaf != NO_PAGE and not interrupted(work.watch, 0):
        n_leaves = 0
        while leaf != NO_PAGE and n_leaves < REHOMED_LEAVES:
            leaves[n_leaves], counts[n_leaves] = leaf, page_at(pages, leaf).count
            leaf, n_leaves = page_at(pages, leaf).next, n_leaves + 1
        for i in prange(n_leaves, num_threads=n_threads, schedule="dynamic"):
            find_homes(
                pages, page_at(pages, leaves[i]), work.homes + i * capacity,
                work.scratch + threadid(),
            )
        for i in range(n_leaves):
            if interrupted(work.watch, counts[i] * entry_work):
                break
            send_home(pages, bounds, leaves[i], counts[i], work.homes + i * capacity, work.scratch)


cdef void join_small_children(Pages* pages, PageId node, Scratch* scratch) noexcept nogil:
    """Join neighbouring children that fit one page, each at most once."""
    cdef const Page* page = page_at(pages, node)
    cdef Partners closest = closest_siblings(pages, page, scratch)
    cdef PageId* children = scratch.slots
    cdef int32_t count = page.count, a, b
    memcpy(children, children_of(pages, page), count * sizeof(PageId))
    cdef int32_t room = capacity_of(pages, page_at(pages, children[0]))
    if pages.layout.max_pages > 2 * <int64_t>pages.n_pages:
        room = max(room // 2, 2)  # pages are plentiful, and a fuller one would soon split again
    for a in range(count):
        b = closest.slots[a]
        if a == b or children[a] == NO_PAGE or children[b] == NO_PAGE:
            continue
        if closest.costs[a] > REMOTE * closest.costs[b]:
            continue
        if page_at(pages, children[a]).count + page_at(pages, children[b]).count <= room:
            join_children(
                pages, node, slot_in_parent(pages, children[b]), slot_in_parent(pages, children[a])
            )
            children[a] = children[b] = NO_PAGE


cdef void tidy_below(Pages* pages, PageId node, Scratch* scratch) noexcept nogil:
    cdef Page* page = page_at(pages, node)
    cdef PageId child
    cdef int32_t slot
    if page.level == 0:
        return
    for slot in range(page.count - 1, -1, -1):
        child = children_of(pages, page)[slot]
        tidy_below(pages, child, scratch)
        if page_at(pages, child).count == 0:
            free_page(pages, child)
            remove_entry(pages, node, slot)
        elif page.level > 1 or page_at(pages, child).is_stale:
            refresh_entry(pages, child)
    if page.count > 1:
        join_small_children(pages, node, scratch)


cdef void tidy(Pages* pages, Scratch* scratch) noexcept nogil:
    """Once leaves marked stale have lost entries: free empty nodes, join small ones, refresh."""
    cdef Page* root = page_at(pages, pages.root)
    cdef PageId child
    tidy_below(pages, pages.root, scratch)
    while root.level and root.count == 1:
        child = children_of(pages, root)[0]
        free_page(pages, pages.root)
        pages.root, root = child, page_at(pages, child)
    if root.count == 0:
        root.level = 0
    root.parent, root.is_stale = NO_PAGE, False
    relink_leaves(pages, pages.root)


cdef void shrink(Pages* pages, Threshold* threshold, Step step, Workspace* work) noexcept nogil:
    """Rebuild once. Given two entries, it saves an entry or a page."""
    cdef int n_threads = threads_for(pages.n_entries * pairing_work(pages), work.n_threads)
    cdef Bounds bounds = raise_threshold(threshold, pages, step, n_threads, work.scratch)
    cdef PageId node
    cdef const Page* page
    merge_within_leaves(pages, bounds, n_threads, work)
    threshold.n_rebuilds += 1
    if pages.geometry.is_wide or threshold.n_rebuilds % NARROW_REHOMING == 0:
        rehome_entries(pages, bounds, n_threads, work)
    if n_threads > 1:  # else tidy sees to it
        for node in prange(pages.n_touched, num_threads=n_threads, schedule="guided"):
            page = page_at(pages, node)
            if page.level == 0 and page.is_stale and page.count:
                refresh_entry(pages, node)
    tidy(pages, work.scratch)
