"""Numbered trees: carry out a draft, or read the entries as if it had been."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, intptr_t

from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, release, threads_for
from birch._core.geometry.boundary cimport (
    Bounds, Geometry, copy_entries, just, nth_entry, work_per_entry,
)
from birch._core.index.index cimport expect_rows, note_move, search_index
from birch._core.index.targets cimport Targets
from birch._core.nodes.leaves cimport absorb_entry, add_entry
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, Pages, append_entry, entry_for, height_of, leaf_of_number, mark_stale,
    numbered_entry, page_at, prepare_pages, refresh_entry, refresh_stale, reserve_numbers,
    reserve_pages,
)
from birch._core.nodes.routing cimport closest_leaf
from birch._core.nodes.workspace cimport Visit
from birch._core.tree.budget cimport keep_to_budget
from birch._core.tree.drafts cimport UNUSED, make_draft
from birch._core.tree.journal cimport note_joined
from birch._core.tree.lookup cimport entries_as_targets, find_takers, forget_lookups, note_change
from birch._core.tree.misled cimport count_misled
from birch._core.tree.schedule cimport plan_next_draft
from birch._core.tree.threshold cimport bounds_for


cdef enum:
    MOST_LEVELS = 32  # that splits can add: each side of one has two entries at least


cdef inline const Entry* drafted(const Pages* pages, const Draft* draft, int32_t i) noexcept nogil:
    return draft.entries + i * pages.geometry.entry_bytes


cdef int64_t pages_for_draft(const Pages* pages, const Draft* draft) noexcept nogil:
    """Each entry that does not fit may split a leaf, and with it every level above."""
    cdef int64_t n_over = 0, count
    cdef int32_t index, i
    cdef const Visit* visit
    for index in range(draft.n_visits):
        visit = draft.visits + index
        count = page_at(pages, visit.leaf).count - pages.layout.leaf_capacity
        for i in range(visit.start, visit.start + visit.n_added):
            count += draft.numbers[i] >= pages.numbers.count
        n_over += max(count, 0)
    # There are never more inner nodes than leaves, but for a chain of new roots.
    cdef int64_t n_inner = min(n_over * height_of(pages), pages.n_pages) + n_over
    return n_over + n_inner + min(n_over, MOST_LEVELS)


cdef void write_visit(
    Pages* pages, Draft* draft, const Visit* visit, int32_t n_before
) noexcept nogil:
    """Write a visit's entries into its leaf, and strike them from the draft, as far as they fit.

    The leaf's total is brought up to date, if possible without reading the leaf.
    """
    cdef const Geometry* geometry = &pages.geometry
    cdef const Page* leaf = page_at(pages, visit.leaf)
    cdef Bounds unbounded = Bounds(INFINITY, INFINITY, INFINITY)
    cdef bint is_followed = geometry.totals_in_turn and leaf.parent != NO_PAGE
    cdef const Entry* entry
    cdef int32_t i, number
    for i in range(visit.start, visit.start + visit.n_added):
        number, entry = draft.numbers[i], drafted(pages, draft, i)
        if number < n_before:
            copy_entries(geometry, numbered_entry(pages, number), just(entry))
            is_followed = False
        elif leaf.count < pages.layout.leaf_capacity:
            append_entry(pages, visit.leaf, entry, number)
            is_followed = is_followed and geometry.absorb(
                geometry, unbounded, entry_for(pages, visit.leaf), entry
            )
        else:
            continue
        draft.numbers[i] = UNUSED
    if not is_followed:
        refresh_entry(pages, visit.leaf)


cdef void carry_out(Tree* tree, Draft* draft, Workspace* work) noexcept nogil:
    """The caller has reserved pages_for_draft pages."""
    cdef Pages* pages = &tree.pages
    cdef int32_t n_before = pages.numbers.count, n_changed = 0, i
    cdef double leaf_work = pages.layout.leaf_capacity * work_per_entry(&pages.geometry)
    cdef int n_threads = threads_for(draft.n_visits * leaf_work, work.n_threads)
    for i in range(draft.n_rows):
        if draft.numbers[i] != UNUSED:
            note_change(tree, draft.numbers[i], drafted(pages, draft, i))
            draft.found[n_changed], n_changed = draft.numbers[i], n_changed + 1
    pages.numbers.count += draft.n_founded
    pages.n_entries += draft.n_founded
    for i in prange(draft.n_visits, num_threads=n_threads, schedule="dynamic", chunksize=4):
        write_visit(pages, draft, draft.visits + i, n_before)
    cdef const Entry* entry
    cdef PageId leaf
    prepare_pages(pages, 2 * draft.n_founded // pages.layout.leaf_capacity, n_threads)
    for i in range(draft.n_rows):
        if draft.numbers[i] != UNUSED:
            entry = drafted(pages, draft, i)
            leaf = closest_leaf(pages, entry, work.scratch)
            if add_entry(pages, leaf, entry, draft.numbers[i], work) == leaf:
                refresh_entry(pages, leaf)
    # Splits move entries about, but every inner node that is out of date still has a changed one.
    for i in range(n_changed):
        mark_stale(pages, page_at(pages, leaf_of_number(pages, draft.found[i])).parent)
    refresh_stale(pages, n_threads)


cdef Status insert_by_draft(
    Tree* tree, const Rows* rows, int32_t n_rows, Draft* draft, Workspace* work
) noexcept nogil:
    """Insert rows of positive weight as one round: all of them or, on an error, none."""
    if n_rows == 0:
        return OK
    cdef Status status = make_draft(draft, tree, rows, n_rows, work)
    cdef int32_t n_misled
    if status == OK:
        status = count_misled(&n_misled, draft, tree, rows, work)
    if status != OK:
        return status
    if reserve_pages(&tree.pages, pages_for_draft(&tree.pages, draft)) != OK:
        return NO_MEMORY
    tree.has_ended = False
    note_joined(tree, draft.joined, n_rows)
    carry_out(tree, draft, work)
    keep_to_budget(tree, work)
    plan_next_draft(&tree.schedule, draft.n_founded, n_misled, tree.pages.n_entries, tree.n_samples)
    return OK


cdef Status absorb_entries(Tree* tree, Entries* entries, Workspace* work) noexcept nogil:
    """Offer each of another tree's entries to the leaf of its nearest here; keep the refused."""
    cdef Pages* pages = &tree.pages
    cdef const Geometry* geometry = &pages.geometry
    cdef int32_t count = entries.count, n_left = 0, i
    cdef double* weights = <double*>allocate(count + 1, 2 * sizeof(double) + sizeof(int32_t))
    if weights == NULL:
        return NO_MEMORY
    cdef int32_t* found = <int32_t*>(weights + 2 * count)
    cdef Rows centres = geometry.as_rows(geometry, entries[0], weights)
    cdef Status status = find_takers(tree, &centres, NULL, count, found, weights + count, work)
    cdef const Entry* entry
    for i in range(count if status == OK else 0):
        entry = nth_entry(geometry, entries[0], i)
        if found[i] >= 0 and absorb_entry(
            pages, bounds_for(&tree.threshold, pages), leaf_of_number(pages, found[i]), entry,
            work.scratch,
        ) >= 0:
            mark_stale(pages, leaf_of_number(pages, found[i]))
            continue
        if n_left < i:
            copy_entries(geometry, nth_entry(geometry, entries[0], n_left), just(entry))
        n_left += 1
    entries.count = n_left
    refresh_stale(pages, 1)
    forget_lookups(tree)
    release(weights)
    return status


