"""Phase 3: agglomerate weighted features into a dendrogram.

Each cluster remembers the nearest cluster that it saw when it last looked. Of any two clusters
the younger has seen the older, so the least remembered distance is a lower bound, and it is the
next merge if both still exist. If not, that cluster looks again. Unlike the nearest-neighbour
chain this is also right for centroid linkage, and it yields the merges in order.

That takes quadratic time, so very many features are first brought down to few by stages.pyx.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from birch._core.base.ranks cimport index_of_least
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, INTERRUPTED, NO_MEMORY, OK, allocate, available_threads, interrupted, release,
    threads_for,
)
from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, spread_double, store_doubles, vdouble,
)
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT
from birch._core.geometry.tables cimport squares_between
from birch._core.hierarchy.dendrogram cimport put_in_order
from birch._core.hierarchy.merges cimport follows_from_features, ward_factor
from birch._core.hierarchy.pairs cimport Clusters
from birch._core.hierarchy.stages cimport close_clusters, merge_in_stages, open_clusters


cdef enum:
    GONE = -1
    STEP = 4 * DOUBLE_LANES  # clusters measured at once
    STRIPE = 32  # columns of the matrix per task
    STRIPES_PER_LOOK = 4  # for each thread, between two looks for Ctrl-C
    # Three linkages follow from the features alone. For them a matrix only saves time: on rows
    # too wide to measure faster than a matrix is read, and while it takes at most 128 MiB.
    MOST_FEATURES_WITHOUT_MATRIX = 12
    MOST_ENTRIES_FOR_SPEED = 4096  # beyond these, stages are faster than either way
    LEFT_BY_STAGES = 2048
    # On wider rows the index rules out few of the pairs that an unbounded stage has to consider.
    MOST_NARROW_FEATURES = 8

# The m live clusters fill the first m places of each array. Distances are kept squared.
cdef struct Forest:
    Linkage linkage
    Py_ssize_t n, m, d, padded
    double* weights
    double* variances  # S / n
    double* sizes  # in features
    double* bounds  # the distance to the partner
    double* distances  # from the cluster that is looking
    double* coordinates  # d × padded; absent if there is a matrix
    double* matrix  # n × n, or NULL
    Py_ssize_t* ids  # as SciPy numbers clusters
    Py_ssize_t* partners  # ids
    Py_ssize_t* slots  # in the matrix
    Py_ssize_t* places  # by id


cdef inline void weigh_squares(
    const Forest* forest, Py_ssize_t a, Py_ssize_t start, Py_ssize_t count, double* squares
) noexcept nogil:
    """Turn the squared distances from a to a run of clusters into Ward's 2·D4², or into D2²."""
    cdef const double* weights = forest.weights + start
    cdef const double* variances = forest.variances + start
    cdef double weight = forest.weights[a], variance = forest.variances[a]
    cdef Py_ssize_t b
    if forest.linkage == WARD:
        for b in range(count):
            squares[b] *= ward_factor(weight, weights[b])
    elif forest.linkage == AVERAGE:
        for b in range(count):
            squares[b] += variance + variances[b]


cdef void look_around(Forest* forest, Py_ssize_t a, Py_ssize_t count) noexcept nogil:
    """Find the partner of a cluster among the first `count`."""
    cdef vdouble sums[4]
    cdef vdouble delta
    cdef const double* line
    cdef Py_ssize_t b, j, part
    if forest.matrix != NULL:
        line = forest.matrix + forest.slots[a] * forest.n
        for b in range(count):
            forest.distances[b] = line[forest.slots[b]]
    else:
        b = 0
        while b < count:
            for part in range(4):
                sums[part] = spread_double(0)
            for j in range(forest.d):
                line = forest.coordinates + j * forest.padded
                for part in range(4):
                    delta = load_doubles(line + b + part * DOUBLE_LANES) - spread_double(line[a])
                    sums[part] = fma_doubles(delta, delta, sums[part])
            for part in range(4):
                store_doubles(forest.distances + b + part * DOUBLE_LANES, sums[part])
            b += STEP
        weigh_squares(forest, a, 0, count, forest.distances)
    forest.distances[a] = INFINITY
    b = index_of_least(forest.distances, count)
    forest.bounds[a], forest.partners[a] = forest.distances[b], forest.ids[b]


cdef void merge_in_matrix(
    Forest* forest, Py_ssize_t a, Py_ssize_t b, double between
) noexcept nogil:
    """Lance and Williams' update, into a's row and column."""
    cdef double* from_a = forest.matrix + forest.slots[a] * forest.n
    cdef const double* from_b = forest.matrix + forest.slots[b] * forest.n
    cdef double weight_a = forest.weights[a], weight_b = forest.weights[b]
    cdef double weight, per_weight, x, y
    cdef double share_a = weight_a / (weight_a + weight_b)
    cdef double share_b = weight_b / (weight_a + weight_b)
    cdef Py_ssize_t other, slot
    for other in range(forest.m):
        slot = forest.slots[other]
        x, y = from_a[slot], from_b[slot]
        if forest.linkage == WARD:
            weight = forest.weights[other]
            per_weight = 1 / (weight_a + weight_b + weight)
            x = (weight_a + weight) * per_weight * x + (weight_b + weight) * per_weight * y
            x -= weight * per_weight * between
        elif forest.linkage == AVERAGE:
            x = share_a * x + share_b * y
        elif forest.linkage == CENTROID:
            x = share_a * x + share_b * y - share_a * share_b * between
        elif forest.linkage == WEIGHTED:
            x = (x + y) / 2
        else:
            x = min(x, y) if forest.linkage == SINGLE else max(x, y)
        from_a[slot] = forest.matrix[slot * forest.n + forest.slots[a]] = x


