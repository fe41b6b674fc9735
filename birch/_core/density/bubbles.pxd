from birch._core.base.runtime cimport Status, Watch
from birch._core.density.boxes cimport Boxes
from birch._core.geometry.tables cimport Points


# A feature as a cloud of rows. For a single row, all but the weight and the core are 0.
cdef struct Bubble:
    double weight
    double variance  # S / n
    double slack  # how far its rows reach along a line through the mean
    double squared_step  # half the squared distance from one of its rows to the next
    double core  # the distance within which one of its rows finds min_samples of weight


cdef Status blow_bubbles(
    Bubble* bubbles, const Boxes* boxes, Points features, Py_ssize_t n_dimensions,
    double min_samples, int n_threads, Watch* watch,
) noexcept nogil
