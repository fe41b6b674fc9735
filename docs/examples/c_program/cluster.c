/* A C program that starts the interpreter once, and then clusters without it. */
#include <birch.h>

#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 2, N_CLUSTERS = 3, N_ROWS = 300000 };

static const birch_api *birch;

static void check(birch_status status) {
    if (status == BIRCH_OK) return;
    fprintf(stderr, "%s\n", birch->status_message(status));
    exit(EXIT_FAILURE);
}

static void start_python(void) {
    PyConfig config;
    PyStatus status;
    PyConfig_InitPythonConfig(&config);
    status = PyConfig_SetBytesString(&config, &config.program_name, PYTHON);
    if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) Py_ExitStatusException(status);
}

static void cluster(void) {
    birch_options options = birch_default_options(WIDTH);
    birch_tree *tree;
    birch_snapshot *snapshot;
    birch_statistics about;
    double centres[N_CLUSTERS][WIDTH], *features;
    ptrdiff_t *labels;

    check(birch->tree_new(&options, &tree, NULL));
    for (int i = 0; i < N_ROWS; i++) { /* three unit squares, 10 apart */
        double row[WIDTH] = {10.0 * (i % 3) + rand() / (double)RAND_MAX, rand() / (double)RAND_MAX};
        check(birch->insert_f64(tree, row, 1, NULL));
    }

    check(birch->snapshot_new(tree, &snapshot));
    check(birch->statistics(snapshot, &about, sizeof about));
    features = calloc(about.n_subclusters, about.feature_size * sizeof *features);
    labels = calloc(about.n_subclusters, sizeof *labels);
    check(birch->copy_subclusters(snapshot, features));
    check(birch->cluster(features, about.n_subclusters, WIDTH, BIRCH_SPHERICAL, N_CLUSTERS,
                         BIRCH_WARD, 1, 0, labels, centres[0]));

    printf("%lld rows in %lld subclusters\n", (long long)about.n_samples,
           (long long)about.n_subclusters);
    for (int c = 0; c < N_CLUSTERS; c++) printf("%.1f %.1f\n", centres[c][0], centres[c][1]);

    free(labels);
    free(features);
    birch->snapshot_free(snapshot);
    birch->tree_free(tree);
}

int main(void) {
    start_python();
    birch = birch_import();
    if (birch == NULL) {
        PyErr_Print();
        return EXIT_FAILURE;
    }
    Py_BEGIN_ALLOW_THREADS
    cluster();
    Py_END_ALLOW_THREADS
    return Py_FinalizeEx() < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
