"""The paper's insertion of one feature: descend, then absorb, add or split."""

from libc.math cimport INFINITY

from birch._core.geometry.features cimport EUCLIDEAN, SSE, WEIGHT, is_over_cap
from birch._core.geometry.tables cimport index_of_least, measure_from, merge_features
from birch._core.tree.options cimport MOST_ENTRIES
from birch._core.tree.pages cimport (
    NO_PAGE, Page, append_entry, children_of, entry_at, page_at, refresh_path, reserve_pages,
    routing_at, set_weight_cap,
)
from birch._core.base.runtime cimport NO_ROOM, OK
from birch._core.tree.split cimport pages_for_split, split_leaf


cdef Py_ssize_t closest_slot(
    const Tree* tree, const Page* page, const double* feature
) noexcept nogil:
    cdef double distances[MOST_ENTRIES]
    measure_from(
        routing_at(tree, page), feature, entry_at(tree, page, 0), page.count, &tree.plan.shape,
        distances,
    )
    return index_of_least(distances, page.count)


cdef PageId closest_leaf(const Tree* tree, const double* feature) noexcept nogil:
    cdef PageId node = tree.root
    cdef const Page* page = page_at(tree, node)
    while page.level:
        node = children_of(tree, page)[closest_slot(tree, page, feature)]
        page = page_at(tree, node)
    return node


cdef bint try_to_merge(const Tree* tree, double* entry, const double* feature) noexcept nogil:
    """Merge a feature into an entry if the threshold allows, and return whether it did."""
    cdef double cost, weight = entry[WEIGHT] + feature[WEIGHT]
    measure_from(tree.plan.absorption, feature, entry, 1, &tree.plan.shape, &cost)
    if cost > tree.squared_threshold or is_over_cap(weight, cost, tree.weight_cap):
        return False
    merge_features(entry, feature, &tree.plan.shape)
    return True


cdef bint absorb_feature(Tree* tree, PageId leaf, const double* feature) noexcept nogil:
    """Try to merge a feature into the leaf's closest entry. Ancestors are left as they are."""
    cdef const Page* page = page_at(tree, leaf)
    cdef double q = 0
    if page.count == 0:
        return False
    cdef double* entry = entry_at(tree, page, closest_slot(tree, page, feature))
    if feature[SSE] == 0 and tree.squared_reach < INFINITY:
        measure_from(EUCLIDEAN, feature, entry, 1, &tree.plan.shape, &q)
    return q <= tree.squared_reach and try_to_merge(tree, entry, feature)


cdef Status place_feature(
    Tree* tree, const double* feature, bint may_grow, Workspace* work
) noexcept nogil:
    """Insert a feature, or change nothing and return NO_ROOM or NO_MEMORY."""
    cdef PageId leaf = closest_leaf(tree, feature)
    cdef Status status
    set_weight_cap(tree)
    if absorb_feature(tree, leaf, feature):
        refresh_path(tree, leaf)
        return OK
    if not may_grow:
        return NO_ROOM
    if page_at(tree, leaf).count < tree.plan.leaf_capacity:
        append_entry(tree, leaf, feature, NO_PAGE)
        refresh_path(tree, leaf)
    else:
        status = reserve_pages(tree, pages_for_split(tree, leaf))
        if status != OK:
            return status
        split_leaf(tree, leaf, feature, work)
    tree.n_entries += 1
    return OK
