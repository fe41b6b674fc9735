"""The geometry of binary rows: its answers to boundary.pxd.

A row is a run of 64-bit words. Distances are 1 − the Tanimoto similarity of centroids, and T bounds
1 − iSIM. Nothing is squared.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from birch._core.base.rows cimport Rows, row_at
from birch._core.geometry.boundary cimport Batch, Bounds, Entries, Entry, Partners, Span, nth_entry
from birch._core.geometry.counts cimport (
    MOST_WORDS, Group, add_group, centroid_of, count_common, group_bytes, outline_groups,
    set_to_bits, tanimoto_distance, union_cost,
)
from birch._core.geometry.kinds cimport Distance


cdef enum:
    GROUPED_ROWS = 128  # new rows that are compared with each other; analogues come in shorter runs

# Room for one row as an entry.
cdef struct Single:
    Group group
    uint64_t centroid[MOST_WORDS]


cdef inline Group* group_in(
    const Geometry* geometry, Entries entries, Py_ssize_t slot
) noexcept nogil:
    return <Group*>nth_entry(geometry, entries, slot)


cdef inline double distance_to(
    const Group* group, const uint64_t* bits, int64_t n_set, Py_ssize_t n_words
) noexcept nogil:
    return tanimoto_distance(count_common(centroid_of(group), bits, n_words), n_set, group.n_set)


cdef inline int32_t closest_among(
    const Geometry* geometry, Entries entries, int32_t start, int32_t stop, int32_t best,
    const uint64_t* bits,
) noexcept nogil:
    """Return the slot that is closest, of `best` and those from `start` to `stop`."""
    cdef Py_ssize_t n_words = geometry.n_features
    cdef int64_t n_set = count_common(bits, bits, n_words)
    cdef double least = distance_to(group_in(geometry, entries, best), bits, n_set, n_words), apart
    cdef int32_t slot
    for slot in range(start, stop):
        apart = distance_to(group_in(geometry, entries, slot), bits, n_set, n_words)
        best, least = slot if apart < least else best, min(apart, least)
    return best


cdef void choose(
    const Geometry* geometry, Distance kind, Entries entries, const Rows* rows,
    const int32_t* order, Py_ssize_t n_rows, int32_t* choices, void* scratch,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        choices[i] = closest_among(
            geometry, entries, 1, entries.count, 0, <const uint64_t*>row_at(rows, order[i])
        )


cdef void from_row(
    const Geometry* geometry, Entry* entry, const Rows* rows, Py_ssize_t row
) noexcept nogil:
    set_to_bits(<Group*>entry, <const uint64_t*>row_at(rows, row), geometry.n_features)


cdef inline bint admits(
    const Geometry* geometry, Bounds bounds, const Entry* entry, const Entry* other
) noexcept nogil:
    return union_cost(<Group*>entry, <Group*>other, geometry.n_features) <= bounds.squared_threshold


cdef bint absorb(
    const Geometry* geometry, Bounds bounds, Entry* entry, const Entry* other
) noexcept nogil:
    return admits(geometry, bounds, entry, other) and add_group(
        <Group*>entry, <const Group*>other, geometry.n_features, geometry.store
    )


cdef int32_t absorb_rows(
    const Geometry* geometry, Bounds bounds, Entries* leaf, const Rows* rows, Batch batch
) noexcept nogil:
    """Such a tree goes by drafts, in which there is always room."""
    cdef int32_t n_known = leaf.count, i, slot
    cdef Single row
    for i in range(batch.count):
        from_row(geometry, <Entry*>&row, rows, batch.order[i])
        slot = closest_among(geometry, leaf[0], n_known, leaf.count, batch.choices[i], row.centroid)
        if not absorb(geometry, bounds, nth_entry(geometry, leaf[0], slot), <Entry*>&row):
            slot, leaf.count = leaf.count, leaf.count + 1
            from_row(geometry, nth_entry(geometry, leaf[0], slot), rows, batch.order[i])
        batch.choices[i] = slot
    return 0


cdef void strike_refusals(
    const Geometry* geometry, Bounds bounds, Entries entries, const Rows* rows,
    const int32_t* order, Py_ssize_t n_rows, int32_t* choices,
) noexcept nogil:
    cdef Single row
    cdef Py_ssize_t i
    for i in range(n_rows):
        from_row(geometry, <Entry*>&row, rows, order[i])
        if not admits(geometry, bounds, nth_entry(geometry, entries, choices[i]), <Entry*>&row):
            choices[i] = -1


cdef double squared_range(
    const Geometry* geometry, Bounds bounds, Span of_entries, Span of_rows
) noexcept nogil:
    return INFINITY  # a large group's iSIM hardly feels one row


cdef Rows as_rows(const Geometry* geometry, Entries entries, double* weights) noexcept nogil:
    cdef const char* first = entries.first + geometry.centre_offset
    return Rows(first, geometry.entry_bytes, geometry.n_features, False, NULL, NULL)


cdef void total(const Geometry* geometry, Entry* out, Entries entries) noexcept nogil:
    outline_groups(<Group*>out, entries.first, entries.count, geometry.n_features)


cdef void measure(
    const Geometry* geometry, Distance kind, const Entry* entry, Entries entries, double* out
) noexcept nogil:
    cdef const Group* own = <const Group*>entry
    cdef int32_t slot
    for slot in range(entries.count):
        out[slot] = distance_to(
            group_in(geometry, entries, slot), centroid_of(own), own.n_set, geometry.n_features
        )


cdef void pair_groups(
    const Geometry* geometry, Entries entries, Partners partners, double sign, bint by_union
) noexcept nogil:
    cdef Py_ssize_t n_words = geometry.n_features
    cdef const Group* own
    cdef const Group* other
    cdef double cost
    cdef int32_t a, b
    for a in range(entries.count):
        own = group_in(geometry, entries, a)
        partners.slots[a], partners.costs[a] = a, sign * INFINITY
        for b in range(a):
            other = group_in(geometry, entries, b)
            if by_union:
                cost = union_cost(own, other, n_words)
            else:
                cost = distance_to(other, centroid_of(own), own.n_set, n_words)
            if sign * cost < sign * partners.costs[a]:
                partners.slots[a], partners.costs[a] = b, cost
            if sign * cost < sign * partners.costs[b]:
                partners.slots[b], partners.costs[b] = a, cost


cdef void find_partners(
    const Geometry* geometry, Entries entries, bint are_farthest, Partners partners, void* scratch
) noexcept nogil:
    pair_groups(geometry, entries, partners, -1 if are_farthest else 1, False)


cdef void find_mergers(
    const Geometry* geometry, Entries entries, double weight_cap, Partners partners, void* scratch
) noexcept nogil:
    pair_groups(geometry, entries, partners, 1, True)


cdef Bounds price_merge(
    const Geometry* geometry, Entries entries, int32_t slot, double weight_cap, void* scratch
) noexcept nogil:
    cdef const Group* own = group_in(geometry, entries, slot)
    cdef double cost = INFINITY
    cdef int32_t i
    for i in range(entries.count):
        if i != slot:
            cost = min(cost, union_cost(own, group_in(geometry, entries, i), geometry.n_features))
    return Bounds(cost, INFINITY, weight_cap)


cdef double weigh(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef double weight = 0
    cdef int32_t slot
    for slot in range(entries.count):
        weight += group_in(geometry, entries, slot).weight
    return weight


cdef double extent(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef double widest = 0
    cdef int32_t slot
    for slot in range(entries.count):
        widest = max(widest, 1 - group_in(geometry, entries, slot).similarity)
    return widest


cdef bint are_sound(const Geometry* geometry, Entries entries) noexcept nogil:
    cdef const Group* group
    cdef int32_t slot
    for slot in range(entries.count):
        group = group_in(geometry, entries, slot)
        if not (0 <= group.similarity <= 1 and (group.weight == 1) == (group.planes == NULL)):
            return False
    return True


cdef Py_ssize_t scratch_bytes(
    const Geometry* geometry, Py_ssize_t n_choices, Py_ssize_t n_paired
) noexcept nogil:
    return n_choices * sizeof(int32_t)  # for a draft; the geometry itself needs none


cdef void describe_groups(Geometry* geometry) noexcept nogil:
    """`scale` and `drift_as_sample` stay NULL: such a tree neither fades nor goes by blocks."""
    cdef Group layout
    geometry.leaf_routing, geometry.is_wide, geometry.are_bits = geometry.routing, True, True
    geometry.entry_bytes = group_bytes(geometry.n_features)
    geometry.row_bytes = geometry.n_features * sizeof(uint64_t)
    geometry.centre_offset, geometry.most_grouped = sizeof(Group), GROUPED_ROWS
    geometry.blob_offset = <char*>&layout.planes - <char*>&layout

    geometry.scratch_bytes, geometry.choose = scratch_bytes, choose
    geometry.set_to_row, geometry.as_rows, geometry.absorb_rows = from_row, as_rows, absorb_rows
    geometry.absorb, geometry.total, geometry.measure = absorb, total, measure
    geometry.find_partners, geometry.find_mergers = find_partners, find_mergers
    geometry.price_merge, geometry.weigh, geometry.extent = price_merge, weigh, extent
    geometry.strike_refusals, geometry.squared_range = strike_refusals, squared_range
    geometry.are_sound = are_sound
