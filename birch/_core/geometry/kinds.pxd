# The choices that make up a geometry. Those of the C API take their numbers from birch.h.
from birch.capi cimport (
    BIRCH_BALANCED, BIRCH_COSINE, BIRCH_DIAG, BIRCH_DIAMETER, BIRCH_EUCLIDEAN, BIRCH_FULL,
    BIRCH_GEOGRAPHIC, BIRCH_INTERCLUSTER, BIRCH_INTRACLUSTER, BIRCH_MANHATTAN, BIRCH_RADIUS,
    BIRCH_SPHERICAL, BIRCH_TANIMOTO, BIRCH_VARIANCE,
)


# What rows are, and how far apart.
cdef enum Metric:
    EUCLIDEAN = BIRCH_EUCLIDEAN
    COSINE = BIRCH_COSINE
    GEOGRAPHIC = BIRCH_GEOGRAPHIC
    TANIMOTO = BIRCH_TANIMOTO

# How much of S an entry keeps.
cdef enum Covariance:
    SPHERICAL = BIRCH_SPHERICAL
    DIAG = BIRCH_DIAG
    FULL = BIRCH_FULL

# The paper's distances between entries, by which a row finds its way down.
cdef enum Distance:
    D0 = BIRCH_EUCLIDEAN  # between the means
    D1 = BIRCH_MANHATTAN
    D2 = BIRCH_INTERCLUSTER  # between a row of each
    D3 = BIRCH_INTRACLUSTER  # between two rows of the union
    D4 = BIRCH_VARIANCE  # the growth of S

# What T bounds when two entries merge.
cdef enum Absorption:
    BY_D0 = BIRCH_EUCLIDEAN
    BY_D2 = BIRCH_INTERCLUSTER
    BY_D4 = BIRCH_VARIANCE
    DIAMETER = BIRCH_DIAMETER  # of the union
    RADIUS = BIRCH_RADIUS  # of the union
    BALANCED = BIRCH_BALANCED  # D4, plus a share of both S that limits what one entry may hold
    BY_CHORD = -2  # what BY_D0 means on the sphere: between the means, scaled to unit length


cdef inline bint is_metric(int code) noexcept nogil:
    """Of real-valued rows."""
    return code in (EUCLIDEAN, COSINE, GEOGRAPHIC)


cdef inline bint is_covariance(int code) noexcept nogil:
    return code in (SPHERICAL, DIAG, FULL)


cdef inline bint is_distance(int code) noexcept nogil:
    return code in (D0, D1, D2, D3, D4)


cdef inline bint is_absorption(int code) noexcept nogil:
    return code in (BY_D0, BY_D2, BY_D4, DIAMETER, RADIUS, BALANCED)
