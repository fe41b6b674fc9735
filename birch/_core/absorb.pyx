"""Many rows at one node: choose their entries and, in a leaf, absorb them."""

from libc.math cimport INFINITY

from birch._core.features cimport (
    EUCLIDEAN, INTERCLUSTER, MANHATTAN, MEAN, SPHERICAL, SSE, WEIGHT, Covariance,
    Measure, add_row, line_of, measure_at, set_to_row, squared_gap,
)
from birch._core.nearest cimport Candidates, find_nearest
from birch._core.pages cimport entry_at, page_at
from birch._core.rows cimport row_at, weight_at
from birch._core.vector cimport real


cdef enum:
    BATCH = 256  # rows that choose among a leaf's entries before it is looked at afresh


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
    cdef Measure kind = tree.plan.routing if page.level else tree.plan.leaf_routing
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


cdef inline bint settle_miss(
    const Tree* tree, Page* leaf, int32_t n_known, const real* x, double weight, bint may_grow,
    Py_ssize_t d,
) noexcept nogil:
    """Try the entries that are newer than the row's choice, then an entry of its own."""
    cdef double q, cost, best_q = 0, best_cost = INFINITY
    cdef double* best = NULL
    cdef double* entry
    cdef int32_t slot
    for slot in range(n_known, leaf.count):
        entry = entry_at(tree, leaf, slot)
        q = squared_gap(x, entry + MEAN, d)
        cost = measure_at(tree.plan.absorption, entry, weight, 0, q)
        if cost < best_cost:
            best, best_q, best_cost = entry, q, cost
    if best_cost <= tree.squared_threshold:
        add_row(best, x, weight, best_q, d, tree.plan.shape.covariance)
    elif may_grow and leaf.count < tree.plan.leaf_capacity:
        set_to_row(entry_at(tree, leaf, leaf.count), x, weight, &tree.plan.shape)
        leaf.count += 1
    else:
        return False
    return True


cdef inline int32_t absorb_batch(
    const Tree* tree, Page* leaf, const Rows* source, const real* x, const int32_t* order,
    const int32_t* choices, Py_ssize_t n_rows, int32_t* deferred, bint may_grow, Py_ssize_t d,
    Measure absorption, Covariance covariance,
) noexcept nogil:
    """Return how many rows were deferred. `x` comes in only to select the rows' type."""
    cdef Rows rows = source[0]
    cdef double* entries = entry_at(tree, leaf, 0)
    cdef double* entry
    cdef double q, weight, limit = tree.squared_threshold
    cdef Py_ssize_t i, width = tree.plan.shape.width
    cdef int32_t n_known = leaf.count, n_deferred = 0
    for i in range(n_rows):
        x, weight = <const real*>row_at(&rows, order[i]), weight_at(&rows, order[i])
        entry = entries + choices[i] * width
        q = squared_gap(x, entry + MEAN, d)
        if measure_at(absorption, entry, weight, 0, q) <= limit:
            add_row(entry, x, weight, q, d, covariance)
        elif not settle_miss(tree, leaf, n_known, x, weight, may_grow, d):
            deferred[n_deferred] = order[i]
            n_deferred += 1
    return n_deferred


cdef int32_t absorb_by_case(
    const Tree* tree, Page* leaf, const Rows* rows, const real* x, const int32_t* order,
    const int32_t* choices, Py_ssize_t n_rows, int32_t* deferred, bint may_grow,
) noexcept nogil:
    # On the narrowest rows loops and branches cost more than arithmetic, so constants help.
    cdef Py_ssize_t d = rows.n_features
    cdef Measure absorption = tree.plan.absorption
    cdef Covariance covariance = tree.plan.shape.covariance
    if d == 2 and covariance == SPHERICAL:
        return absorb_batch(
            tree, leaf, rows, x, order, choices, n_rows, deferred, may_grow, 2, absorption, SPHERICAL
        )
    if d == 3 and covariance == SPHERICAL:
        return absorb_batch(
            tree, leaf, rows, x, order, choices, n_rows, deferred, may_grow, 3, absorption, SPHERICAL
        )
    return absorb_batch(
        tree, leaf, rows, x, order, choices, n_rows, deferred, may_grow, d, absorption, covariance
    )


cdef void visit_leaf(
    Tree* tree, Visit* visit, const Rows* rows, int32_t* order, bint may_grow, Scratch* scratch
) noexcept nogil:
    """Take a visit's rows into its leaf, which is not empty. No other page changes."""
    cdef int32_t choices[BATCH]
    cdef Page* leaf = page_at(tree, visit.leaf)
    cdef int32_t* deferred
    cdef Py_ssize_t start = 0, n_rows
    cdef int32_t n_before = leaf.count, n_deferred = 0
    order += visit.start
    while start < visit.count:
        n_rows, deferred = min(BATCH, visit.count - start), order + n_deferred
        choose_entries(tree, leaf, rows, order + start, n_rows, choices, scratch)
        if rows.is_single:
            n_deferred += absorb_by_case(
                tree, leaf, rows, <const float*>NULL, order + start, choices, n_rows, deferred,
                may_grow,
            )
        else:
            n_deferred += absorb_by_case(
                tree, leaf, rows, <const double*>NULL, order + start, choices, n_rows, deferred,
                may_grow,
            )
        start += n_rows
    visit.n_deferred, visit.n_added = n_deferred, leaf.count - n_before
