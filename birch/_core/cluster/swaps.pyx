"""Escape Lloyd's local optima: join two clusters that cost little to join, and use the freed
centre to halve one that gains much from it. Then polish the borders."""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from birch._core.geometry.features cimport (
    MEAN, SSE, VARIANCE, WEIGHT, Shape, add_feature, copy_features, measure, squared_gap,
)
from birch._core.geometry.tables cimport index_of_least, index_of_most, measure_from
from birch._core.cluster.lloyd cimport partition_cost, regroup, run_lloyd, work_per_step
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release


cdef enum:
    HALVING_STEPS = 3
    MOST_ROUNDS = 24
    MOST_FAILURES = 3
    MOST_SWEEPS = 5
    END = -1

# Lloyd wins back part of a join's cost, so a swap that seems to lose is often worth a try.
cdef double HOPEFUL_SHARE = 0.4
# The multiply-adds to spend on such gambles, and again on Hartigan's moves.
cdef double ALLOWANCE = 6e7

cdef enum Outcome:
    NO_SWAP
    SURE_GAIN
    GAMBLE

cdef struct Swaps:
    double* halves  # two features per cluster
    double* gains  # of halving each cluster
    double* costs  # of joining each cluster to its partner
    double* failed  # the S that a cluster had when halving it did not pay
    Py_ssize_t* partners
    Py_ssize_t* first_member
    Py_ssize_t* next_member
    Py_ssize_t* best_labels


cdef inline const double* feature_at(const Partition* partition, Py_ssize_t i) noexcept nogil:
    return partition.features.first + i * partition.features.stride


cdef double halve(
    const Partition* partition, Swaps* swaps, Py_ssize_t cluster, double* seeds
) noexcept nogil:
    """Run a few steps of 2-means within a cluster, and return the fall in cost."""
    cdef const Shape* shape = &partition.shape
    cdef Py_ssize_t d = shape.n_features, width = shape.width, i, j, _
    cdef const double* centre = partition.clusters + cluster * width + MEAN
    cdef const double* feature
    cdef const double* costliest = centre
    cdef double* halves = swaps.halves + 2 * cluster * width
    cdef double cost, most = 0
    cdef bint side
    i = swaps.first_member[cluster]
    while i != END:
        feature, i = feature_at(partition, i), swaps.next_member[i]
        cost = feature[WEIGHT] * squared_gap(feature + MEAN, centre, d)
        if cost > most:
            most, costliest = cost, feature + MEAN
    for j in range(d):
        halves[MEAN + j], halves[width + MEAN + j] = costliest[j], 2 * centre[j] - costliest[j]
    for _ in range(HALVING_STEPS):
        copy_features(seeds, halves, 2, shape)
        halves[WEIGHT] = halves[width + WEIGHT] = 0
        i = swaps.first_member[cluster]
        while i != END:
            feature, i = feature_at(partition, i), swaps.next_member[i]
            side = squared_gap(feature + MEAN, seeds + MEAN, d) > squared_gap(
                feature + MEAN, seeds + width + MEAN, d
            )
            add_feature(halves + side * width, feature, shape)
        if halves[WEIGHT] == 0 or halves[width + WEIGHT] == 0:
            return 0
    return measure(VARIANCE, halves, halves + width, d)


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
                VARIANCE, clusters + a * width, clusters + b * width, partition.shape.n_features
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
            swaps.gains[a] = halve(partition, swaps, a, swaps.halves + 2 * k * width)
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
        elif outcome == NO_SWAP and may_gamble and gain > HOPEFUL_SHARE * swaps.costs[freed]:
            outcome = GAMBLE
        else:
            break
        kept = swaps.partners[freed]
        swaps.failed[halved] = clusters[halved * width + SSE]
        add_feature(clusters + kept * width, clusters + freed * width, shape)
        copy_features(clusters + halved * width, swaps.halves + 2 * halved * width, 1, shape)
        copy_features(clusters + freed * width, swaps.halves + (2 * halved + 1) * width, 1, shape)
        strike_out(swaps, k, freed)
        strike_out(swaps, k, kept)
    return outcome


