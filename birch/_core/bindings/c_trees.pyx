"""The C API's functions on trees and snapshots: check the arguments, then call the core."""

from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from birch._core.base.rows cimport Rows, contiguous_rows, rows_from
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, BAD_OPTION, BAD_VALUE, NO_MEMORY, OK, Status, allocate, release, status_message,
)
from birch._core.geometry.boundary cimport Entry
from birch._core.geometry.limits cimport check_rows
from birch._core.geometry.sphere cimport length_of_square, point_width, to_sphere
from birch._core.nodes.options cimport MESSAGE_BYTES
from birch._core.nodes.pages cimport (
    FREE, Page, Pages, children_of, copy_leaf_entries, entries_of, first_leaf, height_of, page_at,
)
from birch._core.tree.phases cimport fade_tree, insert_rows, merge_trees, take_snapshot
from birch._core.tree.tree cimport Tree, create_tree, destroy_tree, tree_bytes
from birch.capi cimport (
    birch_default_options, birch_node, birch_options, birch_snapshot, birch_statistics,
    birch_status, birch_tree,
)


cdef birch_status tree_new(
    const birch_options* given, birch_tree** tree, char* message
) noexcept nogil:
    cdef char details[MESSAGE_BYTES]
    cdef birch_options known = birch_default_options(0)
    cdef Status status = BAD_ARGUMENT
    if tree != NULL:
        tree[0] = NULL
    if given != NULL and tree != NULL and given.size <= sizeof(known):
        memcpy(&known, given, given.size)  # an older caller's struct is a prefix of ours
        status = create_tree(<Tree**>tree, &known, details)
    if message != NULL:
        snprintf(
            message, MESSAGE_BYTES, "%s",
            <const char*>details if status == BAD_OPTION else status_message(status),
        )
    return status


cdef void tree_free(birch_tree* tree) noexcept nogil:
    destroy_tree(<Tree*>tree)


cdef Status insert_on_sphere(Tree* tree, const Rows* rows, int64_t n_rows) noexcept nogil:
    """Convert a block at a time, after a first pass in which all points overwrite each other."""
    cdef Py_ssize_t width = tree.pages.geometry.n_features, done = 0
    cdef Py_ssize_t size = min(n_rows, tree.schedule.block_rows)
    cdef double* points = <double*>allocate(size + 1, width * sizeof(double))
    if points == NULL:
        return NO_MEMORY
    cdef bint are_valid = to_sphere(tree.pages.geometry.metric, rows, n_rows, points, 0) < 0
    cdef Status status = OK if are_valid else BAD_VALUE
    cdef Rows rest
    while done < n_rows and status == OK:
        rest, size = rows_from(rows, done), min(size, n_rows - done)
        to_sphere(tree.pages.geometry.metric, &rest, size, points, width)
        rest = contiguous_rows(points, width, False, rest.weights)
        status, done = insert_rows(tree, &rest, size, NULL), done + size
    release(points)
    return status


cdef inline Status insert(
    Tree* tree, const void* data, bint is_single, int64_t n_rows, const double* weights
) noexcept nogil:
    if tree == NULL or data == NULL or n_rows < 0 or tree.pages.geometry.are_bits:
        return BAD_ARGUMENT
    cdef Rows rows = contiguous_rows(data, tree.options.n_features, is_single, weights)
    cdef Status status = check_rows(&rows, n_rows, tree.options.n_threads)
    if status == OK and tree.pages.geometry.is_on_sphere:
        return insert_on_sphere(tree, &rows, n_rows)
    return insert_rows(tree, &rows, n_rows, NULL) if status == OK else status


cdef birch_status insert_f64(
    birch_tree* tree, const double* rows, int64_t n_rows, const double* weights
) noexcept nogil:
    return insert(<Tree*>tree, rows, False, n_rows, weights)


cdef birch_status insert_f32(
    birch_tree* tree, const float* rows, int64_t n_rows, const double* weights
) noexcept nogil:
    return insert(<Tree*>tree, rows, True, n_rows, weights)


cdef birch_status merge(birch_tree* tree, const birch_tree* other) noexcept nogil:
    if tree == NULL or other == NULL:
        return BAD_ARGUMENT
    return merge_trees(<Tree*>tree, <const Tree*>other, NULL)


