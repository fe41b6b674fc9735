"""A tree as a whole: make it, copy it, measure it and check it."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memset

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport CACHE_LINE, NO_MEMORY, OK, allocate, release
from birch._core.base.store cimport close_store
from birch._core.geometry.boundary cimport Geometry, Span, copy_entries, nth_entry
from birch._core.index.index cimport Index, clear_index
from birch._core.nodes.blobs cimport own_blobs
from birch._core.nodes.options cimport Plan, make_plan, outlier_plan
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, capacity_of, children_of, close_pages, copy_pages, entries_of, entry_at,
    numbered_entry, open_pages, page_at, tags_of, total_of_node,
)
from birch._core.tree.schedule cimport copy_waiting, first_schedule, waiting_bytes, waiting_rows


cdef int64_t NUMBER_BYTES = sizeof(int32_t) + sizeof(int64_t)  # for each slot, there and back
cdef double EXTENT_MARGIN = 1 + 1e-9  # an extent is rounded otherwise than the merge was

# What a check has seen so far.
cdef struct Tally:
    int64_t n_pages
    int64_t n_entries
    PageId last_leaf


cdef void destroy_tree(Tree* tree) noexcept nogil:
    if tree == NULL:
        return
    destroy_tree(tree.outliers)
    close_store(tree.pages.geometry.store)
    close_pages(&tree.pages)
    clear_index(&tree.index)
    release(tree.schedule.waiting.data)
    release(tree.schedule.waiting.weights)
    release(tree.delayed.first)
    release(tree)


cdef Status hand_over(Tree** result, Tree* tree, Status status) noexcept nogil:
    """Give the caller a new tree if all went well, and NULL otherwise."""
    if status != OK:
        destroy_tree(tree)
    result[0] = tree if status == OK else NULL
    return status


cdef Status new_tree(Tree** created, const Plan* plan) noexcept nogil:
    cdef Tree* tree = <Tree*>allocate(1, sizeof(Tree))
    if tree == NULL:
        return hand_over(created, tree, NO_MEMORY)
    memset(tree, 0, sizeof(Tree))
    tree.options, tree.budget = plan.options, plan.budget
    tree.threshold = Threshold(plan.squared_threshold, INFINITY, 0, plan.squared_threshold)
    tree.schedule = first_schedule(
        plan.geometry.n_features, plan.block_rows, plan.layout.is_numbered, plan.options.half_life
    )
    tree.weights = Span(INFINITY, 0)
    cdef Status status = open_pages(&tree.pages, &plan.geometry, plan.layout)
    return hand_over(created, tree, own_blobs(&tree.pages) if status == OK else status)


cdef Status create_tree(Tree** created, const Options* options, char* message) noexcept nogil:
    cdef Plan plan
    cdef Tree* tree = NULL
    cdef Status status = make_plan(&plan, options, message)
    if status == OK:
        status = new_tree(&tree, &plan)
    if status == OK and plan.budget.outlier_ratio:
        plan = outlier_plan(&plan)
        status = new_tree(&tree.outliers, &plan)
    return hand_over(created, tree, status)


cdef Status hold_back(Tree* tree, Entries entries) noexcept nogil:
    """Add entries to the delayed ones, for which the budget has room."""
    cdef const Geometry* geometry = &tree.pages.geometry
    if entries.count == 0:
        return OK
    if tree.delayed.first == NULL:
        tree.delayed.first = <Entry*>allocate(tree.budget.max_delayed, geometry.entry_bytes)
        if tree.delayed.first == NULL:
            return NO_MEMORY
    copy_entries(geometry, nth_entry(geometry, tree.delayed, tree.delayed.count), entries)
    tree.delayed.count += entries.count
    return OK


cdef Status copy_without_waiting(Tree** result, const Tree* tree) noexcept nogil:
    cdef Tree* copy = <Tree*>allocate(1, sizeof(Tree))
    if copy == NULL:
        return hand_over(result, copy, NO_MEMORY)
    copy[0] = tree[0]
    copy.schedule.waiting = first_schedule(tree.pages.geometry.n_features, 0, False, 0).waiting
    memset(&copy.index, 0, sizeof(Index))
    copy.delayed, copy.outliers, copy.journal.numbers = Entries(NULL, 0), NULL, NULL
    cdef Status status = copy_pages(&copy.pages, &tree.pages, tree.options.n_threads)
    copy.pages.geometry.store = NULL
    if status == OK:
        status = own_blobs(&copy.pages)
    if status == OK:
        status = hold_back(copy, tree.delayed)
    if status == OK and tree.outliers != NULL:
        status = copy_without_waiting(&copy.outliers, tree.outliers)
    return hand_over(result, copy, status)


cdef Status copy_tree(Tree** result, const Tree* tree) noexcept nogil:
    """Make an exact copy, which goes on as the original would."""
    cdef Rows rows = waiting_rows(&tree.schedule)
    cdef Tree* copy
    cdef Status status = copy_without_waiting(&copy, tree)
    if status == OK:
        status = copy_waiting(&copy.schedule, &rows, tree.schedule.waiting.count)
    return hand_over(result, copy, status)


cdef void swap_trees(Tree* tree, Tree* other) noexcept nogil:
    """Exchange contents, so that handles to either stay valid."""
    cdef int64_t revision = max(tree.revision, other.revision) + 1
    tree[0], other[0] = other[0], tree[0]
    tree.revision = other.revision = revision


cdef int64_t tree_bytes(const Tree* tree) noexcept nogil:
    """Return what memory_limit bounds: pages, waiting and delayed rows, and outliers."""
    cdef const Pages* pages = &tree.pages
    cdef int64_t n_bytes = pages.n_allocated * <int64_t>pages.layout.page_stride + CACHE_LINE
    n_bytes += waiting_bytes(&tree.schedule)
    if pages.layout.is_numbered:
        n_bytes += pages.n_allocated * NUMBER_BYTES * <int64_t>pages.layout.leaf_capacity
    if pages.geometry.store != NULL:
        n_bytes += pages.geometry.store.n_bytes
    if tree.delayed.first != NULL:
        n_bytes += tree.budget.max_delayed * <int64_t>pages.geometry.entry_bytes
    return n_bytes + (tree_bytes(tree.outliers) if tree.outliers != NULL else 0)


cdef const char* check_leaf(const Tree* tree, PageId leaf, Tally* tally) noexcept nogil:
    cdef const Geometry* geometry = &tree.pages.geometry
    cdef const Page* page = page_at(&tree.pages, leaf)
    if page.prev != tally.last_leaf or (
        page.prev != NO_PAGE and page_at(&tree.pages, page.prev).next != leaf
    ):
        return "the leaf chain does not follow the tree"
    if not geometry.are_sound(geometry, entries_of(page)):
        return "an entry is not one that rows could make"
    cdef double widest = INFINITY if tree.has_faded else tree.threshold.squared * EXTENT_MARGIN
    if geometry.extent(geometry, entries_of(page)) > widest:
        return "a subcluster is wider than the threshold"
    cdef int32_t slot, number
    for slot in range(page.count if tree.pages.layout.is_numbered else 0):
        number = tags_of(&tree.pages, leaf)[slot]
        if not 0 <= number < tree.pages.numbers.count == tree.pages.n_entries or (
            numbered_entry(&tree.pages, number) != entry_at(&tree.pages, page, slot)
        ):
            return "an entry's number does not lead to it"
    tally.last_leaf = leaf
    tally.n_entries += page.count
    return NULL


cdef const char* check_node(
    const Tree* tree, PageId node, Tally* tally, Entry* total
) noexcept nogil:
    cdef const Pages* pages = &tree.pages
    cdef const Page* page = page_at(pages, node)
    cdef const char* fault
    cdef PageId child
    cdef int32_t slot
    tally.n_pages += 1
    if page.count > capacity_of(pages, page) or (page.count < 1 and pages.n_pages > 1):
        return "a node is empty or overfull"
    if page.is_stale or page.visit != -1:
        return "a node was left in the middle of a change"
    if page.level == 0:
        return check_leaf(tree, node, tally)
    for slot in range(page.count):
        child = children_of(pages, page)[slot]
        if page_at(pages, child).parent != node or page_at(pages, child).level != page.level - 1:
            return "a child has the wrong parent or level"
        fault = check_node(tree, child, tally, total)
        if fault != NULL:
            return fault
        total_of_node(pages, child, total)
        if memcmp(total, entry_at(pages, page, slot), pages.geometry.entry_bytes):
            return "an inner entry is not the total of its child"
    return NULL


cdef const char* first_broken_invariant(const Tree* tree, Entry* scratch) noexcept nogil:
    """Return what is wrong with the tree, or NULL. `scratch` holds one entry."""
    cdef const Pages* pages = &tree.pages
    cdef Tally tally = Tally(0, 0, NO_PAGE)
    cdef const char* fault = check_node(tree, pages.root, &tally, scratch)
    cdef PageId free = pages.first_free
    cdef int64_t n_free = 0
    if fault != NULL:
        return fault
    if page_at(pages, tally.last_leaf).next != NO_PAGE:
        return "the leaf chain runs past the last leaf"
    while free != NO_PAGE and n_free < pages.n_touched:
        free, n_free = page_at(pages, free).next, n_free + 1
    if tally.n_pages != pages.n_pages or tally.n_pages + n_free != pages.n_touched:
        return "a page is lost"
    if tally.n_entries != pages.n_entries:
        return "the entries are miscounted"
    if pages.n_allocated > pages.layout.max_pages:
        return "the tree has more pages than its budget"
    return first_broken_invariant(tree.outliers, scratch) if tree.outliers != NULL else NULL
