from birch._core.tree.pages cimport Tree


cdef void raise_threshold(
    Tree* tree, double share, double least_growth, int n_threads
) noexcept nogil
