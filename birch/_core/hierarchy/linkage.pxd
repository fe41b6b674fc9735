from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.merges cimport (
    AVERAGE, CENTROID, COMPLETE, SINGLE, WARD, WEIGHTED, Linkage, Merge, is_linkage,
)


cdef enum:
    MOST_MATRIX_ENTRIES = 16384  # 2 GiB of distances

# What a caller can do without, which counts only where the features are many.
cdef struct Leeway:
    double bound  # merges up to this height must be exact
    bint may_stop  # those above it may get an infinite height
    bint is_start  # the clusters will be refined, so a rough dendrogram will do


cdef Status agglomerate(
    Leeway leeway, Points features, Py_ssize_t d, Linkage linkage, Merge* merges, int n_threads,
    Watch* watch,
) noexcept nogil
