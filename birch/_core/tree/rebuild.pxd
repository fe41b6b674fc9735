from birch._core.nodes.pages cimport Pages
from birch._core.nodes.workspace cimport Scratch, Workspace
from birch._core.tree.threshold cimport Step, Threshold


cdef void shrink(Pages* pages, Threshold* threshold, Step step, Workspace* work) noexcept nogil
cdef void tidy(Pages* pages, Scratch* scratch) noexcept nogil
