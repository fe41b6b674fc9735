"""What the core asks of its host: memory, threads, signals and exceptions."""

import os

from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport uintptr_t


cdef extern from "cpu.h" nogil:
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    int omp_get_max_threads()
    int omp_get_num_procs()
    int ask_for_huge_pages(void* start, size_t size)

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()
    int reraise_if_set "!PyErr_Occurred"() except 0

# Work is counted in multiply-adds.
cdef double WORK_PER_THREAD = 1e5
cdef double WORK_BETWEEN_LOOKS = 5e7

cdef bint used_threads = False
cdef bint lost_threads = False
cdef Py_ssize_t allocations_to_failure = 0


def vector_levels():
    """Return the vector levels that this CPU can run, the widest last."""
    return ["baseline"] + ["avx2"] * cpu_has_avx2() + ["avx512"] * cpu_has_avx512()


def fail_allocation(Py_ssize_t nth):
    """For tests: fail the nth allocation from now (0: none). Return what was left to count."""
    global allocations_to_failure
    left, allocations_to_failure = allocations_to_failure, nth
    return left


cdef void* reallocate(void* memory, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """Resize to count × size bytes. On failure return NULL and keep the old memory."""
    global allocations_to_failure
    if allocations_to_failure > 0:
        allocations_to_failure -= 1
        if allocations_to_failure == 0:
            return NULL
    if count < 0 or (size > 0 and count > PY_SSIZE_T_MAX // size):
        return NULL
    memory = PyMem_RawRealloc(memory, count * size)
    cdef size_t skipped = <uintptr_t>memory % 4096
    if memory != NULL and count * size >= 1 << 22:  # as NumPy does: it spares most page faults
        ask_for_huge_pages(<char*>memory - skipped, count * size + skipped)
    return memory


cdef void* allocate(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return reallocate(NULL, count, size)


cdef void release(void* memory) noexcept nogil:
    PyMem_RawFree(memory)


cdef int available_threads(int requested) noexcept nogil:
    """Resolve a caller's thread count, where 0 means whatever OpenMP allows."""
    if lost_threads:
        return 1
    return min(requested, omp_get_num_procs()) if requested > 0 else omp_get_max_threads()


cdef int threads_for(double work, int available) noexcept nogil:
    """Return how many of the available threads this much work pays for."""
    global used_threads
    if available == 1 or work < 2 * WORK_PER_THREAD:
        return 1
    used_threads = True
    return <int>min(<double>available, work / WORK_PER_THREAD)


def _after_fork():
    # libgomp would wait for ever on its pool of threads, which a child does not inherit.
    global lost_threads
    lost_threads = used_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


cdef bint interrupted(Watch* watch, double work) noexcept nogil:
    if watch == NULL:
        return False
    watch.work += work
    if watch.work < WORK_BETWEEN_LOOKS:
        return False
    watch.work = 0
    with gil:
        return run_signal_handlers() != 0


cdef const char* status_message(int status) noexcept nogil:
    if status == OK:
        return "No error."
    if status == NO_MEMORY:
        return "birch could not allocate memory."
    if status == BAD_OPTION:
        return "An option is out of range."
    if status == BAD_VALUE:
        return "A value is NaN, infinite or beyond 1e120, or a feature is not sound."
    if status == BAD_WEIGHT:
        return "A weight is negative, NaN or beyond 1e30."
    if status == MISMATCH:
        return "Trees can be merged only if n_features, absorption and covariance match."
    if status == BAD_ARGUMENT:
        return "An argument is a null pointer or out of range."
    return "Not a status of birch's."


cdef int raise_for(Status status) except -1:
    if status == INTERRUPTED:
        reraise_if_set()
    if status != OK:
        raise (MemoryError if status == NO_MEMORY else ValueError)(status_message(status).decode())
    return 0
