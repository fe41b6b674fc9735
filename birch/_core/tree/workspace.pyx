"""Carve a call's scratch out of one allocation, so that nothing can fail halfway for want of it."""

from libc.stdint cimport uintptr_t

from birch._core.search.nearest cimport key_floats
from birch._core.base.runtime cimport NO_MEMORY, OK, allocate, available_threads, release


cdef void* carve(uintptr_t* position, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """Each piece starts on its own cache line, so threads share none."""
    cdef uintptr_t start = (position[0] + 63) // 64 * 64
    position[0] = start + count * size
    return <void*>start


cdef uintptr_t lay_out(Workspace* work, const Plan* plan) noexcept nogil:
    """Point the arrays into the allocation, which may still be NULL; return where they end."""
    cdef uintptr_t at = <uintptr_t>work.allocation
    cdef Py_ssize_t capacity = plan.leaf_capacity, n_rows = plan.block_rows
    cdef Py_ssize_t feature_bytes = plan.shape.width * sizeof(double), pooled
    cdef Scratch scratch
    cdef int thread
    work.scratch = <Scratch*>carve(&at, work.n_threads, sizeof(Scratch))
    for thread in range(work.n_threads):
        pooled = capacity if thread else 2 * capacity  # only the first thread splits
        scratch.keys = <float*>carve(
            &at, key_floats(capacity, plan.shape.n_features), sizeof(float)
        )
        scratch.lines = <Line*>carve(&at, capacity, sizeof(Line))
        scratch.pairs = <double*>carve(&at, pooled * pooled + 8, sizeof(double))
        if work.allocation != NULL:
            work.scratch[thread] = scratch
    work.feature = <double*>carve(&at, 1, feature_bytes)
    work.pool = <double*>carve(&at, 2 * capacity, feature_bytes)
    work.pool_children = <PageId*>carve(&at, 2 * capacity, sizeof(PageId))
    work.homes = <PageId*>carve(&at, REHOMED_LEAVES * capacity, sizeof(PageId))
    work.queue = <int32_t*>carve(&at, n_rows, sizeof(int32_t))
    work.order = <int32_t*>carve(&at, n_rows, sizeof(int32_t))
    work.spare = <int32_t*>carve(&at, n_rows, sizeof(int32_t))
    work.lengths = <int32_t*>carve(&at, n_rows, sizeof(int32_t))
    work.leaves = <PageId*>carve(&at, n_rows, sizeof(PageId))
    work.visits = <Visit*>carve(&at, n_rows, sizeof(Visit))
    return at


cdef Status open_workspace(Workspace* work, const Plan* plan, Watch* watch) noexcept nogil:
    work.allocation = NULL
    work.n_threads = available_threads(plan.n_threads)
    work.watch = watch
    work.allocation = allocate(lay_out(work, plan) + 64, 1)
    if work.allocation == NULL:
        return NO_MEMORY
    lay_out(work, plan)
    return OK


cdef void close_workspace(Workspace* work) noexcept nogil:
    release(work.allocation)
    work.allocation = NULL
