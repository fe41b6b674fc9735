"""Keep a numbered tree's index in step with its entries, and ask it which would take a row."""

from libc.math cimport INFINITY

from birch._core.base.rows cimport weight_at
from birch._core.geometry.boundary cimport Geometry, Span, just
from birch._core.index.index cimport clear_index, note_move, search_index
from birch._core.index.targets cimport Query
from birch._core.nodes.pages cimport numbered_entry
from birch._core.tree.threshold cimport bounds_for


# Under a radius, a heavy entry would take rows from afar. The index is fitted to rows no further
# out than this many times the squared range of a light one; any beyond are searched without it.
cdef double USUAL_RANGE = 4


cdef inline void widen(Span* span, double weight) noexcept nogil:
    span.least, span.most = min(span.least, weight), max(span.most, weight)


cdef Targets entries_as_targets(Tree* tree, Py_ssize_t count) noexcept nogil:
    cdef const Geometry* geometry = &tree.pages.geometry
    return Targets(
        tree.pages.arena + geometry.centre_offset, tree.pages.numbers.offsets, 0, count,
        geometry.n_features, geometry.is_on_sphere, geometry.are_bits,
    )


cdef void note_change(Tree* tree, int32_t number, const Entry* entry) noexcept nogil:
    note_move(&tree.index, number)
    if tree.weights.most:
        widen(&tree.weights, tree.pages.geometry.weigh(&tree.pages.geometry, just(entry)))


cdef void forget_lookups(Tree* tree) noexcept nogil:
    """Call this after changes that were not noted one by one."""
    clear_index(&tree.index)
    tree.weights = Span(INFINITY, 0)


cdef double range_for(const Tree* tree, double entry_weight, double row_weight) noexcept nogil:
    """Return the squared distance within which an entry with no spread would take a row."""
    return tree.pages.geometry.squared_range(
        &tree.pages.geometry, bounds_for(&tree.threshold, &tree.pages),
        Span(entry_weight, entry_weight), Span(row_weight, row_weight),
    )


cdef Status find_takers(
    Tree* tree, const Rows* rows, const int32_t* order, Py_ssize_t count, int32_t* found,
    double* squares, Workspace* work,
) noexcept nogil:
    """Find the number of each row's nearest entry. It may be −1 beyond range_for the two."""
    cdef const Geometry* geometry = &tree.pages.geometry
    cdef Targets targets = entries_as_targets(tree, tree.pages.numbers.count)
    cdef Query query = Query(rows, order, count, 0, found, squares, NULL, NULL)
    cdef Span of_rows = Span(INFINITY, 0), of_both
    cdef Py_ssize_t i
    for i in range(0 if tree.weights.most else targets.count):
        widen(&tree.weights, geometry.weigh(geometry, just(numbered_entry(&tree.pages, i))))
    for i in range(count):
        widen(&of_rows, weight_at(rows, order[i] if order else i))
    if count and targets.count:
        of_both = Span(min(tree.weights.least, of_rows.least), max(tree.weights.most, of_rows.most))
        query.squared_bound = geometry.squared_range(
            geometry, bounds_for(&tree.threshold, &tree.pages), of_both, of_rows
        )
        tree.index.squared_reach = min(
            query.squared_bound, USUAL_RANGE * range_for(tree, of_rows.least, of_rows.least)
        )
    return search_index(&tree.index, &targets, &query, work.n_threads, work.watch)
