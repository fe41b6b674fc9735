"""Insert one entry: at once or, under delay-split, when there is room for it."""

from birch._core.base.runtime cimport NO_ROOM, OK
from birch._core.geometry.boundary cimport just, nth_entry
from birch._core.tree.budget cimport (
    keep_to_budget, make_room, offer_outliers_back, place_within_budget, try_to_place,
)
from birch._core.tree.tree cimport hold_back


cdef Status insert_delayed(Tree* tree, Workspace* work) noexcept nogil:
    cdef const Entry* last
    cdef Status status = OK
    while tree.delayed.count and status == OK:
        last = nth_entry(&tree.pages.geometry, tree.delayed, tree.delayed.count - 1)
        status = place_within_budget(tree, last, work)
        tree.delayed.count -= status == OK
    return status


cdef Status insert_entry(Tree* tree, const Entry* entry, Workspace* work) noexcept nogil:
    """Take an entry in, within the budget. On an error it is left out, and nothing is lost."""
    if tree.budget.max_delayed == 0:
        return place_within_budget(tree, entry, work)
    cdef Status status = try_to_place(tree, entry, may_add_entries(tree), work)
    if status != NO_ROOM:
        return status
    if tree.delayed.count < tree.budget.max_delayed:
        return hold_back(tree, just(entry))
    make_room(tree, work)
    status = insert_delayed(tree, work)
    return place_within_budget(tree, entry, work) if status == OK else status


cdef Status end_scan(Tree* tree, Workspace* work) noexcept nogil:
    """End phase 1: nothing stays delayed, and outliers get a last chance, but only one."""
    if tree.has_ended:
        return OK
    cdef Status status = insert_delayed(tree, work)
    keep_to_budget(tree, work)
    offer_outliers_back(tree, work)
    tree.has_ended = status == OK
    return status
