"""Many rows at one node: choose their entries and, in a leaf, absorb them."""

from libc.math cimport INFINITY
from libc.string cimport memmove

from birch._core.geometry.features cimport (
    BALANCED, EUCLIDEAN, INTERCLUSTER, MANHATTAN, MEAN, SPHERICAL, SSE, WEIGHT, Covariance,
    Measure, VARIANCE, gap, manhattan_gap, add_row, is_over_cap, line_of, measure_at, set_to_row, squared_gap,
)
from birch._core.search.nearest cimport Candidates, find_nearest
from birch._core.tree.pages cimport entry_at, page_at, routing_at
from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.vector cimport real


cdef enum:
    BATCH = 256  # rows that choose among a leaf's entries before it is looked at afresh

cdef struct Batch:
    const int32_t* order  # row numbers
    const int32_t* choices  # their entries
    int32_t count
    int32_t n_known  # the entries that there were to choose from
    bint may_grow
    int32_t* deferred  # where the numbers of rows without room go


cdef double mean_weight(const Rows* rows, const int32_t* order, Py_ssize_t n_rows) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    if rows.weights == NULL:
        return 1
    for i in range(n_rows):
        total += rows.weights[order[i]]
    return total / n_rows


cdef void choose_entries(
    const Tree* tree, const Page* page, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, Scratch* scratch,
) noexcept nogil:
    """Set choices[i] to the entry of a node that is closest to row order[i]."""
    cdef Measure kind = routing_at(tree, page)
    cdef Candidates entries = Candidates(
        entry_at(tree, page, 0) + MEAN, tree.plan.shape.width, page.count, NULL, kind == MANHATTAN
    )
    if kind == EUCLIDEAN or kind == MANHATTAN:
        find_nearest(&entries, rows, order, n_rows, choices, scratch.keys)
        return

    # D3 and D4 depend on a row's weight, so rows go in runs of equal weight. A leaf that only
    # uses D4 to correct D0 makes do with the mean weight.
    cdef bint is_one_run = rows.weights == NULL or kind == INTERCLUSTER or kind != tree.plan.routing
    cdef Py_ssize_t start = 0, stop, slot
    cdef const double* entry
    cdef double weight
    entries.lines = scratch.lines
    while start < n_rows:
        if is_one_run:
            weight, stop = mean_weight(rows, order, n_rows), n_rows
        else:
            weight, stop = rows.weights[order[start]], start + 1
            while stop < n_rows and rows.weights[order[stop]] == weight:
                stop += 1
        for slot in range(page.count):
            entry = entry_at(tree, page, slot)
            scratch.lines[slot] = line_of(kind, entry[WEIGHT], entry[SSE], weight, 0)
        find_nearest(&entries, rows, order + start, stop - start, choices + start, scratch.keys)
        start = stop


cdef inline bint admits(
    const Tree* tree, const double* entry, double weight, double q, Measure absorption
) noexcept nogil:
    cdef double cost = measure_at(absorption, entry, weight, 0, q)
    return (
        (cost <= tree.squared_threshold) & (q <= tree.squared_reach)
        & (not is_over_cap(entry[WEIGHT] + weight, cost, tree.weight_cap))
    )


cdef inline double* nearest_with_newer(
    const Tree* tree, Page* leaf, Batch batch, double* nearest, const real* x, double weight,
    double* q, Py_ssize_t d, Measure kind,
) noexcept nogil:
    """Set a row's choice against the entries that are newer than it. `q` follows the winner."""
    cdef double* entry = entry_at(tree, leaf, batch.n_known)
    cdef double apart = manhattan_gap(x, nearest + MEAN, d) if kind == MANHATTAN else q[0]
    cdef double cost, least = measure_at(kind, nearest, weight, 0, apart)
    cdef int32_t slot, at = -1
    for slot in range(batch.n_known, leaf.count):
        apart = gap(kind == MANHATTAN, x, entry + MEAN, d)
        cost = measure_at(kind, entry, weight, 0, apart)
        at = at + (slot - at) * (cost < least)
        least = min(cost, least)
        entry += tree.plan.shape.width
    if at >= 0:
        nearest = entry_at(tree, leaf, at)
        q[0] = squared_gap(x, nearest + MEAN, d)
    return nearest


