"""Add up counts of bits, a word of them at a time, and derive centroids and iSIM from them.

With S = Σk, Q = Σk² and a = (Q − S)/2, the pairs of rows have a bits in common, and
iSIM = a / (a + nS − Q).
"""

from libc.math cimport NAN, ldexp
from libc.string cimport memcpy, memset

from birch._core.base.store cimport new_blob


cdef enum:
    NODE_DIGITS = 11  # of the count of a node's entries

cdef double LEAST_KINSHIP = 0.5  # of the bound, for the mean similarity between two that merge


cdef inline double mean_similarity(double weight, double total, double squares) noexcept nogil:
    cdef double common = (squares - total) / 2
    return common / (common + weight * total - squares) if total and weight > 1 else 1


cdef inline double cross_sum(const Group* a, const Group* b, Py_ssize_t n_words) noexcept nogil:
    """Return Σ kA·kB."""
    cdef Py_ssize_t p, q, n_digits = digits_of(b.weight)
    cdef double total = 0, part
    for p in reversed(range(digits_of(a.weight))):
        part = 0
        for q in reversed(range(n_digits)):
            part = 2 * part + count_common(
                planes_of(a) + p * n_words, planes_of(b) + q * n_words, n_words
            )
        total = 2 * total + part
    return total


cdef inline int64_t select_bits(
    uint64_t* out, const uint64_t* planes, Py_ssize_t n_digits, int64_t least, Py_ssize_t n_words
) noexcept nogil:
    """Set the bits whose counts are at least a number of no more digits, and return how many."""
    cdef Py_ssize_t p, j
    memset(out, 255, n_words * sizeof(uint64_t))
    for p in range(n_digits):
        for j in range(n_words):
            out[j] = out[j] & planes[j] if least >> p & 1 else out[j] | planes[j]
        planes += n_words
    return count_common(out, out, n_words)


cdef inline void add_planes(
    uint64_t* sums, Py_ssize_t n_sums, const uint64_t* planes, Py_ssize_t n_digits,
    Py_ssize_t n_words,
) noexcept nogil:
    cdef uint64_t carries[MOST_WORDS]
    cdef uint64_t own, other
    cdef Py_ssize_t p, j
    memset(carries, 0, n_words * sizeof(uint64_t))
    for p in range(n_sums):
        for j in range(n_words):
            own, other = sums[j], planes[p * n_words + j] if p < n_digits else 0
            sums[j], carries[j] = own ^ other ^ carries[j], own & other | carries[j] & (own ^ other)
        sums += n_words


cdef inline void derive(Group* group, Py_ssize_t n_words) noexcept nogil:
    """Set what follows from the planes and the sums, for two rows or more."""
    cdef int64_t half = (<int64_t>group.weight + 1) // 2
    group.n_set = select_bits(
        centroid_of(group), group.planes, digits_of(group.weight), half, n_words
    )
    group.n_set = max(group.n_set, <int64_t>(group.total > 0))
    group.similarity = mean_similarity(group.weight, group.total, group.squares)


cdef void set_to_bits(Group* group, const uint64_t* row, Py_ssize_t n_words) noexcept nogil:
    memcpy(centroid_of(group), row, n_words * sizeof(uint64_t))
    cdef int64_t n_set = count_common(row, row, n_words)
    group[0] = Group(1, 1, n_set, n_set, NULL, n_set)


cdef bint set_to_counts(
    Group* group, double weight, const uint64_t* planes, Py_ssize_t n_words, Store* store
) noexcept nogil:
    """Return whether so many rows can have these counts. The store may also have failed."""
    cdef Py_ssize_t n_digits = digits_of(weight), size = n_digits * n_words * sizeof(uint64_t), p
    cdef int64_t too_many = <int64_t>weight + 1
    set_to_bits(group, planes, n_words)
    if weight == 1:
        return True
    cdef void* copy = new_blob(store, size)
    if copy == NULL or (
        too_many >> n_digits == 0
        and select_bits(centroid_of(group), planes, n_digits, too_many, n_words)
    ):
        return False
    group.weight, group.planes = weight, <const uint64_t*>memcpy(copy, planes, size)
    for p in range(1, n_digits):
        group.total += ldexp(count_common(planes + p * n_words, planes + p * n_words, n_words), p)
    group.squares = cross_sum(group, group, n_words)
    derive(group, n_words)
    return True


cdef double union_cost(const Group* a, const Group* b, Py_ssize_t n_words) noexcept nogil:
    """Return 1 − iSIM of the union, or more if the two are strangers to each other.

    The iSIM of a large, tight group hardly feels a row that has nothing in common with it.
    """
    cdef double cross = cross_sum(a, b, n_words), total = a.total + b.total
    if not total:
        return 0
    cdef double within = mean_similarity(
        a.weight + b.weight, total, a.squares + b.squares + 2 * cross
    )
    cdef double between = cross / (a.weight * b.total + b.weight * a.total - cross)
    return 1 - min(within, between / LEAST_KINSHIP)


cdef bint add_group(
    Group* group, const Group* other, Py_ssize_t n_words, Store* store
) noexcept nogil:
    """Merge another group in, unless the store fails."""
    cdef Py_ssize_t n_digits = digits_of(group.weight + other.weight)
    cdef Py_ssize_t plane_bytes = n_words * sizeof(uint64_t), n_own = digits_of(group.weight)
    cdef uint64_t* sums = <uint64_t*>new_blob(store, n_digits * plane_bytes)
    if sums == NULL:
        return False
    memcpy(sums, planes_of(group), n_own * plane_bytes)
    memset(sums + n_own * n_words, 0, (n_digits - n_own) * plane_bytes)
    add_planes(sums, n_digits, planes_of(other), digits_of(other.weight), n_words)
    group.squares += other.squares + 2 * cross_sum(group, other, n_words)
    group.weight += other.weight
    group.total += other.total
    group.planes = sums
    derive(group, n_words)
    return True


cdef void outline_groups(
    Group* outline, const char* groups, Py_ssize_t count, Py_ssize_t n_words
) noexcept nogil:
    """Write an inner entry. A majority of sparse centroids would soon be empty, so its centroid
    has their most common bits, about as many as each of them has."""
    cdef uint64_t sums[NODE_DIGITS * MOST_WORDS]
    cdef Py_ssize_t n_digits = digits_of(count), i
    cdef int64_t n_set = 0, least = 1, most = count
    cdef double weight = 0
    cdef const Group* group
    memset(sums, 0, n_digits * n_words * sizeof(uint64_t))
    for i in range(count):
        group = <const Group*>(groups + i * group_bytes(n_words))
        add_planes(sums, digits_of(i + 1), centroid_of(group), 1, n_words)
        weight, n_set = weight + group.weight, n_set + group.n_set
    while least < most:
        i = (least + most + 1) // 2
        if count * select_bits(centroid_of(outline), sums, n_digits, i, n_words) >= n_set:
            least = i
        else:
            most = i - 1
    n_set = select_bits(centroid_of(outline), sums, n_digits, least, n_words)
    outline[0] = Group(weight, NAN, 0, 0, NULL, n_set)
