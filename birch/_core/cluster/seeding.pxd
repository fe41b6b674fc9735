from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.tables cimport Points


cdef Status draw_seeds(
    Points features, Py_ssize_t d, const double* uniforms, Py_ssize_t k, Py_ssize_t n_trials,
    Py_ssize_t* seeds, Watch* watch,
) noexcept nogil
