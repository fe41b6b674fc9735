from libc.stdint cimport int32_t

from birch._core.geometry.features cimport Measure, Shape
from birch._core.tree.options cimport MOST_ENTRIES


# For each of the entries of one or two nodes, another of them and the measure between the two.
# An entry with no partner has itself, at an infinite cost.
cdef struct Partners:
    int32_t slots[2 * MOST_ENTRIES]
    double costs[2 * MOST_ENTRIES]


cdef void find_closest(
    Partners* partners, Measure kind, const double* features, int32_t count, const Shape* shape,
    double weight_cap, double* table,
) noexcept nogil
cdef void find_farthest(
    Partners* partners, Measure kind, const double* features, int32_t count, const Shape* shape,
    double* table,
) noexcept nogil
