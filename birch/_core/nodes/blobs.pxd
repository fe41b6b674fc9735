from birch._core.base.runtime cimport Status
from birch._core.nodes.pages cimport Pages


cdef inline bint has_run_out(const Pages* pages) noexcept nogil:
    """Whether some entry has refused another only for want of memory."""
    return pages.geometry.store != NULL and pages.geometry.store.has_failed


cdef Status own_blobs(Pages* pages) noexcept nogil
cdef void free_unused_blobs(Pages* pages) noexcept nogil
