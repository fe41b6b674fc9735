from birch._core.pages cimport Tree
from birch._core.workspace cimport Workspace


cdef void shrink(Tree* tree, double share, double least_growth, Workspace* work) noexcept nogil
