"""Build the boxes by median cuts, and walk them from the nearest outwards."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.string cimport memcpy

from birch._core.base.ranks cimport value_of_rank
from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.geometry.features cimport MEAN
from birch._core.geometry.tables cimport squares_between


cdef double STRETCH_WORK = 1e9  # multiply-adds between two looks for Ctrl-C, if nothing is pruned

cdef struct Cutting:
    Boxes* boxes
    Points features
    double* values


cdef inline const double* mean_at(const Cutting* cutting, Py_ssize_t place) noexcept nogil:
    return cutting.features.first + cutting.boxes.order[place] * cutting.features.stride + MEAN


cdef Py_ssize_t fit_box(const Cutting* cutting, Py_ssize_t node, Stretch places) noexcept nogil:
    """Return the axis along which the box is longest."""
    cdef Py_ssize_t d = cutting.boxes.d, longest = 0, place, j
    cdef double* low = cutting.boxes.corners + 2 * d * node
    cdef double* high = low + d
    cdef const double* mean
    for j in range(d):
        low[j], high[j] = INFINITY, -INFINITY
    for place in range(places.start, places.stop):
        mean = mean_at(cutting, place)
        for j in range(d):
            low[j], high[j] = min(low[j], mean[j]), max(high[j], mean[j])
    for j in range(d):
        longest = j if high[j] - low[j] > high[longest] - low[longest] else longest
    return longest


cdef void cut(
    const Cutting* cutting, Py_ssize_t node, Py_ssize_t first_leaf, Py_ssize_t n_leaves
) noexcept nogil:
    cdef Boxes* boxes = cutting.boxes
    cdef Py_ssize_t start = members_of(boxes, first_leaf).start, half = n_leaves // 2, place
    cdef Py_ssize_t stop = members_of(boxes, first_leaf + n_leaves).start
    cdef Py_ssize_t axis = fit_box(cutting, node, Stretch(start, stop))
    if n_leaves == 1:
        return
    for place in range(start, stop):
        cutting.values[place - start] = mean_at(cutting, place)[axis]
    cdef Py_ssize_t rank = members_of(boxes, first_leaf + half).start - start
    cdef double median = value_of_rank(cutting.values, stop - start, rank), value
    place = start
    while place < stop:  # the lesser go first and the greater last, so that ties lie between
        value = mean_at(cutting, place)[axis]
        if value > median:
            stop -= 1
            boxes.order[place], boxes.order[stop] = boxes.order[stop], boxes.order[place]
            continue
        if value < median:
            boxes.order[place], boxes.order[start] = boxes.order[start], boxes.order[place]
            start += 1
        place += 1
    cut(cutting, 2 * node + 1, first_leaf, half)
    cut(cutting, 2 * node + 2, first_leaf + half, half)


cdef Status open_boxes(Boxes* boxes, Points features, Py_ssize_t d) noexcept nogil:
    """There is a feature at least. The boxes must be closed, even after an error."""
    cdef Py_ssize_t n = features.count, n_leaves = 1, place
    while n_leaves * LEAF < n:
        n_leaves *= 2
    cdef Py_ssize_t n_doubles = (n + 4 * n_leaves) * d
    cdef double* means = <double*>allocate(n_doubles + n, sizeof(double))
    boxes[0] = Boxes(n, d, n_leaves, means, means + n * d, <int32_t*>(means + n_doubles))
    if means == NULL:
        return NO_MEMORY
    cdef Cutting cutting = Cutting(boxes, features, means)
    for place in range(n):
        boxes.order[place] = place
    cut(&cutting, 0, 0, n_leaves)
    for place in range(n):
        memcpy(means + place * d, mean_at(&cutting, place), d * sizeof(double))
    return OK


cdef void close_boxes(Boxes* boxes) noexcept nogil:
    release(boxes.means)


cdef inline double square_between(const Boxes* boxes, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t d = boxes.d, j
    cdef const double* first = boxes.corners + 2 * d * a
    cdef const double* second = boxes.corners + 2 * d * b
    cdef double square = 0, gap
    for j in range(d):
        gap = max(first[j] - second[d + j], second[j] - first[d + j], 0.0)
        square += gap * gap
    return square


cdef inline Points means_of(const Boxes* boxes, Stretch places) noexcept nogil:
    return Points(boxes.means + places.start * boxes.d, boxes.d, places.stop - places.start)


cdef void introduce(
    const Boxes* boxes, Py_ssize_t leaf, Py_ssize_t other, const Walker* walker
) noexcept nogil:
    cdef double squares[LEAF * LEAF]
    cdef Stretch others = members_of(boxes, other)
    squares_between(
        means_of(boxes, members_of(boxes, leaf)), means_of(boxes, others), boxes.d, squares, LEAF
    )
    walker.meet(walker.context, others, squares)


cdef void descend(
    const Boxes* boxes, Py_ssize_t leaf, Py_ssize_t node, double square, const Walker* walker
) noexcept nogil:
    if not walker.wants(walker.context, node, square):
        return
    if node >= node_of(boxes, 0):
        introduce(boxes, leaf, node - node_of(boxes, 0), walker)
        return
    cdef Py_ssize_t left = 2 * node + 1
    cdef double to_left = square_between(boxes, node_of(boxes, leaf), left)
    cdef double to_right = square_between(boxes, node_of(boxes, leaf), left + 1)
    descend(boxes, leaf, left + (to_right < to_left), min(to_left, to_right), walker)
    descend(boxes, leaf, left + (to_right >= to_left), max(to_left, to_right), walker)


cdef void walk_from(const Boxes* boxes, Py_ssize_t leaf, Walker walker) noexcept nogil:
    """Meet the leaf itself, and then the sibling of each node on the way up."""
    cdef Py_ssize_t node = node_of(boxes, leaf), sibling
    descend(boxes, leaf, node, 0, &walker)
    while node:
        sibling = node + 1 if node % 2 else node - 1
        descend(boxes, leaf, sibling, square_between(boxes, node_of(boxes, leaf), sibling), &walker)
        node = (node - 1) // 2


cdef Status for_each_leaf(
    const Boxes* boxes, LeafJob job, void* context, int n_threads, Watch* watch
) noexcept nogil:
    cdef double leaf_work = LEAF * (boxes.d + 4.0) * boxes.count
    cdef Py_ssize_t stretch = (<Py_ssize_t>(STRETCH_WORK / leaf_work) + 1) * n_threads
    cdef Py_ssize_t start = 0, stop, leaf
    while start < boxes.n_leaves:
        stop = min(start + stretch, boxes.n_leaves)
        for leaf in prange(start, stop, num_threads=n_threads, schedule="dynamic"):
            job(context, leaf, threadid())
        if interrupted(watch, (stop - start) * leaf_work):
            return INTERRUPTED
        start = stop
    return OK
