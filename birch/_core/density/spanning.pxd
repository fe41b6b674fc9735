from birch._core.base.runtime cimport Status, Watch
from birch._core.density.boxes cimport Boxes
from birch._core.density.bubbles cimport Bubble
from birch._core.hierarchy.merges cimport Merge


cdef Status span_bubbles(
    Merge* merges, const Boxes* boxes, const Bubble* bubbles, int n_threads, Watch* watch
) noexcept nogil
