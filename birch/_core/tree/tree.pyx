"""Whole trees: the operations that Python's CFTree and the C API share."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from birch._core.tree.blocks cimport insert_block
from birch._core.tree.budget cimport condense, finish_scan, insert_feature
from birch._core.geometry.features cimport copy_features, squared_extent
from birch._core.tree.options cimport PAGE_ALIGNMENT, Plan, make_plan, outlier_plan
from birch._core.tree.pages cimport (
    NO_PAGE, Page, PageId, entry_at, first_leaf, page_at, reserve_pages, take_page,
)
from birch._core.base.rows cimport rows_from
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, INTERRUPTED, MISMATCH, NO_MEMORY, OK, allocate, available_threads, interrupted,
    release, threads_for,
)
from birch._core.tree.waiting cimport fill_waiting, keep_waiting, waiting_rows
from birch._core.tree.workspace cimport Workspace, close_workspace, open_workspace


cdef void destroy_tree(Tree* tree) noexcept nogil:
    if tree == NULL:
        return
    destroy_tree(tree.outliers)
    release(tree.allocation)
    release(tree.waiting.data)
    release(tree.waiting.weights)
    release(tree.delayed)
    release(tree)


cdef Status hand_over(Tree** result, Tree* tree, Status status) noexcept nogil:
    """Give the caller a new tree if all went well, and NULL otherwise."""
    if status != OK:
        destroy_tree(tree)
    result[0] = tree if status == OK else NULL
    return status


cdef Status new_tree(Tree** created, const Plan* plan, int32_t n_pages) noexcept nogil:
    """Allocate a tree with room for n_pages, and no root yet."""
    cdef Tree* tree = <Tree*>allocate(1, sizeof(Tree))
    if tree == NULL:
        return hand_over(created, tree, NO_MEMORY)
    memset(tree, 0, sizeof(Tree))
    tree.plan = plan[0]
    tree.first_free = NO_PAGE
    tree.squared_reach = INFINITY
    tree.round_rows = min(32, plan.block_rows)
    return hand_over(created, tree, reserve_pages(tree, n_pages))


cdef Status create_tree(Tree** created, const Options* options, char* message) noexcept nogil:
    cdef Plan plan
    cdef Tree* tree = NULL
    cdef Status status = make_plan(&plan, options, message)
    if status == OK:
        status = new_tree(&tree, &plan, 1)
    if status == OK:
        tree.options = options[0]
        tree.root = take_page(tree, 0)
        tree.squared_threshold = max(options.threshold, 0.0) ** 2
    if status == OK and plan.outlier_ratio:
        plan = outlier_plan(&plan)
        status = new_tree(&tree.outliers, &plan, 1)
        if status == OK:
            tree.outliers.root = take_page(tree.outliers, 0)
    return hand_over(created, tree, status)


cdef void copy_page(Tree* copy, const Tree* tree, PageId node) noexcept nogil:
    """Skip the unused part of a leaf: with wide rows, untouched memory is time saved."""
    cdef const Page* page = page_at(tree, node)
    cdef Py_ssize_t n_bytes = tree.plan.page_stride
    if page.level <= 0:
        n_bytes = <char*>entry_at(tree, page, page.count if page.level == 0 else 0) - <char*>page
    memcpy(page_at(copy, node), page, n_bytes)


cdef Status copy_without_waiting(Tree** result, const Tree* tree) noexcept nogil:
    cdef Tree* copy
    cdef PageId node
    cdef int64_t n_spare = min(tree.n_touched // 4, tree.plan.max_pages - tree.n_touched)
    cdef Status status = new_tree(&copy, &tree.plan, tree.n_touched + n_spare)
    if status != OK:
        return hand_over(result, copy, status)
    cdef Tree empty = copy[0]
    copy[0] = tree[0]
    copy.allocation, copy.arena, copy.n_allocated = empty.allocation, empty.arena, empty.n_allocated
    copy.waiting, copy.delayed, copy.outliers = empty.waiting, NULL, NULL
    cdef double n_doubles = <double>tree.n_entries * tree.plan.shape.width
    cdef int n_threads = threads_for(n_doubles, available_threads(tree.plan.n_threads))
    for node in prange(tree.n_touched, num_threads=n_threads, schedule="static"):
        copy_page(copy, tree, node)
    if tree.n_delayed:
        copy.delayed = <double*>allocate(
            tree.plan.max_delayed, tree.plan.shape.width * sizeof(double)
        )
        if copy.delayed == NULL:
            return hand_over(result, copy, NO_MEMORY)
        copy_features(copy.delayed, tree.delayed, tree.n_delayed, &tree.plan.shape)
    if tree.outliers != NULL:
        status = copy_without_waiting(&copy.outliers, tree.outliers)
    return hand_over(result, copy, status)


cdef Status copy_tree(Tree** result, const Tree* tree) noexcept nogil:
    """Make an exact copy, which goes on as the original would."""
    cdef Rows rows = waiting_rows(tree)
    cdef Tree* copy
    cdef Status status = copy_without_waiting(&copy, tree)
    if status == OK and tree.waiting.count and fill_waiting(copy, &rows, tree.waiting.count) < 0:
        status = NO_MEMORY
    return hand_over(result, copy, status)


cdef void swap_trees(Tree* tree, Tree* other) noexcept nogil:
    """Exchange contents, so that handles to either stay valid."""
    cdef int64_t revision = max(tree.revision, other.revision) + 1
    tree[0], other[0] = other[0], tree[0]
    tree.revision = other.revision = revision


cdef int64_t tree_bytes(const Tree* tree) noexcept nogil:
    """Return what memory_limit bounds: pages, waiting and delayed rows, and outliers."""
    cdef int64_t n_bytes = tree.n_allocated * <int64_t>tree.plan.page_stride + PAGE_ALIGNMENT
    if tree.waiting.data != NULL:
        n_bytes += tree.plan.block_rows * waiting_rows(tree).stride
    if tree.waiting.weights != NULL:
        n_bytes += tree.plan.block_rows * sizeof(double)
    if tree.delayed != NULL:
        n_bytes += tree.plan.max_delayed * tree.plan.shape.width * sizeof(double)
    return n_bytes + (tree_bytes(tree.outliers) if tree.outliers != NULL else 0)


cdef bint all_positive(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    if weights != NULL:
        for row in range(count):
            if weights[row] == 0:
                return False
    return True


cdef Status insert_blocks(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil:
    cdef int32_t block_rows = tree.plan.block_rows, n_out
    cdef Py_ssize_t done = 0, n_read
    cdef Rows rest, block
    cdef Workspace work
    cdef Status status = open_workspace(&work, &tree.plan, NULL)
    while done < n_rows and status == OK:
        rest, n_out = rows_from(rows, done), block_rows
        if (
            tree.waiting.count == 0 and n_rows - done >= block_rows
            and all_positive(rest.weights, block_rows)
        ):
            status = insert_block(tree, &rest, &n_out, &work)
            n_read = block_rows - n_out
        else:
            n_read = fill_waiting(tree, &rest, n_rows - done)
            if n_read < 0:
                status, n_read = NO_MEMORY, 0
            elif tree.waiting.count == block_rows:
                block = waiting_rows(tree)
                status = insert_block(tree, &block, &n_out, &work)
                keep_waiting(tree, work.queue + block_rows - n_out, n_out, work.spare)
        done += n_read
    tree.n_samples += done
    close_workspace(&work)
    return status


cdef Status insert_rows(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil:
    """Phase 1, for contiguous rows that scan.pyx has passed.

    On NO_MEMORY the tree is valid, keeps all earlier rows, and n_samples counts what it holds.
    """
    tree.revision += 1
    if n_rows >= tree.plan.block_rows - tree.waiting.count:
        return insert_blocks(tree, rows, n_rows)
    cdef Py_ssize_t n_read = fill_waiting(tree, rows, n_rows)
    tree.n_samples += max(n_read, 0)
    return OK if n_read >= 0 else NO_MEMORY


cdef Status condensed_tree(
    Tree** result, const Tree* tree, int64_t max_entries, Watch* watch
) noexcept nogil:
    """Make a copy in which phase 1 has ended, with at most max_entries (0: as many as it has)."""
    cdef Rows rows = waiting_rows(tree)
    cdef int32_t n_rows = tree.waiting.count
    cdef Tree* copy = NULL
    cdef Workspace work
    cdef Status status = open_workspace(&work, &tree.plan, watch)
    if status == OK:
        status = copy_without_waiting(&copy, tree)
    if status == OK:
        status = insert_block(copy, &rows, &n_rows, &work)
    if status == OK:
        status = finish_scan(copy, &work)
    if status == OK and max_entries:
        status = condense(copy, max_entries, &work)
    close_workspace(&work)
    return hand_over(result, copy, status)


cdef Status take_snapshot(Tree** snapshot, const Tree* tree) noexcept nogil:
    """Make the copy that readers see. Looking must not change what the tree becomes."""
    return condensed_tree(snapshot, tree, 0, NULL)


cdef Status insert_entries(Tree* tree, const Tree* source, Workspace* work) noexcept nogil:
    cdef PageId leaf = first_leaf(source)
    cdef const Page* page
    cdef const double* entry
    cdef int32_t slot
    cdef Status status
    while leaf != NO_PAGE:
        page = page_at(source, leaf)
        for slot in range(page.count):
            entry = entry_at(source, page, slot)
            # A feature cannot be taken apart, so a T that bounds entries must give way to it.
            tree.squared_threshold = max(
                tree.squared_threshold, squared_extent(tree.plan.absorption, entry)
            )
            status = insert_feature(tree, entry, work)
            if status != OK:
                return status
        if interrupted(work.watch, 500.0 * page.count * tree.plan.shape.width):
            return INTERRUPTED
        leaf = page.next
    return OK


cdef Status merge_trees(Tree* tree, const Tree* other, Watch* watch) noexcept nogil:
    """Insert the other tree's features, whole. On any error the tree is as it was."""
    if (
        tree.plan.shape.n_features != other.plan.shape.n_features
        or tree.plan.shape.covariance != other.plan.shape.covariance
        or tree.plan.absorption != other.plan.absorption
    ):
        return MISMATCH
    if tree.n_samples + other.n_samples >= <int64_t>1 << 61:
        return BAD_ARGUMENT
    cdef Tree* source = NULL
    cdef Tree* merged = NULL
    cdef Workspace work
    cdef Status status = open_workspace(&work, &tree.plan, watch)
    if status == OK:
        status = take_snapshot(&source, other)
    if status == OK:
        status = take_snapshot(&merged, tree)
    if status == OK:
        status = insert_entries(merged, source, &work)
    if status == OK and source.outliers != NULL:
        status = insert_entries(
            merged.outliers if merged.outliers != NULL else merged, source.outliers, &work
        )
    if status == OK:
        merged.has_ended = False
        merged.n_samples += source.n_samples
        swap_trees(tree, merged)
    destroy_tree(source)
    destroy_tree(merged)
    close_workspace(&work)
    return status
