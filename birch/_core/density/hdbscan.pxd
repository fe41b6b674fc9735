from birch._core.base.runtime cimport Status, Watch
from birch._core.geometry.kinds cimport Metric
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.merges cimport Merge
from birch.capi cimport birch_density


# A cluster of the condensed tree. Levels are HDBSCAN's λ: one over a length of the metric.
cdef struct Branch:
    Py_ssize_t parent  # an earlier branch, or −1 for the root
    Py_ssize_t label  # of the selected branch that it is or lies in, or −1
    double birth  # its level
    double weight
    double stability

# What becomes of a feature.
cdef struct Fate:
    Py_ssize_t branch  # the last that it belongs to
    Py_ssize_t label
    double level  # at which it leaves that branch
    double core  # a length of the metric
    double slack  # from the mean to where a row starts to be a stranger
    double reach  # from the mean to where a row no longer gets the label

# The caller's room for the results, with an item for each feature, and two for the branches.
cdef struct Hierarchy:
    Merge* merges  # with heights in the metric's unit
    Fate* fates
    Branch* branches
    Py_ssize_t n_branches


cdef Status find_dense_clusters(
    Hierarchy* hierarchy, Points features, Py_ssize_t d, Metric metric,
    const birch_density* settings, int n_threads, Watch* watch,
) noexcept nogil
