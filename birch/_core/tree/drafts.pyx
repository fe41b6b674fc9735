"""Work out what a round of rows would do to a numbered tree, without changing it.

In many dimensions the way down often passes a row's nearest entry by. So a row that its leaf would
refuse asks the index, and goes to the leaf of its nearest entry if that would take it. Rows that
no entry would take are grouped among themselves, so that each group goes to one leaf. Then each
leaf takes its rows as always, but on a copy and with no limit to its size. Where most rows found
entries, all of them ask the index first.

What becomes of a row depends only on the rows before it. So a draft of the rows that wait shows
readers the entries, with the numbers, that the finished round will build on.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from birch._core.base.rows cimport weight_at
from birch._core.base.runtime cimport (
    CACHE_LINE, INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release, threads_for,
)
from birch._core.geometry.boundary cimport Batch, Entries, Geometry, copy_entries, just, nth_entry
from birch._core.nodes.blobs cimport free_unused_blobs, has_run_out
from birch._core.nodes.pages cimport (
    PageId, entries_of, height_of, leaf_of_number, numbered_entry, page_at, tags_of, total_weight,
)
from birch._core.nodes.routing cimport gather_visits, route_round, work_per_row
from birch._core.nodes.workspace cimport carve, carve_ints
from birch._core.tree.lookup cimport find_takers, range_for
from birch._core.tree.threshold cimport bounds_for


cdef enum:
    # Rows choose together among the entries so far, and each meets those made since one by one.
    FEWEST_BATCH_ROWS = 32
    MOST_BATCH_ROWS = 256
    REFUSED = -1
    UNTRIED = -2


cdef Drafting drafting(Draft* draft, const Tree* tree, const Rows* rows) noexcept nogil:
    cdef const Pages* pages = &tree.pages
    cdef bint asks_first = pages.geometry.is_wide and 2 * pages.n_entries > total_weight(pages)
    return Drafting(draft, pages, bounds_for(&tree.threshold, pages), rows, asks_first)


cdef void release_draft(Draft* draft) noexcept nogil:
    release(draft.allocation)
    memset(draft, 0, sizeof(Draft))


cdef uintptr_t lay_out(Draft* draft, const Pages* pages, int n_threads) noexcept nogil:
    cdef const Geometry* geometry = &pages.geometry
    cdef uintptr_t at = <uintptr_t>draft.allocation
    cdef Py_ssize_t n = draft.capacity, most = n + pages.layout.leaf_capacity
    draft.visits = <Visit*>carve(&at, n, sizeof(Visit))
    draft.numbers, draft.leaves = carve_ints(&at, n), carve_ints(&at, n)
    draft.listed, draft.found = carve_ints(&at, n), carve_ints(&at, n)
    draft.slots, draft.joined = carve_ints(&at, n), carve_ints(&at, n)
    draft.verdicts = carve_ints(&at, n)
    draft.squares = <double*>carve(&at, n, sizeof(double))
    draft.nearest = <double*>carve(&at, n, sizeof(double))
    draft.entries = <Entry*>carve(&at, n, geometry.entry_bytes)
    draft.desk_bytes = most * geometry.entry_bytes + geometry.scratch_bytes(geometry, most, 0)
    draft.desk_bytes += CACHE_LINE - draft.desk_bytes % CACHE_LINE
    draft.desks = <char*>carve(&at, n_threads, draft.desk_bytes)
    return at


cdef Status make_room(
    Draft* draft, const Pages* pages, int32_t n_rows, int n_threads
) noexcept nogil:
    if n_rows <= draft.capacity:
        return OK
    n_rows = max(n_rows, draft.capacity + draft.capacity // 2)  # rounds grow a row at a time
    release_draft(draft)
    draft.capacity = n_rows
    draft.allocation = allocate(lay_out(draft, pages, n_threads) + CACHE_LINE, 1)
    draft.capacity = n_rows if draft.allocation != NULL else 0
    lay_out(draft, pages, n_threads)
    return OK if draft.allocation != NULL else NO_MEMORY


cdef inline char* desk_of(const Draft* draft, int thread) noexcept nogil:
    return draft.desks + thread * draft.desk_bytes


cdef void try_on_leaf(
    const Drafting* job, const Visit* visit, const int32_t* visitors, char* desk
) noexcept nogil:
    """Note the leaf of a visit's rows, and whether their closest entries there would take them."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef Entries leaf = entries_of(page_at(job.pages, visit.leaf))
    cdef const int32_t* order = visitors + visit.start
    cdef int32_t* slots = job.draft.slots + visit.start
    cdef int32_t i
    cdef bint is_tried = leaf.count and not job.asks_first
    if is_tried:
        geometry.choose(
            geometry, geometry.leaf_routing, leaf, job.rows, order, visit.count, slots,
            scratch_on(job, desk),
        )
        geometry.strike_refusals(geometry, job.bounds, leaf, job.rows, order, visit.count, slots)
    for i in range(visit.count):
        job.draft.leaves[order[i]] = visit.leaf
        job.draft.verdicts[order[i]] = slots[i] if is_tried else UNTRIED


