"""Escape Lloyd's local optima: join two clusters that cost little to join, and use the freed
centre to halve one that gains much from it."""

from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from birch._core.base.rows cimport Rows, rows_of_doubles
from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, release
from birch._core.cluster.halving cimport Cuts, entropy_of_cut, find_cuts, list_members
from birch._core.cluster.hartigan cimport polish_borders
from birch._core.cluster.lloyd cimport (
    centres_of, cluster_at, partition_cost, regroup, run_lloyd, settle_labels, work_per_step,
)
from birch._core.cluster.shortlists cimport LISTED, MANY_CLUSTERS, draw_shortlists
from birch._core.cluster.sliding cimport may_stick, slide_centres
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, Shape
from birch._core.geometry.kinds cimport D4
from birch._core.geometry.measures cimport measure


cdef enum:
    MOST_ROUNDS = 24  # each makes all the sure swaps at once, so few are needed
    MOST_ROUNDS_AMONG_MANY = 64
    MOST_FAILURES = 3  # gambles come best first, so later ones would fail too
    TRIAL_SPACING = 8  # one cluster in so many is halved, to see what a round promises

# Lloyd wins back part of a join's cost, so a swap that seems to lose is often worth a try.
cdef double HOPEFUL_SHARE = 0.4
# Such gambles may take a few of Lloyd's steps at any size, and more while they take under a
# couple of milliseconds, counted in multiply-adds.
cdef double GAMBLING_STEPS = 4, GAMBLING_WORK = 6e7
# Lloyd stops when the centres move by a tenth of a deviation, or in few dimensions by a fiftieth of
# a radius. Swaps that are priced any sooner misjudge the clusters.
cdef double SETTLED_SHIFT = 8e-3, FEWEST_SHIFTED_AXES = 16
# Halving a single Gaussian gains 0.64·n·σ², which may just beat giving a rare group its centre. So
# swaps are judged by S + σ²·n·H(shares), under which it gains nothing. In few dimensions σ² is so
# much of S that this would cost a codebook dearly, and the price is lower.
cdef double FEWEST_PRICED_AXES = 32
# Among many clusters, a round is the last if it gains a tiny share of the cost, or a small one and
# much less than the best round did. In many dimensions even the decisive rounds gain little.
cdef double TINY_GAIN = 1e-3, SMALL_GAIN = 0.02, LATE_SHARE = 0.35

# A point's squared distances to its near centres differ by a few parts in √d. One that lies this
# many such parts beyond the second nearest is not worth a place on the list.
cdef double LISTED_SPREAD = 1.6
# Where groups overlap, sweeps take more than this share of the points from their nearest centre.
# The groups then come apart slowly, over many rounds that each gain little.
cdef double FLUX_SHARE = 0.38
# Otherwise a dear round is made only if its swaps promise a share of the cost, of which it gains a
# few times as much. The share grows with the multiply-adds of a step, up to DEAR_STEP.
cdef double DEAR_PROMISE = 0.002, CHEAP_STEP = 1e9, DEAR_STEP = 3e10

cdef enum Outcome:
    NO_SWAP
    SURE_GAIN
    GAMBLE

# A cluster, with the change in cost if it is halved, or if it is joined to its partner.
cdef struct Offer:
    double change
    Py_ssize_t cluster
    Py_ssize_t partner

cdef struct Swaps:
    Cuts cuts
    Offer* halvings
    Offer* joins
    double* failed  # the S that a cluster had when halving it did not pay
    uint8_t* is_taken  # by a swap of this round
    Py_ssize_t* best_labels
    int32_t* lists  # of near centres, for each feature; NULL among few clusters
    int32_t* neighbours  # the same for each centre
    bint is_tempted  # some swap has looked worth a try


cdef int compare_offers(const void* a, const void* b) noexcept nogil:
    cdef const Offer* first = <const Offer*>a
    cdef const Offer* second = <const Offer*>b
    if first.change != second.change:
        return -1 if first.change < second.change else 1
    return (first.cluster > second.cluster) - (first.cluster < second.cluster)


