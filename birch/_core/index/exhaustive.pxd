from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.index.targets cimport Query, Targets
from birch._core.search.keys cimport Candidates


cdef void try_group(
    const Candidates* group, const int32_t* numbers, const Query* query, const int32_t* items,
    Py_ssize_t n_items, float* keys,
) noexcept nogil
cdef Status try_every_target(
    const Targets* targets, const Query* query, const int32_t* items, Py_ssize_t n_items,
    int n_threads, Watch* watch,
) noexcept nogil
