"""The arena of pages, and the edits that keep entries, parents and the leaf chain in step."""

from libc.math cimport INFINITY
from libc.stdint cimport uintptr_t
from libc.string cimport memmove

from birch._core.geometry.features cimport BALANCED, WEIGHT, copy_features
from birch._core.geometry.tables cimport total_of
from birch._core.tree.options cimport PAGE_ALIGNMENT
from birch._core.base.runtime cimport NO_MEMORY, NO_ROOM, OK, reallocate


cdef double total_weight(const Tree* tree) noexcept nogil:
    cdef const Page* root = page_at(tree, tree.root)
    cdef double weight = 0
    cdef int32_t slot
    for slot in range(root.count):
        weight += entry_at(tree, root, slot)[WEIGHT]
    return weight


cdef void set_weight_cap(Tree* tree) noexcept nogil:
    """Under `balanced`, no entry may take over a sixteenth of the weight, unless entries are few.

    A bound on S alone would let one entry swallow a core that is much denser than the rest.
    """
    tree.weight_cap = INFINITY
    if tree.plan.absorption == BALANCED and tree.n_entries > 32:
        tree.weight_cap = total_weight(tree) * max(1 / 16.0, 32.0 / tree.n_entries)


cdef Status reserve_pages(Tree* tree, int64_t n_more) noexcept nogil:
    """Make sure that take_page can be called n_more times. This may move every page."""
    cdef int64_t needed = tree.n_pages + n_more
    if needed > tree.plan.max_pages:
        return NO_ROOM
    if needed <= tree.n_allocated:
        return OK
    cdef int64_t n_pages = min(max(needed, 2 * <int64_t>tree.n_allocated), tree.plan.max_pages)
    cdef Py_ssize_t stride = tree.plan.page_stride
    cdef Py_ssize_t old_offset = <uintptr_t>tree.arena - <uintptr_t>tree.allocation
    cdef char* memory = NULL
    if <double>n_pages * stride < 1e18:
        memory = <char*>reallocate(tree.allocation, n_pages * stride + PAGE_ALIGNMENT, 1)
    if memory == NULL:
        return NO_MEMORY
    tree.allocation = memory
    tree.arena = memory + (PAGE_ALIGNMENT - <uintptr_t>memory % PAGE_ALIGNMENT) % PAGE_ALIGNMENT
    if tree.arena != memory + old_offset:
        memmove(tree.arena, memory + old_offset, tree.n_touched * stride)
    tree.n_allocated = n_pages
    return OK


cdef PageId take_page(Tree* tree, int32_t level) noexcept nogil:
    cdef PageId node = tree.first_free
    if node == NO_PAGE:
        node = tree.n_touched
        tree.n_touched += 1
    else:
        tree.first_free = page_at(tree, node).next
    tree.n_pages += 1
    page_at(tree, node)[0] = Page(
        count=0, level=level, parent=NO_PAGE, prev=NO_PAGE, next=NO_PAGE, is_stale=False, visit=-1
    )
    return node


cdef void free_page(Tree* tree, PageId node) noexcept nogil:
    cdef Page* page = page_at(tree, node)
    page.level = FREE
    page.next = tree.first_free
    tree.first_free = node
    tree.n_pages -= 1


cdef int32_t slot_in_parent(const Tree* tree, PageId node) noexcept nogil:
    cdef const PageId* siblings = children_of(tree, page_at(tree, page_at(tree, node).parent))
    cdef int32_t slot = 0
    while siblings[slot] != node:
        slot += 1
    return slot


cdef void append_entry(Tree* tree, PageId node, const double* feature, PageId child) noexcept nogil:
    """Add an entry to a node with room. A NULL feature is left for a refresh to fill in."""
    cdef Page* page = page_at(tree, node)
    if feature != NULL:
        copy_features(entry_at(tree, page, page.count), feature, 1, &tree.plan.shape)
    if page.level:
        children_of(tree, page)[page.count] = child
        page_at(tree, child).parent = node
    page.count += 1


cdef void remove_entry(Tree* tree, PageId node, int32_t slot) noexcept nogil:
    """The last entry takes the vacant slot."""
    cdef Page* page = page_at(tree, node)
    page.count -= 1
    if slot == page.count:
        return
    copy_features(entry_at(tree, page, slot), entry_at(tree, page, page.count), 1, &tree.plan.shape)
    if page.level:
        children_of(tree, page)[slot] = children_of(tree, page)[page.count]


