"""Each feature's closest or farthest fellow: what splits and rebuilds ask of a node.

A group of features is compared with one at a time, in loops that the compiler vectorises.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from birch._core.base.vector cimport DOUBLE_LANES
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, Shape
from birch._core.geometry.kinds cimport BALANCED, BY_CHORD, D0, D1, RADIUS, SPHERICAL, Absorption
from birch._core.geometry.measures cimport Cost, cost_of, distance_behind, is_over_cap
from birch._core.geometry.tables cimport measure_from, squares_among


cdef enum:
    NARROW = 3  # up to this many features, distances are quicker to compute than to look up
    GROUP = 128  # features whose columns lie on the stack, where no store can alias them


cdef inline void pair_group(
    Partners partners, Pairing pairing, Measure kind, Py_ssize_t start, Py_ssize_t d
) noexcept nogil:
    """With d = 0 the separations come from the table."""
    cdef double columns[MEAN + NARROW][GROUP]
    cdef double places[GROUP]
    cdef double best[GROUP]
    cdef double choices[GROUP]
    cdef const double* other = pairing.features.first
    cdef Py_ssize_t count = pairing.features.count, stride = pairing.features.stride, i, j, axis
    cdef Py_ssize_t size = min(GROUP, count - start)
    cdef Py_ssize_t n_vectors = (size + DOUBLE_LANES - 1) // DOUBLE_LANES
    cdef double apart, delta, value, place = 0
    cdef bint is_better
    cdef Cost cost
    for j in range(n_vectors * DOUBLE_LANES):
        for axis in range(MEAN + d):
            columns[axis][j] = other[min(start + j, count - 1) * stride + axis]
        places[j], choices[j], best[j] = start + j, start + j, INFINITY
    for i in range(count):
        for j in range(n_vectors * DOUBLE_LANES):
            apart = 0 if d else pairing.table[i * count + start + j]
            for axis in range(MEAN, MEAN + d):
                delta = columns[axis][j] - other[axis]
                apart = delta * delta if axis == MEAN else apart + delta * delta
            cost = cost_of(kind, columns[WEIGHT][j], columns[SSE][j], other[WEIGHT], other[SSE])
            value = (cost.gain * apart + cost.offset) * pairing.sign
            is_better = (value < best[j]) & (places[j] != place)
            if Measure is Absorption:
                is_better &= kind != BALANCED or not is_over_cap(
                    columns[WEIGHT][j] + other[WEIGHT], value, pairing.weight_cap
                )
            choices[j] = place if is_better else choices[j]
            best[j] = value if is_better else best[j]
        other, place = other + stride, place + 1
    for j in range(size):
        partners.slots[start + j] = <int32_t>choices[j]
        partners.costs[start + j] = best[j] * pairing.sign


cdef inline void pair_by_width(
    Partners partners, Pairing pairing, Measure kind, Py_ssize_t d
) noexcept nogil:
    cdef Points means = pairing.features
    cdef Py_ssize_t start = 0
    means.first += MEAN
    if d not in (0, 2, 3):
        squares_among(means, d, pairing.table)
    while start < means.count:
        if d == 2:
            pair_group(partners, pairing, kind, start, 2)
        elif d == 3:
            pair_group(partners, pairing, kind, start, 3)
        else:
            pair_group(partners, pairing, kind, start, 0)
        start += GROUP


cdef void tabulate_manhattan(Pairing pairing) noexcept nogil:
    cdef Points features = pairing.features
    cdef Shape shape = Shape(pairing.n_features, features.stride, SPHERICAL)
    cdef Py_ssize_t i
    for i in range(features.count):
        measure_from(
            D1, features.first + i * features.stride, features.first, features.count, &shape,
            pairing.table + i * features.count,
        )


cdef void pair_features(Partners partners, Pairing pairing, Measure kind) noexcept nogil:
    """The common measures are passed on as constants, and so get code of their own."""
    if Measure is Absorption:
        if kind == BALANCED:
            pair_by_width(partners, pairing, BALANCED, pairing.n_features)
        elif kind == RADIUS:
            pair_by_width(partners, pairing, RADIUS, pairing.n_features)
        elif kind == BY_CHORD:
            pair_by_width(partners, pairing, BY_CHORD, pairing.n_features)
        else:
            pair_features(partners, pairing, distance_behind(kind))
    elif kind == D0 or kind == D1:
        if kind == D1:
            tabulate_manhattan(pairing)
        pair_by_width(partners, pairing, D0, 0 if kind == D1 else pairing.n_features)
    else:
        pair_by_width(partners, pairing, kind, pairing.n_features)
