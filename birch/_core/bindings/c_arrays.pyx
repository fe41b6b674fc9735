"""The C API's functions on the caller's own arrays: phases 3 and 4, and the feature algebra."""

from libc.math cimport INFINITY, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from birch._core.base.rows cimport Rows, contiguous_rows
from birch._core.base.runtime cimport (
    BAD_ARGUMENT, BAD_VALUE, NO_MEMORY, OK, Status, allocate, release,
)
from birch._core.cluster.assign cimport assign_rows
from birch._core.cluster.lloyd cimport Partition, deal_features, open_partition, regroup
from birch._core.cluster.swaps cimport MOST_STEPS, improve_partition
from birch._core.density.hdbscan cimport Branch, Fate, Hierarchy, find_dense_clusters
from birch._core.geometry.features cimport MEAN, SSE, WEIGHT, Shape, shape_of, squared_diameter
from birch._core.geometry.kinds cimport (
    COSINE, D1, GEOGRAPHIC, SPHERICAL, Covariance, Distance, Metric, is_covariance, is_distance,
    is_metric,
)
from birch._core.geometry.limits cimport MOST_FEATURES, are_sound_features, check_rows
from birch._core.geometry.sphere cimport from_sphere, point_width, to_sphere
from birch._core.geometry.tables cimport Points, measure_from, merge_features
from birch._core.hierarchy.dendrogram cimport cut_dendrogram
from birch._core.hierarchy.linkage cimport Leeway, Linkage, Merge, agglomerate, is_linkage
from birch.capi cimport BIRCH_EXCESS_OF_MASS, BIRCH_LEAVES, birch_density, birch_status


cdef enum:
    MOST_CENTRES = 1 << 30  # the search numbers them in 32 bits


cdef inline bint is_shape(int64_t n_features, int32_t covariance) noexcept nogil:
    return 1 <= n_features <= MOST_FEATURES and is_covariance(covariance)


cdef Status cut_into(Partition* partition, Linkage linkage, bint is_start) noexcept nogil:
    """Label the features by the dendrogram's cut into k clusters."""
    cdef Py_ssize_t n = partition.features.count
    cdef Merge* merges = <Merge*>allocate(n, sizeof(Merge) + 2 * sizeof(Py_ssize_t))
    if merges == NULL:
        return NO_MEMORY
    cdef Py_ssize_t* labels = <Py_ssize_t*>(merges + n)
    cdef Status status = agglomerate(
        Leeway(0, False, is_start), partition.features, partition.shape.n_features, linkage, merges,
        partition.n_threads, NULL,
    )
    if status == OK:
        cut_dendrogram(merges, n, partition.k, NULL, labels)
        memcpy(partition.labels, labels, n * sizeof(Py_ssize_t))
        regroup(partition)
    release(merges)
    return status


cdef birch_status cluster(
    const double* features, int64_t count, int64_t d, int32_t covariance, int64_t k,
    int32_t linkage, int32_t refine, int32_t n_threads, ptrdiff_t* labels, double* centres,
) noexcept nogil:
    if features == NULL or labels == NULL or centres == NULL or not (
        is_shape(d, covariance) and 1 <= k <= count and is_linkage(linkage) and n_threads >= 0
    ):
        return BAD_ARGUMENT
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    if not are_sound_features(features, count, &shape):
        return BAD_VALUE
    cdef double* clusters = <double*>allocate(k, (MEAN + d) * sizeof(double))
    if clusters == NULL:
        return NO_MEMORY
    cdef Partition partition = open_partition(<Py_ssize_t*>labels, clusters, k, d, n_threads, NULL)
    deal_features(&partition, Points(features, shape.width, count))
    partition.max_iter = MOST_STEPS
    cdef Status status = cut_into(&partition, <Linkage>linkage, refine != 0)
    cdef Py_ssize_t i
    if status == OK and refine:
        status = improve_partition(&partition)
    for i in range(k if status == OK else 0):
        memcpy(centres + i * d, clusters + i * (MEAN + d) + <int>MEAN, d * sizeof(double))
    release(clusters)
    return status


cdef bint are_density_settings(const birch_density* settings) noexcept nogil:
    return (
        settings != NULL and 0 < settings.min_cluster_size < INFINITY
        and 0 < settings.min_samples < INFINITY and 0 <= settings.epsilon < INFINITY
        and settings.selection in (BIRCH_EXCESS_OF_MASS, BIRCH_LEAVES)
    )


cdef birch_status dense_clusters(
    const double* features, int64_t count, int64_t d, int32_t covariance, int32_t metric,
    const birch_density* settings, int32_t n_threads, ptrdiff_t* labels, double* reaches,
) noexcept nogil:
    if features == NULL or labels == NULL or reaches == NULL or not (
        is_shape(d, covariance) and 1 <= count < MOST_CENTRES and is_metric(metric)
        and are_density_settings(settings) and n_threads >= 0
    ):
        return BAD_ARGUMENT
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    if not are_sound_features(features, count, &shape):
        return BAD_VALUE
    cdef Merge* merges = <Merge*>allocate(count, sizeof(Merge) + sizeof(Fate) + 2 * sizeof(Branch))
    if merges == NULL:
        return NO_MEMORY
    cdef Fate* fates = <Fate*>(merges + count)
    cdef Hierarchy hierarchy = Hierarchy(merges, fates, <Branch*>(fates + count), 0)
    cdef Status status = find_dense_clusters(
        &hierarchy, Points(features, shape.width, count), d, <Metric>metric, settings, n_threads,
        NULL,
    )
    cdef Py_ssize_t i
    for i in range(count if status == OK else 0):
        labels[i], reaches[i] = fates[i].label, fates[i].reach
    release(merges)
    return status


