from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points
from birch.capi cimport (
    BIRCH_AVERAGE, BIRCH_CENTROID, BIRCH_COMPLETE, BIRCH_SINGLE, BIRCH_WARD, BIRCH_WEIGHTED,
)


cdef enum:
    MOST_MATRIX_ENTRIES = 16384  # 2 GiB of distances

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


cdef inline bint needs_matrix(Linkage linkage) noexcept nogil:
    """Whether a linkage needs all pairs of distances, because features do not determine it."""
    return linkage == WEIGHTED or linkage == SINGLE or linkage == COMPLETE


cdef Status agglomerate(
    Points features, Py_ssize_t d, Linkage linkage, Merge* merges, int n_threads, Watch* watch
) noexcept nogil
