"""Agglomerate very many features, in stages that each need only a few pairs per cluster.

A stage lists all pairs below some height, its horizon, and makes every merge up to there. No other
pair matters, because a union is never nearer to a third cluster than the nearer of its parts was.
For the same reason a listed height stays a lower bound when its clusters grow, so it is measured
again only when its turn comes. Centroid linkage alone lacks the property, and may merge late.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.geometry.features cimport (
    MEAN, SSE, WEIGHT, Shape, add_feature, shape_of, squared_distance,
)
from birch._core.geometry.kinds cimport SPHERICAL
from birch._core.hierarchy.dendrogram cimport root_of
from birch._core.hierarchy.merges cimport CENTROID, COMPLETE, SINGLE
from birch._core.hierarchy.pairs cimport Pair, Pairs, feature_at, find_pairs, squared_height


cdef enum:
    # Room for pairs, per row. More make fewer stages, which pays where the search costs the most.
    NARROW_ROOM = 6
    WIDE_ROOM = 48
    LEAST_ROOM = 1024  # in all; then the last few dozen clusters take one stage
    HEAP_FAN = 8  # children of a node; a shallow heap misses the cache less
    PAIR_WORK = 500  # a pair's way through the heap, in multiply-adds

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # Knuth's multiplier for hashing


cdef Status open_clusters(
    Clusters* clusters, Points entries, Py_ssize_t d, Linkage linkage, int n_threads, Watch* watch
) noexcept nogil:
    """Make each entry a cluster. They must be closed, even after an error."""
    cdef Py_ssize_t n = entries.count, width = MEAN + d, i
    cdef int32_t* numbers = <int32_t*>allocate(n, 8 * sizeof(int32_t))
    cdef double* table = NULL
    clusters[0] = Clusters(
        linkage=linkage, d=d, entries=entries, table=entries, ids=numbers, next_member=numbers + n,
        rows=numbers + 2 * n, parents=numbers + 4 * n, members=numbers + 6 * n,
        n_threads=n_threads, watch=watch,
    )
    if linkage != SINGLE:
        table = <double*>allocate(n, width * sizeof(double))
        clusters.table = Points(table, width, n)
    if numbers == NULL or clusters.table.first == NULL:
        return NO_MEMORY
    for i in range(n):
        clusters.ids[i] = clusters.rows[i] = clusters.parents[i] = i
        clusters.members[i] = clusters.next_member[i] = i
        if linkage != SINGLE:
            memcpy(table + i * width, feature_at(entries, i), width * sizeof(double))
        if linkage == COMPLETE:
            table[i * width + WEIGHT], table[i * width + SSE] = 1, 0
        if interrupted(watch, 8 * width):
            return INTERRUPTED
    return OK


cdef void close_clusters(Clusters* clusters) noexcept nogil:
    release(clusters.ids)
    if clusters.linkage != SINGLE:
        release(<void*>clusters.table.first)


cdef void join(Clusters* clusters, int32_t a, int32_t b, int32_t both) noexcept nogil:
    """The union takes the row of a."""
    cdef Shape shape = shape_of(clusters.d, SPHERICAL)
    cdef int32_t row = clusters.rows[a], first = clusters.members[a], second = clusters.members[b]
    cdef int32_t* rings = clusters.next_member
    clusters.parents[a] = clusters.parents[b] = clusters.parents[both] = both
    clusters.rows[both], clusters.members[both], clusters.ids[row] = row, first, both
    rings[first], rings[second] = rings[second], rings[first]
    if clusters.linkage != SINGLE:
        add_feature(
            <double*>feature_at(clusters.table, row), feature_at(clusters.table, clusters.rows[b]),
            &shape,
        )


cdef void renew_rows(Clusters* clusters) noexcept nogil:
    """Close the gaps that merges left in the table, or tell each entry its cluster."""
    cdef Points table = clusters.table
    cdef Py_ssize_t row, count = 0
    cdef int32_t cluster
    for row in range(table.count):
        cluster = clusters.ids[row]
        if clusters.linkage == SINGLE:
            clusters.ids[row], count = root_of(clusters.parents, cluster), count + 1
        elif clusters.parents[cluster] == cluster:
            memmove(
                <double*>feature_at(table, count), feature_at(table, row),
                table.stride * sizeof(double),
            )
            clusters.ids[count], clusters.rows[cluster] = cluster, count
            count += 1
    clusters.table.count = count


cdef inline void sift_down(Pairs* heap, Py_ssize_t at, Pair pair) noexcept nogil:
    """Put a pair in a place of the heap, or below it."""
    cdef Pair* items = heap.items
    cdef Py_ssize_t first = HEAP_FAN * at + 1, child, i
    while first < heap.count:
        child = first
        for i in range(first + 1, min(first + HEAP_FAN, heap.count)):
            child = i if items[i].square < items[child].square else child
        if pair.square <= items[child].square:
            break
        items[at], at, first = items[child], child, HEAP_FAN * child + 1
    items[at] = pair


cdef inline bint is_new(uint64_t* seen, Py_ssize_t count, int32_t a, int32_t b) noexcept nogil:
    """Note a pair. One that has been overwritten since counts as new, which costs only time."""
    cdef uint64_t key = <uint64_t>max(a, b) << 32 | <uint64_t>min(a, b)
    cdef uint64_t* place = seen + (((key * GOLDEN) >> 32) * <uint64_t>count >> 32)
    cdef bint was_there = place[0] == key
    place[0] = key
    return not was_there


cdef double measure_again(const Clusters* clusters, Pair pair, double horizon) noexcept nogil:
    cdef int32_t a = clusters.rows[pair.first], b = clusters.rows[pair.second]
    cdef double q = squared_distance(
        feature_at(clusters.table, a) + MEAN, feature_at(clusters.table, b) + MEAN, clusters.d
    )
    return squared_height(clusters, a, b, q, horizon, clusters.watch)


cdef Py_ssize_t merge_pairs(
    Clusters* clusters, Pairs* heap, uint64_t* seen, Merge* merges, Py_ssize_t n_merges
) noexcept nogil:
    """Make all merges up to the horizon, and return how many there now are."""
    cdef Py_ssize_t m = clusters.table.count, i
    cdef Pair pair
    cdef int32_t a, b
    memset(seen, 0, m * sizeof(uint64_t))
    for i in range(heap.count // <int>HEAP_FAN if heap.count else -1, -1, -1):
        sift_down(heap, i, heap.items[i])
    while heap.count and heap.items[0].square <= heap.horizon:
        if interrupted(clusters.watch, PAIR_WORK + clusters.d):
            break
        pair = heap.items[0]
        a, b = root_of(clusters.parents, pair.first), root_of(clusters.parents, pair.second)
        if a != b and (clusters.linkage == SINGLE or (a == pair.first and b == pair.second)):
            merges[n_merges] = Merge(a, b, sqrt(pair.square), 0)
            join(clusters, a, b, clusters.entries.count + n_merges)
            n_merges += 1
        elif a != b and is_new(seen, m, a, b):
            pair.first, pair.second = a, b
            pair.square = measure_again(clusters, pair, heap.horizon)
            if pair.square <= heap.horizon:
                sift_down(heap, 0, pair)
                continue
        heap.count -= 1
        sift_down(heap, 0, heap.items[heap.count])
    return n_merges


cdef Status merge_in_stages(
    Clusters* clusters, Merge* merges, Py_ssize_t fewest, double bound, bint is_exact
) noexcept nogil:
    """Merge until at most `fewest` clusters remain, or no merge within the bound does.

    Their ids are then the first `table.count`. The merges get no sizes.
    """
    cdef Py_ssize_t n = clusters.entries.count, n_merges = n - clusters.table.count
    cdef Py_ssize_t n_before, cluster
    if n - n_merges <= fewest:
        return OK
    cdef Py_ssize_t room = min(NARROW_ROOM + clusters.d // 2, WIDE_ROOM)
    if clusters.linkage == COMPLETE:  # whose pairs cost more than the search
        room = NARROW_ROOM
    cdef uint64_t* seen = <uint64_t*>allocate(
        n * sizeof(uint64_t) + max(n * room, LEAST_ROOM) * sizeof(Pair), 1
    )
    if seen == NULL:
        return NO_MEMORY
    cdef Status status = OK
    cdef Pairs pairs
    cdef bint is_final
    while n - n_merges > fewest:
        pairs = Pairs(<Pair*>(seen + n), 0, max(clusters.table.count * room, LEAST_ROOM), bound**2)
        status = find_pairs(clusters, &pairs, is_exact)
        if status != OK:
            break
        n_before, n_merges = n_merges, merge_pairs(clusters, &pairs, seen, merges, n_merges)
        renew_rows(clusters)
        if interrupted(clusters.watch, 0):
            status = INTERRUPTED
            break
        is_final = is_exact and pairs.horizon == bound**2 and clusters.linkage != CENTROID
        if is_final or n_merges == n_before:
            break
    release(seen)
    if clusters.linkage == SINGLE:
        clusters.table.count = 0
        for cluster in range(n + n_merges):
            if clusters.parents[cluster] == cluster:
                clusters.ids[clusters.table.count] = cluster
                clusters.table.count += 1
    return status
