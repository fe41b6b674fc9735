from libc.stdint cimport int64_t

from birch._core.tree.options cimport Options
from birch._core.tree.pages cimport Tree
from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch


cdef Status create_tree(Tree** created, const Options* options, char* message) noexcept nogil
cdef void destroy_tree(Tree* tree) noexcept nogil
cdef Status copy_tree(Tree** copy, const Tree* tree) noexcept nogil
cdef void swap_trees(Tree* tree, Tree* other) noexcept nogil
cdef int64_t tree_bytes(const Tree* tree) noexcept nogil

cdef Status insert_rows(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil
cdef Status take_snapshot(Tree** snapshot, const Tree* tree) noexcept nogil
cdef Status condensed_tree(
    Tree** condensed, const Tree* tree, int64_t max_entries, Watch* watch
) noexcept nogil
cdef Status merge_trees(Tree* tree, const Tree* other, Watch* watch) noexcept nogil
