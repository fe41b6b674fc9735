from birch._core.tree.tree cimport Tree


cdef class TreeHandle:
    cdef Tree* tree
    cdef bint is_changing
    cdef Py_ssize_t n_readers

cdef TreeHandle adopt(Tree* tree)
cdef type owner_class()
