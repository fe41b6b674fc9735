/* birch's C API: keep a CF-tree in your own code, and link nothing.
 *
 *     const birch_api *birch = birch_import();     // once, with the GIL
 *     if (birch == NULL) return NULL;              // an ImportError is set
 *
 * No function in the table needs the GIL, except the two that take or give a Python object.
 * Calls on one tree must not overlap; a snapshot may be read by any number of threads.
 * Arrays are contiguous and in row order. docs/embedding.md is the manual.
 */
#ifndef BIRCH_H
#define BIRCH_H

#include <Python.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever the table or a struct grows. Nothing is ever moved or removed. */
#define BIRCH_API_VERSION 2
#define BIRCH_MESSAGE_SIZE 256
#define BIRCH_AUTO (-1)

typedef struct birch_tree birch_tree;
typedef struct birch_snapshot birch_snapshot; /* a tree as it was; it never changes */

typedef int birch_status;
enum {
    BIRCH_OK = 0,
    BIRCH_NO_MEMORY = 1,
    BIRCH_BAD_OPTION = 2,
    BIRCH_BAD_VALUE = 3,   /* NaN, infinity, beyond 1e120, or not a row of the metric */
    BIRCH_BAD_WEIGHT = 4,  /* negative, NaN, or beyond 1e30 */
    BIRCH_MISMATCH = 5,    /* trees differ in metric, width, absorption or covariance */
    BIRCH_BAD_ARGUMENT = 6 /* a null pointer, or a size, index or constant out of range */
};

/* The first five are the distances D0 to D4. All but MANHATTAN are absorption criteria. */
enum {
    BIRCH_EUCLIDEAN = 0,
    BIRCH_MANHATTAN = 1,
    BIRCH_INTERCLUSTER = 2,
    BIRCH_INTRACLUSTER = 3,
    BIRCH_DIAMETER = 3,
    BIRCH_VARIANCE = 4,
    BIRCH_RADIUS = 5,
    BIRCH_BALANCED = 6
};
/* With BIRCH_EUCLIDEAN, the metrics. Under these two, features are of points on the unit sphere. */
enum { BIRCH_COSINE = 7, BIRCH_GEOGRAPHIC = 8 };
/* Rows are n_features bits, packed as by numpy.packbits. The threshold is 1 - similarity. */
enum { BIRCH_TANIMOTO = 9 };
enum { BIRCH_SPHERICAL = 0, BIRCH_DIAG = 1, BIRCH_FULL = 2 };
enum {
    BIRCH_WARD = 0,
    BIRCH_AVERAGE = 1,
    BIRCH_WEIGHTED = 2,
    BIRCH_CENTROID = 3,
    BIRCH_SINGLE = 4,
    BIRCH_COMPLETE = 5
};

/* The parameters of Python's CFTree, with BIRCH_AUTO for None or "auto". */
typedef struct {
    size_t size; /* of this struct as the caller knows it; birch_default_options sets it */
    int64_t n_features;
    double threshold;
    int64_t max_subclusters; /* 0: no budget in entries */
    int64_t memory_limit;
    int64_t page_size;
    int64_t branching_factor;
    double outlier_weight_ratio;
    int32_t distance;
    int32_t absorption;
    int32_t covariance;
    int32_t merge_refinement;
    int32_t delay_split;
    int32_t n_threads; /* 0: what OpenMP allows */
    int32_t metric;    /* since version 2 */
    double half_life;  /* since version 2 */
} birch_options;

/* The parameters of Python's BirchHDBSCAN. Sizes are weights, and positive. */
enum { BIRCH_EXCESS_OF_MASS = 0, BIRCH_LEAVES = 1 };
typedef struct {
    double min_cluster_size;
    double min_samples;
    double epsilon;
    int32_t selection;
    int32_t allow_single_cluster;
} birch_density;

typedef struct {
    int64_t n_features;
    int64_t feature_size; /* doubles in a feature */
    int64_t n_samples;
    int64_t n_subclusters;
    int64_t n_outliers;
    int64_t n_rebuilds;
    int64_t height;
    int64_t page_size;
    int64_t branching_factor;
    int64_t leaf_capacity;
    int64_t root; /* nodes are numbered from 0 up, with gaps */
    int64_t first_leaf;
    double threshold;
} birch_statistics;

/* A feature is a run of doubles: its weight, its scalar S, its mean and then, for BIRCH_DIAG or
 * BIRCH_FULL, S as a vector or a matrix. */
enum { BIRCH_WEIGHT = 0, BIRCH_SSE = 1, BIRCH_MEAN = 2 };

/* Its pointers are valid until the snapshot is freed. Under BIRCH_TANIMOTO the entries are not
 * features: read them with copy_centroids. */
typedef struct {
    int64_t n_entries;
    const double *entries;   /* n_entries features */
    const int32_t *children; /* one node per entry; NULL in a leaf */
    int64_t prev, next;      /* a leaf's neighbours, or -1 */
} birch_node;

