"""Cut clusters in two by 2-means, from two starts: through the centre, and across a tail."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.string cimport memset

from birch._core.base.rows cimport row_at
from birch._core.base.runtime cimport (
    INTERRUPTED, NO_MEMORY, OK, allocate, available_threads, interrupted, release, threads_for,
)
from birch._core.base.vector cimport (
    DOUBLE_LANES, fma_doubles, load_doubles, load_reals, real, spread_double, sum_doubles, vdouble,
)
from birch._core.cluster.lloyd cimport cluster_at, load_feature, weight_of
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, square_to_row


cdef enum:
    MOST_STEPS = 12  # in many dimensions it takes several to turn towards two groups
    STRETCH = 64  # clusters between two looks for Ctrl-C
    SCRATCH_VECTORS = 4

cdef double LEAST_GROWTH = 1.1  # of the gain; a step that adds less is the last
# In deviations along an axis. Seen along one of its rows, a rare group lies mostly beyond this,
# although in many dimensions no other row is nearer to that row than to the centre.
cdef double TAIL = 2.5

# The points x with (x − centre)·normal = level.
cdef struct Plane:
    double* normal
    double level


cdef void list_members(const Partition* partition, Cuts* cuts) noexcept nogil:
    cdef Py_ssize_t cluster, i
    memset(cuts.starts, 0, (partition.k + 1) * sizeof(Py_ssize_t))
    for i in range(partition.count):
        cuts.starts[partition.labels[i]] += 1
    for cluster in range(partition.k):
        cuts.starts[cluster + 1] += cuts.starts[cluster]
    for i in reversed(range(partition.count)):
        cuts.starts[partition.labels[i]] -= 1
        cuts.members[cuts.starts[partition.labels[i]]] = i


cdef inline bint is_beyond(
    const Plane* plane, const real* x, const double* centre, Py_ssize_t d
) noexcept nogil:
    cdef vdouble sums = spread_double(0)
    cdef Py_ssize_t j = 0
    while j + DOUBLE_LANES <= d:
        sums = fma_doubles(
            load_reals(x + j) - load_doubles(centre + j), load_doubles(plane.normal + j), sums
        )
        j += DOUBLE_LANES
    cdef double height = sum_doubles(sums) if j else 0
    while j < d:
        height, j = height + (x[j] - centre[j]) * plane.normal[j], j + 1
    return height > plane.level


cdef inline int add_to_side(
    double* sums, const Plane* plane, const real* x, double weight, const double* centre,
    Py_ssize_t d,
) noexcept nogil:
    cdef int side = is_beyond(plane, x, centre, d)
    cdef Py_ssize_t j
    for j in range(d):
        sums[side * d + j] += weight * (x[j] - centre[j])
    return side


cdef double cut_by(
    const Partition* partition, Cuts* cuts, Py_ssize_t cluster, Plane* plane, double* sums, int bit
) noexcept nogil:
    """Note the sides in a bit, move the plane midway between their means, and return the gain."""
    cdef Py_ssize_t d = partition.shape.n_features, place, j
    cdef const double* centre = cluster_at(partition, cluster) + MEAN
    cdef const void* x
    cdef double weights[2]
    cdef double weight, near, far, square = 0
    cdef int side
    weights[0] = weights[1] = 0
    memset(sums, 0, 2 * d * sizeof(double))
    for place in range(cuts.starts[cluster], cuts.starts[cluster + 1]):
        x = row_at(&partition.points, cuts.members[place])
        weight = weight_of(partition, cuts.members[place])
        if partition.points.is_single:
            side = add_to_side(sums, plane, <const float*>x, weight, centre, d)
        else:
            side = add_to_side(sums, plane, <const double*>x, weight, centre, d)
        cuts.sides[place] = cuts.sides[place] & ~(1 << bit) | side << bit
        weights[side] += weight
    if weights[0] == 0 or weights[1] == 0:
        return 0
    cdef double near_share = 1 / weights[0], far_share = 1 / weights[1], level = 0
    for j in range(d):
        near, far = sums[j] * near_share, sums[d + j] * far_share
        plane.normal[j] = far - near
        level, square = level + (far - near) * (far + near), square + (far - near) * (far - near)
    plane.level = level / 2
    cdef double fall = weights[0] * (weights[1] / (weights[0] + weights[1])) * square
    return fall - cuts.entropy_price * entropy_of_cut(weights[0], weights[1])


cdef double two_means(
    const Partition* partition, Cuts* cuts, Py_ssize_t cluster, Plane plane, double* sums, int bit
) noexcept nogil:
    cdef double before, gain = cut_by(partition, cuts, cluster, &plane, sums, bit)
    cdef int _
    for _ in range(MOST_STEPS - 1):
        before, gain = gain, cut_by(partition, cuts, cluster, &plane, sums, bit)
        if gain <= LEAST_GROWTH * max(before, 0):
            break
    return gain


cdef double halve(
    const Partition* partition, Cuts* cuts, Py_ssize_t cluster, double* scratch
) noexcept nogil:
    """Both starts face the member that costs most. Keep the better cut, and return its gain."""
    cdef Py_ssize_t d = partition.shape.n_features, place, j
    cdef const double* whole = cluster_at(partition, cluster)
    cdef Py_ssize_t i, chosen = -1
    cdef double cost, most = 0
    for place in range(cuts.starts[cluster], cuts.starts[cluster + 1]):
        i = cuts.members[place]
        cost = weight_of(partition, i) * square_to_row(whole + MEAN, &partition.points, i)
        if cost > most:
            most, chosen = cost, i
    cdef double* sums = scratch + 2 * d
    cdef const double* costliest = load_feature(partition, chosen, sums) if most else whole
    for j in range(d):
        scratch[j] = scratch[d + j] = costliest[MEAN + j] - whole[MEAN + j]
    cdef double length = sqrt(most / costliest[WEIGHT])
    cdef double tail = min(TAIL * sqrt(whole[SSE] / whole[WEIGHT] / d), length / 2)
    cdef double even = two_means(partition, cuts, cluster, Plane(scratch, 0), sums, 0)
    cdef double lopsided = two_means(
        partition, cuts, cluster, Plane(scratch + d, tail * length), sums, 1
    )
    for place in range(cuts.starts[cluster], cuts.starts[cluster + 1]):
        cuts.sides[place] = cuts.sides[place] >> (lopsided > even) & 1
    return max(even, lopsided, 0)


cdef Status find_cuts(const Partition* partition, Cuts* cuts) noexcept nogil:
    """Cut the clusters whose gain comes in above 0. Their members must be listed."""
    cdef Py_ssize_t k = partition.k, size = SCRATCH_VECTORS * partition.shape.width
    cdef Py_ssize_t first = 0, stop, cluster
    cdef int available = available_threads(partition.n_threads), n_threads
    cdef double* scratch = <double*>allocate(available, size * sizeof(double))
    cdef double work = 0
    if scratch == NULL:
        return NO_MEMORY
    while first < k and not interrupted(partition.watch, work):
        stop, work = min(first + STRETCH, k), 0
        for cluster in range(first, stop):
            if cuts.gains[cluster] > 0:
                work += (cuts.starts[cluster + 1] - cuts.starts[cluster]) * size
        n_threads = threads_for(work, available)
        for cluster in prange(first, stop, num_threads=n_threads, schedule="dynamic"):
            if cuts.gains[cluster] > 0:
                cuts.gains[cluster] = halve(partition, cuts, cluster, scratch + threadid() * size)
        first = stop
    release(scratch)
    return OK if first == k else INTERRUPTED