cdef bint move_features(Partition* partition, double* growths) noexcept nogil:
    """Sweep once by Hartigan's rule, which counts how far a feature drags its own centre along.

    Lloyd's rule overlooks that, and heavy features drag a lot. Return whether any moved.
    """
    cdef const Shape* shape = &partition.shape
    cdef const double* feature
    cdef double* home
    cdef double rest
    cdef Py_ssize_t i, j, source, target
    cdef bint has_moved = False
    for i in range(partition.features.count):
        feature, source = feature_at(partition, i), partition.labels[i]
        home = partition.clusters + source * shape.width
        rest = home[WEIGHT] - feature[WEIGHT]
        if rest < 1e-3 * home[WEIGHT]:
            continue
        measure_from(VARIANCE, feature, partition.clusters, partition.k, shape, growths)
        growths[source] *= (home[WEIGHT] + feature[WEIGHT]) / rest
        target = index_of_least(growths, partition.k)
        if growths[target] < growths[source]:
            for j in range(MEAN, shape.width):
                home[j] += (home[j] - feature[j]) * (feature[WEIGHT] / rest)
            home[WEIGHT], partition.labels[i], has_moved = rest, target, True
            add_feature(partition.clusters + target * shape.width, feature, shape)
    regroup(partition)
    return has_moved


cdef Status try_swaps(Partition* partition, Swaps* swaps) noexcept nogil:
    cdef Py_ssize_t label_bytes = partition.features.count * sizeof(Py_ssize_t), n_failures = 0, _
    cdef double cost, step = work_per_step(partition), gambled = 0
    cdef Outcome outcome
    cdef Status status
    for _ in range(MOST_ROUNDS):
        cost = partition_cost(partition)
        if price_swaps(partition, swaps) != OK:
            return INTERRUPTED
        outcome = make_swaps(partition, swaps, gambled + 4 * step < ALLOWANCE)
        if outcome == NO_SWAP:
            break
        memcpy(swaps.best_labels, partition.labels, label_bytes)
        status = run_lloyd(partition)
        if status != OK:
            return status
        gambled += partition.n_iter * step if outcome == GAMBLE else 0
        if partition_cost(partition) >= cost:
            memcpy(partition.labels, swaps.best_labels, label_bytes)
            regroup(partition)
            n_failures += 1
            if n_failures == MOST_FAILURES:
                break
    # Clusters distinct enough to tempt no gamble have nothing to gain at their borders either.
    for _ in range(<int>min(ALLOWANCE / 8 / step, MOST_SWEEPS) if gambled else 0):
        if not move_features(partition, swaps.costs):
            break
    return OK


cdef double mean_variance(const Partition* partition) noexcept nogil:
    cdef double weight = 0
    cdef Py_ssize_t cluster
    for cluster in range(partition.k):
        weight += partition.clusters[cluster * partition.shape.width + WEIGHT]
    return partition_cost(partition) / weight


cdef Status refine_partition(Partition* partition) noexcept nogil:
    """Improve on the clusters by Lloyd's steps and swaps, and label the features."""
    cdef Py_ssize_t k = partition.k, n = partition.features.count, width = partition.shape.width
    cdef double* numbers = <double*>allocate(3 * k + 2 * (k + 1) * width, sizeof(double))
    cdef Py_ssize_t* indices = <Py_ssize_t*>allocate(2 * (k + n), sizeof(Py_ssize_t))
    cdef Status status = NO_MEMORY
    cdef Swaps swaps
    if numbers != NULL and indices != NULL:
        swaps = Swaps(
            gains=numbers, costs=numbers + k, failed=numbers + 2 * k, halves=numbers + 3 * k,
            partners=indices, first_member=indices + k, next_member=indices + 2 * k,
            best_labels=indices + 2 * k + n,
        )
        memset(swaps.failed, 0, k * sizeof(double))
        # Stop when the centres move by a fiftieth of a cluster's radius, on average.
        partition.max_iter, partition.tolerance = 100, 5e-4 * k * mean_variance(partition)
        status = run_lloyd(partition)
    if status == OK:
        status = try_swaps(partition, &swaps)
    release(numbers)
    release(indices)
    return status
