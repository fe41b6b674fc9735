# birch's C API for Cython. birch.h documents each name.
#
#     from birch.capi cimport birch_api, birch_import
#     cdef const birch_api* birch = birch_import()
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "birch.h" nogil:
    enum:
        BIRCH_API_VERSION, BIRCH_MESSAGE_SIZE, BIRCH_AUTO
        BIRCH_OK, BIRCH_NO_MEMORY, BIRCH_BAD_OPTION, BIRCH_BAD_VALUE, BIRCH_BAD_WEIGHT
        BIRCH_MISMATCH, BIRCH_BAD_ARGUMENT
        BIRCH_EUCLIDEAN, BIRCH_MANHATTAN, BIRCH_INTERCLUSTER, BIRCH_INTRACLUSTER, BIRCH_DIAMETER
        BIRCH_VARIANCE, BIRCH_RADIUS, BIRCH_BALANCED
        BIRCH_COSINE, BIRCH_GEOGRAPHIC, BIRCH_TANIMOTO
        BIRCH_SPHERICAL, BIRCH_DIAG, BIRCH_FULL
        BIRCH_WARD, BIRCH_AVERAGE, BIRCH_WEIGHTED, BIRCH_CENTROID, BIRCH_SINGLE, BIRCH_COMPLETE
        BIRCH_EXCESS_OF_MASS, BIRCH_LEAVES
        BIRCH_WEIGHT, BIRCH_SSE, BIRCH_MEAN

    ctypedef int birch_status

    ctypedef struct birch_tree:
        pass

    ctypedef struct birch_snapshot:
        pass

    ctypedef struct birch_options:
        size_t size
        int64_t n_features
        double threshold
        int64_t max_subclusters, memory_limit, page_size, branching_factor
        double outlier_weight_ratio
        int32_t distance, absorption, covariance, merge_refinement, delay_split, n_threads, metric
        double half_life

    ctypedef struct birch_density:
        double min_cluster_size, min_samples, epsilon
        int32_t selection, allow_single_cluster

    ctypedef struct birch_statistics:
        int64_t n_features, feature_size, n_samples, n_subclusters, n_outliers, n_rebuilds
        int64_t height, page_size, branching_factor, leaf_capacity, root, first_leaf
        double threshold

    ctypedef struct birch_node:
        int64_t n_entries
        const double* entries
        const int32_t* children
        int64_t prev, next

    ctypedef struct birch_api:
        int32_t version
        const char* (*status_message)(birch_status status) noexcept nogil

        birch_status (*tree_new)(
            const birch_options* options, birch_tree** tree, char* message
        ) noexcept nogil
        void (*tree_free)(birch_tree* tree) noexcept nogil
        birch_status (*insert_f64)(
            birch_tree* tree, const double* rows, int64_t n_rows, const double* weights
        ) noexcept nogil
        birch_status (*insert_f32)(
            birch_tree* tree, const float* rows, int64_t n_rows, const double* weights
        ) noexcept nogil
        birch_status (*merge)(birch_tree* tree, const birch_tree* other) noexcept nogil
        birch_status (*condense)(
            const birch_tree* tree, int64_t max_subclusters, birch_tree** small
        ) noexcept nogil
        int64_t (*tree_nbytes)(const birch_tree* tree) noexcept nogil

        birch_status (*snapshot_new)(
            const birch_tree* tree, birch_snapshot** snapshot
        ) noexcept nogil
        void (*snapshot_free)(birch_snapshot* snapshot) noexcept nogil
        birch_status (*statistics)(
            const birch_snapshot* snapshot, birch_statistics* out, size_t size
        ) noexcept nogil
        birch_status (*node)(
            const birch_snapshot* snapshot, int64_t node, birch_node* out
        ) noexcept nogil
        birch_status (*copy_subclusters)(
            const birch_snapshot* snapshot, double* features
        ) noexcept nogil
        birch_status (*copy_outliers)(
            const birch_snapshot* snapshot, double* features
        ) noexcept nogil

        birch_status (*cluster)(
            const double* features, int64_t count, int64_t n_features, int32_t covariance,
            int64_t n_clusters, int32_t linkage, int32_t refine, int32_t n_threads,
            ptrdiff_t* labels, double* centres,
        ) noexcept nogil
        birch_status (*assign_f64)(
            const double* rows, int64_t n_rows, int64_t n_features, const double* centres,
            int64_t n_centres, int32_t n_threads, ptrdiff_t* labels,
        ) noexcept nogil
        birch_status (*assign_f32)(
            const float* rows, int64_t n_rows, int64_t n_features, const double* centres,
            int64_t n_centres, int32_t n_threads, ptrdiff_t* labels,
        ) noexcept nogil

        birch_status (*feature_merge)(
            double* feature, const double* other, int64_t n_features, int32_t covariance
        ) noexcept nogil
        birch_status (*feature_radius)(const double* feature, double* radius) noexcept nogil
        birch_status (*feature_diameter)(const double* feature, double* diameter) noexcept nogil
        birch_status (*feature_distance)(
            const double* a, const double* b, int64_t n_features, int32_t distance, double* result
        ) noexcept nogil

        birch_tree* (*tree_borrow)(object cftree) except NULL
        object (*tree_to_python)(birch_tree* tree)

        birch_status (*to_sphere)(
            const double* rows, int64_t n_rows, int64_t n_features, int32_t metric, double* points
        ) noexcept nogil
        birch_status (*from_sphere)(
            const double* points, int64_t n_rows, int64_t n_features, int32_t metric, double* rows
        ) noexcept nogil
        birch_status (*dense_clusters)(
            const double* features, int64_t count, int64_t n_features, int32_t covariance,
            int32_t metric, const birch_density* settings, int32_t n_threads, ptrdiff_t* labels,
            double* reaches,
        ) noexcept nogil
        birch_status (*fade)(birch_tree* tree, double factor) noexcept nogil

        birch_status (*insert_bits)(
            birch_tree* tree, const uint8_t* rows, int64_t n_rows, int64_t* labels
        ) noexcept nogil
        birch_status (*copy_centroids)(
            const birch_snapshot* snapshot, uint8_t* centroids, int64_t* sizes, double* similarities
        ) noexcept nogil
        birch_status (*assign_bits)(
            const birch_snapshot* snapshot, const uint8_t* rows, int64_t n_rows, int64_t* labels
        ) noexcept nogil

    birch_options birch_default_options(int64_t n_features)

cdef extern from "birch.h":
    const birch_api* birch_import() except NULL
