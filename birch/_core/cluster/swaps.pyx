"""Escape Lloyd's local optima: join two clusters that cost little to join, and use the freed
centre to halve one that gains much from it."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from birch._core.base.ranks cimport index_of_least, index_of_most
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.cluster.hartigan cimport polish_borders
from birch._core.cluster.lloyd cimport feature_at, partition_cost, regroup, run_lloyd, work_per_step
from birch._core.geometry.features cimport (
    MEAN, SSE, WEIGHT, Shape, add_feature, copy_features, squared_distance,
)
from birch._core.geometry.kinds cimport D4
from birch._core.geometry.measures cimport measure


cdef enum:
    HALVING_STEPS = 3  # enough to tell two groups from one; Lloyd finishes the job
    MOST_ROUNDS = 24  # each makes all the sure swaps at once, so few are needed
    MOST_FAILURES = 3  # gambles come best first, so later ones would fail too
    END = -1

# Lloyd wins back part of a join's cost, so a swap that seems to lose is often worth a try.
cdef double HOPEFUL_SHARE = 0.4
# Such gambles may take a few of Lloyd's steps at any size, and more while they take under a
# couple of milliseconds, counted in multiply-adds.
cdef double GAMBLING_STEPS = 4, GAMBLING_WORK = 6e7
# Lloyd stops when the centres move by a fiftieth of a cluster's radius, on average.
cdef double SETTLED_SHIFT = 5e-4

cdef enum Outcome:
    NO_SWAP
    SURE_GAIN
    GAMBLE

cdef struct Swaps:
    double* halves  # two features per cluster
    double* seeds  # room for four features
    double* gains  # of halving each cluster
    double* costs  # of joining each cluster to its partner
    double* failed  # the S that a cluster had when halving it did not pay
    Py_ssize_t* partners
    Py_ssize_t* first_member
    Py_ssize_t* next_member
    Py_ssize_t* best_labels
    bint is_tempted  # some swap has looked worth a try


cdef double two_means(
    const Partition* partition, const Swaps* swaps, Py_ssize_t cluster, double* halves, int n_steps
) noexcept nogil:
    """Split a cluster by 2-means from the means in `halves`, and return the fall in cost."""
    cdef const Shape* shape = &partition.shape
    cdef Py_ssize_t d = shape.n_features, width = shape.width, i, _
    cdef const double* feature
    cdef bint side
    for _ in range(n_steps):
        copy_features(swaps.seeds, halves, 2, shape)
        halves[WEIGHT] = halves[width + WEIGHT] = 0
        i = swaps.first_member[cluster]
        while i != END:
            feature, i = feature_at(partition, i), swaps.next_member[i]
            side = squared_distance(feature + MEAN, swaps.seeds + MEAN, d) > squared_distance(
                feature + MEAN, swaps.seeds + width + MEAN, d
            )
            add_feature(halves + side * width, feature, shape)
        if halves[WEIGHT] == 0 or halves[width + WEIGHT] == 0:
            return 0
    return measure(D4, halves, halves + width, d)


cdef double halve(const Partition* partition, Swaps* swaps, Py_ssize_t cluster) noexcept nogil:
    """Cut a cluster through its centre or cut a far group off it; return the better gain."""
    cdef Py_ssize_t d = partition.shape.n_features, width = partition.shape.width, j
    cdef const double* centre = partition.clusters + cluster * width + MEAN
    cdef const double* costliest = centre
    cdef const double* feature
    cdef double* halves = swaps.halves + 2 * cluster * width
    cdef double* lopsided = swaps.seeds + 2 * width
    cdef double cost, most = 0
    cdef Py_ssize_t i = swaps.first_member[cluster]
    while i != END:
        feature, i = feature_at(partition, i), swaps.next_member[i]
        cost = feature[WEIGHT] * squared_distance(feature + MEAN, centre, d)
        if cost > most:
            most, costliest = cost, feature + MEAN
    for j in range(d):
        halves[MEAN + j], halves[width + MEAN + j] = costliest[j], 2 * centre[j] - costliest[j]
        lopsided[MEAN + j], lopsided[width + MEAN + j] = costliest[j], centre[j]
    cdef double gain = two_means(partition, swaps, cluster, halves, HALVING_STEPS)
    cdef double lopsided_gain = two_means(partition, swaps, cluster, lopsided, 1)
    if lopsided_gain > gain:
        copy_features(halves, lopsided, 2, &partition.shape)
    return max(gain, lopsided_gain)


cdef Status price_swaps(const Partition* partition, Swaps* swaps) noexcept nogil:
    cdef Py_ssize_t k = partition.k, width = partition.shape.width, a, b, i
    cdef const double* clusters = partition.clusters
    cdef double cost
    for a in range(k):
        swaps.first_member[a], swaps.costs[a] = END, INFINITY
    for i in range(partition.features.count):
        swaps.next_member[i] = swaps.first_member[partition.labels[i]]
        swaps.first_member[partition.labels[i]] = i
    for a in range(k):
        for b in range(a):
            cost = measure(
                D4, clusters + a * width, clusters + b * width, partition.shape.n_features
            )
            if cost < swaps.costs[a]:
                swaps.costs[a], swaps.partners[a] = cost, b
            if cost < swaps.costs[b]:
                swaps.costs[b], swaps.partners[b] = cost, a
        if interrupted(partition.watch, 4.0 * a * width):
            return INTERRUPTED
    cost = swaps.costs[index_of_least(swaps.costs, k)]
    for a in range(k):
        swaps.gains[a] = 0
        # Halving gains less than the cluster's S, so most well-separated clusters need no look.
        if HOPEFUL_SHARE * cost < clusters[a * width + SSE] != swaps.failed[a]:
            swaps.gains[a] = halve(partition, swaps, a)
        if interrupted(partition.watch, 64.0 * partition.features.count / k * width):
            return INTERRUPTED
    return OK


cdef void strike_out(Swaps* swaps, Py_ssize_t k, Py_ssize_t cluster) noexcept nogil:
    """Keep a cluster out of the other swaps of this round."""
    cdef Py_ssize_t other
    swaps.gains[cluster], swaps.costs[cluster] = 0, INFINITY
    for other in range(k):
        if swaps.costs[other] < INFINITY and swaps.partners[other] == cluster:
            swaps.costs[other] = INFINITY


cdef Outcome make_swaps(Partition* partition, Swaps* swaps, bint may_gamble) noexcept nogil:
    """Make all the swaps that surely pay or, failing that, one that may."""
    cdef const Shape* shape = &partition.shape
    cdef Py_ssize_t k = partition.k, width = shape.width, halved, freed, kept
    cdef double* clusters = partition.clusters
    cdef double gain
    cdef Outcome outcome = NO_SWAP
    while outcome != GAMBLE:
        halved = index_of_most(swaps.gains, k)
        gain = swaps.gains[halved]
        strike_out(swaps, k, halved)
        freed = index_of_least(swaps.costs, k)
        if gain > swaps.costs[freed]:
            outcome = SURE_GAIN
        elif outcome != NO_SWAP or not gain > HOPEFUL_SHARE * swaps.costs[freed]:
            break
        else:
            swaps.is_tempted = True
            if not may_gamble:
                break
            outcome = GAMBLE
        kept = swaps.partners[freed]
        swaps.failed[halved] = clusters[halved * width + SSE]
        add_feature(clusters + kept * width, clusters + freed * width, shape)
        copy_features(clusters + halved * width, swaps.halves + 2 * halved * width, 1, shape)
        copy_features(clusters + freed * width, swaps.halves + (2 * halved + 1) * width, 1, shape)
        strike_out(swaps, k, freed)
        strike_out(swaps, k, kept)
    return outcome


cdef Status try_swaps(Partition* partition, Swaps* swaps) noexcept nogil:
    cdef Py_ssize_t label_bytes = partition.features.count * sizeof(Py_ssize_t), n_failures = 0, _
    cdef Py_ssize_t n_steps_before
    cdef double cost, steps_left = max(GAMBLING_STEPS, GAMBLING_WORK / work_per_step(partition))
    cdef Outcome outcome
    cdef Status status
    for _ in range(MOST_ROUNDS):
        if partition.n_iter == partition.max_iter or n_failures == MOST_FAILURES:
            break
        cost, n_steps_before = partition_cost(partition), partition.n_iter
        if price_swaps(partition, swaps) != OK:
            return INTERRUPTED
        outcome = make_swaps(partition, swaps, steps_left >= GAMBLING_STEPS)
        if outcome == NO_SWAP:
            break
        memcpy(swaps.best_labels, partition.labels, label_bytes)
        status = run_lloyd(partition)
        if status != OK:
            return status
        steps_left -= partition.n_iter - n_steps_before if outcome == GAMBLE else 0
        if partition_cost(partition) >= cost:
            memcpy(partition.labels, swaps.best_labels, label_bytes)
            regroup(partition)
            n_failures += 1
    return OK


cdef double mean_variance(const Partition* partition) noexcept nogil:
    cdef double weight = 0
    cdef Py_ssize_t cluster
    for cluster in range(partition.k):
        weight += partition.clusters[cluster * partition.shape.width + WEIGHT]
    return partition_cost(partition) / weight


cdef Status improve_partition(Partition* partition) noexcept nogil:
    """Improve on the clusters by Lloyd's steps, swaps and Hartigan's moves, and label the features.

    All three count towards max_iter, which must leave a step to take.
    """
    cdef Py_ssize_t k = partition.k, n = partition.features.count, width = partition.shape.width
    cdef double* numbers = <double*>allocate(3 * k + 2 * (k + 2) * width, sizeof(double))
    cdef Py_ssize_t* indices = <Py_ssize_t*>allocate(2 * (k + n), sizeof(Py_ssize_t))
    cdef Status status = NO_MEMORY
    cdef Swaps swaps
    if numbers != NULL and indices != NULL:
        swaps = Swaps(
            gains=numbers, costs=numbers + k, failed=numbers + 2 * k, seeds=numbers + 3 * k,
            halves=numbers + 3 * k + 4 * width, partners=indices, first_member=indices + k,
            next_member=indices + 2 * k, best_labels=indices + 2 * k + n, is_tempted=False,
        )
        memset(swaps.failed, 0, k * sizeof(double))
        partition.tolerance = SETTLED_SHIFT * k * mean_variance(partition)
        status = run_lloyd(partition)
    if status == OK:
        status = try_swaps(partition, &swaps)
    # Clusters distinct enough to tempt no gamble have nothing to gain at their borders either.
    if status == OK and swaps.is_tempted:
        status = polish_borders(partition)
    release(numbers)
    release(indices)
    return status
