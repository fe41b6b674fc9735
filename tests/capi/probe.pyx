"""Calls each function of the C API on behalf of test_capi.py. Trees are borrowed CFTrees."""

import numpy as np

from libc.stddef cimport ptrdiff_t

from birch.capi cimport (
    BIRCH_MESSAGE_SIZE, birch_api, birch_default_options, birch_import, birch_node, birch_options,
    birch_snapshot, birch_statistics, birch_tree,
)

cdef const birch_api* api = birch_import()


def message_of(int status):
    return api.status_message(status).decode()


def new(n_features, **changes):
    cdef birch_options options = dict(birch_default_options(n_features), **changes)
    cdef char message[BIRCH_MESSAGE_SIZE]
    cdef birch_tree* tree
    status = api.tree_new(&options, &tree, message)
    return status, message.decode() if status else api.tree_to_python(tree)


def insert(cftree, X, const double[::1] weights=None):
    cdef birch_tree* tree = api.tree_borrow(cftree)
    cdef size_t data = X.ctypes.data, n_rows = len(X)
    cdef const double* w = NULL if weights is None else &weights[0]
    cdef bint is_single = X.dtype == np.float32
    cdef int status
    with nogil:
        if is_single:
            status = api.insert_f32(tree, <float*>data, n_rows, w)
        else:
            status = api.insert_f64(tree, <double*>data, n_rows, w)
    return status


def merge(cftree, other):
    return api.merge(api.tree_borrow(cftree), api.tree_borrow(other))


def condense(cftree, size):
    cdef birch_tree* small
    status = api.condense(api.tree_borrow(cftree), size, &small)
    return status or api.tree_to_python(small)


cdef list leaves_under(const birch_snapshot* snapshot, long index):
    cdef birch_node node
    assert api.node(snapshot, index, &node) == 0
    if node.children == NULL:
        return [(index, node.prev, node.next, node.n_entries, node.entries[0])]
    return sum([leaves_under(snapshot, node.children[i]) for i in range(node.n_entries)], [])


def read(cftree):
    """Return the statistics, the subclusters, the outliers, and the leaves found by descent."""
    cdef birch_snapshot* snapshot
    cdef birch_statistics about
    cdef birch_node node
    assert api.snapshot_new(api.tree_borrow(cftree), &snapshot) == 0
    assert api.statistics(snapshot, &about, sizeof(about)) == 0
    cdef double[:, ::1] subclusters = np.empty((about.n_subclusters, about.feature_size))
    cdef double[:, ::1] outliers = np.empty((about.n_outliers + 1, about.feature_size))
    assert api.copy_subclusters(snapshot, &subclusters[0, 0]) == 0
    assert api.copy_outliers(snapshot, &outliers[0, 0]) == 0
    assert api.node(snapshot, -1, &node) == api.node(snapshot, 10**12, &node) != 0
    leaves = leaves_under(snapshot, about.root)
    api.snapshot_free(snapshot)
    statistics = dict(about, nbytes=api.tree_nbytes(api.tree_borrow(cftree)))
    return statistics, subclusters.base, outliers.base[:-1], leaves


def cluster(const double[:, ::1] table, d, covariance, k, linkage, refine):
    cdef ptrdiff_t[::1] labels = np.empty(len(table), np.intp)
    cdef double[:, ::1] centres = np.empty((k, d))
    status = api.cluster(
        &table[0, 0], len(table), d, covariance, k, linkage, refine, 0, &labels[0], &centres[0, 0]
    )
    return status or (labels.base, centres.base)


def assign(X, const double[:, ::1] centres):
    cdef ptrdiff_t[::1] labels = np.empty(len(X), np.intp)
    cdef size_t data = X.ctypes.data
    n, d, k = len(X), X.shape[1], len(centres)
    if X.dtype == np.float32:
        return api.assign_f32(<float*>data, n, d, &centres[0, 0], k, 0, &labels[0]) or labels.base
    return api.assign_f64(<double*>data, n, d, &centres[0, 0], k, 0, &labels[0]) or labels.base


def algebra(double[::1] a, const double[::1] b, d, covariance):
    """Return D0 to D4, then merge b into a and add the radius and the diameter."""
    cdef double[::1] results = np.empty(7)
    for kind in range(5):
        assert api.feature_distance(&a[0], &b[0], d, kind, &results[kind]) == 0
    assert api.feature_merge(&a[0], &b[0], d, covariance) == 0
    assert api.feature_radius(&a[0], &results[5]) == api.feature_diameter(&a[0], &results[6]) == 0
    return results.base


