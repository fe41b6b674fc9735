"""Python's door to HDBSCAN."""

import numpy as np

from birch._core.base.runtime cimport Status, Watch, raise_for
from birch._core.bindings.py_arrays cimport require, view_points
from birch._core.density.hdbscan cimport Branch, Fate, Hierarchy, find_dense_clusters
from birch._core.geometry.features cimport MEAN
from birch._core.geometry.kinds cimport Metric
from birch._core.geometry.tables cimport Points
from birch._core.hierarchy.merges cimport Merge
from birch.capi cimport BIRCH_EXCESS_OF_MASS, BIRCH_LEAVES, birch_density

SELECTIONS = {"eom": BIRCH_EXCESS_OF_MASS, "leaf": BIRCH_LEAVES}
BRANCH = np.dtype(
    [("parent", "p"), ("label", "p"), ("birth", "d"), ("weight", "d"), ("stability", "d")]
)
FATE = np.dtype(
    [("branch", "p"), ("label", "p"), ("level", "d"), ("core", "d"), ("slack", "d"), ("reach", "d")]
)


def dense_clusters(
    const double[:, ::1] table, Py_ssize_t d, int metric, dict given, int n_threads
):
    """Return the merges, the fates and the branches of hdbscan.pxd."""
    cdef Points features = view_points(table, MEAN + d)
    require(1 <= features.count < 2**30)
    cdef birch_density settings = given
    cdef double[:, ::1] merges = np.empty((features.count - 1, 4))
    cdef Fate[::1] fates = np.empty(features.count, FATE)
    cdef Branch[::1] branches = np.empty(2 * features.count, BRANCH)
    cdef Hierarchy hierarchy = Hierarchy(<Merge*>&merges[0, 0], &fates[0], &branches[0], 0)
    cdef Watch watch = Watch(0, False)
    cdef Status status
    with nogil:
        status = find_dense_clusters(
            &hierarchy, features, d, <Metric>metric, &settings, n_threads, &watch
        )
    raise_for(status)
    return merges.base, fates.base, branches.base[:hierarchy.n_branches].copy()
