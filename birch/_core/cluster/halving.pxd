from libc.math cimport log
from libc.stdint cimport uint8_t

from birch._core.base.runtime cimport Status
from birch._core.cluster.lloyd cimport Partition


# The best cut found through each cluster of a partition.
cdef struct Cuts:
    double entropy_price  # what a unit of n·H(shares) counts for beside S
    Py_ssize_t* starts  # of each cluster's members, and then their end
    Py_ssize_t* members  # the features, by cluster
    uint8_t* sides  # for each of the members, whether it is cut off
    double* gains  # for each cluster


cdef inline double entropy_of_cut(double a, double b) noexcept nogil:
    """Return n·H of two weights."""
    return -a * log(a / (a + b)) - b * log(b / (a + b)) if min(a, b) / (a + b) > 0 else 0


cdef void list_members(const Partition* partition, Cuts* cuts) noexcept nogil
cdef Status find_cuts(const Partition* partition, Cuts* cuts) noexcept nogil
