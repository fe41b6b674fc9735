from birch._core.base.runtime cimport Status, Watch
from birch._core.index.targets cimport Query, Targets


cdef enum:
    MOST_SIFTED_FEATURES = 3  # with more, a box of rows rules out too few targets
    FEWEST_SIFTED = 200  # targets; fewer are all tried as quickly


cdef inline bint repays_sifting(Py_ssize_t n_rows, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    """The wider the rows, the more of them it takes to repay the passes over k targets."""
    return d <= MOST_SIFTED_FEATURES and k >= FEWEST_SIFTED and n_rows >= k << d


cdef Status sift_targets(
    const Targets* targets, const Query* query, int n_threads, Watch* watch
) noexcept nogil
