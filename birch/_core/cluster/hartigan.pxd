from birch._core.base.runtime cimport Status
from birch._core.cluster.lloyd cimport Partition


cdef Status polish_borders(Partition* partition) noexcept nogil