cdef void price_joins(const Partition* partition, Swaps* swaps) noexcept nogil:
    """Find each cluster's cheapest partner: among all, or among many its listed neighbours."""
    cdef Offer* joins = swaps.joins
    cdef Py_ssize_t d = partition.shape.n_features, a, b, at
    cdef double cost
    for a in range(partition.k):
        joins[a] = Offer(INFINITY, a, a)
    for a in range(partition.k):
        for at in range(a if swaps.lists == NULL else LISTED):
            b = at if swaps.lists == NULL else swaps.neighbours[a * LISTED + at]
            if b < 0 or b == a:
                continue
            cost = measure(D4, cluster_at(partition, a), cluster_at(partition, b), d)
            if cost < joins[a].change:
                joins[a] = Offer(cost, a, b)
            if cost < joins[b].change:
                joins[b] = Offer(cost, b, a)
    for a in range(partition.k):
        joins[a].change -= swaps.cuts.entropy_price * entropy_of_cut(
            cluster_at(partition, a)[WEIGHT], cluster_at(partition, joins[a].partner)[WEIGHT]
        )


cdef Status rank_joins(const Partition* partition, Swaps* swaps) noexcept nogil:
    """Put the joins in order, the best first. Among few clusters this cannot fail."""
    cdef Shape shape = partition.shape
    cdef Rows centres = rows_of_doubles(partition.clusters + MEAN, shape.width, shape.n_features)
    cdef Status status = OK if swaps.lists == NULL else draw_shortlists(
        &centres, partition.k, centres_of(partition), INFINITY, swaps.neighbours,
        partition.n_threads, partition.watch,
    )
    if status == OK:
        price_joins(partition, swaps)
        qsort(swaps.joins, partition.k, sizeof(Offer), compare_offers)
    return status


cdef Status rank_halvings(
    const Partition* partition, Swaps* swaps, Py_ssize_t spacing
) noexcept nogil:
    """The same for the halvings of one cluster in `spacing`, once the joins are ranked."""
    cdef Py_ssize_t k = partition.k, cluster
    cdef double least_gain = max(HOPEFUL_SHARE * swaps.joins[0].change, 0), sse
    # Halving gains less than the cluster's S, so most well-separated clusters need no look.
    for cluster in range(k):
        sse = cluster_at(partition, cluster)[SSE]
        swaps.cuts.gains[cluster] = (
            cluster % spacing == 0 and least_gain < sse != swaps.failed[cluster]
        )
    list_members(partition, &swaps.cuts)
    cdef Status status = find_cuts(partition, &swaps.cuts)
    for cluster in range(k):
        swaps.halvings[cluster] = Offer(-swaps.cuts.gains[cluster], cluster, cluster)
    qsort(swaps.halvings, k, sizeof(Offer), compare_offers)
    return status


cdef void swap(Partition* partition, Swaps* swaps, Py_ssize_t halved, Offer join) noexcept nogil:
    cdef const Cuts* cuts = &swaps.cuts
    cdef Py_ssize_t place
    for place in range(cuts.starts[join.cluster], cuts.starts[join.cluster + 1]):
        partition.labels[cuts.members[place]] = join.partner
    for place in range(cuts.starts[halved], cuts.starts[halved + 1]):
        if cuts.sides[place]:
            partition.labels[cuts.members[place]] = join.cluster
    swaps.is_taken[join.cluster] = swaps.is_taken[join.partner] = True
    swaps.failed[halved] = cluster_at(partition, halved)[SSE]


cdef Outcome make_swaps(Partition* partition, Swaps* swaps, bint may_gamble) noexcept nogil:
    """Make all the swaps that surely pay or, failing that, one that may."""
    cdef const Offer* join = swaps.joins
    cdef const Offer* end = join + partition.k
    cdef Py_ssize_t rank, halved
    cdef double gain
    cdef Outcome outcome = NO_SWAP
    memset(swaps.is_taken, False, partition.k)
    for rank in range(partition.k):
        halved, gain = swaps.halvings[rank].cluster, -swaps.halvings[rank].change
        if swaps.is_taken[halved]:
            continue
        swaps.is_taken[halved] = True
        while join < end and (swaps.is_taken[join.cluster] or swaps.is_taken[join.partner]):
            join += 1
        if join == end or gain == 0 or outcome == GAMBLE:
            break
        if gain > join.change:
            outcome = SURE_GAIN
        elif outcome != NO_SWAP or not gain > HOPEFUL_SHARE * join.change:
            break
        else:
            swaps.is_tempted = True
            if not may_gamble:
                break
            outcome = GAMBLE
        swap(partition, swaps, halved, join[0])
    if outcome != NO_SWAP:
        regroup(partition)
    return outcome


