"""The C API's functions on trees of bits."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from birch._core.base.rows cimport Rows, contiguous_rows
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, BAD_VALUE, NO_MEMORY, OK, Status, allocate, release,
)
from birch._core.geometry.counts cimport Group, centroid_of
from birch._core.index.index cimport Index, clear_index, search_index
from birch._core.index.targets cimport Query, Targets
from birch._core.nodes.pages cimport numbered_entry
from birch._core.tree.drafts cimport Draft, release_draft
from birch._core.tree.lookup cimport entries_as_targets
from birch._core.tree.phases cimport close_journal, draft_waiting, insert_rows
from birch._core.tree.tree cimport Journal, Tree
from birch.capi cimport birch_snapshot, birch_status, birch_tree


cdef enum:
    BLOCK_ROWS = 8192  # are copied into whole, aligned words at a time


cdef inline Py_ssize_t packed_bytes(const Tree* tree) noexcept nogil:
    return (tree.options.n_features + 7) // 8


cdef Status check_bits(const Tree* tree, const uint8_t* rows, int64_t n_rows) noexcept nogil:
    """No bit beyond the width may be set."""
    if tree == NULL or rows == NULL or n_rows < 0 or not tree.pages.geometry.are_bits:
        return BAD_ARGUMENT
    cdef Py_ssize_t width = packed_bytes(tree), row
    cdef uint8_t spare = (1 << (8 * width - tree.options.n_features)) - 1
    for row in range(n_rows if spare else 0):
        if rows[(row + 1) * width - 1] & spare:
            return BAD_VALUE
    return OK


cdef Rows copy_block(
    const Tree* tree, char* block, const uint8_t* rows, int64_t start, int64_t count
) noexcept nogil:
    cdef Rows words = contiguous_rows(block, tree.pages.geometry.n_features, False, NULL)
    cdef Py_ssize_t width = packed_bytes(tree), row
    memset(block, 0, count * words.stride)
    for row in range(count):
        memcpy(block + row * words.stride, rows + (start + row) * width, width)
    return words


cdef birch_status insert_bits(
    birch_tree* handle, const uint8_t* rows, int64_t n_rows, int64_t* labels
) noexcept nogil:
    cdef Tree* tree = <Tree*>handle
    cdef Status status = check_bits(tree, rows, n_rows)
    if status != OK:
        return status
    cdef char* block = <char*>allocate(min(n_rows + 1, BLOCK_ROWS), tree.pages.geometry.row_bytes)
    if block == NULL:
        return NO_MEMORY
    cdef int64_t start = 0, count
    cdef Rows words
    cdef Draft draft
    memset(&draft, 0, sizeof(Draft))
    if labels != NULL:
        memset(labels, 255, n_rows * sizeof(int64_t))
    tree.journal = Journal(labels, tree.n_samples, n_rows)
    while start < n_rows and status == OK:
        count = min(n_rows - start, BLOCK_ROWS)
        words = copy_block(tree, block, rows, start, count)
        status, start = insert_rows(tree, &words, count, NULL), start + count
    if status == OK and labels != NULL:
        status = draft_waiting(&draft, tree, NULL)
        status = close_journal(tree, &draft, NULL) if status == OK else status
    tree.journal.numbers = NULL
    release_draft(&draft)
    release(block)
    return status


cdef birch_status copy_centroids(
    const birch_snapshot* snapshot, uint8_t* centroids, int64_t* sizes, double* similarities
) noexcept nogil:
    cdef const Tree* tree = <const Tree*>snapshot
    if check_bits(tree, centroids, 0) != OK or sizes == NULL or similarities == NULL:
        return BAD_ARGUMENT
    cdef const Group* group
    cdef int32_t number
    for number in range(tree.pages.numbers.count):
        group = <const Group*>numbered_entry(&tree.pages, number)
        memcpy(centroids + number * packed_bytes(tree), centroid_of(group), packed_bytes(tree))
        sizes[number], similarities[number] = <int64_t>group.weight, group.similarity
    return OK


cdef birch_status assign_bits(
    const birch_snapshot* snapshot, const uint8_t* rows, int64_t n_rows, int64_t* labels
) noexcept nogil:
    """The index is the call's own, since other threads may be reading the snapshot."""
    cdef Tree* tree = <Tree*>snapshot
    cdef Status status = check_bits(tree, rows, n_rows) if labels != NULL else BAD_ARGUMENT
    if status != OK:
        return status
    cdef Py_ssize_t row_bytes = tree.pages.geometry.row_bytes, start = 0, i
    cdef char* block = <char*>allocate(BLOCK_ROWS, row_bytes + sizeof(double) + sizeof(int32_t))
    if block == NULL:
        return NO_MEMORY
    cdef double* distances = <double*>(block + BLOCK_ROWS * row_bytes)
    cdef int32_t* found = <int32_t*>(distances + <int>BLOCK_ROWS)
    cdef Targets targets = entries_as_targets(tree, tree.pages.numbers.count)
    cdef Rows words
    cdef Query query = Query(&words, NULL, 0, INFINITY, found, distances, NULL, NULL)
    cdef Index index
    memset(&index, 0, sizeof(Index))
    while start < n_rows and status == OK:
        query.count = min(n_rows - start, BLOCK_ROWS)
        words = copy_block(tree, block, rows, start, query.count)
        status = search_index(&index, &targets, &query, tree.options.n_threads, NULL)
        for i in range(query.count):
            labels[start + i] = found[i]
        start += query.count
    clear_index(&index)
    release(block)
    return status


cdef void add_bit_functions(birch_api* api) noexcept:
    api.insert_bits, api.copy_centroids, api.assign_bits = insert_bits, copy_centroids, assign_bits
