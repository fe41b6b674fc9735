from birch._core.base.runtime cimport Status, Watch
from birch._core.index.targets cimport Query, Targets


cdef enum:
    STALE = 255  # flags a target whose lane is to be written

# Centroids of bits, turned on their side: tiles of as many centroids as a vector has bits.
cdef struct Columns:
    char** tiles  # allocations, in which the tiles are aligned
    Py_ssize_t n_tiles
    Py_ssize_t capacity


cdef void release_columns(Columns* columns) noexcept nogil
cdef Status renew_columns(
    Columns* columns, const Targets* targets, unsigned char* is_stale, int n_threads
) noexcept nogil
cdef Status search_columns(
    const Columns* columns, const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil
