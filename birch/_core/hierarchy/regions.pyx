"""Divide features into regions that keep most near neighbours together, by repeated 2-means."""

from libc.stdlib cimport qsort
from libc.string cimport memset

from birch._core.base.runtime cimport INTERRUPTED, NO_MEMORY, OK, allocate, interrupted, release
from birch._core.geometry.features cimport MEAN, WEIGHT, add_row, squared_distance
from birch._core.geometry.kinds cimport SPHERICAL
from birch._core.index.targets cimport spread_over


cdef enum:
    MOST_IN_REGION = 2048  # the search takes time in proportion, and gains little from more
    SAMPLE = 256  # features that place the two centres
    STEPS = 4
    SMALLEST_PART = 4  # each side gets one in this many at least, which bounds the depth

cdef struct Division:
    Points features
    Py_ssize_t d
    Ranked* ranked
    int32_t* next_end
    double* sides  # two features, and two more for the next step
    Watch* watch


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>first
    cdef const Ranked* b = <const Ranked*>second
    return (a.value > b.value) - (a.value < b.value) if a.value != b.value else a.number - b.number


cdef void sort_ranked(Ranked* ranked, Py_ssize_t count) noexcept nogil:
    """From the least value to the most, and equal ones by number."""
    qsort(ranked, count, sizeof(Ranked), compare)


cdef inline const double* mean_at(const Division* division, Py_ssize_t position) noexcept nogil:
    cdef Points features = division.features
    return features.first + division.ranked[position].number * features.stride + MEAN


cdef inline double leaning(const double* mean, const double* sides, Py_ssize_t d) noexcept nogil:
    """Positive if the second side is the nearer."""
    cdef const double* second = sides + MEAN + d
    return squared_distance(mean, sides + MEAN, d) - squared_distance(mean, second + MEAN, d)


cdef const double* find_sides(
    const Division* division, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Lloyd's steps on a sample, which the first step deals out in turn."""
    cdef Py_ssize_t d = division.d, width = MEAN + d, step, i
    cdef double* sides = division.sides
    cdef double* coming = sides + 2 * width
    cdef const double* mean
    cdef bint is_second
    for step in range(STEPS + 1):
        memset(coming, 0, 2 * width * sizeof(double))
        for i in range(SAMPLE):
            mean = mean_at(division, start + spread_over(i, count))
            is_second = leaning(mean, sides, d) > 0 if step else i % 2
            add_row(coming + is_second * width, mean, 1, 0, d, SPHERICAL)
        if coming[WEIGHT] > 0 and coming[width + WEIGHT] > 0:
            sides, coming = coming, sides
    return sides


cdef Status divide(Division* division, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if count <= MOST_IN_REGION:
        division.next_end[0] = start + count
        division.next_end += 1
        return OK
    cdef const double* sides = find_sides(division, start, count)
    cdef Py_ssize_t n_first = 0, fewest = count // <int>SMALLEST_PART, i
    for i in range(start, start + count):
        division.ranked[i].value = leaning(mean_at(division, i), sides, division.d)
        n_first += division.ranked[i].value <= 0
        if interrupted(division.watch, 2 * division.d + 200):
            return INTERRUPTED
    sort_ranked(division.ranked + start, count)
    n_first = min(max(n_first, fewest), count - fewest)
    cdef Status status = divide(division, start, n_first)
    return divide(division, start + n_first, count - n_first) if status == OK else status


cdef Status divide_into_regions(
    Points features, Py_ssize_t d, Ranked* ranked, int32_t* ends, Watch* watch
) noexcept nogil:
    """Reorder the features' numbers, and write the position at which each region ends."""
    cdef double* sides = <double*>allocate(4 * (MEAN + d), sizeof(double))
    if sides == NULL:
        return NO_MEMORY
    cdef Division division = Division(features, d, ranked, ends, sides, watch)
    cdef Status status = divide(&division, 0, features.count)
    release(sides)
    return status
