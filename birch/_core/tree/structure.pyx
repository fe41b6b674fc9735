"""The tree as a whole: list it level by level, build it from such a list, and check it."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t

from birch._core.geometry.features cimport SSE, WEIGHT, copy_features, squared_extent
from birch._core.geometry.tables cimport total_of
from birch._core.tree.pages cimport (
    NO_PAGE, Page, append_entry, capacity_of, children_of, entry_at, page_at,
    refresh_entry, relink_leaves, reserve_pages, take_page,
)
from birch._core.base.runtime cimport OK


cdef struct Tally:
    int64_t n_pages
    int64_t n_entries
    PageId last_leaf


cdef void list_nodes(const Tree* tree, PageId* nodes) noexcept nogil:
    """Write all n_pages nodes in level order: the root first, the last leaf last."""
    cdef const Page* page
    cdef int32_t index, slot, n_listed = 1
    nodes[0] = tree.root
    for index in range(tree.n_pages):
        page = page_at(tree, nodes[index])
        for slot in range(page.count if page.level else 0):
            nodes[n_listed] = children_of(tree, page)[slot]
            n_listed += 1


cdef Status restore_nodes(
    Tree* tree, int32_t height, const int32_t* counts, int32_t n_nodes, const double* entries
) noexcept nogil:
    """Fill a new tree from its nodes' entry counts, in level order, and its leaves' entries.

    The caller has checked that the counts describe a tree that fits the plan.
    """
    cdef Status status = reserve_pages(tree, n_nodes - 1)
    cdef Page* page
    cdef PageId node
    cdef int32_t _
    if status != OK:
        return status
    page_at(tree, tree.root).level = height - 1
    for node in range(n_nodes):  # a new arena hands out its pages in order
        page = page_at(tree, node)
        if page.level:
            for _ in range(counts[node]):
                append_entry(tree, node, NULL, take_page(tree, page.level - 1))
        else:
            page.count = counts[node]
            copy_features(entry_at(tree, page, 0), entries, page.count, &tree.plan.shape)
            entries += page.count * tree.plan.shape.width
            tree.n_entries += page.count
    for node in range(n_nodes - 1, 0, -1):
        refresh_entry(tree, node)
    relink_leaves(tree, tree.root)
    return OK


cdef const char* check_leaf(const Tree* tree, PageId leaf, Tally* tally) noexcept nogil:
    cdef const Page* page = page_at(tree, leaf)
    cdef const double* entry
    cdef Py_ssize_t slot, j
    if page.prev != tally.last_leaf or (
        page.prev != NO_PAGE and page_at(tree, page.prev).next != leaf
    ):
        return "the leaf chain does not follow the tree"
    for slot in range(page.count):
        entry = entry_at(tree, page, slot)
        for j in range(tree.plan.shape.width):
            if not isfinite(entry[j]):
                return "a feature is not finite"
        if entry[WEIGHT] <= 0 or entry[SSE] < 0:
            return "a feature has no weight or a negative S"
        if squared_extent(tree.plan.absorption, entry) > tree.squared_threshold * (1 + 1e-9):
            return "a subcluster is wider than the threshold"
    tally.last_leaf = leaf
    tally.n_entries += page.count
    return NULL


cdef const char* check_node(
    const Tree* tree, PageId node, Tally* tally, double* total
) noexcept nogil:
    cdef const Page* page = page_at(tree, node)
    cdef const Page* child
    cdef const char* fault
    cdef Py_ssize_t slot, j
    tally.n_pages += 1
    if page.count > capacity_of(tree, page) or (page.count < 1 and tree.n_pages > 1):
        return "a node is empty or overfull"
    if page.is_stale or page.visit != -1:
        return "a node was left in the middle of a change"
    if page.level == 0:
        return check_leaf(tree, node, tally)
    for slot in range(page.count):
        child = page_at(tree, children_of(tree, page)[slot])
        if child.parent != node or child.level != page.level - 1:
            return "a child has the wrong parent or level"
        fault = check_node(tree, children_of(tree, page)[slot], tally, total)
        if fault != NULL:
            return fault
        total_of(total, entry_at(tree, child, 0), child.count, &tree.plan.shape)
        for j in range(tree.plan.shape.width):
            if total[j] != entry_at(tree, page, slot)[j]:
                return "an inner entry is not the total of its child"
    return NULL


cdef const char* first_broken_invariant(const Tree* tree, double* scratch) noexcept nogil:
    """Return what is wrong with the tree, or NULL. `scratch` holds one feature."""
    cdef Tally tally = Tally(0, 0, NO_PAGE)
    cdef const char* fault = check_node(tree, tree.root, &tally, scratch)
    cdef PageId free = tree.first_free
    cdef int64_t n_free = 0
    if fault != NULL:
        return fault
    if page_at(tree, tally.last_leaf).next != NO_PAGE:
        return "the leaf chain runs past the last leaf"
    while free != NO_PAGE and n_free < tree.n_touched:
        free, n_free = page_at(tree, free).next, n_free + 1
    if tally.n_pages != tree.n_pages or tally.n_pages + n_free != tree.n_touched:
        return "a page is lost"
    if tally.n_entries != tree.n_entries:
        return "the entries are miscounted"
    if tree.n_allocated > tree.plan.max_pages:
        return "the tree has more pages than its budget"
    return first_broken_invariant(tree.outliers, scratch) if tree.outliers != NULL else NULL
