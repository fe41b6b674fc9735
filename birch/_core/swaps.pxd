from birch._core.lloyd cimport Partition
from birch._core.runtime cimport Status


cdef Status refine_partition(Partition* partition) noexcept nogil
