from birch._core.geometry.boundary cimport Geometry


cdef void describe_groups(Geometry* geometry) noexcept nogil
