"""The arena of pages, and the edits that keep entries, parents and the leaf chain in step."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from cython.parallel cimport prange
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memmove

from birch._core.base.runtime cimport (
    CACHE_LINE, NO_MEMORY, NO_ROOM, OK, available_threads, reallocate, release, threads_for,
    touch_ahead,
)
from birch._core.geometry.boundary cimport copy_entries, just, work_per_entry


cdef enum:
    SPARE_PART = 4  # a copy, or a large arena, gets room to grow by one part in this many
    DOUBLED_BYTES = 1 << 20  # a smaller arena doubles, as does one far short of its budget


cdef Status open_pages(Pages* pages, const Geometry* geometry, Layout layout) noexcept nogil:
    """Begin with an empty root. Whatever the status, the caller closes the pages."""
    pages[0] = Pages(
        geometry=geometry[0], layout=layout, allocation=NULL, arena=NULL, n_allocated=0,
        n_touched=0, n_ready=0, n_pages=0, first_free=NO_PAGE, root=NO_PAGE, n_entries=0,
        numbers=Numbers(NULL, NULL, 0, 0),
    )
    cdef Status status = reserve_pages(pages, 1)
    if status == OK:
        pages.root = take_page(pages, 0)
    return status


cdef void close_pages(Pages* pages) noexcept nogil:
    release(pages.allocation)
    release(pages.numbers.by_slot)
    release(pages.numbers.offsets)


cdef void copy_page(Pages* copy, const Pages* pages, PageId node) noexcept nogil:
    """Skip the unused part of a leaf: with wide rows, untouched memory is time saved."""
    cdef const Page* page = page_at(pages, node)
    cdef Py_ssize_t n_bytes = pages.layout.page_stride
    if page.level <= 0:
        n_bytes = entry_at(pages, page, page.count if page.level == 0 else 0) - <Entry*>page
    memcpy(page_at(copy, node), page, n_bytes)


cdef Status copy_pages(Pages* copy, const Pages* pages, int n_threads) noexcept nogil:
    cdef int64_t n_pages = pages.n_touched + <int64_t>pages.n_touched // SPARE_PART
    cdef PageId node
    copy[0] = pages[0]
    copy.allocation, copy.arena, copy.n_allocated, copy.n_ready = NULL, NULL, 0, 0
    copy.numbers = Numbers(NULL, NULL, 0, pages.numbers.count)
    if resize_arena(copy, min(n_pages, pages.layout.max_pages)) != OK:
        return NO_MEMORY
    cdef size_t n_slots = <size_t>pages.n_touched * pages.layout.leaf_capacity
    if pages.layout.is_numbered:
        memcpy(copy.numbers.by_slot, pages.numbers.by_slot, n_slots * sizeof(int32_t))
        memcpy(copy.numbers.offsets, pages.numbers.offsets, pages.numbers.count * sizeof(int64_t))
    cdef double work = pages.n_entries * work_per_entry(&pages.geometry)
    n_threads = threads_for(work, available_threads(n_threads))
    for node in prange(pages.n_touched, num_threads=n_threads, schedule="static"):
        copy_page(copy, pages, node)
    return OK


cdef Status reserve_numbers(Pages* pages, int64_t count) noexcept nogil:
    if count <= pages.numbers.capacity:
        return OK
    cdef void* memory = reallocate(pages.numbers.offsets, count, sizeof(int64_t))
    if memory == NULL:
        return NO_MEMORY
    pages.numbers.offsets, pages.numbers.capacity = <int64_t*>memory, count
    return OK


cdef Status resize_arena(Pages* pages, int32_t n_pages) noexcept nogil:
    cdef Py_ssize_t stride = pages.layout.page_stride
    cdef Py_ssize_t old_offset = <uintptr_t>pages.arena - <uintptr_t>pages.allocation
    if n_pages > (PY_SSIZE_T_MAX - CACHE_LINE) // stride:
        return NO_MEMORY
    cdef int64_t n_slots = <int64_t>n_pages * pages.layout.leaf_capacity
    cdef char* memory
    if pages.layout.is_numbered:
        memory = <char*>reallocate(pages.numbers.by_slot, n_slots, sizeof(int32_t))
        pages.numbers.by_slot = <int32_t*>memory if memory != NULL else pages.numbers.by_slot
        if memory == NULL or reserve_numbers(pages, n_slots) != OK:
            return NO_MEMORY
    memory = <char*>reallocate(pages.allocation, n_pages * stride + CACHE_LINE, 1)
    if memory == NULL:
        return NO_MEMORY
    pages.allocation = memory
    pages.arena = memory + -<uintptr_t>memory % <uintptr_t>CACHE_LINE
    if pages.arena != memory + old_offset:
        memmove(pages.arena, memory + old_offset, min(pages.n_touched, pages.n_allocated) * stride)
    pages.n_allocated = n_pages
    return OK


cdef Status reserve_pages(Pages* pages, int64_t n_more) noexcept nogil:
    """Make sure that take_page can be called n_more times. This may move every page."""
    cdef int64_t needed = pages.n_pages + n_more
    if needed > pages.layout.max_pages:
        return NO_ROOM
    if needed <= pages.n_allocated:
        return OK
    cdef int64_t n_doubled = DOUBLED_BYTES // pages.layout.page_stride
    n_doubled = min(max(n_doubled, pages.layout.usual_pages - pages.n_allocated), pages.n_allocated)
    cdef int64_t n_spare = max(n_doubled, pages.n_allocated // SPARE_PART)
    needed = max(needed, pages.n_allocated + n_spare)
    return resize_arena(pages, min(needed, pages.layout.max_pages))


cdef void prepare_pages(Pages* pages, int32_t n_more, int n_threads) noexcept nogil:
    """Share out the wait for the memory of pages that one thread is about to take."""
    cdef Py_ssize_t stride = pages.layout.page_stride
    cdef int32_t n_wanted = min(pages.n_pages + n_more, pages.n_allocated)
    pages.n_ready = max(pages.n_ready, pages.n_touched)
    while n_threads > 1 and pages.n_ready < n_wanted:
        pages.n_ready += max(touch_ahead(
            <char*>page_at(pages, pages.n_ready), (pages.n_allocated - pages.n_ready) * stride,
            n_threads,
        ) // stride, 1)


cdef PageId take_page(Pages* pages, int32_t level) noexcept nogil:
    cdef PageId node = pages.first_free
    if node == NO_PAGE:
        node = pages.n_touched
        pages.n_touched += 1
    else:
        pages.first_free = page_at(pages, node).next
    pages.n_pages += 1
    page_at(pages, node)[0] = Page(
        count=0, level=level, parent=NO_PAGE, prev=NO_PAGE, next=NO_PAGE, is_stale=False, visit=-1
    )
    return node


cdef void free_page(Pages* pages, PageId node) noexcept nogil:
    cdef Page* page = page_at(pages, node)
    page.level = FREE
    page.next = pages.first_free
    pages.first_free = node
    pages.n_pages -= 1


cdef int32_t slot_in_parent(const Pages* pages, PageId node) noexcept nogil:
    cdef const PageId* siblings = children_of(pages, page_at(pages, page_at(pages, node).parent))
    cdef int32_t slot = 0
    while siblings[slot] != node:
        slot += 1
    return slot


cdef Entry* entry_for(const Pages* pages, PageId node) noexcept nogil:
    """Return the parent's entry for a node."""
    return entry_at(pages, page_at(pages, page_at(pages, node).parent), slot_in_parent(pages, node))


