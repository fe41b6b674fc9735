# An entry of binary rows, and the algebra on it.
#
# It counts, for each bit, the rows that have it. The counts are kept in planes: the lowest binary
# digit of all of them, then the next, and so on, as far as the number of rows has digits. A single
# row is its own centroid and its own plane, so it needs no blob.
from libc.stdint cimport int64_t, uint64_t

from birch._core.base.store cimport Store
from birch._core.base.vector cimport count_bits


cdef enum:
    MOST_BITS = 16384  # so that an index counts them in 16 digits
    WORD_BITS = 64
    MOST_WORDS = MOST_BITS // WORD_BITS

# The centroid's words follow: the bits that half of the rows have, or more.
cdef struct Group:
    double weight  # n
    double similarity  # iSIM, the mean Tanimoto similarity of two of the rows
    double total  # Σk
    double squares  # Σk²
    const uint64_t* planes  # NULL for one row, and in an inner node, which needs no counts
    int64_t n_set  # in the centroid. Only rows of all zeros have 0, so that they find each other


cdef inline Py_ssize_t words_for(Py_ssize_t n_bits) noexcept nogil:
    return (n_bits + WORD_BITS - 1) // WORD_BITS


cdef inline Py_ssize_t group_bytes(Py_ssize_t n_words) noexcept nogil:
    return sizeof(Group) + n_words * sizeof(uint64_t)


cdef inline uint64_t* centroid_of(const Group* group) noexcept nogil:
    return <uint64_t*>(group + 1)


cdef inline const Group* group_of(const void* centroid) noexcept nogil:
    return <const Group*>centroid - 1


cdef inline const uint64_t* planes_of(const Group* group) noexcept nogil:
    return group.planes if group.planes != NULL else centroid_of(group)


cdef inline Py_ssize_t digits_of(double weight) noexcept nogil:
    cdef Py_ssize_t n_digits = 0
    while <int64_t>weight >> n_digits:
        n_digits += 1
    return n_digits


cdef inline int64_t count_common(
    const uint64_t* a, const uint64_t* b, Py_ssize_t n_words
) noexcept nogil:
    cdef int64_t count = 0
    cdef Py_ssize_t j
    for j in range(n_words):
        count += count_bits(a[j] & b[j])
    return count


cdef inline double tanimoto_distance(int64_t n_common, int64_t n_a, int64_t n_b) noexcept nogil:
    return 1 - <double>n_common / (n_a + n_b - n_common) if n_a or n_b else 0


cdef void set_to_bits(Group* group, const uint64_t* row, Py_ssize_t n_words) noexcept nogil
cdef bint set_to_counts(
    Group* group, double weight, const uint64_t* planes, Py_ssize_t n_words, Store* store
) noexcept nogil
cdef double union_cost(const Group* a, const Group* b, Py_ssize_t n_words) noexcept nogil
cdef bint add_group(
    Group* group, const Group* other, Py_ssize_t n_words, Store* store
) noexcept nogil
cdef void outline_groups(
    Group* outline, const char* groups, Py_ssize_t count, Py_ssize_t n_words
) noexcept nogil
