from birch._core.tree.pages cimport Pages
from birch._core.tree.threshold cimport Step, Threshold
from birch._core.tree.workspace cimport Scratch, Workspace


cdef void shrink(Pages* pages, Threshold* threshold, Step step, Workspace* work) noexcept nogil
cdef void tidy(Pages* pages, Scratch* scratch) noexcept nogil