cdef inline void set_tag(Pages* pages, PageId node, int32_t slot, int32_t tag) noexcept nogil:
    cdef const Page* page = page_at(pages, node)
    if page.level:
        children_of(pages, page)[slot], page_at(pages, tag).parent = tag, node
    elif pages.layout.is_numbered:
        if tag == NO_TAG:
            tag = pages.numbers.count
            pages.numbers.count += 1
        tags_of(pages, node)[slot] = tag
        pages.numbers.offsets[tag] = entry_at(pages, page, slot) - pages.arena


cdef void close_up_numbers(Pages* pages) noexcept nogil:
    """Once entries have been merged away, number the rest from 0 up again, in the same order."""
    cdef int64_t* offsets = pages.numbers.offsets
    cdef int32_t n_kept = 0, number
    cdef int32_t* tag
    for number in range(pages.numbers.count):
        if offsets[number] >= 0 and number_at_offset(pages, offsets[number]) == number:
            tag = tags_of(pages, leaf_of_number(pages, number))
            while tag[0] != number:
                tag += 1
            offsets[n_kept], tag[0] = offsets[number], n_kept
            n_kept += 1
    pages.numbers.count = n_kept


cdef void append_entry(Pages* pages, PageId node, const Entry* entry, int32_t tag) noexcept nogil:
    """Add an entry to a node with room. A NULL entry is left for a refresh to fill in."""
    cdef Page* page = page_at(pages, node)
    if entry != NULL:
        copy_entries(&pages.geometry, entry_at(pages, page, page.count), just(entry))
    set_tag(pages, node, page.count, tag)
    page.count += 1


