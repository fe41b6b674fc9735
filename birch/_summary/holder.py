"""What lies under CFTree: a tree of the core, its lock, and the snapshot that readers see."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from birch._core.bindings import py_tree
from birch._input import bits
from birch._input.rows import Rows
from birch._summary.bits import BitFeatures
from birch._summary.features import ClusterFeatures
from birch._summary.feeding import Feeder, Pauses
from birch._summary.nodes import Node
from birch._summary.options import parameters_of

_SMALL_TREE_VALUES = 1 << 20
# Among narrower rows a search is quick, and on a lattice two centres might coincide.
_FEWEST_FEATURES_TO_RECALL = 33


class Holder:
    """The methods that the rest of birch calls. Users see them on CFTree, so all are private."""

    def _hold(self, handle: py_tree.TreeHandle, told_threshold: float = 0.0) -> None:
        self._handle = handle
        self._lock = threading.RLock()
        self._seen_revision: int | None = None
        self._seen: py_tree.TreeHandle | None = None
        self._seen_levels: list[list[Node]] = []
        self._told_threshold = told_threshold
        self._plan = handle.plan
        self._parameters = parameters_of(handle)
        self._n_threads = self._parameters["n_threads"] or 0
        self._shown_metric = self._parameters["metric"]
        self._has_bits = self._shown_metric == "tanimoto"
        self._feeder = Feeder(handle, self._plan, self._parameters)

    @classmethod
    def _around(cls, handle: py_tree.TreeHandle, told_threshold: float = 0.0) -> Self:
        tree = cls.__new__(cls)
        tree._hold(handle, told_threshold)
        return tree

    def _insert_all_or_none(self, rows: Rows, pauses: Pauses | None = None) -> None:
        self._accept(rows)
        with self._lock:
            if rows.n_rows <= self._feeder.chunk_rows(rows):  # one chunk is checked as a whole
                self._insert(rows, pauses)
            elif self._handle.n_samples == 0:  # then undoing is cheaper than reading twice
                with self._undone_on(ValueError, TypeError):
                    self._insert(rows, pauses, is_revocable=True)
            else:
                rows.check()
                self._insert(rows, pauses)

    def _reading(self, n_columns: int) -> str:
        """Return what `Rows.metric` is for rows so wide."""
        is_packed = self._has_bits and 8 * n_columns == self._parameters["n_features"]
        return bits.PACKED if is_packed else self._parameters["metric"]

    def _accept(self, rows: Rows) -> None:
        rows.metric = self._reading(rows.n_features)
        n_features = self._parameters["n_features"]
        if rows.n_features != n_features and rows.metric != bits.PACKED:
            raise ValueError(f"X has {rows.n_features} features, but the tree has {n_features}.")

    def _insert(self, rows: Rows, pauses: Pauses | None = None, is_revocable: bool = False) -> None:
        self._accept(rows)
        self._forget_snapshot()
        self._feeder.feed(
            rows, pauses, rows.wants_subclusters and self._recalls(rows), is_revocable
        )

    def _recalls(self, rows: Rows) -> bool:
        """Whether the entries that these rows join will be of use in labelling them.

        For bits they are the labels. Otherwise they spare searches, if the rows are all there are.
        """
        if self._has_bits:
            return True
        is_wide = rows.n_features >= _FEWEST_FEATURES_TO_RECALL
        return is_wide and not rows.is_weighted and self._is_numbered and not self._handle.n_samples

    @contextmanager
    def _undone_on(self, *errors: type[BaseException], rows: Rows | None = None) -> Iterator[None]:
        """If so few rows come that they all wait, they can be taken back without a copy."""
        with self._lock:
            handle, told_threshold = self._handle, self._told_threshold
            counts = handle.n_samples, handle.n_waiting
            will_wait = rows is not None and rows.n_rows < handle.n_to_come and not rows.is_thin
            before = None if will_wait else handle.copy()
            try:
                yield
            except errors:
                if before is None:
                    handle.take_back(*counts)
                else:
                    handle.swap(before)
                self._told_threshold = told_threshold
                raise

    def _ended(self) -> Self:
        """Return an independent tree that reads as this one does, and holds no raw rows."""
        return self._around(self._snapshot().copy(), self._told_threshold)

    def _before(self, n_left_out: int) -> Self:
        """Return the tree as it read before the last of the waiting rows came."""
        return self._around(self._handle.snapshot(0, n_left_out))

    def _snapshot(self) -> py_tree.TreeHandle:
        """Return the tree as it would be if the scan ended here. It is never changed."""
        with self._lock:
            if self._seen is None or self._seen_revision != self._handle.revision:
                self._forget_snapshot()
                self._seen, self._seen_revision = self._handle.snapshot(), self._handle.revision
            return self._seen

    def _forget_snapshot(self) -> None:
        self._seen, self._seen_levels = None, []

    def _features(self, table: Any) -> Any:
        if self._has_bits:
            return BitFeatures(table, self._parameters["n_features"])
        width = self._plan["point_width"]
        return ClusterFeatures._wrap(
            table, width, self._parameters["covariance"], self._shown_metric
        )

    def _on_points(self) -> Self:
        """Return a view for the clustering, which shows points on the sphere as plain features."""
        if self._shown_metric == "euclidean" or self._has_bits:
            return self
        view = object.__new__(type(self))
        view.__dict__ = vars(self) | {"_shown_metric": "euclidean", "_seen_levels": []}
        view._parameters = self._parameters | {"n_features": self._plan["point_width"]}
        return view

    def _readable(self) -> py_tree.TreeHandle:
        """Return the tree itself if counts and searches need no snapshot. Hold the lock."""
        return self._handle if self._handle.read_in_place() else self._snapshot()

    def _counters(self) -> dict[str, Any]:
        with self._lock:
            return self._readable().counters()

    @property
    def _is_numbered(self) -> bool:
        """Whether entries have lasting numbers, and can be searched where they lie."""
        has_budget = self._parameters["max_subclusters"] is not None
        return self._plan["is_numbered"] and not (has_budget or self._handle.has_faded)

    @contextmanager
    def _numbered_table(self) -> Iterator[np.ndarray]:
        """Lend the entries by number. Those of bits point to their counts only meanwhile."""
        with self._lock:
            yield self._readable().entries_by_number()

    def _by_number(self) -> ClusterFeatures:
        with self._numbered_table() as table:
            return self._features(table)

    def _nearest(
        self, X: np.ndarray, n_threads: int, n_expected: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            return self._readable().nearest(X, n_threads, n_expected)

    @property
    def _is_small(self) -> bool:
        """Whether a copy of the tree takes no more than a few milliseconds."""
        return self._handle.counters()["n_entries"] * self._plan["width"] <= _SMALL_TREE_VALUES

    def _leaf_sizes(self) -> np.ndarray:
        return self._snapshot().leaf_counts()
