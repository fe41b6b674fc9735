"""The rebuild: raise T, and fold the leaf entries into a smaller tree without the rows.

As in the paper, the tree keeps its paths and no node splits. Here it is done in place, so it
needs no extra page and cannot fail.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from birch._core.features cimport BALANCED, EUCLIDEAN, MEAN, SSE, WEIGHT, Shape, is_over_cap
from birch._core.geometry cimport index_of_least, measure_from
from birch._core.insert cimport absorb_feature, try_to_merge
from birch._core.options cimport MOST_ENTRIES, WIDE
from birch._core.pages cimport (
    NO_PAGE, Page, PageId, append_entry, capacity_of, children_of, entry_at, first_leaf, free_page,
    join_children, page_at, refresh_entry, relink_leaves, remove_entry, slot_in_parent,
    set_weight_cap,
)
from birch._core.partners cimport Partners, find_closest
from birch._core.routing cimport Routes, route
from birch._core.rows cimport Rows, rows_of_doubles
from birch._core.runtime cimport threads_for
from birch._core.split cimport find_closest_siblings
from birch._core.workspace cimport REHOMED_LEAVES, Scratch


cdef enum:
    SAMPLE = 112  # entries by which the next threshold is judged

cdef struct Proposal:
    double squared_threshold
    double squared_reach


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


cdef void price_entry(
    const Tree* tree, const Page* leaf, int32_t slot, double* cost, double* reach
) noexcept nogil:
    """Find an entry's cheapest merge within its leaf: the T² that it needs, and the mean squared
    distance from which the heavier of the two would take the other's rows."""
    cdef double costs[MOST_ENTRIES]
    cdef const Shape* shape = &tree.plan.shape
    cdef const double* entry = entry_at(tree, leaf, slot)
    cdef int32_t other = slot
    measure_from(tree.plan.absorption, entry, entry_at(tree, leaf, 0), leaf.count, shape, costs)
    while costs[other] < INFINITY and (other == slot or is_over_cap(
        entry[WEIGHT] + entry_at(tree, leaf, other)[WEIGHT], costs[other], tree.weight_cap
    )):
        costs[other] = INFINITY
        other = index_of_least(costs, leaf.count)
    cdef const double* partner = entry_at(tree, leaf, other)
    cdef const double* lighter = entry if entry[WEIGHT] < partner[WEIGHT] else partner
    measure_from(EUCLIDEAN, entry, partner, 1, shape, reach)
    reach[0] += lighter[SSE] / lighter[WEIGHT]
    cost[0] = costs[other]


