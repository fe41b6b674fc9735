from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.index.targets cimport Query, Targets


cdef Status try_every_target(
    const Targets* targets, const Query* query, const int32_t* items, Py_ssize_t n_items,
    int n_threads, Watch* watch,
) noexcept nogil
