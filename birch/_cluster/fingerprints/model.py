"""The fitted model of BirchTanimoto. It searches its tree, and copies nothing until asked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from birch._cluster.labelling import CentreModel, Placed
from birch._core.bindings import py_bits
from birch._core.bindings.py_index import PointIndex
from birch._input.rows import Rows
from birch._summary.bits import BitFeatures
from birch._summary.tree import CFTree


@dataclass(frozen=True, eq=False)
class Fingerprints(CentreModel):
    """Where its base class speaks of squared distances, it gives 1 − the Tanimoto similarity."""

    tree: CFTree
    revision: int  # of the tree, for which the model stands
    merged: np.ndarray | None = None  # the cluster of each subcluster, unless each is one

    metric, radius_factor, is_behind = "tanimoto", None, False

    @property
    def n_clusters(self) -> int:
        return self.tree.n_subclusters if self.merged is None else int(self.merged.max()) + 1

    @cached_property
    def subclusters(self) -> Any:  # type: ignore[override]
        return self.tree._by_number()

    @property
    def subcluster_labels(self) -> np.ndarray:  # type: ignore[override]
        return np.arange(self.n_clusters) if self.merged is None else self.merged

    @cached_property
    def clusters(self) -> Any:  # type: ignore[override]
        if self.merged is None:
            return self.subclusters
        with self.tree._numbered_table() as table:
            return BitFeatures(py_bits.grouped(table, self.merged), self.tree.n_features)

    def place(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        for chunk in rows.chunks():
            labels = np.empty(len(chunk.X), dtype=np.intp) if out is None else out[chunk.span]
            found, distances = self.tree._nearest(chunk.X, rows.n_threads)
            labels[:] = found if self.merged is None else self.merged[found]
            if with_squares and self.merged is not None:
                distances = py_bits.own_distances(chunk.X, self.clusters._table, labels)
            yield Placed(chunk, labels, distances)

    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]:
        assert rows.joined is not None
        return self, rows.joined if self.merged is None else self.merged[rows.joined]

    def nearest_rows(
        self, clusters: np.ndarray, X: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        index = PointIndex(py_bits.table_of_rows(X)[:, py_bits.CENTROID_COLUMN :], are_bits=True)
        return index.nearest(np.ascontiguousarray(self.clusters._words[clusters]), n_threads)

    def detached(self) -> Self:
        return replace(self, tree=self.tree.copy())
