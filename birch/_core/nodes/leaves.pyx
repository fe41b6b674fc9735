"""What a leaf does with what reaches it: absorb it, add it, or split."""

from libc.string cimport memmove

from birch._core.base.runtime cimport NO_ROOM, OK
from birch._core.geometry.boundary cimport Batch, Entries, Geometry
from birch._core.nodes.pages cimport (
    NO_TAG, Page, append_entry, entries_of, entry_at, page_at, refresh_entry, refresh_path,
    reserve_pages,
)
from birch._core.nodes.routing cimport closest_leaf, closest_slot
from birch._core.nodes.split cimport pages_for_split, split_leaf


cdef enum:
    # The rows of a batch choose among a leaf's entries together, and must each be compared with
    # those that the batch adds. So batches are short while the leaf grows, and double after that.
    FEWEST_BATCH_ROWS = 64
    MOST_BATCH_ROWS = 512
    SETTLED_ROUND_ROWS = 2048  # longer rounds mean that leaves seldom grow
    SETTLED_BATCH_ROWS = 256  # in the first batch of such a round


cdef int32_t absorb_entry(
    Pages* pages, Bounds bounds, PageId leaf, const Entry* entry, Scratch* scratch
) noexcept nogil:
    """Offer an entry to the closest one in a leaf, and return the slot that took it or else −1.

    Ancestors are left as they are.
    """
    cdef const Page* page = page_at(pages, leaf)
    if page.count == 0:
        return -1
    cdef int32_t slot = closest_slot(pages, page, entry, scratch)
    cdef Entry* closest = entry_at(pages, page, slot)
    return slot if pages.geometry.absorb(&pages.geometry, bounds, closest, entry) else -1


cdef PageId add_entry(
    Pages* pages, PageId leaf, const Entry* entry, int32_t number, Workspace* work
) noexcept nogil:
    """The caller has reserved pages_for_split pages, counts the entry, and refreshes the path
    from the node that is returned."""
    if page_at(pages, leaf).count == pages.layout.leaf_capacity:
        return split_leaf(pages, leaf, entry, number, work)
    append_entry(pages, leaf, entry, number)
    return leaf


cdef Status place_entry(
    Pages* pages, Bounds bounds, const Entry* entry, bint may_grow, Workspace* work
) noexcept nogil:
    """The paper's insertion. On NO_ROOM or NO_MEMORY nothing has changed."""
    cdef PageId leaf = closest_leaf(pages, entry, work.scratch)
    cdef Status status
    if absorb_entry(pages, bounds, leaf, entry, work.scratch) >= 0:
        refresh_path(pages, leaf)
        return OK
    if not may_grow:
        return NO_ROOM
    status = reserve_pages(pages, pages_for_split(pages, leaf))
    if status != OK:
        return status
    refresh_path(pages, add_entry(pages, leaf, entry, NO_TAG, work))
    pages.n_entries += 1
    return OK


cdef void visit_leaf(
    Pages* pages, const Round* round, Visit* visit, Scratch* scratch
) noexcept nogil:
    """Take a visit's rows into its leaf, which is not empty, as far as that needs no split."""
    cdef int32_t choices[MOST_BATCH_ROWS]
    cdef const Geometry* geometry = &pages.geometry
    cdef Page* page = page_at(pages, visit.leaf)
    cdef Entries leaf = entries_of(page)
    cdef int32_t* order = round.visitors + visit.start
    cdef int32_t capacity = pages.layout.leaf_capacity if round.may_grow else 0
    cdef bint is_settled = round.planned_rows > SETTLED_ROUND_ROWS
    cdef int32_t size = SETTLED_BATCH_ROWS if is_settled else FEWEST_BATCH_ROWS
    cdef int32_t done = 0, n_deferred = 0, n_known
    cdef Batch batch
    while done < visit.count and n_deferred <= done // 2:
        n_known, size = leaf.count, min(size, visit.count - done)
        batch = Batch(order + done, &choices[0], size, capacity, order + n_deferred, False)
        geometry.choose(
            geometry, geometry.leaf_routing, leaf, round.rows, batch.order, size, choices,
            scratch.geometry,
        )
        n_deferred += geometry.absorb_rows(geometry, round.bounds, &leaf, round.rows, batch)
        done += size
        size = FEWEST_BATCH_ROWS if leaf.count > n_known else min(2 * size, MOST_BATCH_ROWS)
    # If rows are left, the leaf is about to split, and they would only be deferred one by one.
    memmove(order + n_deferred, order + done, (visit.count - done) * sizeof(int32_t))
    visit.n_deferred, visit.first_deferred = n_deferred + visit.count - done, order[0]
    visit.n_added, page.count = leaf.count - page.count, leaf.count
    refresh_entry(pages, visit.leaf)
