"""Python's door to a tree. It does no locking: CFTree does."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from birch._core.base.rows cimport Rows, rows_from, weight_at
from birch._core.base.runtime cimport BAD_OPTION, Status, Watch, raise_for
from birch._core.bindings.py_arrays cimport require, view_rows
from birch._core.geometry.boundary cimport Entries, Entry, copy_entries
from birch._core.index.targets cimport Query
from birch._core.nodes.options cimport AUTO, DEFAULT_SUBCLUSTERS, MESSAGE_BYTES, Options
from birch._core.nodes.pages cimport (
    NO_PAGE, Page, PageId, Pages, copy_leaf_entries, entries_of, first_leaf, height_of, list_nodes,
    page_at, restore_nodes, tag_at, total_weight,
)
from birch._core.tree.drafts cimport release_draft
from birch._core.tree.numbered cimport copy_by_number, search_by_number
from birch._core.tree.phases cimport (
    close_journal, draft_waiting, fade_tree, insert_rows, insert_summary, merge_trees, most_samples,
    take_back, take_snapshot,
)
from birch._core.tree.schedule cimport copy_waiting, rows_to_come, waiting_rows
from birch._core.tree.tree cimport (
    Journal, copy_tree, create_tree, destroy_tree, first_broken_invariant, hold_back, swap_trees,
    tree_bytes,
)

AUTO_CODE = AUTO
DEFAULT_BUDGET = DEFAULT_SUBCLUSTERS
MOST_SAMPLES = most_samples()

cdef type owner = None


def register_owner(cls):
    """Name the class that keeps handles, which the C API takes and gives. Return it."""
    global owner
    owner = cls
    return cls


cdef type owner_class():
    return owner


cdef TreeHandle adopt(Tree* tree):
    """Wrap a tree, which the handle will free."""
    cdef TreeHandle handle = TreeHandle.__new__(TreeHandle)
    handle.tree = tree
    return handle


def create(dict codes):
    cdef Options options = codes | {"size": sizeof(Options)}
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
        release_draft(&self.draft)
        destroy_tree(self.tree)

    def __reduce__(self):
        raise TypeError("Pickle the CFTree, not its handle.")

    @property
    def options(self):
        return self.tree.options

    @property
    def plan(self):
        """What follows from the options: the sizes of pages, budget, blocks and entries."""
        cdef dict layout = self.tree.pages.layout, budget = self.tree.budget
        return layout | budget | {
            "block_rows": self.tree.schedule.block_rows, "width": width_of(&self.tree.pages),
            "point_width": self.tree.pages.geometry.n_features,
        }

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
        cdef const Tree* tree = to_read(self, outliers)
        cdef double reach = tree.threshold.squared_reach
        cdef int32_t n_founded = self.draft.n_founded if is_drafted(self) and not outliers else 0
        return {
            "height": height_of(&tree.pages), "n_entries": tree.pages.n_entries + n_founded,
            "n_samples": tree.n_samples, "has_ended": tree.has_ended,
            "squared_threshold": tree.threshold.squared, "n_rebuilds": tree.threshold.n_rebuilds,
            "squared_reach": reach if reach < INFINITY else None,
            "round_rows": tree.schedule.round_rows, "is_drifting": tree.schedule.is_drifting,
            "has_faded": tree.has_faded, "age": tree.schedule.age,
        }

    def read_in_place(self):
        """Return whether the tree can be read without a snapshot, and get ready to be.

        The counters, but for the height, and the methods that go by number then show it as a
        snapshot would.
        """
        cdef Tree* tree = to_read(self, False)
        cdef Watch watch = Watch(0, False)
        cdef Status status
        if not tree.pages.layout.is_numbered or tree.schedule.age or (
            tree.outliers and tree.outliers.pages.n_entries
        ):
            return False
        if not is_drafted(self):
            self.is_changing, self.drafted = True, 0  # the index may
            with nogil:
                status = draft_waiting(&self.draft, tree, &watch)
            self.is_changing = False
            raise_for(status)
            self.drafted = tree.revision + 1
        return tree.pages.n_entries + self.draft.n_founded <= tree.budget.max_entries

    def entries_by_number(self):
        require(self.read_in_place())
        table = new_table(&self.tree.pages, self.tree.pages.n_entries + self.draft.n_founded)
        copy_by_number(self.tree, &self.draft, first_of(table))
        return table

    def nearest(self, X, int n_threads, Py_ssize_t n_expected=0):
        """As PointIndex.nearest, among the entries by number."""
        cdef Rows rows = view_rows(X, None)
        cdef int32_t[::1] found = np.empty(len(X), dtype=np.int32)
        cdef double[::1] squares = np.empty(len(X))
        cdef Query query = Query(&rows, NULL, len(X), INFINITY, &found[0], &squares[0], NULL, NULL)
        cdef Watch watch = Watch(0, False)
        cdef Status status
        require(self.read_in_place() and rows.n_features == self.tree.pages.geometry.n_features)
        self.is_changing = True
        with nogil:
            status = search_by_number(self.tree, &self.draft, &query, n_expected, n_threads, &watch)
        self.is_changing = False
        raise_for(status)
        return found.base, squares.base

    def insert(self, X, weights):
        """Insert rows that find_bad_row and find_bad_weight have passed, or see insert_rows."""
        cdef Tree* tree = to_change(self)
        cdef Rows rows = view_rows(X, weights)
        cdef Py_ssize_t n_rows = len(X)
        cdef Watch watch = Watch(0, False)
        cdef Status status
        if rows.n_features != tree.pages.geometry.n_features:
            raise ValueError("The rows are not as wide as the tree's.")
        self.is_changing = True
        with nogil:
            status = insert_rows(tree, &rows, n_rows, &watch)
        self.is_changing = False
        raise_for(status)

    def insert_entries(self, const double[:, ::1] table, int64_t n_rows):
        """Insert sound entries that stand for so many rows. After an error, discard the tree."""
        cdef Tree* tree = to_change(self)
        cdef Watch watch = Watch(0, False)
        cdef Entries entries = Entries(first_of(table), len(table))
        cdef Status status
        require(table.shape[1] == width_of(&tree.pages) and not tree.pages.layout.is_numbered)
        with nogil:
            status = insert_summary(tree, entries, n_rows, &watch)
        raise_for(status)

    def merge(self, TreeHandle other not None):
        cdef Tree* tree = to_change(self)
        cdef Watch watch = Watch(0, False)
        cdef Status status
        self.n_readers += 1  # the work is on a copy, which takes over at the very end
        with nogil:
            status = merge_trees(tree, other.tree, &watch)
        self.n_readers -= 1
        raise_for(status)

    def open_journal(self, int64_t[::1] numbers):
        """Have the entry of each row to come written to an array, which the caller keeps alive."""
        require(self.tree.pages.layout.is_numbered)
        numbers[:] = -1
        to_change(self).journal = Journal(&numbers[0], self.tree.n_samples, len(numbers))

    def close_journal(self, bint is_wanted):
        cdef Watch watch = Watch(0, False)
        try:
            if is_wanted:
                self.read_in_place()
                raise_for(close_journal(self.tree, &self.draft, &watch))
        finally:
            self.tree.journal.numbers = NULL

    def fade(self, double factor):
        raise_for(fade_tree(to_change(self), factor))

    @property
    def has_faded(self):
        return self.tree.has_faded or self.tree.schedule.decay > 0

    @property
    def n_waiting(self):
        return self.tree.schedule.waiting.count

    @property
    def is_settled(self):
        """Whether a snapshot would have the same entries."""
        cdef const Tree* tree = to_read(self, False)
        return tree.outliers == NULL and tree.pages.n_entries <= tree.budget.max_entries and not (
            tree.schedule.waiting.count or tree.schedule.age or tree.delayed.count
        )

    @property
    def n_to_come(self):
        """How many more rows make the waiting ones go in."""
        return rows_to_come(&self.tree.schedule)

    @property
    def block_mark(self):
        """Stays the same while rows only join those that wait, unless they have no weight."""
        cdef Rows rows = waiting_rows(&self.tree.schedule)
        cdef int32_t count = self.tree.schedule.waiting.count
        if self.tree.schedule.decay and self.tree.schedule.age != count:
            return None
        first_weight = weight_at(&rows, 0) if count else 0
        return self.tree.n_samples - count, total_weight(&self.tree.pages), first_weight

    def take_back(self, int64_t n_samples, int32_t n_waiting):
        """Go back to an earlier count of rows and of waiting rows, within the same block."""
        cdef Tree* tree = to_change(self)
        cdef int32_t n_kept = tree.schedule.waiting.count - n_waiting
        require(n_waiting >= 0 and 0 <= n_kept <= tree.n_samples - n_samples)
        take_back(tree, tree.n_samples - n_samples, n_kept)

    def swap(self, TreeHandle other not None):
        swap_trees(to_change(self), to_change(other))

    def copy(self):
        cdef Tree* copy
        raise_for(copy_tree(&copy, to_read(self, False)))
        return adopt(copy)

    def snapshot(self, int64_t max_entries=0, int32_t n_left_out=0):
        """Return a copy in which phase 1 has ended, condensed unless max_entries is 0.

        The last waiting rows may be left out, if the tree has a block_mark.
        """
        cdef Tree tree = to_read(self, False)[0]  # a view, which owns nothing
        cdef Watch watch = Watch(0, False)
        cdef Tree* copy
        cdef Status status
        require(0 <= n_left_out <= tree.schedule.waiting.count)
        take_back(&tree, n_left_out, n_left_out)
        self.n_readers += 1
        with nogil:
            status = take_snapshot(&copy, &tree, max_entries, &watch)
        self.n_readers -= 1
        raise_for(status)
        return adopt(copy)

    def broken_invariant(self):
        cdef const Tree* tree = to_read(self, False)
        scratch = new_table(&tree.pages, 1)
        cdef const char* fault = first_broken_invariant(tree, first_of(scratch))
        return None if fault == NULL else fault.decode()

    def leaf_entries(self, bint outliers=False):
        cdef const Pages* pages = &to_read(self, outliers).pages
        table = new_table(pages, pages.n_entries)
        copy_leaf_entries(pages, first_of(table))
        return table

    def leaf_numbers(self):
        """Return the numbers of the leaves' entries, in leaf order, or None if they have none."""
        cdef const Pages* pages = &to_read(self, False).pages
        if not pages.layout.is_numbered:
            return None
        cdef int32_t[::1] numbers = np.empty(pages.n_entries, dtype=np.int32)
        cdef int32_t at = 0, slot
        cdef PageId node
        for node in level_order(pages):
            for slot in range(0 if page_at(pages, node).level else page_at(pages, node).count):
                numbers[at], at = tag_at(pages, node, slot), at + 1
        return numbers.base

    def node_counts(self, bint outliers=False):
        """Return how many entries each node has, in level order."""
        cdef const Pages* pages = &to_read(self, outliers).pages
        return np.array([page_at(pages, node).count for node in level_order(pages)], dtype=np.int32)

    def leaf_counts(self):
        """Return how many entries each leaf has, in leaf order."""
        cdef const Pages* pages = &to_read(self, False).pages
        cdef Py_ssize_t[::1] counts = np.empty(pages.n_pages, dtype=np.intp)
        cdef Py_ssize_t n_leaves = 0
        cdef PageId leaf = first_leaf(pages)
        while leaf != NO_PAGE:
            counts[n_leaves] = page_at(pages, leaf).count
            leaf, n_leaves = page_at(pages, leaf).next, n_leaves + 1
        return counts.base[:n_leaves]

    def node_entries(self):
        """Return the entries of all nodes, in level order."""
        cdef const Pages* pages = &to_read(self, False).pages
        table = new_table(pages, pages.n_pages - 1 + pages.n_entries)
        cdef Entry* to = first_of(table)
        cdef const Page* page
        for node in level_order(pages):
            page = page_at(pages, node)
            copy_entries(&pages.geometry, to, entries_of(page))
            to += page.count * pages.geometry.entry_bytes
        return table

    def waiting(self, int32_t start=0):
        """Return copies of the waiting rows from one on, and of their weights."""
        cdef const Tree* tree = to_read(self, False)
        cdef Rows rows = waiting_rows(&tree.schedule)
        cdef Py_ssize_t count = tree.schedule.waiting.count - start
        require(start >= 0 and count >= 0)
        rows = rows_from(&rows, start)
        X = np.empty((count, rows.n_features), np.float32 if rows.is_single else np.float64)
        cdef double[::1] weights = np.ones(count)
        if count:
            memcpy(<char*>view_rows(X, None).data, rows.data, count * rows.stride)
        if count and rows.weights != NULL:
            memcpy(&weights[0], rows.weights, count * sizeof(double))
        return X, weights.base

    def delayed(self):
        cdef const Tree* tree = to_read(self, False)
        table = new_table(&tree.pages, tree.delayed.count)
        if len(table):
            copy_entries(&tree.pages.geometry, first_of(table), tree.delayed)
        return table

    def restore(
        self, counters, const int32_t[::1] counts, entries, const int32_t[::1] numbers,
        bint outliers,
    ):
        """Fill a new tree with parts that state.py has checked."""
        cdef Tree* tree = to_read(self, outliers)
        cdef int32_t height = counters["height"]
        raise_for(restore_nodes(
            &tree.pages, height, &counts[0], len(counts), first_of(entries), &numbers[0]
        ))
        tree.n_samples, tree.has_ended = counters["n_samples"], counters["has_ended"]
        tree.threshold.squared = counters["squared_threshold"]
        tree.threshold.squared_reach = counters["squared_reach"] or INFINITY
        tree.threshold.n_rebuilds = counters["n_rebuilds"]
        tree.schedule.is_drifting = counters["is_drifting"]
        tree.schedule.round_rows = min(counters["round_rows"], tree.schedule.block_rows)
        tree.has_faded, tree.schedule.age = counters["has_faded"], counters["age"]

    def restore_waiting(self, X, weights):
        cdef Tree* tree = to_change(self)
        cdef Rows rows = view_rows(X, weights)
        require(rows.n_features == tree.pages.geometry.n_features)
        require(tree.schedule.waiting.count + len(X) <= tree.schedule.block_rows)
        raise_for(copy_waiting(&tree.schedule, &rows, len(X)))

    def restore_delayed(self, table):
        cdef Tree* tree = to_change(self)
        require(tree.delayed.count + len(table) <= tree.budget.max_delayed)
        raise_for(hold_back(tree, Entries(first_of(table), len(table))))