cdef double axis_variance(const Partition* partition, double fewest_axes) noexcept nogil:
    """Return σ², as if the clusters' S were spread over at least so many axes."""
    cdef double weight = 0
    cdef Py_ssize_t cluster
    for cluster in range(partition.k):
        weight += cluster_at(partition, cluster)[WEIGHT]
    return partition_cost(partition) / weight / max(partition.shape.n_features, fewest_axes)


cdef double priced_cost(const Partition* partition, const Swaps* swaps) noexcept nogil:
    """Return the cost with the entropy's price, up to a constant."""
    cdef double weight, entropy = 0
    cdef Py_ssize_t cluster
    for cluster in range(partition.k):
        weight = cluster_at(partition, cluster)[WEIGHT]
        entropy -= weight * log(weight)
    return partition_cost(partition) + swaps.cuts.entropy_price * entropy


cdef void keep_labels(const Partition* partition, Swaps* swaps) noexcept nogil:
    memcpy(swaps.best_labels, partition.labels, partition.count * sizeof(Py_ssize_t))


cdef bint undo_unless_below(Partition* partition, const Swaps* swaps, double cost) noexcept nogil:
    """Go back to the kept labels unless the priced cost fell, and return whether it did go back."""
    if priced_cost(partition, swaps) < cost:
        return False
    memcpy(partition.labels, swaps.best_labels, partition.count * sizeof(Py_ssize_t))
    regroup(partition)
    return True


cdef Status try_swaps(Partition* partition, Swaps* swaps) noexcept nogil:
    cdef Py_ssize_t n_failures = 0, n_steps_before, _
    cdef double cost, steps_left = max(GAMBLING_STEPS, GAMBLING_WORK / work_per_step(partition))
    cdef Outcome outcome
    cdef Status status
    for _ in range(MOST_ROUNDS):
        if partition.n_iter == partition.max_iter or n_failures == MOST_FAILURES:
            break
        swaps.cuts.entropy_price = axis_variance(partition, FEWEST_PRICED_AXES)
        cost, n_steps_before = priced_cost(partition, swaps), partition.n_iter
        rank_joins(partition, swaps)
        status = rank_halvings(partition, swaps, 1)
        if status != OK:
            return status
        keep_labels(partition, swaps)
        outcome = make_swaps(partition, swaps, steps_left >= GAMBLING_STEPS)
        if outcome == NO_SWAP:
            break
        status = run_lloyd(partition)
        if status != OK:
            return status
        steps_left -= partition.n_iter - n_steps_before if outcome == GAMBLE else 0
        n_failures += undo_unless_below(partition, swaps, cost)
    return OK


cdef Status try_sliding(Partition* partition, Swaps* swaps) noexcept nogil:
    cdef double cost = priced_cost(partition, swaps)
    keep_labels(partition, swaps)
    cdef Status status = slide_centres(partition)
    if status == OK:
        status = run_lloyd(partition)
    if status == OK:
        undo_unless_below(partition, swaps, cost)
    return status


cdef Status improve_few(Partition* partition, Swaps* swaps) noexcept nogil:
    cdef double variance = axis_variance(partition, FEWEST_SHIFTED_AXES)
    partition.tolerance = SETTLED_SHIFT * partition.k * variance
    cdef Status status = run_lloyd(partition)
    if status == OK:
        status = try_swaps(partition, swaps)
    # Clusters distinct enough to tempt no gamble have nothing to gain at their borders either.
    if status != OK or not swaps.is_tempted:
        return status
    if partition.n_iter + 1 < partition.max_iter and may_stick(partition):
        status = try_sliding(partition, swaps)
    if status == OK:
        status = polish_borders(partition, NULL)
        regroup(partition)
    return status


cdef Status list_centres(const Partition* partition, Swaps* swaps) noexcept nogil:
    return draw_shortlists(
        &partition.points, partition.count, centres_of(partition),
        1 + LISTED_SPREAD / sqrt(partition.shape.n_features), swaps.lists,
        partition.n_threads, partition.watch,
    )


