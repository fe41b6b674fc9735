"""Python's door to a tree. It does no locking: CFTree does."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from birch._core.geometry.features cimport copy_features
from birch._core.tree.options cimport AUTO, DEFAULT_SUBCLUSTERS, MESSAGE_BYTES, Options
from birch._core.tree.pages cimport Page, PageId, copy_leaf_entries, entry_at, height_of, page_at
from birch._core.bindings.py_arrays cimport view_rows
from birch._core.base.rows cimport Rows
from birch._core.base.runtime cimport BAD_OPTION, NO_MEMORY, Status, Watch, allocate, raise_for
from birch._core.tree.structure cimport first_broken_invariant, list_nodes, restore_nodes
from birch._core.tree.tree cimport (
    condensed_tree, copy_tree, create_tree, destroy_tree, insert_rows, merge_trees, swap_trees,
    tree_bytes,
)
from birch._core.tree.waiting cimport waiting_rows

AUTO_CODE = AUTO
DEFAULT_BUDGET = DEFAULT_SUBCLUSTERS


cdef TreeHandle adopt(Tree* tree):
    """Wrap a tree, which the handle will free."""
    cdef TreeHandle handle = TreeHandle.__new__(TreeHandle)
    handle.tree = tree
    return handle


def create(Options options):
    cdef char message[MESSAGE_BYTES]
    cdef Tree* tree
    cdef Status status = create_tree(&tree, &options, message)
    if status == BAD_OPTION:
        raise ValueError(message.decode())
    raise_for(status)
    return adopt(tree)


cdef class TreeHandle:
    """Owns a Tree. Where a method takes `outliers`, True means the tree's outlier store."""

    def __dealloc__(self):
        destroy_tree(self.tree)

    def __reduce__(self):
        raise TypeError("Pickle the CFTree, not its handle.")

    @property
    def options(self):
        """The options, with the defaults spelled out."""
        cdef Options options = self.tree.options
        options.absorption = self.tree.plan.absorption
        options.max_subclusters = self.tree.plan.max_entries % INT64_MAX
        options.page_size, options.branching_factor = self.tree.plan.page_size, AUTO
        return options

    @property
    def plan(self):
        return self.tree.plan

    @property
    def n_samples(self):
        return self.tree.n_samples

    @property
    def nbytes(self):
        return tree_bytes(self.tree)

    @property
    def revision(self):
        return self.tree.revision

    def counters(self, bint outliers=False):
        cdef const Tree* tree = part(self.tree, outliers)
        return {
            "squared_threshold": tree.squared_threshold, "n_samples": tree.n_samples,
            "n_rebuilds": tree.n_rebuilds, "round_rows": tree.round_rows, "height": height_of(tree),
            "n_entries": tree.n_entries, "is_drifting": tree.is_drifting,
            "has_ended": tree.has_ended,
            "squared_reach": tree.squared_reach if tree.squared_reach < INFINITY else None,
        }

    def insert(self, X, weights):
        """Insert rows that find_bad_row and find_bad_weight have passed."""
        cdef Rows rows = view_rows(X, weights)
        cdef Py_ssize_t n_rows = len(X)
        cdef Status status
        if rows.n_features != self.tree.plan.shape.n_features:
            raise ValueError("The rows are not as wide as the tree's.")
        with nogil:
            status = insert_rows(self.tree, &rows, n_rows)
        raise_for(status)

    def merge(self, TreeHandle other not None):
        cdef Watch watch = Watch(0)
        cdef Status status
        with nogil:
            status = merge_trees(self.tree, other.tree, &watch)
        raise_for(status)

    def swap(self, TreeHandle other not None):
        swap_trees(self.tree, other.tree)

    def copy(self):
        cdef Tree* copy
        raise_for(copy_tree(&copy, self.tree))
        return adopt(copy)

    def snapshot(self, int64_t max_entries=0):
        """Return a copy in which phase 1 has ended, condensed unless max_entries is 0."""
        cdef Watch watch = Watch(0)
        cdef Tree* copy
        cdef Status status
        with nogil:
            status = condensed_tree(&copy, self.tree, max_entries, &watch)
        raise_for(status)
        return adopt(copy)

    def broken_invariant(self):
        cdef double[::1] scratch = np.empty(self.tree.plan.shape.width)
        cdef const char* fault = first_broken_invariant(self.tree, &scratch[0])
        return None if fault == NULL else fault.decode()

    def leaf_entries(self, bint outliers=False):
        cdef const Tree* tree = part(self.tree, outliers)
        cdef double[:, ::1] table = np.empty((tree.n_entries, tree.plan.shape.width))
        copy_leaf_entries(tree, &table[0, 0])
        return table.base

    def node_counts(self, bint outliers=False):
        """Return how many entries each node has, in level order."""
        cdef const Tree* tree = part(self.tree, outliers)
        return np.array([page_at(tree, node).count for node in level_order(tree)], dtype=np.int32)

    def node_entries(self):
        """Return the entries of all nodes, in level order."""
        cdef const Tree* tree = self.tree
        cdef double[:, ::1] table = np.empty(
            (tree.n_pages - 1 + tree.n_entries, tree.plan.shape.width)
        )
        cdef const Page* page
        cdef Py_ssize_t row = 0
        for node in level_order(tree):
            page = page_at(tree, node)
            copy_features(&table[row, 0], entry_at(tree, page, 0), page.count, &tree.plan.shape)
            row += page.count
        return table.base

    def waiting(self):
        """Return copies of the waiting rows and of their weights."""
        cdef Rows rows = waiting_rows(self.tree)
        cdef Py_ssize_t count = self.tree.waiting.count
        X = np.empty((count, rows.n_features), np.float32 if rows.is_single else np.float64)
        cdef double[::1] weights = np.ones(count)
        if count:
            memcpy(<char*>view_rows(X, None).data, rows.data, count * rows.stride)
        if count and rows.weights != NULL:
            memcpy(&weights[0], rows.weights, count * sizeof(double))
        return X, weights.base

    def delayed(self):
        cdef double[:, ::1] table = np.empty((self.tree.n_delayed, self.tree.plan.shape.width))
        if len(table):
            copy_features(&table[0, 0], self.tree.delayed, len(table), &self.tree.plan.shape)
        return table.base

    def restore(
        self, counters, const int32_t[::1] counts, const double[:, ::1] entries, bint outliers
    ):
        """Fill a new tree with parts that state.py has checked."""
        cdef Tree* tree = part(self.tree, outliers)
        raise_for(restore_nodes(tree, counters["height"], &counts[0], len(counts), &entries[0, 0]))
        tree.squared_threshold = counters["squared_threshold"]
        tree.squared_reach = counters["squared_reach"] or INFINITY
        tree.n_samples, tree.n_rebuilds = counters["n_samples"], counters["n_rebuilds"]
        tree.is_drifting, tree.has_ended = counters["is_drifting"], counters["has_ended"]
        tree.round_rows = min(counters["round_rows"], tree.plan.block_rows)

    def restore_delayed(self, const double[:, ::1] table):
        cdef Tree* tree = self.tree
        tree.delayed = <double*>allocate(
            tree.plan.max_delayed, tree.plan.shape.width * sizeof(double)
        )
        if tree.delayed == NULL:
            raise_for(NO_MEMORY)
        copy_features(tree.delayed, &table[0, 0], len(table), &tree.plan.shape)
        tree.n_delayed = len(table)


cdef Tree* part(Tree* tree, bint outliers) except NULL:
    if outliers and tree.outliers == NULL:
        raise ValueError("This tree has no outlier store.")
    return tree.outliers if outliers else tree


cdef list level_order(const Tree* tree):
    cdef PageId[::1] nodes = np.empty(tree.n_pages, dtype=np.int32)
    list_nodes(tree, &nodes[0])
    return nodes.base.tolist()