typedef struct {
    int32_t version;
    const char *(*status_message)(birch_status status);

    /* `message`, unless NULL, has BIRCH_MESSAGE_SIZE bytes and is told what went wrong. */
    birch_status (*tree_new)(const birch_options *options, birch_tree **tree, char *message);
    void (*tree_free)(birch_tree *tree);
    /* `weights` may be NULL. Rows are checked first: if one is bad, none goes in. */
    birch_status (*insert_f64)(birch_tree *tree, const double *rows, int64_t n_rows,
                               const double *weights);
    birch_status (*insert_f32)(birch_tree *tree, const float *rows, int64_t n_rows,
                               const double *weights);
    birch_status (*merge)(birch_tree *tree, const birch_tree *other);
    birch_status (*condense)(const birch_tree *tree, int64_t max_subclusters, birch_tree **small);
    int64_t (*tree_nbytes)(const birch_tree *tree);

    birch_status (*snapshot_new)(const birch_tree *tree, birch_snapshot **snapshot);
    void (*snapshot_free)(birch_snapshot *snapshot);
    /* `size` is the sizeof of the struct to fill. */
    birch_status (*statistics)(const birch_snapshot *snapshot, birch_statistics *out, size_t size);
    birch_status (*node)(const birch_snapshot *snapshot, int64_t node, birch_node *out);
    /* `features` has room for n_subclusters, or n_outliers, times feature_size doubles. */
    birch_status (*copy_subclusters)(const birch_snapshot *snapshot, double *features);
    birch_status (*copy_outliers)(const birch_snapshot *snapshot, double *features);

    /* Phase 3. Writes a label per feature and n_clusters x n_features centres. With `refine`,
     * Lloyd's steps and swaps follow the linkage. */
    birch_status (*cluster)(const double *features, int64_t count, int64_t n_features,
                            int32_t covariance, int64_t n_clusters, int32_t linkage,
                            int32_t refine, int32_t n_threads, ptrdiff_t *labels, double *centres);
    /* Phase 4. Writes the index of each row's nearest centre. */
    birch_status (*assign_f64)(const double *rows, int64_t n_rows, int64_t n_features,
                               const double *centres, int64_t n_centres, int32_t n_threads,
                               ptrdiff_t *labels);
    birch_status (*assign_f32)(const float *rows, int64_t n_rows, int64_t n_features,
                               const double *centres, int64_t n_centres, int32_t n_threads,
                               ptrdiff_t *labels);

    /* The algebra, on your own features. One of weight 0 is empty, and can only be merged into. */
    birch_status (*feature_merge)(double *feature, const double *other, int64_t n_features,
                                  int32_t covariance);
    birch_status (*feature_radius)(const double *feature, double *radius);
    birch_status (*feature_diameter)(const double *feature, double *diameter);
    birch_status (*feature_distance)(const double *a, const double *b, int64_t n_features,
                                     int32_t distance, double *result);

    /* These two need the GIL, and on failure return NULL with an exception set. */
    /* Borrow the tree of a CFTree, for as long as that object lives. Do not free it. */
    birch_tree *(*tree_borrow)(PyObject *cftree);
    /* Return a new CFTree that owns the tree. If that fails, the tree is still yours. */
    PyObject *(*tree_to_python)(birch_tree *tree);

    /* Since version 2: between rows of BIRCH_COSINE or BIRCH_GEOGRAPHIC and their points, which
     * have n_features coordinates, or 3. `from_sphere` takes points of any length, such as means. */
    birch_status (*to_sphere)(const double *rows, int64_t n_rows, int64_t n_features,
                              int32_t metric, double *points);
    birch_status (*from_sphere)(const double *points, int64_t n_rows, int64_t n_features,
                                int32_t metric, double *rows);
    /* HDBSCAN, on the features of a tree with this metric. Writes a label, or -1, and a reach for
     * each. A row gets the label of the nearest mean if its point lies within that mean's reach. */
    birch_status (*dense_clusters)(const double *features, int64_t count, int64_t n_features,
                                   int32_t covariance, int32_t metric,
                                   const birch_density *settings, int32_t n_threads,
                                   ptrdiff_t *labels, double *reaches);
    /* Multiply all the weight so far by a factor above 0 and at most 1. */
    birch_status (*fade)(birch_tree *tree, double factor);

    /* For BIRCH_TANIMOTO, in place of the functions that take or give real numbers. A row or a
     * centroid takes (n_features + 7) / 8 bytes, and subclusters go by their numbers.
     * `labels`, unless NULL, receives the subcluster that each row has joined. */
    birch_status (*insert_bits)(birch_tree *tree, const uint8_t *rows, int64_t n_rows,
                                int64_t *labels);
    /* Each array has room for n_subclusters items. */
    birch_status (*copy_centroids)(const birch_snapshot *snapshot, uint8_t *centroids,
                                   int64_t *sizes, double *similarities);
    /* Writes each row's most similar subcluster. */
    birch_status (*assign_bits)(const birch_snapshot *snapshot, const uint8_t *rows,
                                int64_t n_rows, int64_t *labels);
} birch_api;

static inline birch_options birch_default_options(int64_t n_features) {
    birch_options options;
    options.size = sizeof options;
    options.n_features = n_features;
    options.threshold = options.outlier_weight_ratio = options.half_life = BIRCH_AUTO;
    options.max_subclusters = options.memory_limit = BIRCH_AUTO;
    options.page_size = options.branching_factor = BIRCH_AUTO;
    options.metric = options.distance = BIRCH_EUCLIDEAN;
    options.absorption = BIRCH_AUTO;
    options.covariance = BIRCH_SPHERICAL;
    options.merge_refinement = 1;
    options.delay_split = options.n_threads = 0;
    return options;
}

/* Import birch and return its table, which lasts as long as the process. */
static inline const birch_api *birch_import(void) {
    const birch_api *api;
    PyObject *module = PyImport_ImportModule("birch._core.c_table");
    if (module == NULL) return NULL;
    Py_DECREF(module);
    api = (const birch_api *)PyCapsule_Import("birch._core.c_table.API", 0);
    if (api != NULL && api->version < BIRCH_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "This module was built for version %d of birch's C API, but the installed "
                     "birch has version %d. Upgrade birch.",
                     BIRCH_API_VERSION, (int)api->version);
        return NULL;
    }
    return api;
}

#ifdef __cplusplus
}
#endif
#endif
