"""Phases 1 and 2, and the merging of trees: what Python's CFTree and the C API both call."""

from libc.string cimport memset

from birch._core.base.rows cimport rows_from
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, INTERRUPTED, MISMATCH, NO_MEMORY, OK, allocate, interrupted, put_off_next_look,
    release,
)
from birch._core.base.store cimport take_over
from birch._core.geometry.boundary cimport Entries, Entry, Geometry, nth_entry
from birch._core.nodes.blobs cimport has_run_out
from birch._core.nodes.pages cimport copy_leaf_entries
from birch._core.nodes.workspace cimport Workspace, close_workspace, open_workspace
from birch._core.tree.blocks cimport insert_block
from birch._core.tree.budget cimport condense
from birch._core.tree.drafts cimport make_draft, release_draft
from birch._core.tree.fading cimport catch_up, fade_weights
from birch._core.tree.insert cimport end_scan, insert_entry
from birch._core.tree.journal cimport note_joined
from birch._core.tree.numbered cimport absorb_entries, insert_by_draft
from birch._core.tree.schedule cimport (
    Schedule, fill_waiting, keep_waiting, rows_due, rows_to_come, waiting_rows,
)
from birch._core.tree.tree cimport (
    copy_tree, copy_without_waiting, destroy_tree, hand_over, swap_trees,
)


cdef Status begin_work(Workspace* work, const Tree* tree, Watch* watch) noexcept nogil:
    return open_workspace(
        work, &tree.pages, tree.schedule.block_rows, tree.options.n_threads, watch
    )


cdef Status end_work(Workspace* work, Status status) noexcept nogil:
    """Ctrl-C may have cut short a step that has no status of its own."""
    close_workspace(work)
    return INTERRUPTED if interrupted(work.watch, 0) else status


