from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points


cdef struct Ranked:
    double value
    int32_t number


cdef void sort_ranked(Ranked* ranked, Py_ssize_t count) noexcept nogil
cdef Status divide_into_regions(
    Points features, Py_ssize_t d, Ranked* ranked, int32_t* ends, Watch* watch
) noexcept nogil
