# Up to BAD_ARGUMENT these are the codes of birch.h.
cdef enum Status:
    OK = 0
    NO_MEMORY
    BAD_OPTION
    BAD_VALUE  # a row holds NaN, infinity or too large a number
    BAD_WEIGHT
    MISMATCH  # two trees cannot be merged
    BAD_ARGUMENT
    INTERRUPTED  # a signal handler raised, and its exception is set
    NO_ROOM  # the budget forbids a new entry; never leaves the core

# Lets long loops notice Ctrl-C. Callers outside Python pass NULL.
cdef struct Watch:
    double work  # arithmetic done since the last look

cdef void* allocate(Py_ssize_t count, Py_ssize_t size) noexcept nogil
cdef void* reallocate(void* memory, Py_ssize_t count, Py_ssize_t size) noexcept nogil
cdef void release(void* memory) noexcept nogil

cdef int available_threads(int requested) noexcept nogil
cdef int threads_for(double work, int available) noexcept nogil

cdef bint interrupted(Watch* watch, double work) noexcept nogil
cdef const char* status_message(int status) noexcept nogil
cdef int raise_for(Status status) except -1
