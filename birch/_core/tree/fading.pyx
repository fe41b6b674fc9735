"""Forgetting: scale the weights down, drop what has faded to nothing, and let T fall again."""

from libc.math cimport INFINITY, exp2, pow
from libc.stdint cimport int32_t, int64_t

from birch._core.base.runtime cimport OK
from birch._core.geometry.boundary cimport Entry, Geometry, Span, copy_entries, just, nth_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, Pages, close_up_numbers, entries_of, entry_at, first_leaf, mark_stale,
    page_at, refresh_stale, remove_entry, total_weight,
)
from birch._core.tree.lookup cimport forget_lookups
from birch._core.tree.rebuild cimport tidy
from birch._core.tree.schedule cimport least_weight, scale_waiting


cdef double NOTHING = 2.0**-24  # of the mean weight of an entry; float32 would lose it in a sum
cdef double LIVELY = 1 / 16.0  # of that mean; a lighter entry has had few rows of late
cdef double WANTED_LIVELY = 0.25  # of the budget; with fewer lively entries, T is too high
cdef double FALL_EXPONENT = 3  # T then falls a thousandfold in seven half-lives
cdef double LEAST_SQUARE = 1e-290


cdef inline double weight_of(const Geometry* geometry, const Entry* entry) noexcept nogil:
    return geometry.weigh(geometry, just(entry))


cdef int64_t fade_pages(
    Pages* pages, double factor, double mean_weight, Workspace* work
) noexcept nogil:
    """Return how many entries are lively. `mean_weight` is that of one after the fading."""
    cdef const Geometry* geometry = &pages.geometry
    cdef int64_t n_before = pages.n_entries, n_lively = 0
    cdef double least = max(NOTHING * mean_weight, least_weight()), weight
    cdef PageId leaf = first_leaf(pages)
    cdef Page* page
    cdef int32_t slot
    while leaf != NO_PAGE:
        page = page_at(pages, leaf)
        geometry.scale(geometry, entries_of(page), factor)
        for slot in reversed(range(page.count)):
            weight = weight_of(geometry, entry_at(pages, page, slot))
            n_lively += weight >= LIVELY * mean_weight
            if weight < least:
                remove_entry(pages, leaf, slot)
                pages.n_entries -= 1
        mark_stale(pages, leaf)
        leaf = page.next
    if pages.n_entries < n_before:
        tidy(pages, work.scratch)
        close_up_numbers(pages)
    else:
        refresh_stale(pages, 1)
    return n_lively


cdef void fade_delayed(Tree* tree, double factor) noexcept nogil:
    cdef const Geometry* geometry = &tree.pages.geometry
    cdef Entry* entry
    cdef int32_t i
    geometry.scale(geometry, tree.delayed, factor)
    for i in reversed(range(tree.delayed.count)):
        entry = nth_entry(geometry, tree.delayed, i)
        if weight_of(geometry, entry) < least_weight():
            tree.delayed.count -= 1
            if i < tree.delayed.count:
                copy_entries(
                    geometry, entry, just(nth_entry(geometry, tree.delayed, tree.delayed.count))
                )


cdef void lower_threshold(Tree* tree, double factor, int64_t n_lively) noexcept nogil:
    """Rebuilds raise T again if this overshoots. It never falls below the one that was given."""
    cdef const Pages* pages = &tree.pages
    cdef double room = 0.5 * pages.layout.max_pages * pages.layout.leaf_capacity
    if n_lively >= WANTED_LIVELY * min(<double>tree.budget.max_entries, room):
        return
    cdef double fall = max(pow(factor, FALL_EXPONENT), LEAST_SQUARE)
    tree.threshold.squared = max(fall * tree.threshold.squared, tree.threshold.given)
    tree.threshold.squared_reach = max(fall * tree.threshold.squared_reach, LEAST_SQUARE)


cdef Status fade_weights(Tree* tree, double factor, Workspace* work) noexcept nogil:
    """On an error nothing has changed."""
    cdef Status status = scale_waiting(&tree.schedule, factor)
    if status != OK:
        return status
    cdef int64_t n_before = tree.pages.n_entries
    cdef double mean_weight = factor * total_weight(&tree.pages) / max(n_before, 1)
    lower_threshold(tree, factor, fade_pages(&tree.pages, factor, mean_weight, work))
    fade_delayed(tree, factor)
    tree.has_faded, tree.weights = True, Span(INFINITY, 0)
    if tree.pages.n_entries < n_before:
        forget_lookups(tree)
    if tree.outliers != NULL:
        tree.outliers.has_faded = True
        lower_threshold(
            tree.outliers, factor, fade_pages(&tree.outliers.pages, factor, mean_weight, work)
        )
    return OK


cdef void catch_up(Tree* tree, Workspace* work) noexcept nogil:
    """Bring the weights to today's units. Under a half-life the waiting rows all have weights."""
    if tree.schedule.age:
        fade_weights(tree, exp2(-tree.schedule.age * tree.schedule.decay), work)
        tree.schedule.age = 0