cdef void remove_entry(Pages* pages, PageId node, int32_t slot) noexcept nogil:
    """The last entry takes the vacant slot."""
    cdef Page* page = page_at(pages, node)
    page.count -= 1
    if slot == page.count:
        return
    cdef const Entry* last = entry_at(pages, page, page.count)
    copy_entries(&pages.geometry, entry_at(pages, page, slot), just(last))
    set_tag(pages, node, slot, tag_at(pages, node, page.count))


cdef void join_children(Pages* pages, PageId node, int32_t kept, int32_t dropped) noexcept nogil:
    """Move one child's entries into a sibling with room for them, and free its page."""
    cdef const PageId* children = children_of(pages, page_at(pages, node))
    cdef const Page* source = page_at(pages, children[dropped])
    cdef int32_t slot
    for slot in range(source.count):
        append_entry(
            pages, children[kept], entry_at(pages, source, slot),
            tag_at(pages, children[dropped], slot),
        )
    refresh_entry(pages, children[kept])
    free_page(pages, children[dropped])
    remove_entry(pages, node, dropped)


cdef void refresh_entry(Pages* pages, PageId node) noexcept nogil:
    """Recompute the parent's entry for a node that is not empty."""
    cdef Page* page = page_at(pages, node)
    page.is_stale = False
    if page.parent != NO_PAGE:
        total_of_node(pages, node, entry_for(pages, node))


cdef void refresh_path(Pages* pages, PageId node) noexcept nogil:
    while node != NO_PAGE:
        refresh_entry(pages, node)
        node = page_at(pages, node).parent


cdef void mark_stale(Pages* pages, PageId node) noexcept nogil:
    """Note that a node has changed, and with it all its ancestors."""
    while node != NO_PAGE and not page_at(pages, node).is_stale:
        page_at(pages, node).is_stale = True
        node = page_at(pages, node).parent


cdef void refresh_below(Pages* pages, PageId node) noexcept nogil:
    cdef Page* page = page_at(pages, node)
    cdef int32_t slot
    if not page.is_stale:
        return
    if page.level:
        for slot in range(page.count):
            refresh_below(pages, children_of(pages, page)[slot])
    refresh_entry(pages, node)