cdef int32_t list_refused(const Drafting* job, int n_threads, Workspace* work) noexcept nogil:
    """Send the rows down the tree, and list those that their leaves are not known to take."""
    cdef Draft* draft = job.draft
    cdef int32_t n_rows = draft.n_rows, count = 0, i
    for i in range(n_rows):
        work.routes.order[i] = i
    cdef int32_t n_visits = route_round(job.pages, job.rows, 0, n_rows, n_threads, work)
    for i in prange(n_visits, num_threads=n_threads, schedule="dynamic", chunksize=4):
        try_on_leaf(job, work.visits + i, work.visitors, desk_of(draft, threadid()))
    for i in range(n_rows):
        draft.listed[count], draft.nearest[i] = i, -1
        count += draft.verdicts[i] < 0
    return count


cdef int32_t list_all(const Drafting* job) noexcept nogil:
    cdef int32_t row
    for row in range(job.draft.n_rows):
        job.draft.listed[row], job.draft.leaves[row] = row, job.pages.root  # for an empty tree
        job.draft.verdicts[row] = UNTRIED
    return job.draft.n_rows


cdef inline void send_to(Draft* draft, int32_t row, PageId leaf) noexcept nogil:
    if draft.leaves[row] != leaf:
        draft.leaves[row], draft.verdicts[row] = leaf, UNTRIED


cdef bint would_take(const Drafting* job, const Entry* entry, int32_t row) noexcept nogil:
    cdef const Geometry* geometry = &job.pages.geometry
    cdef int32_t choice = 0
    geometry.strike_refusals(geometry, job.bounds, just(entry), job.rows, &row, 1, &choice)
    return choice != REFUSED


cdef double square_to(
    const Drafting* job, const Entry* entry, int32_t row, Entry* scratch
) noexcept nogil:
    cdef const Geometry* geometry = &job.pages.geometry
    cdef double square
    geometry.set_to_row(geometry, scratch, job.rows, row)
    geometry.measure(geometry, geometry.routing, scratch, just(entry), &square)
    return square


