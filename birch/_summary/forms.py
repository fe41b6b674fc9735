"""How a tree's entries and raw rows appear in its state: as real numbers, or as bits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from birch._core.bindings import py_arrays, py_bits
from birch._core.bindings.py_tree import TreeHandle
from birch._input import bits
from birch._input.rows import Rows
from birch._summary.features import check_table

_MOST_GROWTH = 32  # of a waiting row's weight under a half-life, with room to spare


class RealForm(NamedTuple):
    """Entries and rows stay as the core has them."""

    handle: TreeHandle
    covariance: str

    def export_entries(self, table: np.ndarray) -> np.ndarray:
        return table

    def export_rows(self, X: np.ndarray) -> np.ndarray:
        return X

    def restore_entries(self, entries: Any) -> np.ndarray:
        return check_table(entries, self.handle.plan["point_width"], self.covariance)

    def restore_rows(self, state: Mapping[str, Any]) -> None:
        """Give the tree its delayed and its waiting rows."""
        delayed, nodes = self.restore_entries(state["delayed"]), state["nodes"]
        if len(delayed) > (0 if nodes["has_ended"] else self.handle.plan["max_delayed"]):
            raise ValueError("The tree's state has more delayed rows than it can have.")
        self.handle.restore_delayed(delayed)
        if len(state["waiting_rows"]):
            self._restore_waiting(state["waiting_rows"], state["waiting_weights"], nodes["age"])

    def _restore_waiting(self, X: Any, weights: Any, age: int) -> None:
        weights, rows = np.array(weights, dtype=np.float64), Rows(X)
        is_sound = np.all((weights > 0) & (weights <= _MOST_GROWTH * py_arrays.LARGEST_WEIGHT))
        if weights.shape != (rows.n_rows,) or not is_sound:
            raise ValueError("The tree's state has waiting rows of impossible weights.")
        is_weighted = age or np.any(weights != 1)
        [chunk] = rows.chunks(rows.n_rows)
        self.handle.restore_waiting(chunk.X, weights if is_weighted else None)


class BitForm(NamedTuple):
    """Words become bytes, and an entry its size and its planes of counts."""

    handle: TreeHandle

    def export_entries(self, table: np.ndarray) -> dict[str, np.ndarray]:
        sizes, planes = py_bits.export_counts(table)
        return {"sizes": sizes, "planes": planes}

    def export_rows(self, X: np.ndarray) -> np.ndarray:
        return X.view(np.uint8)

    def restore_entries(self, entries: Any) -> np.ndarray:
        sizes = np.ascontiguousarray(entries["sizes"]).astype(np.int64, casting="safe")
        return py_bits.import_counts(self.handle, sizes, _words_of(entries["planes"]))

    def restore_rows(self, state: Mapping[str, Any]) -> None:
        """Bits have no weights, and are never delayed."""
        self.handle.restore_waiting(_words_of(state["waiting_rows"]), None)


Form = RealForm | BitForm


def form_of(handle: TreeHandle, parameters: Mapping[str, Any]) -> Form:
    if parameters["metric"] == "tanimoto":
        return BitForm(handle)
    return RealForm(handle, parameters["covariance"])


def _words_of(packed: Any) -> np.ndarray:
    if getattr(packed, "dtype", None) != np.uint8 or packed.ndim != 2:
        raise ValueError("The tree's state has bits that are not rows of bytes.")
    return bits.as_words(packed, True)