cdef void refresh_stale(Pages* pages, int n_threads) noexcept nogil:
    """Threads share out the root's grandchildren."""
    cdef const Page* root = page_at(pages, pages.root)
    cdef const Page* child
    cdef int32_t task, most = pages.layout.branching_factor
    if n_threads > 1 and root.level > 1:
        for task in prange(root.count * most, num_threads=n_threads, schedule="dynamic"):
            child = page_at(pages, children_of(pages, root)[task // most])
            if task % most < child.count:
                refresh_below(pages, children_of(pages, child)[task % most])
    refresh_below(pages, pages.root)


cdef PageId edge_leaf(const Pages* pages, PageId node, bint is_last) noexcept nogil:
    cdef const Page* page = page_at(pages, node)
    while page.level:
        node = children_of(pages, page)[page.count - 1 if is_last else 0]
        page = page_at(pages, node)
    return node


cdef PageId first_leaf(const Pages* pages) noexcept nogil:
    return edge_leaf(pages, pages.root, False)


cdef PageId leaf_beside(const Pages* pages, PageId node, int32_t side) noexcept nogil:
    """Return the leaf just left (−1) or right (+1) of a subtree."""
    cdef const Page* parent
    cdef int32_t slot
    while node != pages.root:
        slot = slot_in_parent(pages, node) + side
        node = page_at(pages, node).parent
        parent = page_at(pages, node)
        if 0 <= slot < parent.count:
            return edge_leaf(pages, children_of(pages, parent)[slot], side < 0)
    return NO_PAGE


cdef void link(Pages* pages, PageId left, PageId right) noexcept nogil:
    if left != NO_PAGE:
        page_at(pages, left).next = right
    if right != NO_PAGE:
        page_at(pages, right).prev = left


cdef PageId link_after(Pages* pages, PageId last, PageId node) noexcept nogil:
    cdef const Page* page = page_at(pages, node)
    cdef int32_t slot
    if page.level == 0:
        link(pages, last, node)
        return node
    for slot in range(page.count):
        last = link_after(pages, last, children_of(pages, page)[slot])
    return last


cdef void relink_leaves(Pages* pages, PageId node) noexcept nogil:
    """Put the leaves under a rearranged node back into the chain, in the tree's own order."""
    link(pages, link_after(pages, leaf_beside(pages, node, -1), node), leaf_beside(pages, node, 1))


cdef void copy_leaf_entries(const Pages* pages, Entry* table) noexcept nogil:
    """Write all n_entries entries, in leaf order."""
    cdef PageId leaf = first_leaf(pages)
    cdef const Page* page
    while leaf != NO_PAGE:
        page = page_at(pages, leaf)
        copy_entries(&pages.geometry, table, entries_of(page))
        table += page.count * pages.geometry.entry_bytes
        leaf = page.next


cdef void list_nodes(const Pages* pages, PageId* nodes) noexcept nogil:
    """Write all n_pages nodes in level order: the root first, the last leaf last."""
    cdef const Page* page
    cdef int32_t index, slot, n_listed = 1
    nodes[0] = pages.root
    for index in range(pages.n_pages):
        page = page_at(pages, nodes[index])
        for slot in range(page.count if page.level else 0):
            nodes[n_listed] = children_of(pages, page)[slot]
            n_listed += 1


cdef Status restore_nodes(
    Pages* pages, int32_t height, const int32_t* counts, int32_t n_nodes, const Entry* entries,
    const int32_t* numbers,
) noexcept nogil:
    """Fill a new tree from its nodes' entry counts, in level order, and its leaves' entries.

    The caller has checked that the counts describe a tree that fits the plan, and that the
    numbers, one for each entry, are those from 0 up.
    """
    cdef Status status = reserve_pages(pages, n_nodes - 1)
    cdef Page* page
    cdef PageId node
    cdef int32_t _
    if status != OK:
        return status
    page_at(pages, pages.root).level = height - 1
    for node in range(n_nodes):  # a new arena hands out its pages in order
        page = page_at(pages, node)
        if page.level:
            for _ in range(counts[node]):
                append_entry(pages, node, NULL, take_page(pages, page.level - 1))
        else:
            for _ in range(counts[node]):
                append_entry(pages, node, entries, numbers[pages.n_entries])
                entries += pages.geometry.entry_bytes
                pages.n_entries += 1
    pages.numbers.count = pages.n_entries if pages.layout.is_numbered else 0
    for node in range(n_nodes - 1, 0, -1):
        refresh_entry(pages, node)
    relink_leaves(pages, pages.root)
    return OK