cdef void copy_by_number(const Tree* tree, const Draft* draft, Entry* table) noexcept nogil:
    """Write the tree's entries and the draft's, in the order of their numbers."""
    cdef const Pages* pages = &tree.pages
    cdef Py_ssize_t size = pages.geometry.entry_bytes
    cdef int32_t i
    for i in range(pages.numbers.count):
        copy_entries(&pages.geometry, table + i * size, just(numbered_entry(pages, i)))
    for i in range(draft.n_rows):
        if draft.numbers[i] != UNUSED:
            copy_entries(
                &pages.geometry, table + draft.numbers[i] * size, just(drafted(pages, draft, i))
            )


cdef void swap_offsets(Tree* tree, const Draft* draft) noexcept nogil:
    """Exchange where the drafted entries' numbers lead with what the draft's scratch holds."""
    cdef int64_t* offsets = tree.pages.numbers.offsets
    cdef int64_t* held = <int64_t*>draft.squares
    cdef int32_t i, number
    for i in range(draft.n_rows):
        number = draft.numbers[i]
        if number != UNUSED:
            offsets[number], held[i] = held[i], offsets[number]
            note_move(&tree.index, number)


cdef Status search_by_number(
    Tree* tree, const Draft* draft, const Query* query, Py_ssize_t n_expected, int n_threads,
    Watch* watch,
) noexcept nogil:
    """Search the tree's entries and the draft's. For that time, numbers lead into the draft."""
    cdef Pages* pages = &tree.pages
    cdef int32_t i
    if reserve_numbers(pages, <int64_t>pages.numbers.count + draft.n_founded) != OK:
        return NO_MEMORY
    cdef Targets targets = entries_as_targets(tree, pages.numbers.count + draft.n_founded)
    for i in range(draft.n_rows):
        (<int64_t*>draft.squares)[i] = <intptr_t>drafted(pages, draft, i) - <intptr_t>pages.arena
    swap_offsets(tree, draft)
    expect_rows(&tree.index, &targets, n_expected)
    cdef Status status = search_index(&tree.index, &targets, query, n_threads, watch)
    swap_offsets(tree, draft)
    return status
