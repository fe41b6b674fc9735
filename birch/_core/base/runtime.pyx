"""What the core asks of its host: memory, threads, signals and exceptions."""

import os

from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport uintptr_t


cdef extern from "cpu.h" nogil:
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    int omp_get_max_threads()
    int omp_get_num_procs()
    double omp_get_wtime()
    long count_preemptions()
    bint end_idle_threads()
    int ask_for_huge_pages(void* start, size_t size)

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()
    int reraise_if_set "!PyErr_Occurred"() except 0

cdef enum:
    MEMORY_PAGE = 4096
    HUGE_PAGE = 1 << 21
    FEWEST_BYTES_FOR_HUGE_PAGES = 1 << 22  # as in NumPy; they spare most page faults

# Work is counted in multiply-adds.
cdef double WORK_FOR_TWO = 2e5  # repays waking a second thread; larger teams cost a little more
cdef double WORK_BETWEEN_LOOKS = 5e7  # some milliseconds, since a look may wait for the GIL
cdef double WORK_BEFORE_LATE_LOOK = 2e8  # a tenth of a second or two

# OpenMP's threads spin at each barrier, so one that has to wait for a core holds up all the others.
# A team therefore halves while the process is being preempted, and tries to grow again ever later.
cdef double CROWDED_RATE = 120  # preemptions a second; a shared core gives one every 3 or 4 ms
cdef long FEWEST_PREEMPTIONS = 4  # and after a calm, in two windows running: daemons pass sooner
cdef double WINDOW = 0.02, FIRST_PATIENCE = 0.1, MOST_PATIENCE = 2  # seconds
cdef double PAUSE = 0.04  # between two teams; what was preempted in a longer one was other work

# Callers race for this, which can only change a thread count, and so no result.
cdef struct Crowding:
    int halvings
    bint was_crowded  # in the last window
    long n_preemptions  # when the window began
    double window_start
    double last_team
    double patience
    double next_try

cdef Crowding crowding = Crowding(0, False, 0, 0, 0, FIRST_PATIENCE, 0)
cdef int quota = 1 << 30  # of cores
cdef bint lost_threads = False
cdef bint child_loses_threads = False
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
    cdef size_t skipped = <uintptr_t>memory % <size_t>MEMORY_PAGE
    if memory != NULL and count * size >= FEWEST_BYTES_FOR_HUGE_PAGES:
        ask_for_huge_pages(<char*>memory - skipped, count * size + skipped)
    return memory


cdef void* allocate(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return reallocate(NULL, count, size)


cdef void release(void* memory) noexcept nogil:
    PyMem_RawFree(memory)


cdef Py_ssize_t touch_ahead(char* memory, Py_ssize_t size, int n_threads) noexcept nogil:
    """Let each thread wait for one huge page of unused memory. Return the bytes that are ready.

    The system clears memory as it is first written, which takes as long as filling it.
    """
    cdef Py_ssize_t start = -<uintptr_t>memory % <uintptr_t>HUGE_PAGE, at
    size = min(size, start + n_threads * HUGE_PAGE)
    for at in prange(start, size, <int>MEMORY_PAGE, num_threads=n_threads, schedule="static"):
        memory[at] = 0
    return size


cdef int available_threads(int requested) noexcept nogil:
    """Resolve a caller's thread count, where 0 means whatever OpenMP allows."""
    if lost_threads:
        return 1
    if requested > 0:
        return min(requested, omp_get_num_procs())
    return min(omp_get_max_threads(), quota)


cdef int uncrowded_threads(int available) noexcept nogil:
    cdef double now = omp_get_wtime(), elapsed = now - crowding.window_start
    cdef bint is_first = now - crowding.last_team > PAUSE, is_crowded
    cdef long count
    crowding.last_team = now
    if elapsed >= WINDOW:
        count = count_preemptions() - crowding.n_preemptions
        crowding.window_start, crowding.n_preemptions = now, crowding.n_preemptions + count
        is_crowded = count >= FEWEST_PREEMPTIONS and count > CROWDED_RATE * elapsed and not is_first
        if is_crowded and (crowding.was_crowded or crowding.patience >= FIRST_PATIENCE):
            if available >> crowding.halvings > 1:
                crowding.halvings += 1
                crowding.patience = min(2 * crowding.patience, MOST_PATIENCE)
            crowding.next_try = now + crowding.patience
        elif now >= crowding.next_try and not is_crowded:
            crowding.patience = crowding.patience if crowding.halvings else FIRST_PATIENCE / 2
            crowding.halvings = max(crowding.halvings - 1, 0)
            crowding.next_try = now + FIRST_PATIENCE
        crowding.was_crowded = is_crowded
    return max(available >> min(crowding.halvings, 30), 1)


cpdef int threads_for(double work, int available) noexcept nogil:
    """Return the whole team if this much work pays for it, and otherwise 1.

    GCC's OpenMP ends the threads that a smaller team leaves out, and starts them anew for the next.
    """
    if available == 1 or work < WORK_FOR_TWO:
        return 1
    cdef int team = uncrowded_threads(available)
    return team if work >= WORK_FOR_TWO * sqrt(team / 2.0) else 1


def keep_to_quota(int n_cores):
    """Use no more threads by default. See quotas.py."""
    global quota
    quota = n_cores


def give_up_threads():
    """Stay on one thread from now on. See forks.py."""
    global lost_threads
    lost_threads = True


def _before_fork():
    # Ending threads that were lost in an earlier fork would itself wait for ever.
    global child_loses_threads
    child_loses_threads = lost_threads or not end_idle_threads()


def _after_fork():
    global crowding
    crowding = Crowding(0, False, 0, 0, 0, FIRST_PATIENCE, 0)
    if child_loses_threads:
        give_up_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


cdef bint interrupted(Watch* watch, double work) noexcept nogil:
    """Count the work, and now and then run Python's signal handlers."""
    if watch == NULL:
        return False
    watch.work += work
    if watch.work >= WORK_BETWEEN_LOOKS and not watch.has_fired:
        watch.work = 0
        with gil:
            watch.has_fired = run_signal_handlers() != 0
    return watch.has_fired


cdef void put_off_next_look(Watch* watch) noexcept nogil:
    """For a task that had better not be cut short, unless it turns out to be slow."""
    if watch != NULL:
        watch.work = WORK_BETWEEN_LOOKS - WORK_BEFORE_LATE_LOOK


cdef const char* status_message(int status) noexcept nogil:
    if status == OK:
        return "No error."
    if status == NO_MEMORY:
        return "birch could not allocate memory."
    if status == BAD_OPTION:
        return "An option is out of range."
    if status == BAD_VALUE:
        return "A value is NaN, infinite or beyond 1e120, or a row or a feature is not sound."
    if status == BAD_WEIGHT:
        return "A weight is negative, NaN or beyond 1e30."
    if status == MISMATCH:
        return "Trees can be merged only if metric, n_features, absorption and covariance match."
    if status == BAD_ARGUMENT:
        return "An argument is a null pointer or out of range."
    return "Not a status of birch's."


cdef int raise_for(Status status) except -1:
    if status == INTERRUPTED:
        reraise_if_set()
    if status != OK:
        raise (MemoryError if status == NO_MEMORY else ValueError)(status_message(status).decode())
    return 0
