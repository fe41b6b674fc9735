from birch._core.base.runtime cimport Status, Watch
from birch._core.cluster.merges cimport Merge
from birch._core.density.boxes cimport Boxes
from birch._core.density.bubbles cimport Bubble


cdef Status span_bubbles(
    Merge* merges, const Boxes* boxes, const Bubble* bubbles, int n_threads, Watch* watch
) noexcept nogil
