from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.merges cimport Linkage


# The clusters of an agglomeration in stages. Ids are as SciPy numbers clusters. Each cluster has a
# row in the table, except under single linkage, where the rows remain the entries.
cdef struct Clusters:
    Linkage linkage
    Py_ssize_t d
    Points entries
    Points table  # spherical features; under complete linkage, of the members' bare means
    int32_t* ids  # by row
    int32_t* rows  # by id
    int32_t* parents  # by id: a later cluster that holds it, or itself
    int32_t* members  # by id: one of its entries
    int32_t* next_member  # by entry: the entries of a cluster form a ring
    int n_threads
    Watch* watch

cdef struct Pair:
    double square  # of the height at which they would merge
    int32_t first  # ids
    int32_t second

# All pairs below the horizon, and perhaps some on it.
cdef struct Pairs:
    Pair* items
    Py_ssize_t count
    Py_ssize_t capacity
    double horizon  # squared


cdef inline const double* feature_at(Points points, Py_ssize_t row) noexcept nogil:
    return points.first + row * points.stride


cdef double squared_height(
    const Clusters* clusters, int32_t a, int32_t b, double q, double horizon, Watch* watch
) noexcept nogil
cdef Status find_pairs(const Clusters* clusters, Pairs* pairs, bint is_exact) noexcept nogil
