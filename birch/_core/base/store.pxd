# Memory for the parts of entries that vary in size.
#
# A blob never changes once it is written, so any number of copies of an entry may point to it.
# Those that nothing needs any more are freed by marking the others, and sweeping.
from libc.stdint cimport int64_t


cdef struct Blob:
    Blob* next
    int size  # of what follows this header
    bint is_marked

cdef struct Store:
    Blob* first
    int64_t n_bytes
    int64_t n_swept_bytes  # what the last sweep left
    bint has_failed  # a blob could not be made; whoever reports that clears it


cdef inline Blob* header_of(const void* contents) noexcept nogil:
    return <Blob*>contents - 1


cdef Store* open_store() noexcept nogil
cdef void close_store(Store* store) noexcept nogil
cdef void* new_blob(Store* store, Py_ssize_t size) noexcept nogil
cdef void sweep_store(Store* store) noexcept nogil
cdef void take_over(Store* store, Store* other) noexcept nogil
