"""Each entry's closest or farthest fellow: what splits and rebuilds ask of a node.

All entries are compared with one at a time, in loops that the compiler vectorises.
"""

from libc.math cimport INFINITY

from birch._core.geometry.features cimport (
    BALANCED, EUCLIDEAN, MANHATTAN, MEAN, SSE, WEIGHT, Line, is_over_cap, line_of,
)
from birch._core.geometry.tables cimport Points, gaps_among, measure_from
from birch._core.base.vector cimport DOUBLE_LANES


cdef enum:
    NARROW = 3  # up to this many features, gaps are quicker to compute than to look up
    MOST = 2 * MOST_ENTRIES + 8

cdef struct Query:
    const double* features
    Py_ssize_t count
    Py_ssize_t width
    double sign  # −1 to find the farthest
    double weight_cap
    const double* table  # of gaps, unless the rows are narrow


cdef inline void compare_all(
    Partners* partners, Query query, Measure kind, Py_ssize_t d
) noexcept nogil:
    """With d = 0 the gaps come from the table, which may be read a vector past its end."""
    cdef double columns[MEAN + NARROW][MOST]
    cdef double places[MOST]
    cdef double best[MOST]
    cdef double choices[MOST]
    cdef const double* other = query.features
    cdef double gap, delta, cost, place = 0
    cdef Py_ssize_t i, j, axis, n_vectors = (query.count + DOUBLE_LANES - 1) // DOUBLE_LANES
    cdef bint is_better
    cdef Line line
    for j in range(n_vectors * DOUBLE_LANES):
        for axis in range(MEAN + d):
            columns[axis][j] = query.features[min(j, query.count - 1) * query.width + axis]
        places[j], choices[j], best[j] = j, j, INFINITY
    for i in range(query.count):
        for j in range(n_vectors * DOUBLE_LANES):
            gap = 0 if d else query.table[i * query.count + j]
            for axis in range(MEAN, MEAN + d):
                delta = columns[axis][j] - other[axis]
                gap = delta * delta if axis == MEAN else gap + delta * delta
            line = line_of(kind, columns[WEIGHT][j], columns[SSE][j], other[WEIGHT], other[SSE])
            cost = (gap if kind == EUCLIDEAN else line.gain * gap + line.offset) * query.sign
            is_better = (cost < best[j]) & (places[j] != place)
            if kind == BALANCED:
                is_better &= not is_over_cap(
                    columns[WEIGHT][j] + other[WEIGHT], cost, query.weight_cap
                )
            choices[j] = place if is_better else choices[j]
            best[j] = cost if is_better else best[j]
        other, place = other + query.width, place + 1
    for j in range(query.count):
        partners.slots[j], partners.costs[j] = <int32_t>choices[j], best[j] * query.sign


cdef inline void compare_by_kind(
    Partners* partners, Query query, Measure kind, Py_ssize_t d
) noexcept nogil:
    if kind == EUCLIDEAN:
        compare_all(partners, query, EUCLIDEAN, d)
    elif kind == BALANCED:
        compare_all(partners, query, BALANCED, d)
    else:
        compare_all(partners, query, kind, d)


cdef void find_partners(
    Partners* partners, Query query, Measure kind, const Shape* shape, double* table
) noexcept nogil:
    cdef Py_ssize_t i, d = shape.n_features, count = query.count
    cdef const double* feature
    if kind == MANHATTAN:
        for i in range(count):
            feature = query.features + i * shape.width
            measure_from(kind, feature, query.features, count, shape, table + i * count)
        compare_by_kind(partners, query, EUCLIDEAN, 0)
    elif d == 2:
        compare_by_kind(partners, query, kind, 2)
    elif d == 3:
        compare_by_kind(partners, query, kind, 3)
    else:
        gaps_among(Points(query.features + MEAN, shape.width, count), d, table)
        compare_by_kind(partners, query, kind, 0)


cdef void find_closest(
    Partners* partners, Measure kind, const double* features, int32_t count, const Shape* shape,
    double weight_cap, double* table,
) noexcept nogil:
    """The cap binds only under BALANCED. `table` is scratch for count² + 8 numbers."""
    find_partners(
        partners, Query(features, count, shape.width, 1, weight_cap, table), kind, shape, table
    )


cdef void find_farthest(
    Partners* partners, Measure kind, const double* features, int32_t count, const Shape* shape,
    double* table,
) noexcept nogil:
    find_partners(
        partners, Query(features, count, shape.width, -1, INFINITY, table), kind, shape, table
    )
