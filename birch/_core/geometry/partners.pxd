from birch._core.geometry.boundary cimport Partners
from birch._core.geometry.measures cimport Measure
from birch._core.geometry.tables cimport Points


# Whom to pair, and how.
cdef struct Pairing:
    Points features
    Py_ssize_t n_features
    double sign  # 1 to find the closest, −1 for the farthest
    double weight_cap  # binds only under BALANCED
    double* table  # scratch of table_size


cdef inline Py_ssize_t table_size(Py_ssize_t count) noexcept nogil:
    """A square table, which is read up to the widest vector past its end."""
    return count * count + 8


cdef void pair_features(Partners partners, Pairing pairing, Measure kind) noexcept nogil
