from birch._core.base.runtime cimport Status
from birch._core.nodes.workspace cimport Workspace
from birch._core.tree.tree cimport Tree


cdef Status fade_weights(Tree* tree, double factor, Workspace* work) noexcept nogil
cdef void catch_up(Tree* tree, Workspace* work) noexcept nogil
