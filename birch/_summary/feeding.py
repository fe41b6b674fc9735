"""Pass rows to a tree of the core: a chunk at a time or, if they are thin, in pools."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from birch._core.bindings.py_arrays import find_bad_row
from birch._core.bindings.py_tree import TreeHandle
from birch._input.rows import Rows
from birch._summary import thin
from birch._summary.features import MEAN_COLUMN
from birch._summary.options import create_handle

_ROWS_PER_POOL = 2  # at least, or pooling would spare the tree little


class Pauses(Protocol):
    """Row counts at which an insertion stops, so that the tree can be looked at."""

    def rows_left(self, n_samples: int) -> int: ...
    def reach(self) -> None: ...


class Feeder(NamedTuple):
    handle: TreeHandle
    plan: Mapping[str, Any]
    parameters: Mapping[str, Any]

    def chunk_rows(self, rows: Rows) -> int:
        # Whole blocks go into the tree without being copied.
        return rows.chunk_rows(self.plan["width"] - MEAN_COLUMN, self.plan["block_rows"])

    def feed(
        self, rows: Rows, pauses: Pauses | None, notes_joined: bool, is_revocable: bool
    ) -> None:
        """If it `is_revocable`, the caller undoes or discards the tree after a ValueError."""
        is_plain = rows.metric == "euclidean" and not rows.is_weighted
        if self._pools(rows):
            self._feed_pools(rows, pauses)
        elif notes_joined:
            rows.joined = self._feed_with_journal(rows, pauses)
        elif is_revocable and is_plain and not (pauses or self.plan["is_numbered"]):
            self._feed_unchecked(rows)
        else:
            self._feed_chunks(rows, pauses)

    def _feed_unchecked(self, rows: Rows) -> None:
        """Spare a pass over the rows: the core notices a bad one, unless it is left waiting."""
        for chunk in rows.unchecked_chunks(self.chunk_rows(rows)):
            is_sound = False
            try:
                self.handle.insert(chunk.X, None)
                waiting = chunk.X[max(len(chunk.X) - self.handle.n_waiting, 0) :]
                is_sound = find_bad_row(waiting, rows.n_threads) < 0
            finally:  # after Ctrl-C too, any row of the chunk may be waiting
                if not is_sound:
                    rows.check_values(chunk)

    def _feed_with_journal(self, rows: Rows, pauses: Pauses | None) -> np.ndarray:
        joined, is_whole = np.empty(rows.n_rows, np.int64), False
        self.handle.open_journal(joined)
        try:
            self._feed_chunks(rows, pauses)
            is_whole = True
        finally:
            self.handle.close_journal(is_whole)
        return joined

    def _feed_chunks(self, rows: Rows, pauses: Pauses | None) -> None:
        for _, X, weights in rows.chunks(self.chunk_rows(rows)):
            while pauses and (n := pauses.rows_left(self.handle.n_samples)) <= len(X):
                self.handle.insert(X[:n], None if weights is None else weights[:n])
                X, weights = X[n:], None if weights is None else weights[n:]
                pauses.reach()
            self.handle.insert(X, weights)

    def _pools(self, rows: Rows) -> bool:
        """Whether the rows are thin and many, and all that the user asks for is a budget."""
        given = self.parameters
        return (
            rows.is_thin
            and rows.n_rows >= _ROWS_PER_POOL * (given["max_subclusters"] or math.inf)
            and (given["absorption"], given["covariance"]) == ("balanced", "spherical")
            and given["threshold"] is given["half_life"] is given["memory_limit"] is None
        )

    def _feed_pools(self, rows: Rows, pauses: Pauses | None) -> None:
        for _, X, weights in rows.thin_chunks():
            n_rows = X.shape[0]
            count = min(self.plan["max_entries"], n_rows // _ROWS_PER_POOL)
            if (pools := thin.pooled(X, weights, count)) is None:
                self._feed_chunks(Rows(X, weights, rows.n_threads), pauses)
                continue
            part = create_handle(self.parameters)
            part.insert_entries(pools._table, n_rows)
            is_due = pauses is not None and pauses.rows_left(self.handle.n_samples) <= n_rows
            (self.handle.merge if self.handle.n_samples else self.handle.swap)(part)
            if pauses and is_due:
                pauses.reach()
