from birch._core.tree.pages cimport Tree
from birch._core.tree.workspace cimport Workspace


cdef void shrink(Tree* tree, double share, double least_growth, Workspace* work) noexcept nogil
