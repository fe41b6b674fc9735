from birch._core.pages cimport Tree
from birch._core.workspace cimport Workspace


cdef void tidy(Tree* tree, Workspace* work) noexcept nogil
