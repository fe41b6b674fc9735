"""The threshold policy: what bounds a merge, and how far a rebuild raises T.

The next T is judged by the merges open to a sample of entries. Under `balanced`, a cap on an
entry's weight and a reach, from which it may take rows, go with T.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from birch._core.base.ranks cimport value_of_rank
from birch._core.geometry.kinds cimport BALANCED, BY_D4, Absorption
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, entries_of, first_leaf, page_at, total_weight,
)


cdef enum:
    SAMPLE = 112  # entries; the rank of their median is within about 5% of the true one

# No entry may take over a sixteenth of the weight, or 32 times the mean if that is more.
cdef double CAPPED_SHARE = 1 / 16.0
cdef double CAPPED_MEANS = 32

cdef double USUAL_SHARE = 0.5  # BETULA's median
# The first thresholds rest on few rows and will not last, so they may be bold.
cdef double FIRST_SHARE = 0.85
cdef double SHARE_FALL = 0.15  # per rebuild, down to the usual share
# Forced growth of T² saves rebuilds, but stops not far above what the entries call for.
cdef double FORCED_GROWTH = 1.25
cdef double MOST_OVERSHOOT = 1.5

# Phase 2 aims just below its target. A merge takes two entries that have a partner, or a little
# fewer; the least share ensures progress, and the most keeps T off the sample's far tail.
cdef double PARTNERS_PER_MERGE = 1.5
cdef double LEAST_SHARE = 0.04
cdef double MOST_SHARE = 0.9

cdef double ROUNDING_MARGIN = 1 + 1e-9  # a merge is priced again, with other rounding
# Times the median squared reach of the merges. It is tight only while new groups may be arriving,
# since every row beyond it costs an entry.
cdef double TIGHT_REACH = 1.15
cdef double LOOSE_REACH = 1.5
cdef double REACH_GROWTH = 1.01  # at least, or rows just beyond it could force rebuilds for ever


cdef Bounds bounds_for(const Threshold* threshold, const Pages* pages) noexcept nogil:
    """A bound on S alone would let one entry swallow a core that is much denser than the rest."""
    cdef double weight_cap = INFINITY
    if pages.geometry.absorption == BALANCED and pages.n_entries > CAPPED_MEANS:
        weight_cap = total_weight(pages) * max(CAPPED_SHARE, CAPPED_MEANS / pages.n_entries)
    return Bounds(threshold.squared, threshold.squared_reach, weight_cap)


cdef Step step_for_room(
    const Threshold* threshold, const Pages* pages, bint is_drifting
) noexcept nogil:
    # D4 grows with the entries, so it checks itself. Under the other criteria wide rows crowd
    # at one distance, and a T forced past it would collapse the tree for good.
    cdef Absorption absorption = pages.geometry.absorption
    if absorption != BALANCED and absorption != BY_D4:
        return Step(USUAL_SHARE, 1, is_drifting)
    if pages.n_pages == 1:  # every entry sees its true partner, so a bold step would take too many
        return Step(USUAL_SHARE, FORCED_GROWTH, is_drifting)
    cdef double share = max(FIRST_SHARE - SHARE_FALL * threshold.n_rebuilds, USUAL_SHARE)
    return Step(share, FORCED_GROWTH, is_drifting)


cdef Step step_towards(int64_t max_entries, const Pages* pages, bint is_drifting) noexcept nogil:
    cdef double excess = 1 - <double>max_entries / pages.n_entries
    return Step(min(LEAST_SHARE + PARTNERS_PER_MERGE * excess, MOST_SHARE), 1, is_drifting)


cdef Py_ssize_t sample_entries(
    const Pages* pages, const Page** leaves, int32_t* slots
) noexcept nogil:
    """Pick up to SAMPLE entries, evenly spaced among those that are not alone in their leaf."""
    cdef int64_t slot = 0, spacing = pages.n_entries // SAMPLE + 1
    cdef Py_ssize_t count = 0
    cdef PageId leaf = first_leaf(pages)
    cdef const Page* page
    while leaf != NO_PAGE:
        page = page_at(pages, leaf)
        if page.count > 1:
            while slot < page.count:
                leaves[count], slots[count] = page, slot
                count, slot = count + 1, slot + spacing
            slot -= page.count
        leaf = page.next
    return count


cdef Bounds propose_bounds(
    const Pages* pages, Step step, double weight_cap, int n_threads, Scratch* scratch
) noexcept nogil:
    """Find the T² at which the step's share of the entries has a partner in its leaf."""
    cdef const Page* leaves[SAMPLE]
    cdef int32_t slots[SAMPLE]
    cdef double costs[SAMPLE]
    cdef double reaches[SAMPLE]
    cdef Py_ssize_t i, count = sample_entries(pages, leaves, slots)
    cdef Bounds price
    if count == 0:
        return Bounds(0, 0, weight_cap)
    for i in prange(count, num_threads=n_threads, schedule="static"):
        price = pages.geometry.price_merge(
            &pages.geometry, entries_of(leaves[i]), slots[i], weight_cap,
            scratch[threadid()].geometry,
        )
        costs[i], reaches[i] = price.squared_threshold, price.squared_reach
    cdef double cost = value_of_rank(costs, count, <Py_ssize_t>(step.share * (count - 1)))
    cdef double reach = value_of_rank(reaches, count, count // 2)
    reach *= TIGHT_REACH if step.is_drifting else LOOSE_REACH
    return Bounds(cost * ROUNDING_MARGIN, reach, weight_cap)


cdef Bounds raise_threshold(
    Threshold* threshold, const Pages* pages, Step step, int n_threads, Scratch* scratch
) noexcept nogil:
    """Return the bounds for a rebuild. Only fading lowers T or the reach."""
    cdef double weight_cap = bounds_for(threshold, pages).weight_cap
    cdef Bounds wanted = propose_bounds(pages, step, weight_cap, n_threads, scratch)
    if wanted.squared_threshold == INFINITY:  # the cap bars the merges; the budget comes first
        wanted = propose_bounds(pages, step, INFINITY, n_threads, scratch)
    cdef double forced = step.least_growth * threshold.squared
    forced = min(forced, MOST_OVERSHOOT * wanted.squared_threshold)
    threshold.squared = max(threshold.squared, wanted.squared_threshold, forced)
    # Merging heavy entries takes a high T, under which a new group's rows would all be absorbed
    # by strangers. The reach keeps rows to the distances at which the entries themselves merge.
    if pages.geometry.absorption == BALANCED and wanted.squared_reach > 0:
        forced = REACH_GROWTH * threshold.squared_reach if threshold.squared_reach < INFINITY else 0
        threshold.squared_reach = max(wanted.squared_reach, forced)
    return Bounds(threshold.squared, threshold.squared_reach, wanted.weight_cap)
