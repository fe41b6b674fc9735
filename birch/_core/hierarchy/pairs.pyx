"""List the nearest pairs of clusters, by their linkage, with candidates from the index.

The rows are put in order of the distance within which their partners must lie, and each looks
among those before it. Whenever a list is full its farther half is dropped, and the horizon comes
down. So memory is fixed, however dense the neighbourhoods are.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.rows cimport Rows, rows_of_doubles
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, squared_distance
from birch._core.hierarchy.merges cimport AVERAGE, COMPLETE, SINGLE, WARD, ward_factor
from birch._core.hierarchy.regions cimport Ranked, divide_into_regions, sort_ranked
from birch._core.index.index cimport Index, clear_index, search_index
from birch._core.index.targets cimport Query, Targets, spread_over


cdef enum:
    MOST_ASKED = 1024  # rows in one query
    FEWEST_ASKED = 48  # fewer would not repay the reading of the keys
    ROW_PAIRS = 512  # that one row may list, so that a query's lists take 8 MiB
    TRIAL_ROWS = 32  # whose pairs give the first horizon
    MEDIAN_SAMPLE = 63

cdef double ROUNDING = 1e-6  # more than means and variances lose, as a share of a squared height
cdef double LIKE_REACH = 0.9  # rows share a query down to this share of its squared bound

cdef struct Search:
    const Clusters* clusters
    int32_t* order  # the row at each position
    int64_t* offsets  # and where its mean lies
    int32_t* ends  # of the regions, in positions
    Py_ssize_t region  # the position of target 0
    Py_ssize_t asked  # the position of the query's item 0
    Pairs* lists  # for each item


cdef inline double variance_of(const double* feature) noexcept nogil:
    return feature[SSE] / feature[WEIGHT]


cdef double farthest_member(
    const Clusters* clusters, const double* point, int32_t cluster, double enough, Watch* watch
) noexcept nogil:
    """Return the squared distance to it, or to the first member beyond `enough`."""
    cdef int32_t start = clusters.members[cluster], member = start
    cdef Py_ssize_t d = clusters.d, count = 0
    cdef double most = 0
    while count == 0 or (member != start and most <= enough):
        most = max(most, squared_distance(point, feature_at(clusters.entries, member) + MEAN, d))
        member, count = clusters.next_member[member], count + 1
    if watch != NULL:
        interrupted(watch, count * (d + 8.0))
    return most


cdef double squared_width(
    const Clusters* clusters, int32_t a, int32_t b, double horizon, Watch* watch
) noexcept nogil:
    """Complete linkage. The triangle inequality about b's centre rules out most members of a."""
    cdef const double* centre = feature_at(clusters.table, clusters.rows[b]) + MEAN
    cdef const double* point
    cdef double radius = sqrt(farthest_member(clusters, centre, b, INFINITY, watch))
    cdef double most = 0, reach
    cdef int32_t start = clusters.members[a], member = start
    while True:
        point = feature_at(clusters.entries, member) + MEAN
        reach = radius + sqrt(squared_distance(point, centre, clusters.d))
        if reach * reach * (1 + ROUNDING) > most:
            most = max(most, farthest_member(clusters, point, b, horizon, watch))
        member = clusters.next_member[member]
        if member == start or most > horizon or (clusters.watch and clusters.watch.has_fired):
            return most


cdef double squared_height(
    const Clusters* clusters, int32_t a, int32_t b, double q, double horizon, Watch* watch
) noexcept nogil:
    """Of the merge of two rows whose means lie √q apart. Beyond the horizon it may fall short."""
    cdef const double* first = feature_at(clusters.table, a)
    cdef const double* second = feature_at(clusters.table, b)
    if clusters.linkage == WARD:
        return q * ward_factor(first[WEIGHT], second[WEIGHT])
    if clusters.linkage != AVERAGE and clusters.linkage != COMPLETE:
        return q
    q += variance_of(first) + variance_of(second)  # D2², the mean over all pairs of members
    if clusters.linkage == AVERAGE or q > horizon * (1 + ROUNDING):
        return q
    if first[WEIGHT] + second[WEIGHT] == 2:
        return q
    return squared_width(clusters, clusters.ids[a], clusters.ids[b], horizon, watch)


