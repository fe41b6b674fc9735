"""Estimate, from each feature and its neighbours, how closely its rows lie together.

After the Data Bubbles of Breunig and others: among n rows of diameter e in d dimensions, the k-th
neighbour lies about e·(k/n)^(1/d) away. With one row in each feature, the core distances are exact.
"""

from libc.math cimport INFINITY, pow, sqrt

from birch._core.base.runtime cimport NO_MEMORY, allocate, release
from birch._core.density.boxes cimport LEAF, Stretch, Walker, for_each_leaf, members_of, walk_from
from birch._core.geometry.features cimport SSE, WEIGHT


# The rows of a heavy feature reach this many deviations out, a little past the edge of an even
# disc, and have 1.4 times as many neighbours as it holds, since features overlap. Both were set by
# the agreement with HDBSCAN on real places, over several sizes and orders.
cdef double SLACK_DEVIATIONS = 2.2
cdef double OVERLAP = 1.4
cdef double ENOUGH = 1 - 1e-9  # of min_samples, since fractional weights add up with rounding

cdef struct Neighbour:
    double square
    const Bubble* bubble

# The fewest nearest features that weigh enough, in a heap with the farthest on top.
cdef struct Crowd:
    Neighbour* heap
    Py_ssize_t count
    double weight
    double bound  # the squared distance that a newcomer must beat

cdef struct Census:
    const Boxes* boxes
    Bubble* bubbles
    double min_samples
    double exponent  # 2 / d
    Neighbour* heaps  # LEAF for each thread
    Py_ssize_t capacity  # of a heap

cdef struct Visit:
    const Census* census
    Py_ssize_t count
    Crowd crowds[LEAF]
    double bound


cdef inline double counted(const Census* census, Neighbour neighbour) noexcept nogil:
    """Capped, so that no huge weight swallows the digits of the others."""
    return min(neighbour.bubble.weight, census.min_samples)


cdef inline void drop_farthest(Crowd* crowd) noexcept nogil:
    cdef Neighbour* heap = crowd.heap
    cdef Py_ssize_t at = 0, child = 1
    crowd.count -= 1
    cdef Neighbour last = heap[crowd.count]
    while child < crowd.count:
        child += child + 1 < crowd.count and heap[child + 1].square > heap[child].square
        if heap[child].square <= last.square:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = last


cdef inline void admit(const Census* census, Crowd* crowd, Neighbour newcomer) noexcept nogil:
    cdef Neighbour* heap = crowd.heap
    cdef Py_ssize_t at = crowd.count
    cdef double enough = ENOUGH * census.min_samples
    while at and newcomer.square > heap[(at - 1) // 2].square:
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
    heap[at], crowd.count = newcomer, crowd.count + 1
    crowd.weight += counted(census, newcomer)
    while crowd.count == census.capacity or crowd.weight - counted(census, heap[0]) >= enough:
        crowd.weight -= counted(census, heap[0])
        drop_farthest(crowd)
    if crowd.weight >= enough:
        crowd.bound = heap[0].square


cdef bint wants(void* context, Py_ssize_t node, double square) noexcept nogil:
    return square < (<const Visit*>context).bound


cdef void meet(void* context, Stretch others, const double* squares) noexcept nogil:
    cdef Visit* visit = <Visit*>context
    cdef const Bubble* bubbles = visit.census.bubbles + others.start
    cdef Crowd* crowd
    cdef Py_ssize_t i, j
    visit.bound = 0
    for i in range(visit.count):
        crowd = &visit.crowds[i]
        for j in range(others.stop - others.start):
            if squares[i * LEAF + j] < crowd.bound:
                admit(visit.census, crowd, Neighbour(squares[i * LEAF + j], bubbles + j))
        visit.bound = max(visit.bound, crowd.bound)


cdef double core_of(const Census* census, const Bubble* own, const Crowd* crowd) noexcept nogil:
    """The farthest feature is needed only in part, and the nearer of its rows come first."""
    cdef Neighbour last = crowd.heap[0]
    cdef double square = last.square + own.variance + last.bubble.variance
    if last.bubble.variance == 0:
        return sqrt(square)
    cdef double weight = crowd.weight - counted(census, last) + OVERLAP * last.bubble.weight
    return sqrt(square * pow(min(census.min_samples / weight, 1.0), census.exponent))


cdef void count_around(void* context, Py_ssize_t leaf, int thread) noexcept nogil:
    cdef const Census* census = <const Census*>context
    cdef Stretch own = members_of(census.boxes, leaf)
    cdef Neighbour* heaps = census.heaps + thread * LEAF * census.capacity
    cdef Visit visit
    cdef Py_ssize_t i
    visit.census, visit.count, visit.bound = census, own.stop - own.start, INFINITY
    for i in range(visit.count):
        visit.crowds[i] = Crowd(heaps + i * census.capacity, 0, 0, INFINITY)
    walk_from(census.boxes, leaf, Walker(&visit, wants, meet))
    for i in range(visit.count):
        census.bubbles[own.start + i].core = core_of(
            census, census.bubbles + own.start + i, &visit.crowds[i]
        )


cdef Bubble bubble_of(const double* feature, Py_ssize_t n_dimensions) noexcept nogil:
    cdef double weight = feature[WEIGHT], variance = feature[SSE] / weight
    cdef double share = min(1 / weight, 1.0)  # of one row
    cdef double slack = SLACK_DEVIATIONS * (1 - sqrt(share)) * sqrt(variance / n_dimensions)
    return Bubble(weight, variance, slack, variance * pow(share, 2.0 / n_dimensions), 0)


cdef Status blow_bubbles(
    Bubble* bubbles, const Boxes* boxes, Points features, Py_ssize_t n_dimensions,
    double min_samples, int n_threads, Watch* watch,
) noexcept nogil:
    """Write a bubble for each place. If all the weight is under min_samples, it has to do."""
    cdef double lightest = INFINITY
    cdef Py_ssize_t place
    for place in range(boxes.count):
        bubbles[place] = bubble_of(
            features.first + boxes.order[place] * features.stride, n_dimensions
        )
        lightest = min(lightest, bubbles[place].weight)
    cdef Py_ssize_t capacity = <Py_ssize_t>min(min_samples / lightest, <double>boxes.count) + 2
    cdef Census census = Census(
        boxes, bubbles, min_samples, 2.0 / n_dimensions,
        <Neighbour*>allocate(capacity, n_threads * LEAF * sizeof(Neighbour)), capacity,
    )
    if census.heaps == NULL:
        return NO_MEMORY
    cdef Status status = for_each_leaf(boxes, count_around, &census, n_threads, watch)
    release(census.heaps)
    return status
