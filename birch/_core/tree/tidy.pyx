"""Give pages back after leaves have lost entries."""

from libc.stdint cimport int32_t, int64_t

from birch._core.tree.options cimport MOST_ENTRIES
from birch._core.tree.pages cimport (
    NO_PAGE, Page, PageId, capacity_of, children_of, free_page, join_children, page_at,
    refresh_entry, relink_leaves, remove_entry, slot_in_parent,
)
from birch._core.geometry.partners cimport Partners
from birch._core.tree.split cimport find_closest_siblings


cdef void join_small_children(Tree* tree, PageId node, Workspace* work) noexcept nogil:
    """Join neighbouring children that fit one page, each at most once."""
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