cdef const Entry* note_nearest(
    const Drafting* job, const Tree* tree, int32_t row, Py_ssize_t answer
) noexcept nogil:
    """Return the entry that the index found, unless it is out of range: then that was chance."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef Draft* draft = job.draft
    draft.nearest[row] = INFINITY
    if draft.found[answer] < 0:
        return NULL
    cdef const Entry* entry = numbered_entry(job.pages, draft.found[answer])
    cdef double weight = geometry.weigh(geometry, just(entry))
    if draft.squares[answer] > range_for(tree, weight, weight_at(job.rows, row)):
        return NULL
    draft.nearest[row] = draft.squares[answer]
    return entry


cdef int32_t redirect(const Drafting* job, const Tree* tree, int32_t count) noexcept nogil:
    """Send each listed row to the entry that was found, and list those that it would refuse.

    These go there too, since it may have changed by their turn.
    """
    cdef Draft* draft = job.draft
    cdef int32_t n_left = 0, i, row
    cdef const Entry* entry
    for i in range(count):
        row = draft.listed[n_left] = draft.listed[i]
        entry = note_nearest(job, tree, row, i)
        if entry != NULL:
            send_to(draft, row, leaf_of_number(job.pages, draft.found[i]))
        elif draft.found[i] < 0:
            draft.verdicts[row] = REFUSED
        n_left += entry == NULL or not would_take(job, entry, row)
    return n_left


cdef bint recall_choices(
    const Draft* draft, const int32_t* order, int32_t count, int32_t* slots
) noexcept nogil:
    """Return whether the rows all found a taker in their leaf, and so have chosen already."""
    cdef int32_t least = 0, i
    for i in range(count):
        slots[i] = draft.verdicts[order[i]]
        least = min(least, slots[i])
    return least == 0


cdef Entries take_rows(
    const Drafting* job, Entries leaf, const int32_t* order, int32_t count, int32_t* slots,
    bint is_leaf,
) noexcept nogil:
    """Take rows into entries at the start of a desk, and write the slot that each ends in."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef int32_t done = 0, size = FEWEST_BATCH_ROWS, n_known
    if leaf.count == 0 and count:
        geometry.set_to_row(geometry, leaf.first, job.rows, order[0])
        leaf.count, slots[0], done = 1, 0, 1
    while done < count:
        n_known, size = leaf.count, min(size, count - done)
        if done or not is_leaf or not recall_choices(job.draft, order, size, slots):
            geometry.choose(
                geometry, geometry.leaf_routing, leaf, job.rows, order + done, size, slots + done,
                scratch_on(job, leaf.first),
            )
        geometry.absorb_rows(
            geometry, job.bounds, &leaf, job.rows,
            Batch(order + done, slots + done, size, n_known + size, NULL, is_leaf),
        )
        done += size
        size = FEWEST_BATCH_ROWS if leaf.count > n_known else min(2 * size, MOST_BATCH_ROWS)
    return leaf


cdef bint is_drawn_to(
    const Drafting* job, int32_t row, int32_t other, Workspace* work
) noexcept nogil:
    """Whether another row is nearer than any entry."""
    if job.draft.nearest[row] == INFINITY:
        return True
    job.pages.geometry.set_to_row(&job.pages.geometry, work.pool, job.rows, other)
    return square_to(job, work.pool, row, work.entry) < job.draft.nearest[row]


cdef void group_strangers(const Drafting* job, int32_t count, Workspace* work) noexcept nogil:
    """Send each listed row after the first that would share an entry with it."""
    cdef Draft* draft = job.draft
    cdef int32_t* firsts = draft.found
    cdef const int32_t* rows = draft.listed
    cdef int32_t n_groups, size, i
    while count:
        n_groups, size = 0, min(count, job.pages.geometry.most_grouped)
        take_rows(job, Entries(draft.desks, 0), rows, size, draft.slots, False)
        for i in range(size):
            if draft.slots[i] == n_groups:
                firsts[n_groups], n_groups = rows[i], n_groups + 1
            elif is_drawn_to(job, rows[i], firsts[draft.slots[i]], work):
                send_to(draft, rows[i], draft.leaves[firsts[draft.slots[i]]])
        rows, count = rows + size, count - size


