from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.merges cimport Linkage, Merge
from birch._core.hierarchy.pairs cimport Clusters


cdef Status open_clusters(
    Clusters* clusters, Points entries, Py_ssize_t d, Linkage linkage, int n_threads, Watch* watch
) noexcept nogil
cdef void close_clusters(Clusters* clusters) noexcept nogil
cdef Status merge_in_stages(
    Clusters* clusters, Merge* merges, Py_ssize_t fewest, double bound, bint is_exact
) noexcept nogil