cdef Status assign(
    Rows rows, int64_t n_rows, const double* centres, int64_t k, int n_threads, ptrdiff_t* labels
) noexcept nogil:
    if rows.data == NULL or centres == NULL or labels == NULL or not (
        is_shape(rows.n_features, SPHERICAL) and n_rows >= 0 and 1 <= k < MOST_CENTRES
        and n_threads >= 0
    ):
        return BAD_ARGUMENT
    cdef Rows targets = contiguous_rows(centres, rows.n_features, False, NULL)
    if check_rows(&rows, n_rows, n_threads) != OK or check_rows(&targets, k, 1) != OK:
        return BAD_VALUE
    return assign_rows(
        &rows, n_rows, Points(centres, rows.n_features, k), NULL, <Py_ssize_t*>labels, NULL,
        n_threads,
    )


cdef birch_status assign_f64(
    const double* rows, int64_t n_rows, int64_t d, const double* centres, int64_t k,
    int32_t n_threads, ptrdiff_t* labels,
) noexcept nogil:
    return assign(contiguous_rows(rows, d, False, NULL), n_rows, centres, k, n_threads, labels)


cdef birch_status assign_f32(
    const float* rows, int64_t n_rows, int64_t d, const double* centres, int64_t k,
    int32_t n_threads, ptrdiff_t* labels,
) noexcept nogil:
    return assign(contiguous_rows(rows, d, True, NULL), n_rows, centres, k, n_threads, labels)


cdef Status check_feature(const double* feature, Py_ssize_t d, int32_t covariance) noexcept nogil:
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    if feature == NULL:
        return BAD_ARGUMENT
    return OK if are_sound_features(feature, 1, &shape) else BAD_VALUE


cdef birch_status feature_merge(
    double* feature, const double* other, int64_t d, int32_t covariance
) noexcept nogil:
    if feature == NULL or feature == other or not is_shape(d, covariance):
        return BAD_ARGUMENT
    cdef Shape shape = shape_of(d, <Covariance>covariance)
    cdef Status status = check_feature(other, d, covariance)
    if status == OK and feature[WEIGHT] != 0:
        status = check_feature(feature, d, covariance)
    if status == OK:
        merge_features(feature, other, &shape)
    return status


cdef birch_status feature_radius(const double* feature, double* radius) noexcept nogil:
    cdef Status status = check_feature(feature, 0, SPHERICAL) if radius != NULL else BAD_ARGUMENT
    if status == OK:
        radius[0] = sqrt(feature[SSE] / feature[WEIGHT])
    return status


cdef birch_status feature_diameter(const double* feature, double* diameter) noexcept nogil:
    cdef Status status = check_feature(feature, 0, SPHERICAL) if diameter != NULL else BAD_ARGUMENT
    if status == OK:
        diameter[0] = sqrt(squared_diameter(feature[WEIGHT], feature[SSE]))
    return status


cdef birch_status feature_distance(
    const double* a, const double* b, int64_t d, int32_t kind, double* result
) noexcept nogil:
    if a == NULL or b == NULL or result == NULL or not (
        is_shape(d, SPHERICAL) and is_distance(kind)
    ):
        return BAD_ARGUMENT
    if check_feature(a, d, SPHERICAL) != OK or check_feature(b, d, SPHERICAL) != OK:
        return BAD_VALUE
    cdef Shape shape = shape_of(d, SPHERICAL)
    measure_from(<Distance>kind, b, a, 1, &shape, result)
    if kind != D1:
        result[0] = sqrt(result[0])
    return OK


cdef Status check_conversion(
    const double* source, int64_t n_rows, int64_t d, int32_t metric, bint are_points,
    const double* out,
) noexcept nogil:
    cdef bint is_sphere = metric == COSINE or (metric == GEOGRAPHIC and d == 2)
    if source == NULL or out == NULL or not (is_sphere and is_shape(d, SPHERICAL) and n_rows >= 0):
        return BAD_ARGUMENT
    cdef Rows rows = contiguous_rows(
        source, point_width(<Metric>metric, d) if are_points else d, False, NULL
    )
    return check_rows(&rows, n_rows, 1)


cdef birch_status rows_to_sphere(
    const double* given, int64_t n_rows, int64_t d, int32_t metric, double* points
) noexcept nogil:
    cdef Status status = check_conversion(given, n_rows, d, metric, False, points)
    if status != OK:
        return status
    cdef Rows rows = contiguous_rows(given, d, False, NULL)
    cdef Py_ssize_t width = point_width(<Metric>metric, d)
    return OK if to_sphere(<Metric>metric, &rows, n_rows, points, width) < 0 else BAD_VALUE


cdef birch_status rows_from_sphere(
    const double* points, int64_t n_rows, int64_t d, int32_t metric, double* rows
) noexcept nogil:
    cdef Status status = check_conversion(points, n_rows, d, metric, True, rows)
    cdef Py_ssize_t i
    for i in range(n_rows if status == OK else 0):
        from_sphere(<Metric>metric, points + i * point_width(<Metric>metric, d), d, rows + i * d)
    return status


cdef void add_array_functions(birch_api* api) noexcept:
    api.cluster, api.assign_f64, api.assign_f32 = cluster, assign_f64, assign_f32
    api.feature_merge, api.feature_distance = feature_merge, feature_distance
    api.feature_radius, api.feature_diameter = feature_radius, feature_diameter
    api.to_sphere, api.from_sphere = rows_to_sphere, rows_from_sphere
    api.dense_clusters = dense_clusters
