from libc.stdint cimport int32_t

from birch._core.tree.tree cimport Tree


cdef void note_joined(const Tree* tree, const int32_t* numbers, int32_t n_rows) noexcept nogil
cdef void renumber_entries(Tree* tree) noexcept nogil
