from birch._core.tree.pages cimport Tree


cdef class TreeHandle:
    cdef Tree* tree

cdef TreeHandle adopt(Tree* tree)