cdef bint is_promising(const Partition* partition, const Swaps* swaps) noexcept nogil:
    """Judge a round by the halvings of one cluster in TRIAL_SPACING."""
    cdef double dearness = min(work_per_step(partition) / DEAR_STEP, 1), promise = 0
    cdef Py_ssize_t rank, join
    for rank in range(partition.k // TRIAL_SPACING):
        join = rank * TRIAL_SPACING + TRIAL_SPACING // 2
        promise += TRIAL_SPACING * max(-swaps.halvings[rank].change - swaps.joins[join].change, 0)
    return promise > dearness * DEAR_PROMISE * partition_cost(partition)


cdef bint is_in_flux(const Partition* partition, const Swaps* swaps) noexcept nogil:
    cdef Py_ssize_t n_moved = 0, i
    for i in range(partition.count):
        n_moved += partition.labels[i] != swaps.lists[i * LISTED]
    return n_moved > FLUX_SHARE * partition.count


cdef Status improve_many(Partition* partition, Swaps* swaps) noexcept nogil:
    """Move features only among their listed centres, which are listed anew after each round."""
    cdef Status status = list_centres(partition, swaps)
    cdef Py_ssize_t i, turn
    if status != OK:
        return status
    for i in range(partition.count):
        partition.labels[i] = swaps.lists[i * LISTED]
    status = settle_labels(partition)
    cdef double cost = partition_cost(partition), best_gain = 0, gain, least_gain
    cdef bint is_settling = True, is_dear = work_per_step(partition) > CHEAP_STEP
    for turn in range(MOST_ROUNDS_AMONG_MANY):
        if status == OK:
            status = polish_borders(partition, swaps.lists)
        gain, cost = cost - partition_cost(partition), partition_cost(partition)
        is_settling &= turn == 0 or not is_in_flux(partition, swaps)
        least_gain = min(SMALL_GAIN * cost, LATE_SHARE * best_gain) if is_settling else 0
        least_gain, best_gain = max(least_gain, TINY_GAIN * cost), max(gain, best_gain)
        if status != OK or partition.n_iter == partition.max_iter or (turn and gain <= least_gain):
            break
        swaps.cuts.entropy_price = axis_variance(partition, FEWEST_PRICED_AXES)
        status = rank_joins(partition, swaps)
        if status == OK and is_settling and is_dear and not is_in_flux(partition, swaps):
            status = rank_halvings(partition, swaps, TRIAL_SPACING)
            if not is_promising(partition, swaps):
                break
        if status == OK:
            status = rank_halvings(partition, swaps, 1)
        if status == OK:
            make_swaps(partition, swaps, False)
            status = list_centres(partition, swaps)
    regroup(partition)
    return status


cdef Status improve_partition(Partition* partition) noexcept nogil:
    """Improve on the clusters by Lloyd's steps, swaps and Hartigan's moves, and label the features.

    All three count towards max_iter, which must leave a step to take.
    """
    cdef Py_ssize_t k = partition.k, n = partition.count
    cdef bint are_many = k >= MANY_CLUSTERS
    cdef Offer* offers = <Offer*>allocate(2 * k, sizeof(Offer) + sizeof(double))
    cdef Py_ssize_t* indices = <Py_ssize_t*>allocate(2 * n + k + 1, sizeof(Py_ssize_t))
    cdef uint8_t* flags = <uint8_t*>allocate(n + k, 1)
    cdef int32_t* lists = <int32_t*>allocate(n + k, LISTED * sizeof(int32_t)) if are_many else NULL
    cdef double* numbers = <double*>(offers + 2 * k)
    cdef Status status = NO_MEMORY
    cdef Swaps swaps
    if offers != NULL and indices != NULL and flags != NULL and (lists != NULL or not are_many):
        memset(numbers, 0, k * sizeof(double))
        memset(flags, 0, n)
        swaps = Swaps(
            cuts=Cuts(0, indices + 2 * n, indices + n, flags, numbers + k), halvings=offers,
            joins=offers + k, failed=numbers, is_taken=flags + n, best_labels=indices, lists=lists,
            neighbours=NULL, is_tempted=False,
        )
        if are_many:
            swaps.neighbours = lists + n * LISTED
        status = improve_many(partition, &swaps) if are_many else improve_few(partition, &swaps)
    release(offers)
    release(indices)
    release(flags)
    release(lists)
    return status
