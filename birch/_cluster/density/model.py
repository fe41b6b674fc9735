"""The fitted model of BirchHDBSCAN, and what it says about rows.

A row shares the fate of its nearest subcluster, unless it lies so far out that it would leave the
cluster sooner. Levels are HDBSCAN's λ: one over a length of the metric.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from birch._cluster import dendrogram
from birch._cluster.numbering import close_holes
from birch._core.bindings import py_arrays
from birch._core.bindings.py_index import PointIndex
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures

CONDENSED = np.dtype([("parent", "p"), ("child", "p"), ("lambda_val", "d"), ("child_size", "d")])


class Whereabouts(NamedTuple):
    """Each row's nearest subcluster, and its squared distance to that one's mean."""

    entries: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True, eq=False)
class Density:
    linked: ClusterFeatures  # the subclusters that were clustered, by which rows are labelled
    merges: np.ndarray
    fates: np.ndarray  # of those; this and the branches are as in hdbscan.pxd
    branches: np.ndarray
    min_cluster_size: float
    metric: str
    labelled_rows: Whereabouts | None = None
    latest: ClusterFeatures | None = None  # the subclusters, if rows have come since

    has_centres = False  # rings, say, share theirs
    is_behind, labels_by_subcluster = False, True

    @property
    def subclusters(self) -> ClusterFeatures:
        return self.linked if self.latest is None else self.latest

    @cached_property
    def subcluster_labels(self) -> np.ndarray:
        return self._labels.copy() if self.latest is None else self.labels_of(self.latest)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.fates["label"].copy()

    @cached_property
    def clusters(self) -> ClusterFeatures:
        return self.subclusters.grouped(self.subcluster_labels)

    @property
    def n_clusters(self) -> int:
        return len(self.clusters)

    @property
    def means(self) -> np.ndarray:
        return self.clusters.means

    def labels_of(self, entries: ClusterFeatures) -> np.ndarray:
        places = self._index.nearest(np.ascontiguousarray(entries.means), 1)
        return self.labels_at(Whereabouts(*places))

    def renumbered(self, numbers: np.ndarray) -> Self:
        fates, branches, numbers = self.fates.copy(), self.branches.copy(), np.append(numbers, -1)
        fates["label"], branches["label"] = numbers[fates["label"]], numbers[branches["label"]]
        return replace(self, fates=fates, branches=branches)

    @cached_property
    def _index(self) -> PointIndex:
        return PointIndex(self.linked.means)

    def _locate(self, rows: Rows) -> Iterator[Whereabouts]:
        for chunk in rows.chunks():
            yield Whereabouts(*self._index.nearest(chunk.X, rows.n_threads, rows.n_rows))

    def locate(self, rows: Rows) -> Whereabouts:
        return Whereabouts(*map(np.concatenate, zip(*self._locate(rows), strict=True)))

    @cached_property
    def _squared_reaches(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.square(self.fates["reach"])

    def labels_at(self, places: Whereabouts) -> np.ndarray:
        labels = self._labels.take(places.entries)
        labels[places.squares > self._squared_reaches.take(places.entries)] = -1
        return labels

    def predict(self, rows: Rows) -> np.ndarray:
        return np.concatenate([self.labels_at(places) for places in self._locate(rows)])

    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]:
        places = self.locate(rows)
        return replace(self, labelled_rows=places), self.labels_at(places)

    def _gaps(self, places: Whereabouts) -> np.ndarray:
        """Return how far the rows lie beyond the rows of their subclusters."""
        gaps = np.maximum(np.sqrt(places.squares) - self.fates["slack"][places.entries], 0)
        return gaps if self.metric == "euclidean" else py_arrays.lengths_of(gaps**2, self.metric)

    def _share_of_peak(self, places: Whereabouts, peaks: np.ndarray) -> np.ndarray:
        """Return each row's level over its subcluster's peak, and at most 1."""
        with np.errstate(divide="ignore", over="ignore"):
            levels = np.minimum(self.fates["level"][places.entries], 1 / self._gaps(places))
        peaks = peaks[places.entries]
        return np.divide(levels, peaks, out=np.ones(len(peaks)), where=levels < peaks)

    @cached_property
    def _last_levels(self) -> np.ndarray:
        """Where each branch ends. Copies of a row last for ever, and would dwarf all the rest."""
        last, levels = self.branches["birth"].copy(), self.fates["level"]
        np.maximum.at(last, self.fates["branch"], np.where(levels < np.inf, levels, 0))
        np.maximum.at(last, self.branches["parent"][1:], self.branches["birth"][1:])
        return last

    def probabilities_at(self, places: Whereabouts) -> np.ndarray:
        labels, tops = np.unique(self.branches["label"], return_index=True)
        peaks = np.append(self._last_levels[tops[labels >= 0]], 0)[self._labels]
        return self._share_of_peak(places, peaks) * (self.labels_at(places) >= 0)

    def outlier_scores_at(self, places: Whereabouts) -> np.ndarray:
        """GLOSH: against the highest level of any branch at or below the row's own."""
        peaks, parents = self._last_levels.tolist(), self.branches["parent"].tolist()
        for branch in range(len(peaks) - 1, 0, -1):
            peaks[parents[branch]] = max(peaks[parents[branch]], peaks[branch])
        return 1 - self._share_of_peak(places, np.array(peaks)[self.fates["branch"]])

    def cut_at(self, places: Whereabouts, length: float, least_size: float) -> np.ndarray:
        """DBSCAN*: the groups of core rows that are linked within a length."""
        groups = dendrogram.cut_at_height(self.merges, length)
        is_large = np.bincount(groups, self.linked.weights)[groups] >= least_size
        labels = close_holes(np.where(is_large & (self.fates["core"] < length), groups, -1))
        return np.where(self._gaps(places) < length, labels[places.entries], -1)

    @cached_property
    def condensed_tree(self) -> np.ndarray:
        n, branches = len(self.linked), self.branches[1:]
        edges = np.empty(n + len(branches), CONDENSED)
        edges["parent"] = n + np.append(self.fates["branch"], branches["parent"])
        edges["child"] = np.append(np.arange(n), n + 1 + np.arange(len(branches)))
        edges["lambda_val"] = np.append(self.fates["level"], branches["birth"])
        edges["child_size"] = np.append(self.linked.weights, branches["weight"])
        return edges[np.lexsort((edges["lambda_val"], edges["parent"]))]
