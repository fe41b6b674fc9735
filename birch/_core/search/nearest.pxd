from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.search.keys cimport KEYS_AT_ONCE, Candidates


cdef inline Py_ssize_t key_floats(Py_ssize_t n_candidates, Py_ssize_t d) noexcept nogil:
    """Return the scratch that find_nearest needs at the widest vector level."""
    cdef Py_ssize_t lanes = 16, tile_rows = 2 * lanes, stride = d + lanes
    cdef Py_ssize_t per_key = stride + 3 + tile_rows  # values, norm, gain, offset and dot products
    return (n_candidates + KEYS_AT_ONCE) * per_key + tile_rows * stride + lanes


cdef void find_nearest(
    const Candidates* candidates, const Rows* rows, const int32_t* order, Py_ssize_t n_rows,
    int32_t* choices, float* scratch,
) noexcept nogil
