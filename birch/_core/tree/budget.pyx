"""What the paper does when memory runs out: rebuild, and set outliers aside.

After Ctrl-C, or without memory for blobs, these stop early. The tree is then valid, but may be over
its budget of entries.
"""

from libc.stdint cimport int32_t

from birch._core.base.runtime cimport INTERRUPTED, NO_ROOM, OK, interrupted
from birch._core.geometry.boundary cimport just, work_per_entry
from birch._core.nodes.blobs cimport has_run_out
from birch._core.nodes.leaves cimport place_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, Pages, entry_at, first_leaf, height_of, page_at, remove_entry,
    total_weight,
)
from birch._core.tree.journal cimport renumber_entries
from birch._core.tree.lookup cimport forget_lookups
from birch._core.tree.rebuild cimport shrink, tidy
from birch._core.tree.threshold cimport Step, bounds_for, step_for_room, step_towards


cdef enum:
    PASSES_PER_LEVEL = 4  # over a node, to find the way, refresh it and now and then split it


cdef Status try_to_place(
    Tree* tree, const Entry* entry, bint may_grow, Workspace* work
) noexcept nogil:
    """Place an entry under the present threshold. Unless the status is OK, nothing has changed."""
    cdef Pages* pages = &tree.pages
    cdef double node_work = pages.layout.leaf_capacity * work_per_entry(&pages.geometry)
    if interrupted(work.watch, PASSES_PER_LEVEL * height_of(pages) * node_work):
        return INTERRUPTED
    return place_entry(pages, bounds_for(&tree.threshold, pages), entry, may_grow, work)


cdef Status place_within_budget(Tree* tree, const Entry* entry, Workspace* work) noexcept nogil:
    cdef Status status = try_to_place(tree, entry, True, work)
    while status == NO_ROOM:
        make_room(tree, work)
        status = try_to_place(tree, entry, True, work)
    keep_to_budget(tree, work)
    return status


cdef void move_entries(
    Tree* source, Tree* target, bint is_setting_aside, Workspace* work
) noexcept nogil:
    """Move light entries to the outlier store, or move back those that the tree absorbs."""
    cdef Pages* pages = &source.pages
    if pages.n_entries == 0 or interrupted(work.watch, 0):
        return
    cdef double light = source.budget.outlier_ratio * total_weight(pages) / pages.n_entries
    cdef PageId leaf = first_leaf(pages)
    cdef Page* page
    cdef const Entry* entry
    cdef int32_t slot
    cdef bint has_moved
    while leaf != NO_PAGE:
        page = page_at(pages, leaf)
        for slot in range(page.count - 1, -1, -1):
            entry = entry_at(pages, page, slot)
            if is_setting_aside:
                has_moved = (
                    pages.geometry.weigh(&pages.geometry, just(entry)) < light
                    and pages.n_entries > 1 and place_within_budget(target, entry, work) == OK
                )
            else:
                has_moved = try_to_place(target, entry, False, work) == OK
            if has_moved:
                remove_entry(pages, leaf, slot)
                pages.n_entries -= 1
                page.is_stale = True
        leaf = page.next
    tidy(pages, work.scratch)


cdef void offer_outliers_back(Tree* tree, Workspace* work) noexcept nogil:
    if tree.outliers != NULL:
        move_entries(tree.outliers, tree, False, work)


cdef void rebuild(Tree* tree, Step step, Workspace* work) noexcept nogil:
    tree.has_ended = False
    shrink(&tree.pages, &tree.threshold, step, work)
    if tree.outliers != NULL:
        offer_outliers_back(tree, work)  # first, so that the store merges no more than it must
        move_entries(tree, tree.outliers, True, work)
    renumber_entries(tree)
    forget_lookups(tree)


cdef void make_room(Tree* tree, Workspace* work) noexcept nogil:
    rebuild(tree, step_for_room(&tree.threshold, &tree.pages, tree.schedule.is_drifting), work)


cdef bint may_go_on(const Tree* tree, Workspace* work) noexcept nogil:
    return not (has_run_out(&tree.pages) or interrupted(work.watch, 0))


cdef void keep_to_budget(Tree* tree, Workspace* work) noexcept nogil:
    while tree.pages.n_entries > tree.budget.max_entries and may_go_on(tree, work):
        make_room(tree, work)


cdef void condense(Tree* tree, int64_t max_entries, Workspace* work) noexcept nogil:
    """Phase 2: rebuild until at most max_entries remain, in steps that land close below it."""
    while tree.pages.n_entries > max_entries and may_go_on(tree, work):
        rebuild(tree, step_towards(max_entries, &tree.pages, tree.schedule.is_drifting), work)
