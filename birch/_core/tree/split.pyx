"""Split full nodes, and repair the worst of the split by merging refinement."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from birch._core.geometry.features cimport Measure, Shape, copy_features
from birch._core.geometry.tables cimport index_of_least, index_of_most, measure_from, total_of
from birch._core.tree.options cimport MOST_ENTRIES
from birch._core.tree.pages cimport (
    NO_PAGE, append_entry, capacity_of, children_of, entry_at, join_children, page_at,
    refresh_entry, refresh_path, relink_leaves, take_page,
)
from birch._core.geometry.partners cimport find_closest, find_farthest


cdef int32_t pages_for_split(const Tree* tree, PageId leaf) noexcept nogil:
    """Count one page for each full node on the way up, and one for a new root."""
    cdef const Page* page = page_at(tree, leaf)
    cdef int32_t n_pages = 0
    while page.count == capacity_of(tree, page):
        n_pages += 1
        if page.parent == NO_PAGE:
            return n_pages + 1
        page = page_at(tree, page.parent)
    return n_pages


cdef int32_t pool_entries(
    Tree* tree, PageId node, int32_t n_pooled, Workspace* work
) noexcept nogil:
    """Empty a node into the pool, and return the pool's new size."""
    cdef Page* page = page_at(tree, node)
    cdef int32_t count = page.count
    copy_features(
        work.pool + n_pooled * tree.plan.shape.width, entry_at(tree, page, 0), count,
        &tree.plan.shape,
    )
    if page.level:
        memcpy(work.pool_children + n_pooled, children_of(tree, page), count * sizeof(PageId))
    page.count = 0
    return n_pooled + count


cdef void order_by_lean(int32_t* order, const double* leans, int32_t count) noexcept nogil:
    cdef int32_t i, at
    for i in range(count):
        at = i
        while at and leans[order[at - 1]] > leans[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i


cdef void lean_to_seeds(
    double* leans, const Tree* tree, int32_t count, Workspace* work
) noexcept nogil:
    """Write each pooled entry's distance to one seed, less that to the other."""
    cdef Partners farthest
    cdef const Shape* shape = &tree.plan.shape
    cdef Measure kind = tree.plan.routing
    cdef double* from_other = work.scratch.pairs
    cdef Py_ssize_t i, seed
    if tree.plan.splits_exactly:
        find_farthest(&farthest, kind, work.pool, count, shape, work.scratch.pairs)
    else:  # the entry farthest from any one is at least half as far from its own farthest
        measure_from(kind, work.pool, work.pool, count, shape, farthest.costs)
    seed = index_of_most(farthest.costs, count)
    measure_from(kind, work.pool + seed * shape.width, work.pool, count, shape, leans)
    leans[seed] = 0  # by D2 and D3 an entry is some way from itself
    seed = index_of_most(leans, count)
    measure_from(kind, work.pool + seed * shape.width, work.pool, count, shape, from_other)
    from_other[seed] = 0
    for i in range(count):
        leans[i] -= from_other[i]


cdef void deal_pool(
    Tree* tree, PageId left, PageId right, int32_t count, Workspace* work
) noexcept nogil:
    """The farthest pair are the seeds, and the other entries join the closer one.

    Ties are shared out and each side gets a minimum, or the tree could grow into a chain.
    """
    cdef double leans[2 * MOST_ENTRIES]  # negative: closer to the left seed
    cdef int32_t order[2 * MOST_ENTRIES]
    cdef int32_t i, n_closer = 0, n_tied = 0
    lean_to_seeds(leans, tree, count, work)
    for i in range(count):
        n_closer += leans[i] < 0
        n_tied += leans[i] == 0
        order[i] = i

    cdef int32_t fewest = max(2, count // 8, count - capacity_of(tree, page_at(tree, left)))
    cdef int32_t n_left = min(max(count // 2, n_closer), n_closer + n_tied)
    n_left = min(max(n_left, fewest), count - fewest)
    cdef bint is_by_sign = n_left == n_closer
    if not is_by_sign:
        order_by_lean(order, leans, count)
    for i in range(count):
        append_entry(
            tree, left if (leans[i] < 0 if is_by_sign else i < n_left) else right,
            work.pool + order[i] * tree.plan.shape.width, work.pool_children[order[i]],
        )


cdef void find_closest_siblings(
    Partners* closest, const Tree* tree, const Page* page, Workspace* work
) noexcept nogil:
    find_closest(
        closest, tree.plan.routing, entry_at(tree, page, 0), page.count, &tree.plan.shape, INFINITY,
        work.scratch.pairs,
    )


cdef void refine(
    Tree* tree, PageId node, PageId split_left, PageId split_right, Workspace* work
) noexcept nogil:
    """Merging refinement: pool the closest two children, unless the split just made them."""
    cdef const Page* page = page_at(tree, node)
    cdef Partners closest
    find_closest_siblings(&closest, tree, page, work)
    cdef int32_t first = index_of_least(closest.costs, page.count), second = closest.slots[first]
    first, second = min(first, second), max(first, second)
    cdef PageId left = children_of(tree, page)[first], right = children_of(tree, page)[second]
    if first == second or (left == split_left and right == split_right):
        return
    cdef const Page* left_page = page_at(tree, left)
    if left_page.count + page_at(tree, right).count <= capacity_of(tree, left_page):
        join_children(tree, node, first, second)
        return
    cdef int32_t count = pool_entries(tree, right, pool_entries(tree, left, 0, work), work)
    deal_pool(tree, left, right, count, work)
    refresh_entry(tree, left)
    refresh_entry(tree, right)


cdef void split_leaf(
    Tree* tree, PageId leaf, const double* feature, Workspace* work
) noexcept nogil:
    """Add a feature to a full leaf. The caller has reserved pages_for_split pages."""
    cdef PageId node = leaf, sibling = NO_PAGE, parent
    cdef const Page* page
    cdef double* extra
    cdef int32_t count
    while True:
        count = pool_entries(tree, node, 0, work)
        extra = work.pool + count * tree.plan.shape.width
        if sibling == NO_PAGE:
            copy_features(extra, feature, 1, &tree.plan.shape)
        else:
            page = page_at(tree, sibling)
            total_of(extra, entry_at(tree, page, 0), page.count, &tree.plan.shape)
        work.pool_children[count] = sibling
        sibling = take_page(tree, page_at(tree, node).level)
        deal_pool(tree, node, sibling, count + 1, work)

        if node == tree.root:
            tree.root = take_page(tree, page_at(tree, node).level + 1)
            append_entry(tree, tree.root, NULL, node)
        refresh_entry(tree, node)
        parent = page_at(tree, node).parent
        if page_at(tree, parent).count < tree.plan.branching_factor:
            break
        node = parent

    append_entry(tree, parent, NULL, sibling)
    refresh_entry(tree, sibling)
    if tree.plan.merge_refinement:
        refine(tree, parent, node, sibling, work)
    relink_leaves(tree, parent)
    refresh_path(tree, parent)