def with_null_pointers(cftree):
    cdef birch_tree* tree = api.tree_borrow(cftree)
    cdef birch_tree* made
    cdef birch_snapshot* snapshot
    cdef birch_options options = birch_default_options(1)
    cdef birch_statistics about
    cdef birch_node node
    cdef ptrdiff_t label
    cdef double x[3]
    x[:] = [1, 0, 0]
    api.tree_free(NULL)
    api.snapshot_free(NULL)
    return [
        api.tree_new(NULL, &made, NULL), api.tree_new(&options, NULL, NULL),
        api.insert_f64(NULL, x, 1, NULL), api.insert_f64(tree, NULL, 1, NULL),
        api.insert_f64(tree, x, -1, NULL), api.insert_f32(tree, NULL, 1, NULL),
        api.merge(tree, NULL), api.merge(NULL, tree),
        api.condense(NULL, 1, &made), api.condense(tree, 1, NULL),
        api.snapshot_new(NULL, &snapshot), api.snapshot_new(tree, NULL),
        api.statistics(NULL, &about, sizeof(about)), api.node(NULL, 0, &node),
        api.copy_subclusters(NULL, x), api.copy_outliers(NULL, x),
        api.cluster(NULL, 1, 1, 0, 1, 0, 0, 0, &label, x),
        api.cluster(x, 1, 1, 0, 1, 0, 0, 0, NULL, x),
        api.assign_f64(NULL, 1, 1, x, 1, 0, &label), api.assign_f64(x, 1, 1, NULL, 1, 0, &label),
        api.feature_merge(x, NULL, 1, 0), api.feature_merge(NULL, x, 1, 0),
        api.feature_radius(NULL, x), api.feature_diameter(x, NULL),
        api.feature_distance(x, NULL, 1, 0, x),
    ]


# Since version 2.
from libc.stdint cimport int64_t

from birch.capi cimport birch_density


def there_and_back(const double[:, ::1] X, metric, width):
    cdef double[:, ::1] points = np.empty((len(X), width)), rows = np.empty_like(X)
    return (
        api.to_sphere(&X[0, 0], len(X), X.shape[1], metric, &points[0, 0])
        or api.from_sphere(&points[0, 0], len(X), X.shape[1], metric, &rows[0, 0])
        or (points.base, rows.base)
    )


def dense_clusters(const double[:, ::1] table, d, metric, given):
    cdef birch_density settings = given
    cdef ptrdiff_t[::1] labels = np.empty(len(table), np.intp)
    cdef double[::1] reaches = np.empty(len(table))
    return api.dense_clusters(
        &table[0, 0], len(table), d, 0, metric, &settings, 0, &labels[0], &reaches[0]
    ) or (labels.base, reaches.base)


def fade(cftree, factor):
    return api.fade(api.tree_borrow(cftree), factor)


def insert_bits(cftree, const unsigned char[:, ::1] rows):
    """Return the labels, the centroids, sizes and similarities, and the most similar centroids."""
    cdef birch_tree* tree = api.tree_borrow(cftree)
    cdef birch_snapshot* snapshot
    cdef birch_statistics about
    cdef int64_t[::1] joined = np.empty(len(rows), np.int64), nearest = np.empty_like(joined)
    if status := api.insert_bits(tree, &rows[0, 0], len(rows), &joined[0]):
        return status
    if status := api.snapshot_new(tree, &snapshot):
        return status
    assert api.statistics(snapshot, &about, sizeof(about)) == 0
    cdef unsigned char[:, ::1] centroids = np.empty((about.n_subclusters, rows.shape[1]), np.uint8)
    cdef int64_t[::1] sizes = np.empty(about.n_subclusters, np.int64)
    cdef double[::1] similarities = np.empty(about.n_subclusters)
    assert api.copy_centroids(snapshot, &centroids[0, 0], &sizes[0], &similarities[0]) == 0
    status = api.assign_bits(snapshot, &rows[0, 0], len(rows), &nearest[0])
    api.snapshot_free(snapshot)
    return status or (joined.base, centroids.base, sizes.base, similarities.base, nearest.base)


def with_more_null_pointers(cftree):
    """The tree holds bits."""
    cdef birch_tree* tree = api.tree_borrow(cftree)
    cdef birch_snapshot* snapshot
    cdef birch_density settings = birch_density(1, 1, 0, 0, 0)
    cdef unsigned char byte = 0
    cdef int64_t number
    cdef ptrdiff_t label
    cdef double x[3]
    x[:] = [1, 0, 0]
    assert api.snapshot_new(tree, &snapshot) == 0
    statuses = [
        api.to_sphere(NULL, 1, 1, 7, x), api.to_sphere(x, 1, 1, 7, NULL),
        api.to_sphere(x, -1, 1, 7, x), api.to_sphere(x, 1, 1, 8, x),
        api.from_sphere(NULL, 1, 1, 7, x), api.from_sphere(x, 1, 1, 7, NULL),
        api.dense_clusters(NULL, 1, 1, 0, 0, &settings, 0, &label, x),
        api.dense_clusters(x, 1, 1, 0, 0, NULL, 0, &label, x),
        api.dense_clusters(x, 1, 1, 0, 0, &settings, 0, NULL, x),
        api.dense_clusters(x, 1, 1, 0, 0, &settings, 0, &label, NULL),
        api.dense_clusters(x, 1, 1, 0, 9, &settings, 0, &label, x),
        api.fade(NULL, 1), api.fade(tree, 0.5), api.copy_subclusters(snapshot, x),
        api.insert_bits(NULL, &byte, 1, NULL), api.insert_bits(tree, NULL, 1, NULL),
        api.insert_bits(tree, &byte, -1, NULL),
        api.copy_centroids(NULL, &byte, &number, x), api.copy_centroids(snapshot, NULL, &number, x),
        api.copy_centroids(snapshot, &byte, NULL, x),
        api.copy_centroids(snapshot, &byte, &number, NULL),
        api.assign_bits(NULL, &byte, 1, &number), api.assign_bits(snapshot, NULL, 1, &number),
        api.assign_bits(snapshot, &byte, 1, NULL),
    ]
    api.snapshot_free(snapshot)
    return statuses
