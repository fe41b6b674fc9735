"""Carve a call's scratch out of one allocation, so that nothing can fail halfway for want of it."""

from birch._core.base.runtime cimport (
    CACHE_LINE, NO_MEMORY, OK, allocate, available_threads, release,
)


cdef void* carve(uintptr_t* position, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """Each piece starts on its own cache line, so threads share none."""
    cdef uintptr_t start = position[0] + -position[0] % <uintptr_t>CACHE_LINE
    position[0] = start + count * size
    return <void*>start


cdef int32_t* carve_ints(uintptr_t* position, Py_ssize_t count) noexcept nogil:
    return <int32_t*>carve(position, count, sizeof(int32_t))


cdef Routes carve_routes(uintptr_t* at, Py_ssize_t n_rows) noexcept nogil:
    cdef Routes routes
    routes.order, routes.spare = carve_ints(at, n_rows), carve_ints(at, n_rows)
    routes.lengths, routes.nodes = carve_ints(at, n_rows), carve_ints(at, n_rows)
    return routes


cdef Scratch carve_scratch(uintptr_t* at, const Pages* pages, int n_nodes) noexcept nogil:
    cdef Py_ssize_t capacity = pages.layout.leaf_capacity, count = n_nodes * capacity
    cdef Scratch scratch
    scratch.geometry = carve(at, pages.geometry.scratch_bytes(&pages.geometry, capacity, count), 1)
    scratch.partners.slots = carve_ints(at, count)
    scratch.partners.costs = <double*>carve(at, count, sizeof(double))
    scratch.numbers = <double*>carve(at, count, sizeof(double))
    scratch.slots = carve_ints(at, SORTED_PARTS * count)
    scratch.routes = carve_routes(at, capacity)
    return scratch


cdef uintptr_t lay_out(Workspace* work, const Pages* pages, int32_t block_rows) noexcept nogil:
    """Point the arrays into the allocation, which may still be NULL; return where they end."""
    cdef uintptr_t at = <uintptr_t>work.allocation
    cdef Py_ssize_t capacity = pages.layout.leaf_capacity, entry_bytes = pages.geometry.entry_bytes
    cdef Scratch scratch
    cdef int thread
    work.scratch = <Scratch*>carve(&at, work.n_threads, sizeof(Scratch))
    for thread in range(work.n_threads):
        scratch = carve_scratch(&at, pages, 1 if thread else 2)
        if work.allocation != NULL:
            work.scratch[thread] = scratch
    work.entry = <Entry*>carve(&at, 1, entry_bytes)
    work.pool = <Entry*>carve(&at, 2 * capacity, entry_bytes)
    work.pool_tags = carve_ints(&at, 2 * capacity)
    work.homes = carve_ints(&at, REHOMED_LEAVES * capacity)
    work.routes = carve_routes(&at, block_rows)
    work.visitors = carve_ints(&at, block_rows)
    work.visits = <Visit*>carve(&at, block_rows, sizeof(Visit))
    if pages.geometry.code_words:
        work.codes.origin = <double*>carve(&at, 2, pages.geometry.row_bytes)
        work.codes.words = carve_ints(&at, block_rows * pages.geometry.code_words)
    return at


cdef Status open_workspace(
    Workspace* work, const Pages* pages, int32_t block_rows, int n_threads, Watch* watch
) noexcept nogil:
    work.allocation, work.n_threads, work.watch = NULL, available_threads(n_threads), watch
    work.allocation = allocate(lay_out(work, pages, block_rows) + CACHE_LINE, 1)
    if work.allocation == NULL:
        return NO_MEMORY
    lay_out(work, pages, block_rows)
    return OK


cdef void close_workspace(Workspace* work) noexcept nogil:
    release(work.allocation)
    work.allocation = NULL
