"""The threshold heuristic: judge the next T by the merges open to a sample of entries."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from birch._core.geometry.features cimport BALANCED, EUCLIDEAN, SSE, WEIGHT, Shape, is_over_cap
from birch._core.geometry.tables cimport index_of_least, measure_from
from birch._core.tree.options cimport MOST_ENTRIES
from birch._core.tree.pages cimport NO_PAGE, Page, PageId, entry_at, first_leaf, page_at, set_weight_cap


cdef enum:
    SAMPLE = 112  # entries by which the next threshold is judged

cdef struct Proposal:
    double squared_threshold
    double squared_reach


cdef double select(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Return the value of a given rank, by Hoare's selection."""
    cdef Py_ssize_t low = 0, high = count - 1, i, j
    cdef double pivot
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low = i if j < rank else low
        high = j if rank < i else high
    return values[rank]


cdef void price_entry(
    const Tree* tree, const Page* leaf, int32_t slot, double* cost, double* reach
) noexcept nogil:
    """Find an entry's cheapest merge within its leaf: the T² that it needs, and the mean squared
    distance from which the heavier of the two would take the other's rows."""
    cdef double costs[MOST_ENTRIES]
    cdef const Shape* shape = &tree.plan.shape
    cdef const double* entry = entry_at(tree, leaf, slot)
    cdef int32_t other = slot
    measure_from(tree.plan.absorption, entry, entry_at(tree, leaf, 0), leaf.count, shape, costs)
    while costs[other] < INFINITY and (other == slot or is_over_cap(
        entry[WEIGHT] + entry_at(tree, leaf, other)[WEIGHT], costs[other], tree.weight_cap
    )):
        costs[other] = INFINITY
        other = index_of_least(costs, leaf.count)
    cdef const double* partner = entry_at(tree, leaf, other)
    cdef const double* lighter = entry if entry[WEIGHT] < partner[WEIGHT] else partner
    measure_from(EUCLIDEAN, entry, partner, 1, shape, reach)
    reach[0] += lighter[SSE] / lighter[WEIGHT]
    cost[0] = costs[other]


cdef Proposal propose_limits(const Tree* tree, double share, int n_threads) noexcept nogil:
    """Find the T² at which this share of the entries has a partner in its leaf."""
    cdef double reaches[SAMPLE]
    cdef const Page* leaves[SAMPLE]
    cdef int32_t slots[SAMPLE]
    cdef double costs[SAMPLE]
    cdef int64_t slot = 0, step = tree.n_entries // SAMPLE + 1
    cdef Py_ssize_t i, count = 0
    cdef PageId leaf = first_leaf(tree)
    cdef const Page* page
    while leaf != NO_PAGE:
        page = page_at(tree, leaf)
        if page.count > 1:
            while slot < page.count:
                leaves[count], slots[count] = page, slot
                count, slot = count + 1, slot + step
            slot -= page.count
        leaf = page.next
    for i in prange(count, num_threads=n_threads, schedule="static"):
        price_entry(tree, leaves[i], slots[i], &costs[i], &reaches[i])
    if count == 0:
        return Proposal(0, 0)
    # The margin lets the merge happen even if it is priced again with other rounding. The reach
    # is tight only while new groups may be arriving, since every row beyond it costs an entry.
    return Proposal(
        select(costs, count, <Py_ssize_t>(share * (count - 1))) * (1 + 1e-9),
        select(reaches, count, count // 2) * (1.15 if tree.is_drifting else 1.5),
    )


cdef void raise_threshold(
    Tree* tree, double share, double least_growth, int n_threads
) noexcept nogil:
    """Raise T² until `share` of the entries can merge. Neither it nor the reach ever falls."""
    set_weight_cap(tree)
    cdef Proposal proposal = propose_limits(tree, share, n_threads)
    if proposal.squared_threshold == INFINITY:  # the cap bars the merges; the budget comes first
        tree.weight_cap = INFINITY
        proposal = propose_limits(tree, share, n_threads)
    # Forced growth saves rebuilds, but stops not far above what the entries call for.
    cdef double forced = least_growth * tree.squared_threshold
    forced = min(forced, 1.5 * proposal.squared_threshold)
    tree.squared_threshold = max(tree.squared_threshold, proposal.squared_threshold, forced)
    # Merging heavy entries takes a high T, under which a new group's rows would all be absorbed
    # by strangers. The reach keeps rows to the distances at which the entries themselves merge.
    if tree.plan.absorption == BALANCED and proposal.squared_reach > 0:
        forced = 1.01 * tree.squared_reach if tree.squared_reach < INFINITY else 0
        tree.squared_reach = max(proposal.squared_reach, forced)
