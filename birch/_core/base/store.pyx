"""Make, sweep and hand over blobs."""

from birch._core.base.runtime cimport allocate, release


cdef extern from "cpu.h" nogil:
    Blob* swap_pointer(Blob** place, Blob* value)
    int64_t add_atomically(int64_t* place, int64_t value)


cdef Store* open_store() noexcept nogil:
    cdef Store* store = <Store*>allocate(1, sizeof(Store))
    if store != NULL:
        store[0] = Store(NULL, 0, 0, False)
    return store


cdef void close_store(Store* store) noexcept nogil:
    if store != NULL:
        sweep_store(store)
    release(store)


cdef void* new_blob(Store* store, Py_ssize_t size) noexcept nogil:
    """Return where its contents go, or NULL. Any number of threads may call this at once."""
    cdef Blob* blob = <Blob*>allocate(sizeof(Blob) + size, 1)
    if blob == NULL:
        store.has_failed = True
        return NULL
    blob.size, blob.is_marked = size, False
    blob.next = swap_pointer(&store.first, blob)
    add_atomically(&store.n_bytes, size)
    return blob + 1


cdef void sweep_store(Store* store) noexcept nogil:
    """Free the blobs that are not marked, and clear the marks of the rest."""
    cdef Blob** link = &store.first
    cdef Blob* blob
    while link[0] != NULL:
        blob = link[0]
        if blob.is_marked:
            blob.is_marked, link = False, &blob.next
        else:
            link[0], store.n_bytes = blob.next, store.n_bytes - blob.size
            release(blob)
    store.n_swept_bytes = store.n_bytes


cdef void take_over(Store* store, Store* other) noexcept nogil:
    cdef Blob** link = &other.first
    while link[0] != NULL:
        link = &link[0].next
    link[0] = store.first
    store.first, store.n_bytes = other.first, store.n_bytes + other.n_bytes
    other[0] = Store(NULL, 0, 0, False)