cdef Proposal propose_limits(const Tree* tree, double share, int n_threads) noexcept nogil:
    """Find the T² at which this share of the entries has a partner in its leaf."""
    cdef double reaches[SAMPLE]
    cdef const Page* leaves[SAMPLE]
    cdef int32_t slots[SAMPLE]
    cdef double costs[SAMPLE]
    cdef int64_t slot = 0, step = tree.n_entries // SAMPLE + 1
    cdef Py_ssize_t i, count = 0
    cdef PageId leaf = first_leaf(tree)
    cdef const Page* page
    while leaf != NO_PAGE:
        page = page_at(tree, leaf)
        if page.count > 1:
            while slot < page.count:
                leaves[count], slots[count] = page, slot
                count, slot = count + 1, slot + step
            slot -= page.count
        leaf = page.next
    for i in prange(count, num_threads=n_threads, schedule="static"):
        price_entry(tree, leaves[i], slots[i], &costs[i], &reaches[i])
    if count == 0:
        return Proposal(0, 0)
    # The margin lets the merge happen even if it is priced again with other rounding.
    return Proposal(
        select(costs, count, <Py_ssize_t>(share * (count - 1))) * (1 + 1e-9),
        select(reaches, count, count // 2) * (1.15 if tree.is_drifting else 1.5),
    )


cdef void raise_limits(Tree* tree, Proposal proposal, double least_growth) noexcept nogil:
    """Neither limit ever falls, and forced growth stops not far above what the entries call for."""
    cdef double forced = min(least_growth * tree.squared_threshold, 1.5 * proposal.squared_threshold)
    tree.squared_threshold = max(tree.squared_threshold, proposal.squared_threshold, forced)
    # Merging heavy entries takes a high T, under which a new group's rows would all be absorbed
    # by strangers. The reach keeps rows to the distances at which the entries themselves merge.
    if tree.plan.absorption == BALANCED and proposal.squared_reach > 0:
        forced = 1.01 * tree.squared_reach if tree.squared_reach < INFINITY else 0
        tree.squared_reach = max(proposal.squared_reach, forced)


cdef int32_t merge_partners(Tree* tree, PageId leaf, double* pairs) noexcept nogil:
    """Merge each entry of a leaf with its cheapest partner, if T allows; return how many did."""
    cdef int32_t merged_into[MOST_ENTRIES]
    cdef Page* page = page_at(tree, leaf)
    cdef int32_t count = page.count, slot, a, b
    cdef Partners partners
    if page.level != 0 or count < 2:
        return 0
    find_closest(
        &partners, tree.plan.absorption, entry_at(tree, page, 0), count, &tree.plan.shape,
        tree.weight_cap, pairs,
    )
    for slot in range(count):
        merged_into[slot] = slot
    for slot in range(count):
        if partners.costs[slot] > tree.squared_threshold:
            continue
        a, b = slot, partners.slots[slot]
        while merged_into[a] != a:
            a = merged_into[a]
        while merged_into[b] != b:
            b = merged_into[b]
        if a != b and try_to_merge(tree, entry_at(tree, page, b), entry_at(tree, page, a)):
            merged_into[a] = b
    for slot in range(count - 1, -1, -1):
        if merged_into[slot] != slot:
            remove_entry(tree, leaf, slot)
            page.is_stale = True
    return count - page.count


cdef void find_homes(const Tree* tree, const Page* leaf, PageId* homes, Scratch* scratch) noexcept nogil:
    """Route a leaf's entries from the root, as if they were rows."""
    cdef int32_t order[MOST_ENTRIES]
    cdef int32_t spare[MOST_ENTRIES]
    cdef int32_t lengths[MOST_ENTRIES]
    cdef PageId leaves[MOST_ENTRIES]
    cdef double weights[MOST_ENTRIES]
    cdef const Shape* shape = &tree.plan.shape
    cdef Rows means = rows_of_doubles(entry_at(tree, leaf, 0) + MEAN, shape.width, shape.n_features)
    cdef int32_t slot, at = 0
    for slot in range(leaf.count):
        order[slot], weights[slot] = slot, entry_at(tree, leaf, slot)[WEIGHT]
    means.weights = weights
    cdef const int32_t* routed = route(
        tree, &means, Routes(&order[0], &spare[0], &lengths[0], &leaves[0]), 0, leaf.count, scratch
    )
    while at < leaf.count:
        for slot in range(at, at + lengths[at]):
            homes[routed[slot]] = leaves[at]
        at += lengths[at]


cdef void send_home(Tree* tree, PageId leaf, int32_t count, const PageId* homes) noexcept nogil:
    """Move each of a leaf's first entries to its home, if it is absorbed there or fits."""
    cdef Page* page = page_at(tree, leaf)
    cdef const double* entry
    cdef int32_t slot
    for slot in range(count - 1, -1, -1):
        entry = entry_at(tree, page, slot)
        if homes[slot] == leaf:
            continue
        if absorb_feature(tree, homes[slot], entry):
            tree.n_entries -= 1
        elif page_at(tree, homes[slot]).count < tree.plan.leaf_capacity:
            append_entry(tree, homes[slot], entry, NO_PAGE)
        else:
            continue
        remove_entry(tree, leaf, slot)
        page.is_stale = page_at(tree, homes[slot]).is_stale = True


cdef void rehome_entries(Tree* tree, int n_threads, Workspace* work) noexcept nogil:
    """Path by path, move each entry to the leaf that it now descends to. Means drift, so without
    this, entries that belong together would never meet."""
    cdef PageId leaves[REHOMED_LEAVES]
    cdef int32_t counts[REHOMED_LEAVES]
    cdef PageId leaf = first_leaf(tree)
    cdef int32_t i, n_leaves, capacity = tree.plan.leaf_capacity
    while leaf != NO_PAGE and tree.n_entries:
        n_leaves = 0
        while leaf != NO_PAGE and n_leaves < REHOMED_LEAVES:
            leaves[n_leaves], counts[n_leaves] = leaf, page_at(tree, leaf).count
            leaf, n_leaves = page_at(tree, leaf).next, n_leaves + 1
        for i in prange(n_leaves, num_threads=n_threads, schedule="dynamic"):
            find_homes(tree, page_at(tree, leaves[i]), work.homes + i * capacity, work.scratch + threadid())
        for i in range(n_leaves):
            send_home(tree, leaves[i], counts[i], work.homes + i * capacity)


cdef bint join_small_children(Tree* tree, PageId node, Workspace* work) noexcept nogil:
    """Join neighbouring children that fit one page, each at most once; return whether any did."""
    cdef Partners closest
    cdef PageId children[MOST_ENTRIES]
    cdef const Page* page = page_at(tree, node)
    cdef int32_t count = page.count, a, b
    find_closest_siblings(&closest, tree, page, work)
    for a in range(count):
        children[a] = children_of(tree, page)[a]
    cdef int32_t room = capacity_of(tree, page_at(tree, children[0]))
    if tree.plan.max_pages > 2 * <int64_t>tree.n_pages:
        room = max(room // 2, 2)  # pages are plentiful, and a fuller one would soon split again
    for a in range(count):
        b = closest.slots[a]
        if a == b or children[a] == NO_PAGE or children[b] == NO_PAGE:
            continue
        # A remote child would drag its neighbour's mean away from that neighbour's rows.
        if closest.costs[a] > 100 * closest.costs[b]:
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
    cdef double pair_work = <double>tree.plan.leaf_capacity * tree.plan.shape.n_features / 2
    cdef int n_threads = threads_for(tree.n_entries * pair_work, work.n_threads)
    cdef int64_t n_saved = 0
    cdef PageId node
    cdef const Page* page
    set_weight_cap(tree)
    cdef Proposal proposal = propose_limits(tree, share, n_threads)
    if proposal.squared_threshold == INFINITY:  # the cap bars the merges, but the budget comes first
        tree.weight_cap = INFINITY
        proposal = propose_limits(tree, share, n_threads)
    raise_limits(tree, proposal, least_growth)
    for node in prange(tree.n_touched, num_threads=n_threads, schedule="dynamic", chunksize=4):
        n_saved += merge_partners(tree, node, work.scratch[threadid()].pairs)
    tree.n_entries -= n_saved
    # Narrow rows are rarely misrouted, so for them every third rebuild is often enough.
    if tree.plan.shape.n_features >= WIDE or tree.n_rebuilds % 3 == 2:
        rehome_entries(tree, n_threads, work)
    if n_threads > 1:  # else tidy sees to it
        for node in prange(tree.n_touched, num_threads=n_threads, schedule="dynamic", chunksize=4):
            page = page_at(tree, node)
            if page.level == 0 and page.is_stale and page.count:
                refresh_entry(tree, node)
    tidy(tree, work)
    tree.n_rebuilds += 1
