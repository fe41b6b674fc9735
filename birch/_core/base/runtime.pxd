from birch.capi cimport (
    BIRCH_BAD_ARGUMENT, BIRCH_BAD_OPTION, BIRCH_BAD_VALUE, BIRCH_BAD_WEIGHT, BIRCH_MISMATCH,
    BIRCH_NO_MEMORY, BIRCH_OK,
)


cdef enum:
    CACHE_LINE = 64  # bytes, and also the widest vector

cdef enum Status:
    OK = BIRCH_OK
    NO_MEMORY = BIRCH_NO_MEMORY
    BAD_OPTION = BIRCH_BAD_OPTION
    BAD_VALUE = BIRCH_BAD_VALUE  # a row holds NaN, infinity or too large a number
    BAD_WEIGHT = BIRCH_BAD_WEIGHT
    MISMATCH = BIRCH_MISMATCH  # two trees cannot be merged
    BAD_ARGUMENT = BIRCH_BAD_ARGUMENT
    INTERRUPTED = -1  # a signal handler raised, and its exception is set
    NO_ROOM = -2  # the budget forbids a new entry; never leaves the core

# Lets long loops notice Ctrl-C. Callers outside Python pass NULL.
cdef struct Watch:
    double work  # arithmetic done since the last look
    bint has_fired  # once it has, it stays so

cdef void* allocate(Py_ssize_t count, Py_ssize_t size) noexcept nogil
cdef void* reallocate(void* memory, Py_ssize_t count, Py_ssize_t size) noexcept nogil
cdef void release(void* memory) noexcept nogil
cdef Py_ssize_t touch_ahead(char* memory, Py_ssize_t size, int n_threads) noexcept nogil

cdef int available_threads(int requested) noexcept nogil
cpdef int threads_for(double work, int available) noexcept nogil

cdef bint interrupted(Watch* watch, double work) noexcept nogil
cdef void put_off_next_look(Watch* watch) noexcept nogil
cdef const char* status_message(int status) noexcept nogil
cdef int raise_for(Status status) except -1
