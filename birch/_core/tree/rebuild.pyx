"""The rebuild: raise T, and fold the leaf entries into a smaller tree without the rows.

As in the paper, the tree keeps its paths and no node splits. Here it is done in place, so it
needs no extra page and cannot fail.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from birch._core.geometry.features cimport MEAN, WEIGHT, Shape
from birch._core.tree.insert cimport absorb_feature, try_to_merge
from birch._core.tree.options cimport MOST_ENTRIES, WIDE
from birch._core.tree.pages cimport (
    NO_PAGE, Page, PageId, append_entry, entry_at, first_leaf, page_at, refresh_entry, remove_entry,
)
from birch._core.geometry.partners cimport Partners, find_closest
from birch._core.tree.routing cimport Routes, route
from birch._core.base.rows cimport Rows, rows_of_doubles
from birch._core.base.runtime cimport threads_for
from birch._core.tree.threshold cimport raise_threshold
from birch._core.tree.tidy cimport tidy
from birch._core.tree.workspace cimport REHOMED_LEAVES, Scratch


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


cdef void find_homes(
    const Tree* tree, const Page* leaf, PageId* homes, Scratch* scratch
) noexcept nogil:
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
            find_homes(
                tree, page_at(tree, leaves[i]), work.homes + i * capacity, work.scratch + threadid()
            )
        for i in range(n_leaves):
            send_home(tree, leaves[i], counts[i], work.homes + i * capacity)


cdef void shrink(Tree* tree, double share, double least_growth, Workspace* work) noexcept nogil:
    """Rebuild once; see raise_threshold. Given two entries, it saves an entry or a page."""
    cdef double pair_work = <double>tree.plan.leaf_capacity * tree.plan.shape.n_features / 2
    cdef int n_threads = threads_for(tree.n_entries * pair_work, work.n_threads)
    cdef int64_t n_saved = 0
    cdef PageId node
    cdef const Page* page
    raise_threshold(tree, share, least_growth, n_threads)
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
