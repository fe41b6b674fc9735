"""The paper's insertion of one feature: descend, then absorb, add or split."""

from birch._core.features cimport add_feature, measure
from birch._core.geometry cimport closest_feature
from birch._core.pages cimport (
    NO_PAGE, Page, append_entry, children_of, entry_at, page_at, refresh_path, reserve_pages,
)
from birch._core.runtime cimport NO_ROOM, OK
from birch._core.split cimport pages_for_split, split_leaf


cdef PageId closest_leaf(const Tree* tree, const double* feature) noexcept nogil:
    cdef PageId node = tree.root
    cdef const Page* page = page_at(tree, node)
    while page.level:
        node = children_of(tree, page)[closest_feature(
            tree.plan.routing, entry_at(tree, page, 0), page.count, feature, &tree.plan.shape
        )]
        page = page_at(tree, node)
    return node


cdef bint absorb_feature(Tree* tree, PageId leaf, const double* feature) noexcept nogil:
    """Merge a feature into the leaf's closest entry, if T allows. Ancestors are left as they are."""
    cdef const Page* page = page_at(tree, leaf)
    if page.count == 0:
        return False
    cdef double* entry = entry_at(tree, page, closest_feature(
        tree.plan.leaf_routing, entry_at(tree, page, 0), page.count, feature, &tree.plan.shape
    ))
    cdef double cost = measure(tree.plan.absorption, entry, feature, tree.plan.shape.n_features)
    if cost > tree.squared_threshold:
        return False
    add_feature(entry, feature, &tree.plan.shape)
    return True


cdef Status place_feature(Tree* tree, const double* feature, bint may_grow, Workspace* work) noexcept nogil:
    """Insert a feature, or change nothing and return NO_ROOM or NO_MEMORY."""
    cdef PageId leaf = closest_leaf(tree, feature)
    cdef Status status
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