cdef inline int32_t absorb_batch(
    const Tree* tree, Page* leaf, Rows rows, const real* x, Batch batch, Py_ssize_t d,
    Measure routing, Measure absorption, Covariance covariance,
) noexcept nogil:
    """Return how many rows were deferred. `x` comes in only to select the rows' type."""
    cdef double* entries = entry_at(tree, leaf, 0)
    cdef double* entry
    cdef double q, weight
    cdef Py_ssize_t i, width = tree.plan.shape.width
    cdef int32_t n_deferred = 0
    for i in range(batch.count):
        x, weight = <const real*>row_at(&rows, batch.order[i]), weight_at(&rows, batch.order[i])
        entry = entries + batch.choices[i] * width
        q = squared_gap(x, entry + MEAN, d)
        if leaf.count > batch.n_known:
            entry = nearest_with_newer(tree, leaf, batch, entry, x, weight, &q, d, routing)
        if admits(tree, entry, weight, q, absorption):
            add_row(entry, x, weight, q, d, covariance)
        elif batch.may_grow and leaf.count < tree.plan.leaf_capacity:
            set_to_row(entry_at(tree, leaf, leaf.count), x, weight, &tree.plan.shape)
            leaf.count += 1
        else:
            batch.deferred[n_deferred] = batch.order[i]
            n_deferred += 1
    return n_deferred


cdef int32_t absorb_by_case(
    const Tree* tree, Page* leaf, Rows rows, const real* x, Batch batch
) noexcept nogil:
    # On narrow rows loops and branches cost more than arithmetic, so the defaults get own code.
    cdef Py_ssize_t d = rows.n_features
    cdef Measure absorption = tree.plan.absorption
    cdef Covariance covariance = tree.plan.shape.covariance
    if tree.plan.leaf_routing != VARIANCE or absorption != BALANCED or covariance != SPHERICAL:
        return absorb_batch(tree, leaf, rows, x, batch, d, tree.plan.leaf_routing, absorption, covariance)
    if d == 2:
        return absorb_batch(tree, leaf, rows, x, batch, 2, VARIANCE, BALANCED, SPHERICAL)
    if d == 3:
        return absorb_batch(tree, leaf, rows, x, batch, 3, VARIANCE, BALANCED, SPHERICAL)
    return absorb_batch(tree, leaf, rows, x, batch, d, VARIANCE, BALANCED, SPHERICAL)


cdef void visit_leaf(
    Tree* tree, Visit* visit, const Rows* rows, int32_t* order, bint may_grow, Scratch* scratch
) noexcept nogil:
    """Take a visit's rows into its leaf, which is not empty. No other page changes."""
    cdef int32_t choices[BATCH]
    cdef Page* leaf = page_at(tree, visit.leaf)
    cdef int32_t n_before = leaf.count, done = 0
    # Rounds are short while leaves keep changing, and then choices go stale sooner.
    cdef int32_t size = BATCH // 2 if tree.round_rows > 2048 else BATCH // 4
    cdef Batch batch = Batch(NULL, &choices[0], 0, 0, may_grow, order + visit.start)
    while done < visit.count:
        batch.order, batch.count = order + visit.start + done, min(size, visit.count - done)
        batch.n_known = leaf.count
        choose_entries(tree, leaf, rows, batch.order, batch.count, choices, scratch)
        if rows.is_single:
            batch.deferred += absorb_by_case(tree, leaf, rows[0], <const float*>NULL, batch)
        else:
            batch.deferred += absorb_by_case(tree, leaf, rows[0], <const double*>NULL, batch)
        done += batch.count
        size = BATCH // 4 if leaf.count > batch.n_known else min(2 * size, BATCH)
        if batch.deferred - (order + visit.start) > done // 2:
            # The leaf is about to split, and the rest would only be deferred one by one.
            memmove(
                batch.deferred, batch.order + batch.count, (visit.count - done) * sizeof(int32_t)
            )
            batch.deferred += visit.count - done
            break
    visit.n_deferred, visit.n_added = batch.deferred - (order + visit.start), leaf.count - n_before