cdef void join_children(Tree* tree, PageId node, int32_t kept, int32_t dropped) noexcept nogil:
    """Move one child's entries into a sibling with room for them, and free its page."""
    cdef const PageId* children = children_of(tree, page_at(tree, node))
    cdef const Page* source = page_at(tree, children[dropped])
    cdef int32_t slot
    for slot in range(source.count):
        append_entry(
            tree, children[kept], entry_at(tree, source, slot),
            children_of(tree, source)[slot] if source.level else NO_PAGE,
        )
    refresh_entry(tree, children[kept])
    free_page(tree, children[dropped])
    remove_entry(tree, node, dropped)


cdef void refresh_entry(Tree* tree, PageId node) noexcept nogil:
    """Recompute the parent's entry for a node that is not empty."""
    cdef Page* page = page_at(tree, node)
    page.is_stale = False
    if page.parent != NO_PAGE:
        total_of(
            entry_at(tree, page_at(tree, page.parent), slot_in_parent(tree, node)),
            entry_at(tree, page, 0), page.count, &tree.plan.shape,
        )


cdef void refresh_path(Tree* tree, PageId node) noexcept nogil:
    while node != NO_PAGE:
        refresh_entry(tree, node)
        node = page_at(tree, node).parent


cdef void mark_stale(Tree* tree, PageId node) noexcept nogil:
    """Note that a node has changed, and with it all its ancestors."""
    while node != NO_PAGE and not page_at(tree, node).is_stale:
        page_at(tree, node).is_stale = True
        node = page_at(tree, node).parent


cdef void refresh_stale(Tree* tree, PageId node) noexcept nogil:
    cdef Page* page = page_at(tree, node)
    cdef int32_t slot
    if not page.is_stale:
        return
    if page.level:
        for slot in range(page.count):
            refresh_stale(tree, children_of(tree, page)[slot])
    refresh_entry(tree, node)


cdef PageId edge_leaf(const Tree* tree, PageId node, bint is_last) noexcept nogil:
    cdef const Page* page = page_at(tree, node)
    while page.level:
        node = children_of(tree, page)[page.count - 1 if is_last else 0]
        page = page_at(tree, node)
    return node


cdef PageId first_leaf(const Tree* tree) noexcept nogil:
    return edge_leaf(tree, tree.root, False)


cdef PageId leaf_beside(const Tree* tree, PageId node, int32_t side) noexcept nogil:
    """Return the leaf just left (−1) or right (+1) of a subtree."""
    cdef const Page* parent
    cdef int32_t slot
    while node != tree.root:
        slot = slot_in_parent(tree, node) + side
        node = page_at(tree, node).parent
        parent = page_at(tree, node)
        if 0 <= slot < parent.count:
            return edge_leaf(tree, children_of(tree, parent)[slot], side < 0)
    return NO_PAGE


cdef void link(Tree* tree, PageId left, PageId right) noexcept nogil:
    if left != NO_PAGE:
        page_at(tree, left).next = right
    if right != NO_PAGE:
        page_at(tree, right).prev = left


cdef PageId link_after(Tree* tree, PageId last, PageId node) noexcept nogil:
    cdef const Page* page = page_at(tree, node)
    cdef int32_t slot
    if page.level == 0:
        link(tree, last, node)
        return node
    for slot in range(page.count):
        last = link_after(tree, last, children_of(tree, page)[slot])
    return last


cdef void relink_leaves(Tree* tree, PageId node) noexcept nogil:
    """Put the leaves under a rearranged node back into the chain, in the tree's own order."""
    link(tree, link_after(tree, leaf_beside(tree, node, -1), node), leaf_beside(tree, node, 1))


cdef void copy_leaf_entries(const Tree* tree, double* table) noexcept nogil:
    """Write all n_entries features, in leaf order."""
    cdef PageId leaf = first_leaf(tree)
    cdef const Page* page
    while leaf != NO_PAGE:
        page = page_at(tree, leaf)
        copy_features(table, entry_at(tree, page, 0), page.count, &tree.plan.shape)
        table += page.count * tree.plan.shape.width
        leaf = page.next
