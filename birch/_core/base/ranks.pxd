# The least, the most and the order of a few numbers. Of equal ones, the first comes first.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from birch._core.base.vector cimport (
    DOUBLE_LANES, least_double, load_doubles, min_doubles, spread_double, vdouble,
)


cdef enum:
    STRETCH = 32  # values between two folds of the lanes; a node's entries are one stretch


cdef inline Py_ssize_t index_of_extreme(
    const double* values, Py_ssize_t count, double sign
) noexcept nogil:
    # Find the first stretch that holds the extreme without branching, then look inside it.
    cdef vdouble lanes, part
    cdef double value, best = INFINITY
    cdef Py_ssize_t start = 0, i, index = 0, last = count - DOUBLE_LANES
    if last < 0:
        for i in range(count):
            best = min(values[i] * sign, best)
    while last >= 0 and start < count:
        lanes = spread_double(INFINITY)
        for i in range(STRETCH // DOUBLE_LANES):
            part = load_doubles(values + min(start + i * DOUBLE_LANES, last))
            lanes = min_doubles(part * spread_double(sign), lanes)
        value = least_double(lanes)
        index = start if value < best else index
        best = min(value, best)
        start += STRETCH
    while index < count - 1 and values[index] * sign != best:
        index += 1
    return index


cdef inline Py_ssize_t index_of_least(const double* values, Py_ssize_t count) noexcept nogil:
    return index_of_extreme(values, count, 1)


cdef inline Py_ssize_t index_of_most(const double* values, Py_ssize_t count) noexcept nogil:
    return index_of_extreme(values, count, -1)


cdef inline double value_of_rank(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Hoare's selection, which reorders the values."""
    cdef Py_ssize_t low = 0, high = count - 1, i, j
    cdef double pivot
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low = i if j < rank else low
        high = j if rank < i else high
    return values[rank]


cdef inline void sort_indices(int32_t* order, const double* values, int32_t count) noexcept nogil:
    """Write the indices of the values from least to most, by insertion."""
    cdef int32_t i, at
    for i in range(count):
        at = i
        while at and values[order[at - 1]] > values[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i
