# The distances D0 to D4 and the absorption criteria between features. All but D1 are kept squared.
from libc.math cimport sqrt

from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, separation, squared_diameter
from birch._core.geometry.kinds cimport (
    BALANCED, BY_CHORD, BY_D0, BY_D2, BY_D4, D0, D1, D2, D3, D4, DIAMETER, RADIUS, Absorption,
    Distance,
)

ctypedef fused Measure:
    Distance
    Absorption

# Any measure between two features is gain · separation + offset.
cdef struct Cost:
    double gain
    double offset


cdef inline double balancing_share() noexcept nogil:
    """Of S in `balanced`. Under D4 alone an entry grows without end; this stops it at an S of
    some 300 T², and hardly touches merges between light entries."""
    return 0.003


cdef inline bint is_manhattan(Measure kind) noexcept nogil:
    if Measure is Distance:
        return kind == D1
    else:
        return False


cdef inline Distance distance_behind(Absorption kind) noexcept nogil:
    """Return the distance that a criterion other than RADIUS, BALANCED and BY_CHORD bounds."""
    return D0 if kind == BY_D0 else D2 if kind == BY_D2 else D4 if kind == BY_D4 else D3


cdef inline Cost cost_of_distance(
    Distance kind, double weight_a, double sse_a, double weight_b, double sse_b
) noexcept nogil:
    if kind == D0 or kind == D1:
        return Cost(1, 0)
    if kind == D2:
        return Cost(1, sse_a / weight_a + sse_b / weight_b)
    cdef double weight = weight_a + weight_b
    cdef double growth = weight_a * (weight_b / weight)  # of S, per unit of squared distance
    if kind == D4:
        return Cost(growth, -0.0)  # unlike 0, the compiler need not add that
    return Cost(squared_diameter(weight, growth), squared_diameter(weight, sse_a + sse_b))


cdef inline Cost cost_of_chord(double variance_a, double variance_b) noexcept nogil:
    """The mean of unit vectors has the squared length 1 − S/n, here kept just above 0."""
    cdef double a = sqrt(max(1 - variance_a, 1e-16)), b = sqrt(max(1 - variance_b, 1e-16))
    cdef double step = (variance_a - variance_b) / (a + b)  # b − a, with its digits
    return Cost(1 / (a * b), -step * step / (a * b))


cdef inline Cost cost_of(
    Measure kind, double weight_a, double sse_a, double weight_b, double sse_b
) noexcept nogil:
    cdef double growth
    if Measure is Distance:
        return cost_of_distance(kind, weight_a, sse_a, weight_b, sse_b)
    else:
        if kind == BY_CHORD:
            return cost_of_chord(sse_a / weight_a, sse_b / weight_b)
        if kind != BALANCED and kind != RADIUS:
            return cost_of_distance(distance_behind(kind), weight_a, sse_a, weight_b, sse_b)
        growth = cost_of_distance(D4, weight_a, sse_a, weight_b, sse_b).gain
        if kind == BALANCED:
            return Cost(growth, balancing_share() * (sse_a + sse_b))
        return Cost(growth / (weight_a + weight_b), (sse_a + sse_b) / (weight_a + weight_b))


cdef inline double measure_at(
    Measure kind, const double* a, double weight_b, double sse_b, double apart
) noexcept nogil:
    """`apart` is the separation of the two means."""
    cdef Cost cost = cost_of(kind, a[WEIGHT], a[SSE], weight_b, sse_b)
    return cost.gain * apart + cost.offset


cdef inline double measure(
    Distance kind, const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    return measure_at(kind, a, b[WEIGHT], b[SSE], separation(kind == D1, b + MEAN, a + MEAN, d))


cdef inline double squared_extent(Absorption absorption, const double* feature) noexcept nogil:
    """Return what T² bounds in a single feature: 0 if the criterion speaks only of pairs."""
    if absorption == RADIUS:
        return feature[SSE] / feature[WEIGHT]
    return squared_diameter(feature[WEIGHT], feature[SSE]) if absorption == DIAMETER else 0


cdef inline bint is_over_cap(double weight, double cost, double weight_cap) noexcept nogil:
    """Whether a merge is too heavy. Copies of one row, which cost nothing, always stay together."""
    return (weight > weight_cap) & (cost > 0)
