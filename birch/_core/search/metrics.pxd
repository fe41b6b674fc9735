from birch._core.geometry.boundary cimport Geometry
from birch._core.geometry.kinds cimport Absorption, Covariance, Distance, Metric


cdef Geometry make_geometry(
    Metric metric, Py_ssize_t n_features, Covariance covariance, Distance routing,
    Absorption absorption,
) noexcept nogil