cdef void merge_coordinates(Forest* forest, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Step from the heavier side, whose digits the union must keep."""
    cdef Py_ssize_t heavy = a if forest.weights[a] >= forest.weights[b] else b
    cdef Py_ssize_t light = a + b - heavy, j
    cdef double share = forest.weights[light] / (forest.weights[a] + forest.weights[b])
    cdef double q = 0, delta
    cdef double* line
    for j in range(forest.d):
        line = forest.coordinates + j * forest.padded
        delta = line[light] - line[heavy]
        q += delta * delta
        line[a] = line[heavy] + share * delta
        line[b] = line[forest.m - 1]
    forest.variances[a] = (
        (1 - share) * (forest.variances[heavy] + share * q) + share * forest.variances[light]
    )


cdef void merge_pair(Forest* forest, Py_ssize_t a, Py_ssize_t b, double between) noexcept nogil:
    """The union takes place a, which comes before b; the last cluster moves to place b."""
    if forest.matrix != NULL:
        merge_in_matrix(forest, a, b, between)
    else:
        merge_coordinates(forest, a, b)
    forest.weights[a] += forest.weights[b]
    forest.sizes[a] += forest.sizes[b]
    cdef Py_ssize_t last = forest.m - 1, new_id = 2 * forest.n - forest.m
    forest.places[forest.ids[last]] = b
    forest.places[forest.ids[a]] = forest.places[forest.ids[b]] = GONE
    forest.weights[b], forest.variances[b] = forest.weights[last], forest.variances[last]
    forest.sizes[b], forest.bounds[b] = forest.sizes[last], forest.bounds[last]
    forest.ids[b], forest.partners[b] = forest.ids[last], forest.partners[last]
    forest.slots[b] = forest.slots[last]
    forest.ids[a], forest.places[new_id] = new_id, a
    forest.m = last


cdef void fill_stripe(Forest* forest, Points features, Py_ssize_t start) noexcept nogil:
    """Fill STRIPE columns from the diagonal down, and their mirror image."""
    cdef Py_ssize_t n = forest.n, width = min(STRIPE, n - start), row, column
    cdef const double* means = features.first + start * features.stride + MEAN
    cdef double* corner = forest.matrix + start * n + start
    squares_between(
        Points(means, features.stride, n - start), Points(means, features.stride, width), forest.d,
        corner, n,
    )
    for row in range(n - start):
        weigh_squares(forest, start + row, start, width, corner + row * n)
        for column in range(min(width, row)):
            corner[column * n + row] = corner[row * n + column]


cdef Status plant(Forest* forest, Points features, int n_threads, Watch* watch) noexcept nogil:
    cdef const double* feature
    cdef Py_ssize_t n = forest.n, i, j, stripe, n_stripes = (n + STRIPE - 1) // STRIPE
    for i in range(n):
        feature = features.first + i * features.stride
        forest.weights[i], forest.variances[i] = feature[WEIGHT], feature[SSE] / feature[WEIGHT]
        forest.sizes[i] = 1
        forest.ids[i] = forest.slots[i] = forest.places[i] = i
        for j in range(forest.d if forest.matrix == NULL else 0):
            forest.coordinates[j * forest.padded + i] = feature[MEAN + j]
    if forest.matrix == NULL:
        return OK
    n_threads = threads_for(n * (forest.d + 8.0) * n / 4, available_threads(n_threads))
    i = 0
    while i < n_stripes:
        j = min(i + STRIPES_PER_LOOK * n_threads, n_stripes)
        for stripe in prange(i, j, num_threads=n_threads, schedule="dynamic"):
            fill_stripe(forest, features, stripe * STRIPE)
        if interrupted(watch, (j - i) * STRIPE * (forest.d + 8.0) * n):
            return INTERRUPTED
        i = j
    return OK


cdef Status grow(Forest* forest, Merge* merges, Watch* watch) noexcept nogil:
    cdef double work = 8 if forest.matrix != NULL else forest.d + 4, between, floor = 0
    cdef Py_ssize_t a, b
    for a in range(forest.n):
        look_around(forest, a, a + 1)
        if interrupted(watch, work * a):
            return INTERRUPTED
    while forest.m > 1:
        a = index_of_least(forest.bounds, forest.m)
        b, between = forest.places[forest.partners[a]], forest.bounds[a]
        if b != GONE:
            # Only centroid linkage may truly step down; elsewhere it would be rounding.
            floor = max(between, 0.0 if forest.linkage == CENTROID else floor)
            merges[forest.n - forest.m] = Merge(
                min(forest.ids[a], forest.ids[b]), max(forest.ids[a], forest.ids[b]), sqrt(floor),
                forest.sizes[a] + forest.sizes[b],
            )
            a, b = min(a, b), max(a, b)
            merge_pair(forest, a, b, between)
        look_around(forest, a, forest.m)
        if interrupted(watch, work * forest.m):
            return INTERRUPTED
    return OK


cdef Status merge_one_by_one(
    Points features, Py_ssize_t d, Linkage linkage, Merge* merges, int n_threads, Watch* watch
) noexcept nogil:
    if not follows_from_features(linkage) and features.count > MOST_MATRIX_ENTRIES:
        return BAD_ARGUMENT
    cdef Py_ssize_t n = features.count, padded = (n + STEP - 1) // STEP * STEP + DOUBLE_LANES
    cdef bint has_matrix = not follows_from_features(linkage) or (
        d > MOST_FEATURES_WITHOUT_MATRIX and n <= MOST_ENTRIES_FOR_SPEED
    )
    cdef double* numbers = <double*>allocate(
        padded, (5 + (n if has_matrix else d)) * sizeof(double)
    )
    cdef Py_ssize_t* indices = <Py_ssize_t*>allocate(n, 5 * sizeof(Py_ssize_t))
    cdef Status status = NO_MEMORY
    cdef double* matrix
    cdef Forest forest
    if numbers != NULL and indices != NULL:
        memset(numbers, 0, (5 if has_matrix else 5 + d) * padded * sizeof(double))
        matrix = numbers + 5 * padded if has_matrix else NULL
        forest = Forest(
            linkage=linkage, n=n, m=n, d=d, padded=padded, weights=numbers,
            variances=numbers + padded, sizes=numbers + 2 * padded, bounds=numbers + 3 * padded,
            distances=numbers + 4 * padded, coordinates=numbers + 5 * padded,
            matrix=matrix,
            ids=indices, partners=indices + n, slots=indices + 2 * n, places=indices + 3 * n,
        )
        status = plant(&forest, features, n_threads, watch)
    if status == OK:
        status = grow(&forest, merges, watch)
    release(numbers)
    release(indices)
    return status


cdef inline int32_t id_among_all(const Clusters* clusters, int32_t own) noexcept nogil:
    cdef Py_ssize_t m = clusters.table.count
    return clusters.ids[own] if own < m else own + 2 * (clusters.entries.count - m)


cdef Status merge_rest(const Clusters* clusters, Merge* merges, bint is_above_bound) noexcept nogil:
    """Write the merges of the clusters that the stages left."""
    cdef Py_ssize_t n = clusters.entries.count, m = clusters.table.count, i
    cdef Merge* rest = merges + n - m
    cdef Status status = OK
    if is_above_bound:
        for i in range(m - 1):  # level by level, as a chain would be too deep to draw
            rest[i] = Merge(2 * i, 2 * i + 1, INFINITY, 0)
    else:
        status = merge_one_by_one(
            clusters.table, clusters.d, clusters.linkage, rest, clusters.n_threads, clusters.watch
        )
    for i in range(m - 1 if status == OK else 0):
        rest[i].first = id_among_all(clusters, <int32_t>rest[i].first)
        rest[i].second = id_among_all(clusters, <int32_t>rest[i].second)
    return status


cdef Status agglomerate(
    Leeway leeway, Points features, Py_ssize_t d, Linkage linkage, Merge* merges, int n_threads,
    Watch* watch,
) noexcept nogil:
    """Write the count − 1 merges of one or more features. BAD_ARGUMENT: too many for a matrix.

    Past MOST_MATRIX_ENTRIES, centroid linkage is rough, and so are wide rows above the bound.
    """
    cdef bint by_features = follows_from_features(linkage)
    cdef bint is_affordable = features.count <= MOST_MATRIX_ENTRIES and not leeway.is_start
    cdef bint stops = leeway.may_stop and not (by_features and is_affordable)
    cdef bint has_stages = (by_features or stops) and not (
        linkage == WEIGHTED or (linkage == CENTROID and is_affordable)
    )
    if features.count <= MOST_ENTRIES_FOR_SPEED or not has_stages:
        return merge_one_by_one(features, d, linkage, merges, n_threads, watch)
    cdef Py_ssize_t fewest = LEFT_BY_STAGES if by_features else 1
    cdef double exact_to = leeway.bound
    if not stops and (is_affordable or d <= MOST_NARROW_FEATURES):
        exact_to = INFINITY
    cdef Clusters clusters
    cdef Status status = open_clusters(&clusters, features, d, linkage, n_threads, watch)
    if status == OK and exact_to > 0:
        status = merge_in_stages(&clusters, merges, fewest, exact_to, True)
    if status == OK and not stops:
        status = merge_in_stages(&clusters, merges, fewest, INFINITY, False)
    if status == OK:
        status = merge_rest(&clusters, merges, stops and clusters.table.count > fewest)
    close_clusters(&clusters)
    return put_in_order(merges, features.count, linkage != CENTROID) if status == OK else status
