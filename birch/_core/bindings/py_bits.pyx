"""Python's door to groups of bits.

A `table` has one Group per row (see counts.pxd), seen as doubles, and so are rows of words. Where a
function reads counts, the table must have come from a tree that has not changed since.
"""

import numpy as np

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from birch._core.base.runtime cimport NO_MEMORY, raise_for
from birch._core.base.store cimport Store, close_store, header_of, open_store, sweep_store
from birch._core.base.vector cimport lowest_bit
from birch._core.bindings.py_arrays cimport require
from birch._core.bindings.py_tree cimport TreeHandle
from birch._core.geometry.counts cimport (
    MOST_WORDS, WORD_BITS, Group, add_group, centroid_of, count_common, digits_of, group_bytes,
    planes_of, set_to_bits, set_to_counts, tanimoto_distance,
)

cdef enum:
    HEAD = 6  # doubles in a Group
    PLANES = 4  # among them

CENTROID_COLUMN, POINTER_COLUMN = HEAD, PLANES


cdef inline Group* group_at(const double[:, ::1] table, Py_ssize_t i) noexcept:
    return <Group*>&table[i, 0]


cdef Py_ssize_t words_in(const double[:, ::1] table) except -1:
    require(sizeof(Group) == HEAD * sizeof(double))
    require(0 < table.shape[1] - HEAD <= MOST_WORDS)
    return table.shape[1] - HEAD


cdef Py_ssize_t words_with_counts(const double[:, ::1] table) except -1:
    """As words_in, for a table that still points to its tree's counts, as BitFeatures do not."""
    cdef Py_ssize_t n_words = words_in(table), i
    for i in range(len(table)):
        require(table[i, 0] <= 1 or group_at(table, i).planes != NULL)
    return n_words


def table_of_rows(const double[:, ::1] X):
    cdef double[:, ::1] table = np.empty((len(X), HEAD + X.shape[1]))
    cdef Py_ssize_t n_words = words_in(table), i
    for i in range(len(X)):
        set_to_bits(group_at(table, i), <const uint64_t*>&X[i, 0], n_words)
    return table.base


def export_counts(const double[:, ::1] table):
    """Return the groups' sizes, and all their planes, one to a row of bytes."""
    cdef Py_ssize_t n_words = words_with_counts(table), at = 0, n_digits, i
    sizes = np.asarray(table[:, 0]).astype(np.int64)
    cdef unsigned char[:, ::1] planes = np.empty((np.frexp(sizes)[1].sum(), 8 * n_words), np.uint8)
    for i in range(len(table)):
        n_digits = digits_of(table[i, 0])
        memcpy(&planes[at, 0], planes_of(group_at(table, i)), n_digits * planes.shape[1])
        at += n_digits
    return sizes, planes.base


def import_counts(
    TreeHandle handle not None, const int64_t[::1] sizes, const double[:, ::1] planes
):
    """Undo export_counts into a table whose blobs belong to a tree, which is yet to be filled."""
    cdef Store* store = handle.tree.pages.geometry.store
    cdef double[:, ::1] table = np.empty((len(sizes), HEAD + planes.shape[1]))
    cdef Py_ssize_t n_words = words_in(table), at = 0, i
    require(store != NULL and n_words == handle.tree.pages.geometry.n_features)
    for i in range(len(sizes)):
        require(1 <= sizes[i] < 2**53 and at + digits_of(sizes[i]) <= len(planes))
        if not set_to_counts(
            group_at(table, i), sizes[i], <const uint64_t*>&planes[at, 0], n_words, store
        ):
            if store.has_failed:
                raise_for(NO_MEMORY)
            raise ValueError("A bit is counted in more rows than its subcluster has.")
        at += digits_of(sizes[i])
    require(at == len(planes))
    return table.base


def grouped(const double[:, ::1] table, const Py_ssize_t[::1] labels):
    """Return the union of the groups with each label from 0 up, without its counts."""
    cdef Py_ssize_t n_words = words_with_counts(table), i, label, previous = -1
    require(len(labels) == len(table) and np.bincount(labels).all())
    cdef double[:, ::1] unions = np.zeros((np.max(labels) + 1, table.shape[1]))
    cdef Store* store = open_store()
    if store == NULL:
        raise_for(NO_MEMORY)
    try:
        for i in np.argsort(labels, kind="stable").tolist():
            label = labels[i]
            if label != previous:
                memcpy(&unions[label, 0], &table[i, 0], group_bytes(n_words))
            elif add_group(group_at(unions, label), group_at(table, i), n_words, store):
                header_of(group_at(unions, label).planes).is_marked = True
                sweep_store(store)
            else:
                raise_for(NO_MEMORY)
            previous = label
    finally:
        close_store(store)
    unions[:, PLANES] = 0
    return unions.base


def bit_shares(const double[:, ::1] table, const Py_ssize_t[::1] labels):
    """Return, for each label, its number of rows and the share of them that has each bit."""
    cdef Py_ssize_t n_words = words_with_counts(table), i, p, j
    require(len(labels) == len(table))
    sizes = np.bincount(labels, table[:, 0])
    cdef double[:, ::1] counts = np.zeros((len(sizes), n_words * WORD_BITS))
    cdef uint64_t word
    for i in range(len(table)):
        for p in range(digits_of(table[i, 0])):
            for j in range(n_words):
                word = planes_of(group_at(table, i))[p * n_words + j]
                while word:
                    counts[labels[i], j * WORD_BITS + lowest_bit(word)] += <int64_t>1 << p
                    word &= word - 1
    return sizes, counts.base / sizes[:, None]


def own_distances(const double[:, ::1] X, const double[:, ::1] table, const Py_ssize_t[::1] labels):
    """Return 1 − each row's similarity to the centroid of its label."""
    cdef Py_ssize_t n_words = words_in(table), i
    cdef double[::1] distances = np.empty(len(X))
    cdef const uint64_t* row
    cdef const Group* group
    require(X.shape[1] == n_words and len(labels) == len(X))
    for i in range(len(X)):
        require(0 <= labels[i] < len(table))
        row, group = <const uint64_t*>&X[i, 0], group_at(table, labels[i])
        distances[i] = tanimoto_distance(
            count_common(row, centroid_of(group), n_words), count_common(row, row, n_words),
            group.n_set,
        )
    return distances.base
