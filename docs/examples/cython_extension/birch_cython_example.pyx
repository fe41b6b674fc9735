# cython: boundscheck=False, wraparound=False
"""Keep a CF-tree inside a nogil loop of your own."""

from birch.capi cimport (
    BIRCH_OK, birch_api, birch_default_options, birch_import, birch_options, birch_status,
    birch_tree,
)

cdef const birch_api* api = birch_import()


cdef int check(birch_status status) except -1:
    if status != BIRCH_OK:
        raise ValueError(api.status_message(status).decode())
    return 0


def summarise(const double[:, ::1] X, int rows_per_call=1, int n_threads=1):
    """Feed the rows to a new tree as if they came from a simulation, and hand it to Python."""
    cdef birch_options options = birch_default_options(X.shape[1])
    cdef birch_tree* tree
    cdef birch_status status = BIRCH_OK
    cdef Py_ssize_t row = 0
    options.n_threads = n_threads
    check(api.tree_new(&options, &tree, NULL))
    try:
        with nogil:
            while row < X.shape[0] and status == BIRCH_OK:
                status = api.insert_f64(
                    tree, &X[row, 0], min(rows_per_call, X.shape[0] - row), NULL
                )
                row += rows_per_call
        check(status)
        return api.tree_to_python(tree)
    except BaseException:
        api.tree_free(tree)
        raise


def add_row(cftree, const double[::1] row, double weight):
    """Insert into a tree that Python owns."""
    if row.shape[0] != cftree.n_features:
        raise ValueError("The row is not as wide as the tree.")
    check(api.insert_f64(api.tree_borrow(cftree), &row[0], 1, &weight))
