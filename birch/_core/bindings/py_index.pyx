"""Python's door to the index."""

import threading

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch, raise_for
from birch._core.bindings.py_arrays cimport require, view_points, view_rows
from birch._core.cluster.assign cimport goes_by_index
from birch._core.index.index cimport Index, clear_index, expect_rows, search_index
from birch._core.index.targets cimport Query, Targets, targets_of


def repays_index(points, Py_ssize_t n_rows):
    return goes_by_index(n_rows, len(points), points.shape[1])


cdef class PointIndex:
    """Finds the nearest of some float64 points, which it keeps and which must not change."""

    cdef Index index
    cdef Targets targets
    cdef object points, lock

    def __cinit__(self, points, bint are_bits=False):
        """Bits are the centroids' columns of a table of groups."""
        self.targets = targets_of(view_points(points, 1), points.shape[1])
        self.targets.are_bits = are_bits
        self.points, self.lock = points, threading.Lock()

    def __dealloc__(self):
        clear_index(&self.index)

    def __reduce__(self):
        require(not self.targets.are_bits)
        return PointIndex, (self.points,)

    def nearest(self, X, int n_threads, Py_ssize_t n_expected=0):
        """Return each row's nearest point and its squared distance. More rows may be expected."""
        cdef Rows rows = view_rows(X, None)
        cdef int32_t[::1] found = np.empty(len(X), dtype=np.int32)
        cdef double[::1] squares = np.empty(len(X))
        cdef Query query = Query(&rows, NULL, len(X), INFINITY, &found[0], &squares[0], NULL, NULL)
        cdef Watch watch = Watch(0, False)
        cdef Status status
        require(rows.n_features == self.targets.n_features and len(X) < 2**31)
        with self.lock, nogil:
            expect_rows(&self.index, &self.targets, n_expected)
            status = search_index(&self.index, &self.targets, &query, n_threads, &watch)
        raise_for(status)
        return found.base, squares.base
