from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points


cdef enum:
    LISTED = 8  # centres for each point; a row hardly ever moves on to any other
    MANY_CLUSTERS = 256  # from here on, steps among the listed centres beat steps among all

cdef Status draw_shortlists(
    const Rows* points, Py_ssize_t n_points, Points centres, float margin, int32_t* lists,
    int n_threads, Watch* watch,
) noexcept nogil
