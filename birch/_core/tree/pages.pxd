# The CF-tree's data model. A node fills one page of the arena:
#
#     Page header | entries (features) | children (inner nodes only)
#
# An inner entry is always exactly `total_of` its child, so the leaves' entries and the shape
# of the tree determine everything else. Nothing may depend on which page a node got.
from libc.stdint cimport int32_t, int64_t

from birch._core.geometry.features cimport Measure
from birch._core.tree.options cimport PAGE_HEADER, Options, Plan
from birch._core.base.runtime cimport Status

ctypedef int32_t PageId

cdef enum:
    NO_PAGE = -1
    FREE = -1  # the level of a page on the free list

cdef struct Page:
    int32_t count  # entries in use
    int32_t level  # 0 for a leaf
    PageId parent
    PageId prev  # leaves are chained from left to right
    PageId next  # also links the free list
    bint is_stale  # the parent's entry for this node is out of date
    int32_t visit  # this leaf's place among a round's visits, or −1

# The rows of an unfinished block, in the narrowest type that holds them all.
cdef struct Waiting:
    char* data
    double* weights  # NULL while all are 1
    int32_t count
    bint is_single

cdef struct Tree:
    Options options
    Plan plan

    void* allocation
    char* arena  # the allocation, aligned
    int32_t n_allocated  # pages in the arena
    int32_t n_touched  # pages ever handed out
    int32_t n_pages  # pages in the tree
    PageId first_free
    PageId root

    double squared_threshold  # T²
    double squared_reach  # how far an entry takes rows from; infinite until a rebuild sets it
    double weight_cap  # what an entry may grow to; set_weight_cap derives it before each use
    int64_t n_entries  # in the leaves
    int64_t n_samples
    int64_t n_rebuilds
    int32_t round_rows  # how many rows are routed together; shrinks while leaves overflow
    bint is_drifting  # the last round moved the mean of all rows beyond chance
    bint has_ended  # nothing has come in since the scan was ended
    int64_t revision  # counts changes, so that a reader knows when its snapshot is old

    Waiting waiting
    double* delayed  # features that delay-split holds back
    int64_t n_delayed
    Tree* outliers  # NULL without outlier_weight_ratio


cdef inline Page* page_at(const Tree* tree, PageId node) noexcept nogil:
    return <Page*>(tree.arena + node * tree.plan.page_stride)


cdef inline double* entry_at(const Tree* tree, const Page* page, Py_ssize_t slot) noexcept nogil:
    return <double*>(<char*>page + <int>PAGE_HEADER) + slot * tree.plan.shape.width


cdef inline PageId* children_of(const Tree* tree, const Page* page) noexcept nogil:
    return <PageId*>entry_at(tree, page, tree.plan.branching_factor)


cdef inline int32_t capacity_of(const Tree* tree, const Page* page) noexcept nogil:
    return tree.plan.branching_factor if page.level else tree.plan.leaf_capacity


cdef inline Measure routing_at(const Tree* tree, const Page* page) noexcept nogil:
    return tree.plan.routing if page.level else tree.plan.leaf_routing


cdef inline int32_t height_of(const Tree* tree) noexcept nogil:
    return page_at(tree, tree.root).level + 1


cdef double total_weight(const Tree* tree) noexcept nogil
cdef void set_weight_cap(Tree* tree) noexcept nogil

cdef Status reserve_pages(Tree* tree, int64_t n_more) noexcept nogil
cdef PageId take_page(Tree* tree, int32_t level) noexcept nogil
cdef void free_page(Tree* tree, PageId node) noexcept nogil

cdef int32_t slot_in_parent(const Tree* tree, PageId node) noexcept nogil
cdef void append_entry(Tree* tree, PageId node, const double* feature, PageId child) noexcept nogil
cdef void remove_entry(Tree* tree, PageId node, int32_t slot) noexcept nogil
cdef void join_children(Tree* tree, PageId node, int32_t kept, int32_t dropped) noexcept nogil

cdef void refresh_entry(Tree* tree, PageId node) noexcept nogil
cdef void refresh_path(Tree* tree, PageId node) noexcept nogil
cdef void mark_stale(Tree* tree, PageId node) noexcept nogil
cdef void refresh_stale(Tree* tree, PageId node) noexcept nogil

cdef PageId first_leaf(const Tree* tree) noexcept nogil
cdef void relink_leaves(Tree* tree, PageId node) noexcept nogil
cdef void copy_leaf_entries(const Tree* tree, double* table) noexcept nogil
