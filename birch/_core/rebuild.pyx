"""The rebuild: raise T, and fold the leaf entries into a smaller tree without the rows.

As in the paper, the tree keeps its paths and no node splits. Here it is done in place, so it
needs no extra page and cannot fail.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from birch._core.features cimport add_feature, measure
from birch._core.geometry cimport index_of_least, measure_pairs
from birch._core.insert cimport absorb_feature, closest_leaf
from birch._core.options cimport MOST_ENTRIES
from birch._core.pages cimport (
    NO_PAGE, Page, PageId, append_entry, capacity_of, children_of, entry_at, first_leaf, free_page,
    join_children, page_at, refresh_entry, relink_leaves, remove_entry, slot_in_parent,
)
from birch._core.runtime cimport threads_for
from birch._core.split cimport measure_siblings
from birch._core.workspace cimport SAMPLED_ENTRIES, Scratch


cdef void find_partners(
    const Tree* tree, const Page* leaf, int32_t* partners, double* costs, Scratch* scratch
) noexcept nogil:
    """For each entry of a leaf, find the other that it would merge with at the lowest T²."""
    cdef double* row = scratch.pairs
    cdef int32_t slot
    measure_pairs(tree.plan.absorption, entry_at(tree, leaf, 0), leaf.count, &tree.plan.shape, row)
    for slot in range(leaf.count):
        row[slot] = INFINITY
        partners[slot] = index_of_least(row, leaf.count)
        costs[slot] = row[partners[slot]]
        row += leaf.count


cdef double select(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Return the value of a given rank, by Hoare's selection."""
    cdef Py_ssize_t low = 0, high = count - 1, i, j
    cdef double pivot
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low = i if j < rank else low
        high = j if rank < i else high
    return values[rank]


cdef double next_squared_threshold(const Tree* tree, double share, Workspace* work) noexcept nogil:
    """Return the T² at which this share of the entries has a partner in its leaf."""
    cdef int32_t partners[MOST_ENTRIES]
    cdef int64_t position = 0, step = tree.n_entries // SAMPLED_ENTRIES + 1
    cdef Py_ssize_t n_costs = 0
    cdef PageId leaf = first_leaf(tree)
    cdef const Page* page
    while leaf != NO_PAGE and n_costs < SAMPLED_ENTRIES:
        page = page_at(tree, leaf)
        if page.count > 1:
            if position % step == 0:
                find_partners(tree, page, partners, work.costs + n_costs, work.scratch)
                n_costs += page.count
            position += 1
        leaf = page.next
    return select(work.costs, n_costs, <Py_ssize_t>(share * (n_costs - 1))) if n_costs else 0


cdef int32_t merge_partners(Tree* tree, PageId leaf, Scratch* scratch) noexcept nogil:
    """Merge the partners within a leaf that T allows; return how many entries that saved."""
    cdef int32_t partners[MOST_ENTRIES]
    cdef int32_t merged_into[MOST_ENTRIES]
    cdef double costs[MOST_ENTRIES]
    cdef Page* page = page_at(tree, leaf)
    cdef int32_t count = page.count, slot, a, b
    if page.level != 0 or count < 2:
        return 0
    find_partners(tree, page, partners, costs, scratch)
    for slot in range(count):
        merged_into[slot] = slot
    for slot in range(count):
        if costs[slot] > tree.squared_threshold:
            continue
        a, b = slot, partners[slot]
        while merged_into[a] != a:
            a = merged_into[a]
        while merged_into[b] != b:
            b = merged_into[b]
        # The first merge has been priced already, and must happen for the rebuild to progress.
        if a != b and (not page.is_stale or tree.squared_threshold >= measure(
            tree.plan.absorption, entry_at(tree, page, a), entry_at(tree, page, b),
            tree.plan.shape.n_features,
        )):
            add_feature(entry_at(tree, page, b), entry_at(tree, page, a), &tree.plan.shape)
            merged_into[a] = b
            page.is_stale = True
    for slot in range(count - 1, -1, -1):
        if merged_into[slot] != slot:
            remove_entry(tree, leaf, slot)
    return count - page.count