# Long calls run signal handlers, and CFTree's lock does not keep those out.
IN_USE = "A signal handler cannot use a tree in the middle of the call that it interrupted."


cdef Tree* to_read(TreeHandle handle, bint outliers) except NULL:
    if handle.is_changing:
        raise RuntimeError(IN_USE)
    if outliers and handle.tree.outliers == NULL:
        raise ValueError("This tree has no outlier store.")
    return handle.tree.outliers if outliers else handle.tree


cdef bint is_drafted(TreeHandle handle) noexcept:
    return handle.drafted == handle.tree.revision + 1


cdef Tree* to_change(TreeHandle handle) except NULL:
    if handle.n_readers:
        raise RuntimeError(IN_USE)
    return to_read(handle, False)


cdef Py_ssize_t width_of(const Pages* pages) noexcept:
    return pages.geometry.entry_bytes // sizeof(double)


cdef new_table(const Pages* pages, Py_ssize_t n_entries):
    return np.empty((n_entries, width_of(pages)))


cdef Entry* first_of(const double[:, ::1] table) noexcept:
    """The caller keeps the table alive."""
    return <Entry*>&table[0, 0]


cdef list level_order(const Pages* pages):
    cdef PageId[::1] nodes = np.empty(pages.n_pages, dtype=np.int32)
    list_nodes(pages, &nodes[0])
    return nodes.base.tolist()
