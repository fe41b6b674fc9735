from libc.stdint cimport int64_t

from birch._core.tree.drafts cimport Draft
from birch._core.tree.tree cimport Tree


cdef class TreeHandle:
    cdef Tree* tree
    cdef Draft draft  # of the waiting rows, for readers
    cdef int64_t drafted  # one more than the revision that it was made for
    cdef bint is_changing
    cdef Py_ssize_t n_readers

cdef TreeHandle adopt(Tree* tree)
cdef type owner_class()