cdef inline double bulk_of(const Clusters* clusters, int32_t row) noexcept nogil:
    """Return what raises the heights of a row's merges."""
    if clusters.linkage == WARD:
        return feature_at(clusters.table, row)[WEIGHT]
    if clusters.linkage == AVERAGE or clusters.linkage == COMPLETE:
        return variance_of(feature_at(clusters.table, row))
    return 0


cdef inline double squared_reach(
    const Search* search, Py_ssize_t position, double horizon
) noexcept nogil:
    """Return how far from a row's mean its partners of no less bulk can lie."""
    cdef double bulk = bulk_of(search.clusters, search.order[position])
    horizon *= 1 + ROUNDING
    return horizon / bulk if search.clusters.linkage == WARD else max(horizon - 2 * bulk, 0)


cdef void halve(Pairs* pairs) noexcept nogil:
    """Bring the horizon down to about the median. Pairs on it stay as far as half has room."""
    cdef double sample[MEDIAN_SAMPLE]
    cdef Py_ssize_t i, n_kept = 0, room = pairs.count // 2
    cdef double square
    for i in range(MEDIAN_SAMPLE):
        sample[i] = pairs.items[i * pairs.count // <int>MEDIAN_SAMPLE].square
    pairs.horizon = min(value_of_rank(sample, MEDIAN_SAMPLE, MEDIAN_SAMPLE // 2), pairs.horizon)
    for i in range(pairs.count):
        room -= pairs.items[i].square < pairs.horizon
    room = max(room, 1)
    for i in range(pairs.count):
        square = pairs.items[i].square
        pairs.items[n_kept] = pairs.items[i]
        n_kept += square < pairs.horizon or (square == pairs.horizon and room > 0)
        room -= square == pairs.horizon
    pairs.count = n_kept


cdef inline void offer(Pairs* pairs, Pair pair) noexcept nogil:
    if pair.square <= pairs.horizon:
        pairs.items[pairs.count] = pair
        pairs.count += 1
        if pairs.count == pairs.capacity:
            halve(pairs)


cdef void hear(void* context, int thread, Py_ssize_t i, int32_t target, double q) noexcept nogil:
    cdef const Search* search = <const Search*>context
    if search.region + target >= search.asked + i:
        return
    cdef const Clusters* clusters = search.clusters
    cdef Pairs* own = search.lists + i
    cdef int32_t a = search.order[search.asked + i], b = search.order[search.region + target]
    cdef Pair pair = Pair(q, clusters.ids[a], clusters.ids[b])
    cdef Watch* watch = clusters.watch if thread == 0 else NULL  # only the caller's thread may look
    cdef Py_ssize_t j
    if pair.first == pair.second:
        return
    if clusters.linkage != SINGLE:
        pair.square = squared_height(clusters, a, b, q, own.horizon, watch)
    elif q <= own.horizon:
        for j in range(own.count):  # only the shortest link to each cluster counts
            if own.items[j].second == pair.second:
                own.items[j].square = min(own.items[j].square, q)
                return
    offer(own, pair)


cdef void open_lists(Search* search, Py_ssize_t n_items, double horizon) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_items):
        search.lists[i].count, search.lists[i].horizon = 0, horizon


cdef Status collect(const Search* search, Py_ssize_t n_items, Pairs* pairs) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n_items):
        pairs.horizon = min(search.lists[i].horizon, pairs.horizon)
        for j in range(search.lists[i].count):
            offer(pairs, search.lists[i].items[j])
    return INTERRUPTED if interrupted(search.clusters.watch, n_items * 1e3) else OK


cdef Status guess_horizon(Search* search, Pairs* pairs) noexcept nogil:
    """Lower the horizon until the pairs of a few rows fit those rows' share of the room."""
    cdef const Clusters* clusters = search.clusters
    cdef Py_ssize_t m = clusters.table.count, d = clusters.d, i, target, region
    cdef Pairs trial = Pairs(pairs.items, 0, pairs.capacity // m * TRIAL_ROWS, pairs.horizon)
    cdef const double* mean
    cdef const double* other
    for i in range(TRIAL_ROWS if m > 2 * TRIAL_ROWS else 0):
        search.asked, search.region, region = spread_over(i, m), 0, 0
        while search.ends[region] <= search.asked:
            search.region, region = search.ends[region], region + 1
        mean = feature_at(clusters.table, search.order[search.asked]) + MEAN
        open_lists(search, 1, trial.horizon)
        for target in range(search.asked - search.region):
            other = feature_at(clusters.table, search.order[search.region + target]) + MEAN
            hear(search, 0, 0, target, squared_distance(mean, other, d))
        if collect(search, 1, &trial) != OK or interrupted(clusters.watch, m * (d + 8.0)):
            return INTERRUPTED
    pairs.horizon = trial.horizon
    return OK


cdef Status search_region(
    Search* search, Py_ssize_t start, Py_ssize_t stop, Pairs* pairs
) noexcept nogil:
    """Go from the last row, whose reach is the longest, and take the rows that are done away."""
    cdef const Clusters* clusters = search.clusters
    cdef Rows rows = rows_of_doubles(clusters.table.first + MEAN, clusters.table.stride, clusters.d)
    cdef Targets targets = Targets(
        rows.data, search.offsets + start, 0, 0, clusters.d, False, False
    )
    cdef int32_t found[MOST_ASKED]
    cdef double squares[MOST_ASKED]
    cdef Query query = Query(&rows, NULL, 0, 0, &found[0], &squares[0], hear, search)
    cdef Status status = OK
    cdef Py_ssize_t first
    cdef Index index
    memset(&index, 0, sizeof(Index))
    while stop > start and status == OK:
        query.squared_bound = squared_reach(search, stop - 1, pairs.horizon)
        first = max(stop - FEWEST_ASKED, start)
        while first > max(stop - MOST_ASKED, start) and (
            squared_reach(search, first - 1, pairs.horizon) >= LIKE_REACH * query.squared_bound
        ):
            first -= 1
        query.order, query.count, targets.count = search.order + first, stop - first, stop - start
        search.region, search.asked, stop = start, first, first
        open_lists(search, query.count, pairs.horizon)
        status = search_index(&index, &targets, &query, clusters.n_threads, clusters.watch)
        if status == OK:
            status = collect(search, query.count, pairs)
    clear_index(&index)
    return status


cdef Status arrange(Search* search, Ranked* ranked, bint is_exact) noexcept nogil:
    """Put the rows in order: by region, and within each from the most bulk to the least."""
    cdef const Clusters* clusters = search.clusters
    cdef Py_ssize_t m = clusters.table.count, start = 0, i
    cdef int32_t* end = search.ends
    cdef Status status = OK
    for i in range(m):
        ranked[i].number = i
    end[0] = m
    if not is_exact:
        status = divide_into_regions(clusters.table, clusters.d, ranked, end, clusters.watch)
    while start < m and status == OK:
        for i in range(start, end[0]):
            ranked[i].value = -bulk_of(clusters, ranked[i].number)
        sort_ranked(ranked + start, end[0] - start)
        start, end = end[0], end + 1
    for i in range(m):
        search.order[i] = ranked[i].number
        search.offsets[i] = ranked[i].number * clusters.table.stride * sizeof(double)
    return status


cdef Status find_pairs(const Clusters* clusters, Pairs* pairs, bint is_exact) noexcept nogil:
    """Fill the list, and lower its horizon as need be. Unless exact, look only within regions."""
    cdef Py_ssize_t m = clusters.table.count, start = 0, i
    cdef Py_ssize_t row_bytes = sizeof(Ranked) + sizeof(int64_t) + 2 * sizeof(int32_t)
    cdef Ranked* ranked = <Ranked*>allocate(m, row_bytes)
    cdef Pairs* lists = <Pairs*>allocate(MOST_ASKED, sizeof(Pairs) + ROW_PAIRS * sizeof(Pair))
    cdef Status status = NO_MEMORY
    cdef Search search
    if ranked != NULL and lists != NULL:
        search.clusters, search.lists, search.offsets = clusters, lists, <int64_t*>(ranked + m)
        search.order = <int32_t*>(search.offsets + m)
        search.ends = search.order + m
        for i in range(MOST_ASKED):
            lists[i].items = <Pair*>(lists + <int>MOST_ASKED) + i * ROW_PAIRS
            lists[i].capacity = ROW_PAIRS
        status = arrange(&search, ranked, is_exact)
    if status == OK:
        status = guess_horizon(&search, pairs)
    pairs.count = i = 0
    while start < m and status == OK:
        status = search_region(&search, start, search.ends[i], pairs)
        start, i = search.ends[i], i + 1
    release(ranked)
    release(lists)
    return status
