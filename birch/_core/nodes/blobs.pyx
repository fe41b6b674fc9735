"""The blobs that the leaves' entries point to, in a geometry that has any."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from birch._core.base.runtime cimport NO_MEMORY, OK
from birch._core.base.store cimport Store, header_of, new_blob, open_store, sweep_store
from birch._core.nodes.pages cimport Page, PageId, entry_at, page_at


cdef enum:
    LEAST_GARBAGE = 1 << 22  # bytes
    GARBAGE_PART = 4  # of all that a sweep has to read


cdef Status for_each_blob(
    Pages* pages, bint (*visit)(Store* store, void** pointer) noexcept nogil
) noexcept nogil:
    cdef const Page* page
    cdef void** pointer
    cdef PageId node
    cdef int32_t slot
    for node in range(pages.n_touched):
        page = page_at(pages, node)
        for slot in range(page.count if page.level == 0 else 0):
            pointer = <void**>(entry_at(pages, page, slot) + pages.geometry.blob_offset)
            if pointer[0] != NULL and not visit(pages.geometry.store, pointer):
                return NO_MEMORY
    return OK


cdef bint copy_blob(Store* store, void** pointer) noexcept nogil:
    cdef void* copy = new_blob(store, header_of(pointer[0]).size)
    if copy != NULL:
        pointer[0] = memcpy(copy, pointer[0], header_of(pointer[0]).size)
    return copy != NULL


cdef bint mark_blob(Store* store, void** pointer) noexcept nogil:
    header_of(pointer[0]).is_marked = True
    return True


cdef Status own_blobs(Pages* pages) noexcept nogil:
    """Give new or copied pages a store of their own. The caller closes it."""
    if pages.geometry.blob_offset == 0:
        return OK
    pages.geometry.store = open_store()
    return for_each_blob(pages, copy_blob) if pages.geometry.store != NULL else NO_MEMORY


cdef void free_unused_blobs(Pages* pages) noexcept nogil:
    """If that is worth a sweep. No entry outside the leaves may be needed any more."""
    cdef Store* store = pages.geometry.store
    if store == NULL:
        return
    cdef int64_t n_bytes = store.n_swept_bytes + pages.n_entries * pages.geometry.entry_bytes
    if store.n_bytes - store.n_swept_bytes > n_bytes // GARBAGE_PART + LEAST_GARBAGE:
        for_each_blob(pages, mark_blob)
        sweep_store(store)
