from birch._core.base.runtime cimport Status, Watch
from birch._core.index.cells cimport Cells
from birch._core.index.frame cimport Frame
from birch._core.index.targets cimport Query, Targets


cdef Status probe_cells(
    const Frame* frame, const Cells* tiers, Py_ssize_t n_tiers, const Targets* targets,
    const Query* query, int n_threads, Watch* watch,
) noexcept nogil
