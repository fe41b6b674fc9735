from birch._core.tree.pages cimport Tree
from birch._core.tree.workspace cimport Workspace


cdef void tidy(Tree* tree, Workspace* work) noexcept nogil
