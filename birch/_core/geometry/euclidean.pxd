from birch._core.geometry.boundary cimport Geometry


cdef void describe_features(Geometry* geometry) noexcept nogil
