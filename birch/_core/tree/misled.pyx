"""Count the rows that a draft has sent astray, which tells whether its round was too long."""

from birch._core.base.runtime cimport OK
from birch._core.geometry.boundary cimport Entries, Entry, Geometry, copy_entries, just, nth_entry
from birch._core.nodes.pages cimport PageId, Pages, leaf_of_number
from birch._core.nodes.workspace cimport Visit
from birch._core.tree.drafts cimport (
    Drafting, drafting, note_nearest, scratch_on, square_to, would_take,
)
from birch._core.tree.lookup cimport find_takers


cdef Entries gather_changed(const Drafting* job, PageId* homes) noexcept nogil:
    """Copy the tree's entries that the draft changes to the first desk, and note their leaves."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef const Draft* draft = job.draft
    cdef Entries changed = Entries(draft.desks, 0)
    cdef const Visit* visit
    cdef int32_t index, i
    for index in range(draft.n_visits):
        visit = draft.visits + index
        for i in range(visit.start, visit.start + visit.n_added):
            if draft.numbers[i] < job.pages.numbers.count:
                copy_entries(
                    geometry, nth_entry(geometry, changed, changed.count),
                    just(draft.entries + i * geometry.entry_bytes),
                )
                homes[changed.count], changed.count = visit.leaf, changed.count + 1
    return changed


cdef int32_t count_overtaken(const Drafting* job, Workspace* work) noexcept nogil:
    """Count the founders to which the round has brought a taker nearer than any entry was."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef Draft* draft = job.draft
    cdef Entries changed = gather_changed(job, draft.found)
    cdef int32_t count = 0, i, row
    cdef const Entry* entry
    if changed.count == 0:
        return 0
    geometry.choose(
        geometry, geometry.routing, changed, job.rows, draft.listed, draft.n_founded, draft.slots,
        scratch_on(job, draft.desks),
    )
    for i in range(draft.n_founded):
        row, entry = draft.listed[i], nth_entry(geometry, changed, draft.slots[i])
        if draft.found[draft.slots[i]] != draft.leaves[row] and would_take(job, entry, row):
            count += square_to(job, entry, row, work.entry) < draft.nearest[row]
    return count


cdef Status count_misled(
    int32_t* n_misled, Draft* draft, Tree* tree, const Rows* rows, Workspace* work
) noexcept nogil:
    """Count the founders whose nearest entry, in another leaf, would probably have taken them."""
    cdef const Pages* pages = &tree.pages
    cdef Drafting job = drafting(draft, tree, rows)
    cdef int32_t* unasked = draft.verdicts  # their leaves had a taker, until the round changed it
    cdef int32_t count = 0, i
    cdef const Entry* entry
    n_misled[0] = 0
    if draft.n_founded == 0 or pages.geometry.are_bits:
        return OK
    for i in range(draft.n_founded):
        unasked[count] = draft.listed[i]
        count += draft.nearest[draft.listed[i]] < 0
    cdef Status status = find_takers(tree, rows, unasked, count, draft.found, draft.squares, work)
    for i in range(count if status == OK else 0):
        entry = note_nearest(&job, tree, unasked[i], i)
        if entry != NULL and leaf_of_number(pages, draft.found[i]) != draft.leaves[unasked[i]]:
            n_misled[0] += would_take(&job, entry, unasked[i])
    n_misled[0] += count_overtaken(&job, work)
    return status