cdef bint all_positive(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    if weights != NULL:
        for row in range(count):
            if weights[row] == 0:
                return False
    return True


cdef Status insert_by_schedule(
    Tree* tree, const Rows* rows, int32_t* n_rows, Draft* draft, Workspace* work
) noexcept nogil:
    """Insert a block in the tree's own way, with the outcome that insert_block describes."""
    if not tree.schedule.goes_by_drafts:
        return insert_block(tree, rows, n_rows, work)
    cdef Status status = insert_by_draft(tree, rows, n_rows[0], draft, work)
    cdef int32_t row
    n_rows[0] = 0 if status == OK else n_rows[0]
    for row in range(n_rows[0]):
        work.routes.order[row] = row
    return status


cdef Status insert_next_block(
    Tree* tree, const Rows* rows, Py_ssize_t n_rows, Draft* draft, Workspace* work
) noexcept nogil:
    """Read rows until a block is full, insert it, and count the rows that the tree then holds."""
    cdef Schedule* schedule = &tree.schedule
    cdef int32_t block_rows = rows_due(schedule), n_out = block_rows
    cdef bint needs_no_copy = (
        schedule.waiting.count == 0 and n_rows >= block_rows and not schedule.decay
        and all_positive(rows.weights, block_rows)
    )
    cdef Py_ssize_t n_read = block_rows if needs_no_copy else fill_waiting(schedule, rows, n_rows)
    if n_read < 0:
        return NO_MEMORY
    tree.n_samples += n_read
    if not needs_no_copy and rows_to_come(schedule):
        return OK

    if not needs_no_copy:
        catch_up(tree, work)
        block_rows = n_out = schedule.waiting.count
    cdef Rows block = rows[0] if needs_no_copy else waiting_rows(schedule)
    put_off_next_look(work.watch)
    cdef Status status = insert_by_schedule(tree, &block, &n_out, draft, work)
    # What an error leaves of the block waits, so that the tree still holds a prefix of the rows.
    if needs_no_copy and n_out and fill_waiting(schedule, rows, block_rows) < 0:
        tree.n_samples -= n_out
    else:
        keep_waiting(schedule, work.routes.order + block_rows - n_out, n_out, work.routes.spare)
    return status


cdef Status insert_rows(
    Tree* tree, const Rows* rows, Py_ssize_t n_rows, Watch* watch
) noexcept nogil:
    """Phase 1, for contiguous rows that check_rows has passed.

    After an error the tree is valid, keeps all earlier rows, and n_samples counts what it holds.
    A tree that is not numbered may be given unchecked rows without weights. A bad one is then left
    waiting, mostly with BAD_VALUE, and the tree must be discarded.
    """
    cdef int64_t n_before = tree.n_samples
    cdef Py_ssize_t done = 0
    tree.revision += 1
    if n_rows < rows_to_come(&tree.schedule):  # needs no workspace
        done = fill_waiting(&tree.schedule, rows, n_rows)
        tree.n_samples += max(done, 0)
        return OK if done >= 0 else NO_MEMORY
    cdef Rows rest
    cdef Draft draft
    memset(&draft, 0, sizeof(Draft))
    cdef Workspace work
    cdef Status status = begin_work(&work, tree, watch)
    while done < n_rows and status == OK:
        rest = rows_from(rows, done)
        status = insert_next_block(tree, &rest, n_rows - done, &draft, &work)
        done = tree.n_samples - n_before
    release_draft(&draft)
    return end_work(&work, status)


cdef Status take_snapshot(
    Tree** snapshot, const Tree* tree, int64_t max_entries, Watch* watch
) noexcept nogil:
    """Make a copy in which phase 1 has ended, with at most max_entries (0: as many as it has).

    Readers see such a copy, since looking must not change what the tree becomes.
    """
    cdef Rows rows = waiting_rows(&tree.schedule)
    cdef int32_t n_rows = tree.schedule.waiting.count
    cdef Tree* copy = NULL
    cdef Draft draft
    memset(&draft, 0, sizeof(Draft))
    cdef Workspace work
    cdef Status status = begin_work(&work, tree, watch)
    if status == OK:
        status = copy_tree(&copy, tree) if tree.schedule.age else copy_without_waiting(&copy, tree)
    if status == OK:
        copy.journal = tree.journal
    if status == OK and tree.schedule.age:
        catch_up(copy, &work)
        rows, copy.schedule.waiting.count = waiting_rows(&copy.schedule), 0
    if status == OK:
        status = insert_by_schedule(copy, &rows, &n_rows, &draft, &work)
    release_draft(&draft)
    if status == OK:
        status = end_scan(copy, &work)
    if status == OK and max_entries:
        condense(copy, max_entries, &work)
    if status == OK:
        copy.journal.numbers, status = NULL, NO_MEMORY if has_run_out(&copy.pages) else OK
    return hand_over(snapshot, copy, end_work(&work, status))


cdef void take_back(Tree* tree, int32_t n_rows, int32_t n_kept) noexcept nogil:
    """Undo the insertion of the last rows, of which those that were kept are all still waiting."""
    tree.n_samples -= n_rows
    tree.schedule.waiting.count -= n_kept
    tree.schedule.age = max(tree.schedule.age - n_rows, 0)
    tree.revision += 1


cdef Status fade_tree(Tree* tree, double factor) noexcept nogil:
    """Multiply all the weight so far. On an error nothing has changed."""
    if tree.pages.geometry.scale == NULL:
        return BAD_ARGUMENT
    cdef Workspace work
    cdef Status status = open_workspace(&work, &tree.pages, 0, 1, NULL)
    if status == OK and factor < 1:
        tree.revision += 1
        status = fade_weights(tree, factor, &work)
    return end_work(&work, status)


cdef Status draft_waiting(Draft* draft, Tree* tree, Watch* watch) noexcept nogil:
    """Draft the rows that wait in a numbered tree, which is all that its readers need."""
    cdef Rows rows = waiting_rows(&tree.schedule)
    cdef Workspace work
    cdef Status status = begin_work(&work, tree, watch)
    release_draft(draft)
    if status == OK:
        status = make_draft(draft, tree, &rows, tree.schedule.waiting.count, &work)
    return end_work(&work, status)


cdef Status close_journal(Tree* tree, Draft* draft, Watch* watch) noexcept nogil:
    """Complete it for the rows that still wait, and number it as readers see the entries.

    The draft is that of the waiting rows.
    """
    cdef Tree* snapshot = NULL
    cdef Status status = OK
    if tree.pages.n_entries + draft.n_founded <= tree.budget.max_entries:
        note_joined(tree, draft.joined, draft.n_rows)
    else:
        status = take_snapshot(&snapshot, tree, 0, watch)
    destroy_tree(snapshot)
    tree.journal.numbers = NULL
    return status


cdef Status insert_each(Tree* tree, Entries entries, Workspace* work) noexcept nogil:
    cdef Status status = OK
    cdef int32_t i = 0
    while i < entries.count and status == OK:
        status = insert_entry(tree, nth_entry(&tree.pages.geometry, entries, i), work)
        i += 1
    return status


cdef Status insert_summary(
    Tree* tree, Entries entries, int64_t n_rows, Watch* watch
) noexcept nogil:
    cdef Workspace work
    cdef Status status = begin_work(&work, tree, watch)
    tree.revision, tree.n_samples = tree.revision + 1, tree.n_samples + n_rows
    return end_work(&work, insert_each(tree, entries, &work) if status == OK else status)


cdef Status insert_entries(Tree* tree, const Tree* source, Workspace* work) noexcept nogil:
    cdef const Geometry* geometry = &tree.pages.geometry
    cdef Entry* table = <Entry*>allocate(source.pages.n_entries + 1, geometry.entry_bytes)
    if table == NULL:
        return NO_MEMORY
    cdef Entries entries = Entries(table, source.pages.n_entries)
    copy_leaf_entries(&source.pages, table)
    # An entry cannot be taken apart, so a T that bounds entries must give way to it.
    tree.threshold.squared = max(tree.threshold.squared, geometry.extent(geometry, entries))
    cdef bint is_numbered = tree.pages.layout.is_numbered
    cdef Status status = absorb_entries(tree, &entries, work) if is_numbered else OK
    if status == OK:
        status = insert_each(tree, entries, work)
    release(table)
    return status


cdef bint are_alike(const Geometry* a, const Geometry* b) noexcept nogil:
    return a.metric == b.metric and a.covariance == b.covariance and a.absorption == b.absorption


cdef Status merge_trees(Tree* tree, const Tree* other, Watch* watch) noexcept nogil:
    """Insert the other tree's entries, whole. On any error the tree is as it was."""
    if tree.options.n_features != other.options.n_features or not are_alike(
        &tree.pages.geometry, &other.pages.geometry
    ):
        return MISMATCH
    if tree.n_samples + other.n_samples >= most_samples():
        return BAD_ARGUMENT
    cdef Tree* source = NULL
    cdef Tree* merged = NULL
    cdef Workspace work
    cdef Status status = begin_work(&work, tree, watch)
    if status == OK:
        status = take_snapshot(&source, other, 0, watch)
    if status == OK:
        status = take_snapshot(&merged, tree, 0, watch)
    if status == OK:
        status = insert_entries(merged, source, &work)
    if status == OK and source.outliers != NULL:
        status = insert_entries(
            merged.outliers if merged.outliers != NULL else merged, source.outliers, &work
        )
    status = end_work(&work, NO_MEMORY if status == OK and has_run_out(&merged.pages) else status)
    if status == OK:
        if source.pages.geometry.store != NULL:
            take_over(merged.pages.geometry.store, source.pages.geometry.store)
        merged.has_ended = False
        merged.has_faded |= source.has_faded
        merged.n_samples += source.n_samples
        swap_trees(tree, merged)
    destroy_tree(source)
    destroy_tree(merged)
    return status
