# The CF-tree's data model. A node fills one page of the arena:
#
#     Page header | entries | children (inner nodes only)
#
# An inner entry is always exactly the total of its child, so the leaves' entries and the shape
# of the tree determine everything else. Nothing may depend on which page a node got.
from libc.stdint cimport int32_t, int64_t

from birch._core.base.runtime cimport Status
from birch._core.geometry.boundary cimport Entries, Entry, Geometry
from birch._core.geometry.kinds cimport Distance
from birch._core.nodes.options cimport PAGE_HEADER, Layout

ctypedef int32_t PageId

cdef enum:
    NO_PAGE = -1
    NO_TAG = -1  # for a new entry of a leaf, which takes the next number if there are any
    FREE = -1  # the level of a page on the free list

cdef struct Page:
    int32_t count  # entries in use
    int32_t level  # 0 for a leaf
    PageId parent
    PageId prev  # leaves are chained from left to right
    PageId next  # also links the free list
    bint is_stale  # the parent's entry for this node is out of date
    int32_t visit  # this leaf's place among a round's visits, or −1

# The numbers of the leaves' entries, from 0 up in the order of their making. They lie beside
# the pages, so that B and L do not depend on them.
cdef struct Numbers:
    int32_t* by_slot  # L for each page; NULL unless the layout is numbered
    int64_t* offsets  # by number: where in the arena the entry is, or ~ the one that absorbed it
    int64_t capacity  # of the offsets
    int32_t count

cdef struct Pages:
    Geometry geometry
    Layout layout

    void* allocation
    char* arena  # the allocation, aligned
    int32_t n_allocated  # pages in the arena
    int32_t n_touched  # pages ever handed out
    int32_t n_ready  # pages whose memory has been written to, or fewer
    int32_t n_pages  # pages in the tree
    PageId first_free
    PageId root
    int64_t n_entries  # in the leaves
    Numbers numbers


cdef inline Page* page_at(const Pages* pages, PageId node) noexcept nogil:
    return <Page*>(pages.arena + node * pages.layout.page_stride)


cdef inline Entry* entry_at(const Pages* pages, const Page* page, Py_ssize_t slot) noexcept nogil:
    return <Entry*>page + <int>PAGE_HEADER + slot * pages.geometry.entry_bytes


cdef inline Entries entries_of(const Page* page) noexcept nogil:
    return Entries(<Entry*>page + <int>PAGE_HEADER, page.count)


cdef inline PageId* children_of(const Pages* pages, const Page* page) noexcept nogil:
    return <PageId*>entry_at(pages, page, pages.layout.branching_factor)


cdef inline int32_t* tags_of(const Pages* pages, PageId node) noexcept nogil:
    """Return what moves along with each entry of a node: its child, its number, or else NULL."""
    if page_at(pages, node).level:
        return children_of(pages, page_at(pages, node))
    if pages.layout.is_numbered:
        return pages.numbers.by_slot + <Py_ssize_t>node * pages.layout.leaf_capacity
    return NULL


cdef inline int32_t tag_at(const Pages* pages, PageId node, int32_t slot) noexcept nogil:
    return tags_of(pages, node)[slot] if tags_of(pages, node) != NULL else NO_TAG


cdef inline Entry* numbered_entry(const Pages* pages, int32_t number) noexcept nogil:
    return pages.arena + pages.numbers.offsets[number]


cdef inline PageId leaf_of_number(const Pages* pages, int32_t number) noexcept nogil:
    return pages.numbers.offsets[number] // pages.layout.page_stride


cdef inline int32_t number_at_offset(const Pages* pages, int64_t offset) noexcept nogil:
    """Return NO_TAG if no entry of a leaf lies there."""
    cdef PageId leaf = offset // pages.layout.page_stride
    cdef const Page* page = page_at(pages, leaf)
    cdef int64_t slot = pages.arena + offset - entry_at(pages, page, 0)
    slot //= pages.geometry.entry_bytes
    return tags_of(pages, leaf)[slot] if page.level == 0 and slot < page.count else NO_TAG


cdef inline void note_absorbed(Pages* pages, int32_t number, int32_t absorber) noexcept nogil:
    if pages.layout.is_numbered:
        pages.numbers.offsets[number] = ~<int64_t>absorber


cdef inline int32_t capacity_of(const Pages* pages, const Page* page) noexcept nogil:
    return pages.layout.branching_factor if page.level else pages.layout.leaf_capacity


cdef inline Distance routing_at(const Pages* pages, const Page* page) noexcept nogil:
    return pages.geometry.routing if page.level else pages.geometry.leaf_routing


cdef inline int32_t height_of(const Pages* pages) noexcept nogil:
    return page_at(pages, pages.root).level + 1


cdef inline void total_of_node(const Pages* pages, PageId node, Entry* total) noexcept nogil:
    pages.geometry.total(&pages.geometry, total, entries_of(page_at(pages, node)))


cdef inline double total_weight(const Pages* pages) noexcept nogil:
    return pages.geometry.weigh(&pages.geometry, entries_of(page_at(pages, pages.root)))


cdef Status open_pages(Pages* pages, const Geometry* geometry, Layout layout) noexcept nogil
cdef Status copy_pages(Pages* copy, const Pages* pages, int n_threads) noexcept nogil
cdef void close_pages(Pages* pages) noexcept nogil

cdef Status reserve_numbers(Pages* pages, int64_t count) noexcept nogil
cdef void close_up_numbers(Pages* pages) noexcept nogil
cdef Status reserve_pages(Pages* pages, int64_t n_more) noexcept nogil
cdef void prepare_pages(Pages* pages, int32_t n_more, int n_threads) noexcept nogil
cdef PageId take_page(Pages* pages, int32_t level) noexcept nogil
cdef void free_page(Pages* pages, PageId node) noexcept nogil

cdef int32_t slot_in_parent(const Pages* pages, PageId node) noexcept nogil
cdef Entry* entry_for(const Pages* pages, PageId node) noexcept nogil
cdef void append_entry(Pages* pages, PageId node, const Entry* entry, int32_t tag) noexcept nogil
cdef void remove_entry(Pages* pages, PageId node, int32_t slot) noexcept nogil
cdef void join_children(Pages* pages, PageId node, int32_t kept, int32_t dropped) noexcept nogil

cdef void refresh_entry(Pages* pages, PageId node) noexcept nogil
cdef void refresh_path(Pages* pages, PageId node) noexcept nogil
cdef void mark_stale(Pages* pages, PageId node) noexcept nogil
cdef void refresh_stale(Pages* pages, int n_threads) noexcept nogil

cdef PageId first_leaf(const Pages* pages) noexcept nogil
cdef void relink_leaves(Pages* pages, PageId node) noexcept nogil
cdef void copy_leaf_entries(const Pages* pages, Entry* table) noexcept nogil

cdef void list_nodes(const Pages* pages, PageId* nodes) noexcept nogil
cdef Status restore_nodes(
    Pages* pages, int32_t height, const int32_t* counts, int32_t n_nodes, const Entry* entries,
    const int32_t* numbers,
) noexcept nogil
