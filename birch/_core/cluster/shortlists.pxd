from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points


cdef enum:
    LISTED = 8  # centres for each point; a row hardly ever moves on to any other
    MANY_CLUSTERS = 256  # from here on, steps among the listed centres beat steps among all

cdef Status draw_shortlists(
    Points points, Points centres, Py_ssize_t d, int32_t* lists, int n_threads, Watch* watch
) noexcept nogil