cdef void rehome_entries(Tree* tree) noexcept nogil:
    """Path by path, move each entry to the leaf that it now descends to, if it is absorbed there
    or fits. Means drift, so without this, entries that belong together would never meet."""
    cdef PageId leaf = first_leaf(tree), home
    cdef Page* page
    cdef const double* entry
    cdef int32_t slot
    while leaf != NO_PAGE:
        page = page_at(tree, leaf)
        for slot in range(page.count - 1, -1, -1):
            entry = entry_at(tree, page, slot)
            home = closest_leaf(tree, entry)
            if home == leaf:
                continue
            if absorb_feature(tree, home, entry):
                tree.n_entries -= 1
            elif page_at(tree, home).count < tree.plan.leaf_capacity:
                append_entry(tree, home, entry, NO_PAGE)
            else:
                continue
            remove_entry(tree, leaf, slot)
            page.is_stale = page_at(tree, home).is_stale = True
        leaf = page.next


cdef bint join_small_children(Tree* tree, PageId node, Workspace* work) noexcept nogil:
    """Join neighbouring children that fit one page, each at most once; return whether any did."""
    cdef int32_t nearest[MOST_ENTRIES]
    cdef PageId children[MOST_ENTRIES]
    cdef const Page* page = page_at(tree, node)
    cdef int32_t count = page.count, a, b
    cdef const double* pairs = measure_siblings(tree, node, work)
    for a in range(count):
        nearest[a] = index_of_least(pairs + a * count, count)
        children[a] = children_of(tree, page)[a]
    cdef int32_t room = capacity_of(tree, page_at(tree, children[0]))
    if tree.plan.max_pages > 2 * <int64_t>tree.n_pages:
        room -= room // 4  # pages are plentiful, and a full one would soon split again
    for a in range(count):
        b = nearest[a]
        if a == b or children[a] == NO_PAGE or children[b] == NO_PAGE:
            continue
        # A remote child would drag its neighbour's mean away from that neighbour's rows.
        if pairs[a * count + b] > 100 * pairs[b * count + nearest[b]]:
            continue
        if page_at(tree, children[a]).count + page_at(tree, children[b]).count <= room:
            join_children(
                tree, node, slot_in_parent(tree, children[b]), slot_in_parent(tree, children[a])
            )
            children[a] = children[b] = NO_PAGE
    return page.count < count


cdef void tidy_below(Tree* tree, PageId node, Workspace* work) noexcept nogil:
    cdef Page* page = page_at(tree, node)
    cdef PageId child
    cdef int32_t slot
    if page.level == 0:
        return
    for slot in range(page.count - 1, -1, -1):
        child = children_of(tree, page)[slot]
        tidy_below(tree, child, work)
        if page_at(tree, child).count == 0:
            free_page(tree, child)
            remove_entry(tree, node, slot)
        elif page.level > 1 or page_at(tree, child).is_stale:
            refresh_entry(tree, child)
    if page.count > 1:
        join_small_children(tree, node, work)


cdef void tidy(Tree* tree, Workspace* work) noexcept nogil:
    """Once leaves marked stale have lost entries: free empty nodes, join small ones, refresh."""
    cdef Page* root = page_at(tree, tree.root)
    cdef PageId child
    tidy_below(tree, tree.root, work)
    while root.level and root.count == 1:
        child = children_of(tree, root)[0]
        free_page(tree, tree.root)
        tree.root, root = child, page_at(tree, child)
    if root.count == 0:
        root.level = 0
    root.parent, root.is_stale = NO_PAGE, False
    relink_leaves(tree, tree.root)


cdef void shrink(Tree* tree, double share, double least_growth, Workspace* work) noexcept nogil:
    """Raise T² until `share` of the entries can merge, and by a factor of least_growth at least.

    A tree with two entries or more loses an entry or a page.
    """
    cdef double pair_work = <double>tree.plan.leaf_capacity * (tree.plan.shape.n_features + 16)
    cdef int n_threads = threads_for(tree.n_entries * pair_work, work.n_threads)
    cdef int64_t n_saved = 0
    cdef PageId node
    tree.squared_threshold = max(
        next_squared_threshold(tree, share, work), least_growth * tree.squared_threshold
    )
    for node in prange(tree.n_touched, num_threads=n_threads, schedule="dynamic", chunksize=4):
        n_saved += merge_partners(tree, node, work.scratch + threadid())
    tree.n_entries -= n_saved
    rehome_entries(tree)
    tidy(tree, work)
    tree.n_rebuilds += 1
