from libc.stdint cimport int32_t

from birch._core.base.runtime cimport Status
from birch._core.cluster.lloyd cimport Partition


cdef Status polish_borders(Partition* partition, const int32_t* lists) noexcept nogil
