from birch._core.base.runtime cimport Status
from birch._core.cluster.lloyd cimport Partition


cdef bint may_stick(const Partition* partition) noexcept nogil
cdef Status slide_centres(Partition* partition) noexcept nogil
