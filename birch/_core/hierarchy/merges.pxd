# The linkages, and what they make.
from birch.capi cimport (
    BIRCH_AVERAGE, BIRCH_CENTROID, BIRCH_COMPLETE, BIRCH_SINGLE, BIRCH_WARD, BIRCH_WEIGHTED,
)


cdef enum Linkage:
    WARD = BIRCH_WARD
    AVERAGE = BIRCH_AVERAGE  # UPGMA on D2²
    WEIGHTED = BIRCH_WEIGHTED  # WPGMA on D0²
    CENTROID = BIRCH_CENTROID
    SINGLE = BIRCH_SINGLE
    COMPLETE = BIRCH_COMPLETE

# One row of SciPy's linkage matrix.
cdef struct Merge:
    double first
    double second
    double height
    double size


cdef inline bint is_linkage(int code) noexcept nogil:
    return code in (WARD, AVERAGE, WEIGHTED, CENTROID, SINGLE, COMPLETE)


cdef inline bint follows_from_features(Linkage linkage) noexcept nogil:
    """The other linkages need the distances between the clusters' members."""
    return linkage == WARD or linkage == AVERAGE or linkage == CENTROID


cdef inline double ward_factor(double weight_a, double weight_b) noexcept nogil:
    """Turns the squared distance of two means into 2·D4²."""
    return 2 * weight_a * (weight_b / (weight_a + weight_b))
