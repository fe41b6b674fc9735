from birch._core.pages cimport Tree


cdef class TreeHandle:
    cdef Tree* tree

cdef TreeHandle adopt(Tree* tree)