cdef birch_status fade(birch_tree* tree, double factor) noexcept nogil:
    if tree == NULL or not 0 < factor <= 1:
        return BAD_ARGUMENT
    return fade_tree(<Tree*>tree, factor)


cdef birch_status condense(
    const birch_tree* tree, int64_t max_subclusters, birch_tree** small
) noexcept nogil:
    if tree == NULL or small == NULL or max_subclusters < 1:
        return BAD_ARGUMENT
    return take_snapshot(<Tree**>small, <const Tree*>tree, max_subclusters, NULL)


cdef int64_t tree_nbytes(const birch_tree* tree) noexcept nogil:
    return tree_bytes(<const Tree*>tree) if tree != NULL else 0


cdef birch_status snapshot_new(const birch_tree* tree, birch_snapshot** snapshot) noexcept nogil:
    if tree == NULL or snapshot == NULL:
        return BAD_ARGUMENT
    return take_snapshot(<Tree**>snapshot, <const Tree*>tree, 0, NULL)


cdef void snapshot_free(birch_snapshot* snapshot) noexcept nogil:
    destroy_tree(<Tree*>snapshot)


cdef birch_status statistics(
    const birch_snapshot* snapshot, birch_statistics* out, size_t size
) noexcept nogil:
    cdef const Tree* tree = <const Tree*>snapshot
    if tree == NULL or out == NULL:
        return BAD_ARGUMENT
    cdef const Pages* pages = &tree.pages
    cdef birch_statistics whole = birch_statistics(
        n_features=point_width(pages.geometry.metric, tree.options.n_features),
        feature_size=pages.geometry.entry_bytes // sizeof(double), n_samples=tree.n_samples,
        n_subclusters=pages.n_entries,
        n_outliers=tree.outliers.pages.n_entries if tree.outliers != NULL else 0,
        n_rebuilds=tree.threshold.n_rebuilds, height=height_of(pages),
        page_size=pages.layout.page_size, branching_factor=pages.layout.branching_factor,
        leaf_capacity=pages.layout.leaf_capacity, root=pages.root, first_leaf=first_leaf(pages),
        threshold=length_of_square(pages.geometry.metric, tree.threshold.squared),
    )
    memcpy(out, &whole, min(size, sizeof(whole)))
    return OK


cdef birch_status node(
    const birch_snapshot* snapshot, int64_t index, birch_node* out
) noexcept nogil:
    cdef const Tree* tree = <const Tree*>snapshot
    if tree == NULL or out == NULL or not 0 <= index < tree.pages.n_touched:
        return BAD_ARGUMENT
    cdef const Page* page = page_at(&tree.pages, index)
    if page.level == FREE:
        return BAD_ARGUMENT
    out.n_entries, out.entries = page.count, <const double*>entries_of(page).first
    out.children = children_of(&tree.pages, page) if page.level else NULL
    out.prev, out.next = page.prev, page.next
    return OK


cdef birch_status copy_subclusters(const birch_snapshot* snapshot, double* features) noexcept nogil:
    if snapshot == NULL or features == NULL or (<const Tree*>snapshot).pages.geometry.are_bits:
        return BAD_ARGUMENT
    copy_leaf_entries(&(<const Tree*>snapshot).pages, <Entry*>features)
    return OK


cdef birch_status copy_outliers(const birch_snapshot* snapshot, double* features) noexcept nogil:
    if snapshot == NULL or features == NULL:
        return BAD_ARGUMENT
    if (<const Tree*>snapshot).outliers != NULL:
        copy_leaf_entries(&(<const Tree*>snapshot).outliers.pages, <Entry*>features)
    return OK


cdef void add_tree_functions(birch_api* api) noexcept:
    api.tree_new, api.tree_free, api.tree_nbytes = tree_new, tree_free, tree_nbytes
    api.insert_f64, api.insert_f32 = insert_f64, insert_f32
    api.merge, api.condense, api.fade = merge, condense, fade
    api.snapshot_new, api.snapshot_free = snapshot_new, snapshot_free
    api.statistics, api.node = statistics, node
    api.copy_subclusters, api.copy_outliers = copy_subclusters, copy_outliers
