"""Python's door to k-means and the mixture. As in py_arrays.pyx, sizes are checked here."""

import numpy as np

from libc.stdint cimport int32_t

from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport Status, Watch, raise_for
from birch._core.bindings.py_arrays cimport require, view_points, view_rows
from birch._core.cluster.gaussians cimport Mixture, padded_width, score_rows
from birch._core.cluster.lloyd cimport Partition, deal_features, open_partition, run_lloyd
from birch._core.cluster.moments cimport negligible_share, share_out_rows
from birch._core.cluster.seeding cimport draw_seeds
from birch._core.cluster.shortlists cimport LISTED, MANY_CLUSTERS, draw_shortlists
from birch._core.cluster.swaps cimport improve_partition
from birch._core.geometry.features cimport MEAN, Shape, shape_of
from birch._core.geometry.kinds cimport Covariance
from birch._core.geometry.tables cimport Points

MANY = MANY_CLUSTERS
NEGLIGIBLE_SHARE = negligible_share()


cdef Partition view_partition(
    points, Py_ssize_t[::1] labels, double[:, ::1] clusters, int n_threads, Watch* watch
) except *:
    """`points` are a table of features, or a pair of rows and their weights."""
    cdef Py_ssize_t d = clusters.shape[1] - MEAN
    cdef Partition partition = open_partition(
        &labels[0], &clusters[0, 0], len(clusters), d, n_threads, watch
    )
    if isinstance(points, tuple):
        partition.points, partition.count = view_rows(points[0], points[1]), len(points[0])
    else:
        deal_features(&partition, view_points(points, MEAN + d))
    require(1 <= len(clusters) <= partition.count == len(labels))
    require(partition.points.n_features == d)
    return partition


def lloyd(table, centres, Py_ssize_t max_iter, double tolerance, int n_threads):
    """Return the labels, the clusters' spherical table and the number of iterations."""
    cdef Watch watch = Watch(0, False)
    cdef Status status
    labels = np.zeros(len(table), dtype=np.intp)
    clusters = np.zeros((len(centres), MEAN + centres.shape[1]))
    clusters[:, MEAN:] = centres
    cdef Partition partition = view_partition(table, labels, clusters, n_threads, &watch)
    partition.max_iter, partition.tolerance = max_iter, tolerance
    with nogil:
        status = run_lloyd(&partition)
    raise_for(status)
    return labels, clusters, partition.n_iter


def improve(points, start, int n_threads, Py_ssize_t max_iter):
    """Improve on the clusters of the spherical table `start`. Return what `lloyd` does."""
    cdef Watch watch = Watch(0, False)
    cdef Status status
    labels = np.empty(len(points[0] if isinstance(points, tuple) else points), dtype=np.intp)
    clusters = start.copy()
    cdef Partition partition = view_partition(points, labels, clusters, n_threads, &watch)
    require(max_iter >= 1)
    partition.max_iter = max_iter
    with nogil:
        status = improve_partition(&partition)
    raise_for(status)
    return labels, clusters, partition.n_iter


def shortlists(points, centres, int n_threads):
    """Return two or more near centres for each point, then −1. The first is mostly the nearest."""
    points = np.ascontiguousarray(points)
    cdef Rows rows = view_rows(points, None)
    cdef Points others = view_points(centres, rows.n_features)
    cdef int32_t[:, ::1] lists = np.empty((len(points), LISTED), dtype=np.int32)
    cdef Watch watch = Watch(0, False)
    cdef Status status
    require(len(points) and others.count >= 2 and rows.n_features)
    with nogil:
        status = draw_shortlists(&rows, lists.shape[0], others, 1, &lists[0, 0], n_threads, &watch)
    raise_for(status)
    return lists.base


def plus_plus(const double[:, ::1] table, Py_ssize_t d, const double[:, ::1] uniforms):
    """Return one feature's index per row of `uniforms`, whose columns are the trials."""
    cdef Points features = view_points(table, MEAN + d)
    cdef Py_ssize_t[::1] seeds = np.empty(len(uniforms), dtype=np.intp)
    cdef Watch watch = Watch(0, False)
    cdef Status status
    require(features.count and uniforms.shape[1])
    with nogil:
        status = draw_seeds(
            features, d, &uniforms[0, 0], uniforms.shape[0], uniforms.shape[1], &seeds[0], &watch
        )
    raise_for(status)
    return seeds.base


def score_gaussians(
    X, const double[:, ::1] means, factors, const double[::1] constants, bint labels_only,
    int n_threads,
):
    """Return each row's best component, or its score under each. See gaussians.pxd."""
    cdef Rows rows = view_rows(X, None)
    cdef Py_ssize_t n_rows = len(X), k = len(means), d = rows.n_features
    cdef bint is_diagonal = factors.ndim == 2
    require(k == len(constants) and d == means.shape[1] and factors.shape in ((k, d), (k, d, d)))
    if not is_diagonal:
        factors = np.pad(factors, ((0, 0), (0, 0), (0, padded_width(d) - d)))
    cdef const double[::1] flat = np.ravel(factors)
    cdef Mixture mixture = Mixture(k, &means[0, 0], &flat[0], &constants[0], is_diagonal)
    cdef Py_ssize_t[::1] labels = np.empty(n_rows, dtype=np.intp)
    cdef double[:, ::1] scores = np.empty((0 if labels_only else n_rows, k))
    cdef Status status
    with nogil:
        status = score_rows(
            &mixture, &rows, n_rows, NULL if labels_only else &scores[0, 0], &labels[0], n_threads
        )
    raise_for(status)
    return labels.base if labels_only else scores.base


def share_out(
    double[:, ::1] groups, int covariance, X, weights, const double[:, ::1] responsibilities,
    int n_threads,
):
    """Add each row to each group, with its weight times its responsibility."""
    cdef Rows rows = view_rows(X, weights)
    cdef Shape shape = shape_of(rows.n_features, <Covariance>covariance)
    require(groups.shape[1] == shape.width and len(groups) > 0)
    require(len(responsibilities) == len(X) and responsibilities.shape[1] == len(groups))
    with nogil:
        share_out_rows(
            &groups[0, 0], groups.shape[0], &shape, &rows, responsibilities.shape[0],
            &responsibilities[0, 0], n_threads,
        )
