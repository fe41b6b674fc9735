from birch._core.base.runtime cimport Status
from birch._core.cluster.lloyd cimport Partition


cdef enum:
    MOST_STEPS = 1000  # a max_iter for callers without one: far more than the tolerance ever needs

cdef Status improve_partition(Partition* partition) noexcept nogil
