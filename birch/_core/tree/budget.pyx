"""What the paper does when memory runs out: delay splits, set outliers aside, rebuild."""

from libc.stdint cimport int32_t

from birch._core.geometry.features cimport BALANCED, VARIANCE, WEIGHT, copy_features
from birch._core.tree.insert cimport place_feature
from birch._core.tree.pages cimport (
    NO_PAGE, Page, PageId, entry_at, first_leaf, page_at, remove_entry, total_weight,
)
from birch._core.tree.rebuild cimport shrink
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, NO_ROOM, OK, allocate, interrupted
from birch._core.tree.tidy cimport tidy


cdef void move_entries(
    Tree* source, Tree* target, bint is_setting_aside, Workspace* work
) noexcept nogil:
    """Move light entries to the outlier store, or move back those that the tree absorbs."""
    if source.n_entries == 0:
        return
    cdef double light = source.plan.outlier_ratio * total_weight(source) / source.n_entries
    cdef PageId leaf = first_leaf(source)
    cdef Page* page
    cdef const double* entry
    cdef int32_t slot
    cdef bint has_moved
    while leaf != NO_PAGE:
        page = page_at(source, leaf)
        for slot in range(page.count - 1, -1, -1):
            entry = entry_at(source, page, slot)
            if is_setting_aside:
                has_moved = (
                    entry[WEIGHT] < light and source.n_entries > 1
                    and insert_feature(target, entry, work) == OK
                )
            else:
                has_moved = place_feature(target, entry, False, work) == OK
            if has_moved:
                remove_entry(source, leaf, slot)
                source.n_entries -= 1
                page.is_stale = True
        leaf = page.next
    tidy(source, work)


cdef void offer_outliers_back(Tree* tree, Workspace* work) noexcept nogil:
    if tree.outliers != NULL:
        move_entries(tree.outliers, tree, False, work)


cdef void rebuild(Tree* tree, double share, double least_growth, Workspace* work) noexcept nogil:
    shrink(tree, share, least_growth, work)
    if tree.outliers != NULL:
        offer_outliers_back(tree, work)  # first, so that the store merges no more than it must
        move_entries(tree, tree.outliers, True, work)


cdef void make_room(Tree* tree, Workspace* work) noexcept nogil:
    # D4 grows with the entries, so it checks itself. Under the other criteria wide rows crowd
    # at one distance, and a T forced past it would collapse the tree for good.
    cdef bint checks_itself = tree.plan.absorption == BALANCED or tree.plan.absorption == VARIANCE
    if not checks_itself:
        rebuild(tree, 0.5, 1.0, work)
    else:  # the first thresholds rest on few rows and will not last, so they may be bold
        rebuild(tree, max(0.85 - 0.15 * tree.n_rebuilds, 0.5), 1.25, work)


cdef void keep_to_budget(Tree* tree, Workspace* work) noexcept nogil:
    while tree.n_entries > tree.plan.max_entries:
        make_room(tree, work)


cdef Status insert_now(Tree* tree, const double* feature, Workspace* work) noexcept nogil:
    cdef Status status = place_feature(tree, feature, True, work)
    while status == NO_ROOM:
        make_room(tree, work)
        status = place_feature(tree, feature, True, work)
    keep_to_budget(tree, work)
    return status


cdef Status insert_delayed(Tree* tree, Workspace* work) noexcept nogil:
    cdef Status status
    while tree.n_delayed:
        status = insert_now(tree, tree.delayed + (tree.n_delayed - 1) * tree.plan.shape.width, work)
        if status != OK:
            return status
        tree.n_delayed -= 1
    return OK


cdef Status insert_feature(Tree* tree, const double* feature, Workspace* work) noexcept nogil:
    """Take a feature in, within the budget. On NO_MEMORY it is left out and nothing is lost."""
    cdef Py_ssize_t width = tree.plan.shape.width
    if tree.plan.max_delayed == 0:
        return insert_now(tree, feature, work)
    cdef Status status = place_feature(tree, feature, may_add_entries(tree), work)
    if status != NO_ROOM:
        return status
    if tree.n_delayed == tree.plan.max_delayed:
        make_room(tree, work)
        status = insert_delayed(tree, work)
        return insert_now(tree, feature, work) if status == OK else status
    if tree.delayed == NULL:
        tree.delayed = <double*>allocate(tree.plan.max_delayed, width * sizeof(double))
        if tree.delayed == NULL:
            return NO_MEMORY
    copy_features(tree.delayed + tree.n_delayed * width, feature, 1, &tree.plan.shape)
    tree.n_delayed += 1
    return OK


cdef Status finish_scan(Tree* tree, Workspace* work) noexcept nogil:
    """End phase 1: nothing stays delayed, and outliers get a last chance, but only one."""
    if tree.has_ended:
        return OK
    cdef Status status = insert_delayed(tree, work)
    keep_to_budget(tree, work)
    offer_outliers_back(tree, work)
    tree.has_ended = status == OK
    return status


cdef Status condense(Tree* tree, int64_t max_entries, Workspace* work) noexcept nogil:
    """Phase 2: rebuild until at most max_entries remain, in steps that land close below it."""
    cdef double excess
    while tree.n_entries > max_entries:
        if interrupted(work.watch, 64.0 * tree.n_entries * tree.plan.shape.width):
            return INTERRUPTED
        # A merge takes two entries that have a partner, or a little fewer.
        excess = 1 - <double>max_entries / tree.n_entries
        rebuild(tree, min(0.04 + 1.5 * excess, 0.9), 1.0, work)
        tree.has_ended = False
    return OK