cdef void draft_visit(
    const Drafting* job, Visit* visit, const int32_t* visitors, char* desk
) noexcept nogil:
    """Keep the entries that the visit changes. A new one has its founder noted, for its number."""
    cdef const Geometry* geometry = &job.pages.geometry
    cdef Draft* draft = job.draft
    cdef Entries old = entries_of(page_at(job.pages, visit.leaf))
    cdef const int32_t* order = visitors + visit.start
    cdef int32_t* slots = draft.slots + visit.start
    cdef const int32_t* numbers = tags_of(job.pages, visit.leaf)
    cdef int32_t verdict = draft.verdicts[order[0]]
    if visit.count == 1 and verdict != UNTRIED:  # then the rest of the leaf need not be read again
        old = Entries(nth_entry(geometry, old, max(verdict, 0)), verdict != REFUSED)
        numbers, draft.verdicts[order[0]] = numbers + max(verdict, 0), 0
    copy_entries(geometry, desk, old)
    cdef Entries leaf = take_rows(job, Entries(desk, old.count), order, visit.count, slots, True)
    cdef int32_t* places = <int32_t*>scratch_on(job, desk)  # in the draft, by slot
    cdef int32_t at = visit.start, i
    for i in range(leaf.count):
        places[i] = UNUSED
    for i in range(visit.count):
        draft.numbers[visit.start + i] = UNUSED
        draft.found[order[i]] = UNUSED
        if places[slots[i]] != UNUSED:
            draft.joined[order[i]] = places[slots[i]]
            continue
        draft.joined[order[i]] = places[slots[i]] = at
        copy_entries(
            geometry, draft.entries + at * geometry.entry_bytes,
            just(nth_entry(geometry, leaf, slots[i])),
        )
        if slots[i] < old.count:
            draft.numbers[at] = numbers[slots[i]]
        else:
            draft.found[order[i]] = at
        at += 1
    visit.n_added = at - visit.start


cdef void visit_leaves(const Drafting* job, int n_threads, Workspace* work) noexcept nogil:
    cdef Draft* draft = job.draft
    cdef int32_t i
    for i in range(draft.n_rows):
        work.routes.order[i], work.routes.lengths[i], work.routes.nodes[i] = i, 1, draft.leaves[i]
    draft.n_visits = gather_visits(job.pages, work.routes.order, draft.n_rows, work)
    for i in prange(draft.n_visits, num_threads=n_threads, schedule="dynamic", chunksize=4):
        draft.visits[i] = work.visits[i]
        draft_visit(job, draft.visits + i, work.visitors, desk_of(draft, threadid()))
    for i in range(draft.n_rows):
        if draft.found[i] != UNUSED:
            draft.numbers[draft.found[i]] = job.pages.numbers.count + draft.n_founded
            draft.listed[draft.n_founded] = i
            draft.n_founded += 1
        draft.joined[i] = draft.numbers[draft.joined[i]]


cdef Status make_draft(
    Draft* draft, Tree* tree, const Rows* rows, int32_t n_rows, Workspace* work
) noexcept nogil:
    """A draft starts as all zeros, and may be made again and again with the same workspace."""
    cdef Drafting job = drafting(draft, tree, rows)
    cdef Status status = make_room(draft, &tree.pages, n_rows, work.n_threads)
    draft.n_rows = draft.n_visits = draft.n_founded = 0
    if status != OK or n_rows == 0:
        return status
    draft.n_rows = n_rows
    cdef double node_work = n_rows * work_per_row(&tree.pages)
    cdef int n_threads = threads_for(node_work * (height_of(&tree.pages) + 1), work.n_threads)
    cdef bint are_bits = tree.pages.geometry.are_bits
    free_unused_blobs(&tree.pages)
    cdef int32_t count = list_all(&job) if are_bits else list_refused(&job, n_threads, work)
    status = find_takers(tree, rows, draft.listed, count, draft.found, draft.squares, work)
    if status != OK:
        return status
    group_strangers(&job, redirect(&job, tree, count), work)
    visit_leaves(&job, n_threads, work)
    if has_run_out(&tree.pages):
        tree.pages.geometry.store.has_failed = False
        return NO_MEMORY
    return INTERRUPTED if interrupted(work.watch, node_work * height_of(&tree.pages)) else OK
