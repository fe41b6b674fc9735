"""Keep track, for a caller who asks, of the entry that each row has joined."""

from libc.stdint cimport int64_t

from birch._core.nodes.pages cimport close_up_numbers, number_at_offset


cdef void note_joined(const Tree* tree, const int32_t* numbers, int32_t n_rows) noexcept nogil:
    """The numbers are those for the tree's last rows."""
    cdef int64_t first = tree.n_samples - n_rows - tree.journal.first_row, i
    if tree.journal.numbers != NULL:
        for i in range(max(-first, 0), min(<int64_t>n_rows, tree.journal.count - first)):
            tree.journal.numbers[first + i] = numbers[i]


cdef void renumber_entries(Tree* tree) noexcept nogil:
    """Close the gaps that a rebuild left. Meanwhile the journal knows entries by their places."""
    cdef const int64_t* offsets = tree.pages.numbers.offsets
    cdef int64_t* rows = tree.journal.numbers
    cdef int64_t count = tree.journal.count if rows != NULL else 0, i
    for i in range(count):
        while rows[i] >= 0 and offsets[rows[i]] < 0:
            rows[i] = ~offsets[rows[i]]
        rows[i] = offsets[rows[i]] if rows[i] >= 0 else -1
    close_up_numbers(&tree.pages)
    for i in range(count):
        rows[i] = number_at_offset(&tree.pages, rows[i]) if rows[i] >= 0 else -1
