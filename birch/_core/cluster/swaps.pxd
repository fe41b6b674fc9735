from birch._core.cluster.lloyd cimport Partition
from birch._core.base.runtime cimport Status


cdef Status refine_partition(Partition* partition) noexcept nogil
